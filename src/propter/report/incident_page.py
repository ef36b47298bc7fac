"""The report on an incident: the ranked suspects, each with its plot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from propter.core.delimited import format_frame_csv
from propter.core.diagnostics import Diagnostic
from propter.data.clock import Clock
from propter.effects.root_causes.incident import MAX_NORMAL_SCORE, Incident
from propter.effects.root_causes.traces import compute_trace
from propter.report.answers import ROOT_CAUSE_LEGEND, describe_top_cause
from propter.report.axes import Axis, format_line_points
from propter.report.pages import render_page, render_template
from propter.report.privacy import MIN_CELL_SIZE, is_identifier, is_identifier_variable
from propter.report.terminal import format_cell

_MIN_PLOTS, _MAX_PLOTS = 3, 9
_MAX_LISTED_COLUMNS = 50
_MAGNITUDE_SUFFIXES = ("", "k", "M", "G", "T")
_SUMMARY_COLUMNS = ["observed", "expected", "usual"]


def build_incident_files(
    ranking: pd.DataFrame, incident: Incident, clock: Clock, diagnostics: Sequence[Diagnostic], include_rows: bool
) -> tuple[str, str]:
    """Return the page and the ranking's CSV. Unless `include_rows`, neither shows one row's values, or a person."""
    values, ranking = build_incident_values(ranking, incident, clock, diagnostics, include_rows)
    return render_page(values["title"], render_template("incident.html", **values)), format_frame_csv(ranking)


def build_incident_values(
    ranking: pd.DataFrame, incident: Incident, clock: Clock, diagnostics: Sequence[Diagnostic], include_rows: bool
) -> tuple[dict[str, Any], pd.DataFrame]:
    """Return the values of `parts/incident.html`, and `ranking` without what they withhold."""
    if not include_rows:
        ranking, diagnostics = withhold_rows(ranking, incident, diagnostics)
    plot_count = np.clip(np.sum(ranking.score > MAX_NORMAL_SCORE), _MIN_PLOTS, _MAX_PLOTS)
    onsets = {incident.table.names[node]: onset.time for node, onset in incident.onsets.items()}
    suspects = [
        {name: "" if pd.isna(value) else format_cell(value) for name, value in row.items()}
        | {"onset": clock.format_time(onsets[row["column"]]) if row["column"] in onsets else ""}
        for row in ranking.head(_MAX_LISTED_COLUMNS).to_dict("records")
    ]
    charts = {
        name: _build_chart(trace, incident.start, onsets.get(name), clock)
        for name in ranking.column[:plot_count]
        if include_rows or not _is_private(incident, name)
        if len(trace := compute_trace(incident, name, 1 if include_rows else MIN_CELL_SIZE)) > 1
    }
    return {
        "title": f"Incident at {clock.format_time(incident.start)}",
        "verdict": describe_top_cause(ranking),
        "legend": ROOT_CAUSE_LEGEND,
        "suspects": suspects,
        "charts": charts,
        "column_count": len(ranking),
        "notes": [diagnostic.format_message(lambda hint: "") for diagnostic in diagnostics],
    }, ranking


def withhold_rows(
    ranking: pd.DataFrame, incident: Incident, diagnostics: Sequence[Diagnostic]
) -> tuple[pd.DataFrame, Sequence[Diagnostic]]:
    """Return `ranking` and `diagnostics` without the means of a few rows, and without the labels of people."""
    is_private = np.array([_is_private(incident, name) for name in ranking.column])
    roles, row_count = incident.table.roles, incident.table.row_count
    if any(is_identifier(group.name, group.labels, row_count) for group in roles.groups):
        diagnostics = [diagnostic for diagnostic in diagnostics if diagnostic.code != "incident_confined_to_groups"]
    return ranking.assign(**{name: ranking[name].mask(is_private) for name in _SUMMARY_COLUMNS}), diagnostics


def _is_private(incident: Incident, name: str) -> bool:
    node, rows = incident.table.get_column_index(name), incident.adjusted_rows
    is_rare = np.count_nonzero(~np.isnan(incident.values[node])) < MIN_CELL_SIZE
    return bool(is_rare) or is_identifier_variable(rows.variables[node], rows.values[node])


def _build_chart(trace: pd.DataFrame, start: float, onset: float | None, clock: Clock) -> dict[str, Any]:
    """Bins are evenly spaced, so that a gap in the recording takes no room."""
    axis = Axis.from_values(*trace.value, *trace.low, *trace.high)
    power = np.clip(int(np.log10(max(-axis.low, axis.high))) // 3, 0, len(_MAGNITUDE_SUFFIXES) - 1)
    unit, suffix = (1000.0**power, _MAGNITUDE_SUFFIXES[power]) if power > 1 else (1, "")
    ticks = Axis(axis.low / unit, axis.high / unit).build_ticks(4)
    positions = np.linspace(0, 100, len(trace))
    line, low, high = (format_line_points(positions, axis.to_position(trace[name])) for name in trace.columns[1:])

    def locate_time(time: float) -> float:
        return round(float(np.interp(time, trace.time, positions)), 1)

    return {
        "label": trace.attrs["label"],
        "line": " ".join(line),
        "band": " ".join([*low, *reversed(high)]),
        "y_ticks": [(position, label + suffix) for position, label in ticks],
        "times": [clock.format_time(time) for time in trace.time.iloc[[0, -1]]],
        "start": locate_time(start),
        "onset": None if onset is None else locate_time(onset),
    }
