"""How often the CI gate fails an unchanged agent and a worse one, in simulation."""

from functools import cache
from random import Random

import pytest

from readproof.scorer.analysis import gate
from tests.support.journals import in_memory


@pytest.mark.parametrize(("head_rate", "fewest", "most"), [(0.9, 0, 0.05), (0.65, 0.95, 1)])
def test_120_cases_at_90_percent(monkeypatch, head_rate, fewest, most):
    # It takes nearly all of the time, and the 400 comparisons ask it only a few different questions.
    monkeypatch.setattr(gate, "detectable_drop", cache(gate.detectable_drop))
    random = Random(head_rate)

    def run(rate):
        return in_memory("P" if random.random() < rate else random.choice("FH") for _ in range(120))

    comparisons = [list(gate.against_baseline(run(0.9), run(head_rate), gate.GateThresholds())) for _ in range(400)]
    failed = sum(any(result.status != "pass" for result in results) for results in comparisons)
    assert fewest <= failed / len(comparisons) <= most
