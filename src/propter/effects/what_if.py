"""Interventional and counterfactual rows: set some variables, and propagate the change through the equations."""

import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from itertools import zip_longest
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.core.options import check_integer
from propter.core.run import limit_blas_threads
from propter.data.table import Table
from propter.discovery.record import Discovery
from propter.effects.adoption import estimate_adoption_slopes, is_adoption, shift_outcome
from propter.effects.equations import get_equation_set
from propter.effects.intervention_graph import InterventionGraph
from propter.effects.model import CausalModel, get_causal_model
from propter.effects.observations import add_lags, read_unlagged_rows
from propter.effects.substitution import convert_values, find_original
from propter.effects.values import has_levels, parse_value
lazy from propter.effects.equilibrium import solve_equilibrium
lazy from propter.effects.series.model import SeriesModel, get_series_model
lazy from propter.effects.series.what_if import propagate_interventions

_MAX_EXTRAPOLATED_FRACTION = 0.025
_MIN_EXPECTED_COUNT = 5  # Positivity fails in a row whose propensity is below this count over the row count.

type Intervention = Callable[[Floats], Floats]
"""Maps the values that a variable would otherwise have to those that it is set to."""


class AssumptionWarning(UserWarning):
    """A what-if depends on an assumption that the data cannot support."""


def intervene(result: Discovery, do: Mapping[str, Any], row_count: int, seed: int) -> pd.DataFrame:
    """Return the counterfactuals of a weighted resample of the table's rows, with missing values imputed."""
    model, rng = get_causal_model(result), np.random.default_rng(check_integer("seed", seed))
    rows = _resample_rows(get_equation_set(model).weights, check_integer("rows", row_count, minimum=1), rng)
    table = result.source.data.table
    assert table is not None
    return _simulate_rows(result, table, do, rng, sample=rows).reset_index(drop=True)


def counterfactual(result: Discovery, rows: Any, do: Mapping[str, Any], seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(check_integer("seed", seed))
    return _simulate_rows(result, read_unlagged_rows(result, rows), do, rng)


def _resample_rows(weights: Floats, count: int, rng: Generator) -> Ints:
    """Sample systematically in a random order, so that each row's count is within 1 of its expectation."""
    order = rng.permutation(len(weights))
    positions = (rng.permutation(count) + rng.random()) * weights.sum() / count
    return order[np.searchsorted(np.cumsum(weights[order])[:-1], positions, "right")]


def _simulate_rows(
    result: Discovery, rows: Table, do: Mapping[str, Any], rng: Generator, sample: Ints | None = None
) -> pd.DataFrame:
    """Return the counterfactuals of `rows`; or, with missing values imputed, of the `sample` of them that has lags."""
    model = get_causal_model(result)
    if not isinstance(do, Mapping):
        raise InputError("do= must map columns to their values, such as {'dose': 2}.")
    interventions = dict(_parse_intervention(model, name, value) for name, value in do.items())
    if len(interventions) < len(do):
        raise InputError(f"Two of {format_names(do)} are copies of each other, so set only one of them.")
    series = _select_series_model(result, interventions)
    with limit_blas_threads(1):
        if series is not None:
            graph = InterventionGraph(result, set(interventions))
            rows = propagate_interventions(result, series, graph.adjacency, rows, interventions, rng.spawn(1)[0])
        rows = add_lags(result, rows) if sample is None else add_lags(result, rows).take_rows(sample)
    if series is not None:
        values = _impute_values(result, interventions, get_equation_set(model).encode_rows(rows), rng)
        diagnostics = graph.diagnostics
    elif result.models is not None and result.models[0].stable:
        values, diagnostics = solve_equilibrium(result.models[0].weights, model.table, rows.values, interventions), []
    else:
        with limit_blas_threads(1):
            values = _impute_values(result, interventions, get_equation_set(model).encode_rows(rows), rng)
            values, diagnostics = _apply_interventions(result, interventions, values, rng)
    diagnostics += _check_ranges(model.table, interventions, values)
    values = values[: len(rows.values)]
    columns = _update_derived_columns(model, {*model.structure.nodes, *interventions}, values)
    is_missing = np.isnan(rows.values)
    for (name, value), node in zip(do.items(), interventions, strict=True):
        if (column := model.table.get_column_index(name)) != node:
            columns.add(column)
            values[column] = convert_values(model.table, node, column, values[node])
        if not callable(value):
            values[column], is_missing[[column, node]] = parse_value(model.table, column, value), False
    if sample is None:
        values = np.where(is_missing, np.nan, values)
    frame = replace(rows, values=values).select_columns(sorted(columns)).to_frame()
    # `attrs` holds plain data, because pandas writes it to Parquet files as JSON.
    frame.attrs |= {"notes": [*map(str, diagnostics)], "diagnostics": [*map(asdict, diagnostics)]}
    for note in frame.attrs["notes"]:
        warnings.warn(note, AssumptionWarning, stacklevel=4)
    return frame


def _select_series_model(result: Discovery, targets: Collection[int]) -> SeriesModel | None:
    """Return the model of a series with lags, if `targets` are columns that vary in time, and not by adoption."""
    if not targets or not result.source.design.lags or (series := get_series_model(result)) is None:
        return None
    is_dynamic = (
        node < len(series.names) and not series.is_group_level(node) and not is_adoption(result, node)
        for node in targets
    )
    return series if all(is_dynamic) else None


def _apply_interventions(
    result: Discovery, interventions: Mapping[int, Intervention], values: Floats, rng: Generator
) -> tuple[Floats, list[Diagnostic]]:
    """Apply each intervention on a panel's adoption, and then all the others to the rows that result."""
    model, diagnostics = get_causal_model(result), list[Diagnostic]()
    adoptions = [node for node in model.sort_by_name(interventions) if is_adoption(result, node)]
    stages = [{node} for node in adoptions] + [set(interventions)] * (len(adoptions) < len(interventions))
    for targets, adoption in zip_longest(stages, adoptions):
        graph, factual, values = InterventionGraph(result, targets), values, values.copy()
        slopes = {} if adoption is None else estimate_adoption_slopes(result, adoption, graph.affected_nodes)
        if adoption is not None:
            values[adoption] = interventions[adoption](factual[adoption])
        for node in graph.order:
            if adoption is not None and node in slopes:
                changes = slopes[node] * (values[adoption] - factual[adoption])
                values[node] = shift_outcome(model.table, adoption, node, factual, changes, rng)
            elif node in graph.affected_nodes and node not in adoptions:
                graph.get_equation(node).update_values(values, factual, rng)
            if node in targets and node not in adoptions:
                values[node] = interventions[node](values[node])
        findings = [*graph.diagnostics, *_check_positivity(model, graph, targets.difference(adoptions), values)]
        diagnostics += [diagnostic for diagnostic in findings if diagnostic not in diagnostics]
    return values, diagnostics


def _parse_intervention(model: CausalModel, name: str, value: Any) -> tuple[int, Intervention]:
    """Return the node that `name` sets, which for a copy is its original, and the intervention on that node."""
    table = model.table
    if pair := table.find_censored_time(name):
        raise InputError(f"{pair.duration!r} and {pair.event!r} are a censored time, which cannot be set.")
    node = model.structure.get_node_index(find_original(model.structure.derived_columns, name))
    intervention = _parse_assignment(table, column := table.get_column_index(name), value)
    if column == node:
        return node, intervention
    return node, lambda values: convert_values(
        table, column, node, intervention(convert_values(table, node, column, values))
    )


def _parse_assignment(table: Table, node: int, value: Any) -> Intervention:
    """`value` is a constant, or a function of the column."""
    if not callable(value):
        number = parse_value(table, node, value)
        return lambda values: np.full(len(values), number)
    variable = table.variables[node]

    def apply_function(values: Floats) -> Floats:
        column = pd.Series(np.array(variable.labels, object)[values.astype(int)] if variable.labels else values)
        try:
            new_values = value(column)
        except TypeError, ValueError:  # The function takes scalars.
            new_values = column.map(value)
        new_values = np.broadcast_to(new_values, len(values))
        if new_values.dtype.kind in "fiub" and not has_levels(variable) and np.isfinite(new_values).all():
            return new_values.astype(float)
        codes, distinct_values = pd.factorize(new_values, use_na_sentinel=False)
        return np.array([parse_value(table, node, item) for item in distinct_values.tolist()])[codes]

    return apply_function


def _impute_values(result: Discovery, targets: Iterable[int], values: Floats, rng: Generator) -> Floats:
    """Sample each missing value from its mechanism, with the noise of a random row in which it is observed.

    The samples do not depend on the intervention, so that two what-ifs differ only in the columns that they affect.
    """
    values, equations = values.copy(), get_equation_set(get_causal_model(result))
    graph = InterventionGraph(result, set())
    for node in dict.fromkeys([*graph.order, *targets]):
        if len(rows := np.flatnonzero(np.isnan(values[node]))):
            equation = equations.get_equation(node, graph.dag.parents[node])
            weights = equations.weights[equation.rows]
            donors = equations.values[:, rng.choice(equation.rows, len(rows), p=weights / weights.sum())]
            inputs, new_inputs = equation.build_inputs(donors), equation.build_inputs(values[:, rows])
            values[node, rows] = equation.mechanism.sample_counterfactual(donors[node], inputs, new_inputs, rng)
    return values


def _update_derived_columns(model: CausalModel, nodes: set[int], values: Floats) -> set[int]:
    """Recompute, in `values`, the columns that are derived from `nodes`, and return all the columns to output."""
    get_index = model.table.get_column_index
    columns = nodes | {get_index(p.event) for p in model.table.roles.censored_times if get_index(p.duration) in nodes}
    for derived in model.structure.derived_columns:
        if derived.form != "function" and columns.issuperset(parts := [*map(get_index, derived.parts)]):
            with np.errstate(all="ignore"):  # A ratio to zero is NaN or infinite.
                values[get_index(derived.column)] = derived.compute_values(values[parts])
            columns.add(get_index(derived.column))
    return columns


def _check_ranges(table: Table, targets: Iterable[int], values: Floats) -> Iterator[Diagnostic]:
    for node in targets:
        low, high = np.nanmin(table.values[node]), np.nanmax(table.values[node])
        if (fraction := np.mean((values[node] < low) | (values[node] > high))) > _MAX_EXTRAPOLATED_FRACTION:
            name = table.names[node]
            yield Diagnostic.create("intervention_out_of_range", [name], fraction=fraction, low=low, high=high)


def _check_positivity(
    model: CausalModel, graph: InterventionGraph, targets: Iterable[int], values: Floats
) -> Iterator[Diagnostic]:
    """Report each target whose level has a propensity near 0, given its parents and those of its children."""
    dag, table = graph.dag, model.table
    for target in targets:
        covariates = {parent for node in (target, *dag.children[target]) for parent in dag.parents[node]}
        covariates -= dag.find_descendants([target])
        if has_levels(table.variables[target]) and covariates and dag.children[target]:
            # Fixed effects need no overlap: a group with one level only takes no part in the estimate.
            equation = get_equation_set(model).get_equation(target, covariates, groupings=())
            levels, probabilities = equation.predict_probabilities(values)
            propensities = (probabilities * (levels[:, None] == values[target])).sum(axis=0)
            fraction = np.mean(propensities < _MIN_EXPECTED_COUNT / max(table.row_count, 100))
            if fraction > _MAX_EXTRAPOLATED_FRACTION:
                yield Diagnostic.create("intervention_lacks_overlap", [table.names[target]], fraction=fraction)
