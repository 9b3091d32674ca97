"""The container of models and checkpoints: an .npz of plain arrays and one JSON header."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from fastsvm import __version__
from fastsvm.arrays import Array
from fastsvm.errors import ModelError
from fastsvm.files import PathLike, atomic_write
from fastsvm.runtime.interrupts import signals_deferred

FORMAT = 2
MOST_INFLATION = 1100  # Deflate reaches 1,032 to 1


def require(holds: Any, part: str) -> None:
    """Within `read_archive`, a failure is reported as damage to that part."""
    if not holds:
        raise ValueError(f"bad {part}")


def write_archive(path: PathLike, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"kind": kind, "format": FORMAT, "fastsvm": __version__, **header}, default=_plain)
    with atomic_write(path) as stream, signals_deferred():  # an interrupted zipfile raises another error
        np.savez(stream, allow_pickle=False, header=np.frombuffer(text.encode(), np.uint8), **arrays)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else float(value)


@contextmanager
def read_archive(path: PathLike, kind: str) -> Iterator[tuple[dict[str, Any], Mapping[str, Array]]]:
    """The header and the arrays. Whatever goes wrong, in the caller's block too, is reported as damage."""
    try:
        with open(path, "rb") as stream:
            if stream.read(2) != b"PK":
                raise ModelError(f"{path} is not a fastsvm {kind}, or is damaged.{_HINTS.get(kind, '')}")
            size = stream.seek(0, 2)
            with zipfile.ZipFile(stream) as archive:
                require(sum(entry.file_size for entry in archive.infolist()) <= MOST_INFLATION * size, "declared sizes")
                arrays = _Members(archive)
                yield _read_header(arrays, path, kind), arrays
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except ModelError:
        raise
    except Exception as error:  # zipfile, NumPy and json each raise several kinds
        cause = ascii(str(error))[1:-1][:200]
        raise ModelError(
            f"{path} is damaged, or is not a fastsvm {kind} ({cause}). Restore it or train again."
        ) from error


_HINTS = {"model": " MODEL comes before DATA, and a LIBSVM model needs `fastsvm convert` first."}


def _read_header(arrays: Mapping[str, Array], path: PathLike, kind: str) -> dict[str, Any]:
    header = json.loads(arrays["header"].tobytes())
    require(header["kind"] == kind and type(header["format"]) is int and header["format"] > 0, "header")
    if header["format"] > FORMAT:
        raise ModelError(
            f"{path} has format {header['format']}, but this fastsvm reads up to {FORMAT}. Upgrade fastsvm."
        )
    return header


class _Members(Mapping[str, Array]):
    """An array is read when it is asked for, so a member that the format does not name costs nothing."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}

    def __getitem__(self, name: str) -> Array:
        """Like numpy.load, but memory is taken for the bytes that are there, not for the shape that is declared."""
        with self._archive.open(self._entries[name]) as member:
            npy = np.lib.format
            read_header = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(member)
            array = np.frombuffer(member.read(), dtype).reshape(shape, order="F" if fortran else "C")
        return array.astype(dtype.newbyteorder("="), order="C")

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
