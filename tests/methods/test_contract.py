"""The contract that every registered method satisfies."""

import _thread
import signal
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest

import propter
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.discovery.pipeline import DiscoveryProblem
from propter.methods import METHODS, load_method_class, make_method
from propter.methods.base import ALL_KNOWLEDGE_KINDS
from tests.helpers import get_adjacencies
from tests.methods.helpers import get_diagnostic_codes

FAST_OPTIONS = {"gagan": {"seeds": 2}, "ling-dg": {"bootstraps": 20}}
DATA, TRUTH = propter.simulate(6, 600, degree=2.4, noise="exponential", seed=3)
IID_METHODS = [name for name in METHODS if not load_method_class(name).needs_lags]  # Others: test_temporal.py.
parametrize_methods = pytest.mark.parametrize("method", IID_METHODS)


def run_method(data, method, **options):
    return propter.discover(data, method, **FAST_OPTIONS.get(method, {}) | options)


@cache
def get_reference_result(method):
    return run_method(DATA, method, n_jobs=1)


@parametrize_methods
def test_graph_is_invariant_to_column_order_names_units_and_thread_count(method):
    rng = np.random.default_rng(0)
    renamed = {name: f"col {k}" for k, name in enumerate(rng.permutation(DATA.columns))}
    transformed = (DATA * 10 ** rng.uniform(-3, 3, 6) + rng.normal(0, 5, 6))[list(renamed)].rename(columns=renamed)
    expected = [(renamed[a], renamed[b], kind) for a, b, kind in get_reference_result(method).graph.edges]
    assert run_method(transformed, method, n_jobs=2).graph == propter.Graph(expected, transformed.columns)


@parametrize_methods
def test_result_is_deterministic_and_input_is_not_mutated(method):
    data = DATA.copy()
    assert run_method(data, method, n_jobs=1) == get_reference_result(method)
    pd.testing.assert_frame_equal(data, DATA)


@parametrize_methods
def test_graph_is_valid_and_recovers_skeleton(method):
    result = get_reference_result(method)
    assert result.output.allows_graph(result.graph)
    assert result.output.allows_feedback == load_method_class(result.method).allows_feedback
    assert len(get_adjacencies(TRUTH) & get_adjacencies(result.graph)) >= len(TRUTH.edges) - 2


@parametrize_methods
@pytest.mark.parametrize("knowledge_kind", sorted(ALL_KNOWLEDGE_KINDS))
def test_knowledge_that_contradicts_data_is_enforced_or_rejected(method, knowledge_kind):
    (cause, effect, _), other_columns = TRUTH.edges[0], list(DATA.columns)
    other_columns.remove(effect)
    roles = {"fixed": [effect], "randomized": [effect], "final": [cause]}
    statements = {"required": [(effect, cause)], "tiers": [[effect], other_columns], **roles}
    statement = statements.get(knowledge_kind, [(cause, effect)])
    if knowledge_kind not in load_method_class(method).accepts:
        with pytest.raises(propter.InputError, match=knowledge_kind):
            run_method(DATA, method, knowledge=propter.Knowledge(**{knowledge_kind: statement}))
        return
    result = run_method(DATA, method, knowledge=propter.Knowledge(**{knowledge_kind: statement}))
    assert result.output.allows_graph(result.graph)
    pair_edges = [edge for edge in result.graph.edges if {cause, effect} == {*edge[:2]}]
    if knowledge_kind == "required":
        assert (effect, cause, "directed") in pair_edges
    elif knowledge_kind == "non_adjacent":
        assert not pair_edges
    else:
        assert all(
            kind == "bidirected" or (a == effect and kind.endswith(("directed", "arrow"))) for a, _, kind in pair_edges
        )
        assert all(edge.kind != "undirected" for edge in pair_edges)
    if knowledge_kind in roles:  # A role constrains every edge at its column.
        for a, b, kind in (edge for edge in result.graph.edges if statement[0] in edge[:2]):
            endpoint = b if knowledge_kind == "final" else a
            has_expected_direction = kind in ("directed", "circle-arrow") and endpoint == statement[0]
            assert has_expected_direction or (kind == "bidirected" and knowledge_kind != "randomized")


@parametrize_methods
def test_outcome_that_contradicts_data_keeps_graph_valid(method):
    result = run_method(DATA, method, outcome=TRUTH.edges[0].source)
    assert result.output.allows_graph(result.graph)
    assert get_adjacencies(result.graph) == get_adjacencies(get_reference_result(method).graph)


@parametrize_methods
def test_gaussian_chain_is_not_oriented(method):
    chain = propter.Graph([("a", "b"), ("b", "c"), ("c", "d")])
    result = run_method(propter.simulate(graph=chain, rows=1500, seed=1).data, method)
    assert get_adjacencies(result.graph) >= get_adjacencies(chain)
    assert {edge.kind for edge in result.graph.edges} <= {"undirected", "circle-circle"}


def is_stopped_early(method):
    """Return whether setting the stop flag before the fit changes the graph, as it must if the method polls it."""
    data = DATA.assign(x1=np.roll(DATA.x1, 1))  # Independent, so that no method returns the complete graph.
    results = []
    for stop in (True, False):
        run = Run(stop=np.full(1, stop))
        problem = DiscoveryProblem.from_data(data, DataOptions(), propter.Knowledge(), run)
        results.append(problem.build_discovery(*problem.fit(method, run), run))
    stopped, finished = results
    assert stopped.graph.nodes == tuple(data.columns)
    assert stopped.output.allows_graph(stopped.graph)
    assert ["time_limit_reached" in get_diagnostic_codes(result) for result in results] == [True, False]
    return stopped.graph != finished.graph


@parametrize_methods
def test_stop_flag_ends_fit_early_with_diagnostic(method):
    assert is_stopped_early(make_method(method, FAST_OPTIONS.get(method, {})))


def test_stop_check_detects_method_that_ignores_stop_flag():
    class UnstoppableMethod(load_method_class("boss")):
        def fit(self, table, constraints, run):
            return super().fit(table, constraints, Run())

    assert not is_stopped_early(UnstoppableMethod())


@pytest.mark.parametrize("method", [name for name in IID_METHODS if load_method_class(name).late_options])
def test_cached_computation_gives_same_graph(method):
    base, run = make_method(method, FAST_OPTIONS.get(method, {})), Run()
    problem = DiscoveryProblem.from_data(DATA, DataOptions(), propter.Knowledge(), run)
    late_grid = {name: values for name, values in base.grid.items() if name in base.late_options}
    assert late_grid
    for index in (0, -1):
        setting = make_method(base, {name: values[index] for name, values in late_grid.items()})
        assert np.array_equal(
            problem.fit(setting, run)[1].marks, problem.with_table(problem.table).fit(setting, run)[1].marks
        )


@parametrize_methods
def test_result_round_trips_through_save_and_load(method, tmp_path):
    result = get_reference_result(method)
    loaded = propter.load(result.save(tmp_path))
    assert loaded == result
    pd.testing.assert_frame_equal(loaded.edges, result.edges)


@parametrize_methods
def test_categorical_column_is_used_or_rejected_by_name(method):
    data = DATA.assign(colour=np.random.default_rng(0).choice(["red", "green", "blue"], len(DATA)))
    if method in ("auto", "enes", "boss", "fges", "pc", "cpc", "sgs", "fci", "ccd"):
        assert "colour" in run_method(data, method).graph.nodes
    else:
        with pytest.raises(propter.InputError, match=r"'colour'.*'boss'"):
            run_method(data, method)


@dataclass(frozen=True)
class BlockingMethod(propter.Method):
    name = "blocking"

    on_start: Callable = int
    on_stop: Callable = int

    def fit(self, table, constraints, run):
        self.on_start()
        while not run.stopped:
            time.sleep(0.01)
        self.on_stop()
        return propter.Fit(np.zeros((table.column_count, table.column_count), np.int8))


def test_time_limit_stops_method():
    assert get_diagnostic_codes(propter.discover(DATA, BlockingMethod(), time_limit=0.05))[-1] == "time_limit_reached"


def test_time_limit_bounds_unlimited_restarts():
    assert propter.discover(DATA, "boss", restarts=10**15, time_limit=0.1).graph == get_reference_result("boss").graph


def test_keyboard_interrupt_stops_method(request):
    # A shell's background job ignores SIGINT, and this test would then never end.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    stopped = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        propter.discover(DATA, BlockingMethod(_thread.interrupt_main, stopped.set))
    assert stopped.wait(30)


@pytest.mark.parametrize("method", ["pc", "fci", "ccd", "pearson", "ica-lingam", "ling-dg"])
def test_search_stopped_at_start_gives_no_edges_and_no_convergence_warning(method):
    run, independent_data = Run(stop=np.ones(1, bool)), np.random.default_rng(0).exponential(size=(500, 8))
    fit = DiscoveryProblem.from_data(independent_data, DataOptions(), propter.Knowledge(), run).fit(
        make_method(method, {}), run
    )[1]
    assert not fit.marks.any()
    assert not any("converge" in str(note) for note in fit.notes)


@pytest.mark.parametrize("method", ["direct-lingam", "ica-lingam", "boss", "pc", "enes"])
def test_forbidding_direction_reverses_edge(method):
    chain = pd.DataFrame(np.random.default_rng(0).uniform(size=(1500, 3)).cumsum(axis=1), columns=list("abc"))
    assert "b" in run_method(chain, method, knowledge=propter.Knowledge(forbidden=[("a", "b")])).graph.parents("a")
