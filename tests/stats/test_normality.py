import numpy as np
import pytest
from scipy import signal, stats

from propter.stats.normality import compute_jarque_bera


def test_statistic_converges_to_scipy_in_large_samples(rng):
    samples = rng.normal(size=(5, 100_000))
    assert compute_jarque_bera(samples) == pytest.approx(stats.jarque_bera(samples, axis=1).statistic, rel=0.02)


def test_autocorrelation_correction_restores_null_mean(rng):
    samples = signal.lfilter([1], [1, -0.8], rng.normal(size=(400, 3000)))
    assert compute_jarque_bera(samples, 0.8 ** np.arange(1, 50)[None]).mean() == pytest.approx(2, rel=0.15)
