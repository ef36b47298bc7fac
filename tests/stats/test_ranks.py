import numpy as np
import pytest
from scipy import special, stats

from propter.stats.ranks import compute_normal_quantiles, compute_normal_scores, compute_uniform_scores


@pytest.mark.parametrize("count", [1, 2, 7, 100_000])
def test_normal_quantiles_match_scipy(count):
    assert compute_normal_quantiles(count) == pytest.approx(special.ndtri((np.arange(count) + 0.5) / count), abs=1e-6)


def test_uniform_scores_match_midranks_with_ties_and_nan():
    values = np.array([3, 1, np.nan, 3, 0.1 + 0.2, 0.3, 7])
    expected = (stats.rankdata(values.round(9), nan_policy="omit") - 0.5) / 6
    assert compute_uniform_scores(values) == pytest.approx(expected, nan_ok=True)


def test_normal_scores_match_scipy(rng):
    values = rng.exponential(size=40)
    assert compute_normal_scores(values) == pytest.approx(special.ndtri((stats.rankdata(values) - 0.5) / 40), abs=1e-6)
