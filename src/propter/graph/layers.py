"""A graph as two matrices, so that a pair can have both a direct edge and a latent confounder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.graph.marks import ARROW, CIRCLE, NONE, TAIL, find_parents

# Lazy because it loads Numba, which building a `Graph` does not need.
lazy from propter.graph.equivalence import find_dag_extension


@dataclass(frozen=True, eq=False)
class EdgeLayers:
    """In each matrix, an edge runs from the row to the column.

    Attributes:
        marks: every edge but the bidirected ones; see `propter.graph.marks`.
        confounded: the pairs that share a latent confounder; symmetric.
    """

    marks: Ints
    confounded: Bools

    @classmethod
    def from_marks(cls, marks: Ints) -> Self:
        """Split a search's `marks`, in which a bidirected edge denotes a latent confounder."""
        confounded = (marks == ARROW) & (marks.T == ARROW)
        return cls(marks * ~confounded, confounded)

    def __len__(self) -> int:
        return len(self.marks)

    @cached_property
    def directed(self) -> Bools:
        return (self.marks & ARROW > 0) & (self.marks.T & TAIL > 0)

    @cached_property
    def undirected(self) -> Bools:
        return (self.marks == TAIL) & (self.marks.T == TAIL)

    @cached_property
    def circle_marked(self) -> Bools:
        """The pairs with a circle at either end."""
        return (self.marks == CIRCLE) | (self.marks.T == CIRCLE)

    @cached_property
    def adjacent(self) -> Bools:
        return (self.marks != NONE) | self.confounded

    @property
    def possibly_directed(self) -> Bools:
        """The edges that may be oriented row -> column: those with no arrowhead at the row, and two-cycles."""
        return (self.marks != NONE) & (self.marks.T != ARROW)

    def find_parents(self, *children: int) -> list[int]:
        """Return the nodes with an edge into one of `children`, bidirected edges excluded."""
        return find_parents(self.marks, children)

    def find_dag_extension(self, rng: np.random.Generator | None = None) -> Bools:
        """Return the adjacency matrix of an orientation that adds no cycle or collider; random if `rng` is given."""
        return find_dag_extension(np.where(self.marks == CIRCLE, TAIL, self.marks), rng) & ARROW > 0

    def add_latent_nodes(self, adjacency: Bools) -> Bools:
        """Return `adjacency` extended by one latent parent for each confounded pair."""
        pairs = np.argwhere(np.triu(self.confounded))
        adjacency = np.pad(adjacency, (0, len(pairs)))
        adjacency[len(self) + np.arange(len(pairs))[:, None], pairs] = True
        return adjacency
