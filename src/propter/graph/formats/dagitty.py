"""dagitty's text format for graphs."""

import re
from dataclasses import dataclass, field
from itertools import product

from propter.core.errors import InputError
from propter.graph.edges import Edge, EdgeList

_EDGE_SYMBOLS = {
    "directed": "->",
    "undirected": "--",
    "bidirected": "<->",
    "circle-arrow": "@->",
    "circle-circle": "@-@",
    "circle-tail": "@--",
}
_KIND_BY_SYMBOL = {symbol: kind for kind, symbol in _EDGE_SYMBOLS.items()}
_REVERSED_SYMBOLS = {"<-": "->", "<-@": "@->", "--@": "@--"}
# A backslash escapes only a quote or a newline.
_QUOTED = r'"(?:\\"|[^"])*+"'
_NAME = rf"{_QUOTED}|[\w.]++"
_ATTRIBUTES = rf'\[(?:{_QUOTED}|[^\]"])*+\]'
_HEADER = re.compile(rf"\s*(?:strict\s+)?(dag|pdag|mag|pag|graph|digraph)\b\s*(?:{_NAME})?\s*(?=\{{)", re.IGNORECASE)
_EDGE = r"<-[>@]?|@-[>@-]|--@?|->"
_TOKEN = re.compile(
    rf"""(?P<skip>[\s;,]+ | (?:(?:graph|node)\s*)?{_ATTRIBUTES} | \w++\s*=\s*(?:{_NAME}))
       | (?P<edge>{_EDGE}) | (?P<name>{_NAME}) | (?P<open>\{{) | (?P<close>\}})""",
    re.VERBOSE,
)
_INVALID_NAME = re.compile(r"^(graph|node)\Z|[\0-\x1f\x7f]|\\\Z")


@dataclass
class _Subgraph:
    """The statements within a pair of braces. An edge to or from the subgraph joins every node that they name."""

    nodes: dict[str, None] = field(default_factory=dict)
    previous: list[str] | None = None
    symbol: str = ""

    def add_operand(self, names: list[str]) -> list[Edge]:
        """Add the next node or subgraph, and return the edges that it completes."""
        sources, targets = (
            (names, self.previous or []) if self.symbol in _REVERSED_SYMBOLS else (self.previous or [], names)
        )
        kind = _KIND_BY_SYMBOL.get(_REVERSED_SYMBOLS.get(self.symbol, self.symbol))
        self.nodes |= dict.fromkeys(names)
        self.previous, self.symbol = names, ""
        return [Edge(a, b, kind) for a, b in product(sources, targets)] if kind else []


def format_dagitty(graph: EdgeList) -> str:
    kinds = {edge.kind for edge in graph.edges}
    header = "dag" if kinds <= {"directed", "bidirected"} else "pdag"
    if any(kind.startswith("circle") for kind in kinds):
        header = "pag"
    edges = [f"{_quote_name(a)} {_EDGE_SYMBOLS[kind]} {_quote_name(b)}" for a, b, kind in graph.edges]
    return "\n".join([header + " {", *map(_quote_name, graph.nodes), *edges, "}", ""])


def is_dagitty(text: str) -> bool:
    """Return whether `text` starts with a header or, as dagitty also allows, with a brace or an edge."""
    return bool(_HEADER.match(text) or re.match(rf"\s*(?:\{{|(?:{_NAME})\s*(?:{_EDGE}))", text))


def parse_dagitty(text: str) -> EdgeList:
    header = _HEADER.match(text)
    if header and header[1].lower().endswith("graph") and re.search(r"\b(label|dir|arrowhead)\s*=", text):
        raise InputError("this is a drawing in DOT, whose labels and arrowheads are not read. Give an edge list.")
    position, subgraphs = header.end() if header else 0, [_Subgraph()]
    edges: list[Edge] = []
    while position < len(text):
        token, subgraph = _TOKEN.match(text, position), subgraphs[-1]
        if (
            not token
            or (token["edge"] and (subgraph.symbol or subgraph.previous is None))
            or (token["close"] and (subgraph.symbol or len(subgraphs) == 1))
        ):
            line = text.count("\n", 0, position) + 1
            raise InputError(f"line {line} is not dagitty syntax, at {text[position : position + 20]!r}.")
        position = token.end()
        if token["name"]:
            edges += subgraph.add_operand([_unquote_name(token["name"])])
        elif token["edge"]:
            subgraph.symbol = token["edge"]
        elif token["open"]:
            subgraphs.append(_Subgraph())
        elif token["close"]:
            subgraphs.pop()
            edges += subgraphs[-1].add_operand(list(subgraph.nodes))
    if len(subgraphs) > 1 or subgraphs[0].symbol:
        raise InputError("the dagitty text ends in the middle of the graph.")
    return EdgeList(edges, list(subgraphs[0].nodes))


def _quote_name(name: str) -> str:
    if _INVALID_NAME.search(name):
        raise InputError(f"dagitty does not allow a node to be named {name!r}. Rename it, or write CSV.")
    return name if re.fullmatch(r"[\w.]+", name, re.ASCII) else '"' + name.replace('"', '\\"') + '"'


def _unquote_name(token: str) -> str:
    return re.sub(r"\\\n+", "", token[1:-1]).replace('\\"', '"') if token.startswith('"') else token
