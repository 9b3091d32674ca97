"""What a running fit can say about itself."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import SupportsInt

from fastsvm.solver.backend import Backend
from fastsvm.solver.tally import WAITING

INTERVAL = 0.25  # seconds between reports
GATHERING = 0.7  # the share of a fit's time that goes by until nearly all support vectors are found


@dataclass(frozen=True)
class Progress:
    violation: float
    support_vectors: int  # of the machine that reported
    seconds: float
    seconds_left: float | None  # a rough estimate, once there is something to go by
    share_done: float
    machines_done: int
    machines: int

    def __str__(self) -> str:
        pairs = f"{self.machines_done}/{self.machines} fits, " if self.machines > 1 else ""
        left = "" if self.seconds_left is None else f", ~{clock(self.seconds_left)} left"
        state = f"violation {self.violation:.3g}, {self.support_vectors:,} support vectors"
        return f"{clock(self.seconds)} elapsed{left}: {pairs}{state}"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def at_intervals(seconds: float, listener: Callable[[Progress], None]) -> Callable[[Progress], None]:
    """A listener for a log: it passes on one report per interval, and the intervals grow with the fit."""
    due = time.monotonic() + seconds

    def listen(progress: Progress) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + min(60, max(seconds, progress.seconds / 10))
            listener(progress)

    return listen


class Tracker:
    """Turns the rounds of all of a fit's machines into a few reports a second."""

    def __init__(self, listener: Callable[[Progress], None]) -> None:
        self.listener, self.lock = listener, threading.Lock()
        self.plan(1)

    def plan(self, machines: int) -> None:
        self.machines, self.done = machines, 0
        self.last: tuple[float, SupportsInt, float] | None = None
        self.began = self.reported = time.monotonic()

    def finish(self, machines: int, violation: float, support: SupportsInt) -> None:
        """The figures are those of one of these machines."""
        with self.lock:
            self.done += machines
        if self._is_due():
            self._report(violation, support, 0.0)

    def observe(self, violation: float, tol: float, backend: Backend) -> None:
        if self._is_due():
            support = backend.support_count
            self._report(violation, support, _share_done(violation, tol, support, backend))

    def repeat(self) -> None:
        """Keep the clock moving through a long step without rounds, such as the proof."""
        if self.last and self._is_due(4):
            self._report(*self.last)

    def _is_due(self, intervals: int = 1) -> bool:
        return time.monotonic() - self.reported >= intervals * INTERVAL

    def _report(self, violation: float, support: SupportsInt, share_of_one: float) -> None:
        self.reported, self.last = time.monotonic(), (violation, support, share_of_one)
        seconds, share = self.reported - self.began, min(0.99, (self.done + share_of_one) / self.machines)
        left = seconds * (1 - share) / share if share > 0.02 else None
        self.listener(Progress(float(violation), int(support), seconds, left, share, self.done, self.machines))


def _share_done(violation: float, tol: float, support: int, backend: Backend) -> float:
    """A fit first gathers support vectors at a flat violation, which then falls by a steady factor per round."""
    waiting = backend.tally(backend.tally().levels).both[WAITING]
    gathered = support / (support + 0.6 * waiting + 1)
    fallen = math.log(1 / violation) / math.log(1 / tol) if 0 < tol < violation < 1 else float(violation <= tol)
    return GATHERING * gathered + (1 - GATHERING) * gathered * fallen
