"""The shape of the dependence along an edge. A slope cannot describe a categorical or a non-monotonic link."""

from enum import StrEnum
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.data.schema import Kind
from propter.discovery.record import Discovery
from propter.graph.edges import Edge
from propter.preprocessing.columns import Column
from propter.preprocessing.view import SearchView
from propter.stats.bases import build_indicator_basis

_BIN_COUNT = 6
_MAX_ROWS = 4000
_MAX_COVARIATES = 20
_SLOPE_CRITICAL_VALUE = 2.0
_CONTRAST_CRITICAL_VALUE = 3.5  # Higher, since every pair of bins is compared.
_MIN_REVERSAL_RATIO = 0.2  # The smaller of a curve's rise and fall, divided by the larger.


class TrendShape(StrEnum):
    INCREASING = "rises"
    DECREASING = "falls"
    PEAK = "rises, then falls"
    TROUGH = "falls, then rises"
    BY_LEVEL = "differs by level"
    UNCLEAR = "no clear sign"
    CONFOUNDED = "a hidden cause"


class EdgeTrend(NamedTuple):
    """For a categorical source, the levels are those at which the target's mean differs most."""

    shape: TrendShape
    highest_level: str = ""
    lowest_level: str = ""

    @property
    def sign(self) -> int:
        return {TrendShape.INCREASING: 1, TrendShape.DECREASING: -1}.get(self.shape, 0)


type EdgeTrends = dict[Edge, EdgeTrend]


def estimate_edge_trends(result: Discovery, edges: list[Edge]) -> EdgeTrends | None:
    """Return the trend of each edge, or None if the data is unavailable."""
    try:
        result.source.data  # noqa: B018
    except InputError:
        return None
    return {edge: estimate_edge_trend(result, edge) for edge in edges}


def estimate_edge_trend(result: Discovery, edge: Edge) -> EdgeTrend:
    """Classify the trend by regression on bins of the source, adjusted for the target's other parents."""
    with_data, weight = result.with_data, result.weights[result.edge_indices[edge]]
    if edge.kind == "bidirected":
        return EdgeTrend(TrendShape.CONFOUNDED)
    if not (with_data.is_observed(edge.source) and with_data.is_observed(edge.target)):
        return EdgeTrend(TrendShape.UNCLEAR)
    table, a, b = with_data.table, with_data.get_index(edge.source), with_data.get_index(edge.target)
    linear_trend = EdgeTrend(
        TrendShape.INCREASING if weight > 0 else TrendShape.DECREASING if weight < 0 else TrendShape.UNCLEAR
    )
    # Regression is biased inside a cycle, whereas the method's own linear model is not.
    if table.summary or result.models is not None or edge[:2] in result.implied.required:
        return linear_trend
    if table.columns[b].kind == Kind.CATEGORY:
        return EdgeTrend(TrendShape.BY_LEVEL)
    other_parents = [j for j in with_data.layers.find_parents(b) if j != a]
    x, y, covariates = _build_regression_data(table, a, b, other_parents[:_MAX_COVARIATES])
    if len(y) < covariates.shape[1] + 2 * _BIN_COUNT:
        return EdgeTrend(TrendShape.UNCLEAR)
    source = table.columns[a]
    bins, codes = np.unique(_assign_bins(source, x), return_inverse=True)
    contrasts, standard_errors = _estimate_contrasts(np.eye(len(bins))[codes], covariates, y)
    if source.kind == Kind.CATEGORY:
        if not (np.abs(contrasts) > _CONTRAST_CRITICAL_VALUE * standard_errors).any():
            return EdgeTrend(TrendShape.BY_LEVEL)
        lowest, highest = np.unravel_index(np.argmax(contrasts / standard_errors), contrasts.shape)
        names = source.format_levels()
        return EdgeTrend(TrendShape.BY_LEVEL, names[bins[highest]], names[bins[lowest]])
    if shape := detect_turning_point(contrasts, standard_errors):
        return EdgeTrend(shape)
    slope, standard_error = _estimate_contrasts(
        np.column_stack([np.zeros(len(x)), x]), np.column_stack([covariates, np.ones(len(x))]), y
    )
    is_significant = linear_trend.sign * slope[0, 1] > _SLOPE_CRITICAL_VALUE * standard_error[0, 1]
    return linear_trend if is_significant else EdgeTrend(TrendShape.UNCLEAR)


def _build_regression_data(
    table: SearchView, a: int, b: int, other_parents: list[int]
) -> tuple[Floats, Floats, Floats]:
    """Return the source, the target and the covariate features. A missing covariate is imputed by its mean."""
    rows = np.flatnonzero(~np.isnan(table.values[a] + table.values[b]))
    rows = rows[:: -(-len(rows) // _MAX_ROWS) or 1]
    covariates = [np.empty((len(rows), 0))]
    for j in other_parents:
        column, values = table.columns[j], table.values[j, rows]
        if column.kind == Kind.CATEGORY:
            covariates.append(build_indicator_basis(column.encode_levels(values), np.arange(1, len(column.levels))).T)
        else:  # Nonlinear terms, so that another parent's curvature is not attributed to the source.
            covariates.append(np.column_stack([values, np.abs(values), np.tanh(values)]))
    return table.values[a, rows], table.values[b, rows], np.nan_to_num(np.hstack(covariates))


def _assign_bins(column: Column, values: Floats) -> Ints:
    if column.is_discrete:
        return column.encode_levels(values)
    return np.searchsorted(np.quantile(values, np.arange(1, _BIN_COUNT) / _BIN_COUNT), values)


def _estimate_contrasts(features: Floats, covariates: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the matrix of OLS coefficient j minus coefficient i of `features`, and its standard errors."""
    design, feature_count = np.hstack([features, covariates]), features.shape[1]
    inverse = np.linalg.pinv(design.T @ design, hermitian=True)
    coefficients = inverse @ (design.T @ y)
    residual_variance = np.sum((y - design @ coefficients) ** 2) / max(len(y) - design.shape[1], 1)
    estimates, diagonal = coefficients[:feature_count], np.diag(inverse)[:feature_count]
    variances = residual_variance * (diagonal + diagonal[:, None] - 2 * inverse[:feature_count, :feature_count])
    return estimates - estimates[:, None], np.sqrt(np.maximum(variances, 1e-18))


def detect_turning_point(contrasts: Floats, standard_errors: Floats) -> TrendShape | None:
    """Return PEAK or TROUGH if a curve both rises and falls. `contrasts[i, j]` is its value at j minus that at i."""
    significant = np.triu(np.where(np.abs(contrasts) > _CONTRAST_CRITICAL_VALUE * standard_errors, contrasts, 0))
    rise, fall = significant.max(), -significant.min()
    if min(rise, fall) <= _MIN_REVERSAL_RATIO * max(rise, fall):
        return None
    return TrendShape.PEAK if significant.argmax() < significant.argmin() else TrendShape.TROUGH
