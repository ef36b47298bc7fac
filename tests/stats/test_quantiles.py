import numpy as np
import pytest
from scipy import stats

from propter.stats.quantiles import (
    compute_bonferroni_factor,
    compute_critical_correlation,
    compute_critical_t,
    compute_critical_z,
)


@pytest.mark.parametrize(("alpha", "test_count"), [(0.05, 1), (0.002, 30), (1e-12, 1000)])
def test_critical_z_matches_scipy(alpha, test_count):
    assert compute_critical_z(alpha, test_count) == pytest.approx(stats.norm.isf(alpha / 2 / test_count), rel=1e-12)


@pytest.mark.parametrize(("degrees_of_freedom", "tolerance"), [(10, 0.014), (100, 2e-5)])
def test_critical_t_approximates_scipy(degrees_of_freedom, tolerance):
    expected = stats.t.isf(0.001 / 2, degrees_of_freedom)
    assert compute_critical_t(0.001, degrees_of_freedom) == pytest.approx(expected, rel=tolerance)


def test_bonferroni_factor_matches_scipy():
    assert compute_bonferroni_factor(0) == compute_bonferroni_factor(1) == 1
    assert compute_bonferroni_factor(10) == pytest.approx(stats.norm.isf(0.0025) / stats.norm.isf(0.025))


def test_critical_correlation_has_fisher_p_value_alpha():
    z = np.arctanh(compute_critical_correlation(0.01, 103)) * 10
    assert 2 * stats.norm.sf(z) == pytest.approx(0.01)
