"""Exploring, racing and confirming, with an agent that flips coins."""

import pytest

from readproof.journal.outcomes import Outcome
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.select.candidates import Scores
from readproof.orchestrator.search.select.choose import best_of
from readproof.orchestrator.search.select.confirm import confirm
from testkit.simulation import RIGHT, WRONG, CoinEvaluator, Exploration, RateProposer, simulate

UNSCORED = (Outcome.PLATFORM_ERROR, "ERROR", None)


def results(*counted):
    return [RolloutResult("t", 0, *kind) for kind, count in counted for _ in range(count)]


async def test_equal_candidates_are_hardly_ever_adopted():
    choices = [await simulate(seed, 0.6, [0.6] * 8) for seed in range(200)]
    assert sum(search.adopted is not None for search, _ in choices) <= 10
    assert sum(naive.adopted is not None for _, naive in choices) > 120


async def test_one_that_is_20_points_better_among_8_is_found():
    choices = [await simulate(seed, 0.6, [0.8] + [0.6] * 7) for seed in range(200)]
    assert sum("rate 0.8" in search.adopted.text for search, _ in choices if search.adopted) >= 180


async def test_candidates_are_run_on_the_same_seeds_and_the_base_never_leaves():
    evaluator = CoinEvaluator(1)
    search = Exploration(evaluator, RateProposer([0.9, 0.9, 0.0]), 0.1, k=1)
    await search.run()
    base, first, second, hopeless = ([result.seed for result in search.pool.results(c)] for c in search.pool.candidates)
    assert base == first == second
    assert hopeless == base[: len(hopeless)] != base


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
    assert evaluator.batches == [search.pool.batches[0]] * 8
    assert search.leader.label in ("r1-agg1", "r1-agg2", "r1-c1", "r1-c2")


async def test_a_proposer_with_nothing_new_ends_the_search():
    search = Exploration(CoinEvaluator(1), proposer := RateProposer([]), rounds=50)
    assert await search.run() == "the proposer offered nothing new"
    assert search.leader is search.pool.base
    assert len(proposer.briefs) == 9


@pytest.mark.parametrize("limit", [60, 100, 250, 700])
async def test_exploring_keeps_to_its_rollouts_and_shares_them_among_rounds(limit):
    evaluator = CoinEvaluator(1)
    search = Exploration(evaluator, RateProposer([0.6] * 18), k=2, rounds=3, max_rollouts=limit)
    await search.run()
    assert 0.7 * limit <= evaluator.rollouts <= limit
    assert search.pool.candidates[-1].label == ("r1-agg2" if limit <= 100 else "r3-agg2")


async def test_a_race_that_is_short_of_rollouts_drops_the_weakest():
    search = Exploration(CoinEvaluator(1), RateProposer([1.0, 0.9, 0.5, 0.5, 0.5, 0.5]), 0.5, k=2, max_rollouts=70)
    await search.run()
    assert search.leader.label == "r1-inv1"
    assert len(search.pool.results(search.leader)) == 12
    assert any(len(search.pool.results(candidate)) == 6 for candidate in search.pool.candidates)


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
            if "edit 3" in harness.text and batch.seed:
                raise Halted("money", "no more")
            return await super().evaluate(harness, batch, label)

    search = Exploration(Poor(3), RateProposer([0.6, 0.35, 0.35, 1.0, 0.1, 0.1]), 0.1, k=1, rounds=2)
    with pytest.raises(Halted):
        await search.run()
    assert best_of(search.pool, search.pool.candidates).label == "r2-inv1"
    assert search.leader.label == "r1-inv1"
