"""What holds for every program that readproof starts, whether it is executed or forked."""

import json
import os
import signal
import subprocess
import sys
from contextlib import nullcontext

import anyio
import psutil
import pytest

from readproof.common.process.managed import ForkServer, ManagedProcess, is_alive
from testkit.command import wait_until

DAEMON = """
import os, pathlib, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        print(os.getpid())
        time.sleep(600)
    os._exit(0)
time.sleep(600)
"""


@pytest.fixture(params=["executed", "forked"])
async def start(request, tmp_path):
    def start(source, *arguments, env=None, **options):
        (tmp_path / "program.py").write_text(source)
        command = [sys.executable, "program.py", *arguments]
        return ManagedProcess(command, tmp_path, env or {}, fork_server=server, **options)

    async with ForkServer(["json"], tmp_path, {}) if request.param == "forked" else nullcontext() as server:
        assert server is None or await server.wait_until_ready()
        yield start


async def test_it_gets_its_arguments_folder_and_variables_and_none_of_our_keys(start, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "secret")
    (tmp_path / "beside.py").touch()
    source = "import beside, json, os, sys; print(json.dumps([sys.argv, os.getcwd(), dict(os.environ)])); sys.exit(3)"
    async with start(source, "a b", "é", env={"LARGE": "x" * 100_000}) as process:
        assert await process.wait() == 3
        argv, folder, env = json.loads(process.output())
    assert argv[1:] == ["a b", "é"]
    assert folder == str(tmp_path)
    assert len(env["LARGE"]) == 100_000
    assert "SOME_API_KEY" not in env


async def test_it_gets_the_descriptors_it_is_given_and_no_others(start):
    ours, theirs = os.pipe()
    source = "import os; os.write(4, ' '.join(sorted(os.listdir('/proc/self/fd'))).encode())"
    async with start(source, descriptors={4: theirs}) as process:
        assert await process.wait() == 0
    os.close(theirs)
    with os.fdopen(ours) as pipe:
        # The listing itself is descriptor 3.
        assert pipe.read() == "0 1 2 3 4"


async def test_a_daemon_that_left_its_session_ends_with_it(start):
    async with start(DAEMON) as process:
        daemon = psutil.Process(int(wait_until(process.output)))
    assert not is_alive(daemon)


async def test_it_may_finish_within_its_grace_and_its_scratch_folder_is_removed(start, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    source = "import pathlib, time; time.sleep(0.1); pathlib.Path('finished').touch()"
    async with start(source, grace_seconds=9, scratch=scratch):
        pass
    assert (tmp_path / "finished").exists()
    assert not scratch.exists()


async def test_it_ends_if_its_reaper_is_killed(start):
    async with start("import time; print('up'); time.sleep(600)") as process:
        program = psutil.Process(await process.pid())
        wait_until(process.output)
        program.parent().kill()
        assert await process.wait() == -signal.SIGKILL
    wait_until(lambda: not is_alive(program))


async def test_a_stop_under_cancellation_still_ends_it(start):
    with anyio.CancelScope() as scope:
        async with start("import time; time.sleep(600)") as process:
            program = psutil.Process(await process.pid())
            scope.cancel()
    assert not is_alive(program)


async def test_a_program_that_is_not_there_exits_as_in_a_shell(tmp_path):
    async with ManagedProcess(["no-such-program"], tmp_path, {}) as process:
        assert await process.wait() == 127
        assert process.output() == "cannot run no-such-program: No such file or directory\n"


@pytest.mark.parametrize(("folder", "env"), [("gone", {}), (".", {"TASK": "a\0b"})])
async def test_a_program_that_cannot_be_started_is_not_taken_to_have_failed(tmp_path, folder, env):
    async with ManagedProcess(["true"], tmp_path / folder, env) as process:
        assert await process.wait() == 127
        assert process.output().startswith("cannot run true: ")


async def test_it_stays_the_main_module_and_knows_its_command(start):
    source = """
import pickle, sys, threading
class Row: pass
def later():
    threading.main_thread().join()
    print(len(pickle.dumps(Row())) > 0, sys.orig_argv[1:])
threading.Thread(target=later).start()
"""
    async with start(source, "a") as process:
        assert await process.wait() == 0
        assert process.output() == "True ['program.py', 'a']\n"


def test_all_of_it_ends_when_we_are_killed(tmp_path):
    owner = f"""
import pathlib, sys, time
from readproof.common.process.managed import ManagedProcess
process = ManagedProcess([sys.executable, "-c", {DAEMON!r}], pathlib.Path(), {{}})
while not process.output():
    time.sleep(0.01)
print(process.output().strip(), flush=True)
time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", owner], stdout=subprocess.PIPE, cwd=tmp_path) as process:
        daemon = psutil.Process(int(process.stdout.readline()))
        process.kill()
    wait_until(lambda: not is_alive(daemon))
