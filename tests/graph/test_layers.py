import numpy as np
import pytest

import propter
from propter import Graph, InputError
from propter.graph.nodes import Node
from propter.graph.types import GraphType

BOW_GRAPH = Graph([("z", "a"), ("a", "b"), ("a", "b", "bidirected")])


def test_pair_keeps_directed_and_bidirected_edges():
    layers = BOW_GRAPH.layers()
    assert np.argwhere(layers.directed).tolist() == [[0, 1], [1, 2]]
    assert np.argwhere(layers.confounded).tolist() == [[1, 2], [2, 1]]
    assert propter.evaluate(BOW_GRAPH, BOW_GRAPH).pattern_shd == 0
    with pytest.raises(InputError, match="both edges between 'a' and 'b'"):
        BOW_GRAPH.marks()


def test_latent_confounder_d_connects_through_collider():
    assert not GraphType.PDAG.build_separation_graph(BOW_GRAPH.layers()).is_d_separated(0, 2, {1})
    assert GraphType.PDAG.build_separation_graph(Graph(["za", "ab"]).layers()).is_d_separated(0, 2, {1})


@pytest.mark.parametrize(
    ("edges", "expected"),
    [(BOW_GRAPH.edges, "pdag"), (["ab", "ba"], "cyclic"), ([("a", "b", "circle-arrow")], "pag")],
)
def test_inferred_graph_type_is_most_restrictive(edges, expected):
    assert GraphType.from_graph(Graph(edges)) == expected
    assert GraphType(expected).allows_graph(Graph(edges))
    assert GraphType.PDAG.allows_graph(Graph(edges)) == (expected == "pdag")


def test_lagged_names_round_trip_and_summarize():
    assert all(Node.parse(node.name) == node for node in (Node("x"), Node("a[t-1]", 12), Node("[t-1]")))
    lagged = Graph([("x[t-1]", "x"), ("x[t-2]", "y"), ("x", "y", "undirected"), ("y[t-2]", "x[t-1]")])
    assert lagged.summary() == Graph([("x", "y")])
