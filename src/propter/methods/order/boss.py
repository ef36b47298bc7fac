"""Best order score search (BOSS)."""

from dataclasses import dataclass, replace
from typing import ClassVar

from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import convert_adjacency_to_marks
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.directions import unorient_reversible_edges
from propter.methods.greedy.equivalence_search import search_equivalence_classes
from propter.methods.order.noise_models import find_identifiable_directions
from propter.methods.order.search import search_orders
from propter.preprocessing.view import SearchView
from propter.scores import UserScore, build_score
from propter.scores.score import screen_candidates

_DEFAULT_PENALTY = 3.0


@dataclass(frozen=True)
class Boss(Method):
    """Searches over causal orders for the graph with the best score (Andrews et al. 2023)."""

    name = "boss"
    assumptions = ("no hidden causes", "no feedback")
    grid: ClassVar = {"penalty": (0.5, 1, 1.5, 2, 3, 4, 8)}
    uses_experiments = True

    score: str | UserScore | None = options.score(None)
    penalty: float | None = options.penalty(None)
    restarts: int | None = options.restarts(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        score = screen_candidates(
            table, build_score(table, self.score, self.penalty, default_penalty=_DEFAULT_PENALTY), run
        )
        restarts = compute_default_restarts(table.column_count) if self.restarts is None else self.restarts
        best = search_orders(table, score, constraints, run, restarts)
        if score.is_score_equivalent:
            # The order search can end in a local optimum. In the large-sample limit, equivalence search has none.
            return search_equivalence_classes(
                convert_adjacency_to_marks(best.to_dag()), table, score, constraints, "xges", run
            )
        rules = find_identifiable_directions(table, best.to_dag(), allow_nonlinear=self.score != "entropy")
        return replace(
            unorient_reversible_edges(best.to_dag(), table, constraints, rules), score=float(best.scores.sum())
        )


def compute_default_restarts(column_count: int) -> int:
    """Return the default restart count. With many columns, a restart is expensive and rarely changes the result."""
    return min(50, 2000 // column_count) if column_count <= 500 else 0
