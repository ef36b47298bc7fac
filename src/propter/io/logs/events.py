"""Reading of an event log into activity instances, sorted by case and time."""

from dataclasses import dataclass
from functools import cached_property, reduce
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.io.columns import describe_row, locate_row
from propter.io.logs.calendars import TimeZone, count_business_hours, infer_schedule
from propter.io.logs.lifecycle import pair_lifecycle_rows
from propter.io.logs.options import LogOptions
from propter.io.logs.roles import ColumnNames, Roles, describe_roles, infer_roles
from propter.io.logs.xes import is_xes_file, read_xes
from propter.io.missing_tokens import is_missing_token
from propter.io.sources import load_data
from propter.io.times import find_placeholder_times, parse_timestamps

_MAX_NEGATIVE_DURATION_FRACTION = 0.02
_UNASSIGNED_LABELS = ("empty", "unassigned", "nobody")


class EncodedLabels(NamedTuple):
    """A code for each row (-1 if it is missing), and the name of each code."""

    codes: Ints
    names: list[str]

    def take(self, rows: Ints) -> EncodedLabels:
        return EncodedLabels(self.codes[rows], self.names)


class AttributeRecords(NamedTuple):
    """The attribute columns of every row of the log, sorted by case and then by time."""

    case: Ints
    hours: Floats
    columns: pd.DataFrame


@dataclass(frozen=True)
class CaseSortedEvents:
    """Events that are sorted by their `case`."""

    case: Ints

    @cached_property
    def first_indices(self) -> Ints:
        return np.flatnonzero(np.diff(self.case, prepend=-1))

    @cached_property
    def last_indices(self) -> Ints:
        return np.append(self.first_indices[1:], len(self.case)) - 1


@dataclass(frozen=True)
class EventLog(CaseSortedEvents):
    """One entry for each activity instance, sorted by case and then by end time.

    Cases are numbered in order of arrival, and times are hours since 1970, or business hours if those are counted.

    Attributes:
        start, end: equal where the log has one time for each activity.
        is_incomplete: whether the activity was started and, unlike others of its kind, never completed.
        arrival: for each case, the time of its first row.
        arrival_utc: the same, always in calendar hours.
        business_hours: the weekly schedule that is counted, or None for all hours.
        team_column: the attribute from which `team` was read.
    """

    activity: EncodedLabels
    start: Floats
    end: Floats
    is_incomplete: Bools
    resource: EncodedLabels | None
    team: EncodedLabels | None
    team_column: str | None
    arrival: Floats
    arrival_utc: Floats
    time_zone: TimeZone
    business_hours: str | None
    records: AttributeRecords

    @cached_property
    def has_work_times(self) -> bool:
        return bool((self.end > self.start).any())


def read_event_log(log: Any, options: LogOptions, diagnostics: list[Diagnostic]) -> EventLog:
    frame, roles = _load_frame_and_roles(log, options, diagnostics)
    for name in (*roles["case"], roles["activity"][0], *roles.get("time", ())):
        if (is_missing := frame[name].isna().to_numpy()).any():
            role = next(role for role, names in roles.items() if name in names)
            raise InputError(
                f"The {role} column {name!r} is empty in {describe_row(frame[name], int(is_missing.argmax()))}."
            )
    case = _encode_labels(frame[roles["case"][0]], ignore_case=False).codes
    activity = _encode_labels(_join_columns(frame, roles["activity"]))
    start_utc, end_utc, is_incomplete = _parse_intervals(frame, roles, options, diagnostics)
    time_zone = TimeZone.from_column(frame[(roles.get("time") or roles["end"])[-1]], end_utc)
    schedule = _select_schedule(options.business_hours, time_zone, start_utc, diagnostics)
    start, end = (count_business_hours(schedule, time_zone, utc) if schedule else utc for utc in (start_utc, end_utc))
    end = np.maximum(start, end) if schedule else end  # Local time goes back when daylight saving ends.
    closing_rows = opening_rows = np.arange(len(frame))
    row_hours = start
    if "lifecycle" in roles and "time" in roles:
        task_ids = case * len(activity.names) + activity.codes
        opening_rows, closing_rows, suspended_hours, is_incomplete = pair_lifecycle_rows(
            frame[roles["lifecycle"][0]], task_ids, end_utc, end
        )
        # Time spent suspended is waiting, not work.
        start, end = np.minimum(start[opening_rows] + suspended_hours, end[closing_rows]), end[closing_rows]
        end_utc = end_utc[closing_rows]
        if not len(closing_rows):
            raise InputError(
                f"No row of the lifecycle column {roles['lifecycle'][0]!r} starts or completes an activity."
            )
    activity_codes = activity.codes[closing_rows]
    is_incomplete &= (np.bincount(activity_codes, is_incomplete) < np.bincount(activity_codes) / 2)[activity_codes]
    case, arrival_utc = _renumber_by_arrival(case, start_utc, closing_rows, end_utc)
    # Ties are broken by each activity's mean rank within cases, so that the result does not depend on row order.
    mean_rank = (
        pd.Series(end_utc)
        .groupby(case[closing_rows])
        .rank(pct=True)
        .groupby(activity_codes)
        .transform("mean")
        .to_numpy()
    )
    order = np.lexsort((activity_codes, mean_rank, end_utc, start, end, case[closing_rows]))
    record_order = np.lexsort((activity.codes, start_utc, case))[np.count_nonzero(case < 0) :]
    instance_rows = opening_rows[order], closing_rows[order]
    team, resource = (
        _encode_performers(frame[roles[role][0]], *instance_rows) if role in roles else None
        for role in ("team", "resource")
    )
    return EventLog(
        case=case[closing_rows[order]],
        activity=activity.take(closing_rows[order]),
        start=start[order],
        end=end[order],
        is_incomplete=is_incomplete[order],
        resource=resource or team,
        team=team,
        team_column=roles["team"][0] if team else None,
        arrival=count_business_hours(schedule, time_zone, arrival_utc) if schedule else arrival_utc,
        arrival_utc=arrival_utc,
        time_zone=time_zone,
        business_hours=schedule,
        records=AttributeRecords(
            case[record_order],
            row_hours[record_order],
            frame[_select_attribute_names(frame, roles, options)].iloc[record_order],
        ),
    )


def _load_frame_and_roles(log: Any, options: LogOptions, diagnostics: list[Diagnostic]) -> tuple[pd.DataFrame, Roles]:
    classifier_keys: ColumnNames = ()
    if isinstance(log, str | PathLike) and is_xes_file(log):
        xes = read_xes(log)
        frame = xes.frame
        classifier_keys = xes.classifiers.get(options.activity, ()) if options.activity else xes.activity_keys
    elif isinstance(
        table := load_data(log, options, diagnostics, as_text=True, index_names=_get_index_names(log)), pd.DataFrame
    ):
        frame = table.dropna(how="all") if table.shape[1] and table.iloc[:, 0].hasnans else table
    else:
        raise InputError("An event log needs a row for each event.")
    if frame.empty:
        raise InputError("The log has no events.")
    roles = infer_roles(frame, options, classifier_keys)
    diagnostics.extend(describe_roles(roles))
    return frame, roles


def _select_schedule(
    option: str | None, time_zone: TimeZone, hours: Floats, diagnostics: list[Diagnostic]
) -> str | None:
    """Return the business hours to count, or None for all hours. `option` is the value of `business_hours=`."""
    schedule = infer_schedule(time_zone, hours) if option in (None, "auto") else option
    if schedule:
        code = "business_hours_counted" if option else "business_hours_available"
        diagnostics.append(Diagnostic.create(code, schedule=schedule))
    elif option:
        diagnostics.append(Diagnostic.create("business_hours_not_found"))
    return option and schedule


def _get_index_names(log: Any) -> list[str]:
    """Return the names of a frame's index levels, which may hold the case or the time."""
    return [name for name in log.index.names if isinstance(name, str)] if isinstance(log, pd.DataFrame) else []


def _select_attribute_names(frame: pd.DataFrame, roles: Roles, options: LogOptions) -> list[str]:
    """Return the columns that have no role, and the team column, since a case's first team is also an attribute."""
    role_columns = {name for role, names in roles.items() if role != "team" for name in names}
    names = [
        name for name in dict.fromkeys(options.columns or frame.columns) if name not in {*role_columns, *options.ignore}
    ]
    for name in options.late:
        if name not in names:
            raise create_unknown_name_error("attribute", name, names)
    return names


def _renumber_by_arrival(case: Ints, hours: Floats, closing_rows: Ints, ends: Floats) -> tuple[Ints, Floats]:
    """Return each row's case renumbered by arrival (-1 for a case with no activity instance), and the arrival times."""
    arrival, departure = np.full(case.max() + 1, np.inf), np.full(case.max() + 1, -np.inf)
    np.minimum.at(arrival, case, hours)
    np.maximum.at(departure, case[closing_rows], ends)
    order = np.lexsort((departure, arrival))
    order = order[np.isfinite(departure[order])]
    new_codes = np.full(len(arrival), -1)
    new_codes[order] = np.arange(len(order))
    return new_codes[case], arrival[order]


def _join_columns(frame: pd.DataFrame, names: ColumnNames) -> pd.Series:
    return reduce(lambda text, name: text + (" + " + frame[name]).fillna(""), names[1:], frame[names[0]])


def _encode_labels(column: pd.Series, ignore_case: bool = True) -> EncodedLabels:
    """Return codes in sorted order of name. Variant spellings share a code, named by the most frequent one."""
    cell_indices, cells = pd.factorize(column)
    spellings = np.array([str(cell).strip() for cell in cells.tolist()], object)
    normalized = pd.Series(spellings, dtype=str).str.normalize("NFKC")
    codes, keys = pd.factorize(normalized.str.lower().str.removesuffix(".") if ignore_case else normalized, sort=True)
    frequency_order = np.argsort(np.bincount(cell_indices + 1, minlength=len(cells) + 1)[1:], kind="stable")
    names = np.empty(len(keys), object)
    names[codes[frequency_order]] = spellings[frequency_order]
    return EncodedLabels(np.append(codes, -1)[cell_indices], names.tolist())


def _encode_performers(column: pd.Series, opening_rows: Ints, closing_rows: Ints) -> EncodedLabels:
    """Return each instance's resource or team: that of its closing row, or else that of its opening row."""
    codes, names = _encode_labels(column)
    is_unassigned = np.array([*(is_missing_token(name) or name.lower() in _UNASSIGNED_LABELS for name in names), True])
    codes = np.where(is_unassigned[codes], -1, codes)
    return EncodedLabels(np.where(codes[closing_rows] < 0, codes[opening_rows], codes[closing_rows]), names)


def _parse_intervals(
    frame: pd.DataFrame, roles: Roles, options: LogOptions, diagnostics: list[Diagnostic]
) -> tuple[Floats, Floats, Bools]:
    """Return each row's start and end in hours, and whether its end is missing."""
    names = roles.get("time") or roles["end"]
    end = _parse_hours(frame, names, options, diagnostics)
    start = _parse_hours(frame, roles["start"], options, diagnostics) if "start" in roles else end
    column = frame[names[-1]]
    if (has_no_time := np.isnan(start) & np.isnan(end)).any():
        row = describe_row(column, int(has_no_time.argmax()))
        raise InputError(f"Column {column.name!r} has no time in {row}, or a placeholder such as 1900-01-01.")
    if "start" in roles and roles["start"][0] == names[0]:  # With one date for both, an earlier end is on the next day.
        end = end + 24 * (end < start)
    if (is_negative := end < start).any():
        first_index = int(is_negative.argmax())
        if is_negative.mean() > _MAX_NEGATIVE_DURATION_FRACTION:
            raise InputError(
                f"In {describe_row(column, first_index)} and {is_negative.sum() - 1:,} more, {column.name!r} is before "
                f"{roles['start'][-1]!r}. Name the right columns with start= and end=."
            )
        location = locate_row(column, first_index)
        diagnostics.append(
            Diagnostic.create("negative_durations_zeroed", names, row_count=is_negative.sum(), **location)
        )
    return np.fmin(start, end), np.where(np.isnan(end), start, end), np.isnan(end)


def _parse_hours(frame: pd.DataFrame, names: ColumnNames, options: LogOptions, diagnostics: list[Diagnostic]) -> Floats:
    seconds = np.sum([parse_timestamps(frame[name], options.day_first) for name in names], axis=0)
    if (is_placeholder := find_placeholder_times(seconds)).any():
        row_count, location = is_placeholder.sum(), locate_row(frame[names[0]], int(is_placeholder.argmax()))
        diagnostics.append(Diagnostic.create("placeholder_dates_masked", names[:1], row_count=row_count, **location))
    return np.where(is_placeholder, np.nan, seconds / 3600)
