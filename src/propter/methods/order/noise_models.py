"""The edges of a DAG whose direction is identifiable from non-Gaussian noise or from a nonlinear mechanism."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.graph.marks import Rule
from propter.preprocessing.normality import flag_gaussian
from propter.preprocessing.view import SearchView
from propter.scores.noise import NoiseModels
from propter.scores.penalties import Penalty, compute_excess_penalty
from propter.stats.least_squares import fit_edge_coefficients, solve_ridge
from propter.stats.moments import Moments
from propter.stats.special import compute_chi_square_tail

_NONLINEARITY_ALPHA = 1e-4


def find_identifiable_directions(table: SearchView, dag: Bools, allow_nonlinear: bool) -> Ints:
    """Return the `Rule` that identifies the direction of each edge, or 0."""
    rules = mark_non_gaussian_edges(has_gaussian_noise(table, dag))
    return np.maximum(rules, mark_nonlinear_edges(build_additive_models(table), dag)) if allow_nonlinear else rules


def has_gaussian_noise(table: SearchView, dag: Bools) -> Bools:
    """Return whether each variable's linear regression residual on its parents is consistent with a Gaussian."""
    return flag_gaussian(
        table.centred_imputed_values - fit_edge_coefficients(table.covariance, dag).T @ table.centred_imputed_values,
        table,
    )


def mark_non_gaussian_edges(is_gaussian: Bools) -> Ints:
    """Return `Rule.NOISE_SHAPE` where the noise of either endpoint is non-Gaussian (Hoyer et al. 2008)."""
    return ~np.outer(is_gaussian, is_gaussian) * np.int8(Rule.NOISE_SHAPE)


def build_additive_models(table: SearchView) -> NoiseModels:
    return NoiseModels(table, cosine_count=int(np.clip(np.cbrt(table.median_effective_row_count) - 1, 1, 12)))


def compute_additive_penalty(table: SearchView) -> Penalty:
    return Penalty(0.3, 1.2 + compute_excess_penalty(table))


def mark_nonlinear_edges(models: NoiseModels, dag: Bools) -> Ints:
    """Return `Rule.NONLINEARITY` where an effect is significantly nonlinear, which identifies its direction."""
    is_nonlinear = compute_term_p_values(models.moments, dag, models.table, first_term=1) < _NONLINEARITY_ALPHA
    return is_nonlinear * np.int8(Rule.NONLINEARITY)


def compute_term_p_values(moments: Moments, dag: Bools, table: SearchView, first_term: int = 0) -> Floats:
    """Return each edge's likelihood-ratio p-value for the parent's basis terms, from index `first_term` on."""
    p_values, offsets = np.ones(dag.shape), moments.offsets
    effective_fraction = np.broadcast_to(moments.effective_sample_sizes / table.row_count, dag.shape)
    for child in np.flatnonzero(dag.any(axis=0)):
        parents, covariance = np.flatnonzero(dag[:, child]), moments.covariance[moments.regime[child]]
        features = np.concatenate([np.arange(offsets[parent], offsets[parent + 1]) for parent in parents])
        precision = solve_ridge(covariance[np.ix_(features, features)], np.eye(len(features)))
        target = offsets[child]
        coefficients = precision @ covariance[features, target]
        noise_variance = max(covariance[target, target] - coefficients @ covariance[features, target], 1e-10)
        for parent in parents:
            is_tested = (offsets[parent] + first_term <= features) & (features < offsets[parent + 1])
            tested = coefficients[is_tested]
            explained_variance = tested @ solve_ridge(precision[np.ix_(is_tested, is_tested)], tested)
            residual_dof = max(moments.row_counts[child] * effective_fraction[parent, child] - len(features), 0)
            statistic = residual_dof * np.log1p(explained_variance / noise_variance)
            p_values[parent, child] = compute_chi_square_tail(statistic, float(is_tested.sum()))
    return p_values
