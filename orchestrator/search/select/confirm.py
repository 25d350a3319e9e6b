"""Confirming a winner on held-out cases. How many is fixed before any of them is seen, so the test is fair."""

import math
from collections.abc import Sequence

from msgspec import Struct

from readproof.orchestrator.runner.results import RolloutResult
from readproof.scorer.analysis.gate import GateThresholds, describe_change
from readproof.scorer.analysis.stats import JUDGED, PairedChange, fewest_to_show, paired

GATE = GateThresholds()
FEWEST_PAIRS = 30
MOST_PAIRS = 240
# With fewer cases than this, not even a gain on every one of them passes the test.
FEWEST_TO_CONFIRM = fewest_to_show(GATE.alpha / 2)
# The normal quantiles of the test's level and of a power of 99.9%, added.
_Z_TOTAL = 1.96 + 3.09


class Confirmation(Struct, frozen=True):
    """The paired test of a winner against the base. `why` is the reason that it fails, and is empty if it passes."""

    right: PairedChange | None
    harm: PairedChange | None
    why: str

    def conclusion(self, winner: str | None, *, adopted: bool) -> str:
        """The result in words. `winner` is None where the base itself led."""
        right, harm = self.right, self.harm
        if right is None or harm is None:
            return f"{'Adopted, but not measured' if adopted else 'No improvement shown'}: {self.why}."
        if winner is None:
            share = f"{right.base} of {right.pairs}"
            return f"No improvement: the search kept the base, which was right in {share} held-out cases."
        figures = (
            f"On held-out cases, right outcomes went from {describe_change(right, 0.95)}, p = {right.p_rise:.2g}; "
            f"harmful writes from {harm.base} to {harm.head}."
        )
        if left_out := harm.pairs - right.pairs:
            figures += f" Right outcomes leave out {left_out} cases in which the base was not graded."
        if not adopted:
            return f"No improvement: {winner} was not adopted, because {self.why}. {figures}"
        return f"Adopted {winner}{f' without a test, though {self.why}' if self.why else ''}. {figures}"


def pairs_needed(base: Sequence[RolloutResult], winner: Sequence[RolloutResult]) -> int:
    """How many held-out cases it takes to show the gain that was seen in training."""
    differences = [new.right - old.right for old, new in zip(base, winner, strict=False)]
    if not differences:
        return MOST_PAIRS
    mean = sum(differences) / len(differences)
    variance = (sum((difference - mean) ** 2 for difference in differences) + 1) / (len(differences) + 1)
    # Less one standard error, since a winner's training results are partly luck.
    gain = mean - math.sqrt(variance / len(differences))
    if gain <= 0:
        return MOST_PAIRS
    return min(MOST_PAIRS, max(FEWEST_PAIRS, math.ceil(_Z_TOTAL**2 * variance / gain**2)))


def confirm(base: Sequence[RolloutResult], winner: Sequence[RolloutResult]) -> Confirmation:
    # Where the base went ungraded the case is dropped. Where the winner did, it counts against the winner.
    pairs = [(old, new) for old, new in zip(base, winner, strict=True) if old.status in JUDGED]
    graded = sum(new.status in JUDGED for _, new in pairs)
    if not pairs or graded < GATE.min_graded * len(base):
        return Confirmation(None, None, f"only {graded} of {len(base)} held-out cases were graded in both runs")
    right = paired(((old.right, new.right) for old, new in pairs), 1 - GATE.alpha)
    # Over every case: harm is not excused by what happened to the base.
    harm = paired(((old.harmful, new.harmful) for old, new in zip(base, winner, strict=True)), 1 - GATE.alpha)
    # The level that the gate holds this test to.
    if right.p_rise > GATE.alpha / 2:
        return Confirmation(right, harm, "the difference could be chance" if right.change > 0 else "it is no better")
    return Confirmation(right, harm, "it writes more harm" if harm.head > harm.base else "")
