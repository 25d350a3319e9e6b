"""Repairs of other changes than a moved button."""

from pathlib import Path

import anyio
import pytest

from readproof.journal.screen import Control, Screen
from readproof.orchestrator import load_experiment
from readproof.orchestrator.repair.moves import moves
from readproof.orchestrator.repair.repairer import repair
from readproof.workers.agents.replay import ScriptStep

OPEN = '{ click = "Open chart", in = ["{name}", "{dob}"] }, { click = "New encounter" }'
SAVE = '{ click = "Save encounter" }'
NOTE = '{ type = "{note}", into = "Note" }'
KIND = '{ click = "{type}" }'


async def mend(*steps, **settings):
    Path("script.toml").write_text(f"steps = [{', '.join(steps)}]")
    experiment = load_experiment(
        **{"tasks": "mockmed/plain", "confirm": 1} | settings, script="script.toml", screenshots="none"
    )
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
    assert (await mend(*steps)).bridge == bridge


async def test_a_bridge_that_is_right_only_by_luck_is_not_proposed(runs):
    """The labels here are no parameter's value, so one of them is right for this seed and wrong for another type."""
    result = await mend(OPEN, '{ click = "Kind" }', NOTE, SAVE, tasks="mockmed/typelabel", bridge_steps=1, confirm=3)
    (doubted,) = (tried for tried in result.tried if tried.stage == "confirmation")
    assert (result.bridge, doubted.right < 4, doubted.outcome) == (None, True, "wrong_value")


async def test_what_read_back_cannot_judge_is_left_to_a_person(runs):
    result = await mend(OPEN, '{ see = "Allergies: none" }', KIND, NOTE, SAVE)
    assert (result.bridge, "is a check" in result.declined) == (None, True)
    result = await mend('{ click = "Look up" }', tasks="mockmed/missing")
    assert (result.bridge, "tasks to stop" in result.declined) == (None, True)


async def test_a_task_that_fails_for_its_own_reason_does_not_stand_in_the_way(runs):
    result = await mend(OPEN.replace("Open chart", "View"), KIND, NOTE, SAVE, tasks="mockmed/plain,mockmed/missing")
    assert (result.bridge[0].click, list(result.unmended)) == ("Open chart", ["mockmed/missing"])


def test_moves_name_a_case_by_its_parameters_and_never_guess_at_a_row():
    rows = [Control(n, "link", "Open {it}", context=f"{name} | 1") for n, name in enumerate(("Ann Lee", "Bo Ek"), 1)]
    others = [Control(3, "button", "Ann Lee's file"), Control(4, "button", "Off", state=("disabled",))]
    saves = [Control(n, "button", "Save", context=row) for n, row in ((6, "As a draft"), (7, "For good"))]
    screen = Screen("/", "", "", (*rows, *others, Control(5, "textbox", "Note"), *saves))
    assert [step for step, _ in moves(screen, ScriptStep(click="x"), {"name": "Ann Lee", "n": 1})] == [
        ScriptStep(click="Open {{it}}", within=("{name}",)),
        ScriptStep(click="{name}'s file"),
        ScriptStep(click="Save", within="As a draft"),
        ScriptStep(click="Save", within="For good"),
    ]
