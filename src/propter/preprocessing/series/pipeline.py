"""Preprocessing of time series, in order: time index, deterministic terms, lags and latent factors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_count
from propter.data.options import DataOptions
from propter.data.schema import Kind
from propter.data.table import Roles
from propter.data.time_index import (
    TimeIndex,
    compute_time_intervals,
    convert_to_duration,
    find_step_size,
    format_time,
)
from propter.preprocessing.panel.fixed_effects import FixedEffects
from propter.preprocessing.series.detrending import MAX_DETRENDED_SERIES, DeterministicTerms, find_deterministic_terms
from propter.preprocessing.series.lag_embedding import MAX_NODES, build_lagged_view
from propter.preprocessing.series.lag_selection import LaggedViewFactory, compute_max_lag, select_lags
from propter.preprocessing.series.lag_structure import LagStructure
from propter.preprocessing.series.latent_factors import remove_latent_factors
from propter.preprocessing.view import SearchView
from propter.stats.fixed_effects import is_constant_within


def preprocess_series(
    view: SearchView, roles: Roles, options: DataOptions, stored: LagStructure | None, diagnostics: list[Diagnostic]
) -> tuple[SearchView, LagStructure]:
    """Return a view with a row for each step and a column for each variable and lag, and its lag structure."""
    step_size = stored.step if stored else _resolve_step_size(roles, options)
    time_columns = [] if options.time is None else [options.time]
    if options.lags == "auto" and roles.time is not None and step_size is None:
        diagnostics.append(Diagnostic.create("lags_skipped_tied_times", time_columns))
        return view, LagStructure()
    time_index = TimeIndex.from_roles(roles, view.row_count, step_size)
    diagnostics += _describe_time_index(time_index, time_columns, step_size, roles.is_datetime)
    values = time_index.aggregate_by_step(view.values, [column.is_discrete for column in view.columns])
    step_view = replace(view.take_rows(time_index.first_rows), values=values)

    terms_by_series = _find_terms_by_series(step_view, time_index) if options.prepare else []
    diagnostics += _describe_terms(terms_by_series, step_view, time_index, roles, step_size)
    if options.prepare and not terms_by_series:
        step_view = _add_time_effects(step_view, time_index, diagnostics)

    build_view = partial(build_lagged_view, step_view, time_index, terms_by_series)
    lags = stored.lags if stored else _resolve_lags(options, build_view, time_index, view.column_count)
    lagged = remove_latent_factors(build_view(lags)) if options.prepare else build_view(lags)
    if _get_factor_count(lagged) and stored is None and options.lags == "auto":
        # Some of the selected lags may only have predicted the factors.
        lags = select_lags(lambda lags: remove_latent_factors(build_view(lags)), time_index, view.column_count) or (1,)
        lagged = remove_latent_factors(build_view(lags))
    if factor_count := _get_factor_count(lagged):
        diagnostics.append(Diagnostic.create("series_latent_factors_removed", factor_count=factor_count))
    diagnostics.append(_describe_lags(lags, options, time_index))
    return lagged, LagStructure(lags, step_size)


def _get_factor_count(view: SearchView) -> int:
    return 0 if view.timeline is None else view.timeline.factor_count


def _resolve_step_size(roles: Roles, options: DataOptions) -> float | None:
    """Return the step size, or None if there is no time column, or if too many times are tied for a series."""
    step_size = find_step_size(roles)
    if step_size is not None or roles.time is None or options.lags == "auto":
        return step_size
    tied_row_count = int(np.sum(compute_time_intervals(roles) == 0))
    raise InputError(
        f"lags={options.lags} needs one row for each time, but {options.time!r} repeats in "
        f"{format_count(tied_row_count, 'row')}. If the table holds several series, name their column as group=."
    )


def _resolve_lags(
    options: DataOptions, build_view: LaggedViewFactory, time_index: TimeIndex, variable_count: int
) -> tuple[int, ...]:
    if options.lags != "auto":
        return tuple(range(1, min(options.lags, MAX_NODES) + 1))
    # A single variable has no possible cause but its own past, so it gets at least lag 1.
    return select_lags(build_view, time_index, variable_count) or ((1,) if variable_count == 1 else ())


def _find_terms_by_series(view: SearchView, time_index: TimeIndex) -> list[DeterministicTerms]:
    series_count = time_index.series.max() + 1
    if series_count > MAX_DETRENDED_SERIES or (series_count > 1 and _has_policy_column(view, time_index)):
        return []
    masks = (time_index.series == series for series in range(series_count))
    is_categorical = [column.kind == Kind.CATEGORY for column in view.columns]
    return [
        find_deterministic_terms(view.ranked_values[:, mask], time_index.time_indices[mask], is_categorical)
        for mask in masks
    ]


def _has_policy_column(view: SearchView, time_index: TimeIndex) -> bool:
    """Return whether a binary column switches, and at most once in each series.

    A series' own trend and level shifts would absorb both that column and its effects.
    """
    for column, values in zip(view.columns, view.values, strict=True):
        if len(column.levels) == 2:
            is_observed = ~np.isnan(values)
            series = time_index.series[is_observed]
            is_switch = (np.diff(values[is_observed]) != 0) & (np.diff(series) == 0)
            if np.bincount(series[1:][is_switch]).max(initial=0) == 1:
                return True
    return False


def _add_time_effects(view: SearchView, time_index: TimeIndex, diagnostics: list[Diagnostic]) -> SearchView:
    """Add time fixed effects if a likelihood-ratio test detects them, unless a variable is a function of time."""
    unit_effects, time_effects = view.groups, FixedEffects.from_labels(time_index.time_indices)
    degrees = time_effects.degrees_of_freedom
    if unit_effects is None or not 0 < 4 * degrees < view.row_count - unit_effects.degrees_of_freedom:
        return view
    two_way_effects = unit_effects.add_grouping(time_index.time_indices)
    is_redundant = two_way_effects.degrees_of_freedom == unit_effects.degrees_of_freedom
    if is_redundant or any(is_constant_within(values, time_effects.cluster_codes) for values in view.values):
        return view
    one_way_rss, two_way_rss = (
        np.nansum(effects.compute_within_residuals(view.values) ** 2, axis=1) + 1e-9
        for effects in (unit_effects, two_way_effects)
    )
    deviance = (view.row_count - two_way_effects.degrees_of_freedom) * np.log(one_way_rss / two_way_rss)
    if deviance.max() < degrees + 4 * np.sqrt(2 * degrees) + 2 * np.log(view.column_count):
        return view
    diagnostics.append(Diagnostic.create("time_fixed_effects_removed"))
    return replace(view, groups=two_way_effects)


def _describe_time_index(
    time_index: TimeIndex, time_columns: list[str], step_size: float | None, is_datetime: bool
) -> Iterator[Diagnostic]:
    if step_size is None:
        yield Diagnostic.create("time_step_row")
        return
    if is_datetime:
        amount, unit = convert_to_duration(1, step_size, is_datetime)
        code = "time_resampled_calendar" if time_index.is_resampled else "time_step_calendar"
        code = "time_step_working" if time_index.skips_closures else code
        yield Diagnostic.create(code, time_columns, amount=amount, unit=unit)
    else:
        code = "time_resampled_numeric" if time_index.is_resampled else "time_step_numeric"
        yield Diagnostic.create(code, time_columns, step_size=step_size)
    if step_count := time_index.missing_step_count:
        yield Diagnostic.create("time_steps_missing", time_columns, step_count=step_count)


def _describe_lags(lags: Sequence[int], options: DataOptions, time_index: TimeIndex) -> Diagnostic:
    if options.lags != "auto":
        return Diagnostic.create("lags_added", lags=lags)
    if not (max_lag := compute_max_lag(time_index)):
        return Diagnostic.create("lags_skipped_short_series")
    return Diagnostic.create("lags_selected" if lags else "lags_not_predictive", lags=lags, max_lag=max_lag)


def _describe_terms(
    terms_by_series: Sequence[DeterministicTerms],
    view: SearchView,
    time_index: TimeIndex,
    roles: Roles,
    step_size: float | None,
) -> Iterator[Diagnostic]:
    def get_names(columns: Iterable[int]) -> list[str]:
        return sorted(view.names[column] for column in columns)

    season_columns = defaultdict[tuple[float, str], set[int]](set)
    trend_columns, shift_columns, shift_rows = set[int](), set[int](), list[int]()
    is_calendar = roles.is_datetime and not time_index.skips_closures
    for series, terms in enumerate(terms_by_series):
        for period, columns in terms.season_columns.items():
            season_columns[convert_to_duration(period, step_size, is_calendar)].update(columns)
        trend_columns.update(terms.trend_columns)
        for time, columns in sorted(terms.shift_columns.items()):
            step = np.argmax((time_index.series == series) & (time_index.time_indices == time))
            shift_rows.append(int(time_index.first_rows[step]))
            shift_columns.update(columns)
    for (period, unit), seasonal_columns in season_columns.items():
        yield Diagnostic.create("seasonality_removed", get_names(seasonal_columns), period=period, unit=unit)
    if trend_columns:
        yield Diagnostic.create("trend_removed", get_names(trend_columns))
    if shift_rows:
        times = [format_time(roles, row) for row in shift_rows]
        yield Diagnostic.create("level_shifts_removed", get_names(shift_columns), times=times)
