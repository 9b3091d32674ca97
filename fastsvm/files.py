"""Writing a file so that no failure or kill can damage what was there."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from fastsvm.errors import OutputError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only once it is whole and on disk."""
    with _naming_failures(path):
        if _is_stream(Path(path)):
            with open(path, "wb") as stream:
                yield stream
            return
        with _draft_beside(path) as (draft, target):
            with open(draft, "xb") as stream:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(draft, target)


def check_writable(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace or join an input."""
    target = Path(path)
    with _naming_failures(path):
        if target.is_dir():
            raise OutputError(f"Cannot write {path}: it is a folder. Name a file.")
        if _is_stream(target):
            return
        for source in (Path(name) for name in inputs if name is not None and name != "-"):
            same = source.exists() and target.exists() and source.samefile(target)
            if same or target.resolve().is_relative_to(source.resolve()):
                raise OutputError(f"The output {path} would overwrite or change {source}. Choose another name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise OutputError(f"Cannot write {path}: it is read-only.")
        with _draft_beside(path) as (draft, _):
            draft.touch(exist_ok=False)


def _is_stream(path: Path) -> bool:
    """A device or pipe, such as /dev/stdout, is written in place: a rename would destroy it."""
    return path.exists() and not path.is_file()


@contextmanager
def _draft_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    target = Path(os.path.realpath(path))  # write through a link, not over it
    draft = target.with_name(f".{target.name[:40]}.{os.urandom(4).hex()}.tmp")
    try:
        yield draft, target
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def _naming_failures(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (OutputError, BrokenPipeError):
        raise
    except OSError as error:
        raise OutputError(f"Cannot write {path}: {error.strerror or error}.") from error
