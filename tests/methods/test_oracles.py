"""Given an independence oracle or the population covariance, each search must be correct on every graph."""

import itertools
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
lazy from causallearn.utils.cit import CIT

import propter
from propter import Graph
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.graph.edges import END_MARKS
from propter.graph.equivalence import compute_equivalence_class
from propter.graph.marks import ARROW, CIRCLE, TAIL, Rule
from propter.graph.separation import DirectedGraph
from propter.methods import make_method
from propter.preprocessing.pipeline import prepare_data
from tests.helpers import (
    SHARED,
    build_graph,
    compute_population_covariance,
    discover_with_oracle,
    get_adjacencies,
    make_node_names,
    needs_shared,
    sample_dag,
    sample_true_knowledge,
    simulate_ling_dg_example,
)
from tests.stats.helpers import prepare_view

SEARCHES = {
    "boss": {"method": "boss", "restarts": 2},
    "fges": {"method": "fges"},
    "ges": {"method": "fges", "schedule": "ges"},
    "pc": {"method": "pc"},
    "cpc": {"method": "cpc"},
    "sgs": {"method": "sgs"},
}


def run_search(name, adjacency, rng, **options):
    if name in ("pc", "cpc", "sgs"):
        return discover_with_oracle(build_graph(adjacency), name, seed=rng.integers(99), **options).graph
    return propter.discover(compute_population_covariance(adjacency, rng), n_jobs=1, **SEARCHES[name], **options).graph


@cache
def create_noise_table(column_count, seed=0):
    """Return random values. An oracle does not read them, but they determine the order of the columns."""
    return prepare_view(
        pd.DataFrame(
            np.random.default_rng(seed).standard_normal((12, column_count)), columns=make_node_names(column_count)
        )
    )


def fit_method(table, method, **options):
    """Run only `Method.fit`. On thousands of tiny tables, the rest of `discover` would dominate the time."""
    fit = make_method(method, options).fit(table, Constraints(propter.Knowledge(), table.names), Run())
    return Graph.from_marks(fit.marks, table.names, order=make_node_names(table.column_count)), fit


@pytest.mark.parametrize("name", SEARCHES)
def test_search_recovers_true_cpdag(name):
    rng = np.random.default_rng(0)
    for _ in range(2000):
        adjacency = sample_dag(rng, 3, 6 if name == "sgs" else 7)
        truth = build_graph(adjacency)
        if name in ("pc", "cpc", "sgs"):
            estimate, _ = fit_method(
                create_noise_table(len(adjacency), rng.integers(99)), name, test=propter.oracle(truth)
            )
        else:
            estimate, _ = fit_method(
                prepare_data(compute_population_covariance(adjacency, rng), DataOptions()).view, **SEARCHES[name]
            )
        assert estimate == truth.cpdag()


@pytest.mark.parametrize("name", SEARCHES)
def test_correct_knowledge_adds_only_correct_orientations(name):
    rng = np.random.default_rng(1)
    for _ in range(400):
        adjacency = sample_dag(rng, 3, 7)
        truth, knowledge = build_graph(adjacency), sample_true_knowledge(adjacency, rng)
        expected = compute_equivalence_class(truth.marks(), Constraints(knowledge, truth.nodes).orientation_rules)
        assert run_search(name, adjacency, rng, knowledge=knowledge) == Graph.from_marks(expected.marks, truth.nodes)


def assert_sound(graph, adjacency, observed_count):
    """Assert that exactly the inseparable pairs are adjacent, tails are at ancestors, and arrowheads are not."""
    paths, get_index = DirectedGraph(adjacency), make_node_names(len(adjacency)).index
    expected = {
        frozenset(f"v{j}" for j in pair)
        for pair in itertools.combinations(range(observed_count), 2)
        if not paths.is_d_separated(*pair, (paths.find_ancestors(pair) & set(range(observed_count))) - set(pair))
    }
    assert get_adjacencies(graph) == expected
    for source, target, kind in graph.edges:
        for endpoint, other, mark in zip((source, target), (target, source), END_MARKS[kind], strict=True):
            assert mark in (CIRCLE, TAIL if get_index(endpoint) in paths.find_ancestors([get_index(other)]) else ARROW)


def test_fci_is_sound_with_latent_variables():
    rng, rules = np.random.default_rng(2), set()
    for _ in range(2000):
        adjacency = sample_dag(rng, 6, 9)
        observed_count = len(adjacency) - rng.integers(0, 4)
        graph, fit = fit_method(create_noise_table(observed_count), "fci", test=propter.oracle(build_graph(adjacency)))
        assert_sound(graph, adjacency, observed_count)
        rules |= {Rule(rule).name.lower() for rule in np.unique(fit.rules)}
    assert rules >= {"collider", "no_new_collider", "no_cycle", "double_triangle", "discriminating_path", "ancestry"}


def test_fci_arrowheads_match_cpdag_without_latent_variables():
    rng = np.random.default_rng(3)
    for _ in range(300):
        truth = build_graph(sample_dag(rng))
        assert ((discover_with_oracle(truth, "fci").graph.marks() == ARROW) == truth.cpdag().adjacency()).all()


def test_fci_removes_edge_that_only_possible_d_sep_separates():
    # The example of Spirtes, Glymour and Scheines: only a set with a node adjacent to neither end separates a and e.
    edges = ["Ta", "Tb", "Ud", "Ue", "be", "da", "cb", "cd"]
    assert frozenset("ae") in get_adjacencies(discover_with_oracle(Graph(edges), "fci", "abcde", max_sets=0).graph)
    assert frozenset("ae") not in get_adjacencies(discover_with_oracle(Graph(edges), "fci", "abcde").graph)


def test_ccd_is_sound_on_cyclic_graphs():
    rng = np.random.default_rng(4)
    for _ in range(2000):
        node_count = rng.integers(3, 8)
        adjacency = (rng.random((node_count, node_count)) < rng.uniform(0.1, 0.3)) & ~np.eye(node_count, dtype=bool)
        assert_sound(
            fit_method(create_noise_table(node_count), "ccd", test=propter.oracle(build_graph(adjacency)))[0],
            adjacency,
            node_count,
        )


@pytest.mark.parametrize("use_oracle", [True, False])
def test_ccd_recovers_pag_of_richardsons_example(use_oracle):
    truth = Graph(["ax", "by", "xy", "yx"])
    result = (
        discover_with_oracle(truth, "ccd")
        if use_oracle
        else propter.discover(propter.simulate(graph=truth, rows=50_000).data, "ccd")
    )
    assert result.graph == Graph(["ax", "ay", "bx", "by", ("x", "y", "undirected")])
    assert {(frozenset((a, c)), b) for a, b, c in result.evidence.triples["dotted"]} == {
        (frozenset("ab"), m) for m in "xy"
    }


@pytest.mark.parametrize("use_oracle", [True, False])
def test_ccd_recovers_skeleton_of_ling_dg_example(use_oracle):
    data, weights = simulate_ling_dg_example(0)
    result = discover_with_oracle(Graph.from_matrix(weights), "ccd") if use_oracle else propter.discover(data, "ccd")
    assert get_adjacencies(result.graph) == {
        frozenset((f"x{a}", f"x{b}")) for a, b in ["12", "14", "23", "24", "25", "34"]
    }
    assert "collider" not in result.evidence.rules.values()


def test_evidence_records_separating_sets_and_orientation_rules():
    result = discover_with_oracle(Graph(["ac", "bc", "cd"]), "pc")
    assert "c" in result.evidence.separating_set("a", "d")
    assert result.evidence.separating_set("a", "b") == []
    assert result.evidence.rules == {("a", "c"): "collider", ("b", "c"): "collider", ("c", "d"): "no_new_collider"}


def test_cpc_reports_ambiguous_triple():
    def compute_unfaithful_p_value(_, a, b, conditioning_set):
        return float({a, b} == {"x1", "x3"})

    result = propter.discover(propter.simulate(3, 50).data, "cpc", test=compute_unfaithful_p_value)
    assert [triple[1] for triple in result.evidence.triples["ambiguous"]] == ["x2"]
    assert {edge.kind for edge in result.graph.edges} == {"undirected"}


def test_infeasibly_large_problems_are_rejected():
    with pytest.raises(propter.InputError, match=r"at most 20 columns.*'pc'"):
        propter.discover(propter.simulate(21, 100).data, "sgs")
    with pytest.raises(propter.InputError, match=r"too many.*'mixed'"):
        propter.discover(propter.simulate(3, 500).data, "pc", test="chi-square")


def test_conditioning_sets_of_hub_are_capped():
    star = Graph([("hub", f"leaf{k}") for k in range(40)])
    result = propter.discover(propter.simulate(graph=star, rows=20_000).data, "pc", alpha=1e-4)
    assert get_adjacencies(result.graph) == get_adjacencies(star)
    assert (result.diagnostics[-1].code, result.diagnostics[-1].columns) == ("conditioning_sets_skipped", ("hub",))


@needs_shared
@pytest.mark.parametrize(
    ("data_file", "expected_file", "options"),
    [
        (
            "data_linear_10.txt.gz",
            "benchmark_returned_results/linear_10_pc_fisherz_0.05_stable_0_0.txt",
            {"method": "pc"},
        ),
        ("data_linear_10.txt.gz", "benchmark_returned_results/linear_10_fci_fisherz_0.05.txt", {"method": "fci"}),
        *(
            (
                "data_discrete_10.txt",
                f"benchmark_returned_results/discrete_10_pc_{reference_test}_0.05_stable_0_-1.txt",
                {"method": "pc", "test": test_name},
            )
            for reference_test, test_name in [("chisq", "chi-square"), ("gsq", "g-square")]
        ),
        *(
            (f"bnlearn_discrete_10000/data/{name}.txt", expected.format(name), {"method": method, "test": "chi-square"})
            for name in ("alarm", "asia", "child", "insurance", "sachs")
            for method, expected in [
                ("pc", "bnlearn_discrete_10000/benchmark_returned_results/{}_pc_chisq_0.05_stable_0_-1.txt"),
                ("fci", "benchmark_returned_results/bnlearn_discrete_10000_{}_fci_chisq_0.05.txt"),
            ]
        ),
    ],
)
def test_skeleton_matches_causal_learn(data_file, expected_file, options):
    directory = SHARED / "formats" / "causal-learn"
    result = propter.discover(directory / data_file, alpha=0.05, prepare=False, **options)
    expected_adjacencies = get_adjacencies(Graph.read(directory / expected_file))
    if (options["method"], Path(data_file).stem) == ("fci", "alarm"):
        # The possible-d-sep step finds a separating set that causal-learn does not try. Its test confirms the set.
        conditioning_set = [int(name[1:]) - 1 for name in result.evidence.separating_set("X12", "X36")]
        assert CIT(np.loadtxt(directory / data_file, skiprows=1), "chisq")(11, 35, conditioning_set) > 0.05
        expected_adjacencies.remove(frozenset(("X12", "X36")))
    assert get_adjacencies(result.graph) == expected_adjacencies


def test_fci_keeps_edges_that_only_sparse_contingency_tables_would_remove():
    for seed in range(4):
        data = propter.simulate(20, 1500, degree=3, mechanism="discrete", standardize=False, seed=seed).data
        unlimited, limited = (propter.discover(data.astype("category"), "fci", **limit) for limit in ({}, {"depth": 5}))
        assert get_adjacencies(unlimited.graph) == get_adjacencies(limited.graph)
