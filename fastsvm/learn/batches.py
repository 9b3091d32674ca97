"""Which pairs of classes are fitted together. A large pair is alone; small ones share a Gram block and one call."""

from itertools import chain, combinations, product
from typing import TypeAlias

import numpy as np

from fastsvm.learn.formulations import Fitted, Support
from fastsvm.model.machines import pair_number

Batch: TypeAlias = tuple[tuple[int, int], ...]  # each pair has its earlier class first

BAND_ROWS, BAND_CLASSES = 500, 50


def make_batches(sizes: list[int], small: int) -> list[Batch]:
    """For classes of these sizes. No pair of more than `small` rows has company.

    The small classes form bands, and the pairs between two bands are a batch. The block of its rows then has about
    as many values as the pairs' own blocks together.
    """
    if len(sizes) <= 2:
        return [((0, len(sizes) - 1),)]
    bands: list[list[int]] = []
    room = 0
    for code, size in enumerate(sizes):
        if 2 * size <= small:
            if size > room or len(bands[-1]) == BAND_CLASSES:
                bands.append([])
                room = BAND_ROWS
            bands[-1].append(code)
            room -= size
    batches = [tuple(combinations(band, 2)) for band in bands if len(band) > 1]
    batches += [tuple(product(*two)) for two in combinations(bands, 2)]
    if 2 * max(sizes) > small:
        batches += [((i, j),) for i, j in combinations(range(len(sizes)), 2) if 2 * max(sizes[i], sizes[j]) > small]
    return batches


def join(batches: list[Batch], parts: list[Fitted], classes: int) -> Fitted:
    """As one batch, with the machines in a model's order. The support vectors stay in theirs."""
    if len(parts) == 1:
        return parts[0]
    pairs = np.fromiter(chain.from_iterable(chain.from_iterable(batches)), np.int64).reshape(-1, 2)
    numbers, (supports, *figures) = pair_number(pairs[:, 0], pairs[:, 1], classes), zip(*parts, strict=True)
    owners, rows, coefficients = map(np.concatenate, zip(*supports, strict=True))
    owners += np.cumsum([0, *map(len, batches[:-1])]).repeat([support.rows.size for support in supports])
    order = numbers.argsort()
    return Fitted(Support(numbers[owners], rows, coefficients), *(np.concatenate(each)[order] for each in figures))
