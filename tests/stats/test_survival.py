import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from propter.stats.survival import compute_cumulative_hazard, fit_cox


def simulate_durations(row_count=300):
    random = np.random.default_rng(0)
    features = random.normal(size=(3, row_count))
    event_times = random.exponential(np.exp(-np.array([0.7, -0.4, 0]) @ features))
    censoring_times = random.exponential(2, row_count)
    return np.minimum(event_times, censoring_times), event_times < censoring_times, features


@pytest.mark.parametrize("stratum_count", [1, 4])
def test_cox_with_ties_matches_statsmodels(stratum_count):
    durations, events, features = simulate_durations()
    durations, strata = np.ceil(3 * durations), np.arange(300) % stratum_count
    expected = PHReg(durations, features.T, events, strata=strata, ties="efron").fit()
    fit = fit_cox(durations, events, features, np.ones(300), strata)
    assert fit.coefficients == pytest.approx(expected.params, abs=1e-5)
    assert np.linalg.norm(fit.influence, axis=1) == pytest.approx(expected.bse, rel=0.2)


@pytest.mark.parametrize("has_ties", [False, True])
def test_cox_influence_is_derivative_by_log_weight(has_ties):
    durations, events, features = simulate_durations(80)
    durations, strata = np.ceil(3 * durations) if has_ties else durations, np.arange(80) % 2
    # Under ties, the score residual equals the derivative only approximately, as the tied rows share their weights.
    weights, tolerance = np.random.default_rng(1).uniform(0.5, 2, 80), 0.02 if has_ties else 1e-3
    fit = fit_cox(durations, events, features, weights, strata)
    for row in range(8):
        perturbed = fit_cox(durations, events, features, weights * (1 + 0.01 * (np.arange(80) == row)), strata)
        assert (perturbed.coefficients - fit.coefficients) / 0.01 == pytest.approx(fit.influence[:, row], abs=tolerance)


def test_cox_stays_finite_under_separation_and_collinearity():
    durations, events, features = simulate_durations()
    fit = fit_cox(durations, events, np.vstack([features, features[2], events]), np.ones(300))
    assert np.isfinite(fit.influence).all()
    assert fit.coefficients[-1] > 5


def test_cumulative_hazard_gives_kaplan_meier():
    durations, events, _ = simulate_durations()
    times, ranks = np.unique_inverse(np.ceil(5 * durations))
    weights = 1 + np.arange(300) % 3
    expected = SurvfuncRight(times[ranks], events, freq_weights=weights)
    survival = np.exp(-compute_cumulative_hazard(ranks, events, weights))
    assert survival[np.isin(times, expected.surv_times)] == pytest.approx(expected.surv_prob, abs=1e-12)
