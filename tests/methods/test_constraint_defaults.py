import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter


@pytest.mark.parametrize("method", ["pc", "fci"])
def test_default_alpha_keeps_power_and_limits_false_positives_on_wide_table(method):
    data, truth = propter.simulate(120, 100, degree=3)
    default_shd, fixed_alpha_shd = (
        propter.evaluate(propter.discover(data, method, alpha=alpha), truth).shd for alpha in (None, 0.01)
    )
    assert default_shd <= 1.15 * fixed_alpha_shd
    assert len(propter.discover(np.random.default_rng(0).normal(size=(100, 120)), method).edges) <= 3


def test_ccd_orients_lagged_edges_forward_in_time():
    for seed in range(5):
        x, y, z = lfilter([1], [1, -0.6], np.random.default_rng(seed).normal(size=(3, 800)))
        frame = pd.DataFrame({"x": x, "y": x + y, "z": np.roll(x + y, 1) + z})
        edges = propter.discover(frame, "ccd", lags=2).graph.edges
        lagged_edges = [edge for edge in edges if "[" in edge.source + edge.target]
        assert lagged_edges
        assert all(edge.kind == "directed" and "[" not in edge.target for edge in lagged_edges)
