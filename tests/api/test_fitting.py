import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import propter
from propter import Diagnostic, Graph, InputError

GRAPH = Graph([("price", "sales"), ("season", "price"), ("season", "sales")])
DATA = propter.simulate(graph=GRAPH, rows=500).data


def test_fitted_graph_keeps_every_node_and_round_trips(tmp_path):
    DATA.assign(copy=DATA.price, flat=1, note="x").to_csv(tmp_path / "t.csv", index=False)
    graph = Graph([*GRAPH.edges, ("price", "copy"), ("flat", "sales"), ("mood", "sales")])
    result = propter.fit(tmp_path / "t.csv", graph)
    assert result.graph == graph
    assert result.diagnostics == [
        Diagnostic("graph_nodes_unobserved", ("mood",)),
        Diagnostic("columns_not_in_graph", ("note",)),
    ]
    assert [re.findall("'(.*?)'", note) for note in result.notes] == [["mood"], ["note"]]
    assert result.effect("price", "copy").estimate == pytest.approx(1)
    loaded = propter.load(result.save(tmp_path / "out", outcome="sales"))
    assert loaded == result
    assert str(loaded.effect("price", "sales")) == str(result.effect("price", "sales"))


@pytest.mark.parametrize(
    ("graph", "options", "message"),
    [
        (Graph([("Season", "price"), ("price", "sales")]), {}, "Spell them alike"),
        (Graph(["xy"]), {}, "No node of the graph"),
        (GRAPH, {"randomized": ["price"]}, "has no cause"),
        (GRAPH, {"grop": "season"}, "Did you mean 'group'"),
    ],
)
def test_invalid_graph_or_option_raises(graph, options, message):
    with pytest.raises(InputError, match=message):
        propter.fit(DATA, graph, **options)


def test_networkx_export_keeps_attributes_and_undirected_edges():
    result = propter.discover(propter.simulate(graph=Graph(["ab"]), rows=500).data, "pc", resamples=4, n_jobs=1)
    network, edge = result.graph.to_networkx(), result.edges.iloc[0]
    assert network.edges[edge.source, edge.target] == edge[["kind", "probability", "weight"]].to_dict()
    assert not nx.is_directed_acyclic_graph(network)
    assert Graph.from_networkx(result.to_networkx()) == result.graph


def test_bif_contains_fitted_conditional_probabilities():
    rng, probabilities = np.random.default_rng(0), np.array([[0.1, 0.3], [0.2, 0.9], [0.8, 0.5]])
    a, b = rng.integers(3, size=6000), rng.integers(2, size=6000)
    data = pd.DataFrame(
        {"a": np.array(["<5", ">5", "a b"])[a], "b": b, "y": 1 * (rng.random(6000) < probabilities[a, b])}
    )
    text = propter.fit(data, Graph(["ay", "by"])).to_bif()
    assert "type discrete [ 3 ] { lt5, gt5, a_b };" in text
    rows = re.findall(r"\((\w+), (\d)\) [\d.]+, ([\d.]+);", text)
    assert [row[:2] for row in rows[:3]] == [("lt5", "0"), ("lt5", "1"), ("gt5", "0")]
    assert [float(row[2]) for row in rows] == pytest.approx(probabilities.ravel(), abs=0.04)
    with pytest.raises(InputError, match="a few levels"):
        propter.fit(DATA, GRAPH).to_bif()
