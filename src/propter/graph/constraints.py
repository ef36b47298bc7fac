"""Background knowledge as boolean arrays over a table's variables, which the searches read."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.graph.knowledge import Knowledge
from propter.graph.marks import Rule


class Constraints:
    """The union of the user's `knowledge` and the knowledge `implied` by time order or an event log.

    In each matrix, an edge runs from the row to the column.
    """

    def __init__(self, knowledge: Knowledge, names: Sequence[str], implied: Knowledge | None = None) -> None:
        self._sources = [knowledge] if implied is None else [knowledge, implied]
        self._has_constraints = any(source.parts for source in self._sources)
        self._index_by_name = {name: i for i, name in enumerate(names)}
        self.size = len(names)
        self.outcome = None if knowledge.outcome is None else self._index_by_name.get(knowledge.outcome)

    def __bool__(self) -> bool:
        """Return whether there is any hard constraint. `outcome` is only a prior, and does not count."""
        return self._has_constraints

    @cached_property
    def required(self) -> Bools:
        return self._build_matrix(pair for source in self._sources for pair in source.required)

    @cached_property
    def randomized(self) -> Bools:
        return self._build_mask(name for source in self._sources for name in source.randomized)

    @cached_property
    def fixed(self) -> Bools:
        """The variables with no observed parent."""
        return self._build_mask(name for source in self._sources for name in source.fixed) | self.randomized

    @cached_property
    def final(self) -> Bools:
        return self._build_mask(name for source in self._sources for name in source.final)

    @cached_property
    def non_adjacent(self) -> Bools:
        """The pairs that may have no edge of any kind, bidirected included."""
        matrix = self._build_matrix(pair for source in self._sources for pair in source.non_adjacent)
        if not self:
            return matrix
        matrix[np.ix_(self.randomized, self.fixed)] = True
        np.fill_diagonal(matrix, False)
        return matrix | matrix.T

    @cached_property
    def confounded(self) -> Bools:
        """The pairs that have a bidirected edge, and no other."""
        pairs = (pair for source in self._sources for pair in source.confounded)
        return self._build_matrix(pair[::step] for pair in pairs for step in (1, -1))

    @cached_property
    def explicitly_forbidden(self) -> Bools:
        """The edges forbidden pair by pair, as opposed to by tiers, `fixed` or `final`."""
        forbidden = self._build_matrix(pair for source in self._sources for pair in source.forbidden)
        return forbidden | self.non_adjacent | self.confounded

    @cached_property
    def forbidden(self) -> Bools:
        """The edges that any constraint forbids."""
        if not self:
            return self._build_matrix(())
        matrix = self.explicitly_forbidden | self._in_earlier_tier.T | self.fixed | self.final[:, None]
        np.fill_diagonal(matrix, False)
        return matrix

    @cached_property
    def precedes(self) -> Bools:
        """Whether the causal order can put the row before the column without excluding any allowed graph."""
        if not self:
            return self._build_matrix(())
        stages = np.where(self.fixed, 0, np.where(self.final, 2, 1))
        is_intermediate = stages == 1
        return (
            self.required
            | (stages[:, None] < stages)
            | (self._in_earlier_tier & is_intermediate & is_intermediate[:, None])
        )

    @property
    def excluded_pairs(self) -> Bools:
        """The pairs in which neither may cause the other."""
        return self.forbidden & self.forbidden.T if self else self.forbidden

    @cached_property
    def allowed_parents(self) -> Bools:
        """Row v is the mask of the nodes that may be parents of v."""
        matrix = ~self.forbidden.T if self else np.ones((self.size, self.size), np.bool_)
        np.fill_diagonal(matrix, False)
        return np.ascontiguousarray(matrix)

    @cached_property
    def orientation_rules(self) -> Ints:
        """`Rule.KNOWLEDGE` where an edge between row and column can only be oriented row -> column."""
        rules = np.zeros((self.size, self.size), np.int8)
        if self:
            rules[self.required | self.forbidden.T] = Rule.KNOWLEDGE
        return rules

    @cached_property
    def _in_earlier_tier(self) -> Bools:
        matrix = self._build_matrix(())
        for source in self._sources:
            in_later_tier = self._build_mask(())
            for tier in map(self._build_mask, reversed(source.tiers)):
                matrix[np.ix_(tier, in_later_tier)] = True
                in_later_tier |= tier
        return matrix

    def _build_mask(self, names: Iterable[str]) -> Bools:
        mask = np.zeros(self.size, np.bool_)
        mask[[self._index_by_name[name] for name in names if name in self._index_by_name]] = True
        return mask

    def _build_matrix(self, pairs: Iterable[Sequence[str]]) -> Bools:
        matrix = np.zeros((self.size, self.size), np.bool_)
        for a, b in pairs:
            if a in self._index_by_name and b in self._index_by_name:  # An excluded column has no edges.
                matrix[self._index_by_name[a], self._index_by_name[b]] = True
        return matrix
