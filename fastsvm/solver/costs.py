"""What the solver's steps cost, and the sizes at which one method gives way to another.

These only steer: whatever their values, an answer passes the same proof. They are fixed numbers, never read from a
clock, so that a fit is repeatable. A name that ends in NS or ns is in nanoseconds on one core.

Every figure in the comments is from `python -m bench.solver_costs`, on one core of an AMD Zen 3 (AVX2); that script
has the data for each. A factor such as 1.4x is a whole fit's time with the one constant changed, over its usual time.
Each is from one problem, so it shows what the constant is for and not that its value is the best.
"""

# The cost of a step

# For each variable, in a pass over a few rows of the table. It only decides how many threads share the pass.
# Selection, the dearest pass, takes 9 in all.
SCAN_NS = 3.0
# A choice, not a measurement: so long may one compiled call keep a Ctrl-C waiting.
LONGEST_CALL_NS = 50e6


def block_step_ns(width: int, itemsize: int) -> float:
    """One SMO step on a block.

    At widths of 64, 512 and 1,984 it takes 95, 280 and 890 in float32, and 120, 480 and 1,800 in float64.
    """
    return 100 + 0.06 * width * itemsize


def newton_step_ns(size: int, basis_size: float) -> float:
    """One Newton step on a block. For sizes 64 to 1,984, with 24 to 390 in the basis, it takes about 4 times this."""
    return 300 + 8 * size + 0.03 * basis_size * (size + 2 * basis_size)


def plain_step_ns(width: int) -> float:
    """One step of plain SMO, once its rows are computed. That is a float64 step of `block_step_ns`."""
    return 60 + 0.5 * width


def plain_segment_ns(values: int, value_ns: float) -> float:
    """Plain SMO on a segment with this many kernel values. With stored ones: 1,700 for 8 variables, 14,000 for 64."""
    return 2000 + values * (1 + value_ns)


# Momentum

# Chosen by steps over 19 fits, on which least epochs of 64 to 192 steps, and 4 or 8 variables a step, do alike.
LEAST_EPOCH = 96
VARIABLES_PER_EPOCH_STEP = 8


def epoch_steps(size: int) -> int:
    """The SMO steps between two extrapolations, on a block of this many variables."""
    return max(LEAST_EPOCH, size // VARIABLES_PER_EPOCH_STEP)


# Plain SMO

# On 1,000 rows, a quarter of this gives 1.2x. Four times it gives 0.69x at C = 1000, but makes a failure dearer.
PLAIN_BUDGET_NS = 1e6


def plain_budget_ns(variables: int) -> float:
    """What plain SMO may spend on a segment's rows, and again on its steps."""
    return PLAIN_BUDGET_NS + 40 * variables


# Larger segments go straight to the rounds. With far-apart classes, a limit of 10,000 gives 2.3x on 20,000 rows, and
# no limit gives 0.72x on 100,000.
MOST_VARIABLES = 50_000
# The budget must pay for this many Gram rows. 1 gives 1.1x on 1,000 columns; 200 gives 1.6x on 10,000 far-apart rows.
LEAST_ROWS = 48
# Up to this size, all rows are computed together at the start. 0 gives 1.2x on class pairs of 40 rows, and 256 gives
# 1.45x on pairs of 200.
ALL_ROWS_UP_TO = 64
# After this many steps for each variable, Newton steps may do better. On overlapping classes with a linear kernel, no
# limit gives 0.73x and 10 gives 0.98x.
STEPS_PER_VARIABLE = 50

# From this size, a batch is first tried on one segment. Without that trial: 2.0x on ten overlapping classes of 540
# rows, where the attempt fails; 0.95x where it succeeds.
TRIAL_SEGMENT_FROM = 700
# From this size, a lone segment is first tried on a sample. Without that trial: 1.8x on 1,500 rows where the attempt
# fails; 0.48x on 2,500 rows where the trial gives up wrongly.
TRIAL_SAMPLE_FROM = 1100
TRIAL_SAMPLE = 250  # variables; 1,000 gives 1.1x on those 1,500 rows
TRIAL_STEPS = 50  # 200 gives 1.0x on them; 12 gives 2.3x on 5,000 far-apart rows

# The solver in w

# It goes before the rounds from this many variables, if they are also this many for each squared column. Both follow
# from the methods' costs, and have not been tuned.
IN_W_FROM = 2500
IN_W_PER_SQUARED_COLUMN = 0.1
# Its Newton steps take 10 ms or more however easy a problem is. In that time, these SMO steps settle many a small one.
SMO_FIRST_UP_TO = 8000
SMO_FIRST_STEPS = 12_000

# Rounds

# One block of up to this many variables is solved in float64, and is then its own proof. 2,500 gives 1.4x on 1,500
# rows, and 0 gives 0.96x on 350.
FLOAT32_FROM = 400
# Fewer active variables are not shrunk. On 2,000 rows at C = 100, both 0 and 2,500 give 1.0x.
SHRINKING_FROM = 400
# The first and least block where values are dear. There the values of a block's zero betas are mostly wasted.
SMALL_CACHED_BLOCK = 192
# The usual least block. On 12,000 rows, both 256 and 1,024 give 1.0x.
SMALL_BLOCK = 512
# The largest. It is no power of two, whose rows could compete for the same cache sets. On 6,000 rows with many free
# vectors, 960 gives 1.3x, 2,048 gives 1.03x, and 4,032 gives 1.1x.
LARGE_BLOCK = 1984
# Up to this size a problem starts as one block. 600 gives 1.15x on 2,000 rows, and 5,000 gives 1.5x on 4,000.
ONE_BLOCK_UP_TO = 2500
# SMO steps on a block before Newton steps are considered, which spares most fits compiling those. With a linear kernel
# at C = 100, once they are compiled, 5,000 gives 0.67x and 80,000 gives 1.5x.
STEPS_BEFORE_NEWTON = 20_000
