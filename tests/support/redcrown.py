"""The installed `redcrown` program, run in this process: starting it a thousand times would take minutes."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from functools import cache
from importlib.metadata import entry_points
from subprocess import CompletedProcess
from unittest.mock import patch


@cache
def _entry_point():
    (entry,) = entry_points(group="console_scripts", name="redcrown")
    program = sys.modules[entry.load().__module__]
    # Building its argument parser anew would be most of each call.
    program.build_parser = cache(program.build_parser)
    return entry.load()


def redcrown(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "argv", ["redcrown", *map(str, arguments)]):
        try:
            code = _entry_point()()
        except SystemExit as stop:
            code = stop.code
    return CompletedProcess(arguments, code, out.getvalue(), err.getvalue())
