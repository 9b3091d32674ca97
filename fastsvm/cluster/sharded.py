"""The trainer over sharded rows. Class pairs, calibration folds and all else take their turns on the same shards."""

import numpy as np

from fastsvm.arrays import Array, Matrix
from fastsvm.cluster.backend import ShardedBackend
from fastsvm.cluster.features import ShardedFeatures
from fastsvm.cluster.matrix import ShardedMatrix
from fastsvm.fit.trainer import Trainer
from fastsvm.kernels.features import Features, HasFeatures
from fastsvm.kernels.gram import Gram, RowWriter, TileGram
from fastsvm.kernels.linear import LinearGram
from fastsvm.runtime.threads import Threads
from fastsvm.solver.backend import Backend, RemoteGram
from fastsvm.solver.problem import Problem


class ShardedGram(RemoteGram):
    """`sample` has the shards' layout, and `memory` is each one's cache. Calibration and a warm start take sums."""

    def __init__(self, matrix: ShardedMatrix, sample: TileGram, memory: float) -> None:
        self.matrix = matrix
        self.sample = sample
        self.memory = memory
        self.cost = sample.cost
        self.largest_value = sample.largest_value
        self.rank = sample.rank

    def backend(self, problem: Problem, threads: Threads) -> Backend:
        return ShardedBackend(self.matrix, self.sample, problem, self.memory, threads)

    def sums(self, targets: Array, sources: Array, weights: Array, dtype: type, threads: Threads) -> Array:
        sums = np.zeros((targets.size, 2))
        for batch in self.matrix.batches(sources.size):
            rows = self.matrix.rows(sources[batch])
            parts, order = self.matrix.ask_owners("sums", targets, rows, weights[batch], dtype)
            sums += np.concatenate(parts)[order]
        return sums

    def row_writer(self, columns: Array, dtype: type, threads: Threads) -> RowWriter:
        raise NotImplementedError("The back end builds each block from the rows that were offered.")

    def float32_error(self) -> float:
        return self.sample.float32_error()


class ShardedLinearGram(ShardedGram, HasFeatures):
    """Its rows can also be read in passes, by the solver in w."""

    sample: LinearGram

    def features(self, samples: Array, bias: float, threads: Threads) -> Features:
        return ShardedFeatures(self.matrix, self.sample.features(samples[:0], bias, threads), samples)


class ShardedTrainer(Trainer):
    """The data's matrix is a ShardedMatrix, and `gram` that of a sample of it."""

    gram: TileGram

    def make_gram(self, matrix: Matrix) -> Gram:
        assert isinstance(matrix, ShardedMatrix)
        self.matrix = matrix
        return matrix.share_gram(super().make_gram)

    def machine_gram(self, rows: Array, memory: float) -> Gram:
        kind = ShardedLinearGram if isinstance(self.gram, LinearGram) else ShardedGram
        return kind(self.matrix, self.gram, memory)

    def features(self, rows: Array) -> Features:
        assert isinstance(self.gram, LinearGram)
        return ShardedLinearGram(self.matrix, self.gram, 0.0).features(rows, 0.0, self.job.threads)

    def row_keys(self) -> Array:
        return np.concatenate(self.matrix.ask_all("keys"))

    def max_batched_rows(self) -> int:
        return 0  # no rows are at hand

    def max_side_by_side(self) -> int:
        return 1  # the shards hold one machine at a time
