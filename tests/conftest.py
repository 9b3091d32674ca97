import numpy as np
import pytest
from click.testing import CliRunner

from fastsvm.cli.main import program


class NeverCalled(list):
    """Listeners that hear nothing, so that a command's messages do not depend on what earlier tests have compiled."""

    def __iter__(self):
        return iter(())


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Runs a command in this process, in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("fastsvm.runtime.compiling.compile_listeners", NeverCalled())

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(program, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)
