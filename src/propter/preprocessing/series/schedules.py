"""Detection of columns that are functions of time: steps, such as a law, and calendar columns, such as the weekday."""

import numpy as np

from propter.core.arrays import Floats, Ints

_MAX_CHANGES, _MIN_STEPS_PER_CHANGE = 8, 40
_MAX_PERIOD, _MIN_CYCLES = 168, 3  # A week of hours.
_LONG_PERIODS = (288, 336, 672, 1440, 2016)  # Days and weeks of 1, 5, 15 or 30 minutes.
_HOLIDAY_PERIODS = (7, 168, 336, 672)  # Weeks.
_MAX_EXCEPTION_FRACTION = 0.2  # Of the rarer level's steps.


def find_changes(values: Floats) -> Ints:
    """Return the indices at which `values` differs from its previous observed value."""
    observed = np.flatnonzero(~np.isnan(values))
    return observed[1:][np.diff(values[observed]) != 0]


def is_step(values: Floats) -> bool:
    return 0 < len(find_changes(values)) <= min(max(len(values) // _MIN_STEPS_PER_CHANGE, 1), _MAX_CHANGES)


def find_cycle(values: Floats, times: Ints) -> Floats | None:
    """Return a calendar column's value at each `times % period`, or None if it is constant or does not repeat.

    A binary column may have exceptions, as a working day has holidays.
    """
    times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    if not len(values) or not np.ptp(values):
        return None
    periods = np.array([*range(2, _MAX_PERIOD + 1), *_LONG_PERIODS])
    # The two values around the first change must recur, which rules out nearly every period at once.
    for index in int(np.argmax(values != values[0])) - np.arange(2):
        later = np.minimum(np.searchsorted(times, times[index] + periods), len(times) - 1)
        periods = periods[(times[later] != times[index] + periods) | (values[later] == values[index])]
    for period in periods[periods <= len(values) / _MIN_CYCLES].tolist():
        cycle = np.full(period, values[0])
        cycle[times % period] = values
        if np.array_equal(cycle[times % period], values):
            return cycle
    is_high = values == values.max()
    for period in _HOLIDAY_PERIODS if (is_high | (values == values.min())).all() else ():
        is_usually_high = np.bincount(times % period, is_high - 0.5, period) > 0
        max_exceptions = _MAX_EXCEPTION_FRACTION * min(is_high.sum(), (~is_high).sum())
        if (
            len(values) >= 2 * _MIN_CYCLES * period
            and np.sum(is_usually_high[times % period] != is_high) <= max_exceptions
        ):
            return np.where(is_usually_high, values.max(), values.min())
    return None


def is_schedule(values: Floats, times: Ints) -> bool:
    return is_step(values) or find_cycle(values, times) is not None
