"""Counting a run's cases by status and group, and its checks by name."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from readproof.journal.counts import Alike, group_alike
from readproof.journal.reader import VerdictRow


@dataclass(frozen=True)
class CheckCount:
    """How often one check passed, failed and went unmeasured."""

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
    """A run's counts. `checks` has the worst first, and last those that were never measured."""

    statuses: Counter[str]
    groups: dict[str | None, Counter[str]]
    checks: list[CheckCount]
    ruled: int


def graded(statuses: Counter[str]) -> int:
    return statuses["PASS"] + statuses["FAIL"]


def summarise(verdicts: Iterable[VerdictRow]) -> Summary:
    return summarise_alike(group_alike(verdicts))


def summarise_alike(alike: Iterable[Alike]) -> Summary:
    groups: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    by_name: defaultdict[str, Counter[str]] = defaultdict(Counter)
    ruled = 0
    for one in alike:
        groups[one.group][one.status] += one.cases
        for check in one.checks:
            by_name[check.name][check.status] += one.cases
            ruled += one.cases if check.ruled else 0
    checks = [CheckCount(name, seen["ok"], seen["fail"], seen["unmeasured"]) for name, seen in by_name.items()]
    checks.sort(key=lambda check: (check.rate is None, check.rate or 0, check.name))
    return Summary(sum(groups.values(), Counter()), dict(groups), checks, ruled)
