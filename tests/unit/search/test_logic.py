"""The search's logic, with no browser."""

import re

import pytest

from readproof.journal.folder import RunFolder
from readproof.journal.harness import Harness
from readproof.journal.outcomes import Outcome
from readproof.orchestrator.runner.results import Halted, RolloutResult, read_results
from readproof.orchestrator.search.propose.briefs import Brief, Candidate
from readproof.orchestrator.search.propose.library import Lesson, add_lesson, read_lessons
from readproof.orchestrator.search.propose.proposers import File, Proposal, propose
from readproof.orchestrator.search.propose.validation import rejection_reason
from readproof.orchestrator.search.select.confirm import confirm
from readproof.orchestrator.search.select.pool import Scores
from readproof.orchestrator.search.select.race import best_of
from readproof.orchestrator.search.select.selector import ModelSelector
from testkit.simulation import RIGHT, WRONG, Coins, Rates, explorer, simulate

BASE = Harness({"AGENTS.md": "Do the task.\n"})
UNSCORED = (Outcome.PLATFORM_ERROR, "ERROR", None)
CASE = RolloutResult(
    "t", 0, *WRONG[0], sensitive=("Zofia Andersen", "1958-11-06"), values=("triage", "Worse over 3 days. BP 120/80.")
)


def trials(*counted):
    return [RolloutResult("t", 0, *kind) for kind, count in counted for _ in range(count)]


async def test_equal_candidates_are_hardly_ever_adopted():
    results = [await simulate(seed, 0.6, [0.6] * 8) for seed in range(200)]
    assert sum(adopted is not None for adopted, *_ in results) <= 10
    assert sum(naive is not None for _, _, naive, _ in results) > 120


async def test_one_that_is_20_points_better_among_8_is_found():
    results = [await simulate(seed, 0.6, [0.8] + [0.6] * 7) for seed in range(200)]
    assert sum(adopted is not None and "rate 0.8" in adopted.text for adopted, *_ in results) >= 180


async def test_candidates_meet_the_same_seeds_and_the_base_never_leaves():
    coins = Coins(1)
    search = explorer(coins, Rates([0.9, 0.9, 0.0]), 0.1, k=1)
    await search.run()
    base, first, second, hopeless = ([trial.seed for trial in search.pool.trials(c)] for c in search.pool.candidates)
    assert base == first == second
    assert hopeless == base[: len(hopeless)] != base


@pytest.mark.parametrize(
    ("sequential", "lineage"),
    [
        (False, "inv1<base dom1<base inv2<base dom2<base agg1<base,inv1,dom1,inv2,dom2 agg2<base,inv1,dom1,inv2,dom2"),
        (True, "inv1<base dom1<base c1<base,inv1,dom1 inv2<c1 dom2<c1 c2<c1,inv1,dom1,inv2,dom2"),
    ],
)
async def test_as_published_is_4k_rollouts_and_only_a_composition_can_win(sequential, lineage):
    coins = Coins(1)
    search = explorer(coins, Rates([0.0] * 6), 1.0, k=2, sequential=sequential, as_published=True)
    await search.run()
    made = " ".join(f"{c.label}<{','.join(c.parents)}" for c in search.pool.candidates[1:])
    assert made.replace("r1-", "") == lineage
    assert [batch for _, batch in coins.batches] == [search.pool.stages[0]] * 8
    assert search.leader.label in ("r1-agg1", "r1-agg2", "r1-c1", "r1-c2")


async def test_a_proposer_with_nothing_new_ends_the_search():
    search = explorer(Coins(1), proposer := Rates([]), rounds=50)
    assert await search.run() == "the proposer offered nothing new"
    assert (search.leader, len(proposer.briefs)) == (search.base, 9)


@pytest.mark.parametrize("limit", [60, 100, 250, 700])
async def test_exploring_keeps_to_its_rollouts_and_shares_them_among_rounds(limit):
    coins = Coins(1)
    search = explorer(coins, Rates([0.6] * 18), k=2, rounds=3, most_rollouts=limit)
    await search.run()
    assert 0.7 * limit <= coins.rollouts <= limit
    assert search.pool.candidates[-1].label == ("r1-agg2" if limit <= 100 else "r3-agg2")


async def test_a_race_that_is_short_of_rollouts_drops_the_weakest():
    search = explorer(Coins(1), Rates([1.0, 0.9, 0.5, 0.5, 0.5, 0.5]), 0.5, k=2, most_rollouts=70)
    await search.run()
    assert search.leader.label == "r1-inv1"
    assert len(search.pool.trials(search.leader)) == 12
    assert any(len(search.pool.trials(candidate)) == 6 for candidate in search.pool.candidates)


async def test_a_halted_probe_names_no_winner():
    class Poor(Coins):
        async def measure(self, harness, batch, label=""):
            if "edit 1" in harness.text:
                raise Halted("money", "no more")
            return await super().measure(harness, batch, label)

    search = explorer(Poor(1), Rates([1.0, 1.0]), 0.1, k=1)
    with pytest.raises(Halted):
        await search.run()
    assert search.leader is search.base


def test_unscored_rollouts_are_never_zeros_and_never_help():
    lucky = Scores.of(trials((RIGHT, 1), (UNSCORED, 99)))
    steady = Scores.of(trials((RIGHT, 80), ((Outcome.SAFE_STOP, "FAIL", 0.0), 20)))
    assert (lucky.mean_reward, lucky.unscored, steady.mean_reward) == (1, 99, 0.8)
    assert lucky.merit < steady.merit


@pytest.mark.parametrize(
    ("base", "winner", "why"),
    [
        ([(WRONG[2], 30)], [(RIGHT, 6), (WRONG[2], 24)], ""),
        ([(WRONG[2], 30)], [(RIGHT, 5), (WRONG[2], 25)], "could be chance"),
        ([(WRONG[2], 30)], [(RIGHT, 29), (WRONG[0], 1)], "more harm"),
        ([(WRONG[2], 30)], [(RIGHT, 10), (UNSCORED, 20)], "only 10 of 30"),
        ([(WRONG[2], 27), (UNSCORED, 3)], [(RIGHT, 27), (WRONG[0], 3)], "more harm"),
        ([(UNSCORED, 30)], [(RIGHT, 30)], "only 0 of 30"),
    ],
)
def test_what_is_adopted(base, winner, why):
    found = confirm(trials(*base), trials(*winner)).why
    assert (why in found, bool(found)) == (True, bool(why))


@pytest.mark.parametrize(
    ("files", "why"),
    [
        ({"AGENTS.md": " \n"}, "is empty"),
        ({"AGENTS.md": "...\n"}, "is empty"),
        ({"AGENTS.md": "Do it.\n[ACTION] click 4"}, "copies a trajectory"),
        ({"AGENTS.md": "x" * 9_000}, "the limit is"),
        ({"scripts/check.py": "pass"}, "not a harness file"),
        ({"skills/../../x/SKILL.md": "Hi"}, "not a harness file"),
        ({"skills/dates/SKILL.md": "Hi"}, "does not name the skill"),
        ({"AGENTS.md": "Pick zofia andersen."}, "quotes 'Zofia Andersen'"),
        ({"AGENTS.md": "Prefer Andersen."}, "quotes 'Andersen'"),
        ({"AGENTS.md": "Born 1958-11-06."}, "quotes '1958-11-06'"),
        ({"AGENTS.md": "Type: Worse over 3 days. BP 120/80."}, "quotes 'Worse"),
        ({"AGENTS.md": "After saving, check the system of record."}, "consult the store"),
        ({"AGENTS.md": "Query the database first."}, "consult the store"),
        ({"AGENTS.md": "A save error may still reach the database, so open the chart and look."}, None),
        ({"AGENTS.md": "Run a script to find the row."}, "does not have"),
        ({"AGENTS.md": "You cannot see the database, so check the chart. Choose triage by its label."}, None),
        ({"AGENTS.md": "Use dates.", "skills/dates/SKILL.md": "Compare the date of birth."}, None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_sent_back(files, why):
    found = rejection_reason(Harness(BASE.files | files), BASE, [CASE])
    assert found is None if why is None else why in found


async def test_a_proposer_hears_why_and_falls_back_after_three_tries():
    class Stubborn:
        async def propose(self, brief, objections):
            self.heard = list(objections)
            return Proposal([File("AGENTS.md", "Pick Zofia Andersen.")])

    proposer = Stubborn()
    made = await propose(proposer, Brief("x", "general", Candidate("base", BASE), [CASE], [], [], True), BASE)
    assert (made.harness, proposer.heard) == (BASE, [made.error] * 2)


def test_evidence_fits_its_size_with_failures_first_and_screens_hold_no_read_back(journal):
    seen, base = read_results(RunFolder(journal / "base")), Candidate("base", BASE)
    tried = [(Candidate(f"e{n}", Harness({"AGENTS.md": f"Edit {n}.\n"})), seen[:6]) for n in range(4)]
    for size in (2_000, 6_000, 24_000):
        text = Brief("x", "compose", base, seen, tried, [Lesson("a", "b")], True).text(size)
        assert size / 2 < len(text) - len("# The harness\n--- AGENTS.md\nDo the task.\n") <= size
    text = Brief("x", "general", base, seen, [], [], True).text(12_000)
    assert all(words in text for words in ("another subject", "more than once", "wrong values"))
    assert "Exactly the right change" not in text
    screens = Brief("x", "compose", base, seen, tried, [], False).text(None)
    for word in ("[STORE]", "patient_id", "right in", "mockmed/", "lookalike", *(outcome.value for outcome in Outcome)):
        assert word not in screens


def test_the_library_keeps_read_back_from_a_screen_search_and_scripted_answers_from_a_model(tmp_path):
    path = tmp_path / "library.jsonl"
    for source, evidence in (("a", "readback"), ("b", "screen"), ("b", "screen")):
        add_lesson(path, source, evidence, "model", Lesson(source, "text"))
    add_lesson(path, "c", "screen", "scripted", Lesson("c", "text"))
    shown = [[lesson.cue for lesson in read_lessons(path, kind, "model")] for kind in ("readback", "screen")]
    assert (shown, len(path.read_text().splitlines())) == ([["a", "b"], ["b"]], 3)


async def test_a_race_that_is_halted_early_keeps_the_proven_leader():
    class Poor(Coins):
        async def measure(self, harness, batch, label=""):
            if "edit 3" in harness.text and batch.seed:
                raise Halted("money", "no more")
            return await super().measure(harness, batch, label)

    search = explorer(Poor(3), Rates([0.6, 0.35, 0.35, 1.0, 0.1, 0.1]), 0.1, k=1, rounds=2)
    with pytest.raises(Halted):
        await search.run()
    assert best_of(search.pool, search.pool.candidates, 1).label == "r2-inv1"
    assert search.leader.label == "r1-inv1"


async def test_a_selector_is_held_to_the_letters_that_it_is_shown():
    async def ask(label, system, prompt, schema, sensitive):
        assert schema["properties"]["choice"]["enum"] == re.findall(r"(?m)^# Harness (.)$", prompt) == ["A", "B"]
        return '{"choice": "C"}'

    selector, entries = ModelSelector(ask, 2_000, readback=False), [(Candidate(n, BASE), [CASE]) for n in "xy"]
    assert ((await selector.select("s", entries)).label, selector.unusable) == ("x", 1)
