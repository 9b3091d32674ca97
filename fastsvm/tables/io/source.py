"""Opening what the user named: a file, a folder or standard input; unpacking it; telling its format."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastsvm.errors import DataError
from fastsvm.files import PathLike
from fastsvm.limits import MAX_LINE_LENGTH
from fastsvm.tables.options import Format, ReadOptions
from fastsvm.wording import quoted

BLOCK = 1 << 20  # characters read at a time

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_FOREIGN = {
    rb"\x93NUMPY": "a NumPy array",
    rb"ARROW1": "an Arrow file",
}
_LIBSVM_LINE = re.compile(r"([^\s:]++\s++)?((qid|\d++):[^\s,;:]++\s*+)++")
# Decimal commas are not LIBSVM's, but such a file must be refused as what it is and never pass for CSV.
_LIBSVM_WITH_COMMAS = re.compile(r"([-+\d.,]++|[^\s:]++\s++\d++:\S++)(\s++(qid|\d++):[-+\d.,eE]++)++")
_ARFF_START = re.compile(r"(\s*+%.*+)*+\s*+@relation\s", re.IGNORECASE)
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_LIBSVM_SUFFIXES = {".libsvm", ".svm", ".svmlight"}


class Text:
    """Decoded text in runs of whole lines, whose ends are all \\n."""

    def __init__(self, stream: Any, name: str, encoding: str) -> None:
        self.name = name
        self.lines_read = 0
        self.is_cut = False  # whether the last line came without its end
        self.is_all_read = False  # whether `peek` reaches to the end of the file
        self._lines_decoded = 0
        self._stream = io.TextIOWrapper(stream, encoding)
        self._ahead = self._decode(BLOCK)
        self._start = 0  # of what has not been read in `_ahead`

    def peek(self) -> str:
        """The lines to come, as far as they have been decoded. For use at the start of the file."""
        return self._ahead[self._start :]

    def read(self, size: int) -> str:
        """Some whole lines, or "" at the end. A size of 0 gives one line."""
        stop = len(self._ahead) if size else self._ahead.find("\n", self._start) + 1
        block = self._ahead[self._start : stop]
        self._start += len(block)
        if block:
            self.lines_read += block.count("\n")
        else:
            block = self._decode(size)
            self.lines_read = self._lines_decoded
        return block

    def skip(self, lines: int) -> None:
        while lines and self.read(0):
            lines -= 1
        self._ahead = self.peek() or self._decode(BLOCK)
        self._start = 0

    def _decode(self, size: int) -> str:
        """About `size` characters, and the rest of their last line."""
        with reading(self.name):
            try:
                start = self._stream.read(min(size, MAX_LINE_LENGTH))
                rest = self._stream.readline(MAX_LINE_LENGTH + 1)
            except UnicodeError:
                raise self._wrong_encoding() from None
        block = (start + rest).replace("\ufeff", "")  # files that were joined have byte order marks further down too
        if re.match("\0?([^\0]\0){3}", block):  # UTF-16 without a BOM passes for UTF-8 with NULs
            raise self._wrong_encoding()
        last_line_length = len(start) - start.rfind("\n") - 1 + len(rest.removesuffix("\n"))
        if last_line_length > MAX_LINE_LENGTH:
            line = self._lines_decoded + start.count("\n") + 1
            raise DataError(
                f"{self.name}, line {line} is longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                "Check that the file is a table, with a line for each row."
            )
        self.is_all_read = not rest.endswith("\n")
        if block and not block.endswith("\n"):
            block += "\n"
            self.is_cut = True
        self._lines_decoded += block.count("\n")
        return block

    def _wrong_encoding(self) -> DataError:
        return DataError(
            f"{self.name} is not {self._stream.encoding} text. Name its encoding with --encoding, "
            "such as cp1252 (Excel on Windows) or utf-16, or save it as UTF-8."
        )


def lines_of(block: str) -> Iterator[str]:
    """One by one and with their ends, so that a look at the first few copies no more."""
    return (line[0] for line in re.finditer(".*\n", block))


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    format: Format
    content: Any  # Text; for a workbook, its bytes; for Parquet, a Path or the bytes from a pipe


@contextmanager
def open_source(path: PathLike, options: ReadOptions) -> Iterator[Source]:
    """The input is opened once and never rewound, so a pipe serves as well as a file."""
    piped = os.fspath(path) == "-"
    name = "Standard input" if piped else quoted(os.fspath(path), 200)
    with ExitStack() as stack:
        with reading(name):
            if not piped and os.path.isdir(path):
                if options.format not in (None, "parquet"):
                    raise DataError(f"{name} is a folder, and only Parquet is read from folders. Name one file.")
                source = Source(name, "parquet", Path(path))
            else:
                stream = sys.stdin.buffer if piped else stack.enter_context(open(path, "rb"))
                source = _identify(stream, Path(path), name, options)
        yield source


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the failures of the system and of the libraries into one message."""
    try:
        yield
    except FileNotFoundError as error:
        raise DataError(f"{name} does not exist. Check the path.") from error
    except (OSError, EOFError, UnicodeError, zlib.error, lzma.LZMAError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or quoted(error, 160)
        raise DataError(f"{name} cannot be read: {cause}. Check that it is whole and readable.") from error


class _Rejoined(io.RawIOBase):
    """`stream` with the bytes already taken from it put back. Closing this leaves `stream` open."""

    def __init__(self, start: bytes, stream: Any) -> None:
        self._start = io.BytesIO(start)
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._start.readinto(buffer) or self._stream.readinto(buffer)


def _identify(stream: Any, path: Path, name: str, options: ReadOptions) -> Source:
    start = stream.read(10)
    suffixes = [suffix.lower() for suffix in path.suffixes]
    looks_like_parquet = start.startswith(b"PAR1") or suffixes[-1:] == [".parquet"]
    if options.format == "parquet" or (not options.format and looks_like_parquet):
        is_file = str(path) != "-" and path.is_file()
        return Source(name, "parquet", path if is_file else start + stream.read())
    if options.format == "excel" or (not options.format and start.startswith(_WORKBOOK_STARTS)):
        return Source(name, "excel", start + stream.read())
    if start.startswith(_WORKBOOK_STARTS):
        raise DataError(f"{name} is a workbook, a zip archive or a model, and no text. Name another file or --format.")
    for magic, kind in _FOREIGN.items():
        if re.match(magic, start):
            raise DataError(f"{name} is {kind}. Save the data as CSV, Parquet or LIBSVM text.")
    stream = io.BufferedReader(_Rejoined(start, stream), 1 << 16)
    unpack = next((unpack for magic, unpack in _UNPACKERS.items() if re.match(magic, start)), None)
    text = Text(unpack(stream) if unpack else stream, name, options.encoding)
    if options.skip_rows:
        text.skip(options.skip_rows)
    return Source(name, options.format or _text_format(text.peek(), suffixes, options), text)


def _text_format(start: str, suffixes: list[str], options: ReadOptions) -> Format:
    if _ARFF_START.match(start):
        return "arff"
    if options.delimiter or options.header is not None:
        return "csv"
    if _LIBSVM_SUFFIXES.intersection(suffixes):
        return "libsvm"
    # A line of one word may be a label without features, so it shows nothing.
    lines = (line.partition("#")[0].strip() for line in lines_of(start))
    telling = islice(filter(re.compile(r"[\s,;:]").search, lines), 10)
    votes = [bool(_LIBSVM_LINE.fullmatch(line) or _LIBSVM_WITH_COMMAS.fullmatch(line)) for line in telling]
    return "libsvm" if votes and 2 * sum(votes) >= len(votes) else "csv"
