"""Tests of whether a linear relation among columns holds exactly, up to the precision at which they were recorded."""

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.preprocessing.columns import Column
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import fit_normal_equations

# The upper limit on residual variance, relative to total variance. Coarse rounding alone would admit an inexact fit.
MAX_RESIDUAL_FRACTION = 1e-3
_BULK_QUANTILE = 0.95
_SAMPLE_SIZE = 32
_POWERS_OF_TEN = 10.0 ** np.arange(9)  # A value with more significant digits counts as unrounded.


def has_enough_rows(row_count: int, column_count: int) -> bool:
    return row_count >= 2 * column_count + 10


def fit_exact_relation(values: Floats, resolutions: Floats) -> tuple[Floats, float] | None:
    """Return the weights and intercept with which `values[1:]` add up to `values[0]`, or None if the fit is not exact.

    `resolutions` holds the rounding unit of each cell.
    """
    is_complete = ~np.isnan(values).any(axis=0)
    values, resolutions = values[:, is_complete], resolutions[:, is_complete]
    if not has_enough_rows(*values.shape[::-1]):
        return None
    means = values.mean(axis=1)
    values -= means[:, None]
    weights = fit_normal_equations(values[0], values[1:])
    residuals = values[0] - weights @ values[1:]
    if not residuals.var() < MAX_RESIDUAL_FRACTION * values[0].var():
        return None
    # One outlier common to all the columns would make any fit look exact, so the bulk of the rows must fit too.
    deviations = np.abs(values[0] - np.median(values[0]))
    is_in_bulk = deviations <= np.quantile(deviations, _BULK_QUANTILE)
    if residuals[is_in_bulk].var() > 2 * MAX_RESIDUAL_FRACTION * values[0, is_in_bulk].var() + 1e-20:
        return None
    rounding_bound = 0.5 * np.append(1, np.abs(weights)) @ resolutions
    tolerance = (rounding_bound + np.sqrt(np.mean(rounding_bound**2)) * 8 / np.sqrt(len(residuals))) + 1e-6
    return (weights, float(means[0] - weights @ means[1:])) if (np.abs(residuals) <= tolerance).all() else None


def estimate_resolutions(view: SearchView, indices: Ints | list[int]) -> Floats:
    """Return the rounding unit of each cell of the columns `indices`, in standard deviations."""
    return np.array([_estimate_column_resolutions(view.columns[j], view.values[j]) for j in indices])


def _estimate_column_resolutions(column: Column, standardised: Floats) -> Floats:
    resolutions = np.zeros(len(standardised))
    if column.is_discrete:  # Levels are exact, not rounded.
        return resolutions
    values = np.nan_to_num(column.unstandardise(standardised))
    magnitudes = 10 ** np.floor(np.log10(np.maximum(np.abs(values), 1e-3 * column.profile.scale)))
    distinct_rows = np.unique(values, return_index=True)[1]
    sample = distinct_rows[:: -max(len(distinct_rows) // _SAMPLE_SIZE, 1)]
    # Files keep either a fixed number of significant digits, or a fixed number of decimals.
    for leading_units in (magnitudes, np.full(len(values), magnitudes.max())):
        multiples = values[sample] / leading_units[sample] * _POWERS_OF_TEN[:, None]
        if (is_multiple := (np.abs(multiples - multiples.round()) < 1e-4).all(axis=1)).any():
            resolutions = np.maximum(resolutions, leading_units / _POWERS_OF_TEN[is_multiple.argmax()])
    return resolutions / column.profile.scale
