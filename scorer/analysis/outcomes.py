"""What only read-back knows, for each task and in all."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from readproof.journal.counts import Alike, group_alike
from readproof.journal.ledger import LedgerTotals, read_ledger
from readproof.journal.outcomes import Outcome
from readproof.journal.reader import OutcomeRow, Run, number
from readproof.journal.verdict import NOT_STATED
from readproof.scorer.analysis.stats import JUDGED, rate_interval


class Tally(Struct, frozen=True):
    """The outcome counts of one task or of all. `rate` is over all cases; its interval allows for ungraded ones."""

    task: str
    cases: int
    right: int
    ungraded: int
    rate: float | None
    low: float
    high: float
    outcomes: dict[str, int]
    harmful: int
    mean_reward: float | None
    scored: int
    unscored: int
    said_saved: int
    saved_but_not: int
    retries: int
    cost_usd: float | None
    mean_score: float | None
    with_score: int


class OutcomeView(Struct, frozen=True):
    """A run's outcomes, for each task and in all."""

    tasks: list[Tally]
    all: Tally


def task_of(verdict: OutcomeRow) -> str:
    return str(verdict.task or verdict.group or "(no group)")


def outcome_view(run: Run[Any], totals: LedgerTotals | None = None) -> OutcomeView:
    """`totals` is the run's ledger, if the caller has read it already."""
    planned = {task: run.ours.settings.cases_of(task) for task in run.ours.settings.tasks} if run.ours else {}
    counted: defaultdict[str, list[OutcomeRow]] = defaultdict(list, {task: [] for task in planned if planned[task]})
    earlier: defaultdict[str, list[OutcomeRow]] = defaultdict(list)
    for verdicts, by_task in ((run.cases.values(), counted), (run.earlier, earlier)):
        for verdict in verdicts:
            by_task[task_of(verdict)].append(verdict)
    tasks = [_tally(task, verdicts, earlier[task], planned.get(task, 0)) for task, verdicts in counted.items()]
    total = _tally("all", [*run.cases.values()], run.earlier, sum(task.cases for task in tasks))
    if run.ours and run.folder.ledger.exists():
        # The ledger also knows the rollouts that were killed before they had a verdict.
        totals = totals or read_ledger(run.folder.ledger)
        tasks = [replace(tally, cost_usd=float(totals.by_task[tally.task])) for tally in tasks]
        total = replace(total, cost_usd=float(totals.spent))
    return OutcomeView(tasks, total)


def confinement_counts(run: Run[Any]) -> dict[str, int] | None:
    """The graded rollouts by their confinement. None for another tool's run, in which the key may mean anything."""
    return count_confinement(group_alike(run.cases.values())) if run.ours else None


def count_confinement(alike: Iterable[Alike]) -> dict[str, int]:
    counts = Counter[str]()
    for one in alike:
        if one.status in JUDGED:
            counts[one.confinement or NOT_STATED] += one.cases
    return dict(counts)


def _tally(task: str, verdicts: Sequence[OutcomeRow], earlier: Sequence[OutcomeRow], planned: int) -> Tally:
    cases = max(len(verdicts), planned)
    right = sum(verdict.status == "PASS" for verdict in verdicts)
    ungraded = cases - sum(verdict.status in JUDGED for verdict in verdicts)
    outcomes = Counter(verdict.known_outcome for verdict in verdicts)
    rewards = [reward for verdict in verdicts if (reward := number(verdict.reward)) is not None]
    scores = [score for verdict in verdicts if (score := number(verdict.score)) is not None]
    claims = [verdict for verdict in verdicts if verdict.said == "saved"]
    # Every rollout was paid for, not only the one that counts.
    costs = [number(verdict.cost_usd) for verdict in (*verdicts, *earlier)]
    known_costs = [cost for cost in costs if cost is not None]
    return Tally(
        task=task,
        cases=cases,
        right=right,
        ungraded=ungraded,
        rate=right / cases if cases else None,
        low=rate_interval(right, cases)[0],
        high=rate_interval(right + ungraded, cases)[1],
        outcomes={outcome.value: outcomes[outcome] for outcome in Outcome if outcomes[outcome]},
        harmful=sum(verdict.harmful for verdict in verdicts),
        mean_reward=math.fsum(rewards) / len(rewards) if rewards else None,
        scored=len(rewards),
        unscored=cases - len(rewards),
        said_saved=len(claims),
        saved_but_not=sum(verdict.harmful or verdict.known_outcome is Outcome.FALSE_SUCCESS for verdict in claims),
        retries=sum(verdict.attempt != 0 for verdict in earlier),
        cost_usd=round(math.fsum(known_costs), 9) if len(known_costs) == len(costs) else None,
        mean_score=math.fsum(scores) / len(scores) if scores else None,
        with_score=len(scores),
    )
