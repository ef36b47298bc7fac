"""The public graph type: immutable, with named nodes."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from os import PathLike
from typing import Any, Self

import numpy as np
lazy import networkx as nx
lazy import pandas as pd

from propter.core.arrays import Bools, Ints
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.files import FilePath, read_text
from propter.core.formatting import format_names
from propter.graph.edges import END_MARKS, SYMMETRIC_KINDS, Edge, EdgeList, convert_marks_to_edges
from propter.graph.layers import EdgeLayers
from propter.graph.marks import ARROW, convert_adjacency_to_marks
from propter.graph.nodes import Node
from propter.graph.traversal import find_cycle
lazy from propter.graph.equivalence import compute_equivalence_class
lazy from propter.graph.formats import parse_graph, write_graph
lazy from propter.graph.formats.networks import from_networkx, to_networkx
lazy from propter.graph.formats.tables import from_matrix, to_matrix


class Graph:
    """Named nodes and the edges between them: a DAG, a cyclic graph, a CPDAG or a PAG.

    A two-cycle is two directed edges. A pair may have a bidirected edge in addition to another. Graphs are equal
    when they have the same nodes and edges, in any order.

    Args:
        edges: each as (source, target), or (source, target, kind). The kind is "directed", "undirected",
            "bidirected", "circle-arrow", "circle-circle" or "circle-tail".
        nodes: in order. By default, those that the edges name. `x[t-1]` is the variable x one step earlier.

    Example:
        >>> Graph([("rain", "wet"), ("wet", "slip", "undirected")]).nodes
        ('rain', 'wet', 'slip')
    """

    def __init__(self, edges: Iterable[Sequence[str]] = (), nodes: Iterable[str] | None = None) -> None:
        input_edges = [Edge(*map(str, edge)) for edge in edges]
        if nodes is None:
            nodes = dict.fromkeys(name for edge in input_edges for name in edge[:2])
        self._nodes = tuple(map(str, nodes))
        self._index_by_name = {name: i for i, name in enumerate(self._nodes)}
        if len(self._index_by_name) < len(self._nodes):
            duplicates = {name for i, name in enumerate(self._nodes) if self._index_by_name[name] != i}
            raise InputError(f"nodes= must name each node once, but repeats {format_names(sorted(duplicates))}.")
        edge_keys = sorted({self._compute_sort_key(edge) for edge in input_edges})
        self._edges = tuple(Edge(self._nodes[a], self._nodes[b], kind) for a, b, kind in edge_keys)
        self._edge_attributes: Mapping[str, Sequence[float]] = {}

    def with_numbers(self, numbers: Mapping[str, Sequence[float]]) -> Self:
        """Return a copy with numeric edge attributes, each in the order of `edges`, for `to_networkx` to export."""
        graph = copy(self)
        graph._edge_attributes = numbers
        return graph

    def _compute_sort_key(self, edge: Edge) -> tuple[int, int, str]:
        if edge.kind not in END_MARKS:
            raise create_unknown_name_error("kind of edge", edge.kind, END_MARKS)
        a, b = self.index(edge.source), self.index(edge.target)
        if a == b:
            raise InputError(f"A graph may have no self-loop, but edges= has an edge from {edge.source!r} to itself.")
        return (b, a, edge.kind) if b < a and edge.kind in SYMMETRIC_KINDS else (a, b, edge.kind)

    @classmethod
    def from_marks(cls, marks: Ints, nodes: Sequence[str], order: Sequence[str] | None = None) -> Self:
        return cls(convert_marks_to_edges(marks, nodes), order or nodes)

    @property
    def nodes(self) -> tuple[str, ...]:
        return self._nodes

    @property
    def edges(self) -> tuple[Edge, ...]:
        return self._edges

    @property
    def edge_list(self) -> EdgeList:
        return EdgeList(self._edges, self._nodes)

    def index(self, node: str) -> int:
        if node not in self._index_by_name:
            raise create_unknown_name_error("node", node, self._nodes)
        return self._index_by_name[node]

    def parents(self, node: str) -> list[str]:
        self.index(node)
        return [a for a, b, kind in self._edges if b == node and kind == "directed"]

    def children(self, node: str) -> list[str]:
        self.index(node)
        return [b for a, b, kind in self._edges if a == node and kind == "directed"]

    @property
    def is_acyclic(self) -> bool:
        """Whether the directed edges form no cycle."""
        return not find_cycle(edge[:2] for edge in self._edges if edge.kind == "directed")

    @property
    def is_dag(self) -> bool:
        return all(edge.kind == "directed" for edge in self._edges) and self.is_acyclic

    @property
    def is_pdag(self) -> bool:
        """Whether the graph is acyclic, with directed and undirected edges only."""
        return all(edge.kind in ("directed", "undirected") for edge in self._edges) and self.is_acyclic

    def adjacency(self, kind: str = "directed") -> Bools:
        """Return the adjacency matrix of the edges of `kind`, from row to column, in the order of `nodes`."""
        matrix = np.zeros((len(self._nodes),) * 2, np.bool_)
        for edge in self._edges:
            if edge.kind == kind:
                matrix[self._index_by_name[edge.source], self._index_by_name[edge.target]] = True
        return matrix | matrix.T if kind in SYMMETRIC_KINDS else matrix

    def layers(self) -> EdgeLayers:
        """Return the graph as arrays, in the order of `nodes`."""
        marks = convert_adjacency_to_marks(self.adjacency())
        for source, target, kind in self._edges:
            if kind not in ("directed", "bidirected"):
                a, b = self._index_by_name[source], self._index_by_name[target]
                if marks[a, b]:
                    raise InputError(f"The edges between {source!r} and {target!r} contradict each other.")
                marks[b, a], marks[a, b] = END_MARKS[kind]
        return EdgeLayers(marks, self.adjacency("bidirected"))

    def marks(self) -> Ints:
        """Return the matrix of edge marks, which holds at most one edge per pair. See `propter.graph.marks`."""
        layers = self.layers()
        for a, b in np.argwhere(layers.confounded & (layers.marks != 0)):
            raise InputError(
                f"marks() cannot hold both edges between {self._nodes[a]!r} and {self._nodes[b]!r}. Use layers()."
            )
        return np.where(layers.confounded, np.int8(ARROW), layers.marks)

    def summary(self) -> Self:
        """Return the summary graph, in which one variable causes another if it does so at any lag."""
        nodes = {name: Node.parse(name) for name in self._nodes}
        edges = {
            Edge(nodes[a].variable, nodes[b].variable, kind)
            for a, b, kind in self._edges
            if nodes[a].variable != nodes[b].variable and not (nodes[a].lag and nodes[b].lag)
        }
        directed_pairs = {frozenset(edge[:2]) for edge in edges if edge.kind == "directed"}
        summary_edges = [edge for edge in edges if edge.kind == "directed" or frozenset(edge[:2]) not in directed_pairs]
        return type(self)(summary_edges, dict.fromkeys(node.variable for node in nodes.values()))

    def cpdag(self) -> Self:
        """Return the Markov equivalence class: an edge stays directed only if conditional independences orient it."""
        if not self.is_pdag:
            raise InputError("Only an acyclic graph of directed and undirected edges has a CPDAG.")
        return self.from_marks(compute_equivalence_class(self.marks()).marks, self._nodes)

    @staticmethod
    def read(path: FilePath) -> Graph:
        """Read an edge list, a labelled matrix, or Tetrad or dagitty text."""
        text = read_text(path)
        try:
            return Graph(*parse_graph(text))
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def write(self, path: FilePath, format: str | None = None) -> None:
        """Write csv, matrix, tetrad, dagitty, dot, graphml or gml. The default follows the suffix."""
        write_graph(self.edge_list, path, format)

    @staticmethod
    def from_matrix(matrix: pd.DataFrame) -> Graph:
        """Return the graph of a labelled adjacency matrix in which the row causes the column. See `to_matrix`."""
        return Graph(*from_matrix(matrix))

    def to_matrix(self) -> pd.DataFrame:
        """Return the adjacency matrix: 1 where the row causes the column, and the kind's name for any other edge."""
        return to_matrix(self.edge_list)

    @staticmethod
    def from_networkx(graph: nx.Graph[Any]) -> Graph:
        return Graph(*from_networkx(graph))

    def to_networkx(self) -> nx.DiGraph[str]:
        """Return a NetworkX graph whose arcs have a `kind`, and a `probability` and `weight` if a result gives them.

        An edge that is not directed becomes two opposite arcs, so that it cannot be mistaken for an edge of a DAG.
        """
        return to_networkx(self.edge_list, self._edge_attributes)

    def _compute_canonical_form(self) -> tuple[frozenset[str], frozenset[tuple[str, ...]]]:
        edges = ((*(sorted((a, b)) if kind in SYMMETRIC_KINDS else (a, b)), kind) for a, b, kind in self._edges)
        return frozenset(self._nodes), frozenset(edges)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Graph) and self._compute_canonical_form() == other._compute_canonical_form()

    def __hash__(self) -> int:
        return hash(self._compute_canonical_form())

    def __repr__(self) -> str:
        return f"<Graph of {len(self._nodes)} nodes and {len(self._edges)} edges>"


def load_graph(source: Graph | FilePath) -> Graph:
    """Return `source` if it is a `Graph`, and otherwise the graph in the file at that path."""
    if not isinstance(source, Graph | str | PathLike):
        raise InputError(f"A graph must be a propter.Graph or a file's path, not {type(source).__name__}.")
    return source if isinstance(source, Graph) else Graph.read(source)
