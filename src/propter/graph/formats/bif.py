"""Discrete Bayesian networks in the Bayesian Interchange Format, as pgmpy and bnlearn read it."""

import re
from collections.abc import Iterable, Sequence
from itertools import product
from typing import NamedTuple

from propter.core.arrays import Floats

_SYMBOL_NAMES = {"<": "lt", ">": "gt", "=": "eq", "+": "plus"}


class DiscreteNode(NamedTuple):
    """`probabilities` has a row for each combination of the parents' states, with the last parent varying fastest."""

    name: str
    states: Sequence[str]
    parents: Sequence[str]
    probabilities: Floats


def format_bif(nodes: Sequence[DiscreteNode]) -> str:
    names = dict(zip((node.name for node in nodes), _make_identifiers(node.name for node in nodes), strict=True))
    states, lines = {node.name: _make_identifiers(node.states) for node in nodes}, ["network propter {", "}"]
    for name, node_states in states.items():
        lines += [
            f"variable {names[name]} {{",
            f"  type discrete [ {len(node_states)} ] {{ {', '.join(node_states)} }};",
            "}",
        ]
    for name, _, parents, probabilities in nodes:
        condition = f" | {', '.join(map(names.__getitem__, parents))}" if parents else ""
        lines.append(f"probability ( {names[name]}{condition} ) {{")
        for combination, row in zip(product(*map(states.__getitem__, parents)), probabilities, strict=True):
            label = f"({', '.join(combination)})" if parents else "table"
            lines.append(f"  {label} {', '.join(f'{probability:.10f}' for probability in row)};")
        lines.append("}")
    return "\n".join(lines) + "\n"


def _make_identifiers(texts: Iterable[str]) -> list[str]:
    """Return an identifier for each of `texts`, as the format has no quoting. pgmpy compares them in lowercase."""
    identifiers: dict[str, str] = {}
    for text in texts:
        identifier = re.sub(r"[^\w.-]", lambda match: _SYMBOL_NAMES.get(match[0], "_"), text) or "_"
        while identifier.lower() in identifiers:
            identifier += "_"
        identifiers[identifier.lower()] = identifier
    return list(identifiers.values())
