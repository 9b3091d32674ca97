"""The one place that chooses the back end for a Gram matrix."""

from functools import singledispatch

from fastsvm.kernels.gram import Gram
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Backend, RemoteGram
from fastsvm.solver.error_sums import ImmediateSums
from fastsvm.solver.local import LocalBackend
from fastsvm.solver.problem import Problem


@singledispatch
def choose_backend(gram: Gram, problem: Problem, threads: Threads) -> Backend:
    """For a problem of one segment. Any Gram matrix that gives blocks and sums to this process gets the local one."""
    return LocalBackend(gram, problem, ImmediateSums(gram, problem, threads), threads)


@choose_backend.register
def _remote_backend(gram: RemoteGram, problem: Problem, threads: Threads) -> Backend:
    return gram.backend(problem, threads)
