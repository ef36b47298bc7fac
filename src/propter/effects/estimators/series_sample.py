"""The input of the estimators for time series, and the terms that their equations are made of."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.data.time_index import TimeIndex
from propter.stats.bases import build_indicator_basis

ERROR = -1  # The `column` of a term that is a lag of the equation's error.

_KNOT_QUANTILES = (0.05, 0.275, 0.5, 0.725, 0.95)
_MIN_DISTINCT_VALUES = 8


class Term(NamedTuple):
    """A column at a lag: linearly, or as indicators if it is categorical; or, if `is_spline`, its nonlinear part."""

    column: int
    lag: int
    is_spline: bool = False


@dataclass(frozen=True, eq=False)
class SeriesSample:
    """Every array has one element, along its last axis, for each step of `time_index`.

    Attributes:
        values: one row for each column, as recorded. NaN is a missing value.
        fixed_effects, clusters: as in `Sample`.
        manipulated: for each column, the steps at which an intervention replaced its equation.
        current_values: in a short panel, `values` with Nickell's bias correction, which are read at lag 0.
        efficiency: that of the corrected estimator, relative to the uncorrected one.
    """

    values: Floats
    is_categorical: tuple[bool, ...]
    time_index: TimeIndex
    weights: Floats
    fixed_effects: tuple[Ints, ...] = ()
    clusters: tuple[Ints, ...] = ()
    manipulated: Bools | None = None
    is_short_panel: bool = False
    current_values: Floats | None = None
    efficiency: float = 1.0
    _observed: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)
    _knots: dict[int, Floats] = field(default_factory=dict, init=False, repr=False)
    _lagged_steps: dict[int, Ints] = field(default_factory=dict, init=False, repr=False)

    @property
    def step_count(self) -> int:
        return self.values.shape[1]

    def get_column(self, column: int, lag: int) -> Floats:
        values: Floats = (self.values if lag or self.current_values is None else self.current_values)[column]
        return values

    def get_observed_values(self, column: int) -> Floats:
        if column not in self._observed:
            self._observed[column] = self.values[column, ~np.isnan(self.values[column])]
        return self._observed[column]

    def get_scale(self, column: int) -> float:
        return float(self.get_observed_values(column).std()) or 1.0

    def get_knots(self, column: int) -> Floats:
        """Return the knots of the column's spline; none if it has too few distinct values."""
        if column not in self._knots:
            values = self.get_observed_values(column)
            knots = np.unique(np.quantile(values, _KNOT_QUANTILES))
            is_smooth = len(knots) > 2 and len(np.unique_values(values)) >= _MIN_DISTINCT_VALUES
            self._knots[column] = knots if is_smooth and not self.is_categorical[column] else np.empty(0)
        return self._knots[column]

    def evaluate_term(self, term: Term, values: Floats) -> Floats:
        """Return the term's features, of about unit scale and one in each row, at `values` of its column."""
        observed, scale = self.get_observed_values(term.column), self.get_scale(term.column)
        if self.is_categorical[term.column]:
            return np.where(np.isnan(values), np.nan, build_indicator_basis(values, np.unique(observed)[1:]))
        if not term.is_spline:
            return (values[None] - observed.mean()) / scale
        knots = self.get_knots(term.column)[:, None]  # A natural cubic spline, which is linear outside them.
        cubes = np.maximum(values - knots, 0) ** 3
        quotients = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1])
        return (quotients[:-1] - quotients[-1]) / np.ptp(knots) / scale

    def compute_mean_slope(self, term: Term, step: float | None = None) -> Floats:
        """Return the mean change of the term's features per unit, as its column rises by `step` or marginally."""
        values, step = self.get_observed_values(term.column), step or 1e-4 * self.get_scale(term.column)
        return (self.evaluate_term(term, values + step) - self.evaluate_term(term, values)).mean(axis=1) / step

    def shift_values(self, values: Floats, lag: int) -> Floats:
        """Return `values` as they were `lag` steps earlier in the same series, or NaN."""
        if lag not in self._lagged_steps:
            self._lagged_steps[lag] = self.time_index.find_lagged_steps(lag)
        return np.where(self._lagged_steps[lag] >= 0, values[..., self._lagged_steps[lag]], np.nan)

    def find_complete_steps(self, response: int, terms: Iterable[Term]) -> Bools:
        """Return the steps at which `response` follows its equation, and has all the values that `terms` need."""
        terms = {Term(response, 0), *terms}
        total = sum(self.shift_values(self.values[column], lag) for column, lag, _ in terms if column != ERROR)
        total = np.where(False if self.manipulated is None else self.manipulated[response], np.nan, total)
        return ~np.isnan(total + sum(self.shift_values(total, lag) for column, lag, _ in terms if column == ERROR))
