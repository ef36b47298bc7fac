"""Edge kinds, and the plain edge list that file formats read and write."""

from collections.abc import Sequence
from typing import NamedTuple

from propter.core.arrays import Ints
from propter.graph.marks import ARROW, CIRCLE, TAIL, TWO_CYCLE, find_nonzero_indices

# Each kind of edge, with the marks at its source and its target.
END_MARKS = {
    "directed": (TAIL, ARROW),
    "undirected": (TAIL, TAIL),
    "bidirected": (ARROW, ARROW),
    "circle-arrow": (CIRCLE, ARROW),
    "circle-circle": (CIRCLE, CIRCLE),
    "circle-tail": (CIRCLE, TAIL),
}
SYMMETRIC_KINDS = frozenset(kind for kind, (first, second) in END_MARKS.items() if first == second)
_KIND_BY_END_MARKS = {ends: kind for kind, ends in END_MARKS.items()} | {(TWO_CYCLE, TWO_CYCLE): "directed"}


class Edge(NamedTuple):
    source: str
    target: str
    kind: str = "directed"


class EdgeList(NamedTuple):
    """The arguments of `Graph`, not yet validated. File formats use this type, so they need not import `Graph`."""

    edges: Sequence[Edge]
    nodes: Sequence[str]


def convert_marks_to_edges(marks: Ints, nodes: Sequence[str]) -> list[Edge]:
    sources, targets = find_nonzero_indices(marks)
    end_marks = zip(marks[targets, sources].tolist(), marks[sources, targets].tolist(), strict=True)
    indexed_edges = zip(sources.tolist(), targets.tolist(), map(_KIND_BY_END_MARKS.get, end_marks), strict=True)
    return [Edge(nodes[a], nodes[b], kind) for a, b, kind in indexed_edges if kind]
