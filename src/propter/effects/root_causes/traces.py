"""A column's course before and during an incident, beside its usual range, for plots."""

from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.effects.root_causes.baselines import label_series
from propter.effects.root_causes.incident import Incident
from propter.effects.values import format_value

_MAX_BINS = 120  # On each side of the start.
_MAX_CONTEXT = 3  # The rows shown before the start, as a multiple of those after it.
_MIN_CONTEXT_ROWS = 200


def compute_trace(incident: Incident, name: str, min_bin_size: int = 1) -> pd.DataFrame:
    """Return the column's mean, and the `low` and `high` of normal operation, in bins of at least `min_bin_size` rows.

    `attrs["label"]` says what is averaged. For a text column it is the fraction of rows that lack the usual level.
    """
    rows, node = incident.adjusted_rows, incident.table.get_column_index(name)
    values, offsets, label = rows.values[node], incident.baseline.compute_offsets(rows)[node], name
    if (variable := rows.variables[node]).labels:
        usual_level = pd.Series(incident.table.values[node]).mode()[0]
        values = np.where(np.isnan(values), np.nan, values != usual_level)
        label = f"{name}: fraction that is not {format_value(variable, usual_level)!r}"
    elif node in incident.baseline.counters:
        label = f"{name}: increase in a step"
    frame = pd.DataFrame({"time": rows.roles.time, "adjusted": values, "offset": offsets})
    if incident.groups:
        frame = frame[np.isin(label_series(rows), incident.groups)]
    frame = frame.dropna().sort_values("time", kind="stable")
    before, during = frame[frame.time < incident.start], frame[frame.time >= incident.start]
    shown = before.tail(max(_MAX_CONTEXT * len(during), _MIN_CONTEXT_ROWS))
    bin_size = max(min_bin_size, len(shown) // _MAX_BINS, len(during) // _MAX_BINS)

    def average_bins(part: pd.DataFrame) -> pd.DataFrame:
        by_bin = part.groupby(_assign_bins(part.time.to_numpy(), bin_size))
        means: pd.DataFrame = by_bin.mean().assign(time=by_bin.time.first())
        return means[by_bin.size() >= min_bin_size]

    low, high = average_bins(before).adjusted.quantile([0.01, 0.99])
    bins = pd.concat(map(average_bins, (shown, during)), ignore_index=True)
    columns: dict[str, Any] = {"time": bins.time, "value": bins.adjusted + bins.offset}
    trace = pd.DataFrame(columns | {"low": low + bins.offset, "high": high + bins.offset})
    trace.attrs["label"] = label
    return trace


def _assign_bins(times: Floats, bin_size: int) -> Ints:
    """Return consecutive bins of about `bin_size` of the sorted `times`. Tied times share a bin."""
    return np.minimum(np.searchsorted(times, times) // bin_size, max(len(times) // bin_size - 1, 0))
