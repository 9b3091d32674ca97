"""fastsvm compile"""

import click

from fastsvm.cli import options as shared
from fastsvm.cli.terminal import say, show, show_json
from fastsvm.errors import OutputError
from fastsvm.wording import counted


@click.command()
@shared.json_option
def compile(as_json: bool) -> None:
    """Compile everything now, for an image or a read-only install.

    The code is for this processor, unless NUMBA_CPU_NAME and NUMBA_CPU_FEATURES name another.
    """
    from fastsvm.cli.rehearsal import compiled_functions, is_on_disk, rehearse
    from fastsvm.runtime.compiling import compile_listeners, compile_seconds
    from fastsvm.runtime.disk_cache import folders

    if folders.writable is None:
        raise OutputError("There is no folder to keep compiled code in. Set NUMBA_CACHE_DIR to a folder of your own.")
    say("Compiling everything for this processor. That can take a few minutes.")
    compile_listeners.clear()
    rehearse()
    functions = [function for function in compiled_functions().values() if function.signatures]
    if not all(map(is_on_disk, functions)):
        raise OutputError(f"Not all of the compiled code could be saved in {folders.writable}. Is its disk full?")
    if as_json:
        show_json({"n_functions": len(functions), "seconds": compile_seconds(), "folder": str(folders.writable)})
    else:
        ready = f"{counted(len(functions), 'function')} are ready, after {compile_seconds():.0f} s of compiling."
        show([ready, f"New code is kept in {folders.writable}."])
