import itertools
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
lazy from causallearn.graph.Edge import Edge
lazy from causallearn.graph.Endpoint import Endpoint
lazy from causallearn.graph.GeneralGraph import GeneralGraph
lazy from causallearn.graph.GraphNode import GraphNode

import propter
from propter import Graph, InputError, Knowledge
from propter.graph.edges import END_MARKS
from propter.graph.formats.bif import DiscreteNode, format_bif
from tests.helpers import SHARED, needs_shared

SPECIAL_NAMES = ["=1+1", "a b", 'q"uo\\te', "<b>&amp;", "é中", "'-x", "a,b;c"]


def build_graph_of_all_kinds(labels):
    edges = [(labels[k], labels[k + 1], kind) for k, kind in enumerate(END_MARKS)]
    return Graph([*edges, (labels[1], labels[0])], [*labels, "alone"])


@pytest.mark.parametrize("file_format", ["csv", "matrix", "dagitty", "tetrad"])
def test_write_read_round_trip(file_format, tmp_path):
    graph = build_graph_of_all_kinds("abcdefg" if file_format == "tetrad" else SPECIAL_NAMES)
    graph.write(tmp_path / "graph", file_format)
    assert Graph.read(tmp_path / "graph") == graph


def test_exports_preserve_or_reject_each_edge_kind(tmp_path):
    graph = build_graph_of_all_kinds(SPECIAL_NAMES)
    graph.write(tmp_path / "graph.graphml")
    assert Graph.from_networkx(nx.read_graphml(tmp_path / "graph.graphml")) == graph
    assert Graph.from_matrix(graph.to_matrix()) == graph
    assert not nx.is_directed_acyclic_graph(Graph([("a", "b", "undirected")]).to_networkx())
    with pytest.raises(InputError, match="undirected edge"):
        graph.write(tmp_path / "graph.gml")
    dag = Graph(itertools.pairwise(SPECIAL_NAMES))
    dag.write(tmp_path / "graph.gml")
    assert Graph.from_networkx(nx.read_gml(tmp_path / "graph.gml")) == dag


def test_graphml_preserves_newlines_and_rejects_control_characters(tmp_path):
    graph = Graph([("a\u2028b", "c\nd")])
    graph.write(tmp_path / "g.graphml")
    assert Graph.from_networkx(nx.read_graphml(tmp_path / "g.graphml")) == graph
    with pytest.raises(InputError, match="control character"):
        Graph([("a\x01", "b")]).write(tmp_path / "bad.graphml")


def test_dagitty_parses_chains_and_subgraphs(tmp_path):
    (tmp_path / "g").write_text('dag { bb="0,0,1,1" a [exposure] a -> b <- c; b -> {d e} }')
    assert Graph.read(tmp_path / "g") == Graph([("a", "b"), ("c", "b"), ("b", "d"), ("b", "e")])


@needs_shared
def test_public_sample_files_are_parsed(tmp_path):
    formats = SHARED / "formats"
    patterns = ["dagitty/*", "**/*graph*.txt", "**/benchmark_returned_results/*", "**/*CPDAG.txt"]
    for path in {path for pattern in patterns for path in formats.glob(pattern)}:
        graph = Graph.read(path)
        assert graph.edges
        for file_format in ("csv", "tetrad", "dagitty"):
            graph.write(tmp_path / "graph", file_format)
            assert Graph.read(tmp_path / "graph") == graph
    assert all(Knowledge.read(path).names for path in formats.glob("tetrad/*knowledge.txt"))
    assert all(propter.discover(path).graph.edges for path in formats.glob("tetrad/*cov.txt"))


def test_toml_and_tetrad_knowledge_are_equivalent(tmp_path):
    (tmp_path / "k.toml").write_text(
        'required = [["a", "c"]]\nforbidden = [["a", "b"], ["b", "a"]]\ntiers = [["a", "b"], ["c"]]'
    )
    (tmp_path / "k.txt").write_text("/knowledge\naddtemporal\n1* a b\n2 c\nforbiddirect\nrequiredirect\na c")
    expected = Knowledge([("a", "c")], [("a", "b"), ("b", "a")], [["a", "b"], ["c"]])
    assert Knowledge.read(tmp_path / "k.toml") == Knowledge.read(tmp_path / "k.txt") == expected


def read_from_text(text, tmp_path, reader=Graph.read, **options):
    (tmp_path / "file").write_text(text, "utf-8")
    return reader(tmp_path / "file", **options)


def test_causal_learn_output_is_parsed(tmp_path):
    names = ["a", "b c", "d", "e", "Age:"]
    nodes = dict(zip(names, map(GraphNode, names), strict=True))
    peer_graph = GeneralGraph(list(nodes.values()))
    tail, arrow, circle = Endpoint.TAIL, Endpoint.ARROW, Endpoint.CIRCLE
    ends = {"directed": (tail, arrow), "undirected": (tail, tail), "bidirected": (arrow, arrow)}
    ends |= {"circle-arrow": (circle, arrow), "circle-circle": (circle, circle)}
    edges = [("d", "b c", "directed"), ("a", "d", "undirected"), ("a", "e", "circle-arrow")]
    edges += [("e", "Age:", "circle-circle"), ("a", "Age:", "directed"), ("a", "Age:", "bidirected")]
    for a, b, kind in edges:
        peer_graph.add_edge(Edge(nodes[a], nodes[b], *ends[kind]))
    matrix = pd.DataFrame(peer_graph.graph, names, names)
    assert Graph.from_matrix(matrix) == Graph(edges)
    for text in (str(peer_graph), matrix.to_csv(), matrix.to_csv(index=False), matrix.astype(float).to_csv(sep="\t")):
        assert read_from_text(text, tmp_path) == Graph(edges)


@pytest.mark.parametrize(
    ("text", "edges"),
    [
        ('"a" "b" "c"\n"a" 0 2 0\n"b" 3 0 1\n"c" 0 1 0\n', [("a", "b"), ("b", "c", "circle-circle")]),
        ("Weights\n,a,b,c\na,0,-1,0\nb,0,0,2\nc,0,0,0\n", [("a", "b"), ("b", "c")]),
        (",a,b\na,0,1\nb,1,0\n", [("a", "b"), ("b", "a")]),
        (",cause,effect\ncause,0,1\neffect,0,0\n", [("cause", "effect")]),
        ("from,to\n1,2\n2,3\n", [("1", "2"), ("2", "3")]),
        ("from,type,to\na,<--,b\nb,---,c\n", [("b", "a"), ("b", "c", "undirected")]),
        ("```\nfrom,to\na,b c\nb\u00a0c,d\n```\n", [("a", "b c"), ("b c", "d")]),
        (
            "Graph Nodes:\na;(b);Age:\n\nGraph Edges:\na --> Age:\n2. b <-o a dd [no edge]:0.1;\n3. b ... Age:\n\n"
            "Graph Attributes:\nScore: 1\n\nAmbiguous triples (i.e. list of triples):\n<a, b, Age:>\n",
            [("a", "Age:"), ("a", "b", "circle-arrow")],
        ),
        ("dag { {a -> b} -> c }", [("a", "b"), ("a", "c"), ("b", "c")]),
        ("DAG g { c <- {a {b [latent]}} }", [("a", "c"), ("b", "c")]),
        ('dag { graph [bb="0,0,1,1"] "a\\b" -> "q\\"" }', [("a\\b", 'q"')]),
        ("a -> b <-> c", [("a", "b"), ("b", "c", "bidirected")]),
    ],
)
def test_third_party_graph_syntax_is_parsed(text, edges, tmp_path):
    assert read_from_text(text, tmp_path) == Graph(edges)


@pytest.mark.parametrize(
    ("file_format", "name"), [("dagitty", "graph"), ("dagitty", "node"), ("dagitty", "a\\"), ("tetrad", "(a)")]
)
def test_unrepresentable_node_name_is_rejected(file_format, name, tmp_path):
    with pytest.raises(InputError, match="CSV"):
        Graph([(name, "b")]).write(tmp_path / "graph", file_format)


def test_dot_ids_are_names_and_only_directed_edges_are_single_arcs(tmp_path):
    graph = build_graph_of_all_kinds(SPECIAL_NAMES)
    graph.write(tmp_path / "graph.dot")
    network = nx.nx_agraph.read_dot(tmp_path / "graph.dot")
    assert list(network.nodes) == list(graph.nodes)
    assert sorted(network.edges()) == sorted(graph.to_networkx().edges())
    with pytest.raises(InputError, match="CSV"):
        Graph([("a\\", "b")]).write(tmp_path / "graph.dot")


@pytest.mark.parametrize("text", ["b,a,\n1,0,a\n0,0,b\n", ",a,b,remarks\na,0,1,checked\nb,0,0,\n"])
def test_matrix_with_moved_labels_or_remarks_is_read(text, tmp_path):
    (tmp_path / "graph.csv").write_text(text)
    assert [tuple(edge) for edge in Graph.read(tmp_path / "graph.csv").edges] == [("a", "b", "directed")]


def test_dot_of_dag_round_trips(tmp_path):
    graph = Graph([("dose", "DOSE"), ("DOSE", "blood pressure")], ["dose", "DOSE", "blood pressure", "node"])
    graph.write(tmp_path / "graph.dot")
    assert Graph.read(tmp_path / "graph.dot") == graph


def test_bif_identifiers_differ_in_lowercase():
    nodes = [DiscreteNode(name, ["a", "A"], [], np.array([[0.5, 0.5]])) for name in ("dose", "DOSE", "dose_")]
    text = format_bif(nodes)
    assert re.findall(r"variable (\S+)", text) == ["dose", "DOSE_", "dose__"]


def test_dot_with_labels_is_rejected(tmp_path):
    build_graph_of_all_kinds("abcdefg").write(tmp_path / "graph.dot")
    with pytest.raises(InputError, match="DOT"):
        Graph.read(tmp_path / "graph.dot")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "addtemporal\n0- a\n1 b\n2 x*",
            {"tiers": [["a"], ["b"], ["x1", "x2"]], "forbidden": [("a", "x1"), ("a", "x2")]},
        ),
        ("addtemporal\n1 x1\n2 x*\n3", {"tiers": [["x1"], ["x2"]]}),
        ("addtemporal\n1* a b\nrequiredirect\na b", {"forbidden": [("b", "a")], "required": [("a", "b")]}),
        (
            "forbiddengroup\na b\nx1\nrequiredgroup\nx2\na",
            {"forbidden": [("a", "x1"), ("b", "x1")], "required": [("x2", "a")]},
        ),
        ("// Ours\n/knowledge\nforbiddirect\nx* x*", {"forbidden": [("x1", "x2"), ("x2", "x1")]}),
        ("/knowledge\ntierstructure days\n0 a\n1 two.words", {"forbidden": [("two words", "a")]}),
        ('/knowledge comma\naddtemporal\n0 two words, a\n1 "b"', {"tiers": [["two words", "a"], ["b"]]}),
    ],
)
def test_tetrad_knowledge_is_parsed(text, expected, tmp_path):
    assert read_from_text(text, tmp_path, Knowledge.read, columns=["a", "b", "x1", "x2", "two words"]) == Knowledge(
        **expected
    )


@pytest.mark.parametrize(("columns", "message"), [(None, "columns="), (["a", "b"], "matches no column")])
def test_wildcard_requires_matching_columns(columns, message, tmp_path):
    with pytest.raises(InputError, match=f"line 3 .*{message}"):
        read_from_text("/knowledge\nforbiddirect\na x*", tmp_path, Knowledge.read, columns=columns)


def test_data_table_is_rejected(tmp_path):
    with pytest.raises(InputError, match="not a graph"):
        read_from_text("a,b\n1,2\n3,4\n0,5\n6,0\n", tmp_path)


@pytest.mark.parametrize(
    ("column", "row"), [("caf\u00e9", "cafe\u0301"), ("cafe\u0301", "caf\u00e9"), ("a b", "a\u00a0b")]
)
def test_visually_identical_labels_are_one_node(column, row, tmp_path):
    matrix = pd.DataFrame([[0, 0], [0, 1]], ["sleep", row], [column, "sleep"])
    assert read_from_text(matrix.to_csv(), tmp_path) == Graph.from_matrix(matrix) == Graph([(column, "sleep")])
    both = Graph([(column, row)])
    assert Graph.from_matrix(both.to_matrix()) == both


@pytest.mark.parametrize(("text", "label"), [(",A,B\na,0,1\nb,0,0\n", "a"), (",a,b\na,0,1\nc,0,0\n", "c")])
def test_error_names_unmatched_row_label(text, label, tmp_path):
    with pytest.raises(InputError, match=f"a row '{label}' but no such column"):
        read_from_text(text, tmp_path)
