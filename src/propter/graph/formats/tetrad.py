"""Tetrad's text format for graphs."""

import re

from propter.core.errors import InputError
from propter.graph.edges import Edge, EdgeList

EDGE_SYMBOLS = {
    "directed": "-->",
    "undirected": "---",
    "bidirected": "<->",
    "circle-arrow": "o->",
    "circle-circle": "o-o",
    "circle-tail": "o--",
}
_KIND_BY_SYMBOL = {symbol: kind for kind, symbol in EDGE_SYMBOLS.items()}
_REVERSED_SYMBOLS = {"<--": "-->", "<-o": "o->", "--o": "o--"}
# After a bootstrap, a pair that is non-adjacent in most resamples is listed with three dots.
_NO_EDGE = "..."
_NUMBERING = re.compile(r"^\d+\.\s+")
_SYMBOL_PATTERN = re.compile(r"\s([<o-]-[>o-]|\.\.\.)\s")


def format_tetrad(graph: EdgeList) -> str:
    for node in graph.nodes:
        if re.search(r"[\s;,]|^\(.*\)$|^$", node):
            raise InputError(f"Tetrad's format cannot hold the spaces, separators or brackets in {node!r}. Write CSV.")
    edges = [f"{i}. {a} {EDGE_SYMBOLS[kind]} {b}" for i, (a, b, kind) in enumerate(graph.edges, 1)]
    return "\n".join(["Graph Nodes:", ";".join(graph.nodes), "", "Graph Edges:", *edges, ""])


def parse_edge_symbol(a: str, symbol: str, b: str) -> Edge | None:
    """Return the edge `a symbol b`, or None if `symbol` is not one of Tetrad's."""
    if symbol in _REVERSED_SYMBOLS:
        return Edge(b, a, _KIND_BY_SYMBOL[_REVERSED_SYMBOLS[symbol]])
    return Edge(a, b, _KIND_BY_SYMBOL[symbol]) if symbol in _KIND_BY_SYMBOL else None


def parse_tetrad(text: str) -> EdgeList:
    nodes: list[str] = []
    lines, section = [], ""
    for line_number, line in enumerate(map(str.strip, text.split("\n")), 1):
        if _is_section_header(line):
            section = line
        elif line and section == "Graph Nodes:":
            names = re.split(";" if ";" in line else "," if "," in line else r"\s", line)
            # A latent node is written in brackets.
            nodes += [re.sub(r"^\((.*)\)$", r"\1", name) for name in map(str.strip, names) if name]
        elif line and section == "Graph Edges:" and not line.startswith(("//", "#")):
            lines.append((line_number, line))
    declared_nodes = set(nodes)
    edges = [edge for line_number, line in lines if (edge := _parse_edge(line_number, line, declared_nodes))]
    undeclared_nodes = dict.fromkeys(
        name for edge in edges for name in edge[:2] if name not in declared_nodes
    )  # Tetrad adds them too.
    return EdgeList(edges, [*nodes, *undeclared_nodes])


def _is_section_header(line: str) -> bool:
    """Return whether `line` starts a section. A trailing colon is not enough, because a node name may have one."""
    return bool(
        re.match(r"Graph (Nodes|Edges|(\w+ )?Attributes):|(Ambiguous|Underline|Dotted underline) triples", line)
    )


def _parse_edge(line_number: int, line: str, nodes: set[str]) -> Edge | None:
    source, *rest = _SYMBOL_PATTERN.split(_NUMBERING.sub("", line), maxsplit=1)
    if not rest:
        raise InputError(f"line {line_number} is not an edge such as '1. a --> b': {line!r}.")
    # Properties and probabilities may follow the target, and causal-learn allows spaces in its name.
    symbol, tokens = rest[0], rest[1].split()
    names = (" ".join(tokens[:token_count]) for token_count in range(min(len(tokens), 20), 0, -1))
    target = next((name for name in names if name in nodes), tokens[0])
    return None if symbol == _NO_EDGE else parse_edge_symbol(source.strip(), symbol, target)
