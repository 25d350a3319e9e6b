"""Telling whether an instance that was reset holds what it did before its first rollout."""

from pathlib import Path

from msgspec.structs import replace

from readproof.common.errors import printable
from readproof.journal.case import Case
from readproof.journal.snapshot import Snapshot, load_snapshot
from readproof.scorer.judging.evidence import Evidence
from readproof.scorer.reward.quiet import changes_that_count


class FirstBaselines:
    """Where the first baseline of each instance that lives on between rollouts was saved."""

    def __init__(self) -> None:
        self._files: dict[str, Path] = {}

    def difference(self, instance: str, case: Case, saved: Path, read: Snapshot, *, may_be_first: bool) -> str | None:
        """How a baseline, which is `saved`, differs from the instance's first one, noise aside."""
        if instance not in self._files or not self._files[instance].exists():
            if not may_be_first:
                return "the instance's first baseline was lost, so there is nothing to compare with"
            self._files[instance] = saved
            return None
        if (first := load_snapshot(self._files[instance])).tables == read.tables:
            return None
        # A write log may well record the reset itself.
        changes = changes_that_count(case.expected, replace(first, log=[]), replace(read, log=[]))
        if not changes:
            return None
        more = f", and {len(changes) - 1:,} more" if len(changes) > 1 else ""
        shown = printable(Evidence(case.expected, case.sensitive).change(changes[0]))
        return f"the store still differs from its first baseline: {shown}{more}"
