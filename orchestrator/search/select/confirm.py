"""Confirming a winner on held-out cases. How many is fixed before any of them is seen, so the test is fair."""

import math
from collections.abc import Sequence

from msgspec import Struct

from readproof.orchestrator.runner.results import RolloutResult
from readproof.orchestrator.search.select.failures import failures_by_task, weak_tasks
from readproof.scorer.analysis.gate import GateThresholds, describe_change
from readproof.scorer.analysis.stats import JUDGED, PairedChange, fewest_to_show, paired

GATE = GateThresholds()
FEWEST_PAIRS = 30
MOST_PAIRS = 240
# With fewer cases than this, not even a gain on every one of them passes the test.
FEWEST_TO_CONFIRM = fewest_to_show(GATE.alpha / 2)
# The normal quantiles of the test's level and of its power. A gain that is spread over many tasks was more
# likely flattered by luck in training than one on a few that stand out, so it gets a wider margin.
_Z_LEVEL, _Z_POWER, _Z_POWER_IF_SPREAD = 1.96, 2.3, 5
# A rate is estimated as if this many more cases had gone each way.
_DOUBT = 0.25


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
    """How many held-out cases, spread evenly over the tasks, it takes to show the gain that was seen in training.

    The gain is expected on the base's weak tasks. On the others, the two differ only by chance.
    """
    old, new = failures_by_task(base), failures_by_task(winner)
    weak = [task for task in weak_tasks(base) if task in new]
    rest = [result for result in (*base, *winner) if result.task not in weak]
    slips = sum(not result.right for result in rest)
    # One standard error more than was seen, since too little noise would make the test too small.
    noise = min(0.5, (slips + math.sqrt(slips) + _DOUBT) / (len(rest) + 2 * _DOUBT))
    # The chances that each is wrong. A few equal results are no proof that there is no noise.
    chances = [(old[task].rate(_DOUBT), new[task].rate(_DOUBT)) for task in weak]
    chances += [(noise, noise)] * (len(old) - len(weak))
    # For one seed of every task: the gain, its variance, and the cases that only the base gets right.
    gain = sum(before - after for before, after in chances)
    variance = sum(before * (1 - before) + after * (1 - after) for before, after in chances)
    lost = sum(after * (1 - before) for before, after in chances)
    z_power = _Z_POWER if 3 * len(weak) <= len(old) else _Z_POWER_IF_SPREAD
    for seeds in range(math.ceil(FEWEST_PAIRS / len(old)), math.ceil(MOST_PAIRS / len(old))):
        least = seeds * gain - z_power * math.sqrt(seeds * variance)
        if least > 0 and least >= _Z_LEVEL * math.sqrt(least + 2 * seeds * lost) + 1:
            return seeds * len(old)
    return MOST_PAIRS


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
