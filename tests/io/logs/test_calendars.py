import numpy as np
import pandas as pd
import pytest

from propter import InputError
from propter.io.logs.calendars import TimeZone, count_business_hours, infer_schedule
from propter.io.times import parse_timestamps

UTC = TimeZone(np.array([-np.inf]), np.zeros(1))


def parse_column(times):
    column = pd.Series(times)
    hours = parse_timestamps(column, True) / 3600
    return TimeZone.from_column(column, hours), hours


@pytest.mark.parametrize("date_format", [None, "%Y-%m-%dT%H:%M:%S.000%z", "%d/%m/%Y %H:%M %Z"])
def test_business_hours_match_pandas_across_daylight_saving(date_format):
    local_times = pd.date_range("2024-03-20 09:00", periods=200, freq="bh")
    times = local_times.tz_localize("Europe/Rome")
    time_zone, hours = parse_column(times.strftime(date_format) if date_format else times)
    assert np.diff(count_business_hours("Mon-Fri 09:00-17:00", time_zone, hours)) == pytest.approx(1)
    assert infer_schedule(time_zone, hours) == "Mon-Fri 09:00-17:00"
    assert time_zone.convert_to_utc(parse_column(local_times)[1]) == pytest.approx(hours)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [("mon-fri 9-17:30, Saturday 9-12", 45.5), ("Sun-Thu", 120), ("Fri-Mon 22:00-06:00", 32), ("Wed 00:00-24:00", 24)],
)
def test_schedule_has_expected_weekly_hours(schedule, expected):
    assert np.diff(count_business_hours(schedule, UTC, np.array([1e5, 1e5 + 168]))) == pytest.approx(expected)


@pytest.mark.parametrize("schedule", ["", "9-17", "Mon-Fri 09:00", "Mon 9-25"])
def test_invalid_schedule_raises(schedule):
    with pytest.raises(InputError, match="business_hours= must be"):
        count_business_hours(schedule, UTC, np.zeros(1))


@pytest.mark.parametrize("schedule", ["Sun-Thu 08:00-16:00", "Mon-Fri 22:00-06:00", "Tue-Sat", "Mon-Sun"])
def test_schedule_is_inferred_from_events_within_it(schedule):
    hours = np.random.default_rng(0).uniform(4e5, 4.1e5, 8000)
    is_open = count_business_hours(schedule, UTC, hours + 1e-3) > count_business_hours(schedule, UTC, hours)
    assert infer_schedule(UTC, hours[is_open]) == (None if schedule == "Mon-Sun" else schedule)
