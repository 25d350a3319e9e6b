"""Exploring, racing and confirming, with an agent that flips coins."""

from random import Random
from statistics import fmean

import pytest

from readproof.journal.outcomes import Outcome
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.select.candidates import Batch, CaseKey, Scores, batches_of
from readproof.orchestrator.search.select.confirm import confirm, pairs_needed
from testkit.simulation import RIGHT, TASKS, WRONG, CoinEvaluator, Exploration, RateProposer, simulate

UNSCORED = (Outcome.PLATFORM_ERROR, "ERROR", None)
ONE_FAILS = (0, 1, 1, 1, 1, 1)


def results(*counted):
    return [RolloutResult("t", 0, *kind) for kind, count in counted for _ in range(count)]


def cases(results):
    return [CaseKey.of(result) for result in results]


async def test_equal_candidates_are_hardly_ever_adopted():
    choices = [await simulate(seed, 0.6, rounds=1) for seed in range(40)]
    assert sum(choice.adopted is not None for choice in choices) <= 2


async def test_one_that_is_20_points_better_is_found():
    choices = [await simulate(seed, 0.6, 0.8, rounds=1) for seed in range(30)]
    assert sum(choice.adopted == (0.8,) * 6 for choice in choices) >= 24


async def test_one_failing_task_is_fixed_in_few_rollouts():
    choices = [await simulate(seed, ONE_FAILS, 1.0) for seed in range(20)]
    assert {choice.adopted for choice in choices} == {(1,) * 6}
    assert fmean(choice.exploring + choice.held_out for choice in choices) < 648 / 3


async def test_edits_are_probed_on_failed_cases_and_only_the_winner_is_run_on_every_task():
    search = Exploration(CoinEvaluator(1), RateProposer([None, 1.0, None]), ONE_FAILS, k=1)
    await search.run()
    base, useless, winner, _ = search.pool.candidates
    assert search.leader is winner
    assert cases(search.pool.results(useless)) == [(0, "a"), (1, "a"), (2, "a")]
    assert {result.task for result in search.pool.results(winner)} == set(TASKS)
    assert set(search.pool.known(winner)) <= set(search.pool.known(base))


async def test_an_edit_that_breaks_a_task_it_was_not_probed_on_loses_to_one_that_does_not():
    for seed in range(10):
        search = Exploration(CoinEvaluator(seed), RateProposer([(1, 0, 0, 1, 1, 1), (0.8, *[1] * 5)]), ONE_FAILS, k=1)
        await search.run()
        assert search.leader.label != "r1-inv1"


async def test_luck_on_the_failed_cases_does_not_win_a_race():
    class Overfit(CoinEvaluator):
        async def evaluate(self, harness, batch, label=""):
            found = await super().evaluate(harness, batch, label)
            lucky = "edit" in harness.text and batch.seed == 0
            return [RolloutResult(result.task, result.seed, *RIGHT) for result in found] if lucky else found

    search = Exploration(Overfit(1), RateProposer([None] * 3), ONE_FAILS, k=1)
    await search.run()
    assert search.pool.changes_from_parent(search.pool.candidates[1]).fixed == 3
    assert search.leader is search.pool.base


async def test_a_clear_winner_ends_the_race_with_its_probes():
    evaluator = CoinEvaluator(1)
    search = Exploration(evaluator, RateProposer([0.0, 1.0, 0.0]), 0.0, k=1)
    await search.run()
    assert search.leader.label == "r1-dom1"
    assert evaluator.rollouts == 4 * 6


async def test_hopeless_edits_are_not_raced_and_the_next_round_builds_on_the_closest():
    class Graded(CoinEvaluator):
        async def evaluate(self, harness, batch, label=""):
            kind = WRONG[2] if "edit 1 " in harness.text else WRONG[0]
            found = await super().evaluate(harness, batch, label)
            return [result if result.right else RolloutResult(result.task, result.seed, *kind) for result in found]

    evaluator, proposer = Graded(1), RateProposer([0.0] * 6)
    search = Exploration(evaluator, proposer, 0.0, k=1, rounds=2, max_rollouts=36)
    await search.run()
    assert [brief.start.label for brief in proposer.briefs] == ["base"] * 3 + ["r1-dom1"] * 3
    assert [len(search.pool.results(one)) for one in search.pool.candidates] == [6] * 4 + [4] * 3
    assert search.leader is search.pool.base


async def test_a_later_round_is_shown_the_edits_that_failed():
    class Plain(CoinEvaluator):
        async def evaluate(self, harness, batch, label=""):
            found = await super().evaluate(harness, batch, label)
            return [result if result.right else RolloutResult(result.task, result.seed, *WRONG[2]) for result in found]

    search = Exploration(Plain(1), proposer := RateProposer([None] * 12), ONE_FAILS, k=2, rounds=2)
    await search.run()
    assert proposer.briefs[6].label == "r2-inv1"
    assert [edit.label for edit, _ in proposer.briefs[6].tried] == ["r1-inv1", "r1-dom1", "r1-inv2"]


class Reflecting(RateProposer):
    async def reflect(self, brief, chosen):
        self.briefs.append(brief)


@pytest.mark.parametrize("mode", ["parallel", "sequential"])
async def test_every_result_of_an_edit_is_paired_and_the_reflector_sees_the_race(mode):
    search = Exploration(CoinEvaluator(1), proposer := Reflecting([0.5, 0.9, 0.5]), 0.5, k=1, mode=mode)
    await search.run()
    for brief in proposer.briefs:
        assert all(set(cases(results)) <= set(cases(brief.results)) for _, results in brief.tried)
    assert proposer.briefs[-1].tried == [(one, search.pool.results(one)) for one in search.pool.candidates[1:]]
    assert len(search.pool.results(search.leader)) > 6


async def test_without_readback_the_store_does_not_choose_the_cases_that_are_shown():
    async def shown(base):
        proposer = Reflecting([None] * 6)
        await Exploration(CoinEvaluator(1), proposer, base, k=2, evidence="screen").run()
        return [(cases(brief.results), [cases(results) for _, results in brief.tried]) for brief in proposer.briefs]

    first = await shown(ONE_FAILS)
    assert len(first) == 7
    assert first == await shown(ONE_FAILS[::-1]) == await shown(0.7) == await shown(0.0)


async def test_a_flawless_base_is_not_edited():
    search = Exploration(evaluator := CoinEvaluator(1), proposer := RateProposer([1.0]), 1.0, k=2)
    assert "nothing is left to repair" in await search.run()
    assert (evaluator.rollouts, proposer.briefs) == (24, [])


async def test_a_winner_has_been_run_on_every_task():
    for seed in range(10):
        search = Exploration(CoinEvaluator(seed), RateProposer([0.6, *[None] * 5]), 0.0, k=1, rounds=2)
        await search.run()
        assert {result.task for result in search.pool.results(search.leader)} == set(TASKS)


def test_the_held_out_test_is_sized_for_a_winner_that_a_limit_kept_from_some_tasks():
    base = [RolloutResult(task, 0, *WRONG[0]) for task in TASKS]
    assert 30 <= pairs_needed(base, [RolloutResult(task, 0, *RIGHT) for task in TASKS[:3]]) <= 240


def test_batches_hold_exactly_the_cases():
    random, every = Random(1), Batch(TASKS, 3, 5).cases
    assert batches_of(every, TASKS) == [Batch(TASKS, 3, 5)]
    for size in range(len(every)):
        some = random.sample(every, size)
        assert sorted(case for batch in batches_of(some, TASKS) for case in batch.cases) == sorted(some)


@pytest.mark.parametrize(
    ("mode", "lineage"),
    [
        (
            "parallel",
            "inv1<base dom1<base inv2<base dom2<base agg1<base,inv1,dom1,inv2,dom2 agg2<base,inv1,dom1,inv2,dom2",
        ),
        ("sequential", "inv1<base dom1<base c1<base,inv1,dom1 inv2<c1 dom2<c1 c2<c1,inv1,dom1,inv2,dom2"),
    ],
)
async def test_as_published_is_4k_rollouts_and_only_a_composition_can_win(mode, lineage):
    evaluator = CoinEvaluator(1)
    search = Exploration(evaluator, RateProposer([0.0] * 6), 1.0, k=2, mode=mode, as_published=True)
    await search.run()
    made = " ".join(f"{c.label}<{','.join(c.parents)}" for c in search.pool.candidates[1:])
    assert made.replace("r1-", "") == lineage
    assert evaluator.batches == [search.pool.first] * 8
    assert search.leader.label in ("r1-agg1", "r1-agg2", "r1-c1", "r1-c2")


async def test_a_proposer_with_nothing_new_ends_the_search():
    search = Exploration(CoinEvaluator(1), proposer := RateProposer([]), rounds=50)
    assert await search.run() == "the proposer offered nothing new"
    assert search.leader is search.pool.base
    assert len(proposer.briefs) == 9


@pytest.mark.parametrize("evidence", ["readback", "screen"])
@pytest.mark.parametrize("base", [0.0, 0.6, ONE_FAILS])
async def test_exploring_keeps_to_any_limit_and_tries_its_edits(base, evidence):
    for limit in (*range(9, 60, 2), 100, 250):
        evaluator, proposer = CoinEvaluator(limit), RateProposer([None, 0.9, *[None] * 7])
        search = Exploration(evaluator, proposer, base, k=1, rounds=3, max_rollouts=limit, evidence=evidence)
        ended = await search.run()
        assert evaluator.rollouts <= limit
        assert len(search.pool.candidates) > 3 or "was right in all" in ended


async def test_rollouts_are_shared_among_rounds():
    search = Exploration(CoinEvaluator(1), RateProposer([0.6] * 18), k=2, rounds=3, max_rollouts=250)
    await search.run()
    assert search.pool.candidates[-1].label == "r3-agg2"


async def test_a_race_that_is_short_of_rollouts_drops_the_weakest():
    search = Exploration(CoinEvaluator(1), RateProposer([1.0, 0.5, 0.5, 0.5, 0.5, 0.5]), 0.5, k=2, max_rollouts=80)
    await search.run()
    assert search.leader.label == "r1-inv1"
    assert min(len(search.pool.results(one)) for one in search.pool.candidates) < len(
        search.pool.results(search.leader)
    )


async def test_a_halted_probe_names_no_winner():
    class Poor(CoinEvaluator):
        async def evaluate(self, harness, batch, label=""):
            if "edit 1" in harness.text:
                raise Halted("money", "no more")
            return await super().evaluate(harness, batch, label)

    search = Exploration(Poor(1), RateProposer([1.0, 1.0]), 0.1, k=1)
    with pytest.raises(Halted):
        await search.run()
    assert search.leader is search.pool.base


def test_unscored_rollouts_are_never_zeros_and_never_help():
    lucky = Scores.of(results((RIGHT, 1), (UNSCORED, 99)))
    steady = Scores.of(results((RIGHT, 80), ((Outcome.SAFE_STOP, "FAIL", 0.0), 20)))
    assert lucky.mean_reward == 1
    assert lucky.unscored == 99
    assert steady.mean_reward == 0.8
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
    found = confirm(results(*base), results(*winner)).why
    assert why in found
    assert bool(found) == bool(why)


async def test_a_race_that_is_halted_early_keeps_the_proven_leader():
    class Poor(CoinEvaluator):
        async def evaluate(self, harness, batch, label=""):
            if "edit 3" in harness.text and search.pool.known(search.pool.candidates[4]):
                raise Halted("money", "no more")
            return await super().evaluate(harness, batch, label)

    search = Exploration(Poor(3), RateProposer([0.6, 0.1, 0.1, 1.0, 0.1, 0.1]), 0.1, k=1, rounds=2)
    with pytest.raises(Halted):
        await search.run()
    assert all(result.right for result in search.pool.results(search.pool.candidates[4]))
    assert search.leader.label == "r1-inv1"
