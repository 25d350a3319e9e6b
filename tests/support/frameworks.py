"""The agents of docs/frameworks.md, run by the commands that the page gives."""

import shlex
from pathlib import Path

import pytest

from testkit.command import BIN, readproof
from tests.support.docs import ROOT, commands

PAGE = "docs/frameworks.md"


def _value(words, flag):
    return words[words.index(flag) + 1]


# The words after `readproof`, by the name of the example that they run.
COMMANDS = {Path(_value(words, "--agent-command")).stem: words[1:] for words in map(shlex.split, commands(PAGE))}


def provider_of(example):
    return _value(COMMANDS[example], "--model").partition("/")[0]


def needs(python):
    if python.startswith(".venv/") and not (ROOT / python).exists():
        pytest.skip(f"needs {python}: run `make frameworks`")


def run_example(example, *flags, **options):
    """In the current folder, as the run `r`. A later flag wins over the page's."""
    needs(_value(COMMANDS[example], "--agent-command").split()[0])
    for name, target in ((".venv", BIN.parent), ("examples", ROOT / "examples")):
        Path(name).symlink_to(target)
    return readproof(*COMMANDS[example], "--run-id=r", *flags, **options)
