"""What a caller is told while a run goes on."""

from collections.abc import Callable

from msgspec import Struct

from readproof.scorer.journal.verdict import Verdict


class Progress(Struct, frozen=True):
    """Sent once at the start, without a verdict, and then after each. Counts include a resumed run's past."""

    run_id: str
    planned: int
    graded: int
    outcomes: dict[str, int]
    verdict: Verdict | None
    spent_usd: float | None = None
    max_spend: float | None = None


OnProgress = Callable[[Progress], None]
