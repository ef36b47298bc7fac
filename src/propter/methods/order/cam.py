"""Causal additive models (CAM)."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from propter.core.arrays import Bools
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.independence.significance import choose_alpha
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.directions import unorient_reversible_edges
from propter.methods.order.moves import FittedOrder
from propter.methods.order.noise_models import (
    build_additive_models,
    compute_additive_penalty,
    compute_term_p_values,
    mark_nonlinear_edges,
)
from propter.methods.order.search import search_orders, select_parents
from propter.preprocessing.requirements import require_numeric_rows
from propter.preprocessing.view import SearchView
from propter.scores.noise import NoiseModels
from propter.scores.penalties import Penalty
from propter.scores.score import screen_candidates

_DEFAULT_ALPHA = 1e-5
_SEARCH_ALPHA = 1e-4  # Approximately the significance level that the search's BIC penalty implies.
_WEAK_PENALTY = Penalty(0.15)


@dataclass(frozen=True)
class Cam(Method):
    """Orders the columns by how well sums of curves fit, then prunes by significance (Bühlmann et al. 2014)."""

    name = "cam"
    assumptions = ("additive nonlinear effects", "Gaussian noise", "no hidden causes", "no feedback")
    grid: ClassVar = {"alpha": (1e-8, 1e-6, 1e-4, *options.STUDY_GRID)}
    late_options = ("alpha",)
    uses_experiments = True
    max_columns = 1000

    alpha: float | None = options.alpha(None)
    restarts: int = options.restarts(5)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        require_numeric_rows(table, repr(self.name))
        models, candidates, best = run.shared(self.costly_part, lambda: self._search_orders(table, constraints, run))
        dag, alpha = best.to_dag(), choose_alpha(table, self.alpha, default_alpha=_DEFAULT_ALPHA)
        if alpha > _SEARCH_ALPHA:  # Edges that the search rejected may then be significant.
            weakly_penalised_score = replace(models.build_score(_WEAK_PENALTY), candidates=candidates)
            dag |= run.shared(
                (self.costly_part, _WEAK_PENALTY),
                partial(select_parents, table, weakly_penalised_score, constraints, best.order, run),
            )
        dag &= (compute_term_p_values(models.moments, dag, table) < alpha) | constraints.required
        return unorient_reversible_edges(dag, table, constraints, mark_nonlinear_edges(models, dag))

    def _search_orders(
        self, table: SearchView, constraints: Constraints, run: Run
    ) -> tuple[NoiseModels, Bools | None, FittedOrder]:
        models = build_additive_models(table)
        score = screen_candidates(table, models.build_score(compute_additive_penalty(table)), run)
        return models, score.candidates, search_orders(table, score, constraints, run, self.restarts)
