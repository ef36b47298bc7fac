"""Chickering's (2002) insert and delete operators, and the reverse operator of XGES (Nazaret and Blei 2024).

Each operator changes the edge between some x and a node y. Its score depends on y's parents and on
a clique of y's undirected neighbours, so one enumeration of those cliques scores all three kinds.
"""

from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import subroutine
from propter.graph.equivalence import orient_edge
from propter.graph.marks import NONE
from propter.graph.pdag import (
    Pdag,
    clear_visited,
    get_neighbours,
    is_ancestor,
    is_directed,
    is_undirected,
    remove_edge,
    set_directed_edge,
    visit_descendants,
    visit_node,
)
from propter.scores.family import (
    TOLERANCE,
    Family,
    add_parent,
    compute_addition_delta,
    compute_removal_delta,
    find_best_addition,
    find_parent_slot,
    is_full,
    remove_parent,
    reset_family,
)

DELETE, REVERSE, INSERT = range(3)
_MAX_CLIQUES = 2048


class OperatorScores(NamedTuple):
    """The best operators at each node, and the scratch space for scoring them."""

    family: Family
    required: Bools  # One row for each child.
    score_changes: Floats  # For each kind and y, the score change of the best valid operator; 0 if none improves.
    best_x: Ints  # For each kind, the x of the best operator at the y that was scored last.
    best_clique: Ints  # For each kind, that operator's clique, terminated by -1.
    neighbours: Ints  # The undirected neighbours of y.
    clique_indices: Ints  # The index in `neighbours` of each member of the current clique.
    candidates: Bools
    removal_changes: Floats  # For each child and parent, the change in the child's score if their edge is reversed.


@subroutine
def score_parent_removals(graph: Pdag, operators: OperatorScores, child: int) -> None:
    """Recompute `removal_changes` for the parents of `child`. It is infinite if the edge cannot be reversed."""
    family = operators.family
    is_complete = _load_parents(graph, family, child)
    for parent in get_neighbours(graph, child):
        if is_directed(graph.marks, parent, child):
            is_reversible = is_complete and family.allowed[parent, child] and not operators.required[child, parent]
            operators.removal_changes[child, parent] = (
                compute_removal_delta(family, find_parent_slot(family, parent)) if is_reversible else np.inf
            )


@subroutine
def score_operators(graph: Pdag, operators: OperatorScores, y: int) -> None:
    """Find the best valid operator of each kind at y."""
    family, neighbours, clique_indices = operators.family, operators.neighbours, operators.clique_indices
    operators.score_changes[:, y] = 0.0
    neighbour_count = 0
    for x in get_neighbours(graph, y):
        if is_undirected(graph.marks, x, y):
            neighbours[neighbour_count] = x
            neighbour_count += 1
    _load_parents(graph, family, y)
    parent_count = family.head[1]
    clique_size = next_index = 0
    for _ in range(_MAX_CLIQUES):
        clique = family.parents[parent_count : parent_count + clique_size]
        _score_deletes(graph, operators, y, clique)
        if not is_full(family):
            _score_additions(graph, operators, y, clique, neighbours[:neighbour_count])
        # Depth first: extend the clique if possible, and otherwise backtrack.
        while (
            is_full(family)
            or next_index == neighbour_count
            or not _is_adjacent_to_all(graph, neighbours[next_index], clique)
        ):
            if next_index < neighbour_count:
                next_index += 1
            elif clique_size:
                clique_size -= 1
                next_index, clique = clique_indices[clique_size] + 1, clique[:clique_size]
                remove_parent(family, parent_count + clique_size)
            else:
                return
        add_parent(family, neighbours[next_index])
        clique_indices[clique_size] = next_index
        clique_size, next_index = clique_size + 1, next_index + 1


@subroutine
def _load_parents(graph: Pdag, family: Family, child: int) -> bool:
    """Load the parents of `child` into `family`, and return whether they are all within its capacity."""
    reset_family(family, child)
    for x in get_neighbours(graph, child):
        if is_directed(graph.marks, x, child):
            if is_full(family):
                return False
            add_parent(family, x)
    return True


@subroutine
def _is_adjacent_to_all(graph: Pdag, node: int, clique: Ints) -> bool:
    """Return whether `node` is adjacent to every other member of `clique`."""
    non_adjacent_count = 0
    for member in clique:
        non_adjacent_count += member != node and graph.marks[node, member] == NONE
    return non_adjacent_count == 0


@subroutine
def _is_improvement(operators: OperatorScores, kind: int, y: int, change: float) -> bool:
    return change < operators.score_changes[kind, y] - TOLERANCE


@subroutine
def _record_operator(operators: OperatorScores, kind: int, x: int, y: int, clique: Ints, change: float) -> None:
    operators.score_changes[kind, y], operators.best_x[kind] = change, x
    for index in range(len(clique)):
        operators.best_clique[kind, index] = clique[index]
    operators.best_clique[kind, len(clique)] = -1


@subroutine
def _score_deletes(graph: Pdag, operators: OperatorScores, y: int, clique: Ints) -> None:
    family = operators.family
    for slot in range(family.head[1]):
        x = family.parents[slot]
        if not operators.required[y, x] and _is_adjacent_to_all(graph, x, clique):
            change = compute_removal_delta(family, slot)
            if _is_improvement(operators, DELETE, y, change):
                _record_operator(operators, DELETE, x, y, clique, change)


@subroutine
def _score_additions(graph: Pdag, operators: OperatorScores, y: int, clique: Ints, neighbours: Ints) -> None:
    family, candidates = operators.family, operators.candidates
    candidates[:] = True
    for neighbour in neighbours:  # The clique must contain every neighbour of y that is adjacent to x.
        if find_parent_slot(family, neighbour) < 0:
            for x in get_neighbours(graph, neighbour):
                candidates[x] = False
    for x in get_neighbours(graph, y):
        if candidates[x] and is_directed(graph.marks, y, x) and operators.removal_changes[x, y] < np.inf:
            change = compute_addition_delta(family, x) + operators.removal_changes[x, y]
            if _is_improvement(operators, REVERSE, y, change) and not _has_other_path(graph, y, x, clique):
                _record_operator(operators, REVERSE, x, y, clique, change)
        candidates[x] = False
    x = find_best_addition(family, candidates)
    if x < 0 or not _is_improvement(operators, INSERT, y, compute_addition_delta(family, x)):
        return
    # An edge from any node that y reaches by a semi-directed path that avoids the clique would close a cycle.
    blocked_count = _block_nodes(graph, clique)
    visited_count = visit_descendants(graph, blocked_count, visit_node(graph, y, blocked_count), True)
    for node in graph.queue[:visited_count]:
        candidates[node] = False
    clear_visited(graph, visited_count)
    x = x if candidates[x] else find_best_addition(family, candidates)
    change = compute_addition_delta(family, x) if x >= 0 else 0.0
    if _is_improvement(operators, INSERT, y, change):
        _record_operator(operators, INSERT, x, y, clique, change)


@subroutine
def _block_nodes(graph: Pdag, nodes: Ints) -> int:
    """Mark `nodes` as visited so that they block a traversal, and return their count."""
    visited_count = 0
    for node in nodes:
        visited_count = visit_node(graph, node, visited_count)
    return visited_count


@subroutine
def _has_other_path(graph: Pdag, y: int, x: int, clique: Ints) -> bool:
    """Return whether a semi-directed path other than y -> x avoids the clique and x's undirected neighbours."""
    blocked_count = visit_node(graph, y, _block_nodes(graph, clique))
    for node in get_neighbours(graph, x):
        if is_undirected(graph.marks, x, node):
            blocked_count = visit_node(graph, node, blocked_count)
    visited_count = blocked_count
    for node in get_neighbours(graph, y):
        if node != x and not is_directed(graph.marks, node, y):
            visited_count = visit_node(graph, node, visited_count)
    visited_count = visit_descendants(graph, blocked_count, visited_count, True)
    is_reached = bool(graph.is_visited[x])
    clear_visited(graph, visited_count)
    return is_reached


@subroutine
def apply_operator(graph: Pdag, operators: OperatorScores, kind: int, y: int) -> None:
    """Apply the best operator of `kind` from the last `score_operators`. The caller must complete the PDAG.

    The operators are proved valid only without background knowledge, so this also checks for cycles.
    """
    x, clique = operators.best_x[kind], operators.best_clique[kind]
    if kind == DELETE:
        remove_edge(graph, x, y)
    for neighbour in get_neighbours(graph, y):
        node: Any = np.int64(neighbour)  # Numba needs both endpoints of an edge to have the same type.
        if not is_undirected(graph.marks, node, y):
            continue
        index = 0
        while clique[index] >= 0 and clique[index] != node:
            index += 1
        is_in_clique, is_adjacent_to_x = clique[index] == node, graph.marks[x, node] != NONE
        if kind == DELETE and is_adjacent_to_x and not is_in_clique:
            orient_edge(graph, y, node, 0)
            orient_edge(graph, x, node, 0)
        elif kind != DELETE and is_in_clique and not is_adjacent_to_x:
            orient_edge(graph, node, y, 0)
    if kind == REVERSE:
        remove_edge(graph, x, y)
    if kind != DELETE and not is_ancestor(graph, y, x):
        set_directed_edge(graph, x, y, 0)
