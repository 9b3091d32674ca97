"""The float64 proof: errors recomputed from beta, wherever rounding could have changed the verdict."""

import math

from fastsvm.solver.backend import Backend
from fastsvm.solver.tally import Tally


def prove(backend: Backend) -> Tally:
    """A tally whose extremes, levels, objective and gap all come from float64 errors.

    A variable is skipped only if its beta is zero and its error lies outside a window by more than a worst-case
    rounding bound. Once both extremes are seen to lie inside that window, no skipped variable can be one of them.
    """
    backend.restore()
    tally = backend.tally()
    while True:
        windows = [_window(*extremes) for extremes in tally.extremes]
        backend.verify(windows)
        tally = backend.tally()
        pairs = zip(windows, tally.extremes, strict=True)
        if not any(end < low or end > high for (low, high), ends in pairs for end in ends):
            return tally


def _window(low: float, high: float) -> tuple[float, float]:
    if not math.isfinite(high - low):
        return -math.inf, math.inf
    room = abs(high - low)
    return min(low, high) - room, max(low, high) + room
