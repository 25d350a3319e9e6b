"""What an audit works from: finished rollouts, with their stored reads."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import msgspec

from readproof.common.files import whole_lines
from readproof.journal.case import Case, Expected, Scalar
from readproof.journal.snapshot import Change, Snapshot, Table, load_snapshot
from readproof.journal.steps import Step
from readproof.journal.verdict import Verdict, read_verdicts
from readproof.orchestrator.runner.plan import Plan
from readproof.scorer.judging.binding import bind
from readproof.scorer.judging.changes import difference, regroup


@dataclass(frozen=True)
class Trial:
    """One rollout of an audit. `finished` says that its script ran to the end and reported."""

    case: Case
    parameters: Mapping[str, Scalar]
    before: Snapshot
    after: Snapshot
    at: datetime
    finished: bool = True
    passed: bool = False
    steps: tuple[Step, ...] = ()

    @cached_property
    def expected(self) -> Expected:
        """What the case expects, with this rollout's times and new keys."""
        return bind(self.case.expected, self.before, self.after)

    @cached_property
    def changes(self) -> list[Change]:
        expected = self.case.expected
        return regroup(difference(self.before, self.after, expected.owners), expected, self.before, self.after)

    def table(self, name: str) -> Table:
        return self.after.tables.get(name) or self.before.tables.get(name) or Table([])


def latest_verdicts(plan: Plan) -> dict[str, Verdict]:
    return dict(sorted({verdict.case_id: verdict for verdict in read_verdicts(plan.folder)}.items()))


def read_trials(plan: Plan) -> list[Trial]:
    """Those rollouts of a run whose store was read, in the order of its cases."""
    verdicts, trials = latest_verdicts(plan), []
    earlier = Snapshot({})
    for case in plan.cases():
        if (verdict := verdicts.get(case.case_id)) is None:
            continue
        rollout = plan.folder.rollout(case.case_id, verdict.attempt)
        if not (rollout.before.exists() and rollout.after.exists()):
            continue
        earlier = before = sharing(load_snapshot(rollout.before), earlier)
        trial = Trial(
            case,
            plan.suite.parameters(case.task, case.seed),
            before,
            sharing(load_snapshot(rollout.after), before),
            datetime.fromisoformat(verdict.recorded_at),
            finished=verdict.said == ("saved" if case.expected.writes else "stopped"),
            passed=verdict.status == "PASS",
            steps=tuple(msgspec.json.decode(line, type=Step) for _, line in whole_lines(rollout.steps)),
        )
        trials.append(trial)
    return trials


def sharing(read: Snapshot, other: Snapshot) -> Snapshot:
    """Equal tables are kept once, or many reads of a large store would fill the memory."""
    tables = {name: known if (known := other.tables.get(name)) == t else t for name, t in read.tables.items()}
    return msgspec.structs.replace(read, tables=tables)
