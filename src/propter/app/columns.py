"""The screen on which the user checks how a file's columns were read."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from secrets import token_hex
from typing import Any

import pandas as pd
from markupsafe import Markup

from propter.api.hints import find_options
from propter.app.hints import translate_error, translate_hint_to_controls
from propter.app.settings import ColumnSettings
from propter.core.errors import InputError
from propter.data.options import TYPE_NAMES, DataOptions
from propter.data.schema import Kind
from propter.io.columns import format_cell, get_first_values
from propter.io.logs.options import LogOptions
from propter.io.logs.roles import infer_roles
from propter.io.logs.xes import is_xes_file, read_xes
from propter.io.options import ReadOptions
from propter.io.reading import list_sheet_names, read_file
from propter.preprocessing.pipeline import PreparedData, prepare_data
from propter.report.pages import render_template

_EXAMPLE_COUNT = 4
_MAX_EXAMPLE_LENGTH = 24
_MAX_COLUMNS = 2000


@dataclass(frozen=True, eq=False)
class Preview:
    """The columns screen, with no field filled in. `names` is empty if the file's format has yet to be set."""

    names: list[str]
    markup: Markup
    id: str = field(default_factory=token_hex)


def build_preview(path: Path, settings: ColumnSettings, is_new: bool = False) -> tuple[Preview, ColumnSettings]:
    """Read the file. Return its screen, and `settings` with the roles of its columns, which are inferred for a log.

    Raises:
        InputError: if the file `is_new`, and no setting could make it readable.
    """
    form: dict[str, Any] = {"rows": 0, "columns": [], "notes": [], "problem": None, "sheets": []}
    try:
        form["sheets"] = list_sheet_names(path)
        frame = _read_frame(path, settings)
        settings = _update_roles(frame, replace(settings, is_log=True) if is_xes_file(path) else settings)
        form["rows"] = len(frame)
        form["columns"] = [
            {"name": str(name), "examples": _format_examples(cells), "type": None} for name, cells in frame.items()
        ]
        if not settings.is_log:
            data = prepare_data(path, DataOptions(**settings.read_options, **settings.preprocessing_options))
            if data.reader.options.metric_column and not settings.roles:
                settings = replace(settings, roles=_list_long_format_roles(data.reader.options))
            kinds = _get_variable_kinds(data)
            translate_hint = partial(translate_hint_to_controls, is_log=False)
            form["notes"] = [diagnostic.format_message(translate_hint) for diagnostic in data.diagnostics]
            for column in form["columns"]:
                column["type"] = kinds.get(column["name"])
    except InputError as error:
        form["problem"] = translate_error(error, path, settings)
        has_remedy = len(form["sheets"]) > 1 or any(
            name in settings.read_options for name, _ in find_options(str(error))
        )
        if is_new and not form["rows"] and not has_remedy:
            raise InputError(form["problem"]) from error
    form |= {"file": path.name, "types": TYPE_NAMES, "is_log": settings.is_log, "roles": settings.available_roles}
    return Preview(
        [column["name"] for column in form["columns"]], render_template("app/columns.html", **form)
    ), settings


def _read_frame(path: Path, settings: ColumnSettings) -> pd.DataFrame:
    if is_xes_file(path):
        return read_xes(path).frame
    frame = read_file(path, ReadOptions(**settings.read_options), [], as_text=True)
    if not isinstance(frame, pd.DataFrame):
        raise InputError("This is a covariance matrix. Give it to `propter discover`; the app needs the rows.")
    if frame.shape[1] > _MAX_COLUMNS:
        raise InputError(f"The app takes up to {_MAX_COLUMNS:,} columns. Give this file to `propter discover`.")
    if frame.empty:
        raise InputError(f"{path} has no rows.")
    return frame


def _update_roles(frame: pd.DataFrame, settings: ColumnSettings) -> ColumnSettings:
    """Drop the settings of absent columns. By default, a file is a log if it has a log's columns and repeats a case."""
    names = {*map(str, frame.columns)}
    roles, types = (
        {name: value[name] for name in value if name in names} for value in (settings.roles, settings.types)
    )
    if settings.is_log is not False and not roles:
        with suppress(InputError):
            columns_by_role = infer_roles(frame, LogOptions())
            if settings.is_log or frame[columns_by_role["case"][0]].nunique() < len(frame):
                roles = {name: role for role, columns in columns_by_role.items() for name in columns}
                settings = replace(settings, is_log=True)
    return replace(settings, is_log=bool(settings.is_log), roles=roles, types=types)


def _get_variable_kinds(data: PreparedData) -> dict[str, Kind]:
    """Return the type of each column that was not set aside. An event column is not, but merged into its duration."""
    assert data.table is not None
    excluded = {*data.excluded_columns} - {pair.event for pair in data.table.roles.censored_times}
    return {variable.name: variable.kind for variable in data.table.variables if variable.name not in excluded}


def _list_long_format_roles(options: DataOptions) -> dict[str, str]:
    roles = {str(options.time): "time", str(options.value_column): "value_column"}
    return roles | dict.fromkeys(options.metric_column, "metric_column")


def _format_examples(cells: pd.Series) -> str:
    texts = dict.fromkeys(str(format_cell(cell)) for cell in get_first_values(cells, 200))
    truncated = [
        text if len(text) <= _MAX_EXAMPLE_LENGTH else f"{text[:_MAX_EXAMPLE_LENGTH]}…"
        for text in [*texts][:_EXAMPLE_COUNT]
    ]
    return " · ".join(truncated)
