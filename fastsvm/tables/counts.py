"""A tally of what was mended on the way to the matrix, so that none of it is silent."""

from collections import Counter
from dataclasses import dataclass, field

from fastsvm.wording import counted, listed, quoted


@dataclass
class Counts:
    filled: Counter[str] = field(default_factory=Counter)  # missing numbers, by column
    blank: Counter[str] = field(default_factory=Counter)  # missing categories, by column
    unseen: Counter[str] = field(default_factory=Counter)  # cells of a category that training lacked, by column
    first_unseen: tuple[str, str] | None = None  # column, category
    wordless: Counter[str] = field(default_factory=Counter)  # texts without a word of training, by column
    beyond: int = 0  # values in LIBSVM text past the last feature of training
    totals: int = 0  # rows that were left out as such; the remarks name them
    remarks: list[str] = field(default_factory=list)  # from the reader

    def notes(self) -> list[str]:
        notes = list(self.remarks)
        if self.filled:
            notes.append(f"Filled {_tally(self.filled, 'missing number')} with the training median.")
        if self.blank:
            notes.append(f"Took {_tally(self.blank, 'missing cell')} as a category of their own.")
        if self.first_unseen:
            column, category = self.first_unseen
            example = f"{quoted(category)} in {quoted(column)}" if category else f"an empty cell in {quoted(column)}"
            notes.append(f"Found a category unseen in training in {_tally(self.unseen, 'cell')}, such as {example}.")
        if self.wordless:
            notes.append(f"Found no word that the model knows in {_tally(self.wordless, 'text')}.")
        if self.beyond:
            notes.append(f"Kept {counted(self.beyond, 'value')} of features past the last one seen in training.")
        return notes


def _tally(counter: Counter[str], noun: str) -> str:
    return f"{counted(counter.total(), noun)} ({listed(list(counter), 5)})"
