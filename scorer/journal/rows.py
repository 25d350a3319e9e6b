"""A row of any journal in our format, whoever wrote it. Our own verdict lines are one kind."""

from typing import Any

from msgspec import UNSET, Struct

from readproof.scorer.journal.verdict import CheckStatus
from readproof.scorer.judging.outcomes import HARMFUL, Outcome

_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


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
    pillar: Any = None

    @property
    def marks(self) -> tuple[Mark, ...]:
        return self.checks or ()


class OutcomeRow(Row, gc=False):
    """With what read-back adds. Another tool may use these keys for anything, so they are taken loosely."""

    task: Any = None
    seed: Any = None
    attempt: Any = None
    outcome: Any = None
    reward: Any = None
    said: Any = None
    cost_usd: Any = None

    @property
    def known_outcome(self) -> Outcome | None:
        return _OUTCOMES.get(self.outcome) if isinstance(self.outcome, str) else None

    @property
    def harmful(self) -> bool:
        """A ruling that passes the case also withdraws its harm."""
        return self.known_outcome in HARMFUL and self.status != "PASS"


class FullRow(OutcomeRow, gc=False):
    """With the evidence too."""

    checks: tuple[EvidencedMark, ...] | None = None
    expected: Any = None
    found: Any = None
    declare: Any = None
    detail: Any = None
    elapsed_ms: Any = None


def number(value: object) -> float | None:
    """A row's figure. Whatever is not a finite number is unknown, never zero."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return value if abs(value) < 1e300 else None
