"""The user's variables that reach an agent or an app are those that the manual lists."""

import re

from readproof.common.process.managed import ManagedProcess
from tests.support.docs import ROOT

CANDIDATES = ("USER", "LOGNAME", "LD_LIBRARY_PATH", "LD_AUDIT_X", "LC_X", "XDG_X", "PYTHONX", "FONTCONFIG_X", "AWS_X")


async def test_the_manual_lists_what_is_inherited(tmp_path, monkeypatch):
    for name in CANDIDATES:
        monkeypatch.setenv(name, "mine")
    async with ManagedProcess(["env"], tmp_path, {}) as process:
        await process.wait()
        passed = set(re.findall(r"(?m)^(\w+)=mine$", process.output()))
    sentence = re.search(r"`PATH`,\s+`HOME`[^.]*", (ROOT / "docs/experiment.md").read_text())[0]
    listed = re.findall(r"`(\w+)`", sentence)
    assert passed == {name for name in CANDIDATES if name in listed or name.removesuffix("X") in listed}
