"""NOTEARS and DAGMA, which need only the covariance.

With `standardize=False` each has the published objective, which infers directions from the order of the marginal
variances. By default each noise term has its own variance, so the result is scale-invariant. That likelihood has many
local optima, so the optimiser is warm-started from an order search's graph.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.options import ChoiceOption
from propter.core.run import Run, limit_blas_threads
from propter.graph.constraints import Constraints
from propter.graph.marks import convert_adjacency_to_marks
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.continuous.objective import (
    INFEASIBLE,
    LinearLoss,
    ObjectiveValue,
    SmoothFunction,
    evaluate_log_determinant,
    evaluate_trace_exponential,
)
from propter.methods.continuous.optimiser import minimise_with_l1
from propter.methods.continuous.thresholding import EQUAL_VARIANCES_ASSUMED, threshold_to_dag
from propter.methods.continuous.warm_start import diagnose_warm_start
from propter.methods.directions import unorient_reversible_edges
from propter.methods.order.search import search_orders, select_parents, sort_by_incoming_weight
from propter.methods.screening import select_top_entries
from propter.preprocessing.moments import compute_linear_moments
from propter.preprocessing.requirements import require_numeric_columns
from propter.preprocessing.view import SearchView
from propter.scores import build_score
from propter.stats.least_squares import fit_edge_coefficients

# Minimises the augmented Lagrangian, given the initial weights, the constraint h, its multiplier and its penalty rho.
type Solver = Callable[[Floats, SmoothFunction, float, float], Floats]

_MIN_ROWS_PER_PARENT = 10
_MAX_SERIAL_COLUMNS = 400  # Up to this size, BLAS threads cost more time than they save.


@dataclass(frozen=True)
class _LinearMethod(Method):
    assumptions = ("linear effects", "no hidden causes", "no feedback")
    grid: ClassVar = {"l1": (0.001, 0.01, 0.03, 0.1), "threshold": (0.05, 0.1, 0.2, 0.3)}
    late_options = ("threshold",)
    max_columns = 1000
    published_l1: ClassVar[float]

    l1: float | None = options.l1(None)
    threshold: float | None = options.threshold(None)
    start: str | None = ChoiceOption(
        "Where the optimiser starts. By default at a search's graph, or if units are kept, at the empty one.",
        choices=("search", "empty"),
    )(None)
    loss: str | None = options.loss(None)

    @abstractmethod
    def _follow_path(self, solve_subproblem: Solver, weights: Floats, is_warm_start: bool, run: Run) -> Floats:
        """Solve a sequence of subproblems that enforce acyclicity ever more strictly."""

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        require_numeric_columns(table, repr(self.name))
        is_published_loss = options.is_least_squares_loss(self.loss, table.keeps_units)
        weights, initial_dag = run.shared(
            self.costly_part, partial(self._optimise_weights, table, constraints, run, is_published_loss)
        )
        if is_published_loss or self.threshold is not None:
            dag = threshold_to_dag(weights, self.threshold, constraints)
        else:
            order = sort_by_incoming_weight(weights**2, constraints.precedes)
            score = replace(build_score(table, "gaussian", None), candidates=weights.T != 0)
            dag = select_parents(table, score, constraints, order)
        diagnostics = diagnose_warm_start("linear_warm_start_retained", initial_dag, dag)
        if is_published_loss and table.keeps_units:
            return Fit(
                convert_adjacency_to_marks(dag),
                weights=weights / table.unit_ratios,
                notes=[EQUAL_VARIANCES_ASSUMED, *diagnostics],
            )
        return replace(unorient_reversible_edges(dag, table, constraints), notes=[*diagnostics])

    def _optimise_weights(
        self, table: SearchView, constraints: Constraints, run: Run, is_published_loss: bool
    ) -> tuple[Floats, Bools | None]:
        """Return the weights, and the DAG of the warm start if there was one."""
        if is_published_loss:
            covariance, default_l1 = table.covariance * np.outer(table.units, table.units), self.published_l1
        else:
            covariance, default_l1 = compute_linear_moments(table).covariance[0], _compute_default_l1(table)
        l1 = default_l1 if self.l1 is None else self.l1
        is_warm_start = self.start == "search" or (self.start is None and not is_published_loss)
        weights, is_free = np.zeros(covariance.shape), constraints.allowed_parents.T
        loss, penalty = LinearLoss(covariance, not is_published_loss), l1 * ~constraints.required
        initial_dag = None
        if is_warm_start:
            initial_dag = search_orders(
                table, build_score(table, "gaussian", None), constraints, run, restarts=3
            ).to_dag()
            weights = fit_edge_coefficients(covariance, initial_dag)
            # With more candidate parents than the rows can support, the optimiser would overfit for minutes.
            is_candidate = select_top_entries(
                np.abs(loss(weights).gradient).T, max(table.row_count // _MIN_ROWS_PER_PARENT, 1)
            ).T
            is_free = is_free & (is_candidate | (weights != 0) | (weights.T != 0))

        def solve_subproblem(
            initial_weights: Floats, constraint: SmoothFunction, multiplier: float, rho: float
        ) -> Floats:
            def evaluate_lagrangian(weights: Floats) -> ObjectiveValue:
                if (h := constraint(weights)) is INFEASIBLE:
                    return INFEASIBLE
                data_loss, h_coefficient = loss(weights), multiplier + rho * h.value
                value = data_loss.value + multiplier * h.value + rho / 2 * h.value**2
                curvature = data_loss.curvature + h_coefficient * h.curvature + rho * h.gradient**2
                return ObjectiveValue(value, data_loss.gradient + h_coefficient * h.gradient, curvature)

            return minimise_with_l1(
                evaluate_lagrangian, initial_weights, penalty, is_free, 2e-6 * table.column_count, 1000, run
            )

        with limit_blas_threads(run.threads if table.column_count > _MAX_SERIAL_COLUMNS else 1):
            return self._follow_path(solve_subproblem, weights, is_warm_start, run), initial_dag


def _compute_default_l1(table: SearchView) -> float:
    """Return the standard error of a null correlation, rising to the expected maximum as columns approach rows."""
    aspect_ratio = min(table.column_count / table.median_effective_row_count, 1)
    return float(np.sqrt((1 + 2 * aspect_ratio * np.log(table.column_count)) / table.median_effective_row_count))


@dataclass(frozen=True)
class Notears(_LinearMethod):
    """Fits linear equations under smooth acyclicity, by default from a search's graph (Zheng et al. 2018)."""

    name = "notears"
    published_l1 = 0.1

    def _follow_path(self, solve_subproblem: Solver, weights: Floats, is_warm_start: bool, run: Run) -> Floats:
        multiplier, rho, violation = (1e3, 1e6, np.inf) if is_warm_start else (0.0, 1.0, np.inf)
        while violation > 1e-8 and rho < 1e16 and not run.stopped:
            run.report_progress("Enforcing acyclicity", round(np.log10(rho)), 16)
            weights = solve_subproblem(weights, evaluate_trace_exponential, multiplier, rho)
            if (new_violation := evaluate_trace_exponential(weights).value) > violation / 4:
                rho *= 10
            else:
                violation, multiplier = new_violation, multiplier + rho * new_violation
        return weights


@dataclass(frozen=True)
class Dagma(_LinearMethod):
    """NOTEARS with a log-determinant barrier against cycles, by default from a search's graph (Bello et al. 2022)."""

    name = "dagma"
    published_l1 = 0.03

    def _follow_path(self, solve_subproblem: Solver, weights: Floats, is_warm_start: bool, run: Run) -> Floats:
        for stage in range(3 if is_warm_start else 0, 5):
            run.report_progress("Enforcing acyclicity", stage, 5)
            radius = 1 - stage / 10
            while evaluate_log_determinant(weights, radius) is INFEASIBLE:
                radius += 0.1
            weights = solve_subproblem(weights, partial(evaluate_log_determinant, radius=radius), 10.0**stage, 0.0)
        return weights
