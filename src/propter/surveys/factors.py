"""Structural equation models in which each item is its construct times a loading, plus an error of its own."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import chdtrc

from propter.core.arrays import Bools, Floats, Ints
from propter.stats.bases import build_indicator_basis
from propter.stats.factors import compute_principal_loadings
from propter.stats.least_squares import fit_edge_coefficients

_MAX_ITERATIONS, _TOLERANCE = 300, 1e-4
_MAX_STRUCTURAL_ITERATIONS, _STRUCTURAL_TOLERANCE = 3000, 1e-7
_MIN_UNIQUENESS, _SINGLE_ITEM_UNIQUENESS = 0.02, 1e-6


@dataclass(frozen=True)
class FactorModel:
    """A model of standardised items from `row_count` respondents. The item of a single-item construct has no error.

    Attributes:
        construct_indices: the construct of each item.
        uniquenesses: the error variance of each item.
        correlation: among the constructs, corrected for measurement error.
        edge_count: the number of free parameters in `correlation`.
    """

    construct_indices: Ints
    loadings: Floats
    uniquenesses: Floats
    correlation: Floats
    edge_count: int
    item_correlation: Floats
    row_count: float

    @cached_property
    def has_multiple_items(self) -> Bools:
        """For each construct, whether it has several items, so that its error is identified."""
        return np.bincount(self.construct_indices) > 1

    @cached_property
    def pattern(self) -> Floats:
        return _build_pattern_matrix(self.construct_indices, self.loadings)

    @property
    def standardised_loadings(self) -> Floats:
        return self.loadings / np.sqrt(self.loadings**2 + self.uniquenesses)

    @cached_property
    def score_error_variances(self) -> Floats:
        """The variance of the error in each construct's Bartlett score."""
        return 1 / np.bincount(self.construct_indices, self.loadings**2 / self.uniquenesses + 1e-12)

    @property
    def score_weights(self) -> Floats:
        """Bartlett's weights, with which a score is its construct plus an error."""
        return self.pattern / self.uniquenesses[:, None] * self.score_error_variances

    @property
    def reliabilities(self) -> Floats:
        return 1 / (1 + self.score_error_variances)

    @cached_property
    def bic(self) -> float:
        return float(self._deviance + self._parameter_count * np.log(self.row_count))

    def compute_fit_indices(self) -> dict[str, float]:
        """Return the likelihood-ratio test against the saturated model, Bentler's CFI, and the RMSEA."""
        item_count = len(self.loadings)
        pair_count = item_count * (item_count - 1) // 2
        null_chi_square = -self.row_count * np.linalg.slogdet(self.item_correlation)[1]
        chi_square = max(self._deviance + null_chi_square - self.row_count * item_count, 0)
        degrees = max(pair_count - self._parameter_count, 0)
        excess = max(chi_square - degrees, 0) * bool(degrees)
        return {
            "chi_square": float(chi_square),
            "degrees_of_freedom": degrees,
            "p_value": float(chdtrc(degrees, chi_square)) if degrees else 1.0,
            "cfi": float(1 - excess / max(null_chi_square - pair_count, excess, 1e-12)),
            "rmsea": float(np.sqrt(excess / max(degrees, 1) / (self.row_count - 1))),
        }

    @cached_property
    def _deviance(self) -> float:
        implied = self.pattern @ self.correlation @ self.pattern.T + np.diag(self.uniquenesses)
        discrepancy = np.linalg.slogdet(implied)[1] + np.trace(np.linalg.solve(implied, self.item_correlation))
        return float(self.row_count * discrepancy)

    @property
    def _parameter_count(self) -> int:
        """Without the items' variances."""
        return int(self.has_multiple_items[self.construct_indices].sum()) + self.edge_count


def fit_factor_model(
    item_correlation: Floats, construct_indices: Ints, row_count: float, dag: Bools | None = None
) -> FactorModel:
    """Maximise the likelihood by the EM algorithm (Rubin and Thayer 1982).

    With `dag`, each construct is linear in its parents. Without, this is a confirmatory factor analysis.
    """
    construct_count, item_indices = construct_indices.max() + 1, np.arange(len(construct_indices))
    is_single_item = np.bincount(construct_indices)[construct_indices] == 1
    loadings = np.ones(len(construct_indices))
    for k in np.unique(construct_indices[~is_single_item]):
        members = construct_indices == k
        loadings[members] = 0.9 * compute_principal_loadings(item_correlation[np.ix_(members, members)], 1)[:, 0]
    uniquenesses = np.where(is_single_item, _SINGLE_ITEM_UNIQUENESS, 1 - loadings**2)
    correlation = identity = np.eye(construct_count)
    max_iterations, tolerance = (
        (_MAX_ITERATIONS, _TOLERANCE) if dag is None else (_MAX_STRUCTURAL_ITERATIONS, _STRUCTURAL_TOLERANCE)
    )
    for _ in range(max_iterations):
        weighted_pattern = _build_pattern_matrix(construct_indices, loadings / uniquenesses)
        posterior_covariance = np.linalg.inv(
            np.linalg.inv(correlation) + np.diag(np.bincount(construct_indices, loadings**2 / uniquenesses))
        )
        cross_moments = posterior_covariance @ weighted_pattern.T @ item_correlation
        second_moments = posterior_covariance + cross_moments @ weighted_pattern @ posterior_covariance
        variances, item_moments = np.diag(second_moments), cross_moments[construct_indices, item_indices]
        if dag is None:  # One pseudo-observation keeps highly correlated constructs from becoming collinear.
            covariance = (row_count * second_moments + np.diag(variances)) / (row_count + 1)
        else:
            coefficients = fit_edge_coefficients(second_moments, dag)
            mixing = np.linalg.inv(identity - coefficients)
            covariance = mixing.T * (variances - (coefficients * second_moments).sum(axis=0)) @ mixing
        slopes, scales = item_moments / variances[construct_indices], np.sqrt(np.diag(covariance))
        previous = np.append(loadings, correlation)
        loadings, correlation = slopes * scales[construct_indices], covariance / np.outer(scales, scales)
        uniquenesses = np.where(is_single_item, uniquenesses, np.maximum(1 - slopes * item_moments, _MIN_UNIQUENESS))
        if np.abs(np.append(loadings, correlation) - previous).max() < tolerance:
            break
    edge_count = construct_count * (construct_count - 1) // 2 if dag is None else dag.sum()
    return FactorModel(
        construct_indices, loadings, uniquenesses, correlation, int(edge_count), item_correlation, row_count
    )


def _build_pattern_matrix(construct_indices: Ints, loadings: Floats) -> Floats:
    return build_indicator_basis(construct_indices, np.arange(construct_indices.max() + 1)).T * loadings[:, None]
