"""How a yes-or-no measure changed over cases that two runs both graded."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from readproof.scorer.analysis.stats import difference_interval, sign_test

# A PARTIAL case is the agent's doing, and is not right. BLOCKED and ERROR say nothing about the agent.
JUDGED = ("PASS", "FAIL", "PARTIAL")


class Paired(Struct, frozen=True):
    """`base` and `head` count the yeses. `change`, `low` and `high` are head minus base, as shares."""

    pairs: int
    base: int
    head: int
    gained: int
    lost: int
    change: float
    low: float
    high: float
    p_drop: float
    p_rise: float


def paired(answers: Iterable[tuple[bool, bool]], confidence: float) -> Paired:
    """`answers` holds the base's and the head's answer for at least one case."""
    counts = Counter(answers)
    pairs, both, gained, lost = counts.total(), counts[True, True], counts[False, True], counts[True, False]
    low, high = difference_interval(gained, lost, pairs, confidence)
    return Paired(
        pairs=pairs,
        base=both + lost,
        head=both + gained,
        gained=gained,
        lost=lost,
        change=(gained - lost) / pairs,
        low=low,
        high=high,
        p_drop=sign_test(lost, gained),
        p_rise=sign_test(gained, lost),
    )
