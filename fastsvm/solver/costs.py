"""What the solver's steps cost, and the sizes at which one method gives way to another.

These only steer: whatever their values, an answer passes the same proof. They are fixed numbers, never read from a
clock, so that a fit is repeatable. Names that end in NS are nanoseconds on one core.
"""

SCAN_NS = 3.0
LONGEST_CALL_NS = 50e6


def block_step_ns(width: int, itemsize: int) -> float:
    """One SMO step on a block with rows of this many values."""
    return 100 + 0.06 * width * itemsize


def newton_step_ns(size: int, basis_size: float) -> float:
    """One Newton step on a block of `size` variables."""
    return 300 + 8 * size + 0.03 * basis_size * (size + 2 * basis_size)


def plain_step_ns(width: int) -> float:
    """One step of plain SMO, once its two rows are computed."""
    return 60 + 0.5 * width


def plain_segment_ns(values: int, value_ns: float) -> float:
    """Plain SMO on a segment that may compute this many kernel values."""
    return 2000 + values * (1 + value_ns)


def plain_budget_ns(variables: int) -> float:
    """What plain SMO may spend on a segment's rows, and again on its steps."""
    return PLAIN_BUDGET_NS + 40 * variables


PLAIN_BUDGET_NS = 1e6
MOST_VARIABLES = 50_000
LEAST_ROWS = 48
ALL_ROWS_UP_TO = 64
STEPS_PER_VARIABLE = 50
TRIAL_SEGMENT_FROM = 700
TRIAL_SAMPLE_FROM = 1100
TRIAL_SAMPLE = 250
TRIAL_STEPS = 50
FLOAT32_FROM = 400
SHRINKING_FROM = 400
FIRST_BLOCK = 192
SMALL_BLOCK = 512
LARGE_BLOCK = 1984
ONE_BLOCK_UP_TO = 2500
STEPS_BEFORE_NEWTON = 20_000
