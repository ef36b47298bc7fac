"""Effect heterogeneity: the conditional effect in each level or tercile of the pre-treatment columns."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc

from propter.core.arrays import Floats
from propter.core.errors import InputError
from propter.core.run import limit_blas_threads
from propter.data.table import Table
from propter.discovery.record import Discovery
from propter.effects.analysis import Analysis, run_analysis
from propter.effects.estimand import Estimand
from propter.effects.estimation import estimate_effect, plan_strategies
from propter.effects.estimators.estimate import ALPHA, NotEstimableError
from propter.effects.identification import Route
from propter.effects.population import Population, select_population
from propter.effects.readings import Reading, estimate_readings
from propter.effects.screening import build_outcome_proxy, compute_association
from propter.effects.study import Study, build_covariate
from propter.effects.substitution import substitute_copies
from propter.effects.values import format_value, has_levels, list_levels
from propter.graph.nodes import Node
from propter.stats.fixed_effects import is_constant_within
from propter.stats.quantiles import compute_critical_z

_MIN_GROUP_SIZE, _MAX_GROUPS = 30, 8
_MAX_COLUMNS, _MIN_COLUMNS = 30, 3
_ROW_BUDGET = 300_000  # Summed over the columns that are broken down.
_COLUMNS = ["column", "group", "rows", "effect", "low", "high", "p_value", "differs"]


def estimate_subgroups(result: Discovery, estimand: Estimand) -> pd.DataFrame:
    """Return the frame of `Result.subgroups`."""
    overall = estimate_effect(result, estimand)
    if overall.route in (None, "knowledge", "graph"):
        raise InputError(f"There is no overall effect to break down. {overall}")
    study, records = Study(substitute_copies(result, estimand), estimand), []
    with limit_blas_threads(1):
        readings = estimate_readings(study, plan_strategies(study), select_population(study.table, None))
        if (main := readings[0].analysis) is None or overall.route == "equilibrium":
            raise InputError("Subgroups need an effect that an estimator can identify from the rows, and this is not.")
        if overall.route == "response" and not overall.low <= main.estimate.value <= overall.high:  # type: ignore[operator]
            raise InputError(
                f"The effect of {estimand.treatment!r} builds up over time, and subgroups compare single steps. "
                f"Ask for one lag, such as {Node(estimand.treatment, 1).name!r}."
            )
        columns = list_modifiers(study, readings)
        max_count = max(_ROW_BUDGET // len(main.rows), _MIN_COLUMNS)
        if len(columns) > max_count:
            columns.sort(key=lambda column: -_score_heterogeneity(study.table, column, main))
        for column in columns[:max_count]:
            records += _break_down(study, main, column)
    frame = pd.DataFrame(records, columns=_COLUMNS[:-1])
    frame.attrs["tried"] = frame.column.nunique() + len(columns[max_count:])
    frame["p_value"] = np.minimum(frame.p_value.astype(float) * frame.attrs["tried"], 1)
    return frame.assign(differs=frame.p_value < ALPHA).sort_values("p_value", kind="stable", ignore_index=True)


def list_modifiers(study: Study, readings: list[Reading]) -> list[int]:
    """Return the columns that the treatment does not affect, those most associated with the outcome first."""
    structure, table, (a, b), main = study.structure, study.table, study.query[:2], readings[0].analysis
    assert main is not None
    disputed = {node for reading in readings for node in reading.strategy.decisive} - main.strategy.covariates
    columns = structure.nodes - structure.possibly_directed_graph.find_descendants([a, b])
    if not structure.constraints.fixed[a]:  # Otherwise knowledge puts nearly every column after the treatment.
        columns -= structure.find_known_successors(a)
    columns = columns.union(main.covariates, structure.find_known_predecessors(a)) - study.ineligible_nodes
    if main.strategy.route is Route.PARALLEL_TRENDS and study.panel is not None:  # A unit must stay in one group.
        units = study.panel.units
        columns = frozenset(node for node in columns if is_constant_within(np.nan_to_num(table.values[node]), units))
    outcome = build_outcome_proxy(study.outcome, study.events, main.rows)
    return sorted(
        study.sort_nodes(columns - main.strategy.auxiliaries - disputed - {b}),
        key=lambda column: -compute_association(build_covariate(table, column, main.rows), outcome),
    )[:_MAX_COLUMNS]


def _break_down(study: Study, main: Analysis, column: int) -> list[tuple[Any, ...]]:
    """Return a record for each estimable group of `column`, or none unless there are two."""
    name, analyses = study.table.names[column], dict[str, Analysis]()
    for population in _split_rows(study.table, column):
        with suppress(NotEstimableError):
            if np.count_nonzero(population.rows & study.is_usable) >= _MIN_GROUP_SIZE:
                label = population.conditions[0].removeprefix(f"{name!r} is ")
                analyses[label] = run_analysis(study, main.strategy, population, study.levels and main.estimate.levels)
    if len(analyses) < 2:
        return []
    intervals = np.array([(each.estimate.value, each.estimate.low, each.estimate.high) for each in analyses.values()])
    p_value = _test_homogeneity(intervals[:, 0], intervals[:, 2] - intervals[:, 1])
    return [
        (name, label, len(analysis.target_rows), *interval, p_value)
        for (label, analysis), interval in zip(analyses.items(), intervals.tolist(), strict=True)
    ]


def _score_heterogeneity(table: Table, column: int, main: Analysis) -> float:
    """Return the standardised chi-square statistic of the groups' summed influence values, which needs no refit."""
    groups = [main.estimate.influence[population.rows[main.rows]] for population in _split_rows(table, column)]
    degrees = max(len(groups) - 1, 1)
    return float((sum(group.sum() ** 2 / (group @ group or 1) for group in groups) - degrees) / np.sqrt(2 * degrees))


def _split_rows(table: Table, column: int) -> Iterator[Population]:
    """Yield the rows at each of the most frequent levels, or in each tercile."""
    variable, values = table.variables[column], table.values[column][~np.isnan(table.values[column])]

    def select_range(low: float, high: float) -> Population:
        limits = tuple(format_value(variable, limit) if variable.labels else limit for limit in (low, high))
        return select_population(table, {variable.name: limits[0] if low == high else limits})

    if has_levels(variable) or len(list_levels(values)) <= 3:
        levels, counts = np.unique(values, return_counts=True)
        for level in np.sort(levels[np.argsort(-counts, kind="stable")[:_MAX_GROUPS]]):
            yield select_range(level, level)
        return
    low = values.min()
    for high in np.unique(np.quantile(values, [1 / 3, 2 / 3, 1], method="inverted_cdf")):
        yield select_range(low, high)
        low = values[values > high].min(initial=np.inf)


def _test_homogeneity(effects: Floats, widths: Floats) -> float:
    """Return the p-value of Cochran's Q. Errors are derived from the intervals, which allow for small groups."""
    weights = (2 * compute_critical_z(ALPHA) / np.maximum(widths, 1e-9 * np.abs(effects).max() + 1e-100)) ** 2
    return float(chdtrc(len(effects) - 1, weights @ (effects - np.average(effects, weights=weights)) ** 2))
