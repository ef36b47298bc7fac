"""Zhang's (2008) complete orientation rules for FCI.

Each rule examines the circle in a *-o b, and returns whether it changed a mark.
"""

from collections.abc import Callable, Iterator
from functools import partial

from propter.core.run import Run
from propter.graph.marks import ARROW, CIRCLE, TAIL, Rule
from propter.methods.constraint.pag import Pag

type SeparatingSetLookup = Callable[[int, int], list[int]]
type OrientationRule = Callable[[Pag, int, int], bool]


def apply_orientation_rules(pag: Pag, get_separating_set: SeparatingSetLookup, run: Run) -> None:
    """Apply R1 to R10 until none changes a mark."""
    # A later group runs only when the earlier, cheaper groups are exhausted.
    groups: list[list[OrientationRule]] = [
        [_orient_away_from_collider, _orient_away_from_cycle, _orient_double_triangle],
        [partial(_orient_discriminating_path, get_separating_set=get_separating_set)],
        [_orient_circle_cycle, _orient_selection_tail, _orient_transitive_tail, _orient_tail_by_uncovered_paths],
    ]
    group_index = 0
    while group_index < len(groups) and not run.stopped:
        changed = [any(rule(pag, a, b) for rule in groups[group_index]) for a, b in pag.iterate_circles()]
        group_index = 0 if any(changed) else group_index + 1


def _orient_away_from_collider(pag: Pag, a: int, b: int) -> bool:
    """Apply R1: an unshielded c *-> b o-* a is a non-collider, so b -> a."""
    applies = any(c != a and pag[c][b] == ARROW and c not in pag[a] for c in pag[b])
    return applies and pag.orient_edge(b, a, Rule.NO_NEW_COLLIDER)


def _orient_away_from_cycle(pag: Pag, a: int, b: int) -> bool:
    """Apply R2: with a -> c *-> b or a *-> c -> b, b cannot be an ancestor of a."""
    applies = any(pag[a][c] == ARROW == pag[c].get(b) and TAIL in (pag[c][a], pag[b][c]) for c in pag[a])
    return applies and pag.set_mark(a, b, ARROW, Rule.NO_CYCLE)


def _orient_double_triangle(pag: Pag, a: int, b: int) -> bool:
    """Apply R3: with an unshielded collider c *-> b <-* e and c *-o a o-* e, b cannot be an ancestor of a."""
    endpoints = [c for c in pag[a] if pag[c][a] == CIRCLE and pag[c].get(b) == ARROW]
    applies = any(c < e and e not in pag[c] for c in endpoints for e in endpoints)
    return applies and pag.set_mark(a, b, ARROW, Rule.DOUBLE_TRIANGLE)


def _orient_discriminating_path(pag: Pag, a: int, b: int, get_separating_set: SeparatingSetLookup) -> bool:
    """Apply R4: a path of colliders that are all parents of a leads to b from a node that is not adjacent to a.

    Then b is a collider on that path if and only if it is not in the separating set of that node and a.
    """
    queue = [(c, c) for c in pag[b] if pag[b][c] == ARROW and pag.is_parent(c, a)]
    visited = {a, b, *(c for c, _ in queue)}
    for node, neighbour_of_b in queue:
        for predecessor in (e for e in pag[node] if e not in visited and pag[e][node] == ARROW):
            if predecessor not in pag[a]:
                if b in get_separating_set(predecessor, a):
                    return pag.orient_edge(b, a, Rule.DISCRIMINATING_PATH)
                arrowheads = (neighbour_of_b, b), (a, b), (b, a)
                changed = [pag.set_mark(u, v, ARROW, Rule.DISCRIMINATING_PATH) for u, v in arrowheads]
                return any(changed)
            if pag.is_parent(predecessor, a) and pag[node][predecessor] == ARROW:
                visited.add(predecessor)
                queue.append((predecessor, neighbour_of_b))
    return False


def _orient_circle_cycle(pag: Pag, a: int, b: int) -> bool:
    """Apply R5: an uncovered cycle of o-o edges can have no arrowhead, which only selection bias explains."""

    def is_circle_edge(u: int, v: int) -> bool:
        return pag[u][v] == pag[v][u] == CIRCLE

    for second in (c for c in pag[a] if is_circle_edge(a, b) and c != b and c not in pag[b] and is_circle_edge(a, c)):
        for path in _iterate_uncovered_paths(pag, a, second, is_circle_edge):
            if path[-1] == b and path[-2] not in pag[a]:
                for u, v in zip(path, path[1:] + path[:1], strict=True):
                    pag.set_mark(u, v, TAIL, Rule.SELECTION)
                    pag.set_mark(v, u, TAIL, Rule.SELECTION)
                return True
    return False


def _orient_selection_tail(pag: Pag, a: int, b: int) -> bool:
    """Apply R6 and R7: c - b, or an unshielded c -o b, excludes an arrowhead at b."""
    tails = (c for c in pag[b] if c != a and pag[b][c] == TAIL)
    applies = any(pag[c][b] == TAIL or (pag[c][b] == CIRCLE and c not in pag[a]) for c in tails)
    return applies and pag.set_mark(a, b, TAIL, Rule.SELECTION)


def _orient_transitive_tail(pag: Pag, a: int, b: int) -> bool:
    """Apply R8: with b o-> a, and b -> c -> a or b -o c -> a, b is an ancestor of a."""
    applies = pag[b][a] == ARROW and any(pag[c][b] == TAIL != pag[b][c] and pag.is_parent(c, a) for c in pag[b])
    return applies and pag.set_mark(a, b, TAIL, Rule.ANCESTRY)


def _orient_tail_by_uncovered_paths(pag: Pag, a: int, b: int) -> bool:
    """Apply R9 and R10: with b o-> a, some uncovered potentially directed path from b must be directed to a."""
    if pag[b][a] != ARROW:
        return False

    def is_potentially_directed(u: int, v: int) -> bool:
        return pag[v][u] != ARROW and pag[u][v] != TAIL

    reachable = {
        c: {path[-1] for path in _iterate_uncovered_paths(pag, b, c, is_potentially_directed)}
        for c in pag[b]
        if c != a and is_potentially_directed(b, c)
    }
    parents = {c: {e for e in nodes if pag.is_parent(e, a)} for c, nodes in reachable.items()}
    r9_applies = any(a in nodes and c not in pag[a] for c, nodes in reachable.items())
    r10_applies = any(
        c < e and e not in pag[c] and parents[c] and parents[e] and len(parents[c] | parents[e]) > 1
        for c in parents
        for e in parents
    )
    return (r9_applies or r10_applies) and pag.set_mark(a, b, TAIL, Rule.ANCESTRY)


def _iterate_uncovered_paths(
    pag: Pag, first: int, second: int, is_allowed: Callable[[int, int], bool]
) -> Iterator[list[int]]:
    """Yield a shortest path to each edge that can be reached with every consecutive triple unshielded."""
    paths, visited_edges = [[first, second]], {(first, second)}
    for path in paths:
        yield path
        previous, node = path[-2:]
        for successor in pag[node]:
            if (
                (node, successor) not in visited_edges
                and successor not in pag[previous]
                and successor not in path
                and is_allowed(node, successor)
            ):
                visited_edges.add((node, successor))
                paths.append([*path, successor])
