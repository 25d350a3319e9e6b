"""MockMed's traps in the real browser."""

import json
from collections import Counter

import pytest

from readproof.journal.folder import RunFolder
from readproof.orchestrator import Experiment, run
from readproof.orchestrator.runner.results import read_results
from testkit.command import in_process, verdicts
from tests.support.mockmed import OUTCOMES, SILENT_OUTCOMES, scripted_results, scripted_verdicts

pytestmark = pytest.mark.usefixtures("runs")


def outcomes(rows):
    return Counter((row["task"], row["seed"], row["outcome"]) for row in rows)


@pytest.mark.parametrize("harness", ["base", "careful"])
def test_the_outcome_of_every_task_for_three_seeds(journal, harness):
    tasks = [task for task in OUTCOMES if task.startswith("mockmed/")]
    expected = Counter((task, seed, OUTCOMES[task][harness]) for task in tasks for seed in range(3))
    assert outcomes(verdicts(journal / harness)) == expected


@pytest.mark.parametrize("harness", ["careful", "informed"])
async def test_the_outcome_of_every_silent_task_and_the_screens_that_the_fake_driver_shows(harness):
    def seen(results):
        return {one.task: (one.store_shows, [step.screen for step in one.steps]) for one in results}

    settings = {"tasks": ("mockmed-silent",), "harness": harness}
    results = read_results(RunFolder((await run(Experiment(screenshots="none", **settings))).path))
    expected = SILENT_OUTCOMES if harness == "careful" else dict.fromkeys(SILENT_OUTCOMES, "verified")
    assert {result.task: result.outcome for result in results} == expected
    assert seen(results) == seen(await scripted_results(**settings))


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
    done = in_process("audit", "--tasks=mockmed,mockmed-hard,mockmed-menu,mockmed-silent")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "22 of 22 cases pass" in done.stdout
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
