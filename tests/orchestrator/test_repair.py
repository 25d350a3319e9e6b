"""Repairs of other changes than a moved button."""

from pathlib import Path

import anyio
import pytest

from readproof.orchestrator import load_experiment
from readproof.orchestrator.repair.moves import moves
from readproof.orchestrator.repair.repairer import repair
from readproof.workers.agents.replay import ScriptStep
from readproof.workers.screen import Control, Screen

OPEN = '{ click = "Open chart", in = ["{name}", "{dob}"] }, { click = "New encounter" }'
SAVE = '{ click = "Save encounter" }'
NOTE = '{ type = "{note}", into = "Note" }'
KIND = '{ click = "{type}" }'


async def mend(*steps, **settings):
    Path("script.toml").write_text(f"steps = [{', '.join(steps)}]")
    experiment = load_experiment(script="script.toml", tasks="mockmed/plain", screenshots="none", **settings)
    return await repair(experiment, on_progress=lambda tried: None, stop=anyio.Event())


@pytest.mark.parametrize(
    ("steps", "bridge"),
    [
        ((OPEN, KIND, '{ type = "{note}", into = "Notes box" }', SAVE), (ScriptStep(type="{note}", into="Note"),)),
        ((OPEN, KIND, NOTE, SAVE, '{ click = "Confirm" }'), ()),
        (
            (OPEN.partition(", { click")[0], KIND, NOTE, SAVE),
            (ScriptStep(click="New encounter"), ScriptStep(click="{type}")),
        ),
    ],
    ids=["a field is renamed", "a step is gone", "a step is new"],
)
async def test_other_changes_are_bridged(runs, steps, bridge):
    assert (await mend(*steps, confirm=1)).bridge == bridge


async def test_a_bridge_that_is_right_only_by_luck_is_not_proposed(runs):
    """Here the label is "Nurse triage", so it is right for this seed and no other type."""
    Path("script.toml").write_text(f'steps = [{OPEN}, {{ click = "Kind" }}, {NOTE}, {SAVE}]')
    experiment = load_experiment(
        script="script.toml", tasks="mockmed/typelabel", screenshots="none", bridge_steps=1, confirm=4
    )
    result = await repair(experiment, on_progress=lambda tried: None, stop=anyio.Event())
    (doubted,) = (tried for tried in result.tried if tried.stage == "confirmation")
    assert (result.bridge, doubted.right < 4, doubted.outcome) == (None, True, "wrong_value")


def test_moves_name_a_case_by_its_parameters_and_never_guess_at_a_row():
    rows = [Control(n, "link", "Open {it}", context=f"{name} | 1") for n, name in enumerate(("Ann Lee", "Bo Ek"), 1)]
    others = [Control(3, "button", "Ann Lee's file"), Control(4, "button", "Off", state=("disabled",))]
    screen = Screen("/", "", "", (*rows, *others, Control(5, "textbox", "Note")))
    assert [step for step, _ in moves(screen, ScriptStep(click="x"), {"name": "Ann Lee", "n": 1})] == [
        ScriptStep(click="Open {{it}}", within=("{name}",)),
        ScriptStep(click="{name}'s file"),
    ]
