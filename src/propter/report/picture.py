"""The graph as an image. An edge's colour encodes its sign, and its width its probability."""

import math
from collections import defaultdict

import numpy as np

from propter.core.errors import create_unknown_name_error
from propter.discovery.claims import get_edge_probability
from propter.discovery.edge_trends import EdgeTrends, estimate_edge_trends
from propter.discovery.explanation import get_column_name, list_column_names
from propter.discovery.record import Discovery
from propter.graph.edges import SYMMETRIC_KINDS, Edge
from propter.graph.formats.networks import format_dot_drawing
from propter.graph.graph import Graph
from propter.graph.nodes import Node
from propter.report.graphviz import run_graphviz

POSITIVE_COLOUR, NEGATIVE_COLOUR, UNSIGNED_COLOUR = "#1f66b0", "#c2500a", "#666666"
IMAGE_FORMATS = ("svg", "png", "pdf")
PNG_DPI = 150

_MAX_EDGES = 1500
# From the most legible to the fastest: the largest graph that each lays out in about a second, and its attributes.
_LAYOUT_PROGRAMS = [
    (60, "dot", ""),
    (400, "neato", 'overlap=vpsc sep="+6"'),
    (math.inf, "sfdp", "overlap=scale"),
]
_STYLE = """graph [bgcolor=white pad=0.2 nodesep=0.25 ranksep=0.45 fontname=Helvetica outputorder=edgesfirst]
  node [shape=box style="rounded,filled" fillcolor="#f4f6f8" color="#8795a3"
    fontname=Helvetica fontsize=12 height=0.3 width=0.4]
  edge [arrowsize=0.7 fontname=Helvetica]"""


def draw_graph(result: Discovery, format: str) -> bytes:
    """Return the image. A series is drawn as its summary graph, with lags as edge labels.

    If the data is unavailable, an edge's sign is that of its weight.
    """
    check_format(format)
    edges, columns, style = select_drawn_edges(result), list_column_names(result), _STYLE
    if len(edges) < len(result.graph.edges):
        style += f'\n  label="{len(edges):,} of {len(result.graph.edges):,} edges are shown"'
    trends, lines = estimate_edge_trends(result, edges), group_edges_by_line(result, edges)
    connected = {name for line in lines for name in line[:2]}
    graph = Graph(lines, [name for name in columns if name in connected or len(columns) <= _MAX_EDGES])
    return _render_graph(graph, format, style, [_style_line(result, lines[line], trends) for line in graph.edges])


def check_format(format: str) -> None:
    if format not in IMAGE_FORMATS:
        raise create_unknown_name_error("picture format", format, IMAGE_FORMATS)


def select_drawn_edges(result: Discovery) -> list[Edge]:
    """Return up to `_MAX_EDGES` edges, in descending order of probability."""
    order = np.argsort(-np.nan_to_num(result.edge_probabilities), kind="stable")
    return [result.graph.edges[index] for index in order[:_MAX_EDGES]]


def group_edges_by_line(result: Discovery, edges: list[Edge]) -> dict[Edge, list[Edge]]:
    """Group the edges of one kind between two columns, at every lag, into one line. Autoregressive edges get none."""
    column_index, lines = {name: index for index, name in enumerate(list_column_names(result))}, defaultdict(list)
    for edge in edges:
        source, target = (get_column_name(result, node) for node in edge[:2])
        if edge.kind in SYMMETRIC_KINDS and column_index[target] < column_index[source]:
            source, target = target, source
        if source != target:
            lines[Edge(source, target, edge.kind)].append(edge)
    return lines


def _style_line(result: Discovery, edges: list[Edge], trends: EdgeTrends | None) -> str:
    signs = {
        np.sign(result.weights[result.edge_indices[edge]]) if trends is None else trends[edge].sign for edge in edges
    }
    colour = POSITIVE_COLOUR if signs == {1} else NEGATIVE_COLOUR if signs == {-1} else UNSIGNED_COLOUR
    probability = get_edge_probability(result, edges[0])
    style = f'color="{colour}" penwidth={1.4 if math.isnan(probability) else 0.4 + 2 * probability**2:.2f}'
    lags = sorted(Node.parse(edge.source).lag for edge in edges) if result.source.design.lags else []
    return f'{style} fontsize=9 label=" lag {", ".join(map(str, lags))}"' if any(lags) else style


def _render_graph(graph: Graph, format: str, style: str, edge_styles: list[str]) -> bytes:
    size = max(len(graph.nodes), len(graph.edges) // 2)
    _, program, attributes = next(choice for choice in _LAYOUT_PROGRAMS if size <= choice[0])
    resolution = f" dpi={PNG_DPI} size=40" if format == "png" else ""
    source = format_dot_drawing(graph.edge_list, f"{style}\n  graph [{attributes}{resolution}]", edge_styles)
    return run_graphviz(source, program, format)
