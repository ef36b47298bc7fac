import gzip
from xml.sax.saxutils import quoteattr

import numpy as np
import pandas as pd
import pytest

import propter
from propter import InputError
from tests.helpers import SHARED, needs_shared

SIMULATION = propter.simulate_process(2500, seed=1)
LOG = SIMULATION.log
SMALL = LOG[LOG.case <= 400]


@pytest.fixture(scope="module")
def result():
    return propter.process(LOG, "satisfaction")


def format_xes(log):
    def format_event(row):
        cells = row.dropna().drop("case").rename({"activity": "concept:name", "timestamp": "time:timestamp"})
        return (
            "<event>"
            + "".join(f'<string key="{key}" value={quoteattr(str(value))}/>' for key, value in cells.items())
            + "</event>\n"
        )

    return (
        "<log>\n"
        + "".join(
            f"<trace>\n{''.join(map(format_event, (r for _, r in rows.iterrows())))}</trace>\n"
            for _, rows in log.groupby("case")
        )
        + "</log>"
    )


def test_edges_are_recovered_and_respect_temporal_order(result):
    assert propter.evaluate(result, SIMULATION.truth).f1 >= 0.85
    start = {"priority", "complexity", "channel", "region", "load at arrival", "arrival day"}
    assert all(a in start for a, b, _ in result.graph.edges if b in start)
    assert ("priority", "Escalate happened", "directed") in result.graph.edges
    assert {edge.kind for edge in result.graph.edges if "duration (hours)" in edge} == {"directed"}
    assert not result.graph.children("satisfaction")
    assert not [edge for edge in result.graph.edges if "region" in edge]


def test_duration_is_the_sum_of_its_causes(result):
    parts = result.graph.parents("duration (hours)")
    assert all(name.endswith("(hours)") for name in parts)
    assert result.table[parts].sum(axis=1).to_numpy() == pytest.approx(result.table["duration (hours)"], abs=1e-3)
    assert result.time.hours.sum() == pytest.approx(result.table["duration (hours)"].mean(), rel=0.02)
    assert result.effect("wait before Close (hours)", "duration (hours)").estimate == pytest.approx(1, abs=0.05)
    assert not set(parts) & set(result.drivers("duration (hours)").cause)


def test_effects_are_in_hours_and_cover_the_true_intervention(result):
    yes, no = (
        SIMULATION.intervene({"Ask customer happened": value})["duration (hours)"].mean() for value in ("yes", "no")
    )
    effect = result.effect("Ask customer happened", "duration (hours)")
    assert effect.low <= yes - no <= effect.high < effect.low + 3


def test_case_table_has_expected_values():
    steps = [("Open", 0, "a"), ("Fix", 2, "b"), ("Fix", 5, "a"), ("Close", 9, "a")]
    rows = [
        (
            f"c{case}",
            activity,
            pd.Timestamp("2024-03-01") + pd.Timedelta(hours=4 * case + hours * (1 + case % 3)),
            resource,
        )
        for case in range(90)
        for activity, hours, resource in (steps if case % 2 else steps[::3])
    ]
    table = propter.process(pd.DataFrame(rows, columns=["Ticket ID", "Step", "Date", "Agent"])[::-1], method="pc").table
    second = {
        "Fix happened": "yes",
        "repeats of Fix": 1,
        "wait before Fix (hours)": 4,
        "hand-overs": 2,
        "load at arrival": 1,
        "duration (hours)": 18,
    }
    assert table.loc[1, list(second)].to_dict() == second
    assert table.loc[0, "wait before Fix (hours)"] == 0


def test_case_table_excludes_open_cases_and_late_arrivals(result):
    finished = LOG[LOG.activity == "Close"].case
    assert len(result.table) < finished.nunique() < 2500
    assert len(result.table) <= np.setdiff1d(LOG.case, finished).min()


def test_attribute_written_later_causes_nothing_before_it():
    log = SMALL.assign(verdict=np.where(SMALL.activity == "Close", SMALL.complexity + SMALL.case % 2, np.nan))
    result = propter.process(log)
    assert "complexity" in result.graph.parents("verdict")
    assert not set(result.graph.children("verdict")) & {"complexity", "Escalate happened", "repeats of Resolve"}


def test_graph_does_not_depend_on_file_format(tmp_path):
    SMALL.to_csv(tmp_path / "log.csv", index=False)
    SMALL.to_csv(tmp_path / "european.csv", index=False, sep=";", decimal=",", date_format="%d.%m.%Y %H:%M:%S")
    SMALL.to_excel(tmp_path / "log.xlsx", index=False)
    (tmp_path / "log.xes.gz").write_bytes(gzip.compress(format_xes(SMALL).encode()))
    assert {propter.process(log).graph for log in tmp_path.iterdir()} == {
        propter.process(SMALL.sample(frac=1, random_state=0)).graph
    }


def test_process_command_saves_a_queryable_result(tmp_path, cli):
    SMALL.to_csv(tmp_path / "log.csv", index=False)
    code, output, _ = cli("process", tmp_path / "log.csv", "--out", tmp_path / "out")
    assert (code, "1. Halve the time " in output) == (0, True)
    report = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert report.index("Process map") < report.index("What drives") < report.index('id="graph"')
    assert "aising 'complexity' by 1" in cli("effect", tmp_path / "out", "complexity", "duration (hours)")[1]
    assert "by 20%" in cli("process", tmp_path / "log.csv", "--cut", "0.2", "--method", "boss")[1]
    assert "The mix of cases accounts for" in cli("what-changed", tmp_path / "log.csv", "--split", "2025-01-15")[1]


def test_process_result_round_trips_with_special_characters(tmp_path):
    special_labels = {"web": "<10", "phone": "=10", "email": ">10", "Resolve": '=<b>"a\\n&'}
    log = SMALL.replace(special_labels).assign(
        activity=lambda log: log.activity.mask(log.index == log.index[40], "a secret")
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    result = propter.process(tmp_path / "log.csv", "satisfaction", method="boss")
    loaded = propter.load(result.save(tmp_path / "out"))
    assert loaded == result
    for part in ("findings", "time", "given"):
        pd.testing.assert_frame_equal(getattr(loaded, part), getattr(result, part))
    common_links = result.map[(result.map.cases * result.process.cases).round() >= 5]  # Smaller cells are not saved.
    pd.testing.assert_frame_equal(loaded.map, common_links.reset_index(drop=True))
    assert loaded.table.channel.tolist() == result.table.channel.tolist()
    pair = "complexity", "satisfaction"
    assert loaded.effect(*pair).estimate == pytest.approx(result.effect(*pair).estimate)
    saved = "".join(file.read_text("utf-8") for file in loaded.save(tmp_path / "again").iterdir())
    assert not [text for text in (tmp_path.name, "a secret") if text in saved]
    assert "=<b>" not in (tmp_path / "out" / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("l.csv", "case,what,timestamp\n1,a,2024-01-01\n", "no activity column .* line 1"),
        ("l.csv", "case,activity,timestamp\n1,a,2024-01-01\n1,b,2024-01-02\n1,c,soon\n", "'soon' in line 4"),
        ("l.csv", "case,activity,timestamp\n1,a,01/02/2024\n1,b,03/02/2024\n", "day or the month"),
        ("l.csv", "case,activity,timestamp\n1,a,2024-01-01\n", "too few cases"),
        ("l.xes", "<log>\n<trace>\n</log>", "Line 3 .* not well-formed"),
        ("l.xes", '<!DOCTYPE log [\n<!ENTITY a "aaaa">]><log/>', "line 2 declares an XML entity"),
    ],
)
def test_invalid_log_raises(name, text, message, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        propter.process(tmp_path / name)


@needs_shared
def test_public_log_is_the_same_as_csv_and_as_xes():
    assert (
        len({propter.process(SHARED / "logs" / f"road_fines_100.{extension}").graph for extension in ("csv", "xes")})
        == 1
    )
