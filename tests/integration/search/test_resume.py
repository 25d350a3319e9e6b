"""A search that release 0.1.0 began resumes, though it divided its cases into other batches."""

import shutil
from pathlib import Path

import pytest

from readproof.journal.harness import Harness
from readproof.orchestrator import load_experiment
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.search.context import open_search
from readproof.orchestrator.search.plan import plan_search
from readproof.orchestrator.search.select.candidates import Batch

STORED = Path(__file__).parents[2] / "releases/0.1.0/journal/search"
TASKS = ("mockmed/lookalike",)


@pytest.mark.parametrize("finished", [True, False])
async def test_its_rollouts_are_used_by_case_and_count_towards_the_limit(runs, finished):
    plan = plan_search(load_experiment(run_id="s", tasks=TASKS, screenshots="none", workers=1))
    async with open_search(plan):
        shutil.copytree(STORED / "runs", plan.folder.runs)
    if not finished:
        (plan.folder.runs / "dc7f600265ba-s1x1-5e44af1e" / ".used").unlink()
    base, edit = (Harness.read(STORED / "candidates" / name) for name in ("base", "r1-inv1"))
    async with open_search(plan) as search:
        with search.budget.exploring(5, None):
            results = await search.evaluator.evaluate(base, Batch(TASKS, 0, 3))
            assert [(result.seed, result.outcome) for result in results] == [(n, "wrong_record") for n in range(3)]
            assert search.progress.since_start == 1
            with pytest.raises(Halted, match="limit of 5 rollouts"):
                await search.evaluator.evaluate(edit, Batch(TASKS, 2, 1))
            assert all(result.right for result in await search.evaluator.evaluate(edit, Batch(TASKS, 0, 2)))
            assert search.progress.since_start == 1
