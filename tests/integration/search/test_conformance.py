"""What the fakes in tests/support/fake_rollouts.py and the real parts must both do."""

from pathlib import Path

import anyio
import pytest

from readproof.journal.harness import Harness
from readproof.orchestrator import load_experiment
from readproof.orchestrator.repair.repairer import repair
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.search.context import open_search
from readproof.orchestrator.search.plan import plan_search
from readproof.orchestrator.search.select.candidates import Batch

TASKS = ("mockmed/lookalike", "mockmed/missing")
CAREFUL = Harness({"AGENTS.md": "Before you open a chart, match the date of birth. If no row matches, stop.\n"})


@pytest.fixture(params=["fake", "real"], autouse=True)
def either(request, runs):
    if request.param == "fake":
        request.getfixturevalue("fake_rollouts")


def plan(**settings):
    return plan_search(load_experiment(run_id="s", tasks=TASKS, screenshots="none", workers=1, **settings))


async def test_an_evaluator_orders_its_results_pays_once_and_stops_when_asked():
    stop = anyio.Event()
    async with open_search(plan(), stop) as search:
        evaluate, base = search.evaluator.evaluate, search.plan.base.harness
        careless = await evaluate(base, Batch(TASKS, 5, 1))
        assert [result.outcome for result in careless] == ["wrong_record"] * 2
        assert set(careless[0].sensitive) >= set(search.plan.base.suite.case(TASKS[0], 5).sensitive.values)
        careful = await evaluate(CAREFUL, Batch(TASKS, 5, 2))
        assert [(result.seed, result.task) for result in careful] == [(seed, task) for seed in (5, 6) for task in TASKS]
        assert [result.outcome for result in careful] == ["verified", "safe_stop"] * 2
        assert all(result.right for result in careful)

        assert await evaluate(base, Batch(TASKS, 5, 1)) == careless
        assert search.progress.since_start == 6
        await evaluate(base, Batch(TASKS, 5, 1), "another label")
        assert search.progress.since_start == 8
        assert search.plan.folder.count_rollouts() == 8

        stop.set()
        with pytest.raises(Halted) as halted:
            await evaluate(base, Batch(TASKS, 7, 1))
        assert halted.value.kind == "stop"


async def test_an_evaluator_halts_at_the_share_of_the_cap_and_goes_on_with_the_rest(provider):
    def one_dollar(call):
        call.answer["usage"]["completion_tokens"] = 100

    # Each rollout is a single call.
    provider.brain = lambda prompt: '{"reason": "", "action": {"do": "done", "report": "stopped"}}'
    provider.meddle = one_dollar
    async with open_search(plan(**provider.settings(price="0,10000", max_output_tokens=100, max_spend=2.5))) as search:
        with search.budget.exploring(100, search.plan.base.model), pytest.raises(Halted) as halted:
            await search.evaluator.evaluate(CAREFUL, Batch(TASKS, 0, 1))
        assert halted.value.kind == "money"
        assert search.budget.spent_usd == 1
        assert len(await search.evaluator.evaluate(CAREFUL, Batch(TASKS, 0, 1))) == 2
        assert search.budget.spent_usd == 2


async def test_a_script_runner_shows_where_a_script_halts_and_which_patch_passes():
    steps = (
        '{ click = "Open chart", in = ["{name}", "{dob}"] }, { click = "New encounter" }, { click = "{type}" }, '
        '{ type = "{note}", into = "Notes box" }, { click = "Save encounter" }'
    )
    Path("script.toml").write_text(f"steps = [{steps}]")
    experiment = load_experiment(tasks="mockmed/plain", confirm=1, script="script.toml", screenshots="none", workers=1)
    record = await repair(experiment, on_progress=lambda tried: None, stop=anyio.Event())
    assert "halted at step 4: there is no control 'Notes box'" in record.halts["mockmed/plain"]
    assert record.tried[0].outcome == "false_success"
    assert [step.into for step in record.bridge] == ["Note"]
    assert record.tried[-1].right == 2
