"""A unit test starts no process. One that tries fails, and belongs in tests/integration."""

import sys

import pytest

STARTS_A_PROCESS = {"subprocess.Popen", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system"}


def refuse_processes(event, arguments):
    if forbidden and event in STARTS_A_PROCESS:
        # This raises no `Exception`, so the code under test cannot swallow it.
        pytest.fail(f"a unit test may not start a process: {event} {arguments[:2]}")


# Python cannot remove an audit hook, so it is switched off between unit tests.
forbidden = False
sys.addaudithook(refuse_processes)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    """From before the fixtures, since a shared one is set up ahead of any fixture of ours."""
    global forbidden
    forbidden = True
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown():
    # The last test also tears down what other tiers shared, which may need a process.
    global forbidden
    forbidden = False
    return (yield)
