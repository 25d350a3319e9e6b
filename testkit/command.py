"""Running the installed programs as a user does."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import psutil

from readproof.cli.main import main
from readproof.common.process.managed import is_alive, kill_all

BIN = Path(sys.executable).parent


def program(name, *arguments, env=None, cwd=None, timeout=300):
    return subprocess.run(
        [BIN / name, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | (env or {}),
        cwd=cwd,
        timeout=timeout,
    )


def readproof(*arguments, **options):
    return program("readproof", *arguments, **options)


def in_process(*arguments):
    """The same entry point without the interpreter's start-up, which takes longer than a short rollout."""
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "argv", ["readproof", *map(str, arguments)]):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    return subprocess.CompletedProcess(arguments, code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@contextmanager
def started(*arguments, env=None, stdin=None):
    """`readproof` in a process group of its own, as a shell starts it."""
    with subprocess.Popen(
        [BIN / "readproof", *map(str, arguments)],
        stdin=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | (env or {}),
        process_group=0,
    ) as process:
        handle = psutil.Process(process.pid)
        try:
            yield process
        finally:
            kill_all(with_descendants([handle]))


def descendants(pid=None, having=""):
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        try:
            if is_alive(process) and having in " ".join(process.cmdline()):
                found.append(process)
        except psutil.Error:
            continue
    return found


def with_descendants(processes):
    return {member for process in processes if process.is_running() for member in (process, *descendants(process.pid))}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def read_jsonl(path):
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def verdicts(run):
    return read_jsonl(run / "verdicts.jsonl")


def assert_one_clear_line(done, *words):
    assert done.returncode == 1, done.stderr
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert line.startswith("error: ")
    for word in words:
        assert word in line
