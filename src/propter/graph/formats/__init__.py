"""Reading and writing graph files."""

import re
from collections.abc import Callable
from pathlib import Path

from propter.core.errors import get_by_name
from propter.core.files import FilePath
from propter.core.outputs import write_files
from propter.graph.edges import EdgeList
from propter.graph.formats.dagitty import format_dagitty, is_dagitty, parse_dagitty
from propter.graph.formats.networks import format_dot, format_gml, format_graphml
from propter.graph.formats.tables import format_edge_list, format_matrix, parse_table
from propter.graph.formats.tetrad import format_tetrad, parse_tetrad

WRITERS: dict[str, Callable[[EdgeList], str]] = {
    "csv": format_edge_list,
    "matrix": format_matrix,
    "tetrad": format_tetrad,
    "txt": format_tetrad,
    "dagitty": format_dagitty,
    "dot": format_dot,
    "graphml": format_graphml,
    "gml": format_gml,
}


def parse_graph(text: str) -> EdgeList:
    """Parse Tetrad text, dagitty text or a table. The format is detected from the content."""
    if re.search(r"^[ \t]*Graph Nodes:[ \t]*$", text, re.MULTILINE):
        return parse_tetrad(text)
    return parse_dagitty(text) if is_dagitty(text) else parse_table(text)


def write_graph(graph: EdgeList, path: FilePath, format: str | None = None) -> None:
    writer = get_by_name("graph format", format or Path(path).suffix.lower().lstrip("."), WRITERS)
    write_files({Path(path): writer(graph)})
