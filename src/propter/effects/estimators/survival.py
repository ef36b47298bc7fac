"""Effects on a right-censored duration. `sample.outcome` is the duration, and `events` is 0 where it is censored.

Censoring is assumed independent of the event time, given the treatment and the covariates.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import isotonic_regression

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.estimate import (
    ALPHA,
    Estimate,
    NotEstimableError,
    clip_risk_difference,
    compute_e_values,
)
from propter.effects.estimators.features import build_linear_features, is_binary
from propter.effects.estimators.groupings import replace_fixed_effects
from propter.effects.estimators.partialling import partial_out
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.validation import prepare_sample
from propter.stats.bases import build_indicator_basis
from propter.stats.robust_variance import count_groups
from propter.stats.survival import compute_cumulative_hazard, fit_cox

_NUISANCE_RIDGE = 4  # A normal prior with a standard deviation of 0.5 on the log hazard ratio of each feature.
_MAX_CENSORING_WEIGHT = 50
_CENSORING_BIN_COUNT = 32
_MAX_NUISANCE_LEVELS = 20  # A treatment with more values is not one-hot encoded in the nuisance models.
_MIN_ARM_FRACTION = 0.1  # The follow-up of a rarer treatment value does not limit the horizon.
_CURVE_POINT_COUNT = 20


class SurvivalCurves(NamedTuple):
    """Adjusted survival probabilities with pointwise 95% limits, each indexed by `[level, time]`."""

    times: Floats
    survival: Floats
    low: Floats
    high: Floats


def select_default_horizon(sample: Sample, events: Floats) -> float:
    """Return the earlier of the median follow-up and the median survival time, both by Kaplan-Meier.

    Up to then, censoring weights are about 2 at most and the risk is not saturated. The result is within every arm's
    follow-up, and is rounded down to two significant digits unless many rows end exactly there.
    """
    is_event = _validate_events(sample, events)
    horizon = min(_find_quantile(sample, is_event, 0.5), _find_quantile(sample, ~is_event, 0.5))
    horizon = max(min(horizon, _find_follow_up_end(sample, is_event)), first_event := sample.outcome[is_event].min())
    if horizon == 0 or np.mean(sample.outcome == horizon) >= 0.05:
        return float(horizon)
    digits = 1 - math.floor(math.log10(horizon))
    rounded = round(math.floor(horizon * 10.0**digits + 1e-9) / 10.0**digits, digits)
    return float(rounded if rounded >= first_event else horizon)


def replace_outcome_with_risk(sample: Sample, events: Floats, horizon: float | None = None) -> Sample:
    """Return `sample` with an outcome whose conditional mean is the probability of an event by `horizon`.

    It is the event indicator under augmented inverse probability of censoring weights (Rubin and van der Laan 2007),
    from Cox models of the censoring and of the event. It is unbiased if either model is right, and insensitive to
    their estimation errors, so any estimator can read it as an ordinary outcome. With no censoring before `horizon`
    it is the 0/1 indicator.
    """
    is_event = _validate_events(sample, events)
    horizon = select_default_horizon(sample, events) if horizon is None else horizon
    if horizon > (end := _find_follow_up_end(sample, is_event)):
        raise NotEstimableError(f"horizon={horizon:g} is after the end of follow-up in a treatment arm, at {end:g}")
    is_censored = ~is_event & (sample.outcome < horizon)
    is_event = _restrict_events(sample, is_event, horizon)
    if not is_censored.any():
        return replace(sample, outcome=is_event.astype(float))

    # Times become ranks, in which a censoring follows the events that it is tied with.
    time_ranks = np.unique_inverse(np.minimum(sample.outcome, horizon)).inverse_indices
    ranks = np.unique_inverse(2 * time_ranks + ~is_event).inverse_indices
    features = _build_nuisance_features(sample)

    def fit_hazard(indicator: Bools) -> tuple[Floats, Floats]:
        risks = fit_cox(ranks, indicator, features, sample.weights, ridge=_NUISANCE_RIDGE).relative_risks
        return risks, compute_cumulative_hazard(ranks, indicator, sample.weights, risks)

    (event_risks, event_hazard), (censoring_risks, censoring_hazard) = fit_hazard(is_event), fit_hazard(is_censored)
    # The augmentation integrates P(survive to horizon | alive at t) over the censoring martingale. That probability is
    # held constant within bins of t, which costs a little efficiency but adds no bias.
    censoring_ranks = np.sort(ranks[is_censored])
    bin_ends = np.unique(np.quantile(censoring_ranks, np.linspace(0, 1, _CENSORING_BIN_COUNT + 1), method="lower"))
    survival, previous_end, previous_weights = np.zeros(sample.row_count), -1, np.ones(sample.row_count)
    for bin_end in bin_ends:
        is_in_bin = is_censored & (ranks > previous_end) & (ranks <= bin_end)
        remaining_hazard = event_hazard[-1] - event_hazard[ranks[is_in_bin]].mean()
        log_weights = censoring_risks * censoring_hazard[np.minimum(ranks, bin_end)]
        weights = np.exp(np.minimum(log_weights, math.log(_MAX_CENSORING_WEIGHT)))
        survival += np.exp(-event_risks * remaining_hazard) * (is_in_bin * weights - (weights - previous_weights))
        previous_end, previous_weights = bin_end, weights
    return replace(sample, outcome=1 - survival - (~is_event & ~is_censored) * previous_weights)


def estimate_risk(
    sample: Sample, events: Floats, estimator: Callable[[Sample], Estimate], *, horizon: float | None = None
) -> Estimate:
    """Return the effect, by `estimator`, on the probability of an event by `horizon`, which is `checks["horizon"]`."""
    horizon = select_default_horizon(sample, events) if horizon is None else horizon
    estimate = estimator(replace_outcome_with_risk(sample, events, horizon))
    checks = {
        "horizon": horizon,
        "event_count": float(np.sum((events == 1) & (sample.outcome <= horizon))),
        "censored_fraction": float(np.mean((events == 0) & (sample.outcome < horizon))),
    }
    estimate = replace(estimate, checks={**estimate.checks, **checks})
    return clip_risk_difference(estimate) if estimate.levels else estimate


def compute_survival_curves(sample: Sample, events: Floats, levels: Sequence[float]) -> SurvivalCurves:
    """Return the survival curve under each of `levels`, from AIPW at each time, made monotone by isotonic regression.

    The times include the default horizon, and end where 80% of the rows would be censored or 95% have had the event.
    """
    is_event = _validate_events(sample, events)
    ends = _find_quantile(sample, ~is_event, 0.8), _find_quantile(sample, is_event, 0.95)
    times = np.linspace(0, min(*ends, _find_follow_up_end(sample, is_event)), _CURVE_POINT_COUNT + 1)
    times = np.union1d(times, [select_default_horizon(sample, events)])
    risks = np.zeros((3, len(levels), len(times)))
    for index in np.flatnonzero(times >= sample.outcome[is_event].min()):
        risks[..., index] = _estimate_level_risks(replace_outcome_with_risk(sample, events, times[index]), levels)
    monotone_risks = np.apply_along_axis(lambda values: isotonic_regression(values).x, 2, risks)
    return SurvivalCurves(times, *np.clip(1 - monotone_risks, 0, 1))


def _estimate_level_risks(sample: Sample, levels: Sequence[float]) -> Floats:
    """Return the mean potential outcomes, their upper limits and their lower limits, with a column for each level."""
    if np.ptp(sample.outcome) == 0:
        return np.full((3, len(levels)), sample.outcome[0])
    contrast = estimate_contrast(sample, levels)
    differences, baseline = contrast.curve or {levels[1]: contrast}, contrast.baseline
    assert baseline is not None
    means = [baseline]
    for level in levels[1:]:
        if (difference := differences.get(level)) is None:
            raise NotEstimableError("a treatment level has too few rows, or too little overlap with the reference")
        mean = difference.baseline or baseline
        influence = mean.influence + difference.influence
        means.append(replace(mean, value=mean.value + difference.value, influence=influence))
    return np.transpose([(mean.value, mean.high, mean.low) for mean in means])


def estimate_hazard_ratio(
    sample: Sample, events: Floats, levels: Sequence[float] | None = None, *, horizon: float | None = None
) -> Estimate:
    """Return the Cox hazard ratio, conditional on the covariates, with Efron's ties and the robust variance.

    `levels` are the reference and the other values to contrast; None gives the ratio for one unit of the treatment.
    With several others, `curve` has each that has an event, and the estimate is the most significant. Follow-up is
    cut at `horizon`. The largest fixed-effect grouping gives the strata, and the others are covariates.
    """
    sample = prepare_sample(sample)
    is_event = _restrict_events(sample, _validate_events(sample, events), math.inf if horizon is None else horizon)
    if levels is None and is_binary(sample.treatment):
        levels = (0, 1)
    if levels is None:
        rows, unit = np.ones(sample.row_count, bool), float(sample.treatment.std()) or 1
        treatments = sample.treatment[None] / unit
    else:
        others = [level for level in levels[1:] if is_event[sample.treatment == level].any()]
        if not others or not is_event[sample.treatment == levels[0]].any():
            raise NotEstimableError("a hazard ratio needs an event at both of the contrasted treatment levels")
        rows, unit = np.isin(sample.treatment, [levels[0], *others]), 1
        treatments = build_indicator_basis(sample.treatment, np.array(others))
    if not partial_out(sample, treatments, rows)[0].any(axis=1).all():
        raise NotEstimableError("the treatment does not vary, given the covariates and fixed effects")

    subset, is_event = sample.take_rows(rows), is_event[rows]
    groupings = sorted(subset.fixed_effects, key=count_groups)
    strata = groupings.pop() if groupings else None
    covariates = [*subset.covariates, *(Covariate("group", codes.astype(float), True) for codes in groupings)]
    features = np.vstack([treatments[:, rows], build_linear_features(covariates, subset.row_count)[1:]])
    fit = fit_cox(subset.outcome, is_event, features, subset.weights, strata)
    event_ranks = np.searchsorted(np.sort(subset.outcome[is_event]), subset.outcome)

    def build_estimate(index: int) -> Estimate:
        influence, trend_terms = np.zeros((2, sample.row_count))
        influence[rows], residuals = fit.influence[index] / unit, fit.schoenfeld[index]
        if abs(log_ratio := float(fit.coefficients[index]) / unit) > 700:
            raise NotEstimableError("the hazard ratio for one unit of the treatment overflows; rescale the treatment")
        # The test of Grambsch and Therneau (1994): the Schoenfeld residuals have no trend in the rank of time.
        trend_terms[rows] = residuals * (event_ranks - event_ranks @ residuals**2 / (residuals @ residuals or 1))
        trend_error = Estimate(0, trend_terms, "cox", sample.clusters).standard_error
        p_value = math.erfc(abs(trend_terms.sum()) / (math.sqrt(2) * trend_error)) if trend_error else 1.0
        return Estimate(
            math.exp(log_ratio),
            influence,
            "cox",
            sample.clusters,
            retained=None if rows.all() else rows,
            parameter_count=len(features),
            scale="hazard_ratio",
            levels=None if levels is None else (levels[0], others[index]),
            checks={"proportional_hazards_p_value": p_value, "event_count": float(is_event.sum())},
            diagnostics=(Diagnostic.create("hazards_not_proportional", p_value=p_value),) if p_value < ALPHA else (),
        )

    ratios = [build_estimate(index) for index in range(len(treatments))]
    estimate = max(ratios, key=lambda ratio: abs(math.log(ratio.value)) / (ratio.standard_error or math.inf))
    if levels is not None and len(levels) > 2:
        reference = Estimate(1.0, np.zeros(sample.row_count), "cox", scale="hazard_ratio")
        curve = {levels[0]: reference, **dict(zip(others, ratios, strict=True))}
        estimate = replace(estimate, curve=curve, test_count=len(ratios))
    is_rare = bool(is_event.mean() < 0.15)
    return replace(estimate, checks={**estimate.checks, **compute_e_values(estimate, is_rare=is_rare)})


def _validate_events(sample: Sample, events: Floats) -> Bools:
    if not is_binary(events):
        raise InputError("The event indicator must be 1 where the event was observed, and 0 where it was censored.")
    if sample.outcome.min() < 0:
        raise InputError(f"A duration cannot be negative, but the smallest is {sample.outcome.min():g}.")
    if not events.any():
        raise NotEstimableError("every duration is censored")
    return events == 1


def _restrict_events(sample: Sample, is_event: Bools, horizon: float) -> Bools:
    if horizon < (first := sample.outcome[is_event].min()):
        raise NotEstimableError(f"horizon={horizon:g} is before the first event, at {first:g}")
    return is_event & (sample.outcome <= horizon)


def _find_quantile(sample: Sample, indicator: Bools, probability: float) -> float:
    """Return the Kaplan-Meier quantile of the time to `indicator`, or the longest duration if it is not reached."""
    times, ranks = np.unique_inverse(sample.outcome)
    hazard = compute_cumulative_hazard(ranks, indicator, sample.weights)
    return float(times[np.searchsorted(hazard[:-1], -math.log1p(-probability) - 1e-9)])


def _find_follow_up_end(sample: Sample, is_event: Bools) -> float:
    """Return the time after which some arm's risk is unknown, because its longest duration is censored."""
    values, counts = np.unique_counts(sample.treatment)
    arms = [sample.treatment == value for value in values[counts >= _MIN_ARM_FRACTION * sample.row_count]]
    ends = [math.inf]
    for arm in [np.ones(sample.row_count, bool), *arms]:
        longest = sample.outcome[arm].max()
        if (arm & ~is_event & (sample.outcome == longest)).any():
            ends.append(float(longest))
    return min(ends)


def _build_nuisance_features(sample: Sample) -> Floats:
    columns = [Covariate("treatment", sample.treatment), *replace_fixed_effects(sample, [sample.treatment]).covariates]
    if 2 < len(np.unique(sample.treatment)) <= _MAX_NUISANCE_LEVELS:
        columns.append(Covariate("level", sample.treatment, is_categorical=True))
    return build_linear_features(columns, sample.row_count)
