"""The pretrained default for time series: its statistics against slow twins, its decoding, and unusual systems."""

import numpy as np
import pandas as pd
import pytest

import propter
from propter.data.options import DataOptions
from propter.methods.temporal.dbn import Posterior
from propter.methods.temporal.pretrained.lagged_moments import LaggedMoments, average_lags
from propter.methods.temporal.pretrained.method import load_series_network
from propter.methods.temporal.pretrained.summary_graph import SummaryProbabilities, assign_lags
from propter.preprocessing.pipeline import prepare_data
from propter.research.training.examples import FeatureSpec
from propter.research.training.series import build_series_table
from propter.simulation.dynamics import SYSTEM_WEIGHTS, biology, computing, physics
from propter.simulation.dynamics.components import integrate_linear
from propter.simulation.dynamics.observation import observe_system
from propter.simulation.training.example import Example
from propter.stats.least_squares import compute_residuals


def test_lag_averages_match_shifted_frames():
    series = np.random.default_rng(0).normal(size=(2, 30))
    for first_lag, last_lag in (1, 1), (0, 3), (3, 7):
        shifted = [pd.DataFrame(series.T).shift(lag, fill_value=0) for lag in range(first_lag, last_lag + 1)]
        np.testing.assert_allclose(average_lags(series, first_lag, last_lag), np.mean(shifted, axis=0).T, atol=1e-12)


def test_granger_statistic_matches_two_regressions():
    series = propter.simulate(4, 3000, lags=2, seed=1).data.drop(columns="time").to_numpy().T
    moments = LaggedMoments(series, np.ones(series.shape, bool))
    past = np.stack([average_lags(moments.levels, *window) for window in ((1, 1), (2, 2), (3, 7))], axis=1)
    for cause, effect in (0, 1), (1, 0), (2, 3), (3, 1):
        full, reduced = (
            compute_residuals(moments.levels[effect], np.vstack(terms)).var()
            for terms in (past, np.delete(past, cause, axis=0))
        )
        expected = np.sqrt(reduced / full - 1)
        assert moments.dependences["granger, all lags"][cause, effect] == pytest.approx(expected, abs=2e-3)


def test_linear_integration_matches_a_loop():
    rng = np.random.default_rng(0)
    transition, inputs = np.triu(np.full((3, 3), 0.5)), rng.normal(size=(3, 50))  # It cannot be diagonalised.
    states = [np.zeros(3)]
    for column in inputs.T:
        states.append(transition @ states[-1] + column)
    np.testing.assert_allclose(integrate_linear(transition, inputs), np.transpose(states[1:]), atol=0.02)


@pytest.mark.parametrize("simulator", SYSTEM_WEIGHTS, ids=lambda simulator: simulator.__name__)
def test_simulated_system_has_varying_columns_and_no_self_loops(simulator):
    rng = np.random.default_rng(0)
    example = observe_system(simulator(6, 200, rng), rng)
    values = example.data.iloc[:, : len(example.adjacency)]
    assert not np.isinf(values).any(axis=None)
    assert (values.std() > 0).mean() > 0.5
    assert not example.adjacency.diagonal().any()


@pytest.mark.parametrize(
    ("directed", "expected"),
    [
        ([0.8, 0.1], {("x", "y"): 0.8, ("y", "x"): 0.1}),
        ([0.45, 0.45], {("x", "y"): 0.45, ("y", "x"): 0.45}),
        ([0.9, 0.7], {("x", "y"): 0.9, ("y[t-1]", "x"): 0.7, ("y", "x"): 0}),
    ],
    ids=["directed", "undirected", "feedback"],
)
def test_summary_edges_are_assigned_to_lags(directed, expected):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    view = prepare_data(pd.DataFrame({"x": x, "y": x + noise}), DataOptions(lags=1)).view
    zeros, matrix = np.zeros((4, 4)), np.zeros((2, 2))
    indices = [view.names.index("x"), view.names.index("y")]
    matrix[indices, indices[::-1]] = directed
    summary = SummaryProbabilities(matrix, 0.9 * (1 - np.eye(2)))
    probabilities = pd.DataFrame(assign_lags(summary, Posterior(zeros, zeros, zeros, 1), view), view.names, view.names)
    assert {edge: probabilities.loc[edge] for edge in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "simulator", [physics.simulate_rivers, computing.simulate_machine_states, biology.simulate_populations]
)
def test_default_makes_fewer_errors_than_dbn_and_the_empty_graph(simulator):
    errors = np.zeros(3)
    for seed in range(3):
        system = simulator(7, 600, np.random.default_rng(seed))
        data = pd.DataFrame(system.values.T).add_prefix("x")
        truth = propter.Graph([(f"x{a}", f"x{b}") for a, b in np.argwhere(system.adjacency)])
        scores = [propter.evaluate(propter.discover(data, method, lags=2), truth) for method in ("auto", "dbn")]
        errors += [scores[0].shd, scores[1].shd, scores[0].empty_shd]
    assert errors[0] < errors[1:].min()


def test_single_series_gets_its_own_past():
    result = propter.discover(pd.DataFrame({"x": np.random.default_rng(0).normal(size=200).cumsum()}), lags=1)
    assert [edge[:2] for edge in result.graph.edges] == [("x[t-1]", "x")]


def test_series_training_table_is_labelled_with_its_summary_graph():
    rng = np.random.default_rng(0)
    adjacency = np.array([[0, 1, 0], [1, 0, 1], [0, 0, 0]], bool)
    example = Example(pd.DataFrame(rng.normal(size=(100, 3))).add_prefix("x"), adjacency)
    network = load_series_network()
    table = build_series_table(example, FeatureSpec(network.settings, network.feature_names), rng)
    assert sorted(zip(table.forward, table.confounded, strict=True)) == [*[(0, 0)] * 3, (0.5, 1), (0.5, 1), (1, 0)]


def test_shared_trend_and_season_get_no_edges():
    steps = np.arange(480)[:, None]
    values = steps / 100 + 2 * np.sin(2 * np.pi * steps / 12 + np.arange(4))
    data = pd.DataFrame(values + np.random.default_rng(0).normal(size=values.shape)).add_prefix("x")
    assert not propter.discover(data, lags=2).summary.edges


@pytest.mark.parametrize(("row_count", "expected"), [(40, "dbn"), (100, "enes-series")])
def test_default_depends_on_series_length(row_count, expected):
    assert propter.discover(propter.simulate(3, row_count, lags=1).data, time="time", lags=1).method == expected


def test_independent_random_walks_get_no_edges():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 6)).cumsum(axis=0)).add_prefix("x")
    result = propter.discover(data, lags="auto")
    assert result.method == "enes-series"
    assert not result.summary.edges
