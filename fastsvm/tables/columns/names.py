"""Finding columns by name, whatever their letter case, outer spaces or Unicode form; and what a name hints at."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

from fastsvm.errors import DataError
from fastsvm.wording import listed, quoted

TARGET_NAMES = ("label", "target", "class")

_NUMBER = "no|nr|num|number|serial|key"
_ID_NAME = re.compile(r"(.* |row)?id")
_ROW_NAME = re.compile(rf"(lfd |row ?|serial |s |sl |sr )?({_NUMBER})|row ?(names?)?|index|idx|unnamed( \d+)+|level 0")
_NUMBER_NAME = re.compile(rf".* ({_NUMBER})|.*id|id .*")
_QUANTITIES = frozenset({
    "age", "year", "quarter", "month", "week", "day", "hour", "minute", "second", "time", "period",
    "dose", "rank", "size", "length", "depth", "distance", "wavelength", "temp", "temperature", "pressure", "speed",
    "price", "amount", "count", "score", "bid", "acid", "lipid", "fluid", "liquid", "solid",
})  # fmt: skip
_WORD = re.compile(r"[A-Z]*[^\W_A-Z]+|[A-Z]+")


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


def name_hint(name: str) -> Literal["id", "row", "quantity", "number"] | None:
    """For whole numbers whose values fit an id and a measurement alike. Examples: user_id, Nr, dose_mg, invoice_no."""
    words = [word.lower() for word in _WORD.findall(name)]
    phrase = " ".join(words)
    if _ID_NAME.fullmatch(phrase):
        return "id"
    if _ROW_NAME.fullmatch(phrase):
        return "row"
    if any(word.removesuffix("s") in _QUANTITIES or word.endswith("paid") for word in words):
        return "quantity"
    if name in ("x", "t"):  # but X is what R calls its row numbers
        return "quantity"
    if _NUMBER_NAME.fullmatch(phrase):
        return "number"
    return None


class Names:
    def __init__(self, source: str, names: Sequence[str]) -> None:
        self.source = source
        self.names = names
        self._positions = defaultdict(list)
        for position, name in enumerate(names):
            self._positions[fold(name)].append(position)

    def find(self, name: str) -> int | None:
        """Where two columns differ only in case, such as T and t, the exact spelling decides."""
        found = self._positions.get(fold(name), [])
        if len(found) > 1:
            found = [position for position in found if self.names[position].strip() == name.strip()] or found
        if len(found) > 1:
            raise DataError(
                f"{self.source} has more than one column named {quoted(name)}: columns {found[0] + 1} and "
                f"{found[1] + 1}. Rename or remove one."
            )
        return found[0] if found else None

    def require(self, name: str, purpose: str) -> int:
        position = self.find(name)
        if position is None:
            raise DataError(f"{self.source} has no column {quoted(name)} {purpose}. {self.listing()}")
        return position

    def default_targets(self, taken: Collection[int] = (), or_y: bool = True) -> list[int]:
        """The columns, of those not `taken`, that are named as a target is."""
        for candidates in (TARGET_NAMES, ("y",) if or_y else ()):
            if found := [at for name in candidates for at in self._positions.get(name, []) if at not in taken]:
                return found
        return []

    def listing(self) -> str:
        return f"Its columns are {listed([name for name in self.names if name], 40)}."
