"""Parsing of timestamp columns. A long column has few distinct dates and times of day, so each is parsed once."""

import re
from collections import Counter
from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from propter.core.arrays import Bools, Floats
from propter.core.errors import InputError
from propter.io.columns import LOW_CARDINALITY, describe_row, factorize_column, get_first_values
from propter.io.dates import is_date, is_period, parse_dates
from propter.io.missing_tokens import is_missing_token

_ISO_8601 = re.compile(r"(\d{4}-\d\d-\d\d([T ]\d\d[\d:.]*)?|\d{8}T\d{4}[\d.]*)\s?(Z|[-+][\d:]+)?$")
# These two patterns must be valid in both RE2 (Arrow) and Python. The first captures the start of a time of day.
_TIME_OF_DAY_START = (
    r"(?i)(?:^|,? +(?:at +|- +)?|T)(\d\d?(?::\d\d| ?[ap]\.?m))"  # 15:00 or 3 pm
    r"|(?:,? +|T)(\d\d?\.\d\d(?:$|[ .]\D|\.\d\d(?:$|\D)))"  # 15.00, which alone would be a number
    r"|:(\d\d:\d\d:\d\d)"  # 15Jan2024:15:00:00
)
_TIME_OF_DAY = (
    r"(?i)^(?P<hour>\d\d?)(?:[:.](?P<minute>[0-5]\d)(?:[:.](?P<second>[0-6]\d)(?:[.,:](?P<fraction>\d+))?)?)?"
    r" *(?:(?P<meridiem>[ap])\.?m\.?)? *(?P<zone>(?:[a-z]{0,5}|[a-z]+/[a-z_/]+) ?(?:[-+]\d\d?(?::?\d\d)?)?)$"
)
_FORMAT_REWRITES = [
    (re.compile(r"^\[(.*)\]$"), r"\1"),  # A web server's brackets
    (re.compile(r"( \d\d:\d\d:\d\d(?: \S+)?)( \d{4})$"), r"\2\1"),  # Unix's Mon Jan 15 10:00:00 UTC 2024
    # Java, JavaScript and Go name the zone after its offset.
    (re.compile(r"(?i)(:\d\d[\d.]* ?(?:GMT)?(?:Z|[-+]\d\d:?\d\d))(?:\[.*\]| \(.*\)| [a-z]{3,5})$"), r"\1"),
]
_UTC_OFFSET_HOURS = {
    "": 0,
    "Z": 0,
    "UTC": 0,
    "GMT": 0,
    "WET": 0,
    "WEST": 1,
    "BST": 1,
    "CET": 1,
    "CEST": 2,
    "EET": 2,
    "EEST": 3,
    "EDT": -4,
    "EST": -5,
    "CDT": -5,
    "CST": -6,
    "MDT": -6,
    "MST": -7,
    "PDT": -7,
    "PST": -8,
}
_DIGIT_FORMATS = {4: "%Y", 6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SERIAL_DATE_RANGE, _SERIAL_DATE_OF_EPOCH = (20_000, 80_000), 25_569
_UNIX_SECONDS_RANGE = (1e8, 1e10)
# The epochs of .NET, SQL Server, spreadsheets and Unix. A pending event is often dated 2099 or 9999.
_EPOCH_DAYS = np.array(["0001-01-01", "1753-01-01", "1899-12-30", "1900-01-01", "1970-01-01"], "M8[D]").astype(int)
_FAR_FUTURE_DAY, _DAYS_PER_DECADE = np.datetime64("2099-01-01").astype(int), 3652
_SAMPLE_CELL_COUNT, _SECONDS_PER_DAY = 200, 86_400


def is_date_column(column: pd.Series) -> bool:
    """Return whether most cells are dates or timestamps, or are periods with too many levels for a category."""
    if pd.api.types.is_datetime64_any_dtype(column) or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if isinstance(column.dtype, pd.CategoricalDtype) and not re.search(r"\d", str(column.dtype.categories.tolist())):
        return False
    cells = _sample_cells(column)
    return _is_majority(cells, _has_date_prefix) or (
        _is_majority(cells, is_period) and column.nunique() > LOW_CARDINALITY
    )


def is_digit_date_column(column: pd.Series) -> bool:
    """Return whether every cell is a date such as 202401 or 20240115, which as numbers would be unevenly spaced."""
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    seconds = _parse_digit_dates(numbers) if (numbers >= 1e5).all() else None
    return seconds is not None and not np.isnan(seconds).any()


def is_time_of_day_column(column: pd.Series) -> bool:
    """Return whether most cells are times without a date, such as 15:00 or 3:00 pm."""
    return _is_majority(
        _sample_cells(column), lambda cell: bool(re.match(_TIME_OF_DAY_START, cell) and re.match(_TIME_OF_DAY, cell))
    )


def _has_date_prefix(cell: str) -> bool:
    return bool(_ISO_8601.match(cell)) or is_date(re.split(_TIME_OF_DAY_START, _normalize_format(cell))[0])


def _sample_cells(column: pd.Series) -> list[tuple[str, int]]:
    """Return the distinct values among the first non-missing cells, each with its count."""
    counts = Counter(map(str, get_first_values(column, _SAMPLE_CELL_COUNT)))
    return [(" ".join(cell.split()), count) for cell, count in counts.items() if not is_missing_token(cell)]


def _is_majority(cells: list[tuple[str, int]], predicate: Callable[[str], bool]) -> bool:
    return sum(count for cell, count in cells if predicate(cell)) > sum(count for _, count in cells) / 2


def parse_timestamps(column: pd.Series, day_first: bool | None) -> Floats:
    """Return seconds since 1970, with NaN for missing values. A time without a zone is read as UTC.

    A time of day alone counts from midnight. Numbers may be years, digits such as 20240115, spreadsheet serial
    dates, or Unix times in seconds, milliseconds, microseconds or nanoseconds.
    """
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.start_time
    if pd.api.types.is_datetime64_any_dtype(column):
        return _to_epoch_seconds(column)
    if _is_majority(_sample_cells(column), lambda cell: bool(re.fullmatch(r"\d+(\.\d*)?(e\+?\d+)?", cell))):
        seconds = _parse_numeric_times(pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan))
    else:
        seconds = _parse_text_times(column.astype("string[pyarrow]").str.strip(), day_first)
    unparsed_rows = np.flatnonzero(np.isnan(seconds))
    codes, cells = factorize_column(column.iloc[unparsed_rows])
    for code, cell in enumerate(cells):
        if not is_missing_token(str(cell)):
            raise InputError(f"{_describe_cell(column, unparsed_rows[np.argmax(codes == code)])} is not a time.")
    return seconds


def parse_utc_offsets(column: pd.Series) -> Floats:
    """Return the UTC offset in hours that each timestamp states, or NaN for none. It is slow on long columns."""
    cells = (re.split(_TIME_OF_DAY_START, _normalize_format(str(cell).strip()), maxsplit=1)[1:] for cell in column)
    times_of_day = (re.match(_TIME_OF_DAY, "".join(filter(None, parts))) for parts in cells)
    return np.array(
        [_parse_utc_offset(time["zone"], True) if time and time["zone"] else np.nan for time in times_of_day]
    )


def find_placeholder_times(seconds: Floats) -> Bools:
    """Return a mask of the sentinel times, such as 1900-01-01, that lie over a decade from all the others."""
    days = seconds / _SECONDS_PER_DAY
    # A time zone may move an epoch to the day before.
    is_candidate = np.isin(np.floor(days), [_EPOCH_DAYS, _EPOCH_DAYS - 1]) | (days >= _FAR_FUTURE_DAY)
    regular_days = days[~is_candidate & ~np.isnan(days)]
    if not len(regular_days):
        return np.zeros(len(days), np.bool_)
    return is_candidate & (
        (days < regular_days.min() - _DAYS_PER_DECADE) | (days > regular_days.max() + _DAYS_PER_DECADE)
    )


def _describe_cell(column: pd.Series, row: int) -> str:
    return f"In column {column.name!r}, {str(column.iloc[row])!r} in {describe_row(column, row)}"


def _to_epoch_seconds(times: pd.Series) -> Floats:
    if isinstance(times.dtype, pd.ArrowDtype):  # Arrow raises on a lossy cast of nanoseconds to floats.
        times = pa.array(times).to_pandas()
    elapsed = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    return np.array(elapsed.dt.total_seconds().to_numpy(np.float64, na_value=np.nan))


def _parse_digit_dates(numbers: Floats) -> Floats | None:
    codes, unique_numbers = pd.factorize(numbers)
    low, high = unique_numbers.min(initial=np.inf), unique_numbers.max(initial=-np.inf)
    for digit_count, date_format in _DIGIT_FORMATS.items():
        magnitude = 10 ** (digit_count - 1)
        if 1.7 <= low / magnitude <= high / magnitude < 2.2 and not (unique_numbers % 1).any():  # Years 1700 to 2199.
            digits = pd.Series(unique_numbers.astype(np.int64)).astype(str)
            times = pd.to_datetime(digits, format=date_format, errors="coerce")
            return np.append(_to_epoch_seconds(times), np.nan)[codes]
    return None


def _parse_numeric_times(numbers: Floats) -> Floats:
    """Return seconds since 1970 on the one scale that fits every number, or all NaN if none does."""
    if (seconds := _parse_digit_dates(numbers)) is not None:
        return seconds
    low, high = np.nanmin(numbers, initial=np.inf), np.nanmax(numbers, initial=-np.inf)
    if _SERIAL_DATE_RANGE[0] < low <= high < _SERIAL_DATE_RANGE[1]:
        return ((numbers - _SERIAL_DATE_OF_EPOCH) * _SECONDS_PER_DAY).round(3)
    for ticks_per_second in (1, 1e3, 1e6, 1e9):
        if _UNIX_SECONDS_RANGE[0] < low / ticks_per_second <= high / ticks_per_second < _UNIX_SECONDS_RANGE[1]:
            return numbers / ticks_per_second
    return np.full(len(numbers), np.nan)


def _parse_text_times(text: pd.Series, day_first: bool | None) -> Floats:
    seconds = np.full(len(text), np.nan)
    if any(_ISO_8601.match(cell) for cell in get_first_values(text, 1)):
        seconds = _to_epoch_seconds(pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce"))
    if (is_unparsed := np.isnan(seconds) & text.notna().to_numpy()).any():
        seconds[is_unparsed] = _parse_free_form_times(text[is_unparsed], day_first, is_time_of_day_column(text))
    return seconds


def _parse_free_form_times(text: pd.Series, day_first: bool | None, is_time_only: bool) -> Floats:
    dates, times_of_day = _split_date_and_time(text)
    date_codes, unique_dates = factorize_column(dates)
    days = parse_dates(unique_dates, day_first, lambda i: _describe_cell(text, int(np.argmax(date_codes == i))))
    time_codes, unique_times = pd.factorize(times_of_day)
    if is_time_only:
        days = np.array([np.nan if cell else 0 for cell in unique_dates])
    seconds = days[date_codes] * _SECONDS_PER_DAY + _parse_times_of_day(pd.Series(unique_times))[time_codes]
    return np.where(text == "", np.nan, seconds)


def _normalize_format(cell: str) -> str:
    for pattern, replacement in _FORMAT_REWRITES:
        cell = pattern.sub(replacement, cell)
    return cell


def _split_date_and_time(text: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Return each cell's date and its time of day, either of which may be empty."""
    if _normalize_format(text.iloc[0]) != text.iloc[0]:
        text = text.map(_normalize_format).astype(text.dtype)
    for space in "\u00a0\u202f":
        text = text.str.replace(space, " ")
    marked = pc.replace_substring_regex(pa.array(text), _TIME_OF_DAY_START, "\n\\1\\2\\3", max_replacements=1)
    pieces = pc.split_pattern(
        pc.binary_join_element_wise(marked, pa.scalar("\n", marked.type), pa.scalar("", marked.type)),
        "\n",
        max_splits=1,
    )
    dates, times_of_day = (pd.Series(pc.list_element(pieces, i), dtype=text.dtype) for i in (0, 1))
    return dates, times_of_day


def _parse_times_of_day(times_of_day: pd.Series) -> Floats:
    """Return seconds since midnight UTC: zero for an empty cell, and NaN for an invalid one."""
    matches = pc.extract_regex(pa.array(times_of_day.str.strip().replace("", "0:00")), _TIME_OF_DAY)
    fields = {
        field.name: pd.Series(values, dtype=times_of_day.dtype)
        for field, values in zip(matches.type, matches.flatten(), strict=True)
    }
    hour, minute, second, fraction = (
        (prefix + fields[name]).astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
        for name, prefix in (("hour", "0"), ("minute", "0"), ("second", "0"), ("fraction", "0."))
    )
    meridiem = fields["meridiem"].fillna("").str.lower()
    is_am, is_pm = ((meridiem == letter).to_numpy(np.bool_) for letter in "ap")
    hour = np.where((is_am | is_pm) & (hour <= 12), hour % 12 + 12 * is_pm, np.where(is_am | (hour > 24), np.nan, hour))
    zone_codes, zones = factorize_column(fields["zone"])
    offset_hours = np.array([*(_parse_utc_offset(zone, len(zones) == 1) for zone in zones), np.nan])[zone_codes]
    return 3600 * (hour - offset_hours) + 60 * minute + second + fraction


def _parse_utc_offset(zone: str, is_only_zone: bool) -> float:
    """Return the offset in hours. An unknown zone gives zero if it is the only one in the column, and otherwise NaN."""
    if offset := re.search(r"([-+])(\d\d?):?(\d\d)?$", zone):
        return (int(offset[2]) + int(offset[3] or 0) / 60) * (-1 if offset[1] == "-" else 1)
    return _UTC_OFFSET_HOURS.get(zone.strip().upper(), 0 if is_only_zone else np.nan)
