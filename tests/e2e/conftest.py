import os
import subprocess

import pytest

from tests.support.surfaces import needs


@pytest.fixture
def screen(monkeypatch):
    """A display that is smaller than the page's viewport."""
    needs("desktop")
    ours, theirs = os.pipe()
    command = ["Xvfb", "-displayfd", str(theirs), "-screen", "0", "800x450x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, pass_fds=[theirs]) as server, os.fdopen(ours) as pipe:
        os.close(theirs)
        monkeypatch.setenv("DISPLAY", f":{pipe.readline().strip()}")
        yield
        server.terminate()
