"""The fake driver against the browser's stored rollouts, which test_unchanged.py compares with today's browser."""

import json
from pathlib import Path

import msgspec
import pytest

from readproof.journal.snapshot import load_snapshot
from readproof.journal.steps import Done, Step
from testkit.command import read_jsonl
from tests.support.mockmed import open_clinic

STORED = Path(__file__).parents[2] / "releases/0.1.0"
ROLLOUTS = [
    path
    for run in ("mockmed/runs/solutions", "journal/scripted")
    for path in sorted(STORED.glob(f"{run}/rollouts/*/1"))
    if "menu" not in path.parent.name
]


@pytest.mark.parametrize("rollout", ROLLOUTS, ids=lambda path: f"{path.parents[2].name}-{path.parent.name}")
async def test_the_same_actions_give_the_same_screens_and_rows(tmp_path, rollout):
    driver, read = open_clinic(tmp_path, json.loads((rollout / "case.json").read_text())["setup"])
    assert read() == load_snapshot(rollout / "before.json")
    for step in msgspec.convert(read_jsonl(rollout / "steps.jsonl"), list[Step]):
        assert await driver.observe() == step.screen
        if not isinstance(step.action, Done):
            await driver.act(step.action)
    assert read() == load_snapshot(rollout / "after.json")
