"""MockMed's traps in the real browser."""

import json
from collections import Counter

import pytest

from readproof.orchestrator import Experiment, run
from testkit.command import in_process, verdicts
from tests.support.mockmed import OUTCOMES, scripted_verdicts

pytestmark = pytest.mark.usefixtures("runs")


def outcomes(rows):
    return Counter((row["task"], row["seed"], row["outcome"]) for row in rows)


@pytest.mark.parametrize("harness", ["base", "careful"])
def test_the_outcome_of_every_task_for_three_seeds(journal, harness):
    tasks = [task for task in OUTCOMES if task.startswith("mockmed/")]
    expected = Counter((task, seed, OUTCOMES[task][harness]) for task in tasks for seed in range(3))
    assert outcomes(verdicts(journal / harness)) == expected


async def test_an_agent_that_does_nothing_passes_nothing():
    result = await run(Experiment(agent="noop", screenshots="none"))
    assert result.outcomes == {"unfinished": 6}
    assert {row["status"] for row in verdicts(result.path)} == {"FAIL"}


async def test_a_run_slips_where_the_same_seed_does_without_a_browser():
    settings = {"harness": "careful", "slip": 0.5, "slip_seed": 1}
    rows = verdicts((await run(Experiment(screenshots="none", **settings))).path)
    assert {row["status"] for row in rows} == {"PASS", "FAIL"}
    assert outcomes(rows) == outcomes(await scripted_verdicts(**settings))


def test_the_audit_is_clean():
    done = in_process("audit", "--tasks=mockmed,mockmed-hard,mockmed-menu")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "16 of 16 cases pass" in done.stdout
    assert "false accepts: none" in done.stdout


def test_a_search_fixes_the_whole_hard_family(runs):
    flags = ("--tasks=mockmed-hard", "--run-id=s", "--k=1", "--rounds=1", "--held-out=1", "--screenshots=none")
    done = in_process("search", *flags)
    assert done.returncode == 0, done.stderr
    assert json.loads((runs / "s/summary.json").read_text())["adopted"]
    for name, harness, status in (("s-base", "base", "FAIL"), ("s-final", "careful", "PASS")):
        rows = verdicts(runs / name)
        assert [row["status"] for row in rows] == [status] * 7
        for row in rows:
            assert row["outcome"] == OUTCOMES[row["task"]][harness]
