"""Lag embedding: each variable's earlier values become variables of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import InputError
from propter.core.formatting import format_count
from propter.data.schema import MIN_ROWS, Kind
from propter.data.table import Table
from propter.data.time_index import TimeIndex
from propter.graph.nodes import Node
from propter.preprocessing.panel.fixed_effects import FixedEffects
from propter.preprocessing.panel.nickell_bias import estimate_bias_correction, is_short_panel
from propter.preprocessing.series.lag_structure import LagStructure
from propter.preprocessing.series.timeline import Timeline
from propter.preprocessing.view import SearchView
from propter.stats.missing_data import impute_series
from propter.stats.profile import MAX_LEVELS
lazy from propter.preprocessing.series.detrending import DeterministicTerms

MAX_NODES = 20_000
_MAX_EM_COST = 2e7  # Multiplications in one iteration of EM over the lagged columns.


def get_column_lags(view: SearchView) -> tuple[Ints, Ints]:
    """Return each column's lag, and the index of the same variable at lag 0."""
    if view.timeline is None:
        return np.zeros(view.column_count, np.int64), np.arange(view.column_count)
    nodes = [view.timeline.nodes[name] for name in view.names]
    index_by_name = {name: index for index, name in enumerate(view.names)}
    return np.array([node.lag for node in nodes]), np.array([index_by_name[node.variable] for node in nodes])


def count_variables(view: SearchView) -> int:
    """Return the number of columns at lag 0, which come first."""
    return int(np.sum(get_column_lags(view)[0] == 0))


def build_lagged_table(table: Table, structure: LagStructure) -> Table:
    """Return the values as read, with a row for each step and a variable for each variable and lag."""
    time_index = TimeIndex.from_roles(table.roles, table.row_count, structure.step)
    steps, lags = _find_steps_with_history(time_index, structure.lags), (0, *structure.lags)
    is_discrete = [variable.kind not in (Kind.CONTINUOUS, Kind.DATE) for variable in table.variables]
    values = time_index.aggregate_by_step(table.values, is_discrete)
    present = table.take_rows(time_index.first_rows[steps])
    return replace(
        present,
        variables=tuple(
            replace(variable, name=Node(variable.name, lag).name) for lag in lags for variable in table.variables
        ),
        values=np.concatenate([time_index.shift_values(values, lag, steps) for lag in lags]),
        roles=replace(
            present.roles, manipulated=_pad_interventions(present.roles.manipulated, len(values) * len(lags))
        ),
    )


def build_lagged_view(
    view: SearchView, time_index: TimeIndex, terms_by_series: Sequence[DeterministicTerms], lags: Sequence[int]
) -> SearchView:
    """Return the variables at lag 0, then at each of `lags`. `view` has a row for each step of `time_index`.

    A variable that is constant within groups gets no lagged copies.
    """
    constant_names = frozenset() if view.groups is None else view.groups.group_level_names
    varying = [index for index, name in enumerate(view.names) if name not in constant_names]
    if view.column_count + len(varying) * len(lags) > MAX_NODES:
        raise InputError(f"The table has more than {MAX_NODES:,} columns, lags included. Choose some with columns=.")
    steps = _find_steps_with_history(time_index, lags)
    if len(steps) < MIN_ROWS or any((time_index.find_lagged_steps(lag) >= 0).sum() < MIN_ROWS for lag in lags):
        raise InputError(f"Too few rows have {format_count(max(lags), 'step')} before them. Give a smaller lags=.")
    if (_count_observed(view.values[:, steps]) < MIN_ROWS).any():
        steps = np.arange(view.row_count)  # A variable was observed only in the first steps, so those must stay.
    nodes = [*map(Node, view.names), *(Node(view.names[index], lag) for lag in lags for index in varying)]
    if len({node.name for node in nodes}) < len(nodes):
        raise InputError("The table already has columns named like lagged ones, such as 'x[t-1]'. Rename them.")
    values_by_name = dict(zip(view.names, view.values, strict=True))
    view, steps = _limit_missing_values(view, time_index, steps, lags)
    present, column_by_name = view.take_rows(steps), dict(zip(view.names, view.columns, strict=True))
    fixed_effects, basis = present.groups, _build_deterministic_basis(terms_by_series, time_index, steps, lags)
    if len(basis):
        fixed_effects = (fixed_effects or FixedEffects.from_single_group(len(steps))).add_covariates(basis)
    lagged = replace(
        present,
        columns=tuple(replace(column_by_name[node.variable], name=node.name) for node in nodes),
        values=np.concatenate(
            [present.values, *(time_index.shift_values(view.values[varying], lag, steps) for lag in lags)]
        ),
        manipulated=_pad_interventions(present.manipulated, len(nodes)),
        skewed=frozenset(node.name for node in nodes if node.variable in view.skewed),
        groups=fixed_effects,
        timeline=Timeline({node.name: node for node in nodes}, values_by_name, time_index, steps),
    )
    if lagged.has_missing and (is_unobserved := _count_observed(lagged.values) < 2).any():
        return lagged.select_columns(np.flatnonzero(~is_unobserved))
    if lags and view.groups is not None and is_short_panel(time_index.series[steps]):
        return _correct_nickell_bias(lagged, [*varying, *range(view.column_count, len(nodes))], lags)
    return lagged


def _find_steps_with_history(time_index: TimeIndex, lags: Sequence[int]) -> Ints:
    """Return the steps that are at least the largest lag from the start of their series."""
    return np.flatnonzero(time_index.elapsed_steps >= max(lags, default=0))


def _limit_missing_values(
    view: SearchView, time_index: TimeIndex, steps: Ints, lags: Sequence[int]
) -> tuple[SearchView, Ints]:
    """Return `view` and `steps`, changed if EM would exceed `_MAX_EM_COST`: it is cubic in a row's missing values.

    The series are then imputed before they are lagged, and a minority of steps with an absent lag is dropped.
    """
    lagged_steps = np.array([time_index.find_lagged_steps(lag)[steps] for lag in (0, *lags)])
    missing_counts = np.append(np.isnan(view.values).sum(axis=0), view.column_count)[lagged_steps].sum(axis=0)
    node_count, counts = view.column_count * len(lagged_steps), missing_counts[missing_counts > 0].astype(float)
    if not lags or np.sum(counts**3 + counts * node_count + node_count**2 / 10) <= _MAX_EM_COST:
        return view, steps
    values = impute_series(view.values, time_index.find_lagged_steps(1))
    for row, column in zip(values, view.columns, strict=True):
        if column.is_discrete:
            row[:] = column.levels[np.abs(row[:, None] - column.levels).argmin(axis=1)]
    is_complete = (lagged_steps >= 0).all(axis=0)
    return replace(view, values=values), steps[is_complete] if is_complete.mean() > 0.5 else steps


def _count_observed(values: Floats) -> Ints:
    return np.count_nonzero(values == values, axis=1)


def _build_deterministic_basis(
    terms_by_series: Sequence[DeterministicTerms], time_index: TimeIndex, steps: Ints, lags: Sequence[int]
) -> Floats:
    """Return the block-diagonal basis in which each series' terms are zero in the other series."""
    blocks = [np.empty((0, len(steps)))]
    for series, terms in enumerate(terms_by_series):
        if (is_in_series := time_index.series[steps] == series).any():
            basis = terms.build_basis(time_index.time_indices[steps][is_in_series], lags)
            blocks.append(np.zeros((len(basis), len(steps))))
            blocks[-1][:, is_in_series] = basis
    return np.concatenate(blocks)


def _pad_interventions(manipulated: Bools | None, node_count: int) -> Bools | None:
    """Extend `manipulated` with False for the lagged nodes, which have no equation for an intervention to replace."""
    return None if manipulated is None else np.pad(manipulated, ((0, node_count - len(manipulated)), (0, 0)))


def _correct_nickell_bias(view: SearchView, varying: list[int], lags: Sequence[int]) -> SearchView:
    """Add back to the lag-0 variables the dependence on their past that demeaning each series removed."""
    assert view.groups is not None
    assert view.timeline is not None
    time_index, steps, variable_count = view.timeline.time_index, view.timeline.steps, len(varying) // (len(lags) + 1)
    demeaned = replace(view.select_columns(varying), groups=replace(view.groups, group_level_features=None))
    residual_degrees = view.row_count - view.groups.degrees_of_freedom
    if residual_degrees < 2 * demeaned.column_count:
        if residual_degrees < MIN_ROWS:
            raise InputError(
                f"Each series needs at least {max(lags) + 2} steps for a lag of {max(lags)}. Use fewer lags, or lags=0."
            )
        return view
    correction, relative_efficiency = estimate_bias_correction(
        demeaned.covariance, lags, time_index.series[steps], time_index.time_indices[steps]
    )
    values, columns = view.values.copy(), list(view.columns)
    for index, adjustment in zip(varying, correction @ demeaned.centred_imputed_values[variable_count:], strict=False):
        column = columns[index]
        if column.kind != Kind.CATEGORY:
            values[index] += adjustment
            profile = column.profile._replace(distinct_count=MAX_LEVELS + 1)
            columns[index] = replace(column, kind=Kind.CONTINUOUS, profile=profile, levels=np.empty(0), labels=())
    fixed_effects = replace(view.groups, efficiency=relative_efficiency)
    return replace(view, columns=tuple(columns), values=values, groups=fixed_effects, skewed=frozenset())
