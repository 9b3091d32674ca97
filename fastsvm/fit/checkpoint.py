"""A fit's multipliers on disk, so that the same command can go on from them."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import ModelError
from fastsvm.files import PathLike
from fastsvm.kernels.function import Kernel
from fastsvm.model.archive import FORMAT, read_archive, require, write_archive
from fastsvm.model.schema import settings_json
from fastsvm.settings import Settings
from fastsvm.solver.problem import Problem

STOPPING = ("tol", "max_iter", "shrinking")  # settings that may change before a fit is resumed


def _problem_json(settings: Settings) -> dict[str, Any]:
    stored = settings_json(settings) | {"kernel": Kernel.of(settings).name}
    return {key: value for key, value in stored.items() if key not in STOPPING}


def _is_same(stored: Any, current: Any) -> bool:
    """But for the last digits of numbers: a gamma from the data depends on the order of its sums."""
    if isinstance(current, dict):
        return stored.keys() == current.keys() and all(_is_same(stored[key], current[key]) for key in current)
    if isinstance(stored, float) and isinstance(current, float):
        return math.isclose(stored, current)
    return stored == current


class Checkpoint:
    """For `Job`: saves a fit's multipliers to `path` every `interval` seconds, and resumes from that file.

    It holds each machine's beta by the machine's name. Any beta that the solver has had is a valid start.
    """

    def __init__(self, path: PathLike, interval: float = 30.0) -> None:
        self.path = path
        self.interval = interval
        self.resumed = False
        self._identity: dict[str, Any] | None = None
        self._stored: dict[str, tuple[Array, Array]] = {}  # non-zero variables and their betas
        self._running: dict[str, Callable[[], Array]] = {}
        self._lock = threading.Lock()
        self._saved = time.monotonic()

    def open(self, fingerprint: str, settings: Settings) -> None:
        """Read the file, if there is one. It must be from the same problem; when to stop is no part of that."""
        identity = {"data": fingerprint, "settings": _problem_json(settings)}
        if os.path.exists(self.path):
            with read_archive(self.path, "checkpoint") as (header, arrays):
                if header["format"] < FORMAT:
                    raise ModelError(
                        f"The checkpoint {self.path} is from an earlier release. Delete it to start afresh."
                    )
                for part, value in identity.items():
                    if not _is_same(header[part], value):
                        raise ModelError(
                            f"The checkpoint {self.path} is from other {part}. Delete it, or name another."
                        )
                variables = arrays["variables"]
                betas = arrays["betas"]
                ends = arrays["ends"]
                require(variables.dtype == np.int64 and betas.dtype == np.float64, "types")
                require(variables.shape == betas.shape == (variables.size,) and (variables >= 0).all(), "variables")
                parts = zip(np.split(variables, ends)[:-1], np.split(betas, ends)[:-1], strict=True)
                self._stored = dict(zip(header["machines"], parts, strict=True))
            self.resumed = True
        self._identity = identity

    def resume(self, name: str, problem: Problem) -> None:
        """Start the problem from its stored beta, if it has one."""
        if name not in self._stored:
            return
        variables, betas = self._stored[name]
        beta = np.zeros(problem.samples.size)
        if (variables < beta.size).all():
            beta[variables] = betas
        if not (variables < beta.size).all() or not problem.admits(beta):
            raise ModelError(f"The checkpoint {self.path} is damaged. Delete it to start afresh.")
        problem.start[:] = beta

    def follow(self, name: str, solution: Callable[[], Array]) -> None:
        self._running[name] = solution

    def store(self, name: str, beta: Array) -> None:
        """For a machine that is not running, or no longer."""
        with self._lock:
            self._store(name, beta)
            self._running.pop(name, None)

    def save_if_due(self) -> None:
        if time.monotonic() - self._saved >= self.interval:
            self.save()

    def save(self) -> bool:
        """Returns whether there was anything to save."""
        with self._lock:
            for name, solution in list(self._running.items()):
                self._store(name, solution())
            if self._identity is None or not self._stored:
                return False
            variables, betas = zip(*self._stored.values(), strict=True)
            arrays = {"variables": np.concatenate(variables), "betas": np.concatenate(betas)}
            arrays["ends"] = np.cumsum([part.size for part in variables])
            write_archive(self.path, "checkpoint", {**self._identity, "machines": list(self._stored)}, arrays)
            self._saved = time.monotonic()
        return True

    def remove(self) -> None:
        self._stored.clear()  # so that a later interrupt does not bring it back
        with suppress(FileNotFoundError):
            os.remove(self.path)

    def _store(self, name: str, beta: Array) -> None:
        variables = np.flatnonzero(beta)
        self._stored[name] = variables, beta[variables]
