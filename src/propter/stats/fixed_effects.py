"""The within transformation in any number of groupings. A grouping is an array of non-negative integer codes."""

from collections.abc import Callable, Sequence

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel
from propter.stats.robust_variance import count_groups

_SQUARED_TOLERANCE = 1e-20  # Relative to the variable's sum of squares.
_MAX_ITERATIONS = 10_000
_MAX_DIRECT_GROUPS, _MAX_CELLS_PER_ROW = 200, 4

type _Solver = Callable[[Floats], list[Floats]]
"""Maps a centred variable to the coefficient of each group, for each grouping."""


def remove_group_means(values: Floats, groupings: Sequence[Ints], weights: Floats | None = None) -> Floats:
    """Return the residuals of `values`, one variable or a matrix, regressed on the indicators of every group."""
    if not groupings:
        return values
    # The codes of a subsample are sparse, and the solvers' work grows with the largest.
    groupings = [np.unique_inverse(codes)[1] if codes.max() >= len(codes) / 2 else codes for codes in groupings]
    solve = _build_solver(groupings, np.ones(values.shape[-1]) if weights is None else weights)
    residuals = np.ascontiguousarray(values - values.mean(axis=-1, keepdims=True), np.float64)
    fitted = np.empty(values.shape[-1])
    for variable in np.atleast_2d(residuals):
        for effects, codes in zip(solve(variable), groupings, strict=True):
            variable -= effects.take(codes, out=fitted, mode="clip")
    return residuals


def fit_group_effects(variable: Floats, groupings: Sequence[Ints], weights: Floats) -> list[Floats]:
    """Return the coefficient of each group, for each grouping, in the regression of the centred `variable` on them."""
    return _build_solver(groupings, weights)(variable - variable.mean())


def is_constant_within(values: Floats | Ints, codes: Ints) -> bool:
    """Return whether `values` has one value in each group, up to rounding error, and ignoring NaN."""
    if values.dtype.kind == "f" and (is_missing := np.isnan(values)).any():
        values, codes = values[~is_missing], codes[~is_missing]
    representatives = np.empty(codes.max(initial=0) + 1, np.float64)
    representatives[codes] = values
    return not len(values) or bool(np.abs(values - representatives[codes]).max() <= 1e-9 * np.ptp(values))


def count_absorbed_parameters(groupings: Sequence[Ints], clusters: Sequence[Ints] = ()) -> int:
    """Return the number of fixed effects, apart from an intercept and those nested in one of `clusters`."""
    return sum(
        count_groups(codes) - 1
        for codes in groupings
        if not any(cluster is codes or is_constant_within(cluster, codes) for cluster in clusters)
    )


def _build_solver(groupings: Sequence[Ints], weights: Floats) -> _Solver:
    sizes = [np.bincount(codes, weights) for codes in groupings]
    inverse_sizes, counts = [1 / np.where(size > 0, size, np.inf) for size in sizes], [*map(len, sizes)]
    if len(groupings) == 1:
        return lambda variable: [np.bincount(groupings[0], weights * variable) * inverse_sizes[0]]
    if len(groupings) == 2 and min(counts) <= min(_MAX_DIRECT_GROUPS, _MAX_CELLS_PER_ROW * len(weights) / max(counts)):
        step = 1 if counts[0] >= counts[1] else -1
        units, periods = groupings[::step]
        solve = _build_two_way_solver(units, periods, weights, inverse_sizes[::step][0], sizes[::step][1])
        return lambda variable: solve(variable)[::step]
    offsets, inverses = np.cumsum([0, *counts[:-1]]), np.concatenate(inverse_sizes)
    groups = np.array([codes + offset for codes, offset in zip(groupings, offsets, strict=True)], np.uint32)
    return lambda variable: np.split(_solve_by_conjugate_gradients(variable, groups, weights, inverses), offsets[1:])


def _build_two_way_solver(
    units: Ints, periods: Ints, weights: Floats, inverse_unit_sizes: Floats, period_sizes: Floats
) -> _Solver:
    """Eliminate the many units, and invert the Schur complement of the few periods (Wansbeek and Kapteyn 1989)."""
    shape = len(period_sizes), len(inverse_unit_sizes)
    cells = np.bincount(np.ravel_multi_index((periods, units), shape), weights, shape[0] * shape[1]).reshape(shape)
    fractions = cells * inverse_unit_sizes
    eigenvalues, eigenvectors = np.linalg.eigh(np.diag(period_sizes) - fractions @ cells.T)
    is_free = eigenvalues > 1e-11 * period_sizes.max()  # Each connected component has one zero eigenvalue.
    inverse = eigenvectors[:, is_free] / eigenvalues[is_free] @ eigenvectors[:, is_free].T

    def solve(variable: Floats) -> list[Floats]:
        weighted = weights * variable
        unit_sums = np.bincount(units, weighted)
        period_effects = inverse @ (np.bincount(periods, weighted) - fractions @ unit_sums)
        return [unit_sums * inverse_unit_sizes - period_effects @ fractions, period_effects]

    return solve


def _solve_by_conjugate_gradients(variable: Floats, groups: Ints, weights: Floats, inverse_sizes: Floats) -> Floats:
    """Unlike alternating projections, this needs few iterations even where few rows connect the groupings."""
    effects, gradient, product = np.zeros((3, len(inverse_sizes)))
    tolerance = _SQUARED_TOLERANCE * _sum_by_group(variable, groups, weights, gradient)
    direction = inverse_sizes * gradient
    error = gradient @ direction
    for _ in range(_MAX_ITERATIONS):
        if error <= tolerance:
            break
        _multiply_by_gram(direction, groups, weights, product)
        step = error / (direction @ product)
        effects += step * direction
        gradient -= step * product
        previous_error, error = error, gradient @ (inverse_sizes * gradient)
        direction = inverse_sizes * gradient + error / previous_error * direction
    return effects


@kernel
def _sum_by_group(variable: Floats, groups: Ints, weights: Floats, sums: Floats) -> float:
    """Add the weighted values to `sums`, and return their weighted sum of squares."""
    total = 0.0
    for row in range(len(weights)):
        total += weights[row] * variable[row] ** 2
        for grouping in range(len(groups)):
            sums[groups[grouping, row]] += weights[row] * variable[row]
    return total


@kernel
def _multiply_by_gram(effects: Floats, groups: Ints, weights: Floats, product: Floats) -> None:
    """Set `product` to `D.T @ diag(weights) @ D @ effects`, where `D` holds the indicators of the groups."""
    product[:] = 0.0
    for row in range(len(weights)):
        fitted = 0.0
        for grouping in range(len(groups)):
            fitted += effects[groups[grouping, row]]
        for grouping in range(len(groups)):
            product[groups[grouping, row]] += weights[row] * fitted
