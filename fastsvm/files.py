"""Writing a file so that no failure or kill can damage what was there."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from fastsvm.errors import OutputError, SettingsError

PathLike: TypeAlias = str | os.PathLike[str]

COMPRESSED_ENDINGS = (".gz", ".bz2", ".xz", ".zst", ".zip")
DATA_ENDINGS = (".csv", ".tsv", ".parquet", ".libsvm", ".data", *COMPRESSED_ENDINGS)


def is_onnx(path: PathLike) -> bool:
    """Whether the name asks for an ONNX model."""
    return os.fspath(path).lower().endswith(".onnx")


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` only once it is whole and on disk."""
    with _naming_failures(path):
        if _is_stream(Path(path)):
            with open(path, "ab") as stream:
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


def check_writable(path: PathLike, inputs: Sequence[PathLike | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace or join an input."""
    target = Path(path)
    with _naming_failures(path):
        if target.is_dir():
            raise OutputError(f"Cannot write {path}: it is a folder. Name a file.")
        if _is_stream(target):
            return
        if "-" in inputs and _is_open_as(0, target):
            raise OutputError(f"The output {path} is also standard input. Choose another name.")
        for source in (Path(name) for name in inputs if name is not None and name != "-"):
            same = source.exists() and target.exists() and source.samefile(target)
            if same or target.resolve().is_relative_to(source.resolve()):
                raise OutputError(f"The output {path} would overwrite or change {source}. Choose another name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise OutputError(f"Cannot write {path}: it is read-only.")
        with _draft_beside(path) as (draft, _):
            draft.touch(exist_ok=False)


def check_model_output(path: str, inputs: Sequence[PathLike | None], others: Mapping[str, str | None]) -> None:
    """The same for a model file. `others` are a command's further outputs, by option."""
    if "-" in (path, *others.values()):
        raise SettingsError("This output is a file. Give it a name, such as model.npz.")
    if path.lower().endswith(DATA_ENDINGS):
        raise SettingsError(f"{path} is the name of a data file, but -o is for the model. Name it MODEL.npz.")
    check_writable(path, inputs)
    if is_onnx(path):
        raise SettingsError(f"-o is for a fastsvm model. Name it MODEL.npz, and then: fastsvm convert MODEL.npz {path}")
    for option, other in others.items():
        if other is not None and is_onnx(other):
            raise SettingsError(f"{option} writes no ONNX model. Give its file another name.")
        if other is not None and os.path.realpath(other) == os.path.realpath(path):
            raise SettingsError(f"{option} and -o need different files.")


def _is_stream(path: Path) -> bool:
    """A device or pipe, such as /dev/stdout, is written in place: a rename would destroy it."""
    is_redirected = os.path.abspath(path).startswith(("/dev/", "/proc/")) and any(_is_open_as(n, path) for n in (1, 2))
    return path.exists() and (is_redirected or not path.is_file())


def _is_open_as(descriptor: int, path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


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
