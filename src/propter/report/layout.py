"""Node positions and edge routes for the page. Graphviz computes them, and the page's script draws them."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from rich.cells import cell_len, set_cell_size

from propter.report.graphviz import run_graphviz
from propter.report.terminal import replace_unprintable

_MAX_LABEL_LENGTH = 36
_BOX_HEIGHT, _CHARACTER_WIDTH, _BOX_PADDING = 30, 7.6, 22
_MAX_LAYERED_NODES, _MAX_LAYERED_EDGES = 50, 110
_MIN_LEGIBLE_SCALE = 0.58
_CANVAS_SIZE = np.array([820, 540])
_DOT_SPACING = 62
_POINTS_PER_INCH = 72

type _IndexPair = tuple[int, int]


class Layout(NamedTuple):
    """`routes` holds the Bézier control points of each edge. It is empty if nodes are drawn as dots."""

    positions: dict[int, list[int]]
    routes: list[list[list[int]]]
    uses_dots: bool


def measure_label(name: str) -> dict[str, Any]:
    """Return a node's label and the width of its box."""
    label = replace_unprintable(name)
    if cell_len(label) > _MAX_LABEL_LENGTH:  # Elide the middle, since names often differ only in their suffix.
        label = f"{set_cell_size(label, _MAX_LABEL_LENGTH - 9).rstrip()}…{label[-8:]}"
    uppercase_count = sum(map(str.isupper, label))
    width = round(_CHARACTER_WIDTH * (cell_len(label) + uppercase_count / 4) + _BOX_PADDING)
    return {"label": label, "width": max(width, 44)}


def compute_layout(widths: Sequence[int], edges: Sequence[_IndexPair], has_edge_labels: bool) -> Layout:
    """Return a layered layout if it is legible, and otherwise a stress layout. An isolated node gets no position."""
    nodes = sorted({node for edge in edges for node in edge})
    if not nodes:
        return Layout({}, [], False)
    if len(nodes) > _MAX_LAYERED_NODES or len(edges) > _MAX_LAYERED_EDGES:
        return _compute_stress_layout(nodes, edges)
    height = _BOX_HEIGHT / _POINTS_PER_INCH
    sizes = {node: f"width={widths[node] / _POINTS_PER_INCH:.3f} height={height:.3f}" for node in nodes}
    orientations = (
        "rankdir=TB nodesep=0.28 ranksep=0.55",
        f"rankdir=LR nodesep=0.25 ranksep={1.2 if has_edge_labels else 0.6}",
    )
    layouts = [_run_layout("dot", f"{attributes} mclimit=0.5", sizes, edges) for attributes in orientations]
    layout = min(layouts, key=_compute_canvas_ratio)
    return layout if _compute_canvas_ratio(layout) * _MIN_LEGIBLE_SCALE <= 1 else _compute_stress_layout(nodes, edges)


def _compute_canvas_ratio(layout: Layout) -> float:
    return float(max(np.ptp([*layout.positions.values()], axis=0) / _CANVAS_SIZE))


def _compute_stress_layout(nodes: list[int], edges: Sequence[_IndexPair]) -> Layout:
    sizes = dict.fromkeys(nodes, "width=0.1 height=0.1")
    positions = _run_layout("neato", "mode=sgd maxiter=20 splines=false pack=4", sizes, edges).positions
    points = np.array([*positions.values()], float)
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1)
    # Averaging each coordinate with its rank spreads a dense centre and pulls in outliers.
    points = (points + points.argsort(axis=0).argsort(axis=0) / len(points)) / 2
    points *= _CANVAS_SIZE * max(_DOT_SPACING * np.sqrt(len(nodes) / _CANVAS_SIZE.prod()), 0.85)
    return Layout(dict(zip(positions, points.round().astype(int).tolist(), strict=True)), [], True)


def _run_layout(program: str, attributes: str, sizes: dict[int, str], edges: Sequence[_IndexPair]) -> Layout:
    statements = [f"graph [{attributes}]", 'node [shape=box fixedsize=true label=""]', "edge [dir=none]"]
    statements += [f"{node} [{size}]" for node, size in sizes.items()]
    statements += [f"{source} -> {target}" for source, target in edges]
    output = run_graphviz(f"digraph {{ {'; '.join(statements)} }}", program, "plain").decode()
    positions, routes = {}, defaultdict(list)
    for keyword, *fields in map(str.split, output.replace("\\\n", "").splitlines()):
        if keyword == "node":
            positions[int(fields[0])] = _parse_points(fields[1:3])[0]
        elif keyword == "edge":
            routes[int(fields[0]), int(fields[1])].append(_parse_points(fields[3 : 3 + 2 * int(fields[2])]))
    return Layout(positions, [routes[edge].pop() for edge in edges], False)


def _parse_points(fields: list[str]) -> list[list[int]]:
    """Convert Graphviz's inches, with y upwards, to SVG coordinates."""
    return (np.array(fields, float).reshape(-1, 2) * [_POINTS_PER_INCH, -_POINTS_PER_INCH]).round().astype(int).tolist()
