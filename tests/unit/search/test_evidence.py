"""What a proposer is shown of rollouts that a test makes up."""

import re

import pytest
from msgspec.structs import replace

from readproof.journal.harness import Harness
from readproof.journal.screen import Control, Screen
from readproof.journal.steps import Click, Step, Type
from readproof.orchestrator.config.harness import enforced_parts
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose import prompts
from readproof.orchestrator.search.propose.evidence import Brief, Candidate
from readproof.orchestrator.search.propose.trajectories import trajectories
from testkit.simulation import RIGHT, WRONG

BASE = Candidate("base", Harness({"AGENTS.md": "Do the task.\n"}))
FILLER = "\n".join(f"Line {number} of a long page." for number in range(200))
CONTROLS = (Control(1, "button", "Keep"), Control(2, "button", "Send"), Control(3, "textbox", "Item"))


def page(name, middle="", error=""):
    return Screen(f"/{name}", name, f"{FILLER}\n{middle}\n{FILLER}", CONTROLS, error=error)


def rollout(task, end, *moves):
    steps = tuple(Step(number, *move, "A reason.", 0) for number, move in enumerate(moves, 1))
    return RolloutResult(task, 0, *end, instruction=f"Do {task}.", steps=steps, said="saved")


@pytest.mark.parametrize("size", [700, 1_500, 6_000, 30_000])
def test_no_clipping_cuts_an_error_of_the_driver_or_of_the_app(size):
    around = [(page(f"page{number}"), Type(3, f"text {number}")) for number in range(20)]
    middle = [
        (page("form"), Click(2)),
        (page("form", "Der Betrag ist zu hoch."), Click(9)),
        (page("form", "Der Betrag ist zu hoch.", "there is no control 9"), Click(1)),
    ]
    text = trajectories([rollout("a", WRONG[0], *around, *middle, *around)], readback=True, size=size)
    assert len(text) <= size
    for words in ("[TASK] Do a.", "Der Betrag ist zu hoch.", '"control":9', "[ERROR] there is no control 9", "[STORE]"):
        assert words in text


def test_a_step_that_fails_again_and_again_is_told_once():
    moves = [(page("form"), Click(9)), *[(page("form", error="there is no control 9"), Click(9))] * 20]
    text = trajectories([rollout("a", WRONG[2], *moves)], readback=True, size=50_000)
    assert text.count("[ERROR]") == 2
    assert "(The same again, 18 more times.)" in text


def test_an_edit_is_paired_with_the_start_and_shows_the_screen_where_they_parted():
    def run(task, end, button):
        return rollout(task, end, (page("list"), Click(1)), (Screen("/f", "Form", task * 9, CONTROLS), Click(button)))

    before = [run("a", WRONG[0], 1), run("b", RIGHT, 1), run("c", WRONG[0], 1), run("d", RIGHT, 1)]
    after = [run("a", RIGHT, 2), run("b", WRONG[0], 2), run("c", WRONG[0], 1), run("e", RIGHT, 1)]
    tried = [(Candidate("e", Harness({"AGENTS.md": "Send.\n"})), after)]
    text = Brief("x", "compose", BASE, before, tried, [], True).text(8_000)
    assert "Of the same cases: 1 fixed, 1 broken, 1 still failing, 0 still right." in text
    broken = text.split("Rollout 1: broken\n")[1].split("Rollout 2: still failing\n")[0]
    assert re.search(
        r'(?s)bbbbbbbbb.*\[PARTED\] [^\n]*"Keep"[^\n]*Exactly the right[^\n]*\n\[ACTION\][^\n]*"Send"', broken
    )

    blind = Brief("x", "compose", BASE, before, tried, [], False).text(8_000)
    swapped = [replace(result, outcome=WRONG[0][0], status="FAIL") for result in before]
    assert Brief("x", "compose", BASE, swapped, tried, [], False).text(8_000) == blind


def test_the_examples_that_a_proposer_is_given_are_valid():
    procedure, guards = re.findall(r"(?s)```toml\n(.*?)```", prompts.ENFORCED_PARTS)
    parts = enforced_parts(Harness({"guards.toml": guards, "procedures/bill.toml": procedure}))
    assert len(parts.guards.applying_to('Bill Ann for "tea".')) == 2
    assert len(parts.procedures[0].steps) == 5


def test_a_row_is_written_into_a_derived_procedure_only_if_every_case_used_it():
    rows = (Control(1, "link", "Add", context="Rooms | Add"), Control(2, "link", "Add", context="Visits | Add"))

    def derived(*clicked):
        runs = []
        for control, item in zip(clicked, ("tea", "rice"), strict=False):
            moves = [(Screen("/", "", "", rows), Click(control)), (page("a"), Type(3, item)), (page("b"), None)]
            runs.append(replace(rollout("a", RIGHT, *moves), instruction=f"Order {item}."))
        return "".join(Brief("x", "general", BASE, runs, [], [], True).derived.values())

    assert '{ click = "Add", in = "Visits | Add" }' in derived(2, 2)
    assert derived(1, 2) == derived(2) == ""
