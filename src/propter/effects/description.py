"""The `Effect` of one analysis: its estimand in words, its curves, and its diagnostics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.formatting import format_count, format_names, format_number
from propter.data.table import Table, Variable
from propter.effects.analysis import Analysis, encode_adoption
from propter.effects.effect import Effect
from propter.effects.estimators.difference_in_differences import compute_event_study
from propter.effects.estimators.estimate import DeferredCurve, Estimate, NotEstimableError
from propter.effects.estimators.sample import Sample
from propter.effects.estimators.survival import compute_survival_curves
from propter.effects.estimators.synthetic_did import compute_trajectories
from propter.effects.identification import Route
from propter.effects.population import Population
from propter.effects.study import Study
from propter.effects.values import format_value
from propter.graph.nodes import Node

_ESTIMAND_NAMES_BY_ARM = {
    "all": "average treatment effect (ATE)",
    "treated": "average treatment effect on the treated (ATT)",
    "untreated": "average treatment effect on the untreated (ATC)",
}
_MEASURES_BY_SCALE = {"odds_ratio": "odds", "hazard_ratio": "hazard"}
_ASSUMPTION_CODES = {
    Route.INSTRUMENT: "assumption_instrument",
    Route.FRONT_DOOR: "assumption_front_door",
    Route.PARALLEL_TRENDS: "assumption_parallel_trends",
}


def create_empty_effect(study: Study, levels: Sequence[float] | None = None) -> Effect:
    """Return an effect that states its estimand, and has no estimate."""
    estimand, levels = study.estimand, study.levels and (levels or study.levels)
    change = f"{format_number(estimand.step or 1)} more"
    if levels and len(levels) > 1:
        change = f"{study.format_level(levels[1])} instead of {study.format_level(levels[0])}"
    return Effect(
        estimand.treatment,
        estimand.outcome,
        change=change,
        target=describe_target(study.table, estimand.outcome, study.outcome_label, study.horizon, estimand.scale),
        scale=estimand.scale,
        horizon=study.horizon,
        direct=estimand.is_direct,
        mediators=list(estimand.mediators),
        share_of=study.outcome_label,
    )


def describe_target(
    table: Table, outcome: str, label: str | None, horizon: float | None, scale: str = "difference"
) -> str:
    """Return the quantity that an effect changes. `label` is the outcome's level, or that of its event."""
    measure = _MEASURES_BY_SCALE.get(scale, "chance")
    if censored_time := table.find_censored_time(outcome):
        deadline = "" if horizon is None else f" by {censored_time.duration!r} = {horizon:,.10g}"
        return f"the {measure} that {censored_time.event!r} is {label}{deadline}"
    target = repr(outcome) if label is None else f"the {measure} that {outcome!r} is {label}"
    if horizon is None:
        return target
    return f"{target} after {format_count(int(horizon), 'period')}" if horizon else f"{target} in the same period"


def describe_analysis(study: Study, analysis: Analysis, population: Population) -> tuple[Effect, list[Diagnostic]]:
    """Return the effect of `analysis` alone, and the diagnostics for its note."""
    estimate, route = analysis.estimate, analysis.strategy.route
    is_unconfounded = study.is_randomized and not (study.estimand.is_direct or study.estimand.mediators)
    checks = {name: float(value) for name, value in estimate.checks.items()}
    if is_unconfounded:
        checks.pop("robustness_value", None)
    tabulate_curve = partial(_tabulate_curve, study.treatment_variable, estimate)
    effect = replace(
        create_empty_effect(study, estimate.levels),
        estimate=estimate.value,
        low=estimate.low,
        high=estimate.high,
        standard_error=estimate.standard_error,
        estimator=estimate.estimator,
        estimand_name=_name_estimand(study, analysis, population),
        population=_describe_population(study, analysis, population),
        route=str(route),
        adjustment=study.get_names(analysis.covariates),
        diagnostics=checks,
        robustness=checks.get("robustness_value"),
        rows=study.table.index[analysis.target_rows],
        _curve=tabulate_curve if isinstance(estimate.curve, DeferredCurve) else tabulate_curve(),
    )
    if route is Route.PARALLEL_TRENDS and study.events is None and estimate.levels:
        arguments = encode_adoption(study, analysis.rows, analysis.sample, estimate.levels[1])
        tabulate = _tabulate_synthetic_gaps if estimate.estimator == "synthetic_did" else _tabulate_event_study
        effect = replace(effect, _compute_event_study=partial(tabulate, *arguments))
    elif route is Route.ADJUSTMENT and study.events is not None and study.levels and estimate.levels:
        labels = {level: study.format_level(level) for level in estimate.curve or estimate.levels}
        compute_curves = partial(_tabulate_survival_curves, analysis.sample, study.events[analysis.rows], labels)
        effect = replace(effect, _compute_survival_curves=compute_curves)
    return effect, [*estimate.diagnostics, *_diagnose_assumptions(study, analysis, is_unconfounded)]


def _name_estimand(study: Study, analysis: Analysis, population: Population) -> str:
    estimand, route = study.estimand, analysis.strategy.route
    if estimand.mediators or estimand.is_direct:
        kind = "natural" if estimand.mediators else "controlled"
        return f"{kind} {'direct' if estimand.is_direct else 'indirect'} effect"
    if estimand.scale == "hazard_ratio":
        return "conditional hazard ratio" if analysis.covariates else "hazard ratio"
    if route is Route.INSTRUMENT:
        return "local average treatment effect (LATE)"
    if study.levels is None:
        name = "average slope" if estimand.step is None and estimand.scale == "difference" else "average shift effect"
    elif route is Route.PARALLEL_TRENDS:
        name = _ESTIMAND_NAMES_BY_ARM["treated"]
    elif population.conditions:
        name = "conditional average treatment effect (CATE)"
    else:
        name = _ESTIMAND_NAMES_BY_ARM[population.arm]
    if analysis.estimate.checks.get("overlap_fraction", 1) < 1:
        name += " in the region of overlap"
    return name if estimand.scale == "difference" else f"{name}, as a marginal {estimand.scale.replace('_', ' ')}"


def _describe_population(study: Study, analysis: Analysis, population: Population) -> str:
    treatment, conditions = repr(study.estimand.treatment), list(population.conditions)
    estimate, strategy = analysis.estimate, analysis.strategy
    if population.arm != "all" and estimate.levels and strategy.route is Route.ADJUSTMENT:
        conditions.append(f"{treatment} is {study.format_level(estimate.levels[population.arm == 'treated'])}")
    restriction, row_count = f" in which {' and '.join(conditions)}" * bool(conditions), len(analysis.target_rows)
    if strategy.route is Route.INSTRUMENT:
        instruments = format_names(study.get_names(strategy.auxiliaries))
        return f"the rows{restriction} whose {treatment} responds to {instruments}"
    if strategy.route is Route.PARALLEL_TRENDS:
        units = format_count(int(estimate.checks["treated_unit_count"]), "treated unit")
        return f"the {units}{restriction}{' after adoption' * (study.horizon is None)}"
    weighting = ", weighted" * (study.table.roles.sample_weight is not None)
    if estimate.checks.get("overlap_fraction", 1) < 1:
        return f"the {row_count:,} comparable rows{restriction}{weighting}"
    if row_count == study.table.row_count:
        return f"all {row_count:,} rows{weighting}"
    return f"the {row_count:,} {'usable ' * (not restriction)}rows{restriction}{weighting}"


def _diagnose_assumptions(study: Study, analysis: Analysis, is_unconfounded: bool) -> Iterator[Diagnostic]:
    structure, strategy, (a, b) = study.structure, analysis.strategy, study.query[:2]
    treatment, outcome = study.estimand.treatment, study.estimand.outcome
    if is_unconfounded:
        yield Diagnostic.create("treatment_randomized", [treatment])
    elif strategy.route is not Route.ADJUSTMENT:
        code = _ASSUMPTION_CODES[strategy.route]
        yield Diagnostic.create(code, study.get_names(strategy.auxiliaries), treatment=treatment, outcome=outcome)
    elif b not in structure.possibly_directed_graph.find_descendants([a]) and not study.horizon:
        yield Diagnostic.create("effect_without_path", [treatment, outcome])
    if analysis.estimate.estimator == "fixed_effects":
        groupings = [grouping.name for grouping in study.table.roles.groups]
        groupings += [str(study.result.source.options.time)] * (study.panel is not None)
        yield Diagnostic.create("effect_within_groups", sorted(set(groupings)))
    if study.panel is not None and study.horizon and study.events is None and not study.is_adoption:
        yield Diagnostic.create("effect_of_sustained_change", [treatment], lag_count=int(study.horizon))
    is_dynamic = study.panel is None or (study.has_feedback and not study.is_adoption)
    if is_dynamic and study.result.source.design.lags and not Node.parse(treatment).lag:
        yield Diagnostic.create("effect_in_same_step", [treatment])
    post_treatment = structure.directed_graph.find_descendants([a, b]) & strategy.covariates
    if post_treatment and strategy.probability == 1 and not study.estimand.is_direct and not study.is_adoption:
        yield Diagnostic.create("post_treatment_covariates", study.get_names(post_treatment))
    if analysis.imputed_confounders:
        yield Diagnostic.create("confounders_imputed", study.get_names(analysis.imputed_confounders))


def _tabulate_curve(treatment: Variable, estimate: Estimate) -> pd.DataFrame | None:
    if not estimate.curve:
        return None
    points = dict(estimate.curve) | ({estimate.levels[1]: estimate} if estimate.levels else {})
    curve = pd.DataFrame(
        [(value, point.value, point.low, point.high) for value, point in sorted(points.items())],
        columns=["value", "effect", "low", "high"],
    )
    return curve.assign(value=curve.value.map(partial(format_value, treatment))) if treatment.labels else curve


def _tabulate_event_study(sample: Sample, units: Ints, periods: Ints) -> pd.DataFrame:
    estimates = compute_event_study(sample, units, periods)
    points = {-1: (0.0, 0.0, 0.0)} | {period: (each.value, each.low, each.high) for period, each in estimates.items()}
    return pd.DataFrame([(key, *points[key]) for key in sorted(points)], columns=["period", "effect", "low", "high"])


def _tabulate_synthetic_gaps(sample: Sample, units: Ints, periods: Ints) -> pd.DataFrame:
    """Return the treated minus the synthetic outcome, averaged over adoption cohorts. It has no pointwise interval."""
    gaps = pd.concat(
        pd.Series(cohort.treated - cohort.synthetic, cohort.periods - cohort.adoption_period)
        for cohort in compute_trajectories(sample, units, periods)
    )
    return gaps.groupby(level=0).mean().rename_axis("period").reset_index(name="effect").assign(low=np.nan, high=np.nan)


def _tabulate_survival_curves(sample: Sample, events: Floats, labels: Mapping[float, str]) -> pd.DataFrame | None:
    try:
        times, *columns = compute_survival_curves(sample, events, list(labels))
    except NotEstimableError:
        return None
    frames = [
        pd.DataFrame({"level": label, "time": times, "survival": survival, "low": low, "high": high})
        for label, survival, low, high in zip(labels.values(), *columns, strict=True)
    ]
    return pd.concat(frames, ignore_index=True)
