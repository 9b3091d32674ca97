"""What a running fit can say about itself."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, SupportsInt

from fastsvm.runtime.compiling import work_clock
from fastsvm.solver.backend import Backend

INTERVAL = 0.25  # seconds between reports
GATHERING = 0.7  # the share of a fit's time that goes by until nearly all support vectors are found
JOINING = 0.6  # a guess at the share of the violating zero betas that will become support vectors


@dataclass(frozen=True)
class Progress:
    """One report to a fit's listener. `str` gives it as a line of text."""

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
    """As m:ss, or as h:mm:ss from an hour on."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def at_intervals(seconds: float, listener: Callable[[Progress], None]) -> Callable[[Progress], None]:
    """A listener for a log: it passes on one report per interval, and the intervals grow with the fit."""
    due = work_clock() + seconds

    def listen(progress: Progress) -> None:
        nonlocal due
        if work_clock() >= due:
            due = work_clock() + min(60, max(seconds, progress.seconds / 10))
            listener(progress)

    return listen


class _State(NamedTuple):
    """Of the machine that reported last."""

    violation: float
    support: SupportsInt
    share_done: float  # 0 for a finished machine, which `Tracker.done` counts


class Tracker:
    """Turns the rounds of all of a fit's machines into a few reports a second."""

    def __init__(self, listener: Callable[[Progress], None]) -> None:
        self.listener = listener
        self._lock = threading.Lock()
        self.plan(1)

    def plan(self, machines: int) -> None:
        """Start the clock for a fit of this many machines."""
        self.machines = machines
        self.done = 0
        self._last: _State | None = None
        self._began = self._reported = work_clock()

    def finish(self, machines: int, violation: float, support: SupportsInt) -> None:
        """This many more machines are done. The figures are those of one of them."""
        with self._lock:
            self.done += machines
        if self._is_due():
            self._report(_State(violation, support, 0.0))

    def observe(self, violation: float, tol: float, backend: Backend) -> None:
        """A machine is about to begin a round."""
        if self._is_due():
            support = backend.support_count
            self._report(_State(violation, support, _share_done(violation, tol, support, backend)))

    def repeat(self) -> None:
        """Keep the clock moving through a long step without rounds, such as the proof."""
        if self._last and self._is_due(intervals=4):
            self._report(self._last)

    def _is_due(self, intervals: int = 1) -> bool:
        return work_clock() - self._reported >= intervals * INTERVAL

    def _report(self, state: _State) -> None:
        self._reported = work_clock()
        self._last = state
        seconds = self._reported - self._began
        share = min(0.99, (self.done + state.share_done) / self.machines)
        progress = Progress(
            violation=float(state.violation),
            support_vectors=int(state.support),
            seconds=seconds,
            seconds_left=seconds * (1 - share) / share if share > 0.02 else None,
            share_done=share,
            machines_done=self.done,
            machines=self.machines,
        )
        self.listener(progress)


def _share_done(violation: float, tol: float, support: int, backend: Backend) -> float:
    """A fit first gathers support vectors at a flat violation, which then falls by a steady factor per round."""
    rho = backend.kkt_stats().rho
    to_come = JOINING * backend.kkt_stats(rho).zero_violators
    gathered = support / (support + to_come + 1)
    fallen = math.log(1 / violation) / math.log(1 / tol) if 0 < tol < violation < 1 else float(violation <= tol)
    return GATHERING * gathered + (1 - GATHERING) * gathered * fallen
