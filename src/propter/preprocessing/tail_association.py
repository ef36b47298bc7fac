"""A test of whether a rare event in one column, such as an outlier, is associated with other columns."""

import math
from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.data.schema import Kind
from propter.preprocessing.columns import Column
from propter.preprocessing.significance import ALPHA
from propter.stats.row_order import subsample_rows

_BACKGROUND_ROWS = 4000
_MAX_TESTED_ROWS = 400  # Enough to detect any contrast that matters.
_TAIL_FRACTIONS = (0.0, 0.002, 0.01, 0.05, 0.2, 0.5)
_COLUMN, _LOW, _HIGH = range(3)  # The fields of an event: a column's value lies in a closed interval.


class TailAssociationTest:
    """Reduces each column to binary events, its levels or its tails, whose counts are binomial for any distribution."""

    def __init__(self, columns: Sequence[Column], values: Floats) -> None:
        self._values = values
        background = subsample_rows(values, _BACKGROUND_ROWS).astype(np.float32, order="C")
        background.sort()
        ordered_indices = np.flatnonzero([column.kind != Kind.CATEGORY for column in columns])
        tails = np.empty((2 * len(_TAIL_FRACTIONS) * len(ordered_indices), 3), np.float32)
        tails = tails[: _list_tail_events(background, ordered_indices, tails)]
        levels = [(j, level, level) for j, c in enumerate(columns) if c.kind == Kind.CATEGORY for level in c.levels]
        self._events = np.concatenate([tails, np.array(levels, np.float32).reshape(-1, 3)])
        self._base_rates = np.empty(len(self._events))
        _estimate_base_rates(background, self._events, self._base_rates)

    def compute_contrast(self, column: int, rows: Ints) -> float:
        """Return the largest significant excess of an event's rate in `rows` over its base rate, or 0 if there is none.

        The events of `column` itself are ignored.
        """
        sample = subsample_rows(self._values[:, rows], _MAX_TESTED_ROWS).astype(np.float32, order="C")
        return _find_max_contrast(sample, self._events, self._base_rates, column)


@kernel
def _list_tail_events(sorted_values: Floats, indices: Ints, events: Floats) -> int:
    """Write the distinct lower and upper tails of the columns `indices` to `events`, and return their count."""
    count = 0
    for j in indices:
        observed_count = max(_count_between(sorted_values[j], -np.inf, np.inf), 1)
        for is_lower in (True, False):
            previous_cutoff = np.nan
            for fraction in _TAIL_FRACTIONS:
                rank = int(fraction * observed_count)
                cutoff = sorted_values[j, rank if is_lower else observed_count - 1 - rank]
                if cutoff != previous_cutoff:
                    events[count, _COLUMN] = j
                    events[count, _LOW], events[count, _HIGH] = (-np.inf, cutoff) if is_lower else (cutoff, np.inf)
                    count, previous_cutoff = count + 1, cutoff
    return count


@kernel
def _estimate_base_rates(background: Floats, events: Floats, base_rates: Floats) -> None:
    for k in range(len(events)):
        event_count, observed_count = _count_event(background, events[k])
        base_rates[k] = (event_count + 0.5) / (observed_count + 1)


@kernel
def _find_max_contrast(sample: Floats, events: Floats, base_rates: Floats, column: int) -> float:
    max_contrast = 0.0
    for k in range(len(events)):
        event_count, observed_count = _count_event(sample, events[k])
        rate = event_count / max(observed_count, 1)
        if events[k, _COLUMN] != column and rate - base_rates[k] > max_contrast:
            # By the Chernoff bound, the p-value is at most exp(-observed_count * divergence).
            divergence = _compute_kl_term(rate, base_rates[k]) + _compute_kl_term(1 - rate, 1 - base_rates[k])
            if observed_count * divergence > math.log(len(events) / ALPHA):
                max_contrast = rate - base_rates[k]
    return max_contrast


@subroutine
def _count_event(sample: Floats, event: Floats) -> tuple[int, int]:
    """Return the number of rows in which `event` occurs, and the number in which its column is observed."""
    values, infinity = sample[int(event[_COLUMN])], np.float32(np.inf)
    return _count_between(values, event[_LOW], event[_HIGH]), _count_between(values, -infinity, infinity)


@subroutine
def _count_between(values: Floats, low: float | np.floating, high: float | np.floating) -> int:
    count = 0
    for i in range(len(values)):
        count += (low <= values[i]) & (values[i] <= high)
    return count


@subroutine
def _compute_kl_term(rate: float, base_rate: float) -> float:
    """Return one outcome's term of the Kullback-Leibler divergence."""
    return rate * math.log(max(rate, 1e-12) / base_rate)
