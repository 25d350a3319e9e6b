from pathlib import Path

import pytest

from readproof.common.errors import InputError
from readproof.orchestrator import Experiment
from readproof.orchestrator.config.agents import plan_agent
from readproof.orchestrator.config.confinement import check_class_confinement, plan_confinement
from readproof.orchestrator.config.suite import load_suite
from readproof.workers.confinement.mounts import access_rules
from readproof.workers.confinement.network import is_our_command
from readproof.workers.confinement.spec import ConfinementSpec
from readproof.workers.confinement.trial import possible_confinement

CLASS = "readproof.workers.agents.base:NoopAgent"


def planned(mode, **agent):
    suite = load_suite(experiment := Experiment(confine=mode, **agent))
    return plan_confinement(experiment, suite, plan_agent(experiment, suite, suite.select(None)))


@pytest.mark.parametrize(
    ("agent", "stated"),
    [
        ({"agent": "noop"}, ["driver", "driver", "driver"]),
        ({"agent": CLASS}, ["off", "off", "strict"]),
        ({"agent_command": "true"}, ["off", "auto", "strict"]),
    ],
)
def test_each_kind_of_agent_has_its_confinement_in_each_mode(agent, stated):
    assert [planned(mode, **agent).stated for mode in ("off", "auto", "strict")] == stated


@pytest.mark.parametrize(("mode", "warns"), [("off", False), ("auto", True), ("strict", False)])
async def test_auto_says_that_it_does_not_confine_a_class(mode, warns, caplog):
    suite = load_suite(experiment := Experiment(confine=mode, agent=CLASS))
    await check_class_confinement(experiment, plan_agent(experiment, suite, suite.select(None)), None)
    assert ("only with --confine strict" in caplog.text) == warns


@pytest.mark.parametrize("name", ["unrun.inner.mine:A", "unrun/inner/mine.py:A"])
def test_planning_under_strict_finds_a_module_and_runs_none_of_it(tmp_path, name):
    (tmp_path / "unrun/inner").mkdir(parents=True)
    for file in ("unrun/__init__.py", "unrun/inner/mine.py"):
        (tmp_path / file).write_text("raise RuntimeError")

    def plan(agent):
        suite = load_suite(experiment := Experiment(confine="strict", agent=agent, agent_folder=str(tmp_path)))
        return plan_agent(experiment, suite, suite.select(None))

    assert plan(name).files == (tmp_path / "unrun/inner/mine.py",)
    with pytest.raises(InputError, match="there is no module"):
        plan(name.replace("mine", "other"))


def test_in_a_journal_that_is_the_agents_folder_every_kind_of_run_is_hidden_and_nothing_else(tmp_path):
    for file in ("search/log.jsonl", "search-base/head.json", "older/verdicts.jsonl", "mine/meta.json"):
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).touch()
    scratch = Path("/nowhere/scratch")
    rules = access_rules(ConfinementSpec("auto", str(tmp_path), journal=str(tmp_path)), scratch, scratch / "own")
    hidden = {path.name for path, access in rules.items() if access == "none" and path.parent == tmp_path}
    assert hidden == {"search", "search-base", "older"}


async def test_without_bubblewrap_auto_goes_on_as_off_and_strict_refuses(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    spec, warning = await possible_confinement(ConfinementSpec("auto"))
    assert (spec.stated, spec.confines) == ("off", False)
    assert "apt-get install bubblewrap" in warning
    with pytest.raises(InputError, match="bwrap is not installed"):
        await possible_confinement(ConfinementSpec("strict"))


@pytest.mark.parametrize(
    ("command", "ours"),
    [
        ("/env/bin/python3 /env/bin/readproof view", True),
        ("python3.12 -P -m readproof.workers /tmp/x", True),
        ("/env/bin/python -P -S /src/common/process/reaper.py", True),
        ("python /home/me/readproof/server.py", False),
        ("python -m http.server readproof", False),
        ("make -C readproof", False),
        ("", False),
    ],
)
def test_a_service_is_readproofs_only_if_python_runs_readproof(command, ours):
    assert is_our_command(command.split()) == ours
