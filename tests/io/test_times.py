import re

import numpy as np
import pandas as pd
import pytest

from propter import InputError
from propter.io.times import is_date_column, is_digit_date_column, is_time_of_day_column, parse_timestamps

TIMES = pd.Series(pd.date_range("2024-01-02 03:04", periods=90, freq="19h"))


def parse_to_iso(cells, day_first=None):
    seconds = parse_timestamps(pd.Series(cells, name="when"), day_first)
    return [str(time).removesuffix(" 00:00:00") for time in pd.to_datetime(seconds, unit="s").round("ms")]


@pytest.mark.parametrize("convert_case", [str, str.lower])
@pytest.mark.parametrize(
    "time_format",
    [
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %I:%M %p",
        "%d/%m/%Y %H:%M",
        "%m/%d/%Y %I:%M %p",
        "%m/%d/%Y, %I:%M:%S\u202f%p",
        "%d.%m.%Y %H.%M.%S",
        "%d %b %Y %H:%M",
        "%d-%b-%y %I.%M.%S.%f %p",
        "%d%b%Y:%H:%M:%S",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%A, %B %d, %Y at %I:%M%p",
        "%a %b %d %H:%M:%S UTC %Y",
        "%m/%d/%y %H:%M",
        "%d/%m/%y %H:%M",
        "%y/%m/%d %H:%M",
        "[%d/%b/%Y:%H:%M:%S +0000]",
        "%a %b %d %Y %H:%M:%S GMT+0000 (Coordinated Universal Time)",
        "%Y-%m-%dT%H:%M:%S+00:00[Europe/London]",
        "%Y-%m-%d %H:%M:%S +0000 UTC",
    ],
)
def test_timestamp_formats_are_parsed(time_format, convert_case):
    cells = TIMES.dt.strftime(time_format).map(convert_case)
    assert is_date_column(cells)
    assert not is_time_of_day_column(cells)
    assert (parse_timestamps(cells, None) == parse_timestamps(TIMES, None)).all()


@pytest.mark.parametrize(
    "cell",
    ["2020-04", "2020Q2", "Q2 2020", "Apr 2020", "Apr-20", "04/2020", "2020M04", "1st April 2020", "2020年4月1日"],
)
def test_period_gives_its_first_day(cell):
    assert parse_to_iso([cell, None, "NA", "-"]) == ["2020-04-01", "NaT", "NaT", "NaT"]


@pytest.mark.parametrize("number", [202004, 20200401, 43922, 1585699200, 1585699200e3, 1585699200e9, "1585699200"])
def test_numeric_times_are_parsed(number):
    assert parse_to_iso([number, None]) == ["2020-04-01", "NaT"]


def test_iso_weeks_zones_and_times_of_day_are_parsed():
    assert parse_to_iso(["2021-W01", "2020-W01"]) == ["2021-01-04", "2019-12-30"]
    zoned = ["15 Jan 2024 13:00 CET", "15 Jan 2024 14:00 CEST", "15 Jan 2024 07:00 -0500", "2024-01-15T17:30+05:30"]
    assert set(parse_to_iso(zoned)) == set(parse_to_iso(zoned[::-1])) == {"2024-01-15 12:00:00"}
    times_of_day = pd.Series(["3:00 pm", "12:30 a.m.", "12 PM", "23:59:59.5"])
    assert is_time_of_day_column(times_of_day)
    assert parse_timestamps(times_of_day, None).tolist() == [15 * 3600, 1800, 12 * 3600, 86399.5]


def test_few_periods_are_not_dates():
    months = pd.Series(pd.period_range("2020-01", periods=30, freq="M").astype(str))
    assert is_date_column(months)
    assert not is_date_column(months[:4])
    assert not is_date_column(pd.Series(["1.2.3", "2.0.1"]))


def test_ambiguous_field_order_requires_day_first():
    with pytest.raises(InputError, match=re.escape("'01/02/2024' in row 0 could start with the day or the month")):
        parse_to_iso(["01/02/2024", "03/04/2024"])
    assert [parse_to_iso(["01/02/2024"], day_first) for day_first in (True, False)] == [["2024-02-01"], ["2024-01-02"]]
    with pytest.raises(InputError, match="could start with the day or the year"):
        parse_to_iso(["24/01/15", "24/01/16"])
    assert [parse_to_iso(["24/01/15"], day_first) for day_first in (True, False)] == [["2015-01-24"], ["2024-01-15"]]


@pytest.mark.parametrize(
    "cells",
    [
        ["13/01/2024", "01/13/2024"],
        ["2024-01-15", "2024-02-30"],
        ["2024-01-15", "soon"],
        ["2024-01-15 10:00", "11:00"],
        ["15 Jan 2024 10:00", "15 Jan 2024 25:00"],
        ["15 Jan 2024 10:00 UTC", "15 Jan 2024 10:00 XYZ"],
    ],
)
def test_invalid_time_error_names_column_and_row(cells):
    with pytest.raises(InputError, match=r"'when'.* in row 1"):
        parse_to_iso(cells)


def test_all_missing_column_gives_nan():
    assert np.isnan(parse_timestamps(pd.Series([None, None]), None)).all()


def test_digit_dates_require_every_cell_to_be_valid():
    assert all(is_digit_date_column(pd.Series(cells)) for cells in ([202312, 202401], ["20240131", "20240201"]))
    non_dates = [2023, 2024], [202312, 202313], [1585699200, 1585699260], [202312, None], ["a", "b"]
    assert not any(is_digit_date_column(pd.Series(cells)) for cells in non_dates)


@pytest.mark.parametrize("dtype", ["timestamp[ns][pyarrow]", "timestamp[us, tz=UTC][pyarrow]", "date32[pyarrow]"])
def test_arrow_temporal_types_are_parsed(dtype):
    days = pd.Series([pd.Timestamp("2024-01-15"), pd.NaT]).astype(dtype)
    assert is_date_column(days)
    assert parse_to_iso(days) == ["2024-01-15", "NaT"]
