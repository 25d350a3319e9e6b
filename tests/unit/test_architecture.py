"""The rules of the source's layout that import-linter cannot state."""

import ast
import graphlib
import re
import tomllib
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"].values()
FILES = [
    path.relative_to(ROOT)
    for package in PACKAGES
    for path in (ROOT / package).rglob("*")
    if path.is_file() and path.suffix != ".pyc"
]


@pytest.fixture(scope="module")
def nodes():
    sources = {path: (ROOT / path).read_text(encoding="utf-8") for path in FILES if path.suffix == ".py"}
    return [(path, node) for path, text in sources.items() for node in ast.walk(ast.parse(text))]


def test_no_folders_import_each_other(nodes):
    """A folder's loose files count as one, so a sub-package may not import the parent that imports it."""
    imports = defaultdict(set)
    for path, node in nodes:
        if isinstance(node, ast.ImportFrom) and node.level == 0 and node.module.startswith("readproof."):
            module = Path(*node.module.split(".")[1:])
            imports[path.parent] |= {module if (ROOT / module).is_dir() else module.parent} - {path.parent}
    assert Path("workers/sandbox") in imports[Path("workers")]
    graphlib.TopologicalSorter(imports).prepare()


def test_one_table_names_the_built_in_app():
    naming = {
        path.as_posix()
        for path in FILES
        if path.parts[0] != "mockmed" and re.search(rb"(?i)mockmed", (ROOT / path).read_bytes())
    }
    assert naming == {"orchestrator/config/builtin.py"}


def test_every_class_has_a_docstring(nodes):
    classes = [(path, node) for path, node in nodes if isinstance(node, ast.ClassDef)]
    assert [f"{path}: {node.name}" for path, node in classes if not ast.get_docstring(node)] == []
