"""The within transformation of a view: removal of the differences between batches, subjects or sites."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.data.exclusions import ExcludedColumns
from propter.data.schema import MIN_ROWS, Kind
from propter.data.table import Grouping
from propter.preprocessing.panel.fixed_effects import FixedEffects
from propter.preprocessing.view import SearchView
from propter.stats.fixed_effects import is_constant_within
from propter.stats.profile import standardise_columns

_MIN_BETWEEN_DEGREES = 10  # The groups must outnumber the group-level columns by this many.


def remove_group_effects(
    view: SearchView, groupings: Sequence[Grouping], excluded: ExcludedColumns, diagnostics: list[Diagnostic]
) -> SearchView:
    """Return `view` without the fixed effects of `groupings`.

    A column that is constant within groups is compared between them if there are enough, and is otherwise excluded.
    """
    effects = FixedEffects.from_labels(*(grouping.codes for grouping in groupings))
    grouping_names = tuple(grouping.name for grouping in groupings)
    if view.row_count - effects.degrees_of_freedom < MIN_ROWS:
        raise InputError(
            f"Almost every row has its own {format_names(grouping_names)}, so nothing varies within a group."
        )
    residuals = effects.compute_within_residuals(view.values)
    is_varying = np.nanstd(residuals, axis=1) > 1e-5
    constant_columns = np.flatnonzero(~is_varying)
    group_level_columns = _select_group_level_columns(view, effects, constant_columns)
    for index in np.setdiff1d(constant_columns, group_level_columns):
        excluded.add_column(view.names[index], "group_constant_column_excluded", groupings=grouping_names)
    diagnostics += [
        Diagnostic.create("fixed_effects_removed", [grouping.name], group_count=grouping.codes.max() + 1)
        for grouping in groupings
    ]
    if group_level_columns:
        names = sorted(view.names[index] for index in group_level_columns)
        diagnostics.append(Diagnostic.create("group_level_columns_retained", names))
        effects = _retain_group_level_columns(view, effects, group_level_columns, residuals)
    return apply_within_transformation(
        view.select_columns(sorted([*np.flatnonzero(is_varying).tolist(), *group_level_columns])), effects
    )


def apply_within_transformation(view: SearchView, effects: FixedEffects) -> SearchView:
    """Return `view` with `effects` removed. A discrete column keeps its levels, and is demeaned where it is used."""
    demeaned, codes = replace_continuous_values(view, effects.remove_effects(view.values)), effects.cluster_codes
    means = {
        name: rescaling
        * np.bincount(codes, np.nan_to_num(values))
        / np.maximum(np.bincount(codes, values == values), 1)
        for name, values, rescaling in zip(view.names, view.values, view.scales / demeaned.scales, strict=True)
    }
    return replace(demeaned, groups=replace(effects, means=means))


def restore_group_means(view: SearchView) -> SearchView:
    """Invert `apply_within_transformation`, for one-way fixed effects."""
    assert view.groups is not None
    means = view.groups.get_means(view.names)
    assert means is not None
    return replace_continuous_values(replace(view, groups=None), view.values + means[:, view.groups.cluster_codes])


def replace_continuous_values(view: SearchView, values: Floats) -> SearchView:
    """Return `view` with `values` in its continuous columns. `values` is standardised in place, and is not copied."""
    profiles, _ = standardise_columns(values)
    columns = list(view.columns)
    for index, (column, profile) in enumerate(zip(view.columns, profiles, strict=True)):
        if column.is_discrete or profile.scale < 1e-9:
            values[index] = view.values[index]
        else:
            rescaled = profile._replace(center=column.profile.center, scale=column.profile.scale * profile.scale)
            columns[index] = replace(column, profile=rescaled)
    return replace(view, columns=tuple(columns), values=values)


def _select_group_level_columns(view: SearchView, effects: FixedEffects, constant_columns: Ints) -> list[int]:
    """Return those of `constant_columns` that have enough groups for a between-group comparison."""
    min_group_count = _MIN_BETWEEN_DEGREES + len(constant_columns)
    return [
        index for index in constant_columns.tolist() if _count_groups(view.values[index], effects) >= min_group_count
    ]


def _count_groups(values: Floats, effects: FixedEffects) -> int:
    """Return the group count of the coarsest grouping within which `values` is constant, or 0 if there is none."""
    return min((int(codes.max()) + 1 for codes in effects.codes if is_constant_within(values, codes)), default=0)


def _retain_group_level_columns(
    view: SearchView, effects: FixedEffects, indices: list[int], within_residuals: Floats
) -> FixedEffects:
    """Return `effects` set to retain what the columns at `indices` explain, with the effective sample sizes for that.

    A between-group comparison has one observation for each group, and the between-group variance as its noise.
    """
    features = []
    for index in indices:
        column, values = view.columns[index], view.values[index]
        is_category = column.kind == Kind.CATEGORY
        features += (
            [column.encode_levels(values) == code for code in range(1, len(column.levels))] if is_category else [values]
        )
    design, names = np.nan_to_num(np.array(features, np.float64)), frozenset(view.names[index] for index in indices)
    effects = FixedEffects(effects.codes, design, names)
    between_degrees = min(_count_groups(view.values[index], effects) for index in indices) - len(design) - 1
    between_variances = np.nanvar(view.values - effects.remove_effects(view.values), axis=1)
    sample_sizes = between_degrees * np.nanvar(within_residuals, axis=1) / np.maximum(between_variances, 1e-12)
    sample_sizes[indices] = between_degrees
    return replace(
        effects, between_sample_sizes=dict(zip(view.names, np.maximum(sample_sizes, 2).tolist(), strict=True))
    )
