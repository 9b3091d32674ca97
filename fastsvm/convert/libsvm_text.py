"""Reading the files of svm-train and svm-scale as lines of numbers, with faults that name the line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from fastsvm.arrays import Array
from fastsvm.errors import DataError, ModelError
from fastsvm.files import PathLike
from fastsvm.tables.io.libsvm import SparseRows, read_all
from fastsvm.tables.io.source import Text, open_source
from fastsvm.tables.options import ReadOptions
from fastsvm.wording import counted, quoted


@contextmanager
def open_text(path: PathLike, program: str) -> Iterator[Text]:
    """The readers' remedies are meant for data files, so each DataError keeps its cause and gets another."""
    try:
        with open_source(path, ReadOptions(format="libsvm")) as source:
            yield source.content
    except DataError as error:
        cause = str(error).rpartition(". ")[0] or str(error)
        raise ModelError(f"{cause}. Name a whole file that {program} wrote.") from error


def fault(text: Text, problem: str, line: int | None = None) -> DataError:
    return DataError(f"{text.name}{f', line {line}' if line else ''}: {problem}. Correct it.")


def numbers(text: Text, line: int, words: Sequence[str], count: int, whole: bool = False) -> Array:
    if len(words) == count:
        with suppress(ValueError, OverflowError):
            values = np.array(list(map(int if whole else float, words)), np.int64 if whole else np.float64)
            if np.isfinite(values).all():
                return values
    wanted = counted(count, "whole number" if whole else "finite number")
    raise fault(text, f"expected {wanted}, but found {quoted(' '.join(words))}", line)


def read_vectors(text: Text, per_row: int) -> tuple[Array, SparseRows]:
    """The rest of a model: `per_row` coefficients on each line, which become a column, and then the features."""
    features = _Features(text, per_row)
    rows = read_all(features)
    return np.array(features.coefficients).reshape(-1, per_row).T.copy(), rows


class _Features(Text):
    """`text` with one label in place of each line's coefficients, which makes it data for the compiled reader."""

    def __init__(self, text: Text, per_row: int) -> None:
        self.name = text.name
        self.lines_read = text.lines_read
        self._text = text
        self._per_row = per_row
        self.coefficients: list[Array] = []

    def read(self, size: int) -> str:
        lines = self._text.read(size).split("\n")[:-1]
        return "".join(map(self._relabelled, lines))

    def _relabelled(self, line: str) -> str:
        self.lines_read += 1
        words = line.split(maxsplit=self._per_row)
        if not words:
            return "\n"
        self.coefficients.append(numbers(self, self.lines_read, words[: self._per_row], self._per_row))
        return f"0 {''.join(words[self._per_row :])}\n"
