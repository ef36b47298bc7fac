"""Generalised linear models, against statsmodels and against refitting."""

import numpy as np
import pytest

from propter.stats.glm import Link, fit_glm


def simulate_regression(link, row_count):
    rng = np.random.default_rng(0)
    features = np.vstack([np.ones(row_count), rng.normal(size=(2, row_count))])
    mean = link.compute_mean(np.array([0.3, 0.8, -0.5]) @ features)
    draw = {Link.IDENTITY: rng.normal, Link.LOG: rng.poisson, Link.LOGIT: lambda mean: rng.binomial(1, mean)}[link]
    return features, 1.0 * draw(mean), rng.uniform(0.5, 1.5, row_count)


@pytest.mark.parametrize(
    ("link", "family"), [(Link.IDENTITY, "Gaussian"), (Link.LOG, "Poisson"), (Link.LOGIT, "Binomial")]
)
def test_coefficients_match_statsmodels(link, family):
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    features, response, weights = simulate_regression(link, 1000)
    expected = GLM(response, features.T, getattr(families, family)(), var_weights=weights).fit().params
    assert fit_glm(features, response, link, weights).coefficients == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(("link", "tolerance"), [(Link.IDENTITY, 1e-9), (Link.LOG, 0.03), (Link.LOGIT, 0.01)])
def test_leave_one_out_matches_refitting(link, tolerance):
    features, response, weights = simulate_regression(link, 80)
    other_features = features[:, ::-1]
    expected = [
        fit_glm(features[:, kept], response[kept], link, weights[kept]).predict(other_features[:, ~kept])[0]
        for kept in ~np.eye(80, dtype=bool)
    ]
    predictions = fit_glm(features, response, link, weights).predict_leave_one_out(other_features)
    assert predictions == pytest.approx(expected, rel=tolerance, abs=tolerance)


def test_gaussian_log_link_and_covariance_match_statsmodels():
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    features, counts, _ = simulate_regression(Link.LOG, 2000)
    expected = GLM(counts, features.T, families.Gaussian(families.links.Log())).fit([0.3, 0.8, -0.5]).params
    assert fit_glm(features, counts, Link.GAUSSIAN_LOG).coefficients == pytest.approx(expected, abs=1e-3)
    errors = GLM(counts, features.T, families.Poisson()).fit(cov_type="HC0").bse
    assert np.sqrt(fit_glm(features, counts, Link.LOG).covariance.diagonal()) == pytest.approx(errors, rel=0.05)


def test_separation_gives_finite_coefficients():
    features = simulate_regression(Link.LOGIT, 200)[0]
    fit = fit_glm(features, 1.0 * (features[1] > 0), Link.LOGIT)
    assert 5 < fit.coefficients[1] < 100
