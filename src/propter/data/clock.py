"""Conversion between the times that a user writes and the numbers in `Roles.time`."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Any, Self

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.errors import InputError
from propter.data.table import Roles
from propter.io.times import is_date_column, parse_timestamps

_TICKS_PER_SECOND = np.array([1, 1e3, 1e6, 1e9])
_TYPICAL_UNIX_SECONDS = 1.5e9


@dataclass(frozen=True)
class Clock:
    """The scale of one time column.

    Attributes:
        zone: the time zone of its dates. A time that the user gives without a zone is in this one.
        ticks_per_second: for dates 1; for Unix times their resolution; None for any other numbers.
    """

    zone: tzinfo | None
    ticks_per_second: float | None
    day_first: bool | None

    @classmethod
    def from_column(cls, column: pd.Series, roles: Roles, day_first: bool | None) -> Self:
        assert roles.time is not None
        if roles.is_datetime:
            last_time = pd.to_datetime(str(column.iloc[roles.time.argmax()]), format="ISO8601", errors="coerce")
            return cls(getattr(column.dtype, "tz", None) or last_time.tzinfo, 1, day_first)
        is_unix = np.abs(roles.time.max() / _TICKS_PER_SECOND / _TYPICAL_UNIX_SECONDS - 1) < 0.7
        return cls(None, _TICKS_PER_SECOND[is_unix][0] if is_unix.any() else None, day_first)

    def parse_time(self, option: str, value: Any) -> float:
        number = float(pd.to_numeric(str(value), errors="coerce"))
        if np.isfinite(number) and (self.ticks_per_second is None or number > _TYPICAL_UNIX_SECONDS / 10):
            return number
        column = pd.Series([str(value)], name=option)
        if self.ticks_per_second is None and is_date_column(column):
            raise InputError(f"{option}={value!r} is a date, but the time column holds numbers. Give a number.")
        try:
            (seconds,) = parse_timestamps(column, self.day_first)
        except InputError as error:
            raise InputError(f"{option}={value!r} is not a time. Write it like '2026-03-01 14:00'.") from error
        if self.zone and pd.to_datetime(str(value), format="ISO8601", errors="coerce").tzinfo is None:
            seconds = pd.Timestamp(seconds, unit="s").tz_localize(self.zone, True, "shift_forward").timestamp()
        return float(seconds * (self.ticks_per_second or 1))

    def convert_times(self, times: Floats) -> pd.Index:
        """Return `times` as dates in the column's zone, if they are dates."""
        if self.ticks_per_second is None:
            return pd.Index(times)
        return pd.to_datetime(times / self.ticks_per_second, unit="s", utc=True).round("ms").tz_convert(self.zone)

    def format_time(self, time: float) -> str:
        (value,) = self.convert_times(np.array([time]))
        if self.ticks_per_second is None:
            return f"{value:.12g}"
        return str(value.tz_localize(None)).removesuffix(" 00:00:00")
