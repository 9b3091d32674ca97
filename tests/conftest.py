import numpy as np
import pytest
from click.testing import CliRunner

from fastsvm.cli.main import program


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Segments a command in this process, in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(program, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)
