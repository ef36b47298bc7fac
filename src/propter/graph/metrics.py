"""Metrics that compare an estimated graph with the true one. docs/results.md defines each."""

from collections import defaultdict
from collections.abc import Set
from dataclasses import dataclass
from typing import Self

import numpy as np

from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.graph.edges import END_MARKS, SYMMETRIC_KINDS, Edge
from propter.graph.equivalence import reduce_to_pattern
from propter.graph.graph import Graph
from propter.graph.marks import ARROW, TAIL
from propter.graph.nodes import Node, normalize_name
from propter.graph.pdag import Pdag

Arc = tuple[str, str]


@dataclass(frozen=True)
class DetectionScores:
    """The number of true positives, `tp`, and the scores that follow from it."""

    tp: float
    precision: float
    recall: float
    f1: float

    @classmethod
    def from_counts(cls, tp: float, estimated_count: int, true_count: int) -> Self:
        precision = tp / estimated_count if estimated_count else float(not true_count)
        recall = tp / true_count if true_count else float(not estimated_count)
        return cls(
            tp, precision, recall, 2 * tp / (estimated_count + true_count) if estimated_count + true_count else 1.0
        )

    @classmethod
    def from_sets(cls, estimated: Set[object], true: Set[object]) -> Self:
        return cls.from_counts(len(estimated & true), len(estimated), len(true))


@dataclass(frozen=True)
class Evaluation(DetectionScores):
    """In `shd` and the inherited scores, a true edge that is estimated as undirected counts as half correct.

    Attributes:
        shd: structural Hamming distance: missing, extra and reversed edges.
        strict_shd: pairs whose edges differ in any way: the usual SHD, and that of the Enes paper.
        class_shd: strict SHD between equivalence classes; None for cyclic graphs and PAGs.
        pattern_shd: strict SHD on skeletons and unshielded colliders.
        empty_shd: the `shd` of the graph with no edges. A useful result is below it.
        accuracy: 1 - strict_shd / nodes², as in the Enes paper.
        matrix: the Enes paper's scores, on adjacency matrices in which an undirected edge sets both entries.
        adjacency: scores on the skeleton.
        arrowhead: scores on arrowheads.
    """

    shd: float
    strict_shd: int
    class_shd: int | None
    pattern_shd: int
    empty_shd: int
    accuracy: float
    matrix: DetectionScores
    adjacency: DetectionScores
    arrowhead: DetectionScores


def compare_graphs(estimate: Graph, truth: Graph) -> Evaluation:
    """Score `estimate` against `truth`. A node that only one graph names is isolated in the other."""
    _check_spelling(estimate, truth)
    if estimate.nodes and truth.nodes and set(estimate.nodes).isdisjoint(truth.nodes):
        raise InputError(
            f"The graphs share no node: the estimate has {format_names(estimate.nodes, 3)}, "
            f"and the truth has {format_names(truth.nodes, 3)}."
        )
    nodes = sorted({*estimate.nodes, *truth.nodes})
    estimate, truth = Graph(estimate.edges, nodes), Graph(truth.edges, nodes)
    estimated_edges, true_edges = _group_edges_by_pair(estimate), _group_edges_by_pair(truth)
    tp = shd = 0.0
    for pair in estimated_edges.keys() | true_edges.keys():
        pair_tp = _compute_expected_tp(estimated_edges[pair], true_edges[pair])
        tp += pair_tp
        shd += max(len(estimated_edges[pair]), len(true_edges[pair])) - pair_tp
    strict_shd = _count_differing_pairs(estimate, truth)
    has_cpdags = estimate.is_pdag and truth.is_pdag
    return Evaluation(
        **vars(DetectionScores.from_counts(tp, len(estimate.edges), len(truth.edges))),
        shd=shd,
        strict_shd=strict_shd,
        class_shd=_count_differing_pairs(estimate.cpdag(), truth.cpdag()) if has_cpdags else None,
        pattern_shd=_count_differing_pairs(_compute_pattern(estimate), _compute_pattern(truth)),
        empty_shd=len(truth.edges),
        accuracy=1 - strict_shd / max(len(nodes), 1) ** 2,
        matrix=DetectionScores.from_sets(_list_matrix_entries(estimate), _list_matrix_entries(truth)),
        adjacency=DetectionScores.from_sets(_group_edges_by_pair(estimate).keys(), _group_edges_by_pair(truth).keys()),
        arrowhead=DetectionScores.from_sets(_list_arrowheads(estimate), _list_arrowheads(truth)),
    )


def compare_lagged_graphs(estimate: Graph, truth: Graph) -> Evaluation:
    """Score `estimate` lag by lag if `truth` has lagged nodes, and otherwise score its summary graph."""
    if has_lags(truth):
        return compare_graphs(estimate, truth)
    return compare_graphs(estimate.summary() if has_lags(estimate) else estimate, truth)


def has_lags(graph: Graph) -> bool:
    return any(Node.parse(name).lag for name in graph.nodes)


def _check_spelling(estimate: Graph, truth: Graph) -> None:
    """Reject a node with two spellings, each of whose edges would count as both missing and extra."""
    unmatched = {normalize_name(name).strip().casefold(): name for name in sorted({*estimate.nodes} - {*truth.nodes})}
    for name in sorted({*truth.nodes} - {*estimate.nodes}):
        if (variant := unmatched.get(normalize_name(name).strip().casefold())) is not None:
            quote = ascii if normalize_name(name) == normalize_name(variant) else repr
            raise InputError(f"The truth has {quote(name)}, and the estimate has {quote(variant)}. Spell them alike.")


def _group_edges_by_pair(graph: Graph) -> defaultdict[frozenset[str], set[Edge]]:
    pairs = defaultdict(set)
    for edge in graph.edges:
        pairs[frozenset(edge[:2])].add(edge)
    return pairs


def _list_orientations(edge: Edge) -> list[Arc]:
    """Return the directed edges that are compatible with `edge`."""
    forward, backward = (edge.source, edge.target), (edge.target, edge.source)
    if edge.kind in SYMMETRIC_KINDS:
        return [forward, backward]
    return [backward if edge.kind == "circle-tail" else forward]


def _compute_expected_tp(estimated_edges: set[Edge], true_edges: set[Edge]) -> float:
    """Return the exact matches, plus the expected matches if each symmetric edge were oriented at random."""
    missed_arcs = {edge[:2] for edge in true_edges - estimated_edges if edge.kind == "directed"}
    partial_credit = sum(
        np.mean([arc in missed_arcs for arc in _list_orientations(edge)]) for edge in estimated_edges - true_edges
    )
    return len(estimated_edges & true_edges) + min(float(partial_credit), len(missed_arcs))


def _count_differing_pairs(first: Graph, second: Graph) -> int:
    return len({frozenset(edge[:2]) for edge in set(first.edges) ^ set(second.edges)})


def _list_matrix_entries(graph: Graph) -> set[Arc]:
    return {arc for edge in graph.edges for arc in _list_orientations(edge)}


def _list_arrowheads(graph: Graph) -> set[Arc]:
    return {arc for edge in graph.edges if ARROW in END_MARKS[edge.kind] for arc in _list_orientations(edge)}


def _compute_pattern(graph: Graph) -> Graph:
    layers = graph.layers()
    has_arrowhead = np.where(layers.marks, layers.marks == ARROW, layers.confounded)
    pdag = Pdag.from_marks(np.where(has_arrowhead, ARROW, layers.adjacent * TAIL))
    reduce_to_pattern(pdag, pdag.nodes, np.zeros_like(pdag.rules))
    return Graph.from_marks(pdag.marks, graph.nodes)
