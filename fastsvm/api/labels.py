"""The class that an option names."""

from fastsvm.arrays import Array
from fastsvm.errors import DataError
from fastsvm.tables.columns.labels import label_codes
from fastsvm.tables.columns.notation import Notation
from fastsvm.wording import listed, quoted


def find_class(label: object, classes: Array, option: str) -> int:
    """Its position. It is matched as a cell of the target column would be, so that 1 finds +1."""
    [code] = label_codes([str(label).strip()], classes, Notation())
    if code < 0:
        raise DataError(f"{option} names {quoted(label)}, but the classes are {listed(classes.tolist())}.")
    return int(code)


def require_two_classes(classes: Array | None, option: str) -> Array:
    if classes is None or classes.size != 2:
        found = "none" if classes is None else f"{classes.size:,}"
        raise DataError(f"{option} is for two classes, but there are {found} here.")
    return classes
