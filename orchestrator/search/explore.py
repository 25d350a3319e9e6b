"""Propose, Probe, Compose over one set of tasks, on training seeds only."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from readproof.common.concurrency import gather
from readproof.journal.harness import Harness
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.propose.briefs import FOCUSES, Brief, Candidate, Focus
from readproof.orchestrator.search.propose.library import Lesson
from readproof.orchestrator.search.propose.proposers import Proposer, propose
from readproof.orchestrator.search.propose.validation import text_rejection_reason
from readproof.orchestrator.search.select.pool import Batch, CandidatePool, Rollouts, doubling_stages
from readproof.orchestrator.search.select.race import best_of, race
from readproof.orchestrator.search.select.selector import ModelSelector

# The leader meets at least this many cases before we believe that there is nothing to repair.
SPOTLESS_CASES = 24


@dataclass(frozen=True)
class Method:
    """With no `selector`, candidates are chosen by reward. `lessons` grows as the search goes."""

    proposer: Proposer
    selector: ModelSelector | None
    sequential: bool
    k: int
    rounds: int
    readback: bool
    as_published: bool
    lessons: list[Lesson]
    most_rollouts: float = math.inf
    on_lesson: Callable[[str, Lesson], None] = lambda label, lesson: None
    on_phase: Callable[[str], None] = lambda phase: None


class Explorer:
    """`leader` always rests on whole batches, so it can be used even if `run` is halted."""

    def __init__(self, rollouts: Rollouts, method: Method, base: Harness, first: Batch, prefix: str = "") -> None:
        self._method = method
        self._prefix = prefix
        self._seen: list[RolloutResult] = []
        self._won_at = 0
        self.pool = CandidatePool(
            rollouts, doubling_stages(first), apart=method.as_published, room=method.most_rollouts
        )
        self.base = self.leader = Candidate(f"{prefix}base", base)
        self.pool.candidates.append(self.base)

    async def run(self) -> str:
        """Returns why it ended."""
        method = self._method
        for number in range(1, method.rounds + 1):
            start, known = self.leader, len(self.pool.candidates)
            keep = self._for_later_rounds(method.rounds - number + 1)
            method.on_phase(f"round {number}: rolling {start.label}")
            self._seen = await (self._same_case(start) if method.as_published else self._until_it_fails(start))
            if not method.as_published and all(trial.right for trial in self._seen):
                return f"{start.label} was right in all {len(self._seen)} training rollouts: nothing is left to repair"
            if self.pool.room < self._probes:
                return "the rollouts for exploring ran out"
            prefix = f"{self._prefix}r{number}-"
            finals = await (self._sequential if method.sequential else self._parallel)(prefix, start)
            earlier, new = self.pool.candidates[:known], self.pool.candidates[known:]
            if not method.as_published and all(c.harness in [old.harness for old in earlier] for c in new):
                errors = [candidate.error for candidate in new if candidate.error]
                return "the proposer offered nothing new" + (f" (its last try: {errors[-1]})" if errors else "")
            await self._select(prefix, start, new, finals, keep)
            await self._reflect(prefix, start, new)
        return f"its {method.rounds} round{'s' * (method.rounds > 1)} ended"

    @property
    def _probes(self) -> int:
        """The most rollouts that a round's proposals take before any race."""
        return 3 * self._method.k * self.pool.stages[0].size

    def _for_later_rounds(self, rounds_left: int) -> float:
        """The room is shared evenly among as many rounds as can each race for half of what they probe."""
        room = self.pool.room
        return 0 if math.isinf(room) else room - room / max(1, min(rounds_left, room // (1.5 * self._probes)))

    async def _same_case(self, start: Candidate) -> list[RolloutResult]:
        """As published: k rollouts of the one case."""
        copies = [start, *(Candidate(f"{start.label}-{n}", start.harness) for n in range(2, self._method.k + 1))]
        await self.pool.advance(copies, 1)
        return [trial for copy in copies for trial in self.pool.trials(copy)]

    async def _until_it_fails(self, start: Candidate) -> list[RolloutResult]:
        for stages in range(1, len(self.pool.stages) + 1):
            await self.pool.advance([start], stages)
            trials = self.pool.trials(start)
            enough = len(trials) >= self._method.k * len(self.pool.stages[0].tasks)
            if enough and (len(trials) >= SPOTLESS_CASES or not all(trial.right for trial in trials)):
                break
        return trials

    async def _parallel(self, prefix: str, start: Candidate) -> list[Candidate]:
        numbers = range(1, self._method.k + 1)
        edits = [(f"{prefix}{name}{n}", focus) for n in numbers for name, focus in FOCUSES.items()]
        probes = await self._step(edits, start, [])
        return await self._step([(f"{prefix}agg{n}", "compose") for n in numbers], start, probes)

    async def _sequential(self, prefix: str, start: Candidate) -> list[Candidate]:
        tried: list[Candidate] = []
        finals: list[Candidate] = []
        for n in range(1, self._method.k + 1):
            tried += await self._step([(f"{prefix}{name}{n}", f) for name, f in FOCUSES.items()], start, tried)
            (start,) = await self._step([(f"{prefix}c{n}", "compose")], start, tried)
            tried.append(start)
            finals.append(start)
        return finals

    async def _step(self, edits: list[tuple[str, Focus]], start: Candidate, tried: list[Candidate]) -> list[Candidate]:
        """Propose each edit, then probe each once."""
        names = ", ".join(label for label, _ in edits)
        self._method.on_phase(f"proposing {names}")
        briefs = [self._brief(label, focus, start, tried) for label, focus in edits]
        made = await gather(partial(propose, self._method.proposer, b, self.base.harness) for b in briefs)
        self.pool.candidates += made
        self._method.on_phase(f"probing {names}")
        await self.pool.advance(made, 1)
        if not self._won_at and not self._method.selector and not self._method.as_published:
            self.leader = best_of(self.pool, self.pool.candidates, 1)
        return made

    def _brief(self, label: str, focus: Focus, start: Candidate, tried: Sequence[Candidate]) -> Brief:
        probes = [(candidate, self.pool.trials(candidate, 1)) for candidate in self.pool.distinct(tried)]
        return Brief(label, focus, start, self._seen, probes, list(self._method.lessons), self._method.readback)

    async def _select(
        self, prefix: str, start: Candidate, new: list[Candidate], finals: list[Candidate], keep: float
    ) -> None:
        method = self._method
        # As published, only the compositions can be chosen, even if all are worse than the base.
        among = finals if method.as_published else self.pool.distinct([start, self.base, *finals])
        if method.selector:
            method.on_phase("asking the model to select")
            entries = [(candidate, self.pool.trials(candidate, 1)) for candidate in among]
            self.leader = await method.selector.select(f"{prefix}select", entries)
        elif method.as_published:
            self.leader = best_of(self.pool, among, 1)
        else:
            method.on_phase(f"racing {len(self.pool.distinct([self.base, start, *new]))} harnesses")
            stages, leader = 0, start
            async for leader in race(self.pool, self.base, [start, *new], keep):
                stages += 1
                # Should the race be halted, a leader on a few cases must not have displaced one on many.
                if stages >= self._won_at:
                    self.leader, self._won_at = leader, stages
            self.leader = leader

    async def _reflect(self, prefix: str, start: Candidate, new: list[Candidate]) -> None:
        brief = self._brief(f"{prefix}reflect", "compose", start, new)
        lesson = await self._method.proposer.reflect(brief, self.leader)
        if (
            lesson
            and lesson.lesson
            and not text_rejection_reason(f"{lesson.cue}\n{lesson.lesson}", "", brief.all_trials)
        ):
            self._method.lessons.append(lesson)
            self._method.on_lesson(brief.label, lesson)
