"""Exploring on training cases. `DefaultMethod.explore` shows a round from top to bottom, and `Explorer` has its steps.

To probe a candidate is to run it on a few cases, whose rollouts the proposer is shown. All that sets the published
method apart from the default one is in their two classes here.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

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
from readproof.orchestrator.search.select.candidates import CandidateSet, CaseKey
from readproof.orchestrator.search.select.choose import ModelSelector, ranked
from readproof.orchestrator.search.select.confirm import GATE, pairs_needed
from readproof.orchestrator.search.select.failures import FLAWLESS_CASES, failed_cases, find_failures, leaves_little
from readproof.orchestrator.search.select.race import Race

# How many failed edits of earlier rounds the proposer is shown.
EARLIER_EDITS = 3


@dataclass(frozen=True)
class Round:
    """What a round starts from. `prefix` starts the new labels."""

    prefix: str
    start: Candidate
    results: list[RolloutResult]  # Those of `start` that the proposer is shown.
    probes: list[CaseKey]  # The cases that each edit is probed on.
    earlier: Sequence[Candidate] = ()  # Edits of `start` that failed in earlier rounds.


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
    # Whether it resumes a search that probed on every task, and so has paid for those rollouts.
    probed_every_task: bool = False

    def __post_init__(self) -> None:
        # It is kept fit for use at all times, since a limit may interrupt a round.
        self.leader = self.pool.base

    @property
    def readback(self) -> bool:
        return self.experiment.evidence == "readback"

    async def edit_and_compose(self, round_: Round, after_probes: Callable[[], None] = lambda: None) -> list[Candidate]:
        """Make 2k edits, then k compositions that combine the best of them, and probe each. Returns the latter."""

        async def step(edits: dict[str, Focus], start: Candidate, tried: list[Candidate]) -> list[Candidate]:
            briefs = [
                self._brief(round_, name, focus, start, [*round_.earlier, *tried]) for name, focus in edits.items()
            ]
            made = await self._propose_and_probe(briefs, round_.probes)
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
        self.leader = await selector.select(f"{round_.prefix}select", self.pool.with_results(among, round_.probes))

    async def reflect(self, round_: Round, new: Sequence[Candidate]) -> None:
        """Ask the proposer for a lesson from the round, and store it unless it quotes a case."""
        brief = self._brief(round_, "reflect", "compose", round_.start, new)
        lesson = await self.proposer.reflect(brief, self.leader)
        if lesson is None or not lesson.lesson:
            return
        if not text_rejection_reason(f"{lesson.cue}\n{lesson.lesson}", "", brief.all_results):
            self.lessons.append(lesson)
            self.on_lesson(brief.label, lesson)

    async def _propose_and_probe(self, briefs: list[Brief], probes: list[CaseKey]) -> list[Candidate]:
        labels = ", ".join(brief.label for brief in briefs)
        self.on_phase(f"proposing {labels}")
        made = await gather(partial(propose, self.proposer, brief, self.pool.base.harness) for brief in briefs)
        self.pool.candidates += made
        self.on_phase(f"probing {labels}")
        await self.pool.advance(made, probes)
        return made

    def _brief(self, round_: Round, name: str, focus: Focus, start: Candidate, tried: Sequence[Candidate]) -> Brief:
        # The store chooses the cases of a race, so without read-back only the probes are shown.
        cases = [CaseKey.of(result) for result in round_.results] if self.readback else round_.probes
        edits = self.pool.with_results(tried, cases)
        return Brief(round_.prefix + name, focus, start, round_.results, edits, list(self.lessons), self.readback)


class DefaultMethod:
    """readproof's method: several rounds on all tasks together, a race in each, and a held-out test of the winner."""

    searches_each_task = False  # Whether each task gets an explorer, and so a harness, of its own.
    dedupes_candidates = True  # Whether candidates with the same text share their rollouts.
    tests_winner = True  # Whether the winner must pass the held-out test to be adopted.

    def with_defaults(self, experiment: Experiment) -> Experiment:
        select, evidence = experiment.select or "reward", experiment.evidence or "readback"
        return replace(experiment, select=select, evidence=evidence, rounds=experiment.rounds or SEARCH_ROUNDS)

    def exploring_rollouts(self, experiment: Experiment, tasks: int) -> float:
        # The least that a round can do with: the base on each task, and each edit on one case.
        one_round, fixed = tasks * experiment.repeats + 3 * experiment.k, experiment.held_out
        held_out = 2 * tasks * (fixed or math.ceil(GATE.min_pairs / tasks))
        return rollouts_to_explore(experiment.max_rollouts, one_round, held_out, held_out_is_fixed=bool(fixed))

    async def explore(self, explorer: Explorer) -> str:
        """Run the rounds, and return why they ended."""
        pool, rounds = explorer.pool, explorer.experiment.rounds or 1
        start, seeds = pool.base, self._first_seeds(explorer)
        for number in range(1, rounds + 1):
            leader, earlier = explorer.leader, [candidate.harness for candidate in pool.candidates]
            explorer.on_phase(f"round {number}: running {leader.label}")
            await find_failures(pool, leader, seeds, keep=3 * explorer.experiment.k)
            if ended := self._nothing_to_gain(explorer):
                return ended
            round_ = await self._plan_round(explorer, f"{explorer.prefix}r{number}-", start, seeds)
            if not round_.probes:
                return "the rollouts for exploring ran out"

            compositions = await explorer.edit_and_compose(
                round_, partial(self._lead_by_probes, explorer, leader, round_, len(earlier))
            )
            made = pool.candidates[len(earlier) :]
            if not (new := pool.distinct([candidate for candidate in made if candidate.harness not in earlier])):
                explorer.leader = leader  # An edit that lost an earlier race may have had the best probe.
                errors = [candidate.error for candidate in made if candidate.error]
                return "the proposer offered nothing new" + (f" (its last try: {errors[-1]})" if errors else "")

            if explorer.selector:
                await explorer.select_by_model(explorer.selector, round_, [start, pool.base, *compositions])
            else:
                await self._race(explorer, leader, new, round_, rounds - number)
            if explorer.readback:
                # The race ran the leader, and not the start, on the cases of the edits.
                round_ = Round(round_.prefix, leader, pool.results(leader), round_.probes)
            await explorer.reflect(round_, made)
            start = self._next_start(explorer, leader, [start, *new], round_.probes)
        return "its 1 round ended" if rounds == 1 else f"its {rounds} rounds ended"

    def why_no_winner(self, explorer: Explorer, halt: Halted) -> str | None:
        """Why an exploration that a limit ended can name no winner, if it cannot."""
        if halt.kind != "rollouts" and explorer.leader is explorer.pool.base:
            return f"before any candidate had beaten the base; it may use {EXPLORING_SHARE:.0%} of the limit"
        return None

    def held_out_seeds(self, explorer: Explorer, affordable_rollouts: float) -> int:
        """For each task, as many as the gain in training calls for and the budget allows."""
        pool, tasks, wanted = explorer.pool, len(explorer.pool.tasks), GATE.min_pairs
        if explorer.leader.harness != pool.base.harness:
            wanted = pairs_needed(pool.results(pool.base), pool.results(explorer.leader))
        # A pair takes two rollouts, and rounding up to whole seeds adds at most `tasks - 1` pairs.
        pairs = max(GATE.min_pairs, min(wanted, affordable_rollouts / 2 - tasks + 1))
        return int(min(math.ceil(pairs / tasks), pool.budget.rollouts_left / (2 * tasks)))

    def _first_seeds(self, explorer: Explorer) -> int:
        """The seeds of each task that every leader is run on: k, unless the first probes could then not be paid for."""
        pool, k = explorer.pool, explorer.experiment.k
        return max(pool.first.repeats, int(min(k, pool.budget.rollouts_left / len(pool.tasks) - 3 * k)))

    def _nothing_to_gain(self, explorer: Explorer) -> str | None:
        label, results = explorer.leader.label, explorer.pool.results(explorer.leader)
        right = sum(result.right for result in results)
        if right == len(results):
            why = "nothing is left to repair" if right >= FLAWLESS_CASES else "the limit allows no more"
            return f"{label} was right in all {right} training rollouts: {why}"
        if explorer.leader is not explorer.pool.base and leaves_little(results):
            return f"{label} was right in {right} of {len(results)} training rollouts, and no task stands out"
        return None

    async def _plan_round(self, explorer: Explorer, prefix: str, start: Candidate, seeds: int) -> Round:
        """Without read-back, the store has no say in which cases and edits the proposer is shown, or in their order."""
        pool, leader = explorer.pool, explorer.leader
        # A model that selects has only the probes to go by, so they must also show what an edit breaks.
        on_failures = explorer.readback and not (explorer.selector or explorer.probed_every_task)
        probes = failed_cases(pool, leader) if on_failures else pool.first.cases
        spare = pool.budget.rollouts_left
        while len(probes) * 3 * explorer.experiment.k + pool.cost([start], probes) > spare:
            probes = probes[:-1]
        await pool.advance([start], probes)
        failed = pool.distinct([one for one in pool.candidates if one.parents[:1] == (start.label,)])
        failed = [one for one in failed if one.harness != start.harness]
        if not explorer.readback:
            first = pool.first_cases(seeds)
            shown = first if start is leader and not pool.cost([start], first) else probes
            return Round(prefix, start, pool.results(start, shown), probes, failed[-EARLIER_EDITS:])
        failed.sort(key=lambda one: -fmean(result.score for result in pool.results(one)))
        return Round(prefix, start, pool.results(start), probes, failed[:EARLIER_EDITS])

    def _lead_by_probes(self, explorer: Explorer, leader: Candidate, round_: Round, earlier: int) -> None:
        """Until the base has lost a race, the best probe leads, so that a search which a limit ends has a winner."""
        pool = explorer.pool
        if leader is pool.base and not explorer.selector:
            fixers = [one for one in pool.candidates[earlier:] if pool.changes(one, leader).fixed]
            explorer.leader = ranked(pool, [leader, *fixers], round_.probes)[0]

    async def _race(
        self, explorer: Explorer, leader: Candidate, rivals: list[Candidate], round_: Round, later_rounds: int
    ) -> None:
        explorer.on_phase(f"racing {len(rivals) + 1} harnesses")
        left, probing = explorer.pool.budget.rollouts_left, 3 * explorer.experiment.k * len(round_.probes)
        # The rollouts are shared evenly with as many later rounds as can each race for half of what they probe.
        sharing = int(min(later_rounds, left / (1.5 * probing)))
        kept = 0 if math.isinf(left) else sharing * max(probing, (left + probing) / (sharing + 1))
        async for ahead in Race(explorer.pool, leader, rivals, kept).run(round_.probes):
            explorer.leader = ahead

    def _next_start(
        self, explorer: Explorer, leader: Candidate, attempts: list[Candidate], probes: list[CaseKey]
    ) -> Candidate:
        """The leader, unless it stayed and an edit that fixed no case came closer than it did, going by the score."""
        pool = explorer.pool
        if explorer.leader is not leader or explorer.selector:
            return explorer.leader
        return ranked(pool, [leader, *(one for one in attempts if not pool.changes(one, leader).fixed)], probes)[0]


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
        await pool.advance(repeats, pool.first.cases)
        results = [result for one in repeats for result in pool.results(one)]
        round_ = Round(f"{explorer.prefix}r1-", base, results, pool.first.cases)
        compositions = await explorer.edit_and_compose(round_)
        # Only a composition can be chosen, even if all of them are worse than the base.
        if explorer.selector:
            await explorer.select_by_model(explorer.selector, round_, compositions)
        else:
            explorer.leader = ranked(pool, compositions, round_.probes)[0]
        await explorer.reflect(round_, pool.candidates[1:])
        return "its 1 round ended"

    def why_no_winner(self, explorer: Explorer, halt: Halted) -> str | None:
        return "before every task was searched"

    def held_out_seeds(self, explorer: Explorer, affordable_rollouts: float) -> int:
        return GATE.min_pairs


Method = DefaultMethod | PublishedMethod


def choose_method(experiment: Experiment) -> Method:
    return PublishedMethod() if experiment.as_published else DefaultMethod()
