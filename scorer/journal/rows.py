"""A row of any journal in our format, whoever wrote it. Our own verdict lines are one kind."""

from typing import Any

from msgspec import UNSET, Struct

from readproof.scorer.journal.verdict import CheckStatus


class Mark(Struct, frozen=True, gc=False):
    """A check without its evidence, so that the many equal ones of a large run can be shared."""

    name: str
    status: CheckStatus
    ruled: str | None = None


class EvidencedMark(Mark, frozen=True, gc=False):
    evidence: str | None = None


class Row(Struct, gc=False):
    """Once read, `checks` is a tuple and `status` one of the five, however the line spelt them."""

    case_id: str
    checks: tuple[Mark, ...] | None = None
    status: Any = None
    error: Any = None
    group: Any = UNSET
    recorded_at: str | float | None = None
    # How older rows say `checks` and `group`.
    dimensions: dict[str, Any] | None = None
    pillar: Any = ""

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self.checks or ()
