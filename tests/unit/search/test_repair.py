"""Repairs on fake rollouts, and the parts of a repair that need none."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import anyio
import pytest

from readproof.journal.screen import Control, Screen
from readproof.orchestrator import load_experiment
from readproof.orchestrator.repair.moves import moves
from readproof.orchestrator.repair.proposal import proposed_text
from readproof.orchestrator.repair.repairer import repair
from readproof.workers.agents.replay import ScriptStep
from testkit.command import in_process

RECORDED = Path(__file__).parents[3] / "examples/recorded.toml"
REPAIR = ("repair", "--script=recorded.toml", "--run-id=r", "--screenshots=none")
OPEN = '{ click = "Open chart", in = ["{name}", "{dob}"] }, { click = "New encounter" }'
SAVE = '{ click = "Save encounter" }'
NOTE = '{ type = "{note}", into = "Note" }'
KIND = '{ click = "{type}" }'

pytestmark = pytest.mark.usefixtures("fake_rollouts")


@pytest.fixture(autouse=True)
def script(runs, tmp_path):
    return shutil.copyfile(RECORDED, tmp_path / "recorded.toml")


def record(runs):
    return json.loads((runs / "r/repair.json").read_text())


async def fix(*steps, **settings):
    Path("script.toml").write_text(f"steps = [{', '.join(steps)}]")
    experiment = load_experiment(
        **{"tasks": "mockmed/plain", "confirm": 1} | settings, script="script.toml", screenshots="none"
    )
    return await repair(experiment, on_progress=lambda tried: None, stop=anyio.Event())


@pytest.mark.parametrize(
    ("steps", "patch"),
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
async def test_other_changes_are_patched(runs, steps, patch):
    assert (await fix(*steps)).bridge == patch


async def test_a_patch_that_is_right_only_by_luck_is_not_proposed(runs):
    """The labels here are no parameter's value, so one of them is right for this seed and wrong for another type."""
    result = await fix(OPEN, '{ click = "Kind" }', NOTE, SAVE, tasks="mockmed/typelabel", bridge_steps=1, confirm=3)
    (rejected,) = (tried for tried in result.tried if tried.stage == "confirmation")
    assert result.bridge is None
    assert rejected.right < 4
    assert rejected.outcome == "wrong_value"


async def test_what_read_back_cannot_judge_is_left_to_a_person(runs):
    result = await fix(OPEN, '{ see = "Allergies: none" }', KIND, NOTE, SAVE)
    assert result.bridge is None
    assert "is a check" in result.declined
    result = await fix('{ click = "Look up" }', tasks="mockmed/missing")
    assert result.bridge is None
    assert "tasks to stop" in result.declined


async def test_a_task_that_fails_for_its_own_reason_does_not_stand_in_the_way(runs):
    result = await fix(OPEN.replace("Open chart", "View"), KIND, NOTE, SAVE, tasks="mockmed/plain,mockmed/missing")
    assert result.bridge[0].click == "Open chart"
    assert list(result.unmended) == ["mockmed/missing"]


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


def test_it_says_so_when_no_patch_exists_or_none_is_needed(runs):
    done = in_process(*REPAIR, "--tasks=mockmed-broken", "--bridge-steps=2", "--confirm=1")
    assert done.returncode == 2, done.stdout
    assert "No bridge of up to 2 steps exists" in done.stdout
    assert record(runs)["bridge"] is None
    assert not (runs / "r/proposed.toml").exists()
    done = in_process(*REPAIR, "--tasks=mockmed/plain", "--run-id=fine")
    assert done.returncode == 0
    assert "nothing to bridge" in done.stdout


def test_a_model_chooses_through_the_gateway_within_the_cap(provider, runs):
    def brain(prompt):
        offered = prompt.partition("Possible next steps:")[2]
        found = (
            re.search(rf'\[(\d+)\] {{"click":"{label}"', offered) for label in ("Save and close", "Finish", "Actions")
        )
        return json.dumps({"choices": [int(next(filter(None, found))[1])]})

    provider.brain, command = brain, (*REPAIR, "--tasks=mockmed-menu/plain", "--confirm=1")
    private = {"scrub": True, "send_unscrubbed": None}
    capped = in_process(*command, *provider.flags(max_spend="0.001", **private))
    assert capped.returncode == 3
    assert "cap of" in capped.stdout
    assert provider.calls == []
    for _ in range(2):
        assert in_process(*command, *provider.flags(max_spend=1, **private)).returncode == 0
        assert len(provider.calls) == 3
        assert record(runs)["rollouts"] == 8
    assert record(runs)["spent_usd"] == pytest.approx(float(provider.bill))
    assert all(re.search(r"date of birth Date_\d+x", json.dumps(call.body)) for call in provider.calls)


@pytest.mark.parametrize(
    "text",
    [
        'steps = [{ click = "a" }, { click = "b" }, { see = "c" }]',
        '# Mine.\n[[steps]]\nclick = "a"\n\n[[steps]]\nclick = "b"\n\n[[steps]]\nsee = "c"\n',
        'steps = [\n  {click="a"},  # Mine.\n  {click="b"},\n  {see="c"}\n]\n"other/task" = [{ click = "b" }]\n',
    ],
)
def test_a_proposal_keeps_the_rest_of_the_file_however_it_is_written(text):
    patch = (ScriptStep(click='"quoted"\n\\', within=("{name}",)), ScriptStep(select="{kind}", among="Kind"))
    proposed = proposed_text(text, {"some/task": 1}, patch)
    middle = [{"click": '"quoted"\n\\', "in": ["{name}"]}, {"select": "{kind}", "from": "Kind"}]
    assert tomllib.loads(proposed) == tomllib.loads(text) | {"steps": [{"click": "a"}, *middle, {"see": "c"}]}
    assert ("# Mine." in proposed) == ("# Mine." in text)


def test_a_layout_that_cannot_be_edited_still_gives_the_right_steps():
    text = 'steps = [ { click = "a" }  # One.\n  , { click = "b" }  # Two.\n  , { see = "c" }\n  ]\n'
    for patch in ((), (ScriptStep(click="x"), ScriptStep(click="y"))):
        middle = [{"click": step.click} for step in patch]
        assert tomllib.loads(proposed_text(text, {"t": 1}, patch)) == {"steps": [{"click": "a"}, *middle, {"see": "c"}]}
