"""An edge is oriented only where non-Gaussian noise identifies its direction."""

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph
from propter.core.diagnostics import Diagnostic


@pytest.mark.parametrize(
    ("method", "expected_code"),
    [
        ("ling-dg", "ling_dg_noise_gaussian"),
        ("ica-lingam", "lingam_noise_gaussian"),
        ("direct-lingam", "lingam_noise_gaussian"),
    ],
)
def test_gaussian_noise_is_diagnosed(method, expected_code):
    result = propter.discover(propter.simulate(6, 2000).data, method)
    assert expected_code in [diagnostic.code for diagnostic in result.diagnostics]


@pytest.mark.parametrize("method", ["ling-dg", "ica-lingam", "direct-lingam"])
def test_table_with_more_columns_than_rows_is_rejected(method):
    with pytest.raises(propter.InputError, match="more rows than columns"):
        propter.discover(propter.simulate(30, 20).data, method)


@pytest.mark.parametrize("method", ["ica-lingam", "direct-lingam"])
def test_only_edges_between_variables_with_gaussian_noise_stay_undirected(method):
    rng = np.random.default_rng(0)
    a, noise, skewed = rng.normal(size=5000), rng.normal(size=5000), rng.exponential(size=5000)
    result = propter.discover(pd.DataFrame({"a": a, "b": a + noise, "c": a + noise + skewed}), method)
    assert result.graph == Graph([("a", "b", "undirected"), ("b", "c")])
    assert result.diagnostics[-2:] == [
        Diagnostic("lingam_noise_gaussian", ("a", "b")),
        Diagnostic("lingam_order_searched"),
    ]
