"""GEPA's adapter protocol over our rollouts. A candidate is a harness's files, and an example a task and a seed."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from anyio.from_thread import BlockingPortal

from readproof.common.concurrency import gather
from readproof.common.errors import InputError
from readproof.journal.harness import Harness, tidy
from readproof.journal.outcomes import LOWEST_SCORE, Outcome
from readproof.orchestrator.config.experiment import Experiment
from readproof.orchestrator.runner.budget import Halted
from readproof.orchestrator.runner.questions import Question
from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.context import SearchContext, blocking_search
from readproof.orchestrator.search.propose.evidence import sensitive_in
from readproof.orchestrator.search.propose.prompts import ENFORCED_PARTS, SURFACE
from readproof.orchestrator.search.propose.trajectories import trajectory
from readproof.orchestrator.search.propose.validation import rejection_reason
from readproof.orchestrator.search.select.candidates import Batch

try:
    from gepa.core.adapter import EvaluationBatch
except ImportError:
    raise InputError("the GEPA adapter needs GEPA: pip install 'readproof[gepa]'") from None

__all__ = ["GepaAdapter", "gepa_adapter"]

Example = tuple[str, int]

# An adapter has no way to stop GEPA but to use up its `max_metric_calls`.
_ALL_METRIC_CALLS = 10**9
# If GEPA goes on asking for this long after a limit, it has neither that setting nor our stopper.
_MOST_REFUSALS = 100


class GepaAdapter:
    """The adapter through which GEPA evaluates its candidates on real rollouts."""

    # Without this attribute GEPA spends its whole budget and proposes nothing.
    propose_new_texts = None

    def __init__(self, portal: BlockingPortal, search: SearchContext) -> None:
        self._portal = portal
        self._search = search
        self._base = search.plan.base.harness
        self._seen: dict[Example, RolloutResult] = {}
        self._halted: Halted | None = None
        self._refusals = 0
        self.seed_candidate = dict(self._base.files)

    @property
    def ended_early(self) -> str | None:
        """Why no more is evaluated, once the cap or another limit is reached."""
        return str(self._halted) if self._halted else None

    def stopper(self, state: object) -> bool:
        """Pass this as GEPA's `stop_callbacks`, so that it stops as soon as a limit is reached."""
        return self._halted is not None and self._halted.kind != "fault"

    def examples(self, seeds: range) -> list[Example]:
        return [(task, seed) for seed in seeds for task in self._search.plan.tasks]

    def evaluate(
        self, batch: list[Example], candidate: dict[str, str], capture_traces: bool = False
    ) -> "EvaluationBatch[RolloutResult, str]":
        """GEPA needs a number for each example, so one that has no score, or was not run, gets the lowest."""
        if not self._halted:
            with suppress(Halted), self._noting_halt():
                return self._evaluate(batch, candidate, capture_traces)
        assert self._halted
        self._refusals += 1
        if self._halted.kind == "fault" or self._refusals > _MOST_REFUSALS:
            raise self._halted
        # GEPA keeps its best so far: the lowest scores beat nothing, and with no trajectories it proposes nothing.
        outputs, scores = [Outcome.BUDGET_STOP.value] * len(batch), [LOWEST_SCORE] * len(batch)
        return EvaluationBatch(outputs, scores, num_metric_calls=_ALL_METRIC_CALLS if self._refusals > 1 else 0)

    def _evaluate(
        self, batch: list[Example], candidate: dict[str, str], capture_traces: bool
    ) -> "EvaluationBatch[RolloutResult, str]":
        harness = Harness({path: tidy(text) for path, text in candidate.items() if text.strip()})
        if problem := rejection_reason(harness, self._base, list(self._seen.values())):
            results = [
                RolloutResult(*example, Outcome.UNFINISHED, "FAIL", None, detail=problem, verdict_score=LOWEST_SCORE)
                for example in batch
            ]
        else:
            jobs = [partial(self._search.evaluator.evaluate, harness, Batch((task,), seed, 1)) for task, seed in batch]
            results = [found[0] for found in self._portal.call(gather, jobs)]
            self._seen |= dict(zip(batch, results, strict=True))
        outputs = [result.outcome.value for result in results]
        return EvaluationBatch(outputs, [result.score for result in results], results if capture_traces else None)

    def make_reflective_dataset(
        self,
        candidate: dict[str, str],
        eval_batch: "EvaluationBatch[RolloutResult, str]",
        components_to_update: list[str],
    ) -> Mapping[str, Sequence[Mapping[str, Any]]]:
        readback = self._search.plan.experiment.evidence == "readback"
        records = [
            {
                "Inputs": result.instruction,
                "Generated Outputs": trajectory(result, readback=False, clip=1_500),
                "Feedback": f"[STORE] {result.store_shows}" if readback else "Only the screens are known.",
            }
            for result in eval_batch.trajectories or ()
        ]
        return {path: [*_about(path), *records] if records else [] for path in components_to_update}

    def reflection_lm(self, prompt: str | list[dict[str, Any]]) -> str:
        """Pass this as GEPA's `reflection_lm`, so that the cap and the privacy gate apply to its calls."""
        text = prompt if isinstance(prompt, str) else "\n\n".join(str(message["content"]) for message in prompt)
        question = Question("gepa", SURFACE, text, None, sensitive_in([*self._seen.values()]))
        try:
            with self._noting_halt():
                return self._portal.call(self._search.ask, question)
        except Halted:
            # GEPA would print a traceback and go on. The next evaluation, of this empty proposal, stops it.
            return ""

    @contextmanager
    def _noting_halt(self) -> Iterator[None]:
        try:
            yield
        except Halted as halt:
            if not self._halted and halt.kind != "fault":
                logging.getLogger(__name__).warning("GEPA stops with its best candidate so far: %s", halt)
            self._halted = halt
            raise


def _about(path: str) -> list[dict[str, str]]:
    """GEPA's own prompt calls every file an instruction, and does not name it."""
    about = {"File to rewrite": f"{path}, which must stay valid TOML", "Format": ENFORCED_PARTS}
    return [about] if path.endswith(".toml") else []


@contextmanager
def gepa_adapter(experiment: Experiment) -> Iterator[GepaAdapter]:
    with blocking_search(experiment) as (portal, search):
        yield GepaAdapter(portal, search)
