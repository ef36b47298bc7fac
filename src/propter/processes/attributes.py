"""A log's other columns, as one value for each case, with the time at which it became known."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.effects.estimators.sample import Covariate
from propter.io.categories import encode_categories
from propter.io.logs.events import AttributeRecords, EventLog
from propter.io.logs.options import LogOptions
from propter.io.missing_tokens import ALWAYS_MISSING_TOKENS
from propter.io.numbers import parse_numeric_column
from propter.io.times import is_date_column, is_time_of_day_column
from propter.processes.columns import ARRIVAL, LOAD

AT_START, AT_END, LAST = -1e12, 1e12, 2e12

_MAX_LEVEL_COUNT, _MIN_LEVEL_FREQUENCY = 7, 0.02
# Exports often copy these onto every event of a case, although they are known only at its end.
_LATE_NAME_PATTERN = re.compile(
    r"outcome|result|satisf|csat|\bnps\b|resolution|final|breach|\bclos|reopen|feedback", re.IGNORECASE
)
_IDENTIFIER_NAME_PATTERN = re.compile(r"(^|[\W_])(?i:id|key|nr)$|[a-z]I[Dd]$")


class Feature(NamedTuple):
    """`known_at` is in hours for each case (NaN where the feature has none), or one of the constants above."""

    name: str
    values: Any
    known_at: Floats | float

    def to_covariate(self) -> Covariate:
        if self.values.dtype != "category":
            return Covariate(self.name, self.values.to_numpy(float))
        return Covariate(self.name, self.values.cat.codes.where(self.values.notna()).to_numpy(float), True)


def read_attributes(
    events: EventLog, options: LogOptions, outcome: str, diagnostics: list[Diagnostic]
) -> list[Feature]:
    features, skipped = [], []
    variants = _CaseVariants.from_events(events)
    for name, column in events.records.columns.items():
        positions, cells = pd.factorize(column)
        is_blank = np.append(pd.Series(cells).astype(str).str.strip().isin(ALWAYS_MISSING_TOKENS), True)
        rows = np.flatnonzero(~is_blank[positions])
        if not len(rows) or is_date_column(column) or is_time_of_day_column(column):
            continue
        known_at: Floats | float
        if name in options.late or name == outcome or _LATE_NAME_PATTERN.search(name):
            rows = rows[np.diff(events.records.case[rows], append=-1) != 0]
            known_at = LAST if name == outcome else AT_END
        else:
            rows, known_at = _find_first_records(events, rows)
        values = _parse_attribute(events.records, column, rows, options, diagnostics)
        if values is not None and name != outcome and variants.is_derived(values):
            values, known_at = (values if values.nunique() <= _MAX_LEVEL_COUNT else None), AT_END
        if values is not None:
            values = _merge_rare_levels(values, name)
        if values is None and name == outcome:
            raise InputError(f"The outcome {name!r} has too many distinct values, and they are not numbers.")
        if values is None:
            skipped.append(name)
        elif name == outcome or values.nunique() > 1:
            features.append(Feature(name, values, known_at))
    if late_names := [name for name, _, known_at in features if known_at is not AT_START and name != outcome]:
        diagnostics.append(Diagnostic.create("late_attributes", late_names))
    if skipped:
        diagnostics.append(Diagnostic.create("attributes_excluded", skipped))
    return features


def _find_first_records(events: EventLog, non_blank_rows: Ints) -> tuple[Ints, Floats | float]:
    """Return the rows from which to read an attribute, and the time at which it is known."""
    case, hours, _ = events.records
    rows = non_blank_rows[np.diff(case[non_blank_rows], prepend=-1) != 0]
    # What the first activity records, by the time that it ends, was known on arrival.
    from_start = hours[rows] <= events.end[events.first_indices][case[rows]]
    if from_start.mean() > 0.9:
        return rows[from_start], AT_START
    return rows, _scatter_to_cases(events.records, rows, hours[rows] + 1e-7)


def _scatter_to_cases(records: AttributeRecords, rows: Ints, values: Floats) -> Floats:
    """Return a value for each case, from `rows`, which has at most one row of each."""
    case_values = np.full(records.case[-1] + 1, np.nan)
    case_values[records.case[rows]] = values
    return case_values


def _parse_attribute(
    records: AttributeRecords, column: pd.Series, rows: Ints, options: LogOptions, diagnostics: list[Diagnostic]
) -> pd.Series:
    cells = column.iloc[rows]
    if (numbers := parse_numeric_column(cells, options.decimal, diagnostics, force=False)) is not None:
        return pd.Series(_scatter_to_cases(records, rows, numbers))
    codes, labels = encode_categories(cells)
    return pd.Series(
        pd.Categorical.from_codes(np.nan_to_num(_scatter_to_cases(records, rows, codes), nan=-1).astype(int), labels)
    )


def _merge_rare_levels(values: pd.Series, name: str) -> pd.Series | None:
    """Return None for an identifier, or if the common levels cover under 30% of the cases."""
    if values.dtype != "category":
        return None if _IDENTIFIER_NAME_PATTERN.search(name) and values.nunique() > _MAX_LEVEL_COUNT else values
    frequencies = values.value_counts(normalize=True, sort=False).sort_values(ascending=False, kind="stable")
    common_levels = frequencies[(frequencies >= _MIN_LEVEL_FREQUENCY) | (len(frequencies) == 2)].head(_MAX_LEVEL_COUNT)
    if common_levels.sum() < 0.3:
        return None
    labels = values.astype("str")
    return (labels.where(values.isin(common_levels.index) | values.isna(), "other")).astype("category")


class _CaseVariants(NamedTuple):
    """Each case's variant and duration. A variant is a multiset of activities, since tools order ties differently."""

    variant: Ints
    duration: Floats

    @classmethod
    def from_events(cls, events: EventLog) -> _CaseVariants:
        hashes = np.add.reduceat(pd.util.hash_array(events.activity.codes + 1), events.first_indices)
        return cls(pd.factorize(hashes)[0], events.end[events.last_indices] - events.arrival)

    def is_derived(self, values: pd.Series) -> bool:
        """Return whether `values` is a function of the variant or of the duration, or a variant identifier."""
        codes = pd.factorize(values)[0]
        codes, variant = codes[codes >= 0], self.variant[codes >= 0]
        if not len(codes):
            return False
        is_variant_id = codes.max() >= _MAX_LEVEL_COUNT and _is_functionally_dependent(codes, variant)
        return (
            is_variant_id
            or _is_functionally_dependent(variant, codes)
            or _is_function_of_duration(self.duration, values)
        )


def _is_functionally_dependent(groups: Ints, codes: Ints) -> bool:
    """Return whether `groups` determines `codes`, where independence would give at least 10 conflicts."""
    group_codes = np.zeros(groups.max() + 1, np.int64)
    group_codes[groups] = codes
    expected_conflicts = (len(codes) - np.count_nonzero(np.bincount(groups))) * (
        1 - np.bincount(codes).max() / len(codes)
    )
    return bool(expected_conflicts >= 10 and (group_codes[groups] != codes).sum() <= 0.01 * expected_conflicts)


def _is_function_of_duration(duration: Floats, values: pd.Series) -> bool:
    """Return whether `values` is the duration in other units, or a binning of it, such as 'on time'."""
    is_observed = values.notna().to_numpy()
    ranks, values = pd.Series(duration[is_observed]).rank().to_numpy(), values[is_observed]
    if not 1 < values.nunique() <= _MAX_LEVEL_COUNT:
        is_number = values.dtype != "category" and values.nunique() > 1 and np.ptp(ranks) > 0
        return bool(is_number and abs(np.corrcoef(ranks, values.rank())[0, 1]) > 0.995)
    order = np.argsort(ranks, kind="stable")
    codes, hours = pd.factorize(values)[0][order], duration[is_observed][order]
    boundaries = np.flatnonzero(np.diff(codes))
    if len(boundaries) > codes.max() or (step := np.bincount(codes).min() // 8) < 2:
        return False
    # Bins cut through dense regions. A cause whose levels' durations never overlap leaves a gap in the density.
    below, around, above = np.diff(hours[boundaries + step * np.array([[-3], [-1], [1], [3]])], axis=0)
    return bool(np.all(around < 2 * np.maximum(below, above)))


def build_arrival_features(events: EventLog, is_open: Bools) -> list[Feature]:
    """Return the arrival day and the load. The day absorbs trends, which would otherwise confound other columns."""
    arrival, departure = events.arrival, np.where(is_open, np.inf, events.end[events.last_indices])
    departed = np.searchsorted(np.sort(np.maximum(departure, arrival + 1e-7)), arrival, "right")
    return [
        Feature(ARRIVAL, pd.Series((events.arrival_utc - events.arrival_utc[0]) / 24).round(6), 3 * AT_START),
        Feature(LOAD, pd.Series(np.searchsorted(arrival, arrival) - departed), 2 * AT_START),
    ]
