"""Graphs for other graph software: networkx, GraphML, GML and DOT."""

import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

lazy import networkx as nx

from propter.core.errors import InputError
from propter.graph.edges import END_MARKS, Edge, EdgeList
from propter.graph.marks import ARROW, CIRCLE, TAIL

_ARROW_SHAPES = {TAIL: "none", ARROW: "normal", CIRCLE: "odot"}
# A backslash escapes only a quote or a newline, and cannot itself be escaped.
_INVALID_DOT_ID = re.compile(r'\\(["\n]|\Z)|\0')
_INVALID_XML_CHARACTER = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def to_networkx(graph: EdgeList, edge_attributes: Mapping[str, Sequence[float]] | None = None) -> nx.DiGraph[str]:
    """Return the NetworkX graph. An edge that is not directed gets a second, `mirrored` arc.

    That arc has no `weight`, because a regression coefficient applies in one direction only.
    """
    arcs = []
    for edge_index, (a, b, kind) in enumerate(graph.edges):
        attributes = {
            name: values[edge_index]
            for name, values in (edge_attributes or {}).items()
            if not math.isnan(values[edge_index])
        }
        arcs.append((a, b, {"kind": kind, **attributes}))
        if kind != "directed":
            attributes.pop("weight", None)
            arcs.append((b, a, {"kind": kind, **attributes, "mirrored": True}))
    network = nx.MultiDiGraph() if len({arc[:2] for arc in arcs}) < len(arcs) else nx.DiGraph()
    network.add_nodes_from(graph.nodes)
    network.add_edges_from(arcs)
    return network


def from_networkx(network: nx.Graph[Any]) -> EdgeList:
    default_kind = "directed" if network.is_directed() else "undirected"
    edges = [
        Edge(a, b, data.get("kind", default_kind))
        for a, b, data in network.edges(data=True)
        if not data.get("mirrored")
    ]
    return EdgeList(edges, list(network.nodes))


def format_graphml(graph: EdgeList) -> str:
    for node in filter(_INVALID_XML_CHARACTER.search, graph.nodes):
        raise InputError(f"GraphML cannot hold the control character in {node!r}. Rename it, or write CSV.")
    content = io.BytesIO()
    nx.write_graphml_xml(to_networkx(graph), content)
    return content.getvalue().decode()


def format_gml(graph: EdgeList) -> str:
    """Return GML for DoWhy, which treats every edge as causal, so each must be directed."""
    for a, b, kind in graph.edges:
        if kind != "directed":
            raise InputError(
                f"GML would turn the {kind} edge between {a!r} and {b!r} into a cause. "
                "Orient it with knowledge=, or write GraphML."
            )
    return "\n".join(nx.generate_gml(to_networkx(graph))) + "\n"


def format_dot(graph: EdgeList) -> str:
    """Return DOT text whose node IDs are the names, as DoWhy and networkx need.

    An edge that is not directed gets a second, invisible arc, so that no reader takes it for a cause.
    """
    ids = {node: _quote_id(node) for node in graph.nodes}
    lines = [ids[node] + (f' [label="{label}"]' if (label := _escape_label(node)) != node else "") for node in ids]
    for a, b, kind in graph.edges:
        if kind == "directed":
            lines.append(f"{ids[a]} -> {ids[b]}")
        else:
            lines.append(f"{ids[a]} -> {ids[b]} [{_format_arrows(kind)}]")
            lines.append(f"{ids[b]} -> {ids[a]} [style=invis constraint=false mirrored=true]")
    return "digraph {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"


def format_dot_drawing(graph: EdgeList, settings: str, edge_styles: Sequence[str]) -> str:
    """Return DOT text to render. Nodes are numbered and labelled, so that any name can be drawn."""
    index = {node: i for i, node in enumerate(graph.nodes)}
    lines = [f'n{i} [label="{_escape_label(node)}"]' for i, node in enumerate(graph.nodes)]
    for (a, b, kind), style in zip(graph.edges, edge_styles or [""] * len(graph.edges), strict=True):
        attributes = f"{_format_arrows(kind)} {style}".strip()
        lines.append(f"n{index[a]} -> n{index[b]} [{attributes}]")
    return "\n  ".join(["digraph {", *filter(None, [settings]), *lines]) + "\n}\n"


def _format_arrows(kind: str) -> str:
    tail, head = (_ARROW_SHAPES[mark] for mark in END_MARKS[kind])
    return f"dir=both arrowtail={tail} arrowhead={head}"


def _quote_id(name: str) -> str:
    if _INVALID_DOT_ID.search(name):
        raise InputError(f"DOT cannot hold the backslash or null character in {name!r}. Rename it, or write CSV.")
    return '"' + name.replace('"', '\\"') + '"'


def _escape_label(label: str) -> str:
    """Escape backslashes, quotes and ampersands, because Graphviz expands escapes and HTML entities in labels."""
    printable = "".join(character if character.isprintable() else " " for character in label)
    return printable.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
