import numpy as np
import pandas as pd
import pytest

from propter import InputError
from propter.core.diagnostics import Diagnostic
from propter.io.logs.events import read_event_log
from propter.io.logs.options import LogOptions

DAY = pd.Timestamp("2024-03-13")
ROWS = [
    (case, activity, 5 * case + offset, 5 * case + offset + 1.5)
    for case in range(6)
    for activity, offset in (("cut", 0), ("weld", 3))
]
LOG = pd.DataFrame(ROWS, columns=["case", "activity", "start", "end"])
LOG = LOG.assign(**{name: DAY + pd.to_timedelta(LOG[name], "h") for name in ("start", "end")})
POINT_LOG = LOG.drop(columns="start").rename(columns={"end": "timestamp"})


def read_log(log, **options):
    return read_event_log(log, LogOptions(**options), [])


def list_instances(events):
    names, origin = events.activity.names, events.arrival[0]
    times = ((hours - origin).round(6).tolist() for hours in (events.start, events.end))
    return list(zip(events.case.tolist(), [names[k] for k in events.activity.codes], *times, strict=True))


def make_lifecycle_log(rows):
    times = [DAY + pd.Timedelta(hours=hours) for *_, hours in rows]
    return pd.DataFrame(rows, columns=["activity", "lifecycle:transition", "timestamp"]).assign(case=1, timestamp=times)


def split_date_and_time(name, times):
    return {
        f"{name} date".strip(): times.dt.strftime("%d/%m/%Y"),
        f"{name} time".strip(): times.dt.strftime("%I:%M %p"),
    }


@pytest.mark.parametrize(
    "log",
    [
        LOG,
        LOG.set_index(["case", "start"]),
        LOG.rename(columns={"start": "start_timestamp", "end": "time:timestamp"}),
        LOG.rename(columns={"start": "Timestamp", "end": "Completed At"}),
        LOG[["case", "activity"]].assign(
            **split_date_and_time("Start", LOG.start), **split_date_and_time("End", LOG.end)
        ),
        LOG[["case", "activity"]].assign(date=LOG.start.dt.date, start=LOG.start.dt.time, end=LOG.end.dt.time),
        LOG.melt(["case", "activity"], var_name="event_type", value_name="timestamp"),
        LOG.assign(activity=LOG.activity.mask(LOG.case == 2, LOG.activity.str.upper())),
        LOG.rename(columns={"case": "id"}).assign(paid=LOG.case % 2),
        LOG.rename(columns={"case": "visit_id"}).assign(patient_id=LOG.case // 2, event_id=LOG.index),
    ],
)
def test_export_variant_gives_same_instances(log):
    assert list_instances(read_log(log.sample(frac=1, random_state=0))) == ROWS


@pytest.mark.parametrize("options", [{}, {"time": "date"}, {"time": ["date", "time"]}])
def test_date_and_time_columns_are_joined(options):
    log = POINT_LOG.drop(columns="timestamp").assign(**split_date_and_time("", POINT_LOG.timestamp))
    log["exported"] = POINT_LOG.timestamp + pd.Timedelta(days=9)
    assert list_instances(read_log(log, **options)) == list_instances(read_log(POINT_LOG))


@pytest.mark.parametrize("name", ["datetime", "event_timestamp", "logged_at"])
def test_timestamp_is_preferred_to_its_date(name):
    log = POINT_LOG.assign(date=POINT_LOG.timestamp.dt.strftime("%Y-%m-%d")).rename(columns={"timestamp": name})
    assert list_instances(read_log(log)) == list_instances(read_log(POINT_LOG))


def test_business_hours_keep_the_order_of_events_at_night():
    rows = [("b", "start", 16), ("b", "complete", 18), ("c", None, 20), ("a", None, 22), ("d", None, 34)]
    events = read_log(make_lifecycle_log(rows), business_hours="Mon-Fri 9-17")
    assert [instance[1:] for instance in list_instances(events)] == [("b", 0, 1), ("c", 1, 1), ("a", 1, 1), ("d", 2, 2)]


def test_start_column_is_detected_in_log_sorted_by_activity():
    large_log = pd.concat(LOG.assign(case=LOG.case + 6 * k) for k in range(1000))
    assert read_log(large_log.sort_values("activity")).has_work_times


def test_date_constant_within_case_is_not_start():
    assert not read_log(POINT_LOG.assign(start_date=DAY + pd.to_timedelta(POINT_LOG.case, "h"))).has_work_times


@pytest.mark.parametrize(
    ("log", "role", "column"),
    [
        (POINT_LOG.rename(columns={"case": "order_id"}).assign(invoice_id=POINT_LOG.case // 2), "case", "order_id"),
        (POINT_LOG.rename(columns={"activity": "task"}).assign(action=list("abc") * 4), "activity", "task"),
    ],
)
def test_ambiguous_role_requires_option(log, role, column):
    with pytest.raises(InputError, match=f"{column}.* could be the {role} column"):
        read_log(log)
    assert list_instances(read_log(log, **{role: column})) == list_instances(read_log(POINT_LOG))


def test_each_role_has_diagnostic():
    read_event_log(LOG.assign(agent="a"), LogOptions(), diagnostics := [])
    expected = {"case": "case", "activity": "activity", "start": "start", "end": "end", "resource": "agent"}
    assert diagnostics == [Diagnostic.create("log_role_assigned", [name], role=role) for role, name in expected.items()]


@pytest.mark.parametrize(
    ("end", "code"), [("2024-03-12", "negative_durations_zeroed"), ("1900-01-01", "placeholder_dates_masked")]
)
def test_invalid_end_time_has_diagnostic(end, code):
    log = pd.concat([LOG.assign(case=LOG.case + 6 * k) for k in range(10)], ignore_index=True)
    log.loc[5, "end"] = pd.Timestamp(end)
    read_event_log(log, LogOptions(), diagnostics := [])
    assert diagnostics[-1] == Diagnostic.create(code, ["end"], row_count=1, row_unit="row", row_number=5)
    assert "1 row, from row 5" in str(diagnostics[-1])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("a", "start", 0), ("a", "complete", 2), ("a", "start", 2), ("a", "complete", 3)], [(0, 2), (2, 3)]),
        ([("a", "start", 0), ("a", "start", 4), ("a", "complete", 5)], [(0, 0), (4, 5)]),
        ([("a", None, 0), ("b", "START", 1), ("b", "COMPLETE", 2)], [(0, 0), (1, 2)]),
        ([("a", "schedule", 0), ("a", "start", 3), ("a", "ate_abort", 4), ("b", "withdraw", 5)], [(3, 4)]),
        ([("a", "start", 0), ("a", "suspend", 1), ("a", "resume", 5), ("a", "complete", 7)], [(4, 7)]),
        ([("a", "start", 0), ("a", "suspend", 1), ("a", "reassign", 3), ("a", "ate_abort", 7)], [(6, 7)]),
        ([("a", "start", 0), ("a", "suspend", 1), ("b", "start", 3), ("b", "complete", 7)], [(0, 0), (3, 7)]),
        (
            [
                ("a", "Open.NotRunning.Assigned", 0),
                ("a", "Open.Running.InProgress", 1),
                ("a", "Open.Running.Suspended", 2),
                ("a", "Open.Running.InProgress", 5),
                ("a", "Closed.Completed", 7),
                ("b", "Closed.Cancelled.Obsolete", 8),
            ],
            [(4, 7)],
        ),
    ],
)
def test_lifecycle_rows_are_paired(rows, expected):
    assert [instance[2:] for instance in list_instances(read_log(make_lifecycle_log(rows)))] == expected


def test_start_row_keeps_attributes_and_resource():
    events = read_log(
        make_lifecycle_log([("a", "start", 0), ("a", "complete", 2)]).assign(size=["big", None], user=["ann", None])
    )
    assert events.records.columns["size"].tolist()[0] == "big"
    assert events.resource.codes.tolist() == [0]


def test_read_options_apply_to_log(tmp_path):
    LOG.assign(größe=1, colour="red").to_csv(tmp_path / "log.csv", index=False, encoding="cp1252")
    events = read_log(tmp_path / "log.csv", encoding="cp1252", columns=["größe"])
    assert (list_instances(events), list(events.records.columns)) == (ROWS, ["größe"])


def test_mostly_negative_durations_are_rejected():
    with pytest.raises(InputError, match="'start' is before 'end'"):
        read_log(LOG, start="end", end="start")


XES = """<x:log xmlns:x="http://www.xes-standard.org/">
<x:extension name="Time" prefix="t" uri="http://www.xes-standard.org/time.xesext"/>
<x:global scope="event"><x:string key="concept:name" value="UNKNOWN"/></x:global>
<x:classifier name="By person" keys="org:resource"/>
<x:classifier name="Activity" keys="concept:name {} lifecycle:transition"/>
<x:classifier name="Plain" keys="concept:name"/>
<x:trace><x:string key="size" value="big"/>
<x:event><x:string key="concept:name" value="call"><x:string key="sub status" value="nested"/></x:string>
<x:string key="sub status" value="out"/><x:string key="org:resource" value="ann"/>
<x:date key="t:timestamp" value="2024-03-13T10:00:00+01:00"/></x:event>
<x:event><x:string key="concept:name" value="call"/><x:string key="sub status" value="in"/>
<x:string key="lifecycle:transition" value="complete"/>
<x:date key="t:timestamp" value="2024-03-13T11:00:00Z"/></x:event>
</x:trace></x:log>"""


@pytest.mark.parametrize("key", ["'sub status'", "sub status"])
def test_xes_classifiers_and_prefixes_are_applied(key, tmp_path):
    (path := tmp_path / "log.xes").write_text(XES.format(key))
    assert list_instances(read_log(path)) == [(0, "call + out", 0, 0), (0, "call + in", 2, 2)]
    assert read_log(path, activity="Plain").activity.names == ["call"]
    assert np.all(read_log(path).records.columns["case:size"] == "big")


@pytest.mark.parametrize("column", ["start", "end"])
@pytest.mark.parametrize("day", ["0001-01-01", "1900-01-01", "1969-12-31", "1970-01-01", "9999-12-31"])
def test_placeholder_date_is_missing(column, day):
    text_log = LOG.astype({column: str})
    placeholder_log, missing_log = (
        text_log.assign(**{column: text_log[column].mask(LOG.index == 5, cell)}) for cell in (day, None)
    )
    assert list_instances(read_log(placeholder_log)) == list_instances(read_log(missing_log))
    with pytest.raises(InputError, match="row 5, or a placeholder"):
        read_log(placeholder_log[["case", "activity", column]], time=column)


def test_log_starting_at_unix_epoch_is_not_masked():
    origin = DAY - pd.Timestamp("1970-01-01")
    assert list_instances(read_log(LOG.assign(start=LOG.start - origin, end=LOG.end - origin))) == list_instances(
        read_log(LOG)
    )
