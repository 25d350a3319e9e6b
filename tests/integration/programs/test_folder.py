"""The folder that a program runs in, and the variables and name that a user gives it."""

import shlex
from pathlib import Path

import pytest

from readproof.journal.harness import Harness
from readproof.workers.confinement.place import UNCONFINED
from readproof.workers.programs.folder import WorkingFolder
from testkit.command import assert_one_clear_line, in_process
from tests.support.programs import Rollout

THEIRS = {"agent/AGENTS.md": "mine", "agent/skills/code.py": "code", "agent/state": "old", "shared/list": "above"}


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def project(tmp_path):
    for name, text in THEIRS.items():
        (file := tmp_path / "project" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return tmp_path / "project"


@pytest.mark.anyio
async def test_two_rollouts_have_their_own_harness_and_lose_nothing_that_they_write(project, tmp_path):
    harnesses = {
        name: Harness({"AGENTS.md": name, "skills/save/SKILL.md": f"# Save as {name}\n"}) for name in ("one", "two")
    }
    folders = {name: WorkingFolder(tmp_path / name, project / "agent", harnesses[name]) for name in harnesses}
    for folder in folders.values():
        folder.make()
    for name, folder in folders.items():
        read = [(folder.path / file).read_text() for file in ("AGENTS.md", "skills/code.py", "../shared/list")]
        assert read == [name, "code", "above"]
        skill = (folder.path / ".agents/skills/save/SKILL.md").read_text()
        assert skill.startswith(f'---\nname: "save"\ndescription: "Save as {name}"\n---\n')
        (folder.path / "out").mkdir()
        for file in ("AGENTS.md", "calls.log", "result.txt", f"out/{name}", "draft"):
            (folder.path / file).write_text(f"{name}.")
        (folder.path / "draft").replace(folder.path / "state")
    for folder in folders.values():
        assert await folder.keep_new_files(UNCONFINED) == ""
    made = {"calls.log": "one.two.", "result.txt": "one.", "result.2.txt": "two.", "state": "two."}
    made |= {"out/one": "one.", "out/two": "two."}
    assert files_in(project) == THEIRS | {f"agent/{name}": text for name, text in made.items()}


def test_a_name_and_variables_reach_the_program_the_rerun_command_and_a_resume(project, runs, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "not for the journal")
    command = 'echo "$TONE $MY_API_KEY"; cat ../shared/list AGENTS.md; echo readproof: saved'
    flags = (f"--agent-folder={project / 'agent'}", "--agent-env=MY_API_KEY", "--screenshots=none")
    rollout = Rollout(runs, command, *flags, "--agent-env=TONE=a=b c", "--agent-name=mine")
    harness = (rollout.run / "harness/AGENTS.md").read_text()
    assert rollout.log == f"a=b c ••••••••\nabove{harness}readproof: saved\n"
    assert files_in(project) == THEIRS
    assert "not for the journal" not in Path(rollout.run / "meta.json").read_text()

    rerun = shlex.split(in_process("report", "r", "--failures").stdout.partition("rerun:")[2])
    assert {"TONE=a=b c", "MY_API_KEY", "mine"} <= set(rerun)
    assert "Comparing mine (r) with mine (r)" in in_process("compare", "r", "r").stderr
    changed = in_process(*rollout.command, *flags, "--agent-env=TONE=dry", "--agent-name=yours")
    assert_one_clear_line(changed, "agent_name changed from mine to yours", "TONE=dry")


def test_a_variable_cannot_lead_a_program_around_the_gateway(provider, runs):
    flags = ("--agent-command=true", "--agent-env=OPENAI_BASE_URL=elsewhere", *provider.flags(max_spend=1))
    assert_one_clear_line(in_process("run", *flags), "cannot set OPENAI_BASE_URL")
