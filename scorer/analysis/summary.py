"""Counting a run's cases by status and group, and its checks by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from readproof.journal.reader import VerdictRow


@dataclass(frozen=True)
class CheckCount:
    name: str
    ok: int
    fail: int
    unmeasured: int

    @property
    def measured(self) -> int:
        return self.ok + self.fail

    @property
    def rate(self) -> float | None:
        return self.ok / self.measured if self.measured else None


@dataclass(frozen=True)
class Summary:
    """`checks` has the worst first, and last those that were never measured."""

    statuses: Counter[str]
    groups: dict[str | None, Counter[str]]
    checks: list[CheckCount]
    ruled: int


def graded(statuses: Counter[str]) -> int:
    return statuses["PASS"] + statuses["FAIL"]


def summarise(rows: Iterable[VerdictRow]) -> Summary:
    statuses: Counter[str] = Counter()
    groups: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    # Rows with equal checks share one tuple, so each such tuple is walked once.
    examples: dict[int, VerdictRow] = {}
    uses: Counter[int] = Counter()
    for row in rows:
        groups[row.group][row.status] += 1
        shape = id(row.checks)
        examples[shape] = row
        uses[shape] += 1
    for counts in groups.values():
        statuses.update(counts)

    by_name: defaultdict[str, Counter[str]] = defaultdict(Counter)
    ruled = 0
    for shape, count in uses.items():
        for mark in examples[shape].marks:
            by_name[mark.name][mark.status] += count
            ruled += count if mark.ruled else 0
    checks = [CheckCount(name, seen["ok"], seen["fail"], seen["unmeasured"]) for name, seen in by_name.items()]
    checks.sort(key=lambda check: (check.rate is None, check.rate or 0, check.name))
    return Summary(statuses, dict(groups), checks, ruled)
