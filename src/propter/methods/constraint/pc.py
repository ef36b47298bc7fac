"""The PC algorithm, conservative PC, and SGS."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.core.compiled import kernel
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.equivalence import apply_meek_rules, can_orient, orient_edge
from propter.graph.marks import CIRCLE, NONE, Rule
from propter.graph.pdag import Pdag, remove_edge
from propter.methods.base import Fit
from propter.methods.constraint.adjacency import AdjacencySearch, ConstraintMethod
from propter.preprocessing.view import SearchView


@dataclass(frozen=True)
class Pc(ConstraintMethod):
    """Removes each edge that some set of neighbours explains, then orients colliders (Spirtes and Glymour 1991)."""

    name = "pc"
    assumptions = ("no hidden causes", "no feedback", "faithfulness")
    is_conservative: ClassVar[bool] = False

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        search = AdjacencySearch(self, table, constraints, run, excluded=constraints.excluded_pairs)
        search.find_skeleton(lambda adjacent: self._get_candidates(adjacent, constraints))
        candidate_mask = self._get_candidates(search.adjacent, constraints)
        triples = search.score_triples(candidate_mask, all_sizes=self.is_conservative)
        is_separated = np.array([triples.p_without_middle, triples.p_with_middle]) > search.alpha
        is_ambiguous = is_separated[0] == is_separated[1] if self.is_conservative else ~is_separated.any(axis=0)
        is_collider = ~is_ambiguous & (triples.p_without_middle > triples.p_with_middle)
        graph = orient_by_constraints(search.adjacent, constraints)
        orient_colliders(graph, triples.rank_colliders(is_collider))
        # Meek's rules treat an unshielded triple as a non-collider, so shield the ambiguous triples while they run.
        ambiguous_triples = triples.nodes[is_ambiguous]
        first, _, last = ambiguous_triples.T
        graph.marks[first, last] = graph.marks[last, first] = CIRCLE
        apply_meek_rules(graph, graph.nodes, True)
        graph.marks[first, last] = graph.marks[last, first] = NONE
        return Fit(
            graph.marks,
            graph.rules,
            evidence=[search.separations],
            triples={"ambiguous": list(map(tuple, ambiguous_triples.tolist()))} if self.is_conservative else {},
            notes=[*search.diagnostics],
        )

    def _get_candidates(self, adjacent: Bools, constraints: Constraints) -> Bools:
        """Return each node's possible parents, because the parents of one endpoint separate any non-adjacent pair."""
        return adjacent & constraints.allowed_parents if constraints else adjacent


@dataclass(frozen=True)
class Cpc(Pc):
    """PC that orients a collider only if every separating set agrees (Ramsey, Zhang and Spirtes 2006)."""

    name = "cpc"
    is_conservative = True


@dataclass(frozen=True)
class Sgs(Cpc):
    """Tests each pair given every set of other columns (Spirtes, Glymour and Scheines 1993)."""

    name = "sgs"
    max_columns = 20

    def _get_candidates(self, adjacent: Bools, constraints: Constraints) -> Bools:
        return constraints.allowed_parents


def orient_by_constraints(adjacent: Bools, constraints: Constraints) -> Pdag:
    """Return the skeleton `adjacent` with the orientations that `constraints` imply."""
    graph = Pdag.from_marks(adjacent.view(np.int8))
    if constraints:
        implied = adjacent & (constraints.orientation_rules > 0) & ~constraints.required
        _orient_or_remove_edges(graph, np.concatenate([np.argwhere(constraints.required), np.argwhere(implied)]).copy())
    return graph


@kernel
def _orient_or_remove_edges(graph: Pdag, edges: Ints) -> None:
    for a, b in edges:
        if not orient_edge(graph, a, b, Rule.KNOWLEDGE.value):  # b -> a is forbidden, and a -> b closes a cycle.
            remove_edge(graph, a, b)


@kernel
def orient_colliders(graph: Pdag, triples: Ints) -> None:
    """Orient `triples` as colliders, in order. Skip both edges of a collider that conflicts with an earlier one."""
    for first, middle, last in triples:
        if can_orient(graph, first, middle) and can_orient(graph, last, middle):
            orient_edge(graph, first, middle, Rule.COLLIDER.value)
            orient_edge(graph, last, middle, Rule.COLLIDER.value)
