"""The conditional Granger causality test, as a baseline. It finds lagged edges only."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from propter.core.errors import InputError
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import convert_adjacency_to_marks
from propter.independence.significance import choose_alpha
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.preprocessing.requirements import require_numeric_rows
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import invert_ridge
from propter.stats.special import compute_chi_square_tail

_MIN_DEGREES_OF_FREEDOM = 5


@dataclass(frozen=True)
class Granger(Method):
    """Draws an edge where one series' past helps to predict another, given the past of all (Granger 1969)."""

    name = "granger"
    assumptions = ("linear effects", "no causes within a step", "no hidden causes")
    grid: ClassVar = {"alpha": options.STUDY_GRID}
    needs_lags = True

    alpha: float | None = options.alpha(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        """Apply a joint Wald test to each pair's lags. Keep the strongest lag, and any that is significant alone."""
        require_numeric_rows(table, repr(self.name))
        lags, variables = get_column_lags(table)
        lagged, covariance, alpha = np.flatnonzero(lags), table.ranked_covariance, choose_alpha(table, self.alpha)
        if (degrees_of_freedom := table.median_effective_row_count - len(lagged)) < _MIN_DEGREES_OF_FREEDOM:
            raise InputError(
                f"'granger' fits all {len(lagged):,} lagged columns at once, which takes more rows than "
                f"{table.median_effective_row_count:,.0f}. Use 'auto'."
            )
        precision = invert_ridge(covariance[np.ix_(lagged, lagged)], 1e-9)
        coefficients = precision @ covariance[lagged]
        residual_variances = np.diag(covariance) - (coefficients * covariance[lagged]).sum(axis=0)
        scales = np.maximum(residual_variances, 1e-12) / degrees_of_freedom
        dag = constraints.required.copy()
        for source in () if run.stopped else np.unique(variables[lagged]):
            terms = np.flatnonzero(variables[lagged] == source)
            slopes = coefficients[terms]
            joint_statistics = (slopes * np.linalg.solve(precision[np.ix_(terms, terms)], slopes)).sum(axis=0) / scales
            for target in np.flatnonzero(lags == 0):
                if compute_chi_square_tail(joint_statistics[target], float(len(terms))) < alpha:
                    statistics = slopes[:, target] ** 2 / np.diag(precision)[terms] / scales[target]
                    is_kept = [
                        value == statistics.max() or compute_chi_square_tail(value, 1.0) < alpha for value in statistics
                    ]
                    dag[lagged[terms[is_kept]], target] = True
        dag &= ~constraints.forbidden
        return Fit(convert_adjacency_to_marks(dag), constraints.orientation_rules * dag)
