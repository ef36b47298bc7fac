"""No test fixes the calibration's coefficients, which are refitted after training."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import propter
from benchmarks.calibration import fit_calibration
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.methods.enes.calibration import Calibration, calibrate_prediction
from propter.methods.enes.model import load_pretrained_network
from propter.methods.enes.prediction import EdgeEvidence, EdgePrediction, predict_edges
from propter.preprocessing.pipeline import prepare_data

OFF_DIAGONAL = ~np.eye(4, dtype=bool)
ANTISYMMETRIC = np.tri(4).T - np.tri(4)
DATA = propter.simulate(8, 100, degree=3, mechanism="mlp", noise="uniform").data


def calibrate_uniform_prediction(adjacency=0.4, log_odds=0.0, vote_margin=0.0, confounder=0.05, support=1.0):
    """Calibrate a prediction that has the same values for every edge i -> j with i < j."""
    prediction = EdgePrediction(
        is_candidate=OFF_DIAGONAL,
        adjacency_probabilities=adjacency * OFF_DIAGONAL,
        direction_log_odds=log_odds * ANTISYMMETRIC,
        confounder_probabilities=confounder * OFF_DIAGONAL,
        factor_probability=0.0,
        evidence=EdgeEvidence(support * OFF_DIAGONAL, vote_margin * ANTISYMMETRIC, *np.zeros((2, 4, 4))),
        gate=np.zeros((4, 4)),
        rules=np.zeros((4, 4), np.int8),
        diagnostics=[],
    )
    return calibrate_prediction(prediction)


def compute_edge_probabilities(prediction):
    return prediction.adjacency_probabilities * expit(prediction.direction_log_odds)


@pytest.fixture(scope="module")
def raw_prediction():
    """The shipped network's output for `DATA`, and the names of its variables."""
    table = prepare_data(DATA, DataOptions()).view
    constraints = Constraints(propter.Knowledge(), table.names)
    return predict_edges(load_pretrained_network(), table, constraints, Run()), table.names


def discover_probabilities(names, **options):
    return propter.discover(DATA, "enes", **options).probabilities.loc[list(names), list(names)].to_numpy()


def test_unit_coefficients_reproduce_network_output(raw_prediction):
    prediction, _ = raw_prediction
    unit = Calibration({"network direct": 1}, {"network confounded": 1}, {"network direction": 1})
    actual = calibrate_prediction(prediction, unit)
    assert actual.adjacency_probabilities == pytest.approx(prediction.adjacency_probabilities, abs=2e-4)
    assert actual.confounder_probabilities == pytest.approx(prediction.confounder_probabilities, abs=2e-4)
    assert np.sinh(actual.direction_log_odds) == pytest.approx(prediction.direction_log_odds)


def test_fit_recovers_coefficients_of_simulated_labels():
    rng = np.random.default_rng(0)
    x, y, z = rng.normal(0, 2, (3, 20_000))
    probabilities = softmax([0 * x, 0.5 * x, 1.5 * y], axis=0)
    states = (rng.random(len(x)) > probabilities.cumsum(axis=0)).sum(axis=0)
    edges = pd.DataFrame({"x": x, "y": y, "z": z, "state": states, "is_in_order": rng.random(len(z)) < expit(0.8 * z)})
    fitted = fit_calibration(edges.assign(family="one", adjacency=1.0), Calibration({"x": 0}, {"y": 0}, {"z": 0}))
    assert [*fitted] == [pytest.approx(expected, abs=0.06) for expected in ({"x": 0.5}, {"y": 1.5}, {"z": 0.8})]


def test_borderline_adjacency_with_search_support_becomes_probable():
    assert calibrate_uniform_prediction(adjacency=0.4).adjacency_probabilities[0, 1] > 0.5


def test_adjacency_stays_improbable_among_unrelated_columns():
    assert calibrate_uniform_prediction(adjacency=0.01, support=0).adjacency_probabilities[0, 1] < 0.03


def test_adjacency_without_search_support_is_less_probable():
    supported, unsupported = (calibrate_uniform_prediction(support=support) for support in (1, 0))
    assert unsupported.adjacency_probabilities[0, 1] < supported.adjacency_probabilities[0, 1]


def test_network_log_odds_are_shrunk_without_search_votes():
    assert 0.75 < calibrate_uniform_prediction(log_odds=3.0).direction_log_odds[0, 1] < 2.85


def test_unanimous_search_votes_reverse_weak_network_preference():
    assert calibrate_uniform_prediction(log_odds=-0.5, vote_margin=1.0).direction_log_odds[0, 1] > 0


def test_shipped_weights_give_calibrated_probabilities(raw_prediction):
    prediction, names = raw_prediction
    expected = compute_edge_probabilities(calibrate_prediction(prediction))
    assert np.abs(expected - compute_edge_probabilities(prediction)).max() > 0.05
    assert discover_probabilities(names) == pytest.approx(expected, abs=1e-3)


def test_user_weights_give_uncalibrated_probabilities(raw_prediction, tmp_path):
    prediction, names = raw_prediction
    load_pretrained_network().save(path := tmp_path / "weights.npz")
    expected = compute_edge_probabilities(prediction)
    assert discover_probabilities(names, weights=path) == pytest.approx(expected, abs=1e-3)
