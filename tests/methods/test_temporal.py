"""The method contract for time series, and each temporal method against a known graph."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import propter
from benchmarks.series import run_tigramite
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.discovery.pipeline import DiscoveryProblem
from propter.graph.constraints import Constraints
from propter.graph.nodes import Node
from propter.methods import METHODS, load_method_class, make_method
from propter.methods.base import ALL_KNOWLEDGE_KINDS
from propter.methods.temporal.equations import StructuralEquations
from propter.methods.temporal.order_sampling import SamplingBudget, average_over_orders
from tests.helpers import get_adjacencies

TEMPORAL_METHODS = [name for name in METHODS if load_method_class(name).needs_lags]
DATA, TRUTH = propter.simulate(5, 800, degree=2.4, noise="exponential", lags=2, seed=3)
LAGGED_EDGES = [(a, b) for a, b, _ in TRUTH.edges if Node.parse(a).lag and Node.parse(a).variable != b]
parametrize_temporal_methods = pytest.mark.parametrize("method", TEMPORAL_METHODS)


def run_method(method, data=DATA, **options):
    return propter.discover(data, method, time="time", **options)


@cache
def get_reference_result(method):
    return run_method(method, n_jobs=1)


@pytest.mark.parametrize("method", [*TEMPORAL_METHODS, "boss", "pc", "fci", "direct-lingam"])
def test_edges_are_unique_and_end_at_lag_zero(method):
    result = get_reference_result(method)
    assert result.output.allows_graph(result.graph)
    assert not any(Node.parse(target).lag for _, target, _ in result.graph.edges)
    assert set(map(frozenset, LAGGED_EDGES)) <= get_adjacencies(result.graph)
    assert result.edges.lag.tolist() == [Node.parse(source).lag for source in result.edges.source]


@parametrize_temporal_methods
def test_graph_is_invariant_to_order_units_and_thread_count(method):
    rng = np.random.default_rng(0)
    transformed = DATA.assign(**{name: DATA[name] * 10 ** rng.uniform(-3, 3) + 4 for name in DATA.columns[1:]})
    transformed = transformed.sample(frac=1, random_state=0)[rng.permutation(DATA.columns)]
    assert set(run_method(method, transformed, n_jobs=2).graph.edges) == set(get_reference_result(method).graph.edges)


@parametrize_temporal_methods
def test_result_round_trips_through_save_and_load(method, tmp_path):
    assert propter.load(get_reference_result(method).save(tmp_path)) == get_reference_result(method)


@parametrize_temporal_methods
def test_table_without_time_column_is_rejected(method):
    with pytest.raises(propter.InputError, match="time="):
        propter.discover(DATA, method)


@parametrize_temporal_methods
def test_stop_flag_ends_fit_early(method):
    run = Run(stop=np.full(1, True))
    problem = DiscoveryProblem.from_data(DATA, DataOptions(time="time"), propter.Knowledge(), run)
    stopped = problem.build_discovery(*problem.fit(make_method(method, {}), run), run)
    assert stopped.output.allows_graph(stopped.graph)
    assert stopped.graph != get_reference_result(method).graph


@pytest.mark.parametrize("method", [*TEMPORAL_METHODS, "boss", "pc"])
@pytest.mark.parametrize("knowledge_kind", sorted(ALL_KNOWLEDGE_KINDS))
def test_knowledge_about_column_applies_at_every_lag(method, knowledge_kind):
    cause, effect = Node.parse(LAGGED_EDGES[0][0]).variable, LAGGED_EDGES[0][1]
    roles = {"fixed": [effect], "randomized": [effect], "final": [cause]}
    statements = {"required": [(effect, cause)], "tiers": [[effect], [cause]], **roles}
    statement = statements.get(knowledge_kind, [(cause, effect)])
    result = run_method(method, knowledge=propter.Knowledge(**{knowledge_kind: statement}))
    if knowledge_kind == "required":
        assert (effect, cause, "directed") in result.summary.edges
    else:
        assert (cause, effect, "directed") not in result.summary.edges
        assert ((f"{effect}[t-1]", effect, "directed") in result.graph.edges) == (knowledge_kind != "randomized")
        assert (f"{cause}[t-1]", cause, "directed") in result.graph.edges


@pytest.mark.parametrize(
    "simulation_options",
    [{}, {"mechanism": "mlp"}, {"memory": 0.95}, {"season": 12}, {"lags": 24}, {"groups": 1000, "rows": 6}],
    ids=str,
)
def test_default_method_recovers_graph_with_automatic_lags(simulation_options):
    is_panel = "groups" in simulation_options
    data, truth = propter.simulate(**{"nodes": 6, "rows": 1000, "lags": 1 if is_panel else 3} | simulation_options)
    result = run_method("auto", data, group="group" if is_panel else None)
    assert result.method == "enes-series"
    assert propter.evaluate(result, truth).f1 >= 0.9


@pytest.mark.parametrize("method", ["enes-series", "dbn"])
def test_contemporaneous_gaussian_chain_is_not_oriented(method):
    chain = propter.simulate(graph=propter.Graph(["ab", "bc", "cd"]), rows=1500, seed=1).data
    result = propter.discover(chain, method, lags=1)
    assert result.graph.edges
    assert {edge.kind for edge in result.graph.edges} == {"undirected"}


def test_intermittent_edge_gets_reduced_probability():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    result = propter.discover(
        pd.DataFrame({"x": x, "y": np.roll(x, 1) * (np.arange(2000) % 1000 < 500) + noise}), "dbn", lags=1
    )
    assert 0.5 < result.probabilities.loc["x[t-1]", "y"] < 0.9


def test_collinear_lags_split_posterior_probability():
    rng = np.random.default_rng(1)
    x = np.cumsum(rng.normal(size=3000))
    data = pd.DataFrame({"x": x, "y": 0.02 * (np.roll(x, 1) + np.roll(x, 2)) / 2 + rng.normal(size=3000)})[2:]
    probabilities = propter.discover(data, "dbn", lags=2, prepare=False).probabilities.loc[
        ["x", "x[t-1]", "x[t-2]"], "y"
    ]
    assert probabilities.max() < 0.9
    assert probabilities.sum() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_pcmci_matches_tigramite(seed):
    data = propter.simulate(6, 600, lags=2, seed=seed).data
    graph = run_method("pcmci+", data, lags=2, alpha=0.01, prepare=False).graph
    assert set(graph.edges) == set(run_tigramite(data.drop(columns="time"), 2, 0.01).edges)


def test_pcmci_leaves_conflicting_colliders_undirected_as_tigramite_does():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(3000, 2)) + rng.normal(size=(3000, 1))
    data = pd.DataFrame(lfilter([1], [1, -0.6], noise, axis=0), columns=["x", "y"])
    graph = propter.discover(data, "pcmci+", lags=1, alpha=1e-5, prepare=False).graph
    assert ("x", "y", "undirected") in graph.edges
    assert set(graph.edges) == set(run_tigramite(data, 1, 1e-5).edges)


def test_sampling_stops_at_its_cost_budget():
    problem = DiscoveryProblem.from_data(DATA, DataOptions(time="time"), propter.Knowledge(), Run())
    constraints, costs = Constraints(problem.implied, problem.table.names), []
    for max_cost in (1, np.inf):
        equations = StructuralEquations(problem.table, constraints, Run())
        probabilities = average_over_orders(equations, constraints, SamplingBudget(max_cost=max_cost), Run())
        assert all(probabilities[tuple(map(problem.table.names.index, edge))] > 0.5 for edge in LAGGED_EDGES)
        costs.append(equations.cost)
    assert costs[0] < costs[1]


def test_wide_series_with_many_missing_values_is_imputed_before_lagging():
    data, truth = propter.simulate(20, 1500, lags=1, seed=1)
    values = data.drop(columns="time")
    data[values.columns] = values.mask(np.random.default_rng(0).random(values.shape) < 0.2)
    problem = DiscoveryProblem.from_data(data, DataOptions(time="time", lags=5), propter.Knowledge(), Run())
    assert not problem.table.has_missing
    assert propter.evaluate(problem.build_graph(problem.fit(make_method("dbn", {}), Run())[1]), truth).f1 > 0.85


def test_nonstationarity_removes_weak_edge_and_keeps_nonlinear_edge():
    rng = np.random.default_rng(0)
    a, d, e, *noises = rng.normal(size=(8, 20_000))
    strengths = np.repeat(rng.uniform(0.2, 1, (5, 20)), 1000, axis=1)
    data = {f"b{k}": noise + strengths[k] * np.roll(a, 1) for k, noise in enumerate(noises)}
    data |= {"a": a, "weak": d + 0.06 * np.roll(a, 1), "nonlinear": e + 2 * np.roll(np.abs(a), 1)}
    result = propter.discover(pd.DataFrame(data), "dbn", lags=1, prepare=False)
    diagnostic = result.diagnostics[-1]
    assert diagnostic.code == "dbn_nonstationary"
    assert result.probabilities.max(axis=None) <= diagnostic.values["max_probability"] + 1e-6 < 1
    assert set(result.graph.children("a[t-1]")) == set(data) - {"a", "weak"}
