"""A partially directed graph that kernels can edit and traverse in time proportional to its edge count."""

from typing import NamedTuple, Self

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.core.compiled import inlined, kernel, subroutine
from propter.graph.marks import ARROW, NONE, TAIL


class Pdag(NamedTuple):
    marks: Ints
    rules: Ints
    neighbours: Ints  # Row v starts with the `degree[v]` nodes adjacent to v.
    degree: Ints
    queue: Ints  # The nodes of the current breadth-first search, in visiting order.
    is_visited: Bools  # The mask of those nodes, until `clear_visited`.

    @classmethod
    def from_marks(cls, marks: Ints) -> Self:
        node_count = len(marks)
        graph = cls(
            marks=np.array(marks, np.int8, order="C"),
            rules=np.zeros((node_count, node_count), np.int8),
            neighbours=np.empty((node_count, node_count), np.int32),
            degree=np.zeros(node_count, np.int32),
            queue=np.empty(node_count, np.int32),
            is_visited=np.zeros(node_count, np.bool_),
        )
        _fill_neighbours(graph)
        return graph

    @property
    def nodes(self) -> Ints:
        return np.arange(len(self.marks), dtype=np.int32)


@kernel
def _fill_neighbours(graph: Pdag) -> None:
    for a in range(len(graph.marks)):
        for b in range(len(graph.marks)):
            if graph.marks[a, b] != NONE:
                graph.neighbours[a, graph.degree[a]] = b
                graph.degree[a] += 1


@inlined
def get_neighbours(graph: Pdag, node: int) -> Ints:
    return graph.neighbours[node, : graph.degree[node]]


@subroutine
def is_directed(marks: Ints, a: int, b: int) -> bool:
    return marks[a, b] == ARROW


@subroutine
def is_undirected(marks: Ints, a: int, b: int) -> bool:
    return marks[a, b] == TAIL and marks[b, a] == TAIL


@subroutine
def set_directed_edge(graph: Pdag, a: int, b: int, rule: int) -> None:
    """Set the edge between a and b to a -> b, adding it if it is absent."""
    if graph.marks[a, b] == NONE:
        for node, other in ((a, b), (b, a)):
            graph.neighbours[node, graph.degree[node]] = other
            graph.degree[node] += 1
    graph.marks[a, b], graph.marks[b, a] = ARROW, TAIL
    graph.rules[a, b], graph.rules[b, a] = rule, 0


@subroutine
def remove_edge(graph: Pdag, a: int, b: int) -> None:
    for node, other in ((a, b), (b, a)):
        graph.marks[node, other] = graph.rules[node, other] = NONE
        graph.degree[node] -= 1
        for index in range(graph.degree[node]):
            if graph.neighbours[node, index] == other:
                graph.neighbours[node, index] = graph.neighbours[node, graph.degree[node]]


@subroutine
def visit_node(graph: Pdag, node: int, visited_count: int) -> int:
    """Append `node` to the queue unless it is already visited, and return the new `visited_count`."""
    if graph.is_visited[node]:
        return visited_count
    graph.is_visited[node] = True
    graph.queue[visited_count] = node
    return visited_count + 1


@subroutine
def visit_descendants(graph: Pdag, head: int, visited_count: int, follow_undirected: bool) -> int:
    """Search breadth-first from `queue[head:visited_count]`, and return the new `visited_count`.

    The nodes before `head` are not expanded, so they block every path through them.
    """
    while head < visited_count:
        node = graph.queue[head]
        head += 1
        for other in get_neighbours(graph, node):
            if graph.marks[node, other] == ARROW or (follow_undirected and graph.marks[other, node] == TAIL):
                visited_count = visit_node(graph, other, visited_count)
    return visited_count


@subroutine
def clear_visited(graph: Pdag, visited_count: int) -> None:
    for node in graph.queue[:visited_count]:
        graph.is_visited[node] = False


@subroutine
def is_ancestor(graph: Pdag, a: int, b: int) -> bool:
    visited_count = visit_descendants(graph, 0, visit_node(graph, a, 0), False)
    is_reachable = bool(graph.is_visited[b])
    clear_visited(graph, visited_count)
    return is_reachable
