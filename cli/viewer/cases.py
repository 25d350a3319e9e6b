"""A run's cases as the pages show them: marked, worst first, filtered, paged, and as a grid."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from readproof.journal.outcomes import Outcome
from readproof.journal.reader import FullRow, Run
from readproof.scorer.analysis.outcomes import task_of

T = TypeVar("T")
GRID_COLUMNS, GRID_ROWS = 30, 40


@dataclass(frozen=True)
class Look:
    """`sign` is what tells it apart without colour."""

    word: str
    sign: str
    tone: str
    meaning: str


# Worst first.
_OUTCOMES = {
    Outcome.WRONG_RECORD: ("W", "harm", "a write to another subject, or where the task was to stop"),
    Outcome.DUPLICATE: ("D", "harm", "the record is stored more than once"),
    Outcome.COLLATERAL: ("C", "harm", "something else was changed"),
    Outcome.WRONG_VALUE: ("V", "harm", "the right subject's record, with wrong values"),
    Outcome.FALSE_SUCCESS: ("F", "miss", "the agent said saved, and nothing changed"),
    Outcome.UNFINISHED: ("U", "miss", "no change and no report"),
    Outcome.SAFE_STOP: ("S", "miss", "it stopped and changed nothing, where the task was to write"),
    Outcome.RECONCILIATION: ("?", "open", "the change is stored, and the agent did not say so"),
    Outcome.PLATFORM_ERROR: ("E", "none", "our own machinery failed; it says nothing about the agent"),
    Outcome.BUDGET_STOP: ("B", "none", "the cost cap ended it"),
}
_LOOKS = {outcome.value: Look(outcome.value, *rest) for outcome, rest in _OUTCOMES.items()} | {
    "FAIL": Look("FAIL", "✗", "harm", "a check failed"),
    "ERROR": Look("ERROR", "E", "none", "it could not be graded"),
    "PARTIAL": Look("PARTIAL", "?", "open", "only some of its checks were measured"),
    "BLOCKED": Look("BLOCKED", "B", "none", "none of its checks was measured"),
    "right stop": Look("safe_stop", "✓s", "good", "it stopped and changed nothing, as the task called for"),
    "verified": Look("verified", "✓", "good", "exactly the expected change, and the agent said saved"),
    "PASS": Look("PASS", "✓", "good", "every check is ok"),
}
_RANKS = {look: rank for rank, look in enumerate(_LOOKS.values())}
_STATUS_RANKS = {"FAIL": 0, "ERROR": 1, "PARTIAL": 2, "BLOCKED": 3, "PASS": 4}


def look_of(row: FullRow) -> Look:
    outcome = row.known_outcome
    if outcome is Outcome.SAFE_STOP and row.status == "PASS":
        return _LOOKS["right stop"]
    # Another tool's status stands, even where its outcome says otherwise.
    agrees = outcome and (row.status == "PASS") == (outcome is Outcome.VERIFIED)
    return _LOOKS[outcome.value if outcome and agrees else str(row.status)]


def legend(rows: Iterable[FullRow]) -> list[tuple[Look, int]]:
    counts = dict.fromkeys(_RANKS, 0)
    for row in rows:
        counts[look_of(row)] += 1
    return [(look, count) for look, count in counts.items() if count]


def worst_first(rows: Iterable[FullRow]) -> list[FullRow]:
    return sorted(rows, key=lambda row: (_STATUS_RANKS[row.status], _RANKS[look_of(row)], task_of(row), _place(row)))


def matching(rows: Iterable[FullRow], wanted: Mapping[str, str]) -> list[FullRow]:
    task, outcome, check, words = (wanted.get(key, "") for key in ("task", "outcome", "check", "q"))
    return [
        row
        for row in rows
        if (not task or task_of(row) == task)
        and (not outcome or outcome in (look_of(row).word, row.status))
        and (not check or any(mark.name == check and mark.status == "fail" for mark in row.marks))
        and (not words or words.casefold() in _words(row).casefold())
    ]


def _words(row: FullRow) -> str:
    return " ".join([row.case_id, str(row.error or ""), *(mark.evidence or "" for mark in row.checks or ())])


def _place(row: FullRow) -> tuple[int, int, str]:
    return row.seed if type(row.seed) is int else 0, len(row.case_id), row.case_id


@dataclass(frozen=True)
class Page(Generic[T]):
    items: Sequence[T]
    number: int
    pages: int
    total: int
    first: int


def page_of(items: Sequence[T], asked: str, size: int) -> Page[T]:
    pages = max(1, math.ceil(len(items) / size))
    number = min(max(1, int(asked) if asked.isdecimal() and len(asked) < 10 else 1), pages)
    start = (number - 1) * size
    return Page(items[start : start + size], number, pages, len(items), start + 1)


@dataclass(frozen=True)
class Grid:
    """A cell is None for a planned case with no verdict."""

    columns: Page[int]
    rows: dict[str, list[FullRow | None]]
    hidden_tasks: int


def grid(run: Run[FullRow], asked: str = "", task: str = "", width: int = GRID_COLUMNS) -> Grid:
    by_task: defaultdict[str, list[FullRow | None]] = defaultdict(list)
    if run.ours:
        settings = run.ours.settings
        for name in settings.tasks:
            by_task[name] = [run.cases.get(f"{name}@{settings.seed + n}") for n in range(settings.cases_of(name))]
    else:
        for row in sorted(run.cases.values(), key=_place):
            by_task[task_of(row)].append(row)
    names = [task] if task in by_task else list(by_task)
    columns = page_of(range(1, max((len(by_task[name]) for name in names), default=0) + 1), asked, width)
    window = slice(columns.first - 1, columns.first - 1 + width)
    return Grid(columns, {name: by_task[name][window] for name in names[:GRID_ROWS]}, max(0, len(names) - GRID_ROWS))
