from functools import partial

import numpy as np
import pytest

import propter
from propter.core import extras
from propter.core.diagnostics import Diagnostic
from propter.methods.continuous.autodiff import compute_acyclicity
from propter.methods.continuous.objective import LinearLoss, evaluate_log_determinant, evaluate_trace_exponential
from propter.methods.continuous.warm_start import diagnose_warm_start
from tests.helpers import get_adjacencies
from tests.methods.helpers import compute_mean_metric

COVARIANCE = np.cov(np.random.default_rng(0).normal(size=(5, 20)))
UNSTANDARDIZED = {"standardize": False}


@pytest.mark.parametrize(
    "function",
    [
        LinearLoss(COVARIANCE, False),
        LinearLoss(COVARIANCE, True),
        evaluate_trace_exponential,
        partial(evaluate_log_determinant, radius=0.8),
    ],
)
def test_gradients_agree_with_finite_differences(function):
    weights = np.random.default_rng(1).normal(0, 0.25, (5, 5))
    steps = 1e-6 * np.eye(25).reshape(25, 5, 5)
    differences = [(function(weights + step).value - function(weights - step).value) / 2e-6 for step in steps]
    assert function(weights).gradient.ravel() == pytest.approx(differences, abs=1e-6)


def test_acyclicity_functions_agree_and_are_zero_on_dag():
    weights = np.random.default_rng(2).normal(0, 0.4, (6, 6))
    assert float(compute_acyclicity(weights**2)) == pytest.approx(evaluate_trace_exponential(weights).value, rel=1e-2)
    assert (
        compute_acyclicity(np.triu(weights, 1) ** 2)
        == 0
        == pytest.approx(evaluate_log_determinant(np.triu(weights, 1), 1).value)
    )


@pytest.mark.parametrize("method", ["notears", "dagma"])
def test_linear_optimisers_recover_graph_from_raw_and_standardized_data(method):
    assert compute_mean_metric(method, "f1", nodes=20, degree=3, options=UNSTANDARDIZED, **UNSTANDARDIZED) > 0.85
    assert compute_mean_metric(method, "class_shd", nodes=20, degree=3) < 3


@pytest.mark.parametrize("method", ["notears", "dagma"])
def test_retained_warm_start_is_diagnosed(method):
    data, truth = propter.simulate(8, 2000)
    result = propter.discover(data, method)
    assert get_adjacencies(result.graph) == get_adjacencies(truth)
    edge_count = len(truth.edges)
    assert result.diagnostics[0] == Diagnostic.create(
        "linear_warm_start_retained", inherited_count=edge_count, edge_count=edge_count
    )
    for options in ({"start": "empty"}, {"loss": "squares"}, UNSTANDARDIZED):
        diagnostics = propter.discover(data, method, **options).diagnostics
        assert "linear_warm_start_retained" not in [diagnostic.code for diagnostic in diagnostics]


def test_warm_start_diagnostic_counts_only_inherited_adjacencies():
    chain = np.eye(5, k=1, dtype=bool)
    [diagnostic] = diagnose_warm_start("mlp_warm_start_retained", (chain & (np.arange(5) < 4)).T, chain)
    assert diagnostic.values == {"inherited_count": 3, "edge_count": 4}
    assert not diagnose_warm_start("mlp_warm_start_retained", chain & (np.arange(5) < 3), chain)


def test_notears_mlp_recovers_additive_model():
    assert compute_mean_metric("notears-mlp", "f1", seed_count=2, nodes=6, mechanism="additive") > 0.85


@pytest.mark.usefixtures("jax_64_bit_mode")
def test_notears_mlp_supports_jax_64_bit_mode():
    chain = propter.Graph(["ab", "bc"])
    data = propter.simulate(graph=chain, rows=2000, seed=1, **UNSTANDARDIZED).data
    assert get_adjacencies(propter.discover(data, "notears-mlp").graph) == get_adjacencies(chain)


@pytest.mark.parametrize(("method", "options"), [("notears-mlp", {}), ("gagan", UNSTANDARDIZED)])
def test_missing_extra_error_names_install_command(method, options, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(propter.InputError, match=r"pip install 'propter\[neural\]'"):
        propter.discover(propter.simulate(3, 100).data, method, **options)
