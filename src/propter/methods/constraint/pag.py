"""A partial ancestral graph (PAG) under construction. Only circles can be replaced; other marks are final."""

from collections.abc import Iterator

import numpy as np

from propter.core.arrays import Bools
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW, CIRCLE, TAIL, Rule
from propter.graph.traversal import has_path
from propter.graph.types import GraphType
from propter.methods.base import Fit


class Pag(list[dict[int, int]]):
    """`self[a][b]` is the mark at b on the edge between a and b. The keys of `self[a]` are the neighbours of a."""

    def __init__(self, adjacent: Bools) -> None:
        super().__init__(dict.fromkeys(row.nonzero()[0].tolist(), CIRCLE) for row in adjacent)
        self._rules: dict[tuple[int, int], Rule] = {}

    def iterate_circles(self) -> Iterator[tuple[int, int]]:
        """Yield each (a, b) whose edge still has a circle at b."""
        return ((a, b) for a, marks in enumerate(self) for b in marks if marks[b] == CIRCLE)

    def is_parent(self, a: int, b: int) -> bool:
        """Return whether a -> b."""
        return self[a].get(b) == ARROW and self[b][a] == TAIL

    def set_mark(self, a: int, b: int, mark: int, rule: Rule) -> bool:
        """Replace a circle at b by `mark`, unless that would close a directed cycle. Return whether it changed."""
        if self[a][b] != CIRCLE:
            return False
        parent, child = (a, b) if mark == ARROW else (b, a)
        if {mark, self[b][a]} == {ARROW, TAIL} and has_path(self._get_children, child, parent):
            return False
        self[a][b], self._rules[a, b] = mark, rule
        return True

    def orient_edge(self, a: int, b: int, rule: Rule) -> bool:
        """Orient the edge as a -> b as far as its marks allow, and return whether any mark changed."""
        return self[a][b] != TAIL and self.set_mark(a, b, ARROW, rule) | self.set_mark(b, a, TAIL, rule)

    def apply_knowledge(self, constraints: Constraints) -> None:
        if not constraints:
            return
        for a, b in np.argwhere(constraints.required).tolist():
            self.set_mark(b, a, TAIL, Rule.KNOWLEDGE)
        for a, b in self.iterate_circles():
            if constraints.forbidden[b, a]:
                self.set_mark(a, b, ARROW, Rule.KNOWLEDGE)
            if constraints.randomized[b]:  # A randomized variable is exogenous, so it is adjacent only to descendants.
                self.set_mark(a, b, TAIL, Rule.KNOWLEDGE)

    def _get_children(self, node: int) -> list[int]:
        return [neighbour for neighbour in self[node] if self.is_parent(node, neighbour)]

    def to_fit(self, graph_type: GraphType) -> Fit:
        marks, rules = np.zeros((2, len(self), len(self)), np.int8)
        for a, neighbour_marks in enumerate(self):
            for b, mark in neighbour_marks.items():
                marks[a, b] = mark
        for pair, rule in self._rules.items():
            rules[pair] = rule
        return Fit(marks, rules, graph_type=graph_type)
