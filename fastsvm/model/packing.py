"""A long array with few distinct values, as those values and a short code for each entry.

The multipliers of a large linear model are like that: nearly all are at a bound, and their rows lie close together.
"""

from collections.abc import Mapping

import numpy as np

from fastsvm.arrays import Array, distinct
from fastsvm.model.archive import require


def pack(name: str, array: Array) -> dict[str, Array]:
    """NAME_values and NAME_codes. Integers are stored as their differences."""
    if array.dtype.kind != "f":
        array = np.diff(array.astype(np.int64, copy=False), prepend=0)
    values = distinct(array)
    if values.size > 1 << 16:
        return {f"{name}_values": array}
    return {
        f"{name}_values": values,
        f"{name}_codes": values.searchsorted(array).astype(np.min_scalar_type(values.size)),
    }


def unpack(name: str, arrays: Mapping[str, Array]) -> Array:
    array = arrays[f"{name}_values"]
    require(array.ndim == 1, name)
    if f"{name}_codes" in arrays:
        array = array[arrays[f"{name}_codes"]]
    return array if array.dtype.kind == "f" else array.cumsum()
