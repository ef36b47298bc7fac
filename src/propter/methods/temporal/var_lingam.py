"""DirectLiNGAM on the residuals of a vector autoregression."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.lingam.direct import estimate_direct_lingam_order
from propter.methods.lingam.orientation import get_validated_values, orient_by_non_gaussianity, prune_edges
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import solve_ridge


@dataclass(frozen=True)
class VarLingam(Method):
    """Orders the lag-0 nodes by the non-Gaussian residuals of a vector autoregression (Hyvärinen et al. 2010)."""

    name = "var-lingam"
    assumptions = ("linear effects", "non-Gaussian noise", "no hidden causes", "no feedback within a step")
    grid: ClassVar = {"penalty": (0.5, 1, 2, 3, 4, 6, 8)}
    needs_lags = True

    penalty: float | None = options.penalty(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        values, lags = get_validated_values(table, repr(self.name)), get_column_lags(table)[0]
        current, lagged, covariance = np.flatnonzero(lags == 0), np.flatnonzero(lags), table.covariance
        coefficients = solve_ridge(covariance[np.ix_(lagged, lagged)], covariance[lagged][:, current], 1e-9)
        innovations = values[current] - coefficients.T @ values[lagged]
        current_order = estimate_direct_lingam_order(innovations, constraints.precedes[np.ix_(current, current)], run)
        order = np.append(lagged, current[current_order])
        dag = constraints.required if run.stopped else prune_edges(table, constraints, order, self.penalty)
        fit = orient_by_non_gaussianity(table, constraints, run, dag, None, self.penalty)
        fit.notes = []  # The Gaussianity diagnostics would include lagged nodes, whose noise does not affect the order.
        return fit
