"""Which files of a folder make up its table, and in which order."""

import re
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset

from fastsvm.errors import DataError
from fastsvm.wording import listed, quoted

# These keep the files of deleted and replaced rows, and only their log says which files count.
_TABLE_FORMATS = {"Delta": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_NEVER_DATA = [".", "_temporary", "_metadata", "_common_metadata"]  # the starts of such names


def find_files(folder: Path) -> tuple[list[Path], list[str]]:
    """The Parquet files, with part.2 before part.10, and notes on the files that are left out."""
    root = folder.resolve()
    found = pyarrow.dataset.dataset(root, pa.schema([]), format="parquet", ignore_prefixes=_NEVER_DATA).files
    paths = sorted((Path(file).relative_to(root) for file in found), key=_natural_order)
    _refuse_table_formats(root, paths)
    parquet: list[Path] = []
    hidden: list[Path] = []
    others: list[Path] = []
    for path in paths:
        is_hidden = any(step.startswith("_") for step in path.parts)
        if _is_parquet(folder / path):
            group = hidden if is_hidden else parquet
            group.append(path)
        elif not is_hidden:  # such as _SUCCESS
            others.append(path)
    notes = [f"Left out {listed(others, 5)}: not Parquet."] if others else []
    if hidden:
        notes.append(f"Left out {listed(hidden, 5)}: a name that starts with _ marks no data. To read it, rename it.")
    return [folder / path for path in parquet], notes


def partition_keys(path: Path) -> dict[str, str]:
    """The columns that folders such as year=2024 give a file. They stay text, so that 007 keeps its spelling."""
    pairs = (step.split("=", 1) for step in path.parts[:-1] if "=" in step)
    return {unquote(key): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for key, value in pairs}


def _natural_order(path: Path) -> list[list[str | int]]:
    steps = (re.split("([0-9]+)", step) for step in path.parts)
    return [[int(piece) if at % 2 else piece for at, piece in enumerate(pieces)] for pieces in steps]


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in _PARQUET_SUFFIXES:
        return True  # a damaged one is an error, and never left out
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _refuse_table_formats(root: Path, paths: list[Path]) -> None:
    folders = {root, *(root / parent for path in paths for parent in path.parents)}
    while "=" in root.name or root.name == "data":  # a part of such a table is no safer than the whole
        root = root.parent
        folders.add(root)
    for folder in sorted(folders):
        for kind, log in _TABLE_FORMATS.items():
            if any(folder.glob(log)):
                raise DataError(
                    f"{quoted(folder, 200)} is a table in the {kind} format, whose files also hold deleted rows. "
                    "Export its current rows as plain Parquet."
                )
