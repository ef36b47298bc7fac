"""Search for columns that are exact weighted sums of others, or exact products, which are sums of logarithms."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, override

import numpy as np
lazy from scipy.optimize import nnls

from propter.core.arrays import Floats, Ints
from propter.data.schema import Kind
from propter.preprocessing.exact_relations import (
    MAX_RESIDUAL_FRACTION,
    estimate_resolutions,
    fit_exact_relation,
    has_enough_rows,
)
from propter.preprocessing.view import SearchView
from propter.stats.least_squares import invert_ridge
from propter.stats.missing_data import estimate_covariance
from propter.stats.row_order import subsample_rows

_RIDGE = 1e-11  # Covers floating-point error in a covariance matrix.
_SAMPLE_ROWS = 400
_WEIGHT_TOLERANCE = 0.02
_MIN_RELATIVE_RESOLUTION = 1e-6  # That of single precision.


class Formula(NamedTuple):
    """In original units, `column` is `constant` plus the weighted `parts`, or times `parts` to the powers `weights`."""

    column: int
    parts: list[int]
    weights: Floats
    constant: float


class Prior(NamedTuple):
    """What is known of a column besides its values. Each field is least for the likeliest to have been computed."""

    by_name: int
    by_position: int


def find_sums(view: SearchView, get_prior: Callable[[str], Prior]) -> Iterator[Formula]:
    """Yield a formula for each column that is a weighted sum of columns that have not been yielded."""
    indices: Ints = np.flatnonzero([column.kind != Kind.CATEGORY for column in view.columns])
    if len(indices) == view.column_count and not view.has_missing:
        covariance_matrix = view.covariance
    else:
        indices, covariance_matrix = _compute_complete_case_covariance(view.values[indices], indices)
    return _SumSearch(view, get_prior).iterate_formulas(indices, covariance_matrix)


def find_products(view: SearchView, get_prior: Callable[[str], Prior]) -> Iterator[Formula]:
    """Yield a formula for each column that is a product or a ratio of others. Only non-negative columns take part."""
    candidates = [
        j
        for j, column in enumerate(view.columns)
        if not column.labels
        and column.profile.distinct_count > 2
        and column.unstandardise(column.profile.minimum) > -1e-9
    ]
    if len(candidates) < 3:
        return iter(())
    search = _ProductSearch(view, get_prior)
    logs = _compute_logs(search.sample, candidates)
    indices, log_covariance = _compute_complete_case_covariance(logs, np.array(candidates))
    search.log_scales[indices] = log_scales = np.sqrt(np.maximum(np.diag(log_covariance), 1e-300))
    return search.iterate_formulas(indices, log_covariance / np.outer(log_scales, log_scales))


def unstandardise_sum(view: SearchView, column: int, parts: list[int], weights: Floats, constant: float) -> Formula:
    """Return the formula in original units of a sum whose `weights` and `constant` apply to standardised values."""
    weights = weights * view.scales[column] / view.scales[parts]
    centers = np.array([view.columns[j].profile.center for j in parts])
    return Formula(column, parts, weights, float(view.columns[column].unstandardise(constant) - weights @ centers))


def _compute_complete_case_covariance(values: Floats, indices: Ints) -> tuple[Ints, Floats]:
    """Return the indices and the covariance of as many of the most complete columns as leave enough complete rows."""
    missing = np.isnan(values)
    order = np.argsort(missing.sum(axis=1), kind="stable")
    complete_counts = values.shape[1] - np.logical_or.accumulate(missing[order]).sum(axis=1)
    selected = np.sort(order[[has_enough_rows(row_count, k + 1) for k, row_count in enumerate(complete_counts)]])
    if len(selected) < 3:
        return indices[selected], np.eye(len(selected))
    return indices[selected], estimate_covariance(values[selected][:, ~missing[selected].any(axis=0)])


def _compute_logs(view: SearchView, indices: list[int] | Ints) -> Floats:
    """Return the logarithms of the values in original units, with NaN for a zero."""
    values = np.array([view.columns[j].unstandardise(view.values[j]) for j in indices])
    return np.log(np.where(values > 1e-9 * view.scales[indices, None], values, np.nan))


class _SumSearch:
    """Screens for near-zero conditional variances in a covariance matrix, and verifies each candidate in every row."""

    def __init__(self, view: SearchView, get_prior: Callable[[str], Prior]) -> None:
        self._view, self._get_prior = view, get_prior

    @cached_property
    def sample(self) -> SearchView:
        """The rows that screening reads."""
        view = self._view
        return replace(view, values=subsample_rows(view.values, max(_SAMPLE_ROWS, 4 * view.column_count)))

    def iterate_formulas(self, indices: Ints, covariance_matrix: Floats) -> Iterator[Formula]:
        while len(indices) > 2 and (formula := self._find_formula(indices, covariance_matrix)):
            yield formula
            is_remaining = indices != formula.column
            indices, covariance_matrix = indices[is_remaining], covariance_matrix[np.ix_(is_remaining, is_remaining)]

    @property
    def _row_count(self) -> int:
        return self._view.row_count

    def _estimate_resolutions(self, indices: Ints) -> Floats:
        """Return the rounding unit of each cell of `sample`, on the scale of the covariance matrix."""
        return estimate_resolutions(self.sample, indices)

    def _verify_formula(self, column: int, parts: list[int]) -> Formula | None:
        view, members = self._view, [column, *parts]
        # The logical OR of two rare events equals their sum whenever they happen not to coincide.
        if all(view.columns[j].kind == Kind.BINARY for j in members) and view.covariance[column, parts].max() > 0:
            return None
        resolutions, scales = estimate_resolutions(view, members), view.scales[members, None]
        if not (relation := fit_exact_relation(view.values[members], resolutions)):
            return None
        formula = unstandardise_sum(view, column, parts, *relation)
        if not np.allclose(np.abs(formula.weights), 1, 0, _WEIGHT_TOLERANCE):
            # A column that is merely correlated with a part predicts some of its rounding error, but is not needed.
            contributions = relation[0] ** 2 / np.diag(invert_ridge(view.covariance[np.ix_(parts, parts)], _RIDGE))
            other_parts = np.delete(parts, contributions.argmin()).tolist()
            return (len(other_parts) > 1 and self._verify_formula(column, other_parts)) or formula
        # The relation is symmetric: `revenue = cost + profit` is also `profit = revenue - cost`.
        coefficients = np.append(-1, formula.weights)
        k = self._select_computed_member(members, coefficients, view.values[members] * scales, resolutions * scales)
        assert k is not None
        weights = -np.delete(coefficients, k) / coefficients[k]
        return Formula(members[k], members[:k] + members[k + 1 :], weights, -formula.constant / coefficients[k])

    def _select_computed_member(
        self, members: list[int], coefficients: Floats, values: Floats, resolutions: Floats
    ) -> int | None:
        """Return the index of the member that was most likely computed, given that `coefficients @ values` is constant.

        That column equals its formula up to its own rounding unit, and the finer the unit, the less likely is a
        coincidence. Next come its name; negative values, which a difference has; and the simplest formula. Only a
        formula whose weights are non-zero multiples of a half is considered, so the result may be None.
        """
        is_complete, keys = ~np.isnan(values).any(axis=0), {}
        values, resolutions = values[:, is_complete], resolutions[:, is_complete]
        min_resolution = _MIN_RELATIVE_RESOLUTION * max(values.std(axis=1).max(), 1)
        for k, column in enumerate(self._view.columns[j] for j in members):
            estimates = -np.delete(coefficients, k) / coefficients[k]
            weights = np.round(2 * estimates) / 2
            if not np.allclose(estimates, weights, 0, _WEIGHT_TOLERANCE) or not weights.all():
                continue
            residuals = values[k] - weights @ np.delete(values, k, axis=0)
            max_errors = resolutions[k] / 2 + min_resolution
            # The unit of a column with few levels is so coarse that any formula lies within it.
            is_rounded = (residuals - max_errors).max() <= (residuals + max_errors).min() and not len(column.levels)
            resolution = max(np.median(resolutions[k]), min_resolution) if is_rounded else np.inf
            prior, is_non_negative = self._get_prior(column.name), column.unstandardise(column.profile.minimum) > -1e-9
            complexity = (weights % 1).any(), (weights != 1).any(), weights.min() > 0
            keys[k] = np.log10(resolution).round(3), prior.by_name, is_non_negative, complexity, prior.by_position
        return min(keys, key=keys.__getitem__, default=None)

    def _find_formula(self, indices: Ints, covariance_matrix: Floats) -> Formula | None:
        regularised = covariance_matrix + _RIDGE * np.eye(len(indices))
        if np.diag(np.linalg.cholesky(regularised)).min() ** 2 > 10 * MAX_RESIDUAL_FRACTION:
            return None
        precision = np.linalg.inv(regularised)
        residual_variances = 1 / np.diag(precision)
        rounding_variances = np.nanmean(self._estimate_resolutions(indices) ** 2, axis=1) / 12 + _RIDGE
        variance_limits = 3 * (precision * residual_variances[:, None]) ** 2 @ rounding_variances
        candidates = np.flatnonzero(residual_variances < np.minimum(variance_limits, MAX_RESIDUAL_FRACTION))
        candidates = candidates[np.diag(covariance_matrix)[candidates] > MAX_RESIDUAL_FRACTION]
        if not len(candidates):
            return None
        partial = precision[candidates] * np.sqrt(np.outer(residual_variances[candidates], residual_variances))
        involved = np.union1d(candidates, np.flatnonzero((partial**2).max(axis=0) * self._row_count > 30))
        # A total has only positive weights. If there is none, take the column with the least residual variance.
        for is_nonnegative in (True, False):
            for j in candidates[np.argsort(residual_variances[candidates], kind="stable")]:
                parts = indices[_select_parts(regularised, j, involved[involved != j], is_nonnegative)].tolist()
                if parts and (formula := self._verify_formula(int(indices[j]), parts)):
                    return formula
        return None


class _ProductSearch(_SumSearch):
    """The same search on logarithms. Screening uses only `sample`."""

    def __init__(self, view: SearchView, get_prior: Callable[[str], Prior]) -> None:
        super().__init__(view, get_prior)
        self.log_scales = np.ones(view.column_count)

    @property
    @override
    def _row_count(self) -> int:
        return self.sample.row_count

    @override
    def _estimate_resolutions(self, indices: Ints) -> Floats:
        return _estimate_log_resolutions(self.sample, indices) / self.log_scales[indices, None]

    @override
    def _verify_formula(self, column: int, parts: list[int]) -> Formula | None:
        members = [column, *parts]
        logs, resolutions = _compute_logs(self._view, members), _estimate_log_resolutions(self._view, members)
        if len(parts) < 2 or not (relation := fit_exact_relation(logs, resolutions)):
            return None
        coefficients = np.append(-1, relation[0])
        if (k := self._select_computed_member(members, coefficients, logs, resolutions)) is None:
            return None
        powers = np.round(-2 * np.delete(coefficients, k) / coefficients[k]) / 2
        # Logarithms leave out the rows in which a part is zero. In those, the product must be zero or missing.
        has_zero_part = np.delete(np.isnan(logs) & ~np.isnan(self._view.values[members]), k, axis=0).any(axis=0)
        if 2 * np.isfinite(logs[k, has_zero_part]).sum() > has_zero_part.sum():
            return None
        constant = np.exp(np.nanmedian(logs[k] - powers @ np.delete(logs, k, axis=0)))
        return Formula(members[k], members[:k] + members[k + 1 :], powers, float(constant))


def _estimate_log_resolutions(view: SearchView, indices: list[int] | Ints) -> Floats:
    """Return twice the largest error that rounding can cause in the logarithm of each cell."""
    relative = estimate_resolutions(view, indices) * view.scales[indices, None] * np.exp(-_compute_logs(view, indices))
    return -2 * np.log1p(-np.minimum(relative, 1) / 2)


def _select_parts(covariance_matrix: Floats, target: int, predictors: Ints, is_nonnegative: bool) -> Ints:
    """Return the `predictors` that have a non-negligible coefficient in a least-squares fit of `target`."""
    if not len(predictors):
        return predictors
    members = np.append(predictors, target)
    factor = np.linalg.cholesky(covariance_matrix[np.ix_(members, members)]).T
    weights = (nnls if is_nonnegative else np.linalg.lstsq)(factor[:, :-1], factor[:, -1])[0]
    return predictors[np.abs(weights) > max(1e-5, 0.5 * abs(factor[-1, -1]))]
