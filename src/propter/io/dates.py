"""Parsing of calendar dates and periods. An ambiguous order of day, month and year is an error."""

import re
from collections.abc import Callable, Sequence
from datetime import date

import numpy as np

from propter.core.arrays import Floats
from propter.core.errors import InputError

_MONTH_NAMES = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s+")
_MONTH, _DAY, _YEAR = r"(?P<month>[a-z]{3,9})\.?", r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>[12]\d{3})"
_DAY_PATTERNS = [
    rf"{_YEAR}([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
    rf"{_YEAR}年(?P<month>\d\d?)月(?P<day>\d\d?)日",
    rf"{_DAY}[-/ ]?{_MONTH}[-/ ,]*(?P<year>\d\d|\d{{4}})",
    rf"{_MONTH}[-/ ]{_DAY}[-/ ,]+(?P<year>\d\d|\d{{4}})",
    rf"{_YEAR}[-/ ]{_MONTH}[-/ ]{_DAY}",
]
_PERIOD_PATTERNS = [
    rf"{_YEAR}[-/m](?P<month>\d\d?)",
    rf"(?P<month>\d\d?)[-/]{_YEAR}",
    rf"{_MONTH}[-/ ,]*{_YEAR}",
    rf"{_MONTH}-(?P<year>\d\d)",
    rf"{_YEAR}[-/ ]{_MONTH}",
    rf"{_YEAR}[-/ ]?q(?P<quarter>[1-4])",
    rf"q(?P<quarter>[1-4])[-/ ]?{_YEAR}",
    rf"{_YEAR}-?w(?P<week>\d\d)",
]
_DIGITS_PATTERN = rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)"
_AMBIGUOUS_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d\d|\d{4})", re.ASCII)
# The indices of the year, month and day fields.
_DAY_FIRST, _MONTH_FIRST, _YEAR_FIRST = (2, 1, 0), (2, 0, 1), (0, 1, 2)
_FIRST_FIELD = {_DAY_FIRST: "day", _MONTH_FIRST: "month", _YEAR_FIRST: "year"}
_DAYS_PER_MONTH = 30
_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def is_date(cell: str) -> bool:
    """Return whether `cell` denotes a day."""
    text = _normalize_date(cell)
    return bool(_AMBIGUOUS_DATE.fullmatch(text)) or not np.isnan(_parse_by_patterns(text, _DAY_PATTERNS))


def is_period(cell: str) -> bool:
    """Return whether `cell` denotes a week, a month or a quarter."""
    return not np.isnan(_parse_by_patterns(_normalize_date(cell), _PERIOD_PATTERNS))


def parse_dates(cells: Sequence[str], day_first: bool | None, describe_cell: Callable[[int], str]) -> Floats:
    """Return days since 1970, with NaN for a cell that is not a date. A period gives its first day.

    `describe_cell` returns the start of an error message about the cell at an index.
    """
    texts = [_normalize_date(cell) for cell in cells]
    ambiguous = {i: match.group(1, 3, 4) for i, text in enumerate(texts) if (match := _AMBIGUOUS_DATE.fullmatch(text))}
    patterns = [*_DAY_PATTERNS, *_PERIOD_PATTERNS, _DIGITS_PATTERN]
    days = np.array([np.nan if i in ambiguous else _parse_by_patterns(text, patterns) for i, text in enumerate(texts)])
    if ambiguous:
        indices = list(ambiguous)
        days[indices] = _parse_ambiguous_dates(list(ambiguous.values()), day_first, lambda i: describe_cell(indices[i]))
    return days


def _normalize_date(cell: str) -> str:
    return _WEEKDAY.sub("", " ".join(cell.lower().split()))


def _parse_by_patterns(text: str, patterns: list[str]) -> float:
    match = next(filter(None, (re.fullmatch(pattern, text, re.ASCII) for pattern in patterns)), None)
    if not match:
        return np.nan
    fields = match.groupdict()
    if "week" in fields:
        january_fourth = _to_epoch_days(fields["year"], "1", "4")  # ISO week 1 contains 4 January.
        first_monday, week = january_fourth - (january_fourth + 3) % 7, int(fields["week"])
        return first_monday + 7 * (week - 1) if 0 < week < 54 else np.nan
    month = str(3 * int(fields["quarter"]) - 2) if "quarter" in fields else fields["month"]
    if month.isalpha():
        month = next((str(i) for i, name in enumerate(_MONTH_NAMES, 1) if name.startswith(month)), "0")
    return _to_epoch_days(fields["year"], month, fields.get("day", "1"))


def _to_epoch_days(year: str, month: str, day: str) -> float:
    century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000  # The POSIX convention.
    try:
        return date(century + int(year), int(month), int(day)).toordinal() - _EPOCH_ORDINAL if len(year) > 1 else np.nan
    except ValueError:
        return np.nan


def _parse_ambiguous_dates(
    dates: list[tuple[str, ...]], day_first: bool | None, describe_cell: Callable[[int], str]
) -> Floats:
    """Parse dates such as 01/02/03 in the only field order under which all of them are valid."""
    orders = {None: list(_FIRST_FIELD), True: [_DAY_FIRST], False: [_MONTH_FIRST, _YEAR_FIRST]}[day_first]
    days_by_order = {
        order: np.array([_to_epoch_days(*(fields[i] for i in order)) for fields in dates]) for order in orders
    }
    valid_orders = [order for order in orders if not np.isnan(days_by_order[order]).any()]
    if not valid_orders:
        best_days = min(days_by_order.values(), key=lambda days: np.isnan(days).sum())
        invalid_index = int(np.isnan(best_days).argmax())
        raise InputError(
            f"{describe_cell(invalid_index)} is not a date, or has its day and month in the other order from the rest."
        )
    # A field that takes every day of a month, and no greater value, is the day and not the year.
    distinct_day_counts = {order: len({int(fields[order[2]]) for fields in dates}) for order in valid_orders}
    valid_orders = [order for order in valid_orders if distinct_day_counts[order] >= _DAYS_PER_MONTH] or valid_orders
    is_ambiguous = np.any([days_by_order[order] != days_by_order[valid_orders[0]] for order in valid_orders], axis=0)
    if day_first is None and is_ambiguous.any():
        first_fields = " or the ".join(_FIRST_FIELD[order] for order in valid_orders)
        hint = "Specify which with day_first=True or day_first=False"
        if _MONTH_FIRST in valid_orders and _YEAR_FIRST in valid_orders:
            hint += ", or if it is the year, write it with four digits"
        raise InputError(f"{describe_cell(int(is_ambiguous.argmax()))} could start with the {first_fields}. {hint}.")
    return days_by_order[valid_orders[0]]
