"""A run's cases as the pages show them: marked, sorted, filtered, paged, as a grid, and step by step."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from readproof.common.errors import InputError, describe
from readproof.common.files import read_json
from readproof.journal.case import Case, Sensitive
from readproof.journal.folder import RolloutFolder
from readproof.journal.outcomes import Outcome
from readproof.journal.reader import FullRow, Run
from readproof.journal.steps import Step, read_steps
from readproof.scorer.analysis.outcomes import task_of

T = TypeVar("T")
GRID_COLUMNS, GRID_ROWS = 30, 40
LOG_BYTES = 100_000


@dataclass(frozen=True)
class Badge:
    """How the pages mark an outcome. `sign` tells it apart without colour, and `tone` is a CSS class."""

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
    Outcome.PLATFORM_ERROR: ("E", "none", "readproof itself failed; it says nothing about the agent"),
    Outcome.BUDGET_STOP: ("B", "none", "the cost cap ended it"),
}
_BADGES = {outcome.value: Badge(outcome.value, *rest) for outcome, rest in _OUTCOMES.items()} | {
    "FAIL": Badge("FAIL", "✗", "harm", "a check failed"),
    "ERROR": Badge("ERROR", "E", "none", "it could not be graded"),
    "PARTIAL": Badge("PARTIAL", "?", "open", "only some of its checks were measured"),
    "BLOCKED": Badge("BLOCKED", "B", "none", "none of its checks was measured"),
    "right stop": Badge("safe_stop", "✓s", "good", "it stopped and changed nothing, as the task called for"),
    "verified": Badge("verified", "✓", "good", "exactly the expected change, and the agent said saved"),
    "PASS": Badge("PASS", "✓", "good", "every check is ok"),
}
_RANKS = {badge: rank for rank, badge in enumerate(_BADGES.values())}
_STATUS_RANKS = {"FAIL": 0, "ERROR": 1, "PARTIAL": 2, "BLOCKED": 3, "PASS": 4}


def badge_of(row: FullRow) -> Badge:
    outcome = row.known_outcome
    if outcome is Outcome.SAFE_STOP and row.status == "PASS":
        return _BADGES["right stop"]
    # Another tool's status stands, even where its outcome says otherwise.
    agrees = outcome and (row.status == "PASS") == (outcome is Outcome.VERIFIED)
    return _BADGES[outcome.value if outcome and agrees else str(row.status)]


def legend(rows: Iterable[FullRow]) -> list[tuple[Badge, int]]:
    counts = Counter(map(badge_of, rows))
    return [(badge, counts[badge]) for badge in _RANKS if badge in counts]


def worst_first(rows: Iterable[FullRow]) -> list[FullRow]:
    return sorted(rows, key=lambda row: (_STATUS_RANKS[row.status], _RANKS[badge_of(row)], task_of(row), _place(row)))


def matching(rows: Iterable[FullRow], wanted: Mapping[str, str]) -> list[FullRow]:
    task, outcome, check, words = (wanted.get(key, "") for key in ("task", "outcome", "check", "q"))
    return [
        row
        for row in rows
        if (not task or task_of(row) == task)
        and (not outcome or outcome in (badge_of(row).word, row.status))
        and (not check or any(result.name == check and result.status == "fail" for result in row.results))
        and (not words or words.casefold() in _words(row).casefold())
    ]


def _words(row: FullRow) -> str:
    return " ".join([row.case_id, str(row.error or ""), *(check.evidence or "" for check in row.checks or ())])


def _place(row: FullRow) -> tuple[int, int, str]:
    return row.seed if type(row.seed) is int else 0, len(row.case_id), row.case_id


@dataclass(frozen=True)
class Page(Generic[T]):
    """One page of a long list. `first` is the position of its first item, counted from 1."""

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
    """A window on the table of tasks by repeats. A cell is None for a planned case with no verdict."""

    columns: Page[int]
    rows: dict[str, list[FullRow | None]]
    hidden_tasks: int


def grid(run: Run[FullRow], asked: str = "", task: str = "", width: int = GRID_COLUMNS) -> Grid:
    by_task: defaultdict[str, list[FullRow | None]] = defaultdict(list)
    if run.ours and run.ours.cases:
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


@dataclass
class Trace:
    """A rollout's stored steps. `pictures` holds the steps that have a screenshot, and None for the last screen."""

    instruction: str = ""
    sensitive: Sensitive | None = None
    steps: list[Step] = field(default_factory=list)
    pictures: set[int | None] = field(default_factory=set)
    problem: str = ""


def rollout_folder(run: Run[FullRow], row: FullRow) -> RolloutFolder | None:
    if run.ours is None or type(row.attempt) is not int:
        return None
    folder = run.folder.rollout(row.case_id.encode(errors="replace").decode(), row.attempt)
    return folder if folder.path.is_dir() else None


def read_trace(folder: RolloutFolder | None) -> Trace:
    """As much as can be read: a damaged file is no reason to hide the verdict."""
    trace = Trace()
    if folder is None:
        return trace
    try:
        case = read_json(folder.case, Case)
        trace.instruction, trace.sensitive = case.instruction, case.sensitive
        for step in read_steps(folder):
            trace.steps.append(step)
    except InputError as error:
        trace.problem = describe(error)
    numbers = (None, *(step.number for step in trace.steps))
    trace.pictures = {number for number in numbers if folder.screenshot(number).is_file()}
    return trace


@dataclass(frozen=True)
class LogEnd:
    """The end of a program's log, and the size of all of it in bytes."""

    text: str
    size: int
    is_whole: bool


def read_log_end(folder: RolloutFolder | None) -> LogEnd | None:
    if folder is None or not folder.log.is_file():
        return None
    log = folder.log.read_bytes()
    return LogEnd(log[-LOG_BYTES:].decode(errors="replace"), len(log), len(log) <= LOG_BYTES)
