"""Detection of integer columns whose values are category codes rather than points on an ordered scale."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
lazy from scipy.optimize import isotonic_regression
lazy from scipy.special import chdtri, ndtri

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.data.schema import Kind
from propter.data.table import Table
from propter.names.model import NameKind, predict_kinds
from propter.preprocessing.columns import MIN_ROWS_PER_LEVEL, Column
from propter.preprocessing.significance import ALPHA
from propter.preprocessing.view import SearchView
from propter.stats.autocorrelation import compute_lag_one_autocorrelation
from propter.stats.bases import build_indicator_basis
from propter.stats.row_order import subsample_rows

_MAX_ROWS = 5000
_MAX_COLUMNS = 200
_MAX_DEGREE = 6
_CLIP_LIMIT = 4
_MIN_UNORDERED_FRACTION = 0.2  # Of the variance between the levels.
_MIN_DESIGN_EFFECT = 3  # Rows may form clusters that no column shows.
_MAX_CELLS_PER_CLUSTER = 1.25  # Above 1, since two clusters can share a rounded value.
_LABEL_KINDS = {NameKind.IDENTIFIER, NameKind.CODE}


def retype_categorical_codes(
    view: SearchView, table: Table, declared_names: Collection[str], use_names: bool, diagnostics: list[Diagnostic]
) -> SearchView:
    """Retype as categories the integer columns that are named as codes, or are enumerations with an arbitrary order."""
    undeclared = {
        j: column
        for j, column in enumerate(view.columns)
        if column.name not in declared_names and not column.labels and _has_repeated_integers(column)
    }
    named = [j for j, column in undeclared.items() if use_names and predict_kinds(column.name) & _LABEL_KINDS]
    candidates = [j for j, column in undeclared.items() if j not in named and _is_enumeration(column)]
    if all(column.is_discrete for column in view.columns):
        # An all-discrete table follows one coding convention: if over a fifth of its ratings are codes, all are.
        tested = [j for j in candidates if j < _MAX_COLUMNS]
        nonlinear = (j for j, means in _iterate_level_means(view, tested) if means.is_nonlinear())
        unordered = candidates if next(islice(nonlinear, len(tested) // 5, None), None) is not None else []
    else:
        unordered = [
            j
            for j, means in _iterate_level_means(view, candidates)
            if means.is_unordered(_MIN_DESIGN_EFFECT)
            and means.is_unordered(_estimate_cluster_size(table, view.names[j]))
        ]
    for code, indices in (("codes_read_as_categories", named), ("integers_read_as_categories", unordered)):
        if indices:
            diagnostics.append(Diagnostic.create(code, sorted(view.names[j] for j in indices)))
            columns = (replace(c, kind=Kind.CATEGORY) if j in indices else c for j, c in enumerate(view.columns))
            view = replace(view, columns=tuple(columns))
    return view


def _has_repeated_integers(column: Column) -> bool:
    """Return whether the levels are integers with several rows each, and without the long tail of a count."""
    if not 2 < len(column.levels) <= column.profile.observed_count / MIN_ROWS_PER_LEVEL:
        return False
    levels = column.unstandardise(column.levels)
    is_event_count = column.kind == Kind.COUNT and column.profile.skewness > 1 and levels[0] < 1.5
    return np.allclose(levels, levels.round(), 0, 1e-6) and not is_event_count


def _is_enumeration(column: Column) -> bool:
    """Return whether the levels are 0, 1, 2, ... or 1, 2, 3, ..., with few unused."""
    levels = column.unstandardise(column.levels).round()
    return bool(levels[0] in (0, 1) and np.median(np.diff(levels)) == 1)


def _estimate_cluster_size(table: Table, name: str) -> float:
    """Return the mean size of the largest clusters of rows that are nested within the levels of the column `name`.

    A cluster is a declared group, or the rows that share a value of another column. Rows of one cluster may be
    perfectly correlated, so its size bounds the design effect.
    """
    step = -(-table.row_count // (10 * _MAX_ROWS))
    codes = pd.factorize(table.values[table.get_column_index(name), ::step], use_na_sentinel=False)[0]
    level_count, cluster_count = codes.max() + 1, len(codes)
    for values in (
        *(group.codes for group in (*table.roles.groups, *table.roles.clusters)),
        *table.values[:_MAX_COLUMNS],
    ):
        clusters, labels = pd.factorize(values[::step], use_na_sentinel=False)
        cell_count = len(pd.unique(clusters * level_count + codes))
        if _MAX_CELLS_PER_CLUSTER * level_count < cell_count <= _MAX_CELLS_PER_CLUSTER * len(labels):
            cluster_count = min(cluster_count, cell_count)
    return max(min(len(codes), _MAX_ROWS) / cluster_count, _MIN_DESIGN_EFFECT)


def _iterate_level_means(view: SearchView, candidates: list[int]) -> Iterator[tuple[int, _LevelMeans]]:
    if not candidates:
        return
    sample, columns = subsample_rows(view.values, _MAX_ROWS), view.columns[:_MAX_COLUMNS]
    responses = np.where(sample[:_MAX_COLUMNS] == sample[:_MAX_COLUMNS], sample[:_MAX_COLUMNS], 0).astype(np.float32)
    is_quantitative = [not column.is_discrete for column in columns]
    responses[is_quantitative] = responses[is_quantitative].clip(-_CLIP_LIMIT, _CLIP_LIMIT)
    is_usable = np.array([column.kind != Kind.CATEGORY or not any(is_quantitative) for column in columns])
    for j in candidates:
        response_mask = is_usable & (np.arange(len(responses)) != j)
        yield j, _LevelMeans(view.columns[j], view.columns[j].encode_levels(sample[j]), responses, response_mask)


class _LevelMeans:
    """A one-way analysis of variance of each response on the levels of `column`, with lack-of-fit tests.

    Sums of squares are in units of each response's variance.
    """

    def __init__(self, column: Column, codes: Ints, responses: Floats, response_mask: Bools) -> None:
        indicators = build_indicator_basis(codes, np.arange(len(column.levels)), np.float32)
        counts = indicators.sum(axis=1, dtype=np.float64)
        self._levels, self._counts = column.levels[counts > 0], counts[counts > 0]
        means = (indicators @ responses.T)[counts > 0][:, response_mask] / self._counts[:, None]
        self._means = means - self._counts @ means / counts.sum()
        self._between_squares = self._counts @ self._means**2
        # Every column may be tested against every other.
        self._critical_value = chdtri(len(self._counts) - 1, ALPHA / len(responses) ** 2)

    def is_nonlinear(self) -> bool:
        """Return whether the level means of some response are far from linear in the levels."""
        lack_of_fit = self._compute_lack_of_fit(self._levels, 1)
        tolerance = _MIN_UNORDERED_FRACTION * (self._between_squares - lack_of_fit)
        return bool((lack_of_fit > self._critical_value + tolerance).any())

    def is_unordered(self, design_effect: float) -> bool:
        """Return whether much of the between-level variance fits neither a polynomial nor a monotone function."""
        critical_value, level_count = design_effect * self._critical_value, len(self._counts)
        degree = min(max((level_count - 1) // 2, 1), _MAX_DEGREE)
        lack_of_fit = self._compute_lack_of_fit(np.linspace(-1, 1, level_count), degree)
        if not (lack_of_fit > critical_value).any():
            return False
        associated = np.flatnonzero(self._between_squares > critical_value)
        # If the order of the levels is arbitrary, the autocorrelation of their means has a variance of 1 / level_count.
        autocorrelations = compute_lag_one_autocorrelation(self._means.T[associated])
        if autocorrelations.max() > -ndtri(ALPHA) / np.sqrt(level_count):
            return False
        for k in associated:
            for is_increasing in (True, False):
                fitted = isotonic_regression(self._means[:, k], weights=self._counts, increasing=is_increasing).x
                lack_of_fit[k] = min(lack_of_fit[k], self._counts @ (self._means[:, k] - fitted) ** 2)
        return bool(
            lack_of_fit.max() > critical_value
            and lack_of_fit[associated].sum() > _MIN_UNORDERED_FRACTION * self._between_squares[associated].sum()
        )

    def _compute_lack_of_fit(self, positions: Floats, degree: int) -> Floats:
        """Return each response's between-level sum of squares that a polynomial in `positions` does not explain."""
        root_weights = np.sqrt(self._counts)[:, None]
        basis = np.linalg.qr(root_weights * np.vander(positions, degree + 1))[0]
        return self._between_squares - ((basis.T @ (root_weights * self._means)) ** 2).sum(axis=0)
