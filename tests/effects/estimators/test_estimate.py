"""Standard errors, intervals and ratio scales from influence values."""

import numpy as np
import pytest

from propter.core.errors import InputError
from propter.effects.estimators.estimate import Estimate, NotEstimableError, compute_e_values, convert_scale


def estimate_mean(values, **options):
    return Estimate(values.mean(), (values - values.mean()) / len(values), "mean", **options)


def test_interval_of_mean_is_students():
    from scipy import stats

    values = np.random.default_rng(0).normal(size=12)
    assert estimate_mean(values).interval[1:] == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


def test_single_cluster_gives_infinite_interval():
    assert estimate_mean(np.arange(6.0), clusters=(np.zeros(6, int),)).high == np.inf


def test_e_value_matches_published_example():
    ratio = Estimate(3.9, np.array([0.1, -0.1] * 8), "risk", scale="risk_ratio")
    assert compute_e_values(ratio, is_rare=True)["e_value"] == pytest.approx(7.26, abs=0.01)


def test_ratio_needs_baseline_in_its_domain():
    values = np.arange(6.0)
    with pytest.raises(InputError, match="risk_ratio"):
        convert_scale(estimate_mean(values), "risk_ratio")
    with pytest.raises(NotEstimableError, match="between 0 and 1"):
        convert_scale(estimate_mean(values, baseline=estimate_mean(values)), "odds_ratio")
