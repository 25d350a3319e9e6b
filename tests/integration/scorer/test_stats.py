"""Our statistics against SciPy's."""

import math

import pytest
import scipy

from readproof.scorer.analysis.stats import detectable_drop, difference_interval, rate_interval, sign_test

COUNTS = [(0, 1), (1, 1), (0, 20), (3, 18), (20, 20), (108, 120), (1, 100), (4_950, 10_000), (180_000, 200_000)]


@pytest.mark.parametrize(("k", "n"), COUNTS)
def test_intervals_and_p_values_agree_with_scipy(k, n):
    for confidence in (0.95, 0.99):
        assert rate_interval(k, n, confidence) == pytest.approx(
            scipy.stats.binomtest(k, n).proportion_ci(confidence), abs=1e-8
        )
    assert sign_test(k, n - k) == pytest.approx(scipy.stats.binomtest(k, n, alternative="greater").pvalue, rel=1e-8)


@pytest.mark.parametrize(
    ("gained", "lost", "pairs"), [(0, 0, 120), (8, 38, 120), (5, 0, 12), (3, 4, 20), (900, 1_000, 20_000)]
)
def test_the_paired_interval_is_where_scipys_score_statistic_reaches_z(gained, lost, pairs):
    def score(change):
        def unlikeliness(losing):
            shares = [losing + change, losing, 1 - 2 * losing - change]
            return -scipy.special.xlogy([gained, lost, pairs - gained - lost], shares).sum()

        bounds = (max(0, -change), (1 - change) / 2)
        losing = scipy.optimize.minimize_scalar(unlikeliness, bounds=bounds, options={"xatol": 1e-13}).x
        return (gained - lost - pairs * change) / math.sqrt(pairs * (2 * losing + change - change**2))

    z = scipy.stats.norm.ppf(0.975)
    assert [score(end) for end in difference_interval(gained, lost, pairs)] == pytest.approx([z, -z], abs=1e-4)


def test_the_paired_interval_at_the_extremes():
    assert difference_interval(0, 12, 12)[0] == pytest.approx(-1)
    assert difference_interval(12, 0, 12)[1] == pytest.approx(1)


@pytest.mark.parametrize(("pairs", "noise"), [(12, 0), (120, 0.09), (400, 0.2)])
def test_the_detectable_drop_is_found_four_times_in_five(pairs, noise):
    drop = detectable_drop(pairs, noise, 0.025)
    flip = 2 * noise + drop
    power = sum(
        scipy.stats.binom.pmf(changed, pairs, flip)
        * scipy.stats.binom.sf(scipy.stats.binom.isf(0.025, changed, 0.5), changed, (noise + drop) / flip)
        for changed in range(1, pairs + 1)
    )
    assert power == pytest.approx(0.8, abs=0.002)
    assert detectable_drop(5, 0, 0.025) is None
