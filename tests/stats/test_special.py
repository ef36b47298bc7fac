import pytest
from scipy import stats

from propter.stats.special import compute_chi_square_tail


@pytest.mark.parametrize("degrees_of_freedom", [1.0, 2.0, 7.0, 100.0, 5000.0])
def test_chi_square_tail_matches_scipy(degrees_of_freedom):
    for statistic in stats.chi2.isf([1e-200, 1e-9, 0.03, 0.5, 0.999], degrees_of_freedom):
        expected = stats.chi2.sf(statistic, degrees_of_freedom)
        assert compute_chi_square_tail(statistic, degrees_of_freedom) == pytest.approx(expected, rel=1e-7)
