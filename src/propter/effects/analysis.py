"""The estimator for each study design and identification strategy, run on one population."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_number
from propter.effects.covariates import Strategy
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.difference_in_differences import MIN_TREATED_UNITS, estimate_difference_in_differences
from propter.effects.estimators.estimate import Estimate, Interval, NotEstimableError, convert_scale
from propter.effects.estimators.instrumental_variable import estimate_with_instruments
from propter.effects.estimators.mediation import estimate_front_door, estimate_mediation
from propter.effects.estimators.panel import count_treated_units, is_absorbing
from propter.effects.estimators.partially_linear import estimate_slope, estimate_step
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.survival import estimate_hazard_ratio, estimate_risk
from propter.effects.estimators.synthetic_did import estimate_synthetic_did
from propter.effects.identification import Route
from propter.effects.population import Population
from propter.effects.study import Study
from propter.effects.values import select_complete_rows
from propter.preprocessing.sort_order import find_sort_keys
from propter.stats.autocorrelation import find_dependent_blocks


class Analysis(NamedTuple):
    """An estimate, with what it was computed from.

    Attributes:
        rows: the table's rows that are in `sample`.
        covariates: the adjustment set, without columns that are constant in `rows`.
        imputed_confounders: those that so many rows lack that the rows were kept.
    """

    strategy: Strategy
    estimate: Estimate
    sample: Sample
    rows: Ints
    covariates: list[int]
    imputed_confounders: list[int]

    @property
    def target_rows(self) -> Ints:
        """The table's rows that the estimate averages over."""
        return self.rows if self.estimate.retained is None else self.rows[self.estimate.retained]


def run_analysis(
    study: Study, strategy: Strategy, population: Population, levels: Sequence[float] | None, learner: Any = None
) -> Analysis:
    """Estimate the study's estimand in `population`, or raise `NotEstimableError`.

    `levels` are the reference and the other levels of a discrete treatment, and None for a numeric one.
    """
    table, query = study.table, study.query
    if table.find_censored_time(table.names[query.treatment]):
        raise NotEstimableError("the treatment is a right-censored time, whose value is unknown in the censored rows")
    if levels is not None and len(levels) < 2:
        raise NotEstimableError("the treatment has the same value in every usable row")
    auxiliaries, lag_differences = strategy.auxiliaries | query.mediators, _compute_lag_differences(study)
    is_usable = study.is_usable & population.rows & _is_complete(table.values[list(auxiliaries)], lag_differences)
    if levels is not None and (auxiliaries or strategy.route is Route.PARALLEL_TRENDS):
        is_usable &= np.isin(study.treatment, levels)
    is_usable, imputed_confounders = select_complete_rows(table, list(strategy.confounders), is_usable)
    if not len(rows := np.flatnonzero(is_usable)):
        raise NotEstimableError("no row has all the values that the estimator needs")
    nodes = study.sort_nodes(strategy.covariates.union(population.columns) - auxiliaries)
    covariates = [node for node in nodes if np.ptp(table.values[node, rows]) != 0]
    sample = study.build_sample(rows, covariates)
    lag_covariates = (Covariate(f"lag {lag}", values[rows]) for lag, values in enumerate(lag_differences, 1))
    sample = replace(sample, covariates=(*sample.covariates, *lag_covariates))

    run_estimator = partial(_run_estimator, study, strategy, population, levels, learner, rows)
    estimate = run_estimator(sample)
    if (blocks := _find_serial_blocks(study, estimate, rows)) is not None:
        estimate = run_estimator(sample := replace(sample, clusters=(blocks,)))
        diagnostic = Diagnostic.create("interval_clustered_by_row_blocks", row_count=np.sum(blocks == 0))
        estimate = replace(estimate, diagnostics=(*estimate.diagnostics, diagnostic))
    if not np.isfinite([estimate.value, estimate.low, estimate.high]).all():
        if strategy.route is not Route.INSTRUMENT:
            raise NotEstimableError("too few independent rows or clusters are left to bound the estimate")
        raise NotEstimableError(_describe_unbounded_set(study, estimate))
    estimate = _allow_for_measurement_error(study, covariates, estimate)
    return Analysis(strategy, estimate, sample, rows, covariates, imputed_confounders)


def _describe_unbounded_set(study: Study, estimate: Estimate) -> str:
    reason = f"the instrument moves the treatment too little (first-stage F = {estimate.checks['first_stage_f']:.2g})"
    if estimate.excluded_range is None:
        return f"{reason}, so the 95% confidence set is unbounded: it holds every value"
    factor, unit = (100, " percentage points") if study.outcome_label else (1, "")
    low, high = (format_number(factor * limit) for limit in estimate.excluded_range)
    return f"{reason}, so the 95% confidence set is unbounded: the effect is at most {low} or at least {high}{unit}"


def _run_estimator(
    study: Study,
    strategy: Strategy,
    population: Population,
    levels: Sequence[float] | None,
    learner: Any,
    rows: Ints,
    sample: Sample,
) -> Estimate:
    estimand = study.estimand
    is_adjustment = strategy.route is Route.ADJUSTMENT and not estimand.mediators
    if learner is not None and (not is_adjustment or estimand.scale == "hazard_ratio"):
        raise InputError("learner= applies only to AIPW and the partially linear model, and this effect needs neither.")
    if estimand.scale == "hazard_ratio":
        if not is_adjustment or population.arm != "all":
            raise NotEstimableError("Cox regression gives a hazard ratio only by adjustment, in both arms together")
        assert study.events is not None
        return estimate_hazard_ratio(sample, study.events[rows], levels, horizon=study.horizon)

    if not is_adjustment:
        estimator = partial(_estimate_by_design, study, strategy, population, levels, rows)
    elif levels is not None:
        estimator = partial(estimate_contrast, levels=levels, population=population.arm, learner=learner)
    elif estimand.step is not None:
        estimator = partial(estimate_step, step=estimand.step, learner=learner)
    else:
        estimator = partial(estimate_slope, learner=learner)
    if estimand.scale != "difference" and levels is None and is_adjustment:
        estimator = partial(estimate_step, step=1, learner=learner)  # A ratio needs two means.
    if study.events is None:
        return convert_scale(estimator(sample), estimand.scale)
    return convert_scale(estimate_risk(sample, study.events[rows], estimator, horizon=study.horizon), estimand.scale)


def _estimate_by_design(
    study: Study, strategy: Strategy, population: Population, levels: Sequence[float] | None, rows: Ints, sample: Sample
) -> Estimate:
    """Run an estimator that takes a numeric or 0/1 treatment."""
    allowed_arms = ("all", "treated") if strategy.route is Route.PARALLEL_TRENDS else ("all",)
    if population.arm not in allowed_arms:
        raise NotEstimableError(f"this design does not identify the effect among the {population.arm}")
    if levels is not None and len(levels) > 2:
        raise NotEstimableError("instruments and mediators need a numeric or binary treatment")
    if strategy.route is Route.PARALLEL_TRENDS:
        assert levels is not None
        return _estimate_adoption_effect(study, levels, rows, sample)
    treatment = sample.treatment / (study.estimand.step or 1) if levels is None else sample.treatment == levels[1]
    sample = replace(sample, treatment=treatment.astype(float))
    if levels is None and study.estimand.scale != "difference":
        raise NotEstimableError(
            "instruments and mediators give a numeric treatment only a slope, and a ratio needs the means at two levels"
        )
    auxiliaries = study.build_covariates(strategy.auxiliaries | study.query.mediators, rows)
    if strategy.route is Route.INSTRUMENT:
        estimate = estimate_with_instruments(sample, auxiliaries)
        if estimate.baseline is None and study.estimand.scale != "difference":
            raise NotEstimableError(
                f"the instrument is too weak (first-stage F = {estimate.checks['first_stage_f']:.2g}) for the interval "
                "of a ratio; that of scale='difference' is valid for weak instruments"
            )
    elif strategy.route is Route.FRONT_DOOR:
        estimate = estimate_front_door(sample, auxiliaries)
    else:
        estimate = estimate_mediation(sample, auxiliaries, direct=study.estimand.is_direct)
    return replace(estimate, levels=None if levels is None else (levels[0], levels[1]))


def encode_adoption(study: Study, rows: Ints, sample: Sample, level: float) -> tuple[Sample, Ints, Ints]:
    """Return the arguments of the panel estimators, with the indicator of `level` as the treatment."""
    assert study.panel is not None
    sample = replace(sample, treatment=1.0 * (sample.treatment == level))
    return sample, study.panel.units[rows], study.panel.periods[rows]


def _estimate_adoption_effect(study: Study, levels: Sequence[float], rows: Ints, sample: Sample) -> Estimate:
    """The level that units switch to is the treated one, whatever its label."""
    for reference, level in (levels, levels[::-1]):
        adoption, units, periods = encode_adoption(study, rows, sample, level)
        if not is_absorbing(adoption.treatment, units, periods):
            continue
        horizon = None if study.horizon is None or study.events is not None else int(study.horizon)
        estimators = [estimate_difference_in_differences]
        if (unit_count := count_treated_units(adoption.treatment, units, periods)) < MIN_TREATED_UNITS:
            estimators = [estimate_synthetic_did, *estimators * (unit_count > 1)]
        for estimator in estimators:
            try:
                return replace(estimator(adoption, units, periods, horizon=horizon), levels=(reference, level))
            except NotEstimableError:
                if estimator is estimators[-1]:
                    raise
    raise NotEstimableError("no unit in the usable rows is observed both before and after it adopts the treatment")


def _compute_lag_differences(study: Study) -> Floats:
    """Return each lag of a panel's treatment, up to the horizon, minus its current value.

    With these as covariates, the treatment's coefficient is the sum of a distributed lag.
    """
    if study.panel is None or study.is_adoption or study.events is not None or not study.horizon:
        return np.empty((0, study.table.row_count))
    if study.horizon > np.ptp(study.panel.periods):
        raise NotEstimableError(f"horizon={study.horizon:g} is longer than the panel")
    shift_values = partial(study.panel.shift_values, study.treatment[None], [False])
    return np.concatenate([shift_values(lag) for lag in range(1, int(study.horizon) + 1)]) - study.treatment


def _is_complete(*matrices: Floats) -> Bools:
    return ~np.isnan(np.concatenate(matrices)).any(axis=0)


def _find_serial_blocks(study: Study, estimate: Estimate, rows: Ints) -> Ints | None:
    """Return blocks to cluster by, if the influence values are autocorrelated and no sort of the rows explains it."""
    if estimate.clusters or study.is_adoption or (blocks := find_dependent_blocks(estimate.influence)) is None:
        return None
    source = study.result.source
    if source.options.dependent is not None:
        return blocks if source.options.dependent else None
    if source.options.is_time_ordered or source.data.view.autocorrelation is not None:
        return blocks
    return None if find_sort_keys(study.table.values[:, rows], np.ones(len(rows) - 1, np.bool_)) else blocks


def _allow_for_measurement_error(study: Study, covariates: list[int], estimate: Estimate) -> Estimate:
    """Widen the interval of an effect between a survey's constructs, whose scores hide their own error."""
    if (measurement := study.result.evidence.find("survey")) is None:
        return estimate
    treatment, outcome = (study.table.names[node] for node in study.query[:2])
    factor = measurement.compute_error_inflation(treatment, outcome, study.get_names(covariates))

    def widen_interval(point: Estimate) -> Estimate:
        if point.scale == "difference":
            low, high = (point.value + factor * (limit - point.value) for limit in (point.low, point.high))
        else:
            low, high = (point.value * (limit / point.value) ** factor for limit in (point.low, point.high))
        curve = {level: widen_interval(each) for level, each in point.curve.items()}
        return replace(point, explicit_interval=Interval(factor * point.standard_error, low, high), curve=curve)

    return widen_interval(estimate)
