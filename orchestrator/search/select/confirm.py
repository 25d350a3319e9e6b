"""Confirming a winner on held-out cases. How many is fixed before any of them is seen, so the test is fair."""

import math
from collections.abc import Sequence

from msgspec import Struct

from readproof.orchestrator.runner.results import RolloutResult
from readproof.scorer.analysis.gate import GateThresholds
from readproof.scorer.analysis.stats import JUDGED, PairedChange, paired

FEWEST_PAIRS = 30
MOST_PAIRS = 240
# The normal quantiles of the test's level and of a power of 99.9%, added.
_REACH = 1.96 + 3.09


class Confirmation(Struct, frozen=True):
    """`why` completes "not adopted, because"; it is empty for a winner that is."""

    right: PairedChange | None
    harm: PairedChange | None
    why: str


def pairs_needed(base: Sequence[RolloutResult], winner: Sequence[RolloutResult]) -> int:
    """From the training results, less one standard error, since a winner's are partly luck."""
    gaps = [new.right - old.right for old, new in zip(base, winner, strict=False)]
    if not gaps:
        return MOST_PAIRS
    mean = sum(gaps) / len(gaps)
    variance = (sum((gap - mean) ** 2 for gap in gaps) + 1) / (len(gaps) + 1)
    gain = mean - math.sqrt(variance / len(gaps))
    if gain <= 0:
        return MOST_PAIRS
    return min(MOST_PAIRS, max(FEWEST_PAIRS, math.ceil(_REACH**2 * variance / gain**2)))


def confirm(base: Sequence[RolloutResult], winner: Sequence[RolloutResult]) -> Confirmation:
    demands = GateThresholds()
    # Where the base went ungraded the case is dropped. Where the winner did, it counts against the winner.
    pairs = [(old, new) for old, new in zip(base, winner, strict=True) if old.status in JUDGED]
    graded = sum(new.status in JUDGED for _, new in pairs)
    if not pairs or graded < demands.min_graded * len(base):
        return Confirmation(None, None, f"only {graded} of {len(base)} held-out cases were graded in both runs")
    right = paired(((old.right, new.right) for old, new in pairs), 1 - demands.alpha)
    # Over every case: harm is not excused by what happened to the base.
    harm = paired(((old.harmful, new.harmful) for old, new in zip(base, winner, strict=True)), 1 - demands.alpha)
    # The level that the gate holds this test to.
    if right.p_rise > demands.alpha / 2:
        return Confirmation(right, harm, "the difference could be chance" if right.change > 0 else "it is no better")
    return Confirmation(right, harm, "it writes more harm" if harm.head > harm.base else "")
