"""What a column would read in normal operation because of its group, the season, or being a cumulative counter."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.data.schema import Kind
from propter.data.table import Table
from propter.data.time_index import compute_time_intervals, select_step_size
from propter.effects.values import has_levels
from propter.preprocessing.series.detrending import find_deterministic_terms
from propter.stats.bases import build_fourier_basis
from propter.stats.least_squares import fit_least_squares

_MAX_RESET_FRACTION = 0.05  # Of a counter's changes.


class Baseline:
    """The group means and seasonal terms of the numeric columns of `table`, for rows such as `new_rows`.

    Groups apply only if every new row is in a known one, and seasons and counters only if the new rows have times.

    Attributes:
        counters: the columns that only grow, but for resets. Their rates stand in for them.
    """

    def __init__(self, table: Table, new_rows: Table) -> None:
        self._numeric = [j for j, variable in enumerate(table.variables) if not has_levels(variable)]
        self._series_labels = pd.Index(label_series(table)).unique()
        self._has_groups = bool(table.roles.groups) and self._encode_series(new_rows).min() >= 0
        self._step = 0.0 if new_rows.roles.time is None else _find_step(table)
        self.counters = _find_counters(table, self._numeric) if self._step else []
        values = pd.DataFrame(self._convert_counters(table)[self._numeric].T)
        codes = self._encode_series(table) * self._has_groups
        self._group_offsets = (values.groupby(codes).mean() - values.mean()).fillna(0).to_numpy().T
        self._harmonic_counts, self._seasonal_coefficients = dict[float, int](), np.empty((len(self._numeric), 0))
        if self._step and self._numeric:
            self._fit_seasons(values - values.mean() - self._group_offsets.T[codes], self._get_time_indices(table))

    def compute_offsets(self, rows: Table) -> Floats:
        """Return, for each variable and row, how far its usual value is from the variable's overall mean."""
        offsets = np.zeros_like(rows.values)
        offsets[self._numeric] = self._group_offsets[:, self._encode_series(rows) * self._has_groups]
        if self._harmonic_counts:
            offsets[self._numeric] += self._seasonal_coefficients @ self._build_basis(self._get_time_indices(rows))
        return offsets

    def adjust_rows(self, rows: Table) -> Table:
        """Return `rows` with rates for counters, and without the offsets."""
        variables = list(rows.variables)
        for j in self.adjusted_columns:
            variables[j] = replace(variables[j], kind=Kind.CONTINUOUS)
        values = self._convert_counters(rows) - self.compute_offsets(rows)
        return replace(rows, variables=tuple(variables), values=values)

    @property
    def seasonal_columns(self) -> list[int]:
        return list(compress(self._numeric, self._seasonal_coefficients.any(axis=1)))

    @property
    def adjusted_columns(self) -> list[int]:
        return self._numeric if self._has_groups else sorted({*self.counters, *self.seasonal_columns})

    def _encode_series(self, rows: Table) -> Ints:
        return self._series_labels.get_indexer(label_series(rows))

    def _get_time_indices(self, rows: Table) -> Ints:
        assert rows.roles.time is not None
        return np.floor(rows.roles.time / self._step + 0.25).astype(np.int64)

    def _convert_counters(self, rows: Table) -> Floats:
        if not self.counters:
            return rows.values
        values, increments = rows.values.copy(), _compute_increments(rows, self.counters)
        elapsed_steps = np.maximum(increments[-1] / self._step, 1)
        values[self.counters] = np.where(increments[:-1] < 0, np.nan, increments[:-1] / elapsed_steps)
        return values

    def _build_basis(self, time_indices: Ints) -> Floats:
        return np.vstack([build_fourier_basis(time_indices, *season) for season in self._harmonic_counts.items()])

    def _fit_seasons(self, centred_values: pd.DataFrame, time_indices: Ints) -> None:
        means = centred_values.groupby(time_indices).mean()
        values, times = (means / means.std().replace(0, 1)).to_numpy().T, means.index.to_numpy()
        terms = find_deterministic_terms(values, times - times[0])
        if not terms.season_columns:
            return
        self._harmonic_counts = terms.harmonic_counts
        basis = self._build_basis(times)
        self._seasonal_coefficients = np.zeros((len(values), len(basis)))
        for j in set[int]().union(*terms.season_columns.values()):
            is_observed = means[j].notna().to_numpy()
            features = np.vstack([basis, np.ones(len(times))])[:, is_observed]
            self._seasonal_coefficients[j] = fit_least_squares(means[j].to_numpy()[is_observed], features)[:-1]


def label_series(rows: Table) -> np.ndarray:
    """Return each row's group labels as one string, which is empty without groups."""
    labels = np.full(rows.row_count, "", object)
    for index, group in enumerate(rows.roles.groups):
        labels += np.array([", " * bool(index) + label for label in group.labels], object)[group.codes]
    return labels


def _find_step(table: Table) -> float:
    """Return the usual interval between a series' rows, or 0 if there is none."""
    if table.roles.time is None or not (intervals := compute_time_intervals(table.roles)).any():
        return 0.0
    return select_step_size(intervals, table.roles.is_datetime)


def _compute_increments(rows: Table, columns: list[int]) -> Floats:
    """Return the change of each of `columns`, and last of the time, since the previous row of the same series."""
    assert rows.roles.time is not None
    order = np.argsort(rows.roles.time, kind="stable")
    frame = pd.DataFrame(np.vstack([rows.values[columns], rows.roles.time]).T[order], order)
    return frame.groupby(label_series(rows)[order]).diff().sort_index().to_numpy().T


def _find_counters(table: Table, columns: list[int]) -> list[int]:
    increments = _compute_increments(table, columns)[:-1]
    is_counter = (increments < 0).sum(axis=1) < _MAX_RESET_FRACTION * (increments > 0).sum(axis=1)
    return [column for column, flag in zip(columns, is_counter, strict=True) if flag]
