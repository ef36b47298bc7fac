"""The effect of a discrete treatment, by cross-fitted augmented inverse propensity weighting (AIPW)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.run import limit_blas_threads
from propter.effects.estimators.checks import compute_max_smd, compute_placebo_p_value, compute_robustness_value
from propter.effects.estimators.estimate import Estimate, NotEstimableError, clip_risk_difference, subtract_means
from propter.effects.estimators.features import is_binary
from propter.effects.estimators.groupings import replace_fixed_effects
from propter.effects.estimators.nuisance import predict_potential_outcomes
from propter.effects.estimators.overlap import MIN_ARM_SIZE, Population, find_arms, find_overlap, find_target
from propter.effects.estimators.resampling import subsample_groups
from propter.effects.estimators.sample import Sample
from propter.effects.estimators.validation import prepare_sample
from propter.effects.estimators.within_regression import WithinRegression, select_controls
from propter.stats.bases import build_indicator_basis


class Scores(NamedTuple):
    """The per-row terms of AIPW. Every array is 0 in trimmed rows. Those with two rows have the reference arm first.

    Attributes:
        scores: including the sample weights. The estimate is `scores.sum() / (sample.weights @ target)`.
        target: the rows that the estimate averages over.
        propensity: of each arm.
        outcome_means: the out-of-fold mean outcome in each arm.
        weights: the inverse propensity weights of each arm, which sum to 1.
    """

    scores: Floats
    target: Bools
    propensity: Floats
    outcome_means: Floats
    weights: Floats


def estimate_contrast(
    sample: Sample, levels: Sequence[float] | None = None, *, population: Population = "all", learner: Any = None
) -> Estimate:
    """Return the average effect in `population` (ATE, ATT or ATC) of a treatment level against a reference level.

    With no covariates this is the difference in means. With fixed effects, the ATE is from the within regression,
    unless a `learner` is given.

    Args:
        levels: the reference, then the levels to contrast with it; by default the minimum and the maximum. Of several,
            the result is the most significant, with a Bonferroni interval, and its `curve` has each estimable one.
        learner: a scikit-learn estimator for the propensity score and the outcome.

    Example:
        >>> from propter.effects.estimators.sample import Covariate
        >>> age, noise = np.random.default_rng(0).normal(size=(2, 5000))
        >>> treated = 1.0 * (age + 2 * noise > 0)
        >>> round(estimate_contrast(Sample(treated, 2 * treated + age, (Covariate("age", age),))).value, 3)
        2.0
    """
    sample = prepare_sample(sample)
    reference, *others = (sample.treatment.min(), sample.treatment.max()) if levels is None else levels
    estimates, errors = dict[float, Estimate](), []
    with limit_blas_threads(1):
        is_regression = (population == "all" and learner is None) if sample.fixed_effects else not sample.covariates
        estimate_pair = (
            _fit_regression(sample, reference, population)
            if is_regression
            else partial(_estimate_aipw, sample, population, learner)
        )
        for level in others:
            pair = float(reference), float(level)
            try:
                _check_arm_sizes(sample, pair)
                estimates[level] = replace(estimate_pair(pair), levels=pair)
            except NotEstimableError as error:
                errors.append(error)
    if not estimates:
        raise errors[0]
    estimate = max(estimates.values(), key=lambda each: abs(each.value) / (each.high - each.low or 1e-300))
    if len(others) > 1:
        assert estimate.baseline is not None
        curve = {reference: subtract_means(estimate.baseline, estimate.baseline), **estimates}
        diagnostics = (Diagnostic.create("levels_not_estimable", level_count=len(errors)),) if errors else ()
        estimate = replace(
            estimate, curve=curve, test_count=len(estimates), diagnostics=estimate.diagnostics + diagnostics
        )
    return clip_risk_difference(estimate) if is_binary(sample.outcome) else estimate


def _check_arm_sizes(sample: Sample, levels: tuple[float, float]) -> None:
    if find_arms(sample, levels).sum(axis=1).min() < MIN_ARM_SIZE:
        raise NotEstimableError(f"fewer than {MIN_ARM_SIZE} rows have one of the two treatment levels")


def compute_scores(
    sample: Sample, levels: tuple[float, float], population: Population = "all", learner: Any = None
) -> Scores:
    """Return the per-row terms of the AIPW estimate of `levels[1]` against `levels[0]`, for a prepared `sample`."""
    indicators = [1.0 * arm for arm in find_arms(sample, levels)]
    rows, trimmed, propensity = find_overlap(replace_fixed_effects(sample, indicators), levels, population, learner)
    arms, weights = find_arms(trimmed, levels), sample.weights[rows]
    target, means = find_target(arms, population), predict_potential_outcomes(trimmed, arms, learner)
    inverse_weights = (
        weights * arms / propensity * (1 if population == "all" else propensity[int(population == "treated")])
    )
    inverse_weights /= inverse_weights.sum(axis=1, keepdims=True)
    terms = weights * target * means + (weights @ target) * inverse_weights * (trimmed.outcome - means)

    def scatter_rows(values: Floats) -> Floats:
        scattered = np.zeros((*values.shape[:-1], sample.row_count), values.dtype)
        scattered[..., rows] = values
        return scattered

    return Scores(*map(scatter_rows, (terms[1] - terms[0], target, propensity, means, inverse_weights)))


def _estimate_aipw(sample: Sample, population: Population, learner: Any, levels: tuple[float, float]) -> Estimate:
    scores = compute_scores(sample, levels, population, learner)
    fractions = sample.weights * scores.target / (sample.weights @ scores.target)

    def estimate_mean(predictions: Floats, weights: Floats) -> Estimate:
        plug_in, correction = fractions @ predictions, weights @ (sample.outcome - predictions)
        influence = fractions * (predictions - plug_in) + weights * (sample.outcome - predictions - correction)
        return Estimate(
            float(plug_in + correction), influence, "aipw", sample.clusters, scores.target, outcome_weights=weights
        )

    baseline, mean = map(estimate_mean, scores.outcome_means, scores.weights, strict=True)
    estimate, diagnostics = subtract_means(mean, baseline), []
    target_count = find_target(find_arms(sample, levels), population).sum()
    if trimmed_count := target_count - scores.target.sum():
        diagnostics.append(Diagnostic.create("rows_without_overlap_trimmed", row_count=trimmed_count))
    checks = _compute_checks(sample, scores, estimate.value, find_arms(sample, levels))
    return replace(
        estimate,
        checks=checks | {"overlap_fraction": float(1 - trimmed_count / target_count)},
        diagnostics=tuple(diagnostics),
    )


def _compute_checks(sample: Sample, scores: Scores, value: float, arms: Bools) -> dict[str, float]:
    weights, propensity = scores.weights.sum(axis=0), scores.propensity[1] / (scores.propensity.sum(axis=0) + 1e-300)
    is_used = weights > 0
    residuals = is_used * (sample.outcome - np.sum(arms * scores.outcome_means, axis=0))
    # The outcome's noise is known only in the two arms, and is assumed to be the same in the other untrimmed rows.
    noise = residuals * np.sqrt((sample.weights @ scores.propensity.any(axis=0)) / (sample.weights @ is_used))
    return {
        "max_smd_before": compute_max_smd(sample, arms, sample.weights),
        "max_smd_after": compute_max_smd(sample, arms, weights),
        "min_propensity": float(propensity[is_used].min()),
        "max_propensity": float(propensity[is_used].max()),
        "effective_sample_size": float(np.sum(1 / np.sum(scores.weights**2, axis=1))),
        "robustness_value": compute_robustness_value(value, weights, noise, sample.weights),
        "placebo_p_value": compute_placebo_p_value(scores.scores, sample.clusters),
    }


def _fit_regression(
    sample: Sample, reference: float, population: Population
) -> Callable[[tuple[float, float]], Estimate]:
    """Return a function from a pair of levels to its contrast, in the regression on an indicator of each level."""
    levels = np.setdiff1d(sample.treatment, [reference])
    indicators = build_indicator_basis(sample.treatment, levels)
    estimator = "fixed_effects" if sample.fixed_effects else "difference_in_means"
    regression = WithinRegression(
        sample, indicators, select_controls(sample, indicators, subsample_groups(sample)), estimator
    )
    baseline = regression.estimate_mean(np.zeros((len(levels), 1)))

    def estimate_pair(pair: tuple[float, float]) -> Estimate:
        estimate = regression.estimate_contrast(1.0 * (levels == pair[1]))
        return replace(estimate, baseline=baseline, retained=find_target(find_arms(sample, pair), population))

    return estimate_pair
