"""Weighted least squares of the outcome on terms of the treatment, given covariates and fixed effects."""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.effects.estimators.checks import compute_placebo_p_value, compute_robustness_value
from propter.effects.estimators.estimate import Estimate, NotEstimableError
from propter.effects.estimators.features import Term, evaluate_terms, list_candidate_terms, list_linear_terms
from propter.effects.estimators.groupings import find_assignment_clusters
from propter.effects.estimators.sample import Sample
from propter.stats.fixed_effects import count_absorbed_parameters, remove_group_means
from propter.stats.least_squares import build_orthonormal_basis, fit_normal_equations
from propter.stats.robust_variance import count_groups
from propter.stats.score_selection import select_by_score_tests

_MIN_FREE_VARIANCE = 1e-7  # The fraction of a treatment term's variance that the controls must leave.
_MIN_RESIDUAL_DEGREES = 2


def apply_within_transformation(sample: Sample, values: Floats) -> Floats:
    """Return `values` without the fixed effects, times the square roots of the weights."""
    values = remove_group_means(values, sample.fixed_effects, sample.weights)
    return values if sample.sample_weight is None else values * np.sqrt(sample.weights)


def select_controls(sample: Sample, treatments: Floats, rows: Ints) -> Floats:
    """Return the intercept, the covariates' linear terms, and the other terms that predict a treatment or the outcome.

    They are selected on `rows`. Taking the union makes the inference valid (Belloni, Chernozhukov and Hansen 2014).
    """
    linear_terms, selected = list_linear_terms(sample.covariates), dict[Term, None]()
    if sample.covariates:
        subsample = sample.take_rows(rows)
        columns = [values for _, values, _ in subsample.covariates]
        linear = apply_within_transformation(subsample, evaluate_terms(linear_terms, columns, len(rows)))
        targets = apply_within_transformation(subsample, np.vstack([treatments[:, rows], subsample.outcome]))
        coefficients = fit_normal_equations(targets, linear, 1e-10) / (targets.std(axis=1, keepdims=True) + 1e-300)
        terms = list_candidate_terms(
            subsample.covariates, linear_terms, np.abs(coefficients).max(axis=0) * linear.std(axis=1)
        )
        candidates = apply_within_transformation(subsample, evaluate_terms(terms, columns, len(rows)))
        select_terms = partial(select_by_score_tests, clusters=find_assignment_clusters(subsample))
        indices = [index for target in targets[:-1] for index in select_terms(linear, candidates, target)]
        features = np.vstack([linear, targets[:-1], candidates[indices]])
        indices += select_terms(features, candidates, targets[-1])
        selected = dict.fromkeys(terms[index] for index in indices)
    return evaluate_terms([*linear_terms, *selected], [values for _, values, _ in sample.covariates], sample.row_count)


class WithinRegression:
    """A fit by the Frisch-Waugh-Lovell theorem, on `treatments` and `controls` of about unit scale.

    Attributes:
        coefficients: one for each row of `treatments`.
        residuals: of the outcome, times the square roots of the weights.
    """

    def __init__(self, sample: Sample, treatments: Floats, controls: Floats, estimator: str) -> None:
        self.sample, self._basis = sample, np.empty((0, sample.row_count))
        groupings = sample.fixed_effects
        self._absorbed_count = bool(groupings) + count_absorbed_parameters(groupings, sample.clusters)
        self._max_group_count = max(map(count_groups, groupings), default=0)
        # The fixed effects absorb the intercept.
        stacked = np.vstack([sample.outcome, treatments, controls[bool(groupings) :]])
        stacked = apply_within_transformation(sample, stacked)
        self._fit(stacked[0], treatments, stacked[1:], estimator)

    def refit(self, treatments: Floats, extra_controls: Floats, estimator: str) -> Self:
        """Return the fit on other `treatments` and on `extra_controls` too, without demeaning the controls again."""
        stacked = apply_within_transformation(self.sample, np.vstack([treatments, extra_controls]))
        stacked -= (stacked @ self._basis.T) @ self._basis
        regression = copy(self)
        regression._fit(self._outcome, treatments, stacked, estimator)
        return regression

    def _fit(self, outcome: Floats, treatments: Floats, residuals: Floats, estimator: str) -> None:
        """`outcome`, and the `residuals` of `treatments` and then of the new controls, are net of earlier controls."""
        sample, self.treatments, self._estimator = self.sample, treatments, estimator
        self._outcome, (self._treatments, controls) = outcome, np.split(residuals, [len(treatments)])
        if len(controls):
            basis = build_orthonormal_basis(controls)
            self._outcome = outcome - (basis @ outcome) @ basis
            self._treatments = self._treatments - (self._treatments @ basis.T) @ basis
            self._basis = np.vstack([self._basis, basis]) if len(self._basis) else basis
        self._total_variances = treatments.var(axis=1) * sample.row_count
        eigenvalues, eigenvectors = np.linalg.eigh(self._treatments @ self._treatments.T)
        is_free = eigenvalues > _MIN_FREE_VARIANCE * self._total_variances.max()
        self._absorbed_directions = eigenvectors[:, ~is_free].T
        self._inverse = eigenvectors[:, is_free] / eigenvalues[is_free] @ eigenvectors[:, is_free].T
        self.coefficients = self._inverse @ (self._treatments @ self._outcome)
        self.residuals = self._outcome - self.coefficients @ self._treatments
        self._parameter_count = len(self._basis) + int(is_free.sum()) + self._absorbed_count
        if sample.row_count - max(self._parameter_count, self._max_group_count) < _MIN_RESIDUAL_DEGREES:
            raise NotEstimableError(f"{sample.row_count} rows are too few for the covariates and fixed effects")
        self._leverage = None if sample.clusters else self._compute_leverage(self._basis)

    def estimate_contrast(self, contrast: Floats) -> Estimate:
        """Return `contrast @ coefficients`, with its checks."""
        if np.abs(self._absorbed_directions @ contrast).max(initial=0) > 1e-4 * np.abs(contrast).max():
            cause = "covariates and fixed effects" if self.sample.fixed_effects else "covariates"
            raise NotEstimableError(f"the {cause} determine the treatment")
        estimate = self._combine_coefficients(contrast)
        assert estimate.outcome_weights is not None
        roots = np.sqrt(self.sample.weights)
        direction = estimate.outcome_weights / roots
        null_residuals = self.residuals + direction * (estimate.value / (direction @ direction))
        checks = {
            "robustness_value": compute_robustness_value(
                estimate.value, estimate.outcome_weights, self.residuals / roots, self.sample.weights
            ),
            "placebo_p_value": compute_placebo_p_value(direction * null_residuals, self.sample.clusters),
        }
        if len(contrast) == 1:
            checks["treatment_r_squared"] = max(1 - 1 / float(self._inverse[0, 0] * self._total_variances[0]), 0.0)
        return replace(estimate, checks=checks)

    def estimate_mean(self, treatments: Floats) -> Estimate:
        """Return the mean outcome if the treatment terms were `treatments`, given once or for each row."""
        fractions, shifts = self.sample.weights / self.sample.row_count, treatments - self.treatments
        outcomes = self.sample.outcome + self.coefficients @ shifts
        estimate, mean = self._combine_coefficients(shifts @ fractions), float(fractions @ outcomes)
        influence = estimate.influence + fractions * (outcomes - mean)
        return replace(estimate, value=mean, influence=influence)

    def _combine_coefficients(self, contrast: Floats) -> Estimate:
        direction = (self._inverse @ contrast) @ self._treatments
        return Estimate(
            float(contrast @ self.coefficients),
            direction * self.residuals,
            self._estimator,
            self.sample.clusters,
            leverage=self._leverage,
            parameter_count=self._parameter_count,
            outcome_weights=direction * np.sqrt(self.sample.weights),
        )

    def _compute_leverage(self, basis: Floats) -> Floats:
        """The part of the fixed effects is exact for one grouping and for balanced ones."""
        weights, groupings = self.sample.weights, self.sample.fixed_effects
        leverage = np.sum(basis**2, axis=0) + np.sum(self._inverse @ self._treatments * self._treatments, axis=0)
        leverage += sum(weights / np.bincount(codes, weights)[codes] for codes in groupings)
        return leverage - max(len(groupings) - 1, 0) * weights / len(weights)
