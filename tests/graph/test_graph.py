import itertools

import gadjid
import networkx as nx
import numpy as np
import pytest

import propter
from propter import Graph, InputError, Knowledge
from propter.graph.equivalence import find_dag_extension
from propter.graph.separation import DirectedGraph
from tests.helpers import build_graph, sample_dag


def find_unshielded_colliders(adjacency):
    triples = itertools.permutations(range(len(adjacency)), 3)
    return {
        (a, b, c)
        for a, b, c in triples
        if adjacency[a, b] and adjacency[c, b] and not (adjacency[a, c] or adjacency[c, a])
    }


def test_cpdag_orients_edges_common_to_all_equivalent_dags():
    rng = np.random.default_rng(0)
    for _ in range(60):
        adjacency = sample_dag(rng, 3, 5)
        orders = map(np.array, itertools.permutations(range(len(adjacency))))
        dags = [(adjacency | adjacency.T) & (ranks[:, None] < ranks) for ranks in orders]
        compelled = np.all(
            [dag for dag in dags if find_unshielded_colliders(dag) == find_unshielded_colliders(adjacency)], axis=0
        )
        cpdag = build_graph(adjacency).cpdag()
        assert (cpdag.adjacency() == compelled).all()
        assert Graph.from_marks(find_dag_extension(cpdag.marks(), rng), cpdag.nodes).cpdag() == cpdag


def test_d_separation_matches_networkx():
    rng = np.random.default_rng(1)
    for _ in range(500):
        adjacency = sample_dag(rng)
        a, b, *given = rng.permutation(len(adjacency))[: rng.integers(2, len(adjacency) + 1)].tolist()
        assert DirectedGraph(adjacency).is_d_separated(a, b, given) == nx.is_d_separator(
            nx.DiGraph(adjacency), a, b, set(given)
        )


def test_strict_and_class_shd_agree_with_gadjid():
    def to_gadjid_matrix(graph):
        return (graph.adjacency() + 2 * graph.adjacency("undirected")).astype(np.int8)

    rng = np.random.default_rng(2)
    for _ in range(200):
        first, second = (build_graph(sample_dag(rng, 7, 7)) for _ in range(2))
        scores = propter.evaluate(first, second)
        assert scores.shd == scores.strict_shd == gadjid.shd(to_gadjid_matrix(first), to_gadjid_matrix(second))[1]
        assert scores.class_shd == gadjid.shd(to_gadjid_matrix(first.cpdag()), to_gadjid_matrix(second.cpdag()))[1]
        assert (
            propter.evaluate(first.cpdag(), second).strict_shd
            == gadjid.shd(to_gadjid_matrix(first.cpdag()), to_gadjid_matrix(second))[1]
        )


def test_undirected_edge_scores_half():
    truth = Graph([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")])
    scores = propter.evaluate(Graph([("a", "b"), ("b", "c", "undirected"), ("d", "c"), ("a", "e")]), truth)
    assert (scores.tp, scores.shd, scores.strict_shd, scores.empty_shd) == (1.5, 3.5, 4, 4)
    assert (scores.precision, scores.recall, scores.accuracy) == (0.375, 0.375, 21 / 25)
    assert (scores.matrix.tp, scores.matrix.precision, scores.adjacency.tp, scores.arrowhead.tp) == (2, 0.4, 3, 1)


@pytest.mark.parametrize(
    ("estimated_name", "true_name", "expected"),
    [("dose", "DOSE", "'dose'"), ("dose ", "dose", "'dose '"), ("cafe\u0301", "caf\u00e9", r"'cafe\u0301'")],
)
def test_evaluate_rejects_inconsistent_spelling(estimated_name, true_name, expected):
    with pytest.raises(InputError, match="Spell them alike") as error:
        propter.evaluate(Graph([(estimated_name, "y")]), Graph([(true_name, "y")]))
    assert f"the estimate has {expected}" in str(error.value)


def test_true_graph_may_have_names_differing_only_in_case():
    assert propter.evaluate(Graph([("t", "y")]), Graph([("t", "y"), ("T", "y")])).shd == 1


def test_two_cycle_counts_as_two_edges():
    truth = Graph([("a", "b"), ("b", "a")])
    assert [propter.evaluate(Graph(edges, "ab"), truth).shd for edges in ([], [("a", "b")], truth.edges)] == [2, 1, 0]
    assert Graph.from_marks(truth.marks(), truth.nodes) == truth


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"required": [("x1", "x2")], "forbidden": [("x1", "x2")]}, "both requires and rules out"),
        ({"required": [("x2", "x3"), ("x3", "x1")], "tiers": [["x1"], ["x2"]]}, "earlier tier"),
        ({"tiers": [["x1"], ["x1"]]}, "two tiers"),
        ({"required": [("x1", "x2"), ("x2", "x1")]}, "cycle"),
        ({"forbidden": [("x1", "xx2")]}, "Did you mean 'x2'"),
        ({"required": ("x1", "x2")}, "pairs"),
    ],
)
def test_invalid_knowledge_is_rejected(arguments, message):
    with pytest.raises(InputError, match=message):
        propter.discover(propter.simulate(3, 50).data, "pc", knowledge=Knowledge(**arguments))


def test_notes_report_conflicts_between_knowledge_and_data():
    data = propter.simulate(graph=Graph([("a", "c"), ("b", "c"), ("c", "d")], "abcde"), rows=2000).data
    knowledge = Knowledge(required=[("e", "a")], non_adjacent=[("c", "d")], forbidden=[("b", "c")])
    notes = " ".join(propter.discover(data, "pc", knowledge=knowledge).notes)
    assert "no sign of the required edge 'e' -> 'a'" in notes
    assert "rules that edge out" in notes
    assert "directs 'c' -> 'b', but the data suggests the reverse" in notes
