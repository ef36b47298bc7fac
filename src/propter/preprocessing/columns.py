"""The columns of the search view, and inference of their types from the number and spacing of their levels."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.data.exclusions import ExcludedColumns
from propter.data.options import DataOptions
from propter.data.parsing import is_ordered_categorical
from propter.data.schema import DISCRETE_KINDS, MIN_ROWS, Kind
from propter.io.columns import describe_row
from propter.stats.profile import MAX_LEVELS, ColumnProfile, standardise_columns

MAX_RATING_LEVELS = 11
MIN_ROWS_PER_LEVEL = 5  # For numbers to be read as categories.


@dataclass(frozen=True, eq=False)
class Column:
    """A standardised variable.

    Attributes:
        levels: the sorted, standardised distinct values. Empty if there are more than `MAX_LEVELS`.
        labels: the text of each level, if the column held text.
    """

    name: str
    kind: Kind
    profile: ColumnProfile
    levels: Floats
    labels: tuple[str, ...] = ()

    @property
    def is_discrete(self) -> bool:
        return self.kind in DISCRETE_KINDS

    def encode_levels(self, values: Floats) -> Ints:
        """Return the index of each value in `levels`, or -1 for a missing value."""
        level_indices = -np.isnan(values).astype(np.int8)
        for boundary in (self.levels[1:] + self.levels[:-1]) / 2:  # For so few levels, a binary search is slower.
            level_indices += values > boundary
        return level_indices

    def unstandardise(self, values: Floats | float) -> Floats:
        """Convert standardised `values` to the column's original units."""
        return np.asarray(values) * self.profile.scale + self.profile.center

    def format_levels(self) -> tuple[str, ...]:
        """Return the label of each level, or its value in the original units."""
        return self.labels or tuple(f"{value + 0.0:.12g}" for value in self.unstandardise(self.levels).round(9))


def build_columns(
    frame: pd.DataFrame,
    values: Floats,
    standardised: Floats,
    labels: dict[str, tuple[str, ...]],
    options: DataOptions,
    excluded: ExcludedColumns,
) -> list[Column]:
    """Standardise the frame's `values` into `standardised`, type each column, and exclude empty and constant ones."""
    profiles, levels = standardise_columns(values, standardised)
    columns, unparsed_names = list[Column](), excluded.names
    for j, (name, profile) in enumerate(zip(frame.columns.tolist(), profiles, strict=True)):
        if profile.observed_count and not math.isfinite(profile.center + profile.scale):
            row = int(np.nanargmax(np.abs(values[j])))
            raise InputError(f"Column {name!r} holds {values[j, row]} in {describe_row(frame[name], row)}.")
        column = Column(name, infer_numeric_kind(profile, levels[j]), profile, levels[j], labels.get(name, ()))
        if name in labels and len(levels[j]) > 2 and not is_ordered_categorical(frame[name]):
            column = replace(column, kind=Kind.CATEGORY)
        if code := _get_exclusion_code(profile):
            if name not in unparsed_names:
                excluded.add_column(name, code)
        elif name in options.types:
            column = _apply_declared_kind(column, Kind(options.types[name]))
        columns.append(column)
    return columns


def infer_numeric_kind(profile: ColumnProfile, levels: Floats) -> Kind:
    if len(levels) == 2:
        return Kind.BINARY
    if not 0 < 3 * len(levels) <= profile.observed_count:
        return Kind.CONTINUOUS
    steps = np.diff(levels) / np.diff(levels).min()
    is_on_grid = np.abs(steps - steps.round()).max() < 1e-6
    # A count has a long right tail, whereas a rating scale is bounded.
    if len(levels) <= MAX_RATING_LEVELS and not (is_on_grid and len(levels) > 7 and profile.skewness > 1):
        return Kind.RATING
    return Kind.COUNT if is_on_grid else Kind.CONTINUOUS


def _get_exclusion_code(profile: ColumnProfile) -> str | None:
    if profile.observed_count == 0:
        return "empty_column_excluded"
    if profile.observed_count < MIN_ROWS:
        return "almost_empty_column_excluded"
    return "constant_column_excluded" if profile.scale == 0 else None


def _apply_declared_kind(column: Column, kind: Kind) -> Column:
    max_levels = 2 if kind == Kind.BINARY else MAX_LEVELS
    if kind in DISCRETE_KINDS and not 0 < len(column.levels) <= max_levels:
        raise InputError(
            f"Column {column.name!r} has too many distinct values for the type {kind.value!r} in types=, "
            f"which allows {max_levels}."
        )
    return replace(column, kind=Kind.BINARY if kind in DISCRETE_KINDS and len(column.levels) == 2 else kind)
