import numpy as np
import pytest

import propter
from propter import Graph, Knowledge
from propter.methods.enes.method import Enes
from propter.methods.enes.prediction import EdgePrediction
from tests.methods.helpers import get_diagnostic_codes


def test_confounded_pair_gets_bidirected_edge_with_probability(tmp_path):
    truth = Graph(["ax", "by", "hx", "hy"])
    results = [
        propter.discover(propter.simulate(graph=truth, rows=3000, noise="uniform", seed=seed).data.drop(columns="h"))
        for seed in range(4)
    ]
    correct_results = [result for result in results if result.graph == Graph(["ax", "by", ("x", "y", "bidirected")])]
    assert len(correct_results) >= 3
    edges = propter.load(correct_results[0].save(tmp_path)).edges
    assert edges.probability[edges.kind == "bidirected"].item() > 0.5


def test_latent_factor_yields_one_diagnostic_and_no_pairwise_edges():
    rng = np.random.default_rng(0)
    values = rng.normal(size=1500) * rng.uniform(0.6, 1, (12, 1)) + rng.uniform(-1.5, 1.5, (12, 1500))
    values[1] += values[0]
    result = propter.discover(values.T)
    (diagnostic,) = (diagnostic for diagnostic in result.diagnostics if diagnostic.code == "enes_latent_factor")
    assert set(diagnostic.columns) == set(result.graph.nodes)
    assert diagnostic.values["probability"] >= 0.5
    false_edges = [edge for edge in result.graph.edges if set(edge[:2]) != {"X1", "X2"}]
    assert len(false_edges) == len(result.graph.edges) - 1 <= 3  # The factor alone correlates all 66 pairs.
    assert "enes_latent_factor" not in get_diagnostic_codes(propter.discover(propter.simulate(12).data))


@pytest.mark.parametrize(
    ("adjacency", "confounder", "knowledge", "expected"),
    [
        (0.2, 0.9, {}, [("a", "b", "bidirected")]),
        (0.6, 0.0, {}, [("a", "b", "undirected")]),
        (0.4, 0.5, {}, [("a", "b", "undirected")]),
        (0.3, 0.3, {}, []),
        (0.2, 0.9, {"randomized": ["b"]}, [("b", "a", "directed")]),
        (0.6, 0.1, {"fixed": ["a", "b"]}, [("a", "b", "bidirected")]),
        (0.6, 0.9, {"non_adjacent": [("a", "b")]}, []),
    ],
)
def test_probable_dependence_gets_edge_kind_that_constraints_allow(
    adjacency, confounder, knowledge, expected, monkeypatch
):
    pair = ~np.eye(2, dtype=bool)
    zeros = 0.0 * pair
    prediction = EdgePrediction(pair, adjacency * pair, zeros, confounder * pair, 0, None, zeros, 0 * pair, [])
    monkeypatch.setattr(Enes, "_predict_edges", lambda *_: prediction)
    data = dict(zip("ab", np.random.default_rng(0).normal(size=(2, 50)), strict=True))
    result = propter.discover(data, "enes", knowledge=Knowledge(**knowledge))
    assert result.graph == Graph(expected, "ab")
    assert (result.edges.probability > 1 / 3).all()


def test_independent_column_gets_no_edge_beside_strong_dependence():
    rng = np.random.default_rng(0)
    dose = rng.permutation(np.tile([0, 1, 10, 100, 1000], 40))
    table = np.column_stack([dose, 3 * (dose == 1000) + rng.normal(size=200), rng.normal(size=200)])
    assert [set(edge[:2]) for edge in propter.discover(table).graph.edges] == [{"X1", "X2"}]


def test_three_node_chain_rarely_gets_transitive_edge():
    tables = (propter.simulate(graph=Graph(["ab", "bc"]), seed=seed).data for seed in range(10))
    assert sum(len(propter.discover(table).edges) == 2 for table in tables) >= 9


def test_pair_separated_by_categorical_cause_is_not_confounded():
    for seed in range(6):
        rng = np.random.default_rng(seed)
        region = rng.integers(3, size=1000)
        x, y = np.array([[0, 2, 4], [3, 0, 1.5]])[:, region] + rng.normal(size=(2, 1000))
        result = propter.discover({"region": np.array(["east", "north", "west"])[region], "x": x, "y": y})
        assert {frozenset(edge[:2]) for edge in result.graph.edges} == {frozenset(("region", name)) for name in "xy"}
