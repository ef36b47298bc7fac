"""Ancestry and d-separation in directed graphs, cyclic or not."""

from collections.abc import Collection, Iterable
from copy import copy
from typing import Self

import numpy as np

from propter.core.arrays import Bools
from propter.graph.marks import find_nonzero_indices
from propter.graph.traversal import find_reachable


class DirectedGraph:
    """The parent and child lists of the graph with an edge from row to column wherever `adjacency` is true."""

    def __init__(self, adjacency: Bools) -> None:
        self.children: list[list[int]] = [[] for _ in adjacency]
        self.parents: list[list[int]] = [[] for _ in adjacency]
        for cause, effect in np.transpose(find_nonzero_indices(adjacency)).tolist():
            self.children[cause].append(effect)
            self.parents[effect].append(cause)

    def copy_without_edges(self, sources: Collection[int], targets: Collection[int] | None = None) -> Self:
        """Return a copy with no edge from `sources` to `targets`, which by default are all nodes."""
        subgraph = copy(self)
        subgraph.children, subgraph.parents = self.children.copy(), self.parents.copy()
        for source in sources:
            removed_children = {child for child in self.children[source] if targets is None or child in targets}
            subgraph.children[source] = [child for child in self.children[source] if child not in removed_children]
            for child in removed_children:
                subgraph.parents[child] = [parent for parent in subgraph.parents[child] if parent != source]
        return subgraph

    def find_ancestors(self, nodes: Iterable[int]) -> set[int]:
        """Return `nodes` and every node with a directed path to one of them."""
        return find_reachable(self.parents.__getitem__, nodes)

    def find_descendants(self, nodes: Iterable[int]) -> set[int]:
        """Return `nodes` and every node with a directed path from one of them."""
        return find_reachable(self.children.__getitem__, nodes)

    def is_d_separated(self, a: int, b: int, given: Collection[int]) -> bool:
        """Return whether `given` blocks every walk between a and b (Shachter's Bayes ball)."""
        stack = [(a, False)]  # A node, and whether the walk entered it at an arrowhead.
        visited = set(stack)
        while stack:
            node, entered_at_head = stack.pop()
            if node == b:
                return False
            next_states = [] if node in given else [(child, True) for child in self.children[node]]
            if entered_at_head == (node in given):  # A conditioned collider, or an unconditioned chain or fork.
                next_states += [(parent, False) for parent in self.parents[node]]
            unvisited = set(next_states) - visited
            visited |= unvisited
            stack += unvisited
        return True
