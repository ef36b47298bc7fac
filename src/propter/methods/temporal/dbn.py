"""A dynamic Bayesian network, averaged over the contemporaneous causal order."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.decoding import apply_constraints, build_acyclic_subgraph, decode_with_rules
from propter.methods.directions import unorient_reversible_edges
from propter.methods.temporal.equations import StructuralEquations
from propter.methods.temporal.order_sampling import SamplingBudget, average_over_orders
from propter.preprocessing.view import SearchView

MAX_NULL_INFLATION = 1.3  # The variance inflation that sampling error alone can produce.
_SPURIOUS_R_SQUARED = 0.01  # Under misspecification, an edge with this partial R² has a probability of at most 0.5.


class Posterior(NamedTuple):
    """Each edge's probability, the `Rule` for its direction and its partial R²; and their median variance inflation."""

    probabilities: Floats
    rules: Ints
    r_squared: Floats
    inflation: float


@dataclass(frozen=True)
class Dbn(Method):
    """Gives the posterior probability of each lagged and contemporaneous cause of each series, linear or not."""

    name = "dbn"
    assumptions = ("the same equations at every step", "no feedback within a step", "few hidden causes")
    grid: ClassVar = {"min_probability": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)}
    late_options = ("min_probability",)
    needs_lags = True
    uses_experiments = True
    weighs_outcome = True

    min_probability: float | None = options.min_probability(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        posterior = run.shared(self.costly_part, lambda: compute_posterior(table, constraints, SamplingBudget(), run))
        probabilities, rules, _, inflation = posterior
        shrinkage_factor = min(MAX_NULL_INFLATION / inflation, 1.0)
        if self.min_probability is not None:
            probabilities = _shrink_probabilities(probabilities, shrinkage_factor, constraints)
        fit = decode_with_rules(probabilities, rules, constraints, self.min_probability)
        if self.min_probability is None and fit.probabilities is not None:
            fit.probabilities = _shrink_probabilities(fit.probabilities, shrinkage_factor, constraints)
        if inflation > MAX_NULL_INFLATION:
            max_probability = 0.5 + 0.5 * shrinkage_factor
            fit.notes.append(
                Diagnostic.create("dbn_nonstationary", variance_inflation=inflation, max_probability=max_probability)
            )
        return fit


def _shrink_probabilities(probabilities: Floats, factor: float, constraints: Constraints) -> Floats:
    """Shrink the probabilities above 0.5 towards it, since a misspecified model's posterior is overconfident."""
    shrunk = np.minimum(probabilities, 0.5 + (probabilities - 0.5) * factor)
    return np.where(constraints.required, probabilities, shrunk)


def compute_posterior(table: SearchView, constraints: Constraints, budget: SamplingBudget, run: Run) -> Posterior:
    equations = StructuralEquations(table, constraints, run)
    probabilities = apply_constraints(average_over_orders(equations, constraints, budget, run), constraints)
    adjacency = probabilities + probabilities.T
    a, b = np.nonzero((adjacency > 0.5) & (probabilities + 1e-9 * np.tri(table.column_count) > probabilities.T))
    by_probability = np.argsort(-probabilities[a, b], kind="stable")
    dag = build_acyclic_subgraph(a[by_probability], b[by_probability], table.column_count)
    pdag = unorient_reversible_edges(dag, table, constraints, equations.attribute_directions(dag))
    assert pdag.rules is not None
    # A uniform prior over orders favours some members of an equivalence class, which is not evidence from the data.
    is_undirected = dag & (pdag.marks != ARROW)
    probabilities = np.where(is_undirected | is_undirected.T, adjacency / 2, probabilities)
    inflation, r_squared = equations.compute_median_inflation(dag), equations.compute_partial_r_squared(dag).clip(0)
    if inflation > MAX_NULL_INFLATION:
        # Misspecification induces weak spurious edges among related series, and a large sample makes them significant.
        sizes = np.minimum(r_squared, r_squared.T)
        max_adjacency = np.where((sizes < 1) & ~constraints.required, sizes / (sizes + _SPURIOUS_R_SQUARED), 1)
        probabilities = probabilities * np.minimum(max_adjacency / np.maximum(adjacency, 1e-12), 1)
    return Posterior(probabilities, pdag.rules, r_squared, inflation)
