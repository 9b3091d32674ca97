"""Results to standard output; messages and progress to standard error. Users' text never steers the terminal."""

import errno
import io
import json
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, TextIO

# Exit codes
BAD_DATA = 1
BAD_USAGE = 2
NOT_CONVERGED = 3
INTERRUPTED = 130

LOG_INTERVAL = 5  # seconds between progress lines where there is no terminal


def prepare_streams() -> None:
    """No character fails to print, and a closed pipe is a BrokenPipeError on every platform."""
    if sys.platform == "win32" and sys.stdout and stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode):
        pipe = io.BufferedWriter(_WindowsPipe(sys.stdout.fileno(), "w", closefd=False))
        sys.stdout = io.TextIOWrapper(pipe, encoding=sys.stdout.encoding)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


class _WindowsPipe(io.FileIO):
    """Windows reports a reader that has left as EINVAL. Only at the write can that be told from other causes."""

    def write(self, data: Any) -> int:
        try:
            return os.write(self.fileno(), data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE)) from error
            raise


def printable(text: object) -> str:
    """Control characters, line ends among them, spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def say(message: str) -> None:
    try:
        print(*map(printable, message.split("\n")), sep="\n", file=sys.stderr, flush=True)
    except OSError:  # a lost log must not end a fit
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send what is left to nowhere. Python flushes once more at exit, and would report the failure again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _print_result(text: str) -> None:
    """A reader that has left, such as `head`, has all that it wants. The exit code stays the command's own."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        discard(sys.stdout)


def show(lines: Iterable[str]) -> None:
    _print_result("\n".join(map(printable, lines)))


def show_json(result: dict[str, Any]) -> None:
    from fastsvm.model.report import finite_json

    _print_result(json.dumps(finite_json(result)))


def table(rows: Sequence[Sequence[object]], left: int = 1) -> list[str]:
    """Lines with aligned columns: the first `left` of them to the left, the others to the right."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]

    def padded(column: int, cell: str) -> str:
        return cell.ljust(widths[column]) if column < left else cell.rjust(widths[column])

    return ["  ".join(padded(column, cell) for column, cell in enumerate(row)).rstrip() for row in cells]


def announce_compilation() -> None:
    """Explain the wait, once, if this run has to compile."""
    from fastsvm.runtime.compiling import compile_listeners
    from fastsvm.runtime.disk_cache import folders

    def announce() -> None:
        compile_listeners.clear()
        if folders.writable:
            say("Compiling what this run needs, and keeping it. `fastsvm compile` does that for all runs at once.")
        else:
            say("Compiling what this run needs. To keep the result, set NUMBA_CACHE_DIR to a folder of your own.")

    compile_listeners[:] = [announce]


@contextmanager
def progress_display(quiet: bool = False) -> Iterator[Callable[[Any], None] | None]:
    """A listener for anything with `share_done`, `seconds` and a text: a live bar on a terminal, else plain lines."""
    from fastsvm.fit.progress import at_intervals

    if quiet:
        yield None
        return
    if not sys.stderr.isatty():
        yield at_intervals(LOG_INTERVAL, lambda progress: say(str(progress)))
        return
    with ExitStack() as stack:
        bar = None

        def update(progress: Any) -> None:
            nonlocal bar
            if bar is None:  # a short run never pays for importing rich
                bar = stack.enter_context(_bar())
            bar.update(bar.task_ids[0], completed=progress.share_done, description=str(progress))

        yield update


def _bar() -> Any:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    columns = BarColumn(8), TextColumn("{task.description}", markup=False)
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("", total=1.0)
    return bar
