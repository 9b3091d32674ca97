"""Finding columns by name, whatever their letter case, outer spaces or Unicode form."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence

from fastsvm.errors import DataError
from fastsvm.wording import listed, quoted

TARGET_NAMES = ("label", "target", "class")


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().casefold()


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
