import numpy as np
import pytest

import propter

DATA, TRUTH = propter.simulate(10, 500, degree=3, seed=4)


def test_resampling_does_not_inflate_false_edges():
    result = propter.discover(DATA, "pc", resamples=30, alpha=0.01)
    link_frequencies = (result.probabilities + result.probabilities.T).to_numpy()
    is_estimated, is_true = result.graph.marks() != 0, TRUTH.marks() != 0
    assert link_frequencies[is_estimated].mean() > 0.8
    assert link_frequencies[~is_true].mean() < 0.02
    noise = propter.discover(np.random.default_rng(0).normal(size=(500, 20)), "pearson", alpha=0.05, resamples=30)
    assert 2 * noise.probabilities.to_numpy().sum() / (20 * 19) == pytest.approx(0.05, abs=0.025)
