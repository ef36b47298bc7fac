"""`propter.find_root_causes`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from propter.api.discovery import discover
from propter.api.fitting import fit
from propter.api.options import split_options
from propter.api.result import Result
from propter.core import notebook
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.extras import require_extra
from propter.core.files import FilePath
from propter.core.outputs import OutputDirectory
from propter.data.clock import Clock
from propter.data.options import DataOptions
from propter.data.roles import read_roles
from propter.discovery.source import select_file_paths
from propter.effects.observations import read_unlagged_rows
from propter.effects.root_causes.incident import MIN_ROWS, Incident
from propter.effects.root_causes.ranking import rank_root_causes
from propter.graph.graph import Graph
from propter.io.covariance import Covariance
from propter.io.sources import load_data
from propter.preprocessing.series.long_format import find_time_column, infer_long_format, pivot_long_format
lazy from propter.effects.root_causes.plots import plot_traces
lazy from propter.report.answers import ROOT_CAUSE_LEGEND, describe_top_cause
lazy from propter.report.incident_page import build_incident_files

SAVED_FILES = ("report.html", "root_causes.csv")


class RootCauses(pd.DataFrame):  # type: ignore[misc]
    """The frame of `Result.root_causes`, with each anomalous column's `onset`. A slice of it is a plain frame.

    Attributes:
        result: the `Result` for normal operation.
        diagnostics: how the file was read and the incident scored. `notes` is their text.
    """

    _metadata: ClassVar = ["result", "diagnostics", "_incident", "_clock", "_input_paths"]
    result: Result
    diagnostics: list[Diagnostic]
    _incident: Incident
    _clock: Clock
    _input_paths: list[Path]

    @property
    def notes(self) -> list[str]:
        return [*map(str, self.diagnostics)]

    def plot(self, count: int = 4) -> Any:
        """Draw the first `count` columns against time, and return their Matplotlib axes. Needs the extra `plot`."""
        require_extra("plot", "RootCauses.plot")
        return plot_traces(self._incident, self.column[:count], self._clock)

    def _repr_html_(self) -> str:
        return notebook.render_output(
            notebook.render_text(describe_top_cause(self)),
            notebook.render_plot(self.plot, "The first suspects, against time"),
            notebook.render_table(self),
            notebook.render_text(ROOT_CAUSE_LEGEND),
            notebook.render_notes(self.notes),
        )

    def save(self, folder: FilePath, *, force: bool = False, include_rows: bool = False) -> Path:
        """Write report.html and root_causes.csv. Unless `include_rows`, a plotted point is a mean of several rows."""
        files = self.build_files(include_rows)
        return OutputDirectory(folder, force, self._input_paths).write(files)

    def build_files(self, include_rows: bool = False) -> dict[str, str]:
        """Return what `save` writes, by file name."""
        files = build_incident_files(self, self._incident, self._clock, self.diagnostics, include_rows)
        return dict(zip(SAVED_FILES, files, strict=True))


def find_root_causes(
    data: Any,
    *,
    start: Any,
    time: str | None = None,
    end: Any = None,
    outcome: str | None = None,
    graph: Graph | FilePath | None = None,
    **options: Any,
) -> RootCauses:
    """Rank the columns of one table by how likely each is to have caused the incident in it.

    Args:
        data: a frame or a file, wide or long, with normal operation before `start`.
        start: the time at which the incident began, or shortly before. Without a zone, it is in the data's own.
        time: the column of times. It is found if there is only one.
        end: the time by which the incident was over. Later rows are ignored.
        outcome: the column whose change is to be explained. Changes that cannot reach it then count for less.
        graph: the system's graph, such as its reversed call graph. By default it is discovered from normal operation.
        **options: as for `discover`; with `graph`, as for `fit`.

    Returns:
        A frame, likeliest first, that can also `plot` and `save` itself.

    Raises:
        InputError: if the data cannot be used, or has too few rows before `start` or none after it.

    Example:
        >>> import pandas, propter
        >>> system = propter.simulate(graph=propter.Graph([("disk", "database"), ("database", "site")]))
        >>> rows = pandas.concat([system.data, system.intervene({"database": 9}, 20)], ignore_index=True)
        >>> propter.find_root_causes(rows.reset_index(), time="index", start=len(system.data)).column[0]
        'database'
    """
    diagnostics = list[Diagnostic]()
    frame, data_options, clock = _read_frame(data, split_options({**options, "time": time})[0], diagnostics)
    times = read_roles(frame, [], data_options, []).time
    assert times is not None
    start_time, end_time = clock.parse_time("start", start), np.inf if end is None else clock.parse_time("end", end)
    is_normal = times < start_time
    if len(np.unique(times[is_normal])) < MIN_ROWS or not (~is_normal & (times <= end_time)).any():
        raise InputError(
            f"start={start!r} needs at least {MIN_ROWS} times before it, and one after it{' up to end=' * bool(end)}. "
            f"The data runs from {clock.format_time(times.min())} to {clock.format_time(times.max())}."
        )
    options |= {"time": data_options.time, "metric_column": (), "value_column": None}
    if data_options.metric_column:  # Pivoting dropped the ignored columns of the long table.
        options["ignore"] = [name for name in data_options.ignore if name in frame]
    result = discover(frame[is_normal], **options) if graph is None else fit(frame[is_normal], graph, **options)
    incident = Incident(result, read_unlagged_rows(result, frame[times <= end_time], allow_new_levels=True), start_time)

    ranking = rank_root_causes(incident, outcome)
    onsets = {incident.table.names[node]: onset.time for node, onset in incident.onsets.items()}
    ranking.insert(2, "onset", clock.convert_times(np.array([onsets.get(name, np.nan) for name in ranking.column])))
    causes = RootCauses(ranking)
    causes.result, causes.diagnostics = result, [*diagnostics, *incident.diagnostics]
    causes._incident, causes._clock, causes._input_paths = incident, clock, select_file_paths(data, graph)
    return causes


def _read_frame(
    data: Any, options: DataOptions, diagnostics: list[Diagnostic]
) -> tuple[pd.DataFrame, DataOptions, Clock]:
    """Return the table in wide format, `options` with the columns that were inferred, and the time column's scale."""
    frame = load_data(data, options, diagnostics, index_names=options.role_columns)
    if isinstance(frame, Covariance):
        raise InputError("This needs rows, not only their covariance matrix.")
    if options.time is None and isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex):
        frame = frame.reset_index()
    options = infer_long_format(frame := frame.dropna(how="all"), options)
    if (time := options.time or find_time_column(frame, frame.columns.tolist(), options)) is None:
        raise InputError("No one column holds the times. Name it with time=.")
    if time not in frame:
        raise create_unknown_name_error("column", time, frame.columns)
    options = replace(options, time=time)
    clock = Clock.from_column(frame[time], read_roles(frame, [], options, []), options.day_first)
    return pivot_long_format(frame, options, diagnostics), options, clock
