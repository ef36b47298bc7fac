"""A panel with an absorbing treatment, as matrices with one row for each period and one column for each unit."""

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.features import is_binary
from propter.effects.estimators.sample import Sample
from propter.stats.fixed_effects import is_constant_within

_MAX_CELLS_PER_ROW = 50  # Bounds the memory of the matrices.


def is_absorbing(treatment: Floats, units: Ints, periods: Ints) -> bool:
    """Return whether `treatment` is 0 or 1, switches on in some unit, and then stays on in all rows of that unit."""
    last_untreated, first_treated = _find_switch_periods(treatment, units, periods)
    never_switches_off = bool((last_untreated < first_treated).all())
    return is_binary(treatment) and never_switches_off and count_treated_units(treatment, units, periods) > 0


def count_treated_units(treatment: Floats, units: Ints, periods: Ints) -> int:
    """Return the number of units that are observed both untreated and treated."""
    return int(np.isfinite(_find_switch_periods(treatment, units, periods)).all(axis=0).sum())


def _find_switch_periods(treatment: Floats, units: Ints, periods: Ints) -> tuple[Floats, Floats]:
    """Return each unit's last untreated period, or -inf, and its first treated period, or inf."""
    last_untreated, first_treated = np.full(units.max() + 1, -np.inf), np.full(units.max() + 1, np.inf)
    np.maximum.at(last_untreated, units[treatment == 0], periods[treatment == 0].astype(float))
    np.minimum.at(first_treated, units[treatment == 1], periods[treatment == 1].astype(float))
    return last_untreated, first_treated


class Panel:
    """A `Sample` by period and unit. The rows of one (period, unit) cell are averaged.

    Attributes:
        periods: the distinct periods, ascending.
        row_units: the index of each row's unit.
        is_observed: the cells that have a row.
        outcome: the mean outcome of each cell, and 0 in unobserved cells.
        unit_weights: the mean, over a unit's observed cells, of a cell's total sample weight.
        base_periods: each unit's last untreated period, or -inf.
        adoption_periods: each unit's first treated period, or inf.
        is_adopter: the units that are observed both untreated and treated.
        unit_clusters: codes by unit, for each clustering of the sample in which the units are nested.
    """

    def __init__(self, sample: Sample, units: Ints, periods: Ints) -> None:
        if not is_absorbing(sample.treatment, units, periods):
            raise NotEstimableError("difference in differences needs a binary treatment that switches on and stays on")
        _, first_rows, self.row_units = np.unique(units, return_index=True, return_inverse=True)
        self.periods, row_periods = np.unique_inverse(periods)
        self._shape = len(self.periods), len(first_rows)
        if self._shape[0] * self._shape[1] > _MAX_CELLS_PER_ROW * sample.row_count:
            raise NotEstimableError(
                f"the units share too few periods: {sample.row_count:,} rows cover {self._shape[1]:,} units and "
                f"{self._shape[0]:,} periods"
            )
        self._cells, self._row_weights = row_periods * self._shape[1] + self.row_units, sample.weights
        self._cell_weights = self._sum_cells(sample.weights)
        self.is_observed: Bools = self._cell_weights > 0
        self.outcome = self.average_cells(sample.outcome)
        self.unit_weights = self._cell_weights.sum(axis=0) / self.is_observed.sum(axis=0)
        self.base_periods, self.adoption_periods = _find_switch_periods(sample.treatment, self.row_units, periods)
        self.is_adopter = np.isfinite(self.base_periods) & np.isfinite(self.adoption_periods)
        self.unit_clusters = tuple(
            codes[first_rows] for codes in sample.clusters if is_constant_within(codes, self.row_units)
        )

    def average_cells(self, row_values: Floats) -> Floats:
        """Return the weighted mean of `row_values` in each cell, and 0 in unobserved cells."""
        return self._sum_cells(self._row_weights * row_values) / np.where(self.is_observed, self._cell_weights, 1)

    def spread_over_rows(self, unit_values: Floats) -> Floats:
        """Divide each unit's value equally among its rows."""
        return (unit_values / np.bincount(self.row_units))[self.row_units]

    def _sum_cells(self, row_values: Floats) -> Floats:
        return np.bincount(self._cells, row_values, self._shape[0] * self._shape[1]).reshape(self._shape)
