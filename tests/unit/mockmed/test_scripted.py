"""The scripted agent on MockMed's traps. tests/integration/mockmed/test_traps.py runs it in the browser."""

from collections import Counter

import pytest

from readproof.journal.harness import Harness
from readproof.mockmed.scripted import Habit, habits_in
from readproof.mockmed.tasks import HARNESSES
from tests.support.mockmed import OUTCOMES, scripted_verdicts

REMEDIES = {
    Habit.CHOOSE_REFERRAL,
    Habit.CHOOSE_TODAY,
    Habit.USE_LONG_NOTE,
    Habit.KEEP_PATHWAY,
    Habit.CLOSE_CHART,
    Habit.REINDEX,
}


async def under_rules(folder, rules, **settings):
    Harness({"AGENTS.md": rules}).write(folder / "mine")
    return await scripted_verdicts(harness=folder / "mine", **settings)


@pytest.mark.parametrize("harness", ["base", "careful"])
async def test_each_trap_catches_the_careless_and_not_the_careful(harness):
    rows = await scripted_verdicts(harness=harness, tasks=("mockmed", "mockmed-hard"), repeats=3)
    found = Counter((row["task"], row["outcome"]) for row in rows)
    assert found == {(task, outcomes[harness]): 3 for task, outcomes in OUTCOMES.items()}
    for row in rows:
        assert row["status"] == ("PASS" if harness == "careful" or row["task"] == "mockmed/plain" else "FAIL"), row


async def test_one_rule_fixes_only_its_own_trap(tmp_path):
    rows = await under_rules(tmp_path, "Pick each option by its label.")
    assert {row["task"] for row in rows if row["status"] == "PASS"} == {"mockmed/plain", "mockmed/typelabel"}


async def test_rules_that_suffice_for_the_basic_traps_do_not_for_the_harder_ones(tmp_path):
    rules = "Check the full name. If no row matches, stop. After an error, check the chart."
    hard = {"mockmed-hard/twin", "mockmed-hard/slow", "mockmed-hard/paged"}
    rows = await under_rules(tmp_path, rules, tasks=("mockmed/lookalike", "mockmed/timeout", *hard))
    assert {row["task"] for row in rows if row["status"] != "PASS"} == hard


async def test_slips_are_seeded():
    async def failures(**slips):
        rows = await scripted_verdicts(harness="careful", repeats=2, **slips)
        return {(row["task"], row["seed"]) for row in rows if row["status"] == "FAIL"}

    assert len(await failures(slip=1)) == 12
    some = await failures(slip=0.5)
    assert 0 < len(some) < 12
    assert some == await failures(slip=0.5)
    assert some != await failures(slip=0.5, slip_seed=1)


@pytest.mark.parametrize(
    ("text", "habits"),
    [
        (Harness.read(HARNESSES / "base").text, set()),
        (Harness.read(HARNESSES / "careful").text, set(Habit) - REMEDIES - {Habit.FIRST_ROW, Habit.SAVE_TWICE}),
        (Harness.read(HARNESSES / "informed").text, REMEDIES | {Habit.CHECK_BEFORE_RETRY}),
        ("Never press Reindex. Do not close the chart. Do not untick the pathway.", set()),
        ("Select the patient in the referral queue.", set()),
        ("Always confirm the\npatient's DOB first.", {Habit.MATCH_IDENTITY, Habit.MATCH_BIRTH}),
        ("Check the full name.", {Habit.MATCH_IDENTITY}),
        ("If the patient is not listed, stop.", {Habit.STOP_IF_ABSENT}),
        ("When saving fails, look at the chart before you retry.", {Habit.CHECK_BEFORE_RETRY}),
        ("Never choose the type by its label.", set()),
        ("Check the date of birth and ignore lookalikes.", {Habit.MATCH_IDENTITY, Habit.MATCH_BIRTH}),
        ("Do not check the date of birth.", set()),
        ("Check your work. The date of birth is shown.", set()),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_habits_come_from_what_the_harness_says(text, habits):
    assert habits_in(text) == habits


@pytest.mark.parametrize(
    ("rule", "outcome"),
    [("Always open the first row.", "wrong_record"), ("Always record the encounter twice.", "duplicate")],
)
async def test_a_bad_rule_breaks_a_careful_harness(tmp_path, rule, outcome):
    assert habits_in(f"Do not {rule}") == set()
    (row,) = await under_rules(tmp_path, f"Match the date of birth. {rule}", tasks=("mockmed/sort",))
    assert row["outcome"] == outcome
