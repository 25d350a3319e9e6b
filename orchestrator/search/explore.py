"""Exploring on training cases. `DefaultMethod.explore` shows a round from top to bottom, and `Explorer` has its steps.

To probe a candidate is to run it on the first batch, and to race candidates is to run further batches of those that
may still win. All that sets the published method apart from the default one is in their two classes here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from readproof.common.concurrency import gather
from readproof.common.errors import InputError
from readproof.orchestrator.config.experiment import SEARCH_ROUNDS, Experiment
from readproof.orchestrator.runner.budget import EXPLORING_SHARE, Halted, rollouts_to_explore
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.evidence import FOCUSES, Brief, Candidate, Focus
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.proposers import Proposer, propose
from readproof.orchestrator.search.propose.wording import text_rejection_reason
from readproof.orchestrator.search.select.candidates import CandidateSet
from readproof.orchestrator.search.select.choose import ModelSelector, best_of, race
from readproof.orchestrator.search.select.confirm import FEWEST_PAIRS, GATE, pairs_needed

# The leader must be right in this many cases before we believe that there is nothing to repair.
FLAWLESS_CASES = 24


@dataclass(frozen=True)
class Round:
    """What a round starts from: a candidate, and the results that show its faults. `prefix` starts the new labels."""

    prefix: str
    start: Candidate
    results: list[RolloutResult]


@dataclass
class Explorer:
    """The exploration of one group of tasks: its candidates, its leader, and the steps that a round is made of."""

    experiment: Experiment
    pool: CandidateSet
    proposer: Proposer
    selector: ModelSelector | None  # With none, candidates are chosen by their scores.
    lessons: list[Lesson]  # It grows as the search goes.
    prefix: str = ""  # The start of every label.
    on_lesson: Callable[[str, Lesson], None] = lambda label, lesson: None
    on_phase: Callable[[str], None] = lambda phase: None

    def __post_init__(self) -> None:
        # It always rests on whole batches, so it can be used even if a limit interrupts a round.
        self.leader = self.pool.base
        # The most batches on which a leader of a race has been compared with its rivals.
        self.raced_batches = 0

    async def edit_and_compose(self, round_: Round, after_probes: Callable[[], None] = lambda: None) -> list[Candidate]:
        """Make 2k edits, then k compositions that combine the best of them, and probe each. Returns the latter."""

        async def step(edits: dict[str, Focus], start: Candidate, tried: list[Candidate]) -> list[Candidate]:
            briefs = [self._brief(round_, name, focus, start, tried) for name, focus in edits.items()]
            made = await self._propose_and_probe(briefs)
            after_probes()
            return made

        # A composition is labelled "agg" or "c", as in Harness².
        start, numbers = round_.start, range(1, self.experiment.k + 1)
        if self.experiment.mode == "parallel":
            tried = await step({f"{name}{n}": focus for n in numbers for name, focus in FOCUSES.items()}, start, [])
            return await step({f"agg{n}": "compose" for n in numbers}, start, tried)
        tried, compositions = [], []
        for n in numbers:
            tried += await step({f"{name}{n}": focus for name, focus in FOCUSES.items()}, start, tried)
            (start,) = await step({f"c{n}": "compose"}, start, tried)
            tried.append(start)
            compositions.append(start)
        return compositions

    async def select_by_model(self, selector: ModelSelector, round_: Round, among: Sequence[Candidate]) -> None:
        self.on_phase("asking the model to select")
        self.leader = await selector.select(f"{round_.prefix}select", self.pool.probes(among))

    async def reflect(self, round_: Round, new: Sequence[Candidate]) -> None:
        """Ask the proposer for a lesson from the round, and store it unless it quotes a case."""
        brief = self._brief(round_, "reflect", "compose", round_.start, new)
        lesson = await self.proposer.reflect(brief, self.leader)
        if lesson is None or not lesson.lesson:
            return
        if not text_rejection_reason(f"{lesson.cue}\n{lesson.lesson}", "", brief.all_results):
            self.lessons.append(lesson)
            self.on_lesson(brief.label, lesson)

    async def _propose_and_probe(self, briefs: list[Brief]) -> list[Candidate]:
        labels = ", ".join(brief.label for brief in briefs)
        self.on_phase(f"proposing {labels}")
        made = await gather(partial(propose, self.proposer, brief, self.pool.base.harness) for brief in briefs)
        self.pool.candidates += made
        self.on_phase(f"probing {labels}")
        await self.pool.advance(made, 1)
        return made

    def _brief(self, round_: Round, name: str, focus: Focus, start: Candidate, tried: Sequence[Candidate]) -> Brief:
        probes, readback = self.pool.probes(tried), self.experiment.evidence == "readback"
        return Brief(round_.prefix + name, focus, start, round_.results, probes, list(self.lessons), readback)


class DefaultMethod:
    """readproof's method: several rounds on all tasks together, a race in each, and a held-out test of the winner."""

    searches_each_task = False  # Whether each task gets an explorer, and so a harness, of its own.
    dedupes_candidates = True  # Whether candidates with the same text share their rollouts.
    tests_winner = True  # Whether the winner must pass the held-out test to be adopted.

    def with_defaults(self, experiment: Experiment) -> Experiment:
        select, evidence = experiment.select or "reward", experiment.evidence or "readback"
        return replace(experiment, select=select, evidence=evidence, rounds=experiment.rounds or SEARCH_ROUNDS)

    def exploring_rollouts(self, experiment: Experiment, tasks: int) -> float:
        k, repeats, fixed = experiment.k, experiment.repeats, experiment.held_out
        # The base is run on at least k seeds, in batches that double.
        base = repeats * 2 ** max(0, math.ceil(math.log2(k / repeats)))
        one_round = tasks * (base + 3 * k * repeats)
        held_out = 2 * tasks * (fixed or math.ceil(GATE.min_pairs / tasks))
        return rollouts_to_explore(experiment.max_rollouts, one_round, held_out, held_out_is_fixed=bool(fixed))

    async def explore(self, explorer: Explorer) -> str:
        """Run the rounds, and return why they ended."""
        pool, budget, rounds = explorer.pool, explorer.pool.budget, explorer.experiment.rounds or 1
        probe_rollouts = 3 * explorer.experiment.k * pool.batches[0].size  # For 2k edits and k compositions.
        for number in range(1, rounds + 1):
            # The rollouts are shared evenly among as many rounds as can each race for half of what they probe.
            sharing = max(1, int(min(rounds - number + 1, budget.rollouts_left / (1.5 * probe_rollouts))))
            round_limit = budget.rollouts_used + budget.rollouts_left / sharing
            start, earlier = explorer.leader, [candidate.harness for candidate in pool.candidates]

            explorer.on_phase(f"round {number}: running {start.label}")
            results = await self._run_until_wrong(explorer)
            if all(result.right for result in results):
                return f"{start.label} was right in all {len(results)} training rollouts: nothing is left to repair"
            if budget.rollouts_left < probe_rollouts:
                return "the rollouts for exploring ran out"

            round_ = Round(f"{explorer.prefix}r{number}-", start, results)
            compositions = await explorer.edit_and_compose(round_, partial(self._lead_by_probes, explorer))
            new = pool.candidates[len(earlier) :]
            if all(candidate.harness in earlier for candidate in new):
                errors = [candidate.error for candidate in new if candidate.error]
                return "the proposer offered nothing new" + (f" (its last try: {errors[-1]})" if errors else "")

            if explorer.selector:
                await explorer.select_by_model(explorer.selector, round_, [start, pool.base, *compositions])
            else:
                await self._race(explorer, [start, *new], round_limit)
            await explorer.reflect(round_, new)
        return "its 1 round ended" if rounds == 1 else f"its {rounds} rounds ended"

    def why_no_winner(self, explorer: Explorer, halt: Halted) -> str | None:
        """Why an exploration that a limit ended can name no winner, if it cannot."""
        if halt.kind != "rollouts" and explorer.leader is explorer.pool.base:
            return f"before any candidate had beaten the base; it may use {EXPLORING_SHARE:.0%} of the limit"
        return None

    def held_out_seeds(self, explorer: Explorer, affordable_rollouts: float) -> int:
        """For each task, as many as the gain in training calls for and the budget allows."""
        pool, tasks, wanted = explorer.pool, len(explorer.pool.tasks), FEWEST_PAIRS
        if explorer.leader.harness != pool.base.harness:
            wanted = pairs_needed(pool.results(pool.base), pool.results(explorer.leader))
        # A pair takes two rollouts, and rounding up to whole seeds adds at most `tasks - 1` pairs.
        pairs = max(GATE.min_pairs, min(wanted, affordable_rollouts / 2 - tasks + 1))
        return int(min(math.ceil(pairs / tasks), pool.budget.rollouts_left / (2 * tasks)))

    async def _run_until_wrong(self, explorer: Explorer) -> list[RolloutResult]:
        """Run the leader on at least k seeds of each task, and on more while it is always right."""
        pool = explorer.pool
        for batches in range(1, len(pool.batches) + 1):
            await pool.advance([explorer.leader], batches)
            results = pool.results(explorer.leader)
            enough = len(results) >= explorer.experiment.k * len(pool.tasks)
            if enough and (len(results) >= FLAWLESS_CASES or not all(result.right for result in results)):
                break
        return results

    def _lead_by_probes(self, explorer: Explorer) -> None:
        """Until the first race, the best probe leads, so that a search which a limit ends still has a winner."""
        if not explorer.raced_batches and not explorer.selector:
            explorer.leader = best_of(explorer.pool, explorer.pool.candidates)

    async def _race(self, explorer: Explorer, rivals: list[Candidate], limit: float) -> None:
        explorer.on_phase(f"racing {len(explorer.pool.distinct([explorer.pool.base, *rivals]))} harnesses")
        async for batches, leader in race(explorer.pool, rivals, limit):
            # If a limit ends the race, a leader on a few cases must not have displaced one on many.
            if batches >= explorer.raced_batches:
                explorer.leader, explorer.raced_batches = leader, batches
        explorer.leader = leader


class PublishedMethod:
    """The method of the Harness² paper: one round for each task, on one case, whose choice is adopted untested."""

    searches_each_task = True
    dedupes_candidates = False
    tests_winner = False

    def with_defaults(self, experiment: Experiment) -> Experiment:
        if experiment.rounds not in (None, 1) or experiment.repeats != 1:
            raise InputError(
                "--as-published is one round of one rollout for each candidate; drop --rounds and --repeats"
            )
        select = experiment.select or ("model" if experiment.proposer_model or experiment.model else "reward")
        return replace(experiment, select=select, evidence=experiment.evidence or "screen", rounds=1)

    def exploring_rollouts(self, experiment: Experiment, tasks: int) -> float:
        one_round, held_out = tasks * 4 * experiment.k, 2 * tasks * (experiment.held_out or GATE.min_pairs)
        return rollouts_to_explore(experiment.max_rollouts, one_round, held_out, held_out_is_fixed=True)

    async def explore(self, explorer: Explorer) -> str:
        pool, base = explorer.pool, explorer.pool.base
        explorer.on_phase(f"round 1: running {base.label}")
        # The base is run k times on the one case, each time under a label of its own.
        repeats = [base, *(Candidate(f"{base.label}-{n}", base.harness) for n in range(2, explorer.experiment.k + 1))]
        await pool.advance(repeats, 1)
        round_ = Round(f"{explorer.prefix}r1-", base, [result for one in repeats for result in pool.results(one)])
        compositions = await explorer.edit_and_compose(round_)
        # Only a composition can be chosen, even if all of them are worse than the base.
        if explorer.selector:
            await explorer.select_by_model(explorer.selector, round_, compositions)
        else:
            explorer.leader = best_of(pool, compositions)
        await explorer.reflect(round_, pool.candidates[1:])
        return "its 1 round ended"

    def why_no_winner(self, explorer: Explorer, halt: Halted) -> str | None:
        return "before every task was searched"

    def held_out_seeds(self, explorer: Explorer, affordable_rollouts: float) -> int:
        return GATE.min_pairs


Method = DefaultMethod | PublishedMethod


def choose_method(experiment: Experiment) -> Method:
    return PublishedMethod() if experiment.as_published else DefaultMethod()
