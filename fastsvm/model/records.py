"""A short cut from a few records, or a small DataFrame, to their matrix.

It takes only cells that are exactly as training had them: finite numbers, and known categories. Anything else goes
through the table readers, which have all the rules and messages, and cost a few hundred microseconds more.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from fastsvm.arrays import Array
from fastsvm.preprocess.encoding import Encoding

MOST_CELLS = 4000  # more are quicker by column
_NUMBER_TYPES = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32})


class RecordReader:
    def __init__(self, encoding: Encoding) -> None:
        self.width = encoding.width
        self.numbers: list[tuple[str, int]] = []  # a column's name, and its feature
        self.categories: list[tuple[str, dict[str, int]]] = []  # a column's name, and the feature of each category
        feature = 0
        for column in encoding.columns or ():
            if column.categories is not None:
                features = {category: feature + at for at, category in enumerate(column.categories) if category}
                self.categories.append((column.name, features))
            elif column.is_one_number:
                self.numbers.append((column.name, feature))
            feature += column.width
        column_count = len(self.numbers) + len(self.categories)
        takes_every_column = encoding.header and 0 < column_count == len(encoding.columns or ())
        self.most_rows = MOST_CELLS // column_count if takes_every_column and not encoding.sparse else 0
        self.missing_numbers = set()
        for word in encoding.missing:
            with suppress(ValueError):
                self.missing_numbers.add(float(word.replace(",", ".")))

    def read_frame(self, frame: Any) -> Array | None:
        """Of a pandas DataFrame; None if the short cut does not apply."""
        names = frame.columns.tolist()
        is_small = len(frame) <= self.most_rows and frame.size <= MOST_CELLS
        has_repeated_name = len(set(names)) < len(names)
        if frame.empty or not is_small or has_repeated_name:
            return None
        return self.read([dict(zip(names, row, strict=True)) for row in frame.to_numpy().tolist()])

    def read(self, records: Sequence[Mapping[Any, Any]]) -> Array | None:
        """None if the short cut does not apply."""
        if len(records) > self.most_rows:
            return None
        matrix = np.zeros((len(records), self.width))
        try:
            for row, record in enumerate(records):
                for name, feature in self.numbers:
                    value = record[name]
                    if type(value) not in _NUMBER_TYPES or not math.isfinite(value) or value in self.missing_numbers:
                        return None
                    matrix[row, feature] = value
                for name, features in self.categories:
                    matrix[row, features[record[name]]] = 1.0
        except (KeyError, TypeError, OverflowError):
            return None
        return matrix
