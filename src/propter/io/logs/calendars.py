"""The calendar of a log: its time zone, and its weekly business hours. Times are hours since 1970."""

import re
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.core.errors import InputError
from propter.io.times import parse_utc_offsets

_DAY_NAMES = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
_DAY, _TIME = f"(?:{'|'.join(_DAY_NAMES)})", r"(?:[01]?\d|2[0-3])(?::[0-5]\d)?|24(?::00)?"
_SHIFT = re.compile(rf"(?i)({_DAY})[a-z]*(?: ?- ?({_DAY})[a-z]*)?(?: +({_TIME}) ?- ?({_TIME}))?")
_MINUTES_PER_DAY, _HOURS_PER_WEEK = 1440, 168
_FIRST_MONDAY = 96  # 1970-01-05, in hours.
_MAX_SAMPLE_SIZE, _MAX_OPEN_HOURS = 5000, 18
_MAX_CLOSED_RATE = 0.15  # The event rate of a closed hour or day, as a fraction of the mean over all events.


class TimeZone(NamedTuple):
    """The UTC offset in hours, from each of the ascending UTC `times` onwards."""

    times: Floats
    offsets: Floats

    @classmethod
    def from_column(cls, column: pd.Series, utc_hours: Floats) -> Self:
        """Return each day's median offset in a sample of `column`, whose parsed times are `utc_hours`."""
        rows = np.flatnonzero(~np.isnan(utc_hours))
        rows = rows[:: len(rows) // _MAX_SAMPLE_SIZE + 1]
        by_day = pd.Series(parse_utc_offsets(column.iloc[rows])).groupby(utc_hours[rows] // 24 * 24).median().dropna()
        return cls(np.append(-np.inf, by_day.index[1:]), by_day.to_numpy() if len(by_day) else np.zeros(1))

    def get_offsets(self, hours: Floats | float) -> Floats:
        return self.offsets[np.searchsorted(self.times, hours, "right") - 1]

    def convert_to_utc(self, local_hours: Floats | float) -> Floats:
        return local_hours - self.get_offsets(local_hours - self.get_offsets(local_hours))


def count_business_hours(schedule: str, time_zone: TimeZone, hours: Floats) -> Floats:
    """Return the business hours from 1970 to each of the UTC `hours`."""
    elapsed = np.append(0, np.cumsum(_parse_schedule(schedule))) / 60
    weeks, hour_of_week = np.divmod(hours + time_zone.get_offsets(hours) - _FIRST_MONDAY, _HOURS_PER_WEEK)
    return weeks * elapsed[-1] + np.interp(hour_of_week, np.arange(len(elapsed)) / 60, elapsed)


def infer_schedule(time_zone: TimeZone, hours: Floats) -> str | None:
    """Return the days and the hours in which events occur, or None if they occur at all times of the week."""
    local_hours = (hours + time_zone.get_offsets(hours) - _FIRST_MONDAY).astype(np.int64)
    if np.ptp(local_hours) < 2 * _HOURS_PER_WEEK:
        return None
    opening, hour_count = _find_open_period(np.bincount(local_hours % 24, minlength=24))
    if not 1 < hour_count <= _MAX_OPEN_HOURS:  # Dates without a time of day, or a night that is merely quiet.
        opening, hour_count = 0, 24
    first_day, day_count = _find_open_period(np.bincount((local_hours - opening) // 24 % 7, minlength=7))
    if hour_count * day_count == _HOURS_PER_WEEK:
        return None
    days = "-".join(dict.fromkeys(_DAY_NAMES[day % 7] for day in (first_day, first_day + day_count - 1)))
    return days + f" {opening:02}:00-{(opening + hour_count - 1) % 24 + 1:02}:00" * (hour_count < 24)


def _find_open_period(counts: Floats) -> tuple[int, int]:
    """Return the start and the length of the shortest circular range that covers every busy bin of `counts`."""
    busy_bins = np.flatnonzero(counts > _MAX_CLOSED_RATE * np.average(counts, weights=counts))
    gaps = np.diff(busy_bins, prepend=busy_bins[-1] - len(counts))
    return int(busy_bins[gaps.argmax()]), int(len(counts) + 1 - gaps.max())


def _parse_schedule(schedule: str) -> Bools:
    """Return whether each minute of the week, from Monday 00:00, is in `schedule`. A shift may pass midnight."""
    is_open = np.zeros(7 * _MINUTES_PER_DAY, np.bool_)
    for text in schedule.replace("–", "-").split(","):
        if not (shift := _SHIFT.fullmatch(text.strip())):
            raise InputError(
                f"business_hours= must be 'auto', or such as 'Mon-Fri 09:00-17:00, Sat 09:00-12:00', not {schedule!r}."
            )
        first_day, last_day = (_DAY_NAMES.index(name.title()) for name in (shift[1], shift[2] or shift[1]))
        opening, closing = (_parse_minutes(time or "0") for time in (shift[3], shift[4]))
        minutes = opening + np.arange((closing - opening - 1) % _MINUTES_PER_DAY + 1)
        days = first_day + np.arange((last_day - first_day) % 7 + 1)
        is_open[(_MINUTES_PER_DAY * days[:, None] + minutes) % len(is_open)] = True
    return is_open


def _parse_minutes(time: str) -> int:
    hour, _, minute = time.partition(":")
    return 60 * int(hour) + int(minute or 0)
