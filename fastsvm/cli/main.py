"""The `fastsvm` program: its commands, and how failures become messages and exit codes."""

import gc
import os
import signal
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from fastsvm import __version__
from fastsvm.cli.terminal import BAD_DATA, BAD_USAGE, INTERRUPTED, discard, prepare_streams, say
from fastsvm.errors import FastsvmError, SettingsError

# Each is in the module of its name.
COMMANDS = ("train", "predict", "evaluate", "explain", "tune", "compress", "convert", "compile")


class _Program(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"fastsvm.cli.commands.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # the reader of the predictions has all that it wants
            discard(sys.stdout)
            code = 0
        except FastsvmError as error:
            say(f"Error: {error}")
            code = BAD_USAGE if isinstance(error, SettingsError) else BAD_DATA
        except OSError as error:
            say(f"Error: {error.filename or 'standard output'}: {error.strerror or error}.")
            discard(sys.stdout)
            code = BAD_DATA
        except MemoryError:
            say("Error: Out of memory. Lower --memory, or use fewer rows or columns.")
            code = BAD_DATA
        except KeyboardInterrupt:
            say("Interrupted.")
            code = INTERRUPTED
        ctx.exit(code)


@click.group(
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="fastsvm")
def program() -> None:
    """Exact kernel support vector machines, straight from a Parquet, CSV or LIBSVM file.

    \b
      fastsvm train data.parquet -o model.npz
      fastsvm predict model.npz new.csv
    """


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here needs its threads, which are slow to start
    gc.set_threshold(200_000)  # importing Numba makes many objects and no garbage
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
    prepare_streams()
    try:
        program(prog_name="fastsvm")
    finally:
        gc.freeze()  # spares the exit a last collection
