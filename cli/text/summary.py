"""The summary that `report` prints. CI jobs read these lines, so their form is fixed."""

from collections.abc import Iterator

from readproof.journal.verdict import STATUSES
from readproof.scorer.analysis.summary import Summary, graded


def summary_lines(summary: Summary) -> Iterator[str]:
    statuses = summary.statuses
    passed, cases = statuses["PASS"], statuses.total()
    yield (
        f"PASS {passed} of {graded(statuses)} graded "
        f"({passed} of {graded(statuses) + statuses['PARTIAL']} counting partial), "
        f"{cases - graded(statuses)} not graded, {cases} cases"
        + (f", {summary.ruled} checks ruled" if summary.ruled else "")
    )
    for group, counts in summary.groups.items():
        cells = "  ".join(f"{status} {counts[status]:3}" for status in STATUSES)
        yield f"  {group or '(no group)':12} {cells}  ({graded(counts)} of {counts.total()} graded)"
    yield ""
    yield "checks, worst first:"
    for check in summary.checks:
        rate = "unmeasured" if check.rate is None else f"{check.rate * 100:5.1f}% ({check.ok} of {check.measured})"
        yield f"  {check.name:24} {rate}" + (f", {check.unmeasured} unmeasured" if check.unmeasured else "")
