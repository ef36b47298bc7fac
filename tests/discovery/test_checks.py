import pytest

import propter
from propter import Graph

CONFOUNDED = Graph(["za", "zb", "am", "mb"])


def test_check_rejects_independence_only_for_missing_edge():
    data = propter.simulate(graph=CONFOUNDED, rows=3000).data
    assert propter.discover(data, "boss").check().empty
    misspecified = propter.discover(data, "pc", test=propter.oracle(Graph(["za", "am", "mb"])))
    assert {frozenset(pair) for pair in misspecified.check()[["a", "b"]].to_numpy()} >= {frozenset("zb")}


def test_best_experiment_selects_hub_node():
    result = propter.discover(propter.simulate(graph=Graph(["ha", "hb", "hc", "xy"]), rows=3000).data, "boss")
    assert result.best_experiment() == ("h", 3, 4)


@pytest.mark.parametrize(
    ("edges", "blanket"),
    [
        (["pa", "qp", "ac", "sc", "cd", "rs"], "pcs"),
        ([("a", "b", "undirected"), ("b", "c", "undirected")], "b"),
        ([("a", "b", "bidirected"), "pb", "bc"], "bp"),
        (["ua", "ub", "pb", "bc"], "bp"),
    ],
)
def test_markov_blanket_follows_collider_paths(edges, blanket):
    data = propter.simulate(graph=Graph(["ab", "cd", "pq", "rs"]), rows=50).data
    assert sorted(propter.fit(data, Graph(edges)).markov_blanket("a")) == sorted(blanket)
