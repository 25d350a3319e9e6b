"""The few statistics that we need, for one rate and for paired cases, so that a CI job need not install SciPy."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from statistics import NormalDist

from msgspec import Struct

POWER = 0.8
# A PARTIAL case is the agent's doing, and is not right. BLOCKED and ERROR say nothing about the agent.
JUDGED = ("PASS", "FAIL", "PARTIAL")


def at_least(k: int, n: int, p: float) -> float:
    """The chance of `k` or more successes in `n` tries."""
    if k <= 0 or (p >= 1 and k <= n):
        return 1.0
    if k > n or p <= 0:
        return 0.0
    if k <= n * p:
        return 1 - at_least(n - k + 1, n, 1 - p)
    # From `k` outwards the terms only shrink, so the sum can stop early however large `n` is.
    term = total = _exactly(k, n, p)
    while k < n and term > total * 1e-17:
        term *= (n - k) / (k + 1) * p / (1 - p)
        total += term
        k += 1
    return total


def sign_test(towards: int, against: int) -> float:
    """The exact one-sided McNemar test: were changes as likely either way, the chance of so many `towards`."""
    return at_least(towards, towards + against, 0.5)


def rate_interval(k: int, n: int, confidence: float = 0.95) -> tuple[float, float]:
    """The Clopper-Pearson interval."""
    tail = (1 - confidence) / 2
    low = _first(lambda p: at_least(k, n, p) >= tail, 0, 1) if k else 0.0
    high = _first(lambda p: at_least(k + 1, n, p) >= 1 - tail, 0, 1) if k < n else 1.0
    return low, high


def difference_interval(gained: int, lost: int, pairs: int, confidence: float = 0.95) -> tuple[float, float]:
    """Tango's score interval for the change in a rate over paired cases."""
    z = NormalDist().inv_cdf((1 + confidence) / 2)

    def lower_end(gained: int, lost: int) -> float:
        def plausible(change: float) -> bool:
            # The likeliest share of lost pairs, were this the true change, is the root of a quadratic.
            linear = (2 * pairs - gained + lost) * change - gained - lost
            root = math.sqrt(max(0.0, linear**2 + 8 * pairs * lost * change * (1 - change)))
            variance = pairs * ((root - linear) / (2 * pairs) + change * (1 - change))
            return gained - lost - pairs * change <= z * math.sqrt(max(0.0, variance))

        return _first(plausible, -1, (gained - lost) / pairs)

    return lower_end(gained, lost), -lower_end(lost, gained)


def fewest_to_show(alpha: float) -> int:
    """With fewer pairs than this, not even losing all of them is significant."""
    return math.ceil(-math.log2(alpha))


def detectable_drop(pairs: int, noise: float, alpha: float) -> float | None:
    """The smallest drop that `sign_test` finds 4 times in 5, if a share `noise` of pairs flips each way."""
    largest = 1 - 2 * noise
    if largest <= 0 or _power(pairs, noise + largest, noise, alpha) < POWER:
        return None
    return _first(lambda drop: _power(pairs, noise + drop, noise, alpha) >= POWER, 0, largest, steps=20)


def _power(pairs: int, lose: float, gain: float, alpha: float) -> float:
    flip = min(lose + gain, 1 - 1e-12)
    mean, spread = pairs * flip, math.sqrt(pairs * flip * (1 - flip))
    # Every likely number of changed pairs; where there are thousands of those, an even sample of them.
    likely = range(max(0, int(mean - 6 * spread) - 5), min(pairs, int(mean + 6 * spread) + 5) + 1, 1 + int(spread / 8))
    weights = {changed: _exactly(changed, pairs, flip) for changed in likely}
    found = sum(w * at_least(_critical(n, alpha), n, lose / (lose + gain)) for n, w in weights.items())
    return found / sum(weights.values())


def _critical(changed: int, alpha: float) -> int:
    """How many of the changed pairs must be losses."""
    losses = max(0, int(changed / 2 + NormalDist().inv_cdf(1 - alpha) * math.sqrt(changed) / 2))
    while at_least(losses - 1, changed, 0.5) <= alpha:
        losses -= 1
    while at_least(losses, changed, 0.5) > alpha:
        losses += 1
    return losses


def _exactly(k: int, n: int, p: float) -> float:
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return math.exp(ways + k * math.log(p) + (n - k) * math.log1p(-p))


def _first(holds: Callable[[float], bool], low: float, high: float, steps: int = 50) -> float:
    """Where a condition that is false at `low` and true at `high` turns."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return (low + high) / 2


class PairedChange(Struct, frozen=True):
    """How a rate changed over paired cases. `base` and `head` are counts; `change`, `low` and `high` are shares."""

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


def paired(answers: Iterable[tuple[bool, bool]], confidence: float) -> PairedChange:
    """`answers` holds the base's and the head's answer for at least one case."""
    counts = Counter(answers)
    pairs, both, gained, lost = counts.total(), counts[True, True], counts[False, True], counts[True, False]
    low, high = difference_interval(gained, lost, pairs, confidence)
    return PairedChange(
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
