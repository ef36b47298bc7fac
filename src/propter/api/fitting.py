"""`propter.fit`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, Unpack

import numpy as np
import pandas as pd

from propter.api.options import DataKeywords, split_options
from propter.api.result import Result
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.files import FilePath
from propter.core.formatting import format_names
from propter.data.options import DATA_OPTIONS, DataOptions
from propter.data.schema import Kind
from propter.discovery.graph_with_data import USER_GRAPH_METHOD, needs_search_view
from propter.discovery.record import Evidence
from propter.discovery.source import DataSource, select_file_paths
from propter.discovery.weights import compute_edge_weights
from propter.graph.graph import Graph, load_graph
from propter.graph.knowledge import Knowledge
from propter.graph.nodes import Node
from propter.graph.projection import compute_latent_projection
from propter.graph.separation import DirectedGraph
from propter.graph.types import GraphType
from propter.io.covariance import Covariance
from propter.io.sources import load_data
from propter.methods.base import Fit
from propter.preprocessing.audit import ProtectedColumns
from propter.preprocessing.pipeline import PreparedData, prepare_data
from propter.preprocessing.series.long_format import infer_long_format, pivot_long_format

_MISSPELLING_SIMILARITY = 0.9


def fit(
    data: Any, graph: Graph | FilePath, *, randomized: Sequence[str] = (), **options: Unpack[DataKeywords]
) -> Result:
    """Fit a causal model to your own graph, with no search.

    Args:
        data: a frame, an array or a file's path, as for `discover`. Only the graph's columns are read.
        graph: a `Graph`, or a graph file. It may have undirected edges, latent confounders and cycles. A node that
            is not a column of the data is treated as unobserved.
        randomized: columns that were assigned at random.
        **options: how to read the table, as for `discover`: `types`, `group`, `time` and the like.

    Returns:
        A `Result`, which supports every query and saves like any other.

    Raises:
        InputError: if the data or the graph cannot be used, or a node looks like a misspelt column.

    Example:
        >>> import propter
        >>> graph = propter.Graph([("age", "dose"), ("age", "cure"), ("dose", "cure")])
        >>> propter.fit(propter.simulate(graph=graph).data, graph).effect("dose", "cure").adjustment
        ['age']
    """
    data_options, unknown_options = split_options(options)
    for name in unknown_options:
        raise create_unknown_name_error("option", name, DATA_OPTIONS)
    user_graph, diagnostics = load_graph(graph), list[Diagnostic]()
    user_graph.layers()  # Raises if two edges contradict each other.
    table = load_data(data, data_options, diagnostics, index_names=data_options.role_columns)
    all_columns = (table.matrix if isinstance(table, Covariance) else table).columns.tolist()
    if not isinstance(table, Covariance) and set(user_graph.nodes).isdisjoint(all_columns):
        data_options = infer_long_format(table, data_options)
        all_columns = pivot_long_format(table, data_options, []).columns.tolist()
    if censoring_columns := data_options.list_censoring_columns(all_columns):
        user_graph = _merge_event_node(user_graph, *censoring_columns)
    nodes = [Node.parse(name) for name in user_graph.nodes]
    lags = max((node.lag for node in nodes if node.name not in all_columns), default=0)
    graph_columns = {node.name if node.name in all_columns else node.variable for node in nodes}
    columns = [name for name in data_options.columns or all_columns if name in graph_columns]
    _validate_node_names(
        graph_columns.difference(all_columns),
        [name for name in all_columns if name not in graph_columns],
        bool(columns),
    )
    prepared = _prepare_graph_columns(table, replace(data_options, lags=lags), columns)
    knowledge = Knowledge(randomized=randomized)
    knowledge.check_names(user_graph.nodes)
    for a, b, _ in user_graph.edges:
        if b in knowledge.randomized or (a in knowledge.randomized and b not in user_graph.children(a)):
            raise InputError(f"A randomized column has no cause, but the graph links {a!r} to {b!r}.")
    source = DataSource.from_data(data, prepared)
    source.other_inputs += select_file_paths(graph)
    unused_columns = [
        name for name in all_columns if name not in (*graph_columns, *data_options.role_columns, *censoring_columns)
    ]
    diagnostics += [*prepared.diagnostics, *_diagnose_unmatched_names(prepared, user_graph, unused_columns)]
    return Result(
        graph=user_graph,
        method=USER_GRAPH_METHOD,
        output=GraphType.from_graph(user_graph),
        options={},
        seed=0,
        knowledge=knowledge,
        implied=Knowledge(),
        diagnostics=diagnostics,
        weights=_compute_weights(prepared, user_graph),
        probabilities=None,
        score=None,
        evidence=Evidence(),
        source=source,
    )


def _prepare_graph_columns(table: pd.DataFrame | Covariance, options: DataOptions, columns: list[str]) -> PreparedData:
    """Prepare `columns`. Integers that these alone show to be category codes are typed by the whole table."""
    prepare = partial(prepare_data, table, get_protected_columns=lambda _: ProtectedColumns(columns))
    graph_options = replace(options, columns=tuple(columns))
    for_search = needs_search_view(USER_GRAPH_METHOD, options)
    prepared = prepare(graph_options, for_search=for_search)
    names = {name for d in prepared.diagnostics if d.code == "integers_read_as_categories" for name in d.columns}
    if not names:
        return prepared
    whole_view = prepare(options, for_search=False).view
    types = {c.name: c.kind.value for c in whole_view.columns if c.name in names and c.kind != Kind.CATEGORY}
    return prepare(replace(graph_options, types={**options.types, **types}), for_search=for_search)


def _merge_event_node(graph: Graph, duration: str, event: str) -> Graph:
    """Return `graph` with the node `event` merged into the node `duration`."""
    if event not in graph.nodes:
        return graph
    names = {name: duration if name == event else name for name in graph.nodes}
    edges = dict.fromkeys((names[a], names[b], kind) for a, b, kind in graph.edges if names[a] != names[b])
    return Graph(edges, nodes=dict.fromkeys(names.values()))


def _validate_node_names(missing_nodes: set[str], unused_columns: list[str], has_observed_node: bool) -> None:
    """Reject a near match of a column: read as unobserved, a misspelt confounder makes effects unidentifiable."""
    by_lowercase = {name.casefold(): name for name in unused_columns}
    for name in sorted(missing_nodes):
        for match in get_close_matches(name.casefold(), by_lowercase, 1, _MISSPELLING_SIMILARITY):
            raise InputError(f"The graph has {name!r}, and the data has {by_lowercase[match]!r}. Spell them alike.")
    if not has_observed_node:
        raise InputError(
            f"No node of the graph is a column of the data, whose columns are {format_names(unused_columns)}."
        )


def _diagnose_unmatched_names(data: PreparedData, graph: Graph, unused_columns: list[str]) -> Iterator[Diagnostic]:
    observed = {*(data.table.names if data.table else ()), *data.nodes}
    if unobserved := [name for name in graph.nodes if name not in observed]:
        yield Diagnostic.create("graph_nodes_unobserved", unobserved)
    if unused_columns:
        yield Diagnostic.create("columns_not_in_graph", unused_columns)


def _compute_weights(data: PreparedData, graph: Graph) -> list[float]:
    """Return each edge's regression slope, or NaN where a latent confounder or a cycle would bias it."""
    observed_graph, weights = compute_latent_projection(graph, data.view.names), np.full(len(graph.edges), np.nan)
    layers, observed_edges = observed_graph.layers(), set(observed_graph.edges)
    edge_indices = [k for k, edge in enumerate(graph.edges) if edge in observed_edges and edge.kind != "bidirected"]
    if edge_indices:
        sources, targets = (
            np.array([observed_graph.index(graph.edges[k][end]) for k in edge_indices]) for end in (0, 1)
        )
        paths, is_cyclic = DirectedGraph(layers.directed), not observed_graph.is_acyclic
        slopes = compute_edge_weights(data.view, Fit(layers.marks), sources, targets)
        is_on_cycle = [is_cyclic and a in paths.find_descendants([b]) for a, b in zip(sources, targets, strict=True)]
        weights[edge_indices] = np.where(layers.confounded[sources, targets] | is_on_cycle, np.nan, slopes)
    return weights.tolist()
