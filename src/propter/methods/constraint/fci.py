"""Fast causal inference (FCI), which allows for latent confounders."""

from dataclasses import dataclass, replace

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.core.compiled import kernel
from propter.core.options import IntegerOption
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW, Rule
from propter.graph.types import GraphType
from propter.methods.base import Fit
from propter.methods.constraint.adjacency import AdjacencySearch, ConstraintMethod, UnshieldedTriples
from propter.methods.constraint.adjacency_lists import AdjacencyLists
from propter.methods.constraint.pag import Pag
from propter.methods.constraint.zhang import apply_orientation_rules
from propter.preprocessing.view import SearchView

_MAX_POSSIBLE_D_SEP_SIZE = 64


@dataclass(frozen=True)
class Fci(ConstraintMethod):
    """PC's idea with hidden causes allowed; marks speak of ancestry (Spirtes et al. 1995, Zhang 2008)."""

    name = "fci"
    assumptions = ("no feedback", "faithfulness")
    max_columns = 5000

    max_sets: int = IntegerOption("The most possible-d-sep sets of one size to try for a column.")(400)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        search = AdjacencySearch(self, table, constraints, run, excluded=constraints.non_adjacent)
        search.find_skeleton()
        colliders = _select_colliders(search.score_triples(search.adjacent), search.alpha)
        if not run.stopped and _remove_by_possible_d_sep(search, colliders, self.max_sets):
            colliders = _select_colliders(search.score_triples(search.adjacent), search.alpha)
        pag = Pag(search.adjacent)
        pag.apply_knowledge(constraints)
        for a, b in np.argwhere(constraints.required).tolist():
            pag.orient_edge(a, b, Rule.KNOWLEDGE)
        for first, middle, last in colliders.tolist():
            pag.set_mark(first, middle, ARROW, Rule.COLLIDER)
            pag.set_mark(last, middle, ARROW, Rule.COLLIDER)
        run.report_progress("Orienting edges")
        apply_orientation_rules(pag, search.separations.get_separating_set, run)
        return replace(pag.to_fit(GraphType.PAG), evidence=[search.separations], notes=[*search.diagnostics])


def _select_colliders(triples: UnshieldedTriples, alpha: float) -> Ints:
    return triples.rank_colliders(triples.p_without_middle > np.maximum(triples.p_with_middle, alpha))


def _remove_by_possible_d_sep(search: AdjacencySearch, colliders: Ints, max_sets: int) -> bool:
    """Remove the edges that a subset of possible-d-sep separates, and return whether there were any."""
    arrowheads = np.zeros_like(search.adjacent)
    arrowheads[colliders[:, 0], colliders[:, 1]] = arrowheads[colliders[:, 2], colliders[:, 1]] = True
    d_sep_links, set_size = _find_possible_d_sep_links(search.adjacent, colliders), 1
    possible_d_sep = _find_possible_d_sep(search.adjacent, arrowheads)
    while (
        d_sep_links.any()
        and set_size <= search.max_informative_set_size
        and search.remove_edges(possible_d_sep, set_size, max_sets, d_sep_links)
    ):
        set_size += 1
    return bool((d_sep_links & ~search.adjacent).any())


def _find_possible_d_sep_links(adjacent: Bools, colliders: Ints) -> Bools:
    """Return the edges x - y that may lie on a path u <-> x <-> y <-> v whose endpoints are not adjacent.

    Only these can need possible-d-sep (Claassen, Mooij and Heskes 2013). Testing no others saves time, and prevents
    the removal of true edges by the type II errors of repeated tests.
    """
    neighbours = [set(row.nonzero()[0].tolist()) for row in adjacent]
    collider_set = {triple for a, b, c in colliders.tolist() for triple in ((a, b, c), (c, b, a))}

    def find_predecessors(x: int, y: int) -> set[int]:
        """Return each u for which u - x - y may be a collider."""
        return {u for u in neighbours[x] if u in neighbours[y] or (u, x, y) in collider_set}

    d_sep_links = np.zeros_like(adjacent)
    for x, y in np.argwhere(np.triu(adjacent)).tolist():
        successors = find_predecessors(y, x)
        d_sep_links[x, y] = d_sep_links[y, x] = any(successors - neighbours[u] - {u} for u in find_predecessors(x, y))
    return d_sep_links


def _find_possible_d_sep(adjacent: Bools, arrowheads: Bools) -> AdjacencyLists:
    """Return for each node, nearest first, those that it reaches by paths on which every triple may be a collider."""
    neighbours = AdjacencyLists.from_matrix(adjacent)
    node_count, arc_count = len(adjacent), len(neighbours.items)
    members = np.full((node_count, max(_MAX_POSSIBLE_D_SEP_SIZE, neighbours.lengths.max())), -1, np.int32)
    scratch = np.empty((arc_count, 2), np.int64), np.full(arc_count, -1), np.full(node_count, -1)
    _traverse_collider_paths(neighbours, adjacent, arrowheads, members, *scratch)
    return AdjacencyLists.from_pairs(np.nonzero(members >= 0)[0], members[members >= 0], node_count)


@kernel
def _traverse_collider_paths(
    neighbours: AdjacencyLists,
    adjacent: Bools,
    arrowheads: Bools,
    members: Ints,
    queue: Ints,
    arc_visited_from: Ints,
    node_visited_from: Ints,
) -> None:
    """Fill row x of `members` by a breadth-first search over arcs from x."""
    for x in range(len(adjacent)):
        node_visited_from[x] = x
        member_count = queue_end = queue_start = 0
        previous = node = x
        while member_count < members.shape[1]:
            for arc in range(neighbours.offsets[node], neighbours.offsets[node + 1]):
                successor = neighbours.items[arc]
                is_open = (
                    node == x
                    or adjacent[previous, successor]
                    or (arrowheads[previous, node] and arrowheads[successor, node])
                )
                if is_open and successor != previous and successor != x and arc_visited_from[arc] != x:
                    arc_visited_from[arc], queue[queue_end, 0], queue[queue_end, 1] = x, node, successor
                    queue_end += 1
            if queue_start == queue_end:
                break
            previous, node = queue[queue_start, 0], queue[queue_start, 1]
            queue_start += 1
            if node_visited_from[node] != x:
                node_visited_from[node], members[x, member_count] = x, node
                member_count += 1
