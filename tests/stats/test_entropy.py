import numpy as np
import pytest
from scipy import stats

from propter.stats.entropy import estimate_negentropies


def test_negentropy_matches_closed_form(rng):
    samples = np.array([rng.normal(size=50_000), rng.laplace(size=50_000), rng.gumbel(size=50_000)])
    distributions = stats.norm, stats.laplace, stats.gumbel_r
    expected = [stats.norm(0, distribution.std()).entropy() - distribution.entropy() for distribution in distributions]
    assert estimate_negentropies(samples) == pytest.approx(expected, abs=0.02)
