"""The package's parts import one way, in the order of docs/design.md."""

import ast
import re

import pytest

from tests.examples import ROOT

PAGE = (ROOT / "docs" / "design.md").read_text(encoding="utf-8")
ROWS = re.findall(r"^\| (`[^|]*) \|", PAGE.partition("The tests have the same folders")[0], re.MULTILINE)
RANKS = {name: rank for rank, row in enumerate(ROWS) if "tile" not in row for name in re.findall(r"`(\w+)/?`", row)}
SOURCES = sorted(path for path in (ROOT / "fastsvm").glob("**/*.py") if path.stem not in ("__init__", "__main__"))
CONVENIENCES = ("model/model.py", "model/model_file.py")


def imports(node):
    """The modules that a file imports when it runs."""
    if isinstance(node, ast.ImportFrom):
        yield node.module
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


@pytest.fixture(scope="module")
def imported():
    return {path.relative_to(ROOT / "fastsvm").as_posix(): [*imports(ast.parse(path.read_bytes()))] for path in SOURCES}


def test_each_part_imports_only_those_before_it(imported):
    upward = [
        (file, module)
        for file, modules in imported.items()
        for module in modules
        if module.startswith("fastsvm.")
        and file not in CONVENIENCES
        and RANKS[module.split(".")[1]] > RANKS[re.match(r"\w+", file)[0]]
    ]
    assert upward == []


@pytest.mark.parametrize(("library", "part"), [("sklearn", "estimators"), ("distributed", "cluster"), ("click", "cli")])
def test_a_large_library_stays_in_its_part(imported, library, part):
    users = {file for file, modules in imported.items() if any(name.split(".")[0] == library for name in modules)}
    assert {file.partition("/")[0] for file in users} == {part}


def test_no_test_imports_another():
    modules = [module for path in (ROOT / "tests").glob("**/*.py") for module in imports(ast.parse(path.read_bytes()))]
    assert [module for module in modules if ".test_" in module] == []
