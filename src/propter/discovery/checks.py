"""Queries about the whole graph: rejected independences, Markov blankets and the most informative experiment."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from propter.discovery.record import Discovery
from propter.graph.constraints import Constraints
from propter.graph.equivalence import orient_and_propagate
from propter.graph.marks import ARROW, Rule
from propter.graph.nodes import Node
from propter.graph.pdag import Pdag
from propter.graph.projection import compute_latent_projection
from propter.graph.separation import DirectedGraph
from propter.preprocessing.series.lag_embedding import get_column_lags

_MAX_TESTED_PAIRS = 5000
_FAMILYWISE_ALPHA = 0.01
_MAX_INTERVENTION_CANDIDATES = 20


class Experiment(NamedTuple):
    """Randomising `column` is expected to orient `settles` of the `open_edges` unoriented edges."""

    column: str
    settles: float
    open_edges: int


def find_rejected_independences(result: Discovery) -> pd.DataFrame:
    """Return the implied conditional independences that the data rejects, with a Bonferroni correction."""
    with_data, names = result.with_data, result.with_data.table.names
    # A derived column is constant given all of its inputs, so no test applies to it then.
    defines = Constraints(result.implied, names).required
    derived_columns = np.flatnonzero(defines.sum(axis=0) > 1).tolist()
    inputs = {j: set(np.flatnonzero(defines[:, j]).tolist()) for j in derived_columns}
    # The linear test can reject falsely under nonlinear links, so the last and most flexible test decides.
    rows = [
        (names[a], names[b], sorted(names[j] for j in given), with_data.compute_p_values(a, b, given)[-1])
        for a, b, given in _iterate_implied_independences(result)
        if not any(end in inputs and inputs[end] <= set(given) for end in (a, b))
    ]
    tests = pd.DataFrame(rows, columns=["a", "b", "given", "p_value"])
    rejected = tests[tests.p_value * len(tests) < _FAMILYWISE_ALPHA].sort_values("p_value", ignore_index=True)
    rejected.attrs["tested"] = len(tests)
    return rejected


def _iterate_implied_independences(result: Discovery) -> Iterator[tuple[int, int, list[int]]]:
    """Yield non-adjacent pairs, the most correlated first, each with a set that d-separates it."""
    with_data = result.with_data
    layers, correlations = with_data.layers, np.abs(with_data.table.covariance)
    non_adjacent = ~layers.adjacent & ~Constraints(result.implied, with_data.table.names).non_adjacent
    is_lagged = get_column_lags(with_data.table)[0] > 0  # Lagged nodes have common causes outside the window of lags.
    pairs = np.argwhere(np.triu(non_adjacent & ~np.outer(is_lagged, is_lagged), 1))
    pairs = pairs[np.argsort(-correlations[tuple(pairs.T)], kind="stable")[:_MAX_TESTED_PAIRS]].tolist()
    paths = result.output.build_separation_graph(layers)
    if result.output.is_class_of_dags and not layers.confounded.any():
        descendants = [paths.find_descendants([node]) for node in range(len(layers))]
        for a, b in pairs:  # The local Markov property.
            yield (a, b, paths.parents[b]) if b in descendants[a] or is_lagged[a] else (b, a, paths.parents[a])
        return
    for a, b in pairs:
        given = {node for node in paths.find_ancestors([a, b]) - {a, b} if node < len(layers)}
        if paths.is_d_separated(a, b, given):
            yield a, b, sorted(given)


def find_markov_blanket(result: Discovery, column: str) -> list[str]:
    """Return the neighbours of `column`, and the nodes on collider paths to it. An undirected edge adds no collider."""
    unobserved = set(result.graph.nodes) - set(result.source.kinds) - set(result.source.excluded_columns)
    names = [name for name in result.graph.nodes if name not in unobserved or Node.parse(name).lag]
    graph = compute_latent_projection(result.graph, names)
    layers, node = graph.layers(), graph.index(column)
    has_arrowhead = (layers.marks & ARROW > 0) | layers.confounded
    colliders = DirectedGraph(layers.confounded).find_descendants([node, *np.flatnonzero(has_arrowhead[node]).tolist()])
    is_member = layers.adjacent[node] | has_arrowhead[:, list(colliders)].any(axis=1)
    return [name for j, name in enumerate(names) if j != node and (is_member[j] or j in colliders)]


def select_best_experiment(result: Discovery) -> Experiment | None:
    """Return the single-node intervention that is expected to orient the most edges, or None if all are oriented."""
    with_data = result.with_data
    marks, is_unoriented = with_data.layers.marks, result.output.find_unoriented_edges(with_data.layers)
    degrees = is_unoriented.sum(axis=1)
    if not degrees.any():
        return None

    def estimate_oriented_count(node: int) -> float:
        if not result.output.is_class_of_dags:
            return float(degrees[node])
        remaining_counts = []
        for dag in with_data.sampled_dags:
            graph = Pdag.from_marks(marks)
            for other in np.flatnonzero(is_unoriented[node]).tolist():
                orient_and_propagate(
                    graph, *((node, other) if other in dag.children[node] else (other, node)), Rule.EXPERIMENT
                )
            remaining_counts.append((is_unoriented & (graph.marks == graph.marks.T)).sum() / 2)
        return float(degrees.sum() / 2 - np.mean(remaining_counts))

    candidates = np.argsort(-degrees, kind="stable")[:_MAX_INTERVENTION_CANDIDATES].tolist()
    gains = {node: estimate_oriented_count(node) for node in candidates}
    best_node = max(gains, key=gains.__getitem__)
    return Experiment(with_data.table.names[best_node], gains[best_node], int(degrees.sum()) // 2)
