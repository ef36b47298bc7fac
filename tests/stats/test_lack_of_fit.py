import numpy as np
import pytest

from propter.stats.lack_of_fit import compute_linear_p_value, compute_nonlinear_p_value, screen_products


@pytest.mark.parametrize("test", [compute_linear_p_value, compute_nonlinear_p_value])
def test_size_holds_with_skewed_heteroscedastic_residuals(test):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(200):
        features = np.vstack([rng.normal(size=(3, 300)), rng.random(300) < 0.05])
        residuals = np.exp(0.5 * features[0]) * (rng.exponential(size=300) - 1)
        p_values.append(test(features, residuals - residuals.mean()))
    assert np.mean(np.less(p_values, 0.05)) <= 0.08


@pytest.mark.parametrize("pattern", [lambda x: np.sign(x[0] * x[3]), lambda x: np.sin(9 * x[1])])
def test_patterns_without_a_slope_are_found_unless_negligible(pattern):
    *features, noise = np.random.default_rng(0).normal(size=(6, 2000))
    features, residuals = np.array(features), noise + 0.3 * pattern(features)
    assert compute_nonlinear_p_value(features, residuals) < 1e-4
    assert compute_nonlinear_p_value(features, residuals, min_fraction=0.2) == 1


def test_screening_finds_the_one_product():
    features = np.random.default_rng(0).normal(size=(30, 1000))
    assert screen_products(features[:-1], features[-1] + 0.3 * features[4] * features[17]).tolist() == [[17, 4]]
