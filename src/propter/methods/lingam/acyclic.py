"""LiNGAM: linear, non-Gaussian, acyclic models."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.knowledge import Knowledge
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.decoding import build_acyclic_subgraph
from propter.methods.lingam.direct import estimate_direct_lingam_order
from propter.methods.lingam.orientation import get_validated_values, orient_by_non_gaussianity, prune_edges
from propter.methods.order.search import sort_by_incoming_weight
from propter.preprocessing.view import SearchView
from propter.stats.ica import fit_ica
from propter.stats.least_squares import fit_edge_coefficients

# It loads SciPy, which DirectLiNGAM does not need.
lazy from propter.methods.lingam.permutations import find_best_assignment


@dataclass(frozen=True)
class _Lingam(Method):
    assumptions = ("linear effects", "non-Gaussian noise", "no hidden causes", "no feedback")
    grid: ClassVar = {"penalty": (0.5, 1, 2, 3, 4, 6, 8)}
    late_options = ("penalty", "threshold")
    max_columns = 1000

    penalty: float | None = options.penalty(None)
    threshold: float = options.threshold(0.0)

    @abstractmethod
    def _estimate_order(self, values: Floats, precedes: Bools, run: Run) -> tuple[Ints, list[Diagnostic]]:
        """Return a causal order that is consistent with `precedes`, with diagnostics."""

    def _estimate_constrained_order(
        self, table: SearchView, values: Floats, constraints: Constraints, run: Run
    ) -> tuple[Ints, list[Diagnostic]]:
        """Return a causal order in which an edge with a forbidden direction is reversed, not lost."""
        order, diagnostics = self._estimate_order(values, constraints.precedes, run)
        one_way = constraints.explicitly_forbidden & ~constraints.forbidden.T
        if not one_way.any():
            return order, diagnostics
        violating_edges = one_way & prune_edges(table, Constraints(Knowledge(), table.names), order, None)
        if not violating_edges.any():
            return order, diagnostics
        causes, effects = np.hstack([np.nonzero(constraints.precedes), np.nonzero(violating_edges.T)])
        return self._estimate_order(values, build_acyclic_subgraph(causes, effects, table.column_count), run)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        values = get_validated_values(table, repr(self.name))
        order, diagnostics = run.shared(
            self.costly_part, lambda: self._estimate_constrained_order(table, values, constraints, run)
        )
        dag = prune_edges(table, constraints, order, self.penalty)
        if self.threshold:
            weights = fit_edge_coefficients(table.covariance, dag) * table.unit_ratios
            dag = (np.abs(weights) > self.threshold) | constraints.required
        fit = orient_by_non_gaussianity(table, constraints, run, dag, None if self.threshold else order, self.penalty)
        fit.notes += diagnostics
        return fit


@dataclass(frozen=True)
class DirectLingam(_Lingam):
    """Finds the order by picking out, again and again, the column that is least an effect (Shimizu et al. 2011)."""

    name = "direct-lingam"

    def _estimate_order(self, values: Floats, precedes: Bools, run: Run) -> tuple[Ints, list[Diagnostic]]:
        return estimate_direct_lingam_order(values, precedes, run), []


@dataclass(frozen=True)
class IcaLingam(_Lingam):
    """Reads the order off the table's independent components (Shimizu et al. 2006)."""

    name = "ica-lingam"

    iterations: int = options.iterations(300)

    def _estimate_order(self, values: Floats, precedes: Bools, run: Run) -> tuple[Ints, list[Diagnostic]]:
        run.report_progress("Separating the noise")
        components = fit_ica(values, run, self.iterations)
        if components.converged or run.stopped:
            return _compute_order_from_unmixing(components.unmixing, precedes), []
        return estimate_direct_lingam_order(values, precedes, run), [Diagnostic("lingam_ica_not_converged")]


def _compute_order_from_unmixing(unmixing: Floats, precedes: Bools) -> Ints:
    # Scaled by each variable's residual standard deviation, the estimation errors are of equal size.
    strengths = (unmixing[find_best_assignment(np.abs(unmixing))] / np.linalg.norm(unmixing, axis=0)).T ** 2
    np.fill_diagonal(strengths, 0)
    return sort_by_incoming_weight(strengths, precedes)
