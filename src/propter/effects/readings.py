"""The estimates under each strategy that an uncertain graph allows. They are listed, and never averaged."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from propter.core.diagnostics import Diagnostic
from propter.core.formatting import format_names
from propter.effects.analysis import Analysis, run_analysis
from propter.effects.covariates import Strategy
from propter.effects.effect import Possibility
from propter.effects.estimators.estimate import ALPHA, NotEstimableError
from propter.effects.identification import NO_NODES, Nodes, Route
from propter.effects.population import Population
from propter.effects.study import Study

_MIN_PROBABILITY_TO_ASK = 0.1


class Reading(NamedTuple):
    """A strategy's result.

    Attributes:
        analysis: None if the strategy has no estimator, or its estimator failed with `error`.
        interval: the low limit, the estimate and the high limit; None if there is no number.
    """

    strategy: Strategy
    analysis: Analysis | None = None
    interval: tuple[float, float, float] | None = None
    error: str = ""

    def agrees_with(self, other: Reading) -> bool:
        """Return whether both have the same route, and the estimates differ by about a standard error at most."""
        if self.strategy.route is not other.strategy.route or not (self.interval and other.interval):
            return self.strategy.route is other.strategy.route and self.interval == other.interval
        (low, value, high), (other_low, other_value, other_high) = self.interval, other.interval
        return abs(value - other_value) <= max(high - low, other_high - other_low) / 4


def estimate_readings(
    study: Study, strategies: Sequence[Strategy], population: Population, learner: Any = None
) -> list[Reading]:
    """Return a reading for each strategy. The first is the estimate that the most probability agrees with."""
    readings, levels = [], study.levels
    for strategy in strategies:
        if not strategy.route.has_estimator:
            null_interval = (study.estimand.null_value,) * 3 if strategy.route.implies_no_effect else None
            readings.append(Reading(strategy, None, null_interval))
            continue
        try:
            analysis = run_analysis(study, strategy, population, levels, learner)
        except NotEstimableError as error:
            readings.append(Reading(strategy, error=str(error)))
        else:
            estimate = analysis.estimate
            readings.append(Reading(strategy, analysis, (estimate.low, estimate.value, estimate.high)))
            levels = levels and estimate.levels  # Every reading is of the same contrast.

    def compute_support(reading: Reading) -> tuple[bool, float]:
        agreeing = [other for other in readings if reading.agrees_with(other)]
        return reading.strategy.route.has_estimator, round(sum_probabilities(agreeing), 9)

    main = max(readings, key=compute_support)
    return [main, *(reading for reading in readings if reading is not main)]


def sum_probabilities(readings: Sequence[Reading]) -> float:
    return sum(reading.strategy.probability for reading in readings)


def group_readings(readings: Sequence[Reading]) -> list[list[Reading]]:
    """Group the readings that agree. Omit a group too improbable to move a limit, unless it is the first estimate."""
    groups = list[list[Reading]]()
    for reading in readings:
        if group := next((group for group in groups if group[0].agrees_with(reading)), None):
            group.append(reading)
        else:
            groups.append([reading])
    main = next((group for group in groups if group[0].analysis), None)
    groups[1:] = sorted(groups[1:], key=sum_probabilities, reverse=True)
    return [group for group in groups if group is main or sum_probabilities(group) >= ALPHA / 2]


def list_possibilities(study: Study, groups: list[list[Reading]]) -> list[Possibility]:
    """Return one possibility for each group, or none if there is only one."""
    possibilities = []
    for group in groups if len(groups) > 1 else ():
        strategy, analysis, interval, _ = group[0]
        low, estimate, high = interval or (None, None, None)
        assumed = [reading for reading in group if reading.strategy.is_probability_assumed]
        possibilities.append(
            Possibility(
                estimate,
                study.get_names(analysis.covariates) if analysis else [],
                low,
                high,
                round(sum_probabilities(group), 2),
                " and ".join(_list_conditions(study, strategy, [other[0].strategy for other in groups])),
                2 * sum_probabilities(assumed) > sum_probabilities(group),
            )
        )
    return [_disambiguate_condition(possibility, possibilities) for possibility in possibilities]


def _disambiguate_condition(possibility: Possibility, possibilities: list[Possibility]) -> Possibility:
    """Name the covariates that distinguish `possibility` from the others with the same condition, if there are any."""
    adjustments = [{*other.adjustment} for other in possibilities if other.condition == possibility.condition]
    disputed = set[str]().union(*adjustments) - set.intersection(*adjustments)
    clauses = [
        f"{format_names(sorted(names), len(names))} {'are' if len(names) > 1 else 'is'} {negation}adjusted for"
        for names, negation in (
            (disputed & {*possibility.adjustment}, ""),
            (disputed - {*possibility.adjustment}, "not "),
        )
        if names
    ]
    return possibility._replace(condition=" and ".join(filter(None, [possibility.condition, *clauses])))


def build_question(study: Study, groups: list[list[Reading]]) -> Iterator[Diagnostic]:
    """Yield the one question whose answer would choose between the two most probable groups, if there is one."""
    if len(groups) < 2 or sum_probabilities(groups[1]) < _MIN_PROBABILITY_TO_ASK:
        return
    strategies = [group[0].strategy for group in groups[:2]]
    treatment, outcome = study.estimand.treatment, study.estimand.outcome
    if Route.REVERSED in {strategy.route for strategy in strategies}:
        yield Diagnostic.create("ask_treatment_order", [treatment], outcome=outcome)
    elif (disputed := _find_disputed(strategies)) and not study.query.is_controlled_direct:
        yield Diagnostic.create("ask_covariate_order", study.get_names(disputed), treatment=treatment)


def _find_disputed(strategies: Sequence[Strategy]) -> Nodes:
    """Return the decisive columns that only some of the strategies by adjustment have."""
    adjustments = [strategy for strategy in strategies if strategy.route is Route.ADJUSTMENT]
    differences = NO_NODES.union(*(strategy.covariates ^ adjustments[0].covariates for strategy in adjustments))
    return differences & NO_NODES.union(*(strategy.decisive for strategy in adjustments)) or differences


def _list_conditions(study: Study, strategy: Strategy, strategies: list[Strategy]) -> Iterator[str]:
    """Yield the clauses that distinguish `strategy` from the other `strategies`."""
    treatment, outcome = repr(study.estimand.treatment), repr(study.estimand.outcome)
    auxiliaries = format_names(study.get_names(strategy.auxiliaries))
    match strategy.route:
        case Route.REVERSED if study.structure.output.is_ancestral:
            yield f"{treatment} is no cause of {outcome}"
        case Route.REVERSED:
            yield f"{outcome} comes before {treatment}"
        case Route.CONFOUNDED:
            yield "they only share a latent confounder"
        case Route.UNIDENTIFIED:
            yield strategy.reason
        case Route.INSTRUMENT:
            yield f"{auxiliaries} can affect {outcome} only through {treatment}"
        case Route.FRONT_DOOR:
            yield f"{treatment} can affect {outcome} only through {auxiliaries}"
        case Route.ADJUSTMENT:
            routes = {other.route for other in strategies}
            if Route.REVERSED in routes:
                yield f"{treatment} comes before {outcome}"
            if routes - {Route.ADJUSTMENT, Route.REVERSED}:
                yield "they have no latent confounder"
            # An alternative states only how it differs from the first adjustment.
            first = next(other for other in strategies if other.route is Route.ADJUSTMENT)
            disputed = _find_disputed(strategies if strategy is first else [first, strategy])
            role = "to be adjusted for" if study.query.is_controlled_direct else f"determined before {treatment}"
            for nodes, negation in ((disputed & strategy.covariates, ""), (disputed - strategy.covariates, "not ")):
                if nodes:
                    yield f"{format_names(study.get_names(nodes))} {'are' if len(nodes) > 1 else 'is'} {negation}{role}"
