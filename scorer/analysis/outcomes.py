"""What only read-back knows, for each task and in all."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from readproof.journal.ledger import LedgerTotals, read_ledger
from readproof.journal.outcomes import Outcome
from readproof.journal.reader import OutcomeRow, Run, number
from readproof.scorer.analysis.stats import JUDGED, rate_interval


class Tally(Struct, frozen=True):
    """`rate` is over all cases, so an ungraded one never raises it; the interval allows it either result."""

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


class OutcomeView(Struct, frozen=True):
    tasks: list[Tally]
    all: Tally


def task_of(row: OutcomeRow) -> str:
    return str(row.task or row.group or "(no group)")


def outcome_view(run: Run[Any], books: LedgerTotals | None = None) -> OutcomeView:
    """`books` is the run's ledger, if the caller has read it already."""
    planned = {task: run.ours.settings.cases_of(task) for task in run.ours.settings.tasks} if run.ours else {}
    counted: defaultdict[str, list[OutcomeRow]] = defaultdict(list, {task: [] for task in planned})
    earlier: defaultdict[str, list[OutcomeRow]] = defaultdict(list)
    for rows, by_task in ((run.cases.values(), counted), (run.earlier, earlier)):
        for row in rows:
            by_task[task_of(row)].append(row)
    tasks = [_tally(task, rows, earlier[task], planned.get(task, 0)) for task, rows in counted.items()]
    total = _tally("all", [*run.cases.values()], run.earlier, sum(task.cases for task in tasks))
    if run.ours and run.folder.ledger.exists():
        # The ledger also knows the attempts that were killed before they had a verdict.
        books = books or read_ledger(run.folder.ledger)
        tasks = [replace(tally, cost_usd=float(books.by_task[tally.task])) for tally in tasks]
        total = replace(total, cost_usd=float(books.spent))
    return OutcomeView(tasks, total)


def _tally(task: str, rows: Sequence[OutcomeRow], earlier: Sequence[OutcomeRow], planned: int) -> Tally:
    cases = max(len(rows), planned)
    right = sum(row.status == "PASS" for row in rows)
    ungraded = cases - sum(row.status in JUDGED for row in rows)
    outcomes = Counter(row.known_outcome for row in rows)
    rewards = [reward for row in rows if (reward := number(row.reward)) is not None]
    claims = [row for row in rows if row.said == "saved"]
    # Every attempt was paid for, not only the one that counts.
    costs = [number(row.cost_usd) for row in (*rows, *earlier)]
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
        harmful=sum(row.harmful for row in rows),
        mean_reward=math.fsum(rewards) / len(rewards) if rewards else None,
        scored=len(rewards),
        unscored=cases - len(rewards),
        said_saved=len(claims),
        saved_but_not=sum(row.harmful or row.known_outcome is Outcome.FALSE_SUCCESS for row in claims),
        retries=sum(row.attempt != 0 for row in earlier),
        cost_usd=round(math.fsum(known_costs), 9) if len(known_costs) == len(costs) else None,
    )
