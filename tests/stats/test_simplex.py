import numpy as np
import pytest

from propter.stats.simplex import fit_simplex_weights


@pytest.mark.parametrize(("count", "length", "ridge"), [(5, 20, 0), (30, 8, 1e-9), (30, 8, 3), (1, 4, 1)])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_weights_satisfy_optimality_conditions(count, length, ridge, scale):
    random = np.random.default_rng(0)
    features, target = random.normal(size=(count, length)), random.normal(size=length)
    weights = fit_simplex_weights(scale * target, scale * features, scale**2 * ridge)
    gradient = features @ (weights @ features - target) + ridge * weights
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert gradient[weights > 0] == pytest.approx(gradient.min(), abs=1e-8)
