"""Which score of a row is explained: that of the model's only machine, or its class's lead over the runner-up."""

from typing import NamedTuple

import numpy as np

from fastsvm.arrays import Array
from fastsvm.model.answers import answer
from fastsvm.model.model import Model
from fastsvm.model.terms import pair_number
from fastsvm.runtime.threads import Threads


class Contests(NamedTuple):
    """For each row, the score to explain is the sum of `signs` times the scores of `machines`."""

    machines: Array  # a row for each row, with one machine or two
    signs: Array
    winners: Array | None = None  # class codes, where there are several machines
    runners_up: Array | None = None

    @classmethod
    def of(cls, model: Model, scores: Array, threads: Threads) -> "Contests":
        """From the scores of all machines."""
        count = len(scores)
        if model.machines.count == 1:
            return cls(np.zeros((count, 1), np.int64), np.ones((count, 1)))
        by_probability = model.settings.decide == "probable"
        answers = answer(model, scores, True, by_probability, threads)
        winners = answers.predicted
        standings = np.array(answers.probabilities if by_probability else answers.scores)
        standings[np.arange(count), winners] = -np.inf
        runners_up = standings.argmax(axis=1)
        if model.machines.are_pairs:
            earlier = np.minimum(winners, runners_up)
            later = np.maximum(winners, runners_up)
            machines = pair_number(earlier, later, model.machines.class_count)[:, None]
            signs = np.where(winners == later, 1.0, -1.0)[:, None]
        else:
            machines = np.column_stack([winners, runners_up])
            signs = np.tile([1.0, -1.0], (count, 1))
        return cls(np.ascontiguousarray(machines, np.int64), signs, winners, runners_up)

    def combine(self, by_machine: Array) -> Array:
        """Each row's sum. `by_machine` has a column for each machine, and a row for each row or one for all."""
        return (self.signs * np.take_along_axis(by_machine, self.machines, axis=1)).sum(axis=1)
