"""The covariance up to twice a table's maximum lag, which PCMCI+ needs to condition on a lagged cause's parents."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.data.schema import MIN_ROWS
from propter.graph.nodes import Node
from propter.preprocessing.panel.nickell_bias import is_short_panel
from propter.preprocessing.series.lag_embedding import get_column_lags
from propter.preprocessing.view import SearchView
from propter.stats.ranks import compute_normal_scores


class ExtendedCovariance(NamedTuple):
    covariance: Floats  # The table's nodes come first.
    row_count: float
    node_indices: Ints  # Indexed by variable and lag; -1 where there is no node.


def compute_extended_covariance(table: SearchView) -> ExtendedCovariance:
    """Return the covariance of the table's nodes and of additional ones at every sum of two of its lags."""
    (lags, variables), timeline = get_column_lags(table), table.timeline
    if timeline is None or not lags.any():
        return ExtendedCovariance(
            table.ranked_covariance, table.median_effective_row_count, np.arange(table.column_count)[:, None]
        )
    clock, table_lags, max_lag = timeline.time_index, np.unique(lags), 2 * int(lags.max())
    extra_lags = np.setdiff1d(table_lags[:, None] + table_lags, table_lags)
    lagged_variables = np.unique(variables[lags > 0])
    node_variables = np.append(variables, np.tile(lagged_variables, len(extra_lags)))
    node_lags = np.append(lags, extra_lags.repeat(len(lagged_variables)))
    node_indices = np.full((table.column_count, max_lag + 1), -1)
    node_indices[node_variables, node_lags] = np.arange(len(node_lags))

    rows = np.flatnonzero(clock.elapsed_steps[timeline.steps] >= max_lag)
    has_short_series = (
        table.groups is not None and is_short_panel(clock.series) and max_lag >= clock.median_series_length / 4
    )
    if len(rows) < MIN_ROWS + max_lag or has_short_series:
        raise InputError(f"'pcmci+' conditions on lags up to {max_lag}, and the series are too short. Use 'auto'.")
    names = [table.names[j] for j in lagged_variables]
    series = np.array(
        [compute_normal_scores(timeline.series[n]) if n in table.skewed else timeline.series[n] for n in names]
    )
    steps = timeline.steps[rows]
    is_contiguous = not clock.missing_step_count and steps[-1] - steps[0] == len(steps) - 1
    has_every_lag = len(table_lags) == max_lag // 2 + 1
    if is_contiguous and table.groups is None and has_every_lag and not np.isnan(series.sum()):
        covariance = _compute_sliding_covariance(series[:, steps[0] - max_lag : steps[-1] + 1], max_lag)
        return ExtendedCovariance(covariance, len(rows), node_indices)

    table = replace(table, values=table.ranked_values, skewed=frozenset()).take_rows(rows)
    extra_columns = [
        replace(table.columns[j], name=Node(table.names[j], lag).name) for lag in extra_lags for j in lagged_variables
    ]
    values = np.concatenate([table.values, *(clock.shift_values(series, lag, steps) for lag in extra_lags)])
    table = replace(table, columns=(*table.columns, *extra_columns), values=values)
    return ExtendedCovariance(table.covariance, table.median_effective_row_count, node_indices)


def _compute_sliding_covariance(series: Floats, max_lag: int) -> Floats:
    """Return the covariance of `series` at lags 0 to `max_lag`.

    Incrementing both lags changes only the first and the last term of a sum of products, so each block is an update
    of the previous one on its diagonal.
    """
    block_size, row_count = len(series), series.shape[1] - max_lag
    windows = [series[:, max_lag - lag : max_lag - lag + row_count] for lag in range(max_lag + 1)]
    entering, leaving = (np.concatenate([window[:, end] for window in windows]) for end in (0, -1))
    sums = np.empty((len(entering),) * 2)
    sums[:block_size] = np.hstack([windows[0] @ window.T for window in windows])
    for start in range(block_size, len(sums), block_size):
        current, previous = slice(start, start + block_size), slice(start - block_size, start)
        shifted = slice(start - block_size, -block_size)
        update = np.outer(entering[current], entering[start:]) - np.outer(leaving[previous], leaving[shifted])
        sums[current, start:] = sums[previous, shifted] + update
        sums[current, :start] = sums[:start, current].T
    means = np.concatenate([window.mean(axis=1) for window in windows])
    return sums / row_count - np.outer(means, means)
