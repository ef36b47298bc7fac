"""Greedy equivalence search under background knowledge, from any initial graph."""

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.core.compiled import kernel
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.equivalence import compute_equivalence_class, find_dag_extension, orient_and_propagate
from propter.graph.knowledge import Knowledge
from propter.graph.marks import ARROW, Rule
from propter.graph.pdag import Pdag
from propter.methods.base import Fit
from propter.methods.directions import compute_direction_rules
from propter.methods.greedy.search import run_greedy_search
from propter.preprocessing.view import SearchView
from propter.scores.family import Family, add_parent, compute_family_score, is_full, reset_family
from propter.scores.score import Score, prepare_family_factory, screen_candidates


def search_equivalence_classes(
    initial_marks: Ints, table: SearchView, score: Score, constraints: Constraints, schedule: str, run: Run
) -> Fit:
    """Return the equivalence class at which the search from `initial_marks` converges, with its score."""
    score = screen_candidates(table, score, run)

    def search_from(marks: Ints, constraints: Constraints) -> tuple[Pdag, Family]:
        rules, family = (
            compute_direction_rules(table, constraints),
            prepare_family_factory(table, score, constraints, run)(),
        )
        graph = compute_equivalence_class(marks, rules)
        run_greedy_search(graph, family, np.ascontiguousarray(constraints.required.T), rules, schedule, run)
        return graph, family

    graph, family = search_from(initial_marks, constraints)
    if constraints:
        # The search path to the optimum may pass through graphs that violate the constraints. So continue
        # without them, and keep that result if it satisfies them.
        unconstrained = search_from(graph.marks, Constraints(Knowledge(), table.names))[0]
        graph = unconstrained if _impose_constraints(unconstrained, constraints) else graph
    return Fit(graph.marks, graph.rules, score=_compute_dag_score(family, find_dag_extension(graph.marks) == ARROW))


def _impose_constraints(graph: Pdag, constraints: Constraints) -> bool:
    """Add the orientations that `constraints` imply to a CPDAG in place, and return whether it satisfies them all."""
    adjacent = graph.marks != 0
    if (constraints.required & ~adjacent).any() or (adjacent & constraints.excluded_pairs).any():
        return False
    implied_edges = np.argwhere(adjacent & (constraints.orientation_rules > 0))
    return all(orient_and_propagate(graph, a, b, Rule.KNOWLEDGE) for a, b in implied_edges)


@kernel
def _compute_dag_score(family: Family, dag: Bools) -> float:
    total = 0.0
    for child in range(len(dag)):
        reset_family(family, child)
        for parent in range(len(dag)):
            if dag[parent, child] and not is_full(family):
                add_parent(family, parent)
        total += compute_family_score(family)
    return total
