"""From an estimand to an `Effect`: identification, covariate selection, estimation, and the summary of all readings."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.run import limit_blas_threads
from propter.data.schema import Kind
from propter.discovery.record import Discovery
from propter.effects.analysis import Analysis, run_analysis
from propter.effects.covariates import Strategy, select_strategies
from propter.effects.description import create_empty_effect, describe_analysis
from propter.effects.effect import Effect
from propter.effects.estimand import Estimand, EstimationOptions
from propter.effects.estimators.estimate import ALPHA, NotEstimableError
from propter.effects.identification import (
    NO_NODES,
    Nodes,
    Route,
    identify_against_graph,
    identify_effect,
    identify_with_instruments,
)
from propter.effects.population import Population, select_population
from propter.effects.readings import (
    Reading,
    build_question,
    estimate_readings,
    group_readings,
    list_possibilities,
    sum_probabilities,
)
from propter.effects.study import Study
from propter.effects.substitution import substitute_copies
from propter.stats.quantiles import compute_mixture_interval
lazy from propter.effects.equilibrium import estimate_equilibrium_effect
lazy from propter.effects.series.estimation import estimate_series_effect

_DEFAULT_OPTIONS = EstimationOptions()


def estimate_effect(result: Discovery, estimand: Estimand, options: EstimationOptions = _DEFAULT_OPTIONS) -> Effect:
    """Return the effect, or one whose `estimate` is None and whose `note` gives the reason."""
    with limit_blas_threads(1):
        substituted = substitute_copies(result, estimand)
        is_series = result.source.design.lags or result.source.options.time is not None
        if is_series and (effect := estimate_series_effect(substituted, estimand, options)):
            return effect
        study = Study(substituted, estimand)
        if diagnostic := study.find_ambiguous_censoring(study.query.outcome):
            return _add_notes(create_empty_effect(study), [diagnostic])
        if result.models is not None and (effect := estimate_equilibrium_effect(study, options)):
            return effect
        population, strategies = _select_population(study), plan_strategies(study, options)
        if diagnostic := find_impossibility(study, strategies):
            null = estimand.null_value
            return _add_notes(
                create_empty_effect(study), [diagnostic], estimate=null, low=null, high=null, route="knowledge"
            )
        return summarise_readings(
            study, estimate_readings(study, strategies, population, options.learner), population, options
        )


def plan_strategies(study: Study, options: EstimationOptions = _DEFAULT_OPTIONS) -> list[Strategy]:
    """Return the strategies that the options, the study design and the graph allow, in that order of priority."""
    structure, query = study.structure, study.query
    if options.instruments and (query.mediators or query.is_controlled_direct):
        raise InputError("instrument= gives a total effect, so it cannot be combined with mediator= or direct=True.")
    if options.adjustment_set is not None and query.is_controlled_direct:
        raise InputError("Give adjust= or direct=True, not both. For a direct effect, list the mediators in adjust=.")
    instruments = study.get_nodes("instrument", options.instruments)
    is_did = study.is_adoption and not (instruments or query.mediators or query.is_controlled_direct)
    if options.adjustment_set is not None:
        covariates = study.get_nodes("adjust", options.adjustment_set)
        if covariates & (instruments | query.mediators):
            raise InputError("adjust= cannot hold an instrument or a mediator.")
        route = Route.INSTRUMENT if instruments else Route.PARALLEL_TRENDS if is_did else Route.ADJUSTMENT
        return [Strategy(route, covariates, covariates, instruments)]
    if instruments:
        return select_strategies(study, [identify_with_instruments(structure, query, instruments)])
    if is_did:  # A search over levels is no evidence of what makes trends differ.
        covariates = identify_against_graph(structure, query).required if structure.is_user_graph else NO_NODES
        return [Strategy(Route.PARALLEL_TRENDS, covariates - study.ineligible_nodes)]
    if not study.is_usable.any():
        return [Strategy(Route.ADJUSTMENT)]

    strategies = select_strategies(study, identify_effect(structure, query))
    if not any(strategy.route.has_estimator for strategy in strategies):
        fallback = select_strategies(study, [identify_against_graph(structure, query)])[0]
        return [*strategies, fallback._replace(probability=0.0)]
    if (assignments := _find_assignments(study)) and _is_treatment_received(study, assignments):
        # Who complies is not randomized, and no search can exclude a latent confounder of that.
        instrumented = Strategy.from_identification(identify_with_instruments(structure, query, assignments))
        return [
            strategy._replace(probability=strategy.probability / 2, is_probability_assumed=True)
            for strategy in (instrumented, *strategies)
        ]
    return strategies


def find_impossibility(study: Study, strategies: list[Strategy]) -> Diagnostic | None:
    """Return the reason why knowledge, or the user's own graph, makes the effect exactly zero."""
    structure, (a, b) = study.structure, study.query[:2]
    treatment, outcome = [study.estimand.treatment], study.estimand.outcome
    if structure.forbids_effect(structure.user_constraints, a, b):
        return Diagnostic.create("effect_excluded_by_knowledge", treatment, outcome=outcome)
    if structure.forbids_effect(structure.constraints, a, b):
        return Diagnostic.create("effect_excluded_by_time", treatment, outcome=outcome)
    if not structure.is_user_graph or b in structure.possibly_directed_graph.find_descendants([a]):
        return None
    if a in structure.directed_graph.find_descendants([b]):
        return Diagnostic.create("effect_reversed_in_user_graph", treatment, outcome=outcome)
    if all(strategy.route is Route.CONFOUNDED for strategy in strategies if strategy.probability):
        return Diagnostic.create("effect_only_confounded_in_user_graph", treatment, outcome=outcome)
    return None


def _select_population(study: Study) -> Population:
    population, (a, b) = select_population(study.table, study.estimand.population), study.query[:2]
    names, is_discrete = study.table.names, study.levels is not None
    if population.arm != "all" and not is_discrete:
        raise InputError(f"{names[a]!r} is numeric, so no rows are its {population.arm} ones.")
    post_treatment = study.structure.directed_graph.find_descendants([a]) - (set() if is_discrete else {a}) | {b}
    for column in population.columns:
        if study.table.get_column_index(study.table.roles.resolve_name(names[column])) in post_treatment:
            advice = " For the rows that had it, use among='treated'." * (column == a)
            raise InputError(
                f"Rows selected by {names[column]!r} cannot show an effect of {names[a]!r}, "
                f"since setting it would change which rows they are.{advice}"
            )
    return population._replace(columns=tuple(column for column in population.columns if column != a))


def _find_assignments(study: Study) -> Nodes:
    """Return the randomized parents of the treatment, if the estimand is a total effect that they could identify."""
    structure, (a, b, mediators, is_direct) = study.structure, study.query
    if mediators or is_direct or study.estimand.scale != "difference" or isinstance(study.estimand.population, str):
        return NO_NODES
    parents = structure.directed_graph.parents[a]
    return frozenset(node for node in parents if structure.constraints.randomized[node] and node != b)


def _is_treatment_received(study: Study, assignments: Nodes) -> bool:
    """Return whether a discovered graph shows a trial with noncompliance: one binary assignment, a binary treatment."""
    kinds = [study.table.variables[node].kind for node in (study.query.treatment, *assignments)]
    return not study.structure.is_user_graph and kinds == [Kind.BINARY] * 2


def summarise_readings(
    study: Study, readings: list[Reading], population: Population, options: EstimationOptions
) -> Effect:
    effect, null, main = create_empty_effect(study), study.estimand.null_value, readings[0]
    treatment, outcome = [study.estimand.treatment], study.estimand.outcome
    identified_probability = sum_probabilities([each for each in readings if each.strategy.route.has_estimator])
    unidentified = [reading for reading in readings if reading.strategy.route is Route.UNIDENTIFIED]
    if sum_probabilities(unidentified) > identified_probability:
        possible = list_possibilities(study, group_readings(readings)) if identified_probability else []
        reason = unidentified[0].strategy.reason
        diagnostic = Diagnostic.create("effect_not_identified", treatment, outcome=outcome, reason=reason)
        return _add_notes(effect, [diagnostic], possible=possible)
    if main.analysis is None:
        diagnostic = Diagnostic.create("effect_not_estimable", treatment, outcome=outcome, reason=main.error)
        return _add_notes(effect, [diagnostic])

    null_readings = [reading for reading in readings if reading.strategy.route.implies_no_effect]
    null_reading = max(null_readings, key=lambda reading: reading.strategy.probability, default=None)
    has_path = study.query.outcome in study.structure.possibly_directed_graph.find_descendants(study.query[:1])
    estimate = main.analysis.estimate
    if null_reading and null_reading.strategy.probability > identified_probability and not has_path:
        # Only knowledge can exclude an effect, so the interval still covers it, however improbable it is.
        groups = group_readings([null_reading, *(reading for reading in readings if reading is not null_reading)])
        return _add_notes(
            create_empty_effect(study, estimate.levels),
            build_question(study, groups),
            estimate=null,
            low=min(estimate.low, null),
            high=max(estimate.high, null),
            route="graph",
            possible=list_possibilities(study, groups),
        )

    groups, (low, high) = group_readings(readings), _pool_intervals(study, readings)
    effect, diagnostics = describe_analysis(study, main.analysis, population)
    if main.strategy.route is Route.ADJUSTMENT and not any(each.strategy.auxiliaries for each in readings):
        diagnostics += [
            Diagnostic.create("instrument_available", [name], treatment=treatment[0], instrument=repr(name))
            for name in study.get_names(_find_assignments(study))[:1]
        ]
    diagnostics += [
        *_compare_ambiguous_codes(study, main.analysis, population, options),
        *build_question(study, groups),
    ]
    low, high = min(low, estimate.value), max(high, estimate.value)
    return _add_notes(effect, diagnostics, low=low, high=high, possible=list_possibilities(study, groups))


def _pool_intervals(study: Study, readings: list[Reading]) -> tuple[float, float]:
    """Return the central 95% of the mixture of the readings; for a ratio, on the log scale."""
    weighted = [(reading.interval, reading.strategy.probability) for reading in readings if reading.interval]
    intervals, probabilities = map(np.array, zip(*weighted, strict=True))
    if study.estimand.scale == "difference" or len(weighted) == 1:
        return compute_mixture_interval(intervals, probabilities, ALPHA)
    low, high = np.exp(compute_mixture_interval(np.log(np.maximum(intervals, 1e-300)), probabilities, ALPHA)).tolist()
    return low, high


def _compare_ambiguous_codes(
    study: Study, analysis: Analysis, population: Population, options: EstimationOptions
) -> Iterator[Diagnostic]:
    """Yield both estimates if reading ambiguous codes as missing values moves the estimate by a standard error."""
    nodes = {*study.query[:2], *study.query.mediators, *analysis.covariates, *analysis.strategy.auxiliaries}
    all_codes = study.table.ambiguous_codes
    if not (codes := {name: all_codes[name] for name in study.get_names(nodes) if name in all_codes}):
        return
    masked_study, estimate = (
        Study(study.result, replace(study.estimand, horizon=study.horizon), codes),
        analysis.estimate,
    )
    with suppress(NotEstimableError):
        levels = study.levels and estimate.levels
        masked = run_analysis(masked_study, analysis.strategy, population, levels, options.learner).estimate
        shift = (
            masked.value - estimate.value if estimate.scale == "difference" else np.log(masked.value / estimate.value)
        )
        if abs(shift) > estimate.standard_error:
            factor = 100 if study.outcome_label and estimate.scale == "difference" else 1
            yield Diagnostic.create(
                "ambiguous_codes_change_estimate",
                codes,
                codes=", ".join(f"{code:g} in {name!r}" for name in codes for code in codes[name]),
                estimate=factor * estimate.value,
                masked_estimate=factor * masked.value,
                masked_low=factor * masked.low,
                masked_high=factor * masked.high,
            )


def _add_notes(effect: Effect, diagnostics: Iterable[Diagnostic], **changes: object) -> Effect:
    return replace(effect, note_diagnostics=[*diagnostics], **changes)  # type: ignore[arg-type]
