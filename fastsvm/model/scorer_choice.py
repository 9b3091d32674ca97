"""The one place that chooses how a model's scores are computed."""

from fastsvm.kernels.function import Kernel
from fastsvm.model.machines import Machines
from fastsvm.model.scoring import LinearScorer, Scorer
from fastsvm.model.tile_scoring import ManyScorer, SingleScorer
from fastsvm.runtime.resources import usable_cores
from fastsvm.runtime.threads import Threads


def choose_scorer(machines: Machines, kernel: Kernel) -> Scorer:
    if kernel.is_given or not machines.vector_count:
        return Scorer(machines, kernel)
    if kernel.has_hyperplane:
        return LinearScorer(machines, kernel)
    threads = Threads(usable_cores())
    if machines.count == 1:
        return SingleScorer(machines, kernel, threads)
    return ManyScorer(machines, kernel, threads)
