"""The float64 proof: errors recomputed from beta, wherever rounding could have changed the verdict."""

import math

from fastsvm.solver.backend import Backend
from fastsvm.solver.kkt import KktStats


def prove(backend: Backend) -> KktStats:
    """Statistics whose extremes, rho, objective and gap all come from float64 errors.

    A variable is skipped only if its beta is zero and its error lies outside a window by more than a worst-case
    rounding bound. Once both extremes are seen to lie inside that window, no skipped variable can be one of them.
    """
    backend.restore()
    stats = backend.kkt_stats()
    while True:
        windows = [_window(*extremes) for extremes in stats.extremes]
        backend.verify(windows)
        stats = backend.kkt_stats()
        if not any(map(_leaves_window, stats.extremes, windows)):
            return stats


def _window(low: float, high: float) -> tuple[float, float]:
    """The interval between the extremes, widened by its own length at each end."""
    if not math.isfinite(high - low):
        return -math.inf, math.inf
    room = abs(high - low)
    return min(low, high) - room, max(low, high) + room


def _leaves_window(extremes: tuple[float, float], window: tuple[float, float]) -> bool:
    low, high = window
    return any(extreme < low or extreme > high for extreme in extremes)
