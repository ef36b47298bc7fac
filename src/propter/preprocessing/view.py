"""The preprocessed view of a table, which every search reads."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.data.schema import DISCRETE_KINDS, Kind
from propter.graph.nodes import Node
from propter.names.order import ColumnText, compute_order_log_odds
from propter.preprocessing.columns import Column
from propter.preprocessing.panel.fixed_effects import FixedEffects
from propter.preprocessing.series.timeline import Timeline
from propter.stats.missing_data import (
    count_pairwise_complete_rows,
    estimate_covariance,
    has_missing_values,
    impute_missing_values,
)
from propter.stats.ranks import compute_normal_scores

# With more columns than this, exact treatment of a small missing fraction would cost more than the search.
_MAX_EXACT_COLUMNS = 200
_MAX_NEGLIGIBLE_MISSING_FRACTION = 0.02


@dataclass(frozen=True, eq=False)
class SearchView:
    """Standardised variables in a canonical order, with the dependence structure of the rows.

    Attributes:
        values: one row of this array for each variable; NaN is a missing value. Never rank-transformed.
        skewed: the names of the columns whose correlations are computed from normal scores.
        groups: the fixed effects to remove, if any.
        timeline: the underlying time series, if some columns are lagged.
        manipulated: for each variable, a mask of the rows in which an intervention set it.
        autocorrelation: each variable's autocorrelation at lags 1, 2, ..., if the rows are serially dependent.
        summary: a correlation matrix and its sample size, if those were given instead of rows.
        audited: False if the user passed `prepare=False`.
        keeps_units: whether scale-dependent methods use the original units.
        column_texts: the text that says what each column means, by name; empty if the user passed `use_names=False`.
    """

    columns: tuple[Column, ...]
    values: Floats
    skewed: frozenset[str] = frozenset()
    groups: FixedEffects | None = None
    timeline: Timeline | None = None
    manipulated: Bools | None = None
    autocorrelation: Floats | None = None
    summary: tuple[Floats, int] | None = None
    audited: bool = True
    keeps_units: bool = False
    column_texts: Mapping[str, ColumnText] = frozendict()

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def column_count(self) -> int:
        return len(self.columns)

    @property
    def row_count(self) -> int:
        return self.summary[1] if self.summary else self.values.shape[1]

    @cached_property
    def scales(self) -> Floats:
        """Each column's standard deviation in its original units."""
        return np.array([column.profile.scale for column in self.columns])

    @property
    def units(self) -> Floats:
        """Each column's standard deviation, in the units that scale-dependent methods use."""
        return self.scales if self.keeps_units else np.ones(self.column_count)

    @property
    def unit_ratios(self) -> Floats:
        """The factors that convert standardised edge weights, from row to column, into weights in `units`."""
        return self.units / self.units[:, None]

    @cached_property
    def has_missing(self) -> bool:
        return has_missing_values(self.values)

    @cached_property
    def has_few_missing(self) -> bool:
        """Whether the table is so wide, and its missing values so few, that they are treated approximately."""
        return (
            self.column_count > _MAX_EXACT_COLUMNS
            and self.has_missing
            and bool(np.isnan(self.values).mean(axis=1).max() <= _MAX_NEGLIGIBLE_MISSING_FRACTION)
        )

    @cached_property
    def category_names(self) -> list[str]:
        return [column.name for column in self.columns if column.kind == Kind.CATEGORY]

    @property
    def is_categorical(self) -> bool:
        """Whether a multinomial model suits the table: all columns are binary, or all discrete with one nominal."""
        kinds = {column.kind for column in self.columns}
        return kinds == {Kind.BINARY} or (Kind.CATEGORY in kinds and kinds <= DISCRETE_KINDS)

    def format_names(self, indices: Iterable[int], limit: int = 8) -> str:
        """Return the sorted, quoted names of these columns, for a message."""
        return format_names(sorted(self.names[j] for j in indices), limit)

    @cached_property
    def name_log_odds(self) -> Floats:
        """The log odds that an edge points from row to column, by the `column_texts` alone."""
        if not self.column_texts:
            return np.zeros((self.column_count, self.column_count))
        names = [Node.parse(name).variable for name in self.names] if self.timeline else self.names
        return compute_order_log_odds([self.column_texts.get(name, ColumnText("")) for name in names])

    def require_rows(self, operation: str) -> None:
        """Raise an `InputError` that names `operation` if only a covariance matrix was given."""
        if self.summary:
            raise InputError(f"{operation} needs the rows themselves, not only their covariance matrix.")

    def select_columns(self, indices: Sequence[int] | Ints) -> Self:
        selected = np.asarray(indices, np.intp)
        return replace(
            self,
            columns=tuple(self.columns[j] for j in selected),
            values=self.values[selected],
            manipulated=None if self.manipulated is None else self.manipulated[selected],
            autocorrelation=None if self.autocorrelation is None else self.autocorrelation[selected],
            summary=self.summary and (self.summary[0][np.ix_(selected, selected)], self.row_count),
        )

    def drop_columns(self, indices: Collection[int]) -> Self:
        return self.select_columns([j for j in range(self.column_count) if j not in indices]) if indices else self

    def take_rows(self, rows: Ints) -> Self:
        return replace(
            self,
            values=self.values.take(rows, axis=1),
            groups=self.groups and self.groups.take_rows(rows),
            timeline=self.timeline and self.timeline.take_rows(rows),
            manipulated=None if self.manipulated is None else self.manipulated.take(rows, axis=1),
        )

    def thin_rows(self, max_rows: int) -> Self:
        """Return a view of at most `max_rows` evenly spaced rows."""
        if self.row_count <= max_rows or self.summary:
            return self
        step = self.row_count / max_rows
        subsample = self.take_rows((np.arange(max_rows) * step).astype(np.intp))
        if self.autocorrelation is None:
            return subsample
        lags = (np.arange(1, self.autocorrelation.shape[1] // step) * step).astype(np.intp)
        return replace(subsample, autocorrelation=self.autocorrelation[:, lags - 1])

    def remove_fixed_effects(self, features: Floats) -> Floats:
        return features if self.groups is None else self.groups.remove_effects(features)

    def compute_covariance(self, features: Floats) -> Floats:
        """Return the covariance of `features` of these rows, net of fixed effects, using every observed value."""
        return estimate_covariance(self.remove_fixed_effects(features))

    @cached_property
    def covariance(self) -> Floats:
        """The covariance of the standardised, unranked values."""
        return self.summary[0] if self.summary else self.compute_covariance(self.values)

    @cached_property
    def ranked_values(self) -> Floats:
        """The values, with each skewed column replaced by its normal scores."""
        values = self.values.copy() if self.skewed else self.values
        for j, name in enumerate(self.names):
            if name in self.skewed:
                values[j] = compute_normal_scores(values[j])
        return values

    @cached_property
    def ranked_covariance(self) -> Floats:
        return self.compute_covariance(self.ranked_values) if self.skewed else self.covariance

    @cached_property
    def centred_imputed_values(self) -> Floats:
        """The centred values net of fixed effects, with missing values drawn from their conditional distribution."""
        return self.impute_features(self.values, self.covariance)

    @cached_property
    def imputed_values(self) -> Floats:
        """The values, with each missing value taken from `centred_imputed_values`."""
        return (
            np.where(np.isnan(self.values), self.centred_imputed_values, self.values)
            if self.has_missing
            else self.values
        )

    def impute_features(self, features: Floats, covariance_matrix: Floats) -> Floats:
        """Remove fixed effects from `features`, impute their missing values stochastically, and centre them."""
        features = self.remove_fixed_effects(features)
        features = impute_missing_values(features, covariance_matrix) if has_missing_values(features) else features
        return features - features.mean(axis=1, keepdims=True)

    @cached_property
    def effective_fraction(self) -> Floats:
        """The ratio of effective to actual sample size, for each pair of variables; 1 by 1 if all are equal."""
        fraction = np.ones((1, 1)) if self.groups is None else self.groups.compute_effective_fractions(self.names)
        if self.autocorrelation is None:
            return fraction
        # Bartlett's formula for the variance of the correlation of two independent series.
        return fraction / np.maximum(1 + 2 * self.autocorrelation @ self.autocorrelation.T, 1)

    @cached_property
    def effective_row_counts(self) -> Floats:
        """The effective sample size of each pair of variables; 1 by 1 if all are equal."""
        row_counts = np.full((1, 1), float(self.row_count))
        if self.has_few_missing:
            row_counts *= (1 - np.isnan(self.values).mean()) ** 2
        elif self.has_missing:
            row_counts = count_pairwise_complete_rows(self.values)
        return np.maximum(row_counts * self.effective_fraction, 2.0)

    @cached_property
    def median_effective_row_count(self) -> float:
        """The median effective sample size over all pairs of variables."""
        counts = self.effective_row_counts
        return float(counts[0, 0] if len(counts) == 1 else np.median(counts[~np.tri(len(counts), dtype=np.bool_)]))

    @cached_property
    def block_length(self) -> int:
        """The block length for a block bootstrap of the rows."""
        if self.autocorrelation is None:
            return 1
        variance_inflation = 1 + 2 * np.square(self.autocorrelation).sum(axis=1).max()
        return int(np.clip(np.ceil(4 * variance_inflation), 2, max(self.row_count // 8, 2)))
