"""`find_root_causes`: one table with normal operation and an incident."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.signal import lfilter

import propter
from propter.cli import cli
from propter.stats.change_points import compute_onset_deviances

TIMES = pd.date_range("2026-03-01", periods=500, freq="h")
START, STEP = TIMES[440], np.arange(500)


def simulate_metrics(fault=8, seed=0):
    """disk -> database -> site, and the database's own level rises 10 steps after `START`."""
    disk, database, site, mail = np.random.default_rng(seed).normal(size=(4, 500))
    database += 2 * disk + fault * (STEP >= 450)
    return pd.DataFrame({"at": TIMES, "disk": disk, "database": database, "site": 3 * database + site, "mail": mail})


def find_causes(data, start=START, **options):
    return propter.find_root_causes(data, start=start, progress=False, **{"method": "boss", "lags": 0} | options)


def test_default_finds_the_fault_and_its_onset():
    causes = propter.find_root_causes(simulate_metrics(), start=str(START), progress=False)
    assert (causes.column[0], causes.onset[0]) == ("database", TIMES[450])
    assert causes.score[1] < 3
    assert type(causes.head()) is pd.DataFrame


def test_onset_deviances_match_a_direct_computation():
    scores = np.random.default_rng(0).normal(size=30) * np.repeat([1, 4], 15)
    expected = []
    for index in range(30):
        tail = scores[index:]
        variance = max(tail.var(), 1)
        expected.append(len(tail) * (tail.mean() ** 2 + variance - 1 - np.log(variance)))
    assert compute_onset_deviances(scores) == pytest.approx(expected)


def test_alarms_rank_below_the_earlier_fault_in_order_of_onset():
    data = simulate_metrics().assign(alarm=1 * (STEP >= 455), beacon=np.where(STEP >= 470, "red", "green"))
    assert find_causes(data).column[:3].tolist() == ["database", "alarm", "beacon"]


def test_drift_counters_and_changing_states_are_not_suspects():
    rng = np.random.default_rng(1)
    data = simulate_metrics(fault=0).assign(
        uptime=1e4 + rng.poisson(5, 500).cumsum(), memory=STEP**2 + rng.normal(0, 900, 500), job=STEP // 40
    )
    assert find_causes(data.assign(job="job " + data.job.astype(str))).score.max() < 3


def test_counter_is_scored_by_its_rate():
    data = simulate_metrics(fault=0).assign(errors=np.random.default_rng(1).poisson(2 + 20 * (STEP >= 480)).cumsum())
    causes = find_causes(data)
    assert (causes.column[0], causes.onset[0], causes.usual[0]) == ("errors", TIMES[480], pytest.approx(2, abs=0.3))


def test_fault_within_the_seasonal_range_is_found():
    """At the daily trough, the load is at its daily mean; and the temperature's peak is normal."""
    data, season = simulate_metrics(fault=0)[:452], np.sin(2 * np.pi * STEP[:452] / 24)
    data = data.assign(load=data.pop("mail") + 20 * season * (STEP[:452] < 448), temperature=data.disk - 30 * season)
    causes = find_causes(data, TIMES[448])
    assert (causes.column[0], causes.usual[0]) == ("load", pytest.approx(20 * season[448:].mean(), abs=1))
    assert causes.score[1] < 3


def test_fault_on_one_of_many_hosts_is_not_diluted():
    rng, host, step = np.random.default_rng(0), np.repeat(np.arange(30), 60), np.tile(np.arange(60), 30)
    queue = 10 * host + rng.normal(size=1800) + 8 * ((host == 7) & (step >= 50))
    data = pd.DataFrame({"step": step, "host": host, "queue": queue, "wait": queue + rng.normal(size=1800)})
    causes = propter.find_root_causes(
        data, time="step", start=50, group="host", graph=propter.Graph([("queue", "wait")])
    )
    assert (causes.column[0], causes.score[0]) == ("queue", pytest.approx(8, abs=1.5))
    assert causes.usual[0] == pytest.approx(70, abs=0.5)
    assert causes.diagnostics[0].values == {"groups": ["7"]}


@pytest.mark.parametrize("convert", [lambda times: times, lambda times: times.map(pd.Timestamp.isoformat)])
def test_start_without_a_zone_is_in_the_zone_of_the_data(convert):
    data = simulate_metrics().assign(at=convert(TIMES.tz_localize("Asia/Tokyo")))
    for start in (str(TIMES[450]), TIMES[450].tz_localize("Asia/Tokyo").tz_convert("UTC")):
        causes = find_causes(data, start)
        assert causes.observed[0] == pytest.approx(data.database[450:].mean())
        assert causes.onset[0].tz_localize(None) == TIMES[450]


def test_long_format_and_unix_times_give_the_same_ranking():
    data = simulate_metrics()
    long = data.assign(at=TIMES.as_unit("ms").astype("int64")).melt("at", var_name="metric")
    pd.testing.assert_frame_equal(find_causes(long, time="at"), find_causes(data))


def test_end_excludes_the_recovery():
    data = simulate_metrics().assign(mail=lambda rows: rows.mail + 90 * (STEP >= 490))
    assert [find_causes(data, end=end).column[0] for end in (None, TIMES[489])] == ["mail", "database"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "2020-01-01"}, "runs from 2026-03-01 to 2026-03-21 19:00:00"),
        ({"start": "2030-01-01"}, "one after it"),
        ({"start": "teatime"}, "'teatime' is not a time"),
        ({"time": "disk"}, "holds numbers"),
        ({"time": "att"}, "'at'"),
    ],
)
def test_bad_time_is_rejected(options, message):
    with pytest.raises(propter.InputError, match=message):
        find_causes(simulate_metrics(), **options)


def test_saved_files_hold_no_single_row_unless_asked(tmp_path):
    data = simulate_metrics().assign(site=lambda rows: lfilter([1], [1, -0.5], rows.site))
    causes = find_causes(data, TIMES[498])
    assert pd.read_csv(causes.save(tmp_path) / "root_causes.csv").observed.isna().all()
    assert pd.read_csv(causes.save(tmp_path, include_rows=True) / "root_causes.csv").observed.notna().all()
    page = find_causes(data).build_files()["report.html"]
    assert {len(line.split()) for line in re.findall(r'<polyline points="(.*?)"', page)} == {(200 + 60) // 5}


def test_command_writes_a_report_that_escapes_names(tmp_path):
    simulate_metrics().rename(columns={"database": "<b>db"}).to_csv(tmp_path / "m.csv", index=False)
    arguments = ["root-causes", str(tmp_path / "m.csv"), "--start", str(START), "--out", str(tmp_path / "out")]
    assert "root cause is '<b>db'" in CliRunner().invoke(cli, arguments).output
    assert "1. &lt;b&gt;db" in (tmp_path / "out" / "report.html").read_text()


def test_plot_draws_each_suspect():
    all_axes = find_causes(simulate_metrics()).plot(2)
    assert (len(all_axes), all_axes[0].get_title("left")) == (2, "database")


def test_names_order_an_alarm_after_the_fault_that_it_ties_with():
    data = simulate_metrics(fault=0).assign(alarm=1 * (STEP >= 460), valve_position=1 * (STEP >= 460))
    assert [find_causes(data, use_names=flag).column[0] for flag in (True, False)] == ["valve_position", "alarm"]
