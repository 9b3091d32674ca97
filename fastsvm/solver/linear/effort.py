"""The count of a solver's steps, and the limits that end them."""

from collections.abc import Callable
from dataclasses import dataclass

LEAST_STEPS = 3  # however late it is, so that the machine predicts something


@dataclass
class Effort:
    """The steps taken so far. A step over only some of the variables counts as that share of one."""

    variables: int
    limit: int
    is_late: Callable[[], bool]
    steps: float = 0.0

    def add(self, variables: int) -> None:
        self.steps += variables / self.variables

    @property
    def is_out_of_time(self) -> bool:
        return self.steps >= LEAST_STEPS and self.is_late()

    @property
    def is_spent(self) -> bool:
        return self.steps >= self.limit or self.is_out_of_time
