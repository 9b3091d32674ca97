"""Where compiled code is kept, and whose files are trusted.

Loading a cached file runs its code. So a file and its folder must belong to this user or to root, and nobody else may
be able to write to them. Both are checked once they are open, so it does not matter who can rename the folders above.
Windows has no such owners and modes: there the folder's own access list is the protection.
"""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path

FOLDER_MODE = 0o755  # others may read, so that what root has compiled serves every user
FILE_MODE = 0o644
HAS_OWNERS = hasattr(os, "geteuid")


class CacheFolders:
    """The folders called `name` under each root: the chosen one if any, the package's `__pycache__`, the user's cache.

    Files are written to the first that is safe and writable. They are read from that one and from those before it.
    """

    def __init__(self, name: str, chosen_root: str, package: Path) -> None:
        roots = [Path(chosen_root)] if chosen_root else []
        roots.append(package / "__pycache__")
        with suppress(RuntimeError):  # no home folder
            roots.append(Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"))
        self.candidates = [root.absolute() / name for root in roots]

    @cached_property
    def writable(self) -> Path | None:
        """None where there is no such folder, and every run compiles."""
        for folder in self.candidates:
            with suppress(OSError):
                folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
                _require_trusted(folder.stat())
                tempfile.TemporaryFile(dir=folder).close()
                return folder
        return None

    def read(self, file_name: str) -> Iterator[bytes]:
        """The content of each trusted file of this name."""
        for folder in self.candidates:
            with suppress(OSError):
                yield _read_trusted(folder, file_name)
            if folder == self.writable:
                return

    def write(self, file_name: str, content: bytes) -> None:
        """Readers see the whole file or none. A failure, such as a full disk, costs only the next start."""
        if self.writable is None:
            return
        # Not `atomic_write`, which follows links and keeps an old file's mode, as is right for a user's own outputs.
        draft = self.writable / f".{os.urandom(8).hex()}.tmp"
        try:
            with open(draft, "xb", opener=partial(os.open, mode=FILE_MODE)) as stream:
                stream.write(content)
            os.replace(draft, self.writable / file_name)
        except OSError:
            with suppress(OSError):
                draft.unlink()


def _read_trusted(folder: Path, file_name: str) -> bytes:
    if not HAS_OWNERS:
        return (folder / file_name).read_bytes()
    with ExitStack() as stack:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        stack.callback(os.close, descriptor)
        _require_trusted(os.fstat(descriptor))
        stream = stack.enter_context(open(file_name, "rb", opener=partial(os.open, dir_fd=descriptor)))
        _require_trusted(os.fstat(stream.fileno()))
        return stream.read()


def _require_trusted(status: os.stat_result) -> None:
    if not HAS_OWNERS:
        return
    if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise PermissionError("another user could have written this")
