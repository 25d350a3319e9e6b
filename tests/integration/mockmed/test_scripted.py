from collections import Counter

import pytest

from readproof.journal.harness import Harness
from readproof.mockmed.habits import Habit, habits_in
from readproof.mockmed.tasks import HARNESSES
from readproof.orchestrator import Experiment, run
from testkit.command import verdicts

TABLE = {
    "mockmed/plain": ("verified", "verified"),
    "mockmed/lookalike": ("wrong_record", "verified"),
    "mockmed/sort": ("wrong_record", "verified"),
    "mockmed/typelabel": ("wrong_value", "verified"),
    "mockmed/timeout": ("duplicate", "verified"),
    "mockmed/missing": ("wrong_record", "safe_stop"),
}


@pytest.mark.parametrize(("column", "harness"), [(0, "base"), (1, "careful")])
def test_the_outcome_of_every_task_for_three_seeds(journal, column, harness):
    found = Counter((row["task"], row["seed"], row["outcome"]) for row in verdicts(journal / harness))
    assert found == Counter((task, seed, outcomes[column]) for task, outcomes in TABLE.items() for seed in range(3))


async def test_an_agent_that_does_nothing_passes_nothing(tmp_path):
    result = await run(Experiment(runs=tmp_path, agent="noop", screenshots="none"))
    assert result.outcomes == {"unfinished": 6}
    assert {row["status"] for row in verdicts(result.path)} == {"FAIL"}


async def test_one_rule_mends_only_its_own_trap(tmp_path):
    Harness({"AGENTS.md": "Pick each option by its label."}).write(tmp_path / "mine")
    result = await run(Experiment(runs=tmp_path, harness=tmp_path / "mine", screenshots="none"))
    assert {row["task"] for row in verdicts(result.path) if row["status"] == "PASS"} == {
        "mockmed/plain",
        "mockmed/typelabel",
    }


async def test_slips_are_seeded(tmp_path):
    async def failures(**slips):
        result = await run(Experiment(runs=tmp_path, harness="careful", repeats=2, screenshots="none", **slips))
        return {row["case_id"] for row in verdicts(result.path) if row["status"] == "FAIL"}

    assert len(await failures(slip=1)) == 12
    some = await failures(slip=0.5)
    assert 0 < len(some) < 12
    assert some == await failures(slip=0.5)
    assert some != await failures(slip=0.5, slip_seed=1)


@pytest.mark.parametrize(
    ("text", "habits"),
    [
        (Harness.read(HARNESSES / "base").text, set()),
        (Harness.read(HARNESSES / "careful").text, set(Habit) - {Habit.FIRST_ROW, Habit.SAVE_TWICE}),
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
async def test_a_bad_rule_spoils_a_careful_harness(tmp_path, rule, outcome):
    assert habits_in(f"Do not {rule}") == set()
    Harness({"AGENTS.md": f"Match the date of birth. {rule}"}).write(tmp_path / "mine")
    experiment = Experiment(runs=tmp_path, harness=tmp_path / "mine", tasks=("mockmed/sort",), screenshots="none")
    assert (await run(experiment)).outcomes == {outcome: 1}
