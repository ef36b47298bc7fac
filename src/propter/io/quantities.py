"""Quantities that are written with a unit, such as 12.5 kg, or as a duration, such as 0:05:32."""

import re
from collections.abc import Iterable

import numpy as np

_AMOUNT = r"[-+−]?\d(?:[\d.,'’ ]*\d)?"
_UNIT_SUFFIX = re.compile(rf"(?P<amount>{_AMOUNT})\s?(?P<unit>(?:[^\W\d_]|[°/])(?:[^\W\d_]|[°/²³]|(?<=m)[23]$)*)")
# Letters before an integer make an identifier, such as INC 1042, so a currency needs a symbol or two decimals.
_UNIT_PREFIX = re.compile(rf"(?P<unit>[A-Z]{{1,3}}\$|[A-Z]{{3}}(?=\s?{_AMOUNT}[.,]\d\d$))\s?(?P<amount>{_AMOUNT})")
_DURATION = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d))?(\.\d+)?", re.ASCII)
_HOURS_PER_DAY = 24
_MIN_MEDIAN_HOUR_OF_DAY = 6  # Cells whose median hour is earlier are durations, not times of day.


def strip_common_unit(cells: Iterable[str]) -> list[str] | None:
    """Return the amounts without their unit, or None unless every cell has the same unit."""
    amounts, units = [], set()
    for cell in cells:
        if not (match := _UNIT_SUFFIX.fullmatch(cell) or _UNIT_PREFIX.fullmatch(cell)):
            return None
        amounts.append(match["amount"])
        units.add(match["unit"])
    return amounts if len(units) == 1 else None


def parse_durations(cells: Iterable[str], force: bool) -> list[float] | None:
    """Return durations in seconds, or for cells such as 5:32 in the unit of the second field.

    Return None if a cell is not a duration, if the formats are mixed or, without `force`, if the cells could be
    times of day.
    """
    durations, leading_fields, formats = [], [], set()
    for cell in cells:
        if not (match := _DURATION.fullmatch(cell)):
            return None
        days, first, second, third, fraction = match.groups()
        leading_fields.append(_HOURS_PER_DAY * float(days or 0) + float(first))
        duration = 60 * leading_fields[-1] + int(second)
        durations.append((duration if third is None else 60 * duration + int(third)) + float(fraction or 0))
        formats.add(third is None)
    if len(formats) != 1:
        return None
    if force or max(leading_fields) > _HOURS_PER_DAY or np.median(leading_fields) < _MIN_MEDIAN_HOUR_OF_DAY:
        return durations
    return None
