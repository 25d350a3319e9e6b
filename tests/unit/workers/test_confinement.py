import pytest

from readproof.orchestrator import Experiment
from readproof.orchestrator.config.agents import plan_agent
from readproof.orchestrator.config.confinement import plan_confinement
from readproof.orchestrator.config.suite import load_suite
from readproof.workers.confinement.network import is_our_command

CLASS = "readproof.workers.agents.base:NoopAgent"


@pytest.mark.parametrize(
    ("agent", "stated"),
    [
        ({"agent": "noop"}, ["driver", "driver", "driver"]),
        ({"agent": CLASS}, ["off", "off", "strict"]),
        ({"agent_command": "true"}, ["off", "auto", "strict"]),
    ],
)
def test_each_kind_of_agent_has_its_confinement_in_each_mode(agent, stated):
    def planned(mode):
        suite = load_suite(experiment := Experiment(confine=mode, **agent))
        return plan_confinement(experiment, suite, plan_agent(experiment, suite, suite.select(None))).stated

    assert [planned(mode) for mode in ("off", "auto", "strict")] == stated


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
