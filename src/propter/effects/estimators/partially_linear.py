"""The effect of a continuous treatment: its slope, its dose-response curve, and the contrast over a finite step."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.run import limit_blas_threads
from propter.effects.estimators.estimate import (
    DeferredCurve,
    Estimate,
    NotEstimableError,
    clip_risk_difference,
    subtract_means,
)
from propter.effects.estimators.features import (
    Term,
    build_linear_features,
    evaluate_terms,
    is_binary,
    list_spline_terms,
    standardise_values,
)
from propter.effects.estimators.groupings import replace_fixed_effects
from propter.effects.estimators.nuisance import predict_response
from propter.effects.estimators.regressions import can_predict
from propter.effects.estimators.resampling import subsample_groups
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.validation import prepare_sample
from propter.effects.estimators.within_regression import WithinRegression, apply_within_transformation, select_controls
from propter.stats.glm import Link, fit_glm
from propter.stats.least_squares import build_orthonormal_basis
from propter.stats.score_selection import select_by_score_tests

_CURVE_QUANTILES = np.linspace(0.05, 0.95, 11)
_TAIL_FRACTION = 0.025
_MIN_ROWS_FOR_OUTLIERS = 20
_NEGLIGIBLE_LEVERAGE = 0.01  # As a fraction of the treatment's residual variance.
_MAX_OUTLIER_SHIFT = 3.0  # In standard errors of the other rows' slope.

type _MeanFunction = Callable[[Floats], Estimate]


def estimate_slope(sample: Sample, *, learner: Any = None) -> Estimate:
    """Return the treatment's coefficient in the partially linear model `outcome = slope * treatment + g(covariates)`.

    Without a `learner`, `g` has linear terms and the splines and products that double selection adds, so on linear data
    this is least squares. With one, it is cross-fitted (Chernozhukov et al. 2018). If the dose-response curve is not
    straight, the slope is a weighted average of its derivative, and `curve` gives it relative to the median.

    Example:
        >>> age, noise = np.random.default_rng(0).normal(size=(2, 1000))
        >>> dose = age**2 + noise
        >>> round(estimate_slope(Sample(dose, 2 * dose + age**2, (Covariate("age", age),))).value, 3)
        2.0
    """
    with limit_blas_threads(1):
        model = _PartiallyLinearModel(sample, learner)
        if not (spline_terms := model.select_spline_terms()):
            return model.slope
        curve = DeferredCurve(partial(model.estimate_curve, spline_terms))
        diagnostics = (*model.slope.diagnostics, Diagnostic.create("dose_response_nonlinear"))
        return replace(model.slope, curve=curve, diagnostics=diagnostics)


def estimate_step(sample: Sample, step: float, *, learner: Any = None) -> Estimate:
    """Return the mean change in the outcome as the treatment rises by `step`.

    The model is the slope's, so that the two agree; for a 0/1 outcome it is logistic, so that the change is at most 1.
    Each row's step is centred on its own treatment, and is shifted where necessary to lie within the treatment's range.
    """
    with limit_blas_threads(1):
        model = _PartiallyLinearModel(sample, learner)
        low, high = model.doses.min(), model.doses.max()
        starts = (model.doses - step / 2).clip(*sorted([low, high - step]))
        estimate_mean = model.fit_dose_response([])
        contrast = subtract_means(estimate_mean(starts + step), estimate_mean(starts))
        curve = model.estimate_curve(model.select_spline_terms())
        contrast = replace(contrast, curve=curve, checks=model.slope.checks, diagnostics=model.slope.diagnostics)
        return clip_risk_difference(contrast) if is_binary(sample.outcome) else contrast


class _PartiallyLinearModel:
    """The slope, and the dose-response curve given the same controls.

    Attributes:
        doses: the treatment. Outliers that have controls of their own stand at the median, where they have no effect.
    """

    def __init__(self, sample: Sample, learner: Any) -> None:
        self._sample = sample = prepare_sample(sample)
        self._selection_rows = rows = subsample_groups(sample)
        self.doses = sample.treatment
        treatments = standardise_values(self.doses.mean(), self.doses.std(), self.doses)[None]
        self._controls = (
            select_controls(sample, treatments, rows) if learner is None else _learn_controls(sample, learner)
        )
        estimator = "fixed_effects" if sample.fixed_effects else "partially_linear"
        self._regression = WithinRegression(sample, treatments, self._controls, estimator)
        self.slope = self._regression.estimate_contrast(1 / self.doses.std(keepdims=True))
        if _can_move_slope(self.slope, is_outlier := find_outliers(self.doses)):
            with suppress(NotEstimableError):  # Only the outliers identify the slope.
                self._separate_outliers(is_outlier)

    def estimate_curve(self, spline_terms: list[Term]) -> dict[float, Estimate]:
        """Return the effect of each of the treatment's quantiles against its median, or nothing for a straight line."""
        if not spline_terms:
            return {}
        grid, curve = np.quantile(self.doses, _CURVE_QUANTILES, method="inverted_cdf"), {}
        with limit_blas_threads(1), suppress(NotEstimableError):  # The rows may be too few for the spline terms.
            estimate_mean = self.fit_dose_response(spline_terms)
            baseline = estimate_mean(grid[[len(grid) // 2]])
            curve = {x: subtract_means(estimate_mean(np.array([x])), baseline) for x in np.unique(grid).tolist()}
        if is_binary(self._sample.outcome):
            return {dose: clip_risk_difference(point) for dose, point in curve.items()}
        return curve

    def select_spline_terms(self) -> list[Term]:
        """Return the nonlinear terms of the treatment that predict the outcome."""
        rows = self._selection_rows
        subsample, terms = self._sample.take_rows(rows), list_spline_terms(0, self.doses[rows])
        stacked = np.vstack(
            [subsample.outcome, self._controls[:, rows], self._evaluate_treatment(terms, self.doses[rows])]
        )
        (outcome,), features, candidates = np.split(
            apply_within_transformation(subsample, stacked), [1, len(self._controls) + 2]
        )
        return [terms[index] for index in select_by_score_tests(features, candidates, outcome, subsample.clusters)]

    def fit_dose_response(self, spline_terms: list[Term]) -> _MeanFunction:
        """Return the mean outcome as a function of the doses: one for all rows, or one for each."""
        sample, treatments = self._sample, self._evaluate_treatment(spline_terms, self.doses)
        if is_binary(sample.outcome) and not sample.fixed_effects:
            estimate_mean = _fit_logistic_mean(sample, treatments, self._controls)
        else:
            estimate_mean = self._regression.refit(treatments, self._controls[:0], "dose_response").estimate_mean
        return lambda doses: estimate_mean(self._evaluate_treatment(spline_terms, doses))

    def _evaluate_treatment(self, spline_terms: list[Term], doses: Floats) -> Floats:
        linear_term = standardise_values(self.doses.mean(), self.doses.std(), doses)
        return np.vstack([linear_term, evaluate_terms(spline_terms, [doses], len(doses))])

    def _separate_outliers(self, is_outlier: Bools) -> None:
        """Give the outliers in each tail a line of their own, if they contradict the slope of the other rows."""
        median = np.quantile(self.doses, 0.5, method="inverted_cdf")
        doses = np.where(is_outlier, median, self.doses)
        tails = np.array([tail for tail in (self.doses < doses, self.doses > doses) if tail.any()])
        lines = np.vstack([tails, tails * self._regression.treatments])
        treatments = standardise_values(doses.mean(), doses.std(), doses)[None]
        regression = self._regression.refit(treatments, lines, self.slope.estimator)
        slope = regression.estimate_contrast(1 / doses.std(keepdims=True))
        if abs(slope.value - self.slope.value) > _MAX_OUTLIER_SHIFT * slope.standard_error + 1e-6 * abs(slope.value):
            diagnostic = Diagnostic.create(
                "treatment_outliers_separated",
                row_count=is_outlier.sum(),
                low=doses.min(),
                high=doses.max(),
                pooled_slope=self.slope.value,
            )
            self.slope, self.doses = replace(slope, diagnostics=(diagnostic,)), doses
            self._controls, self._regression = np.vstack([self._controls, lines]), regression


def _can_move_slope(slope: Estimate, rows: Bools) -> bool:
    """Return False if `rows` have too little leverage and influence to move `slope` by a standard error."""
    assert slope.outcome_weights is not None
    weights = slope.outcome_weights
    has_leverage = weights[rows] @ weights[rows] > _NEGLIGIBLE_LEVERAGE * (weights @ weights)
    return bool(rows.any() and (has_leverage or np.abs(slope.influence[rows]).sum() > slope.standard_error))


def find_outliers(values: Floats) -> Bools:
    """Return a mask of the values that lie farther from the central 95% than that interval's length."""
    tail_count = max(int(_TAIL_FRACTION * len(values)), 1)
    low, high = np.partition(values, [tail_count, -tail_count - 1])[[tail_count, -tail_count - 1]]
    return (np.abs(values - (low + high) / 2) > 1.5 * (high - low)) & (
        low < high and len(values) >= _MIN_ROWS_FOR_OUTLIERS
    )


def _learn_controls(sample: Sample, learner: Any) -> Floats:
    """Return the intercept and the out-of-fold predictions of the treatment and of the outcome.

    Regression on them solves the partialling-out score, and also corrects a learner's shrinkage.
    """
    if not any(can_predict(learner, values) for values in (sample.treatment, sample.outcome)):
        raise InputError("learner= is a classifier, but the treatment and the outcome are numeric. Use a regressor.")
    pooled = replace_fixed_effects(sample, [sample.treatment])
    predictions = [predict_response(pooled, values, learner) for values in (sample.treatment, sample.outcome)]
    return build_linear_features([Covariate("prediction", values) for values in predictions], sample.row_count)


def _fit_logistic_mean(sample: Sample, treatments: Floats, controls: Floats) -> _MeanFunction:
    """Return the mean probability as a function of the treatment terms, by regression standardisation."""
    controls = np.vstack(
        [
            controls[0],
            build_orthonormal_basis(controls[1:] - controls[1:].mean(axis=1, keepdims=True))
            * np.sqrt(sample.row_count),
        ]
    )
    fit = fit_glm(np.vstack([controls, treatments]), sample.outcome, Link.LOGIT, sample.weights)
    offsets, coefficients = fit.coefficients[: len(controls)] @ controls, fit.coefficients[len(controls) :]
    fractions, residuals = sample.weights / sample.row_count, sample.outcome - fit.fitted

    def estimate_mean(treatments: Floats) -> Estimate:
        risks = Link.LOGIT.compute_mean(offsets + coefficients @ treatments)
        mean, derivatives = float(fractions @ risks), fractions * Link.LOGIT.compute_variance(risks)
        gradient = np.concatenate([controls @ derivatives, np.sum(treatments * derivatives, axis=1)])
        outcome_weights = (fit.inverse_hessian @ gradient) @ fit.features * sample.weights
        return Estimate(
            mean,
            outcome_weights * residuals + fractions * (risks - mean),
            "dose_response",
            sample.clusters,
            leverage=fit.leverage,
            parameter_count=len(fit.features),
            outcome_weights=outcome_weights * np.sqrt(Link.LOGIT.compute_variance(fit.fitted)),
        )

    return estimate_mean
