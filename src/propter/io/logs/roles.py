"""Inference of each log column's role from its name. Two equally good candidates for a role are an error."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.formatting import format_names
from propter.io.columns import get_first_values
from propter.io.logs.lifecycle import is_lifecycle_column
from propter.io.logs.options import LogOptions
from propter.io.times import is_date_column, is_time_of_day_column, parse_timestamps

ColumnNames = tuple[str, ...]
Roles = dict[str, ColumnNames]

_ID, _TIME = "(id|no|nr|num|number|key|ref)", "(timestamp|datetime|time|date|at|on|ts)"
_LABEL, _EVENT = "(name|label|type)", "(activity|event|task|step)?"
_CASE_WORDS = (
    "ticket|incident|order|request|trace|process|processinstance|claim|application|visit|encounter|admission|stay"
    "|episode|job|workorder|issue|loan|invoice"
)
# For each role, space-separated patterns in order of preference. They match lower-case names without punctuation.
_NAME_PATTERNS = {
    "case": f"caseconceptname case{_ID} case ({_CASE_WORDS}){_ID} {_CASE_WORDS} .*{_ID}|patient",
    "activity": f"conceptname activity activity{_LABEL} (event|task|step|action){_LABEL}? status|stage",
    "lifecycle": "lifecycletransition lifecycle.*|transition.*|eventtype|status|state|type|phase|event",
    "resource": "orgresource resource(id|name)? (agent|assignee|assignedto|user|operator|performer|employee)(id|name)?",
    "team": "orggroup (team|assignmentgroup|assignedgroup)(id|name)? (work)?group department|orgrole|role",
    "start": f"{_EVENT}(start|started|begin){_TIME}?|{_TIME}(start|started|begin)",
    "end": f"{_EVENT}(end|ended|completed?|completion|finish|finished|stop){_TIME}?|{_TIME}(end|complete)",
    "time": f"timetimestamp timestamp (event|activity)?{_TIME} .*timestamp",
}
_TIME_ROLES = ("start", "time", "end")
_SAMPLE_CASE_COUNT = _SAMPLE_ROW_COUNT = 500


def infer_roles(frame: pd.DataFrame, options: LogOptions, activity: ColumnNames = ()) -> Roles:
    """Return the columns of each role in the log. There is either a "time", or a "start" and an "end".

    `activity` gives the columns of an XES file's activity classifier.
    """
    specified = {role: getattr(options, role) for role in _NAME_PATTERNS}
    roles = {role: (names,) if isinstance(names, str) else tuple(names) for role, names in specified.items() if names}
    roles |= {"activity": activity} if activity else {}
    for name in (*(name for names in roles.values() for name in names), *options.ignore, *(options.columns or ())):
        if name not in frame.columns:
            raise create_unknown_name_error("column", name, frame.columns)
    matcher = _RoleMatcher(
        frame, roles, [name for name in frame.columns if name not in options.ignore], options.day_first
    )
    matcher.assign_role("lifecycle", lambda name: "lifecycle" in name.lower() or is_lifecycle_column(frame[name]))
    matcher.assign_role("activity", required=True)
    matcher.assign_role("resource")
    matcher.assign_role("team")
    matcher.assign_role("case", _is_identifier_name, required=True)
    matcher.assign_time_roles()
    return matcher.roles


def describe_roles(roles: Roles) -> list[Diagnostic]:
    order = ("case", "activity", "time", "start", "end", "lifecycle", "resource", "team")
    return [Diagnostic.create("log_role_assigned", roles[role], role=role) for role in order if role in roles]


def _is_identifier_name(name: str) -> bool:
    """Return false for a word that merely ends in an identifier suffix, such as 'paid'."""
    return not re.search(f"[a-z]{_ID}$", name) or bool(re.match(f"case|patient|{_CASE_WORDS}", name.lower()))


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class _RoleMatcher:
    def __init__(self, frame: pd.DataFrame, roles: Roles, candidates: list[str], day_first: bool | None) -> None:
        self._frame, self.roles, self._candidates, self._day_first = frame, roles, candidates, day_first

    @property
    def _unassigned(self) -> list[str]:
        return [name for name in self._candidates if not any(name in names for names in self.roles.values())]

    def assign_role(
        self, role: str, is_eligible: Callable[[str], bool] = lambda _: True, required: bool = False
    ) -> None:
        if role in self.roles:
            return
        for pattern in _NAME_PATTERNS[role].split():
            if matches := [
                name for name in self._unassigned if re.fullmatch(pattern, _normalize_name(name)) and is_eligible(name)
            ]:
                self.roles[role] = (self._select_unique(role, matches),)
                return
        if required:
            raise self._create_missing_role_error(role)

    def _create_missing_role_error(self, role: str) -> InputError:
        frame = self._frame
        location = f" in line {frame.index[0] - 1}" if frame.index.name == "line" and len(frame) else ""
        return InputError(
            f"The log has no {role} column among {format_names(frame.columns)}{location}. Name it with {role}=."
        )

    def _select_unique(self, role: str, names: list[str]) -> str:
        """Return the one column among `names` for `role`, or raise `InputError` if the choice is ambiguous.

        Columns that partition the rows identically, such as a code and its label, are equivalent. Row identifiers
        are ignored.
        """
        if role in _TIME_ROLES:
            names = list(dict.fromkeys(self._find_finer_timestamp(name, [*names, *self._unassigned]) for name in names))
        if len(names) == 1:
            return names[0]
        codes = {name: pd.factorize(self._frame[name])[0] for name in names}
        if role not in _TIME_ROLES:
            names = [name for name in names if codes[name].max() + 1 < len(self._frame)] or names
        if not all(np.array_equal(codes[name], codes[names[0]]) for name in names):
            raise InputError(f"Each of {format_names(names)} could be the {role} column. Specify which with {role}=.")
        return next((name for name in names if not re.search(f"{_ID}$", _normalize_name(name))), names[0])

    def _find_finer_timestamp(self, name: str, candidates: list[str]) -> str:
        """Return the first of `candidates` that adds a time of day to the dates in column `name`, or else `name`."""
        sample = self._frame.iloc[:: len(self._frame) // _SAMPLE_ROW_COUNT + 1]

        def parse_days(column: str) -> pd.Series:
            with suppress(InputError):
                if is_date_column(sample[column]) or _is_numeric_timestamp(sample[column]):
                    return pd.Series(parse_timestamps(sample[column], self._day_first) / 86_400)
            return pd.Series(np.nan, range(len(sample)))

        def has_time_of_day(days: pd.Series) -> bool:
            return (days % 1).round(6).nunique() > 2  # Local midnight is two UTC times, with daylight saving.

        if has_time_of_day(days := parse_days(name)) or days.isna().all():
            return name
        # Time zones may shift one column against the other by up to 14 hours.
        return next(
            (
                other
                for other in candidates
                if has_time_of_day(times := parse_days(other))
                and (times - days).between(-0.6, 1.6).equals(days.notna())
            ),
            name,
        )

    def assign_time_roles(self) -> None:
        roles, frame = self.roles, self._frame
        time_columns = [name for name in self._candidates if is_time_of_day_column(frame[name])]
        date_columns = [name for name in self._candidates if name not in time_columns and is_date_column(frame[name])]
        # A date that is constant within each case, such as the day of opening, is not an event's timestamp.
        varying_columns = self._find_columns_varying_within_cases()

        def is_event_time(name: str) -> bool:
            """Where date and time of day are separate columns, the time of day represents both."""
            is_time = name in date_columns or name in time_columns or _is_numeric_timestamp(frame[name])
            return (
                name in varying_columns
                and is_time
                and not any(self._find_date_column(time_column, date_columns) == name for time_column in time_columns)
            )

        self.assign_role("start", is_event_time)
        if "time" not in roles or "start" not in roles:
            self.assign_role("end", is_event_time)
        if not {"start", "end"} <= roles.keys():
            self.assign_role("time", is_event_time)
        if not roles.keys() & {"start", "end", "time"}:
            self.assign_role(
                "time", lambda name: name in varying_columns or not set(date_columns) & set(varying_columns)
            )
        if not roles.keys() & {"start", "end", "time"}:
            remaining = [name for name in [*date_columns, *time_columns] if is_event_time(name)] or date_columns
            if not remaining:
                raise self._create_missing_role_error("time")
            roles["time"] = (self._select_unique("time", remaining),)
        timestamps = [roles.pop(role) for role in _TIME_ROLES if role in roles]
        timestamps = [self._pair_date_and_time(names, date_columns, time_columns) for names in timestamps]
        start, end = timestamps[0], timestamps[-1]
        roles |= {"time": start} if start == end else {"start": start, "end": end}

    def _find_columns_varying_within_cases(self) -> list[str]:
        case = self._frame[self.roles["case"][0]]
        rows = np.flatnonzero(case.isin(case.iloc[:: -(-len(case) // _SAMPLE_CASE_COUNT)]))
        distinct_counts = self._frame[self._unassigned].iloc[rows].groupby(pd.factorize(case.iloc[rows])[0]).nunique()
        return distinct_counts.columns[distinct_counts.max() > 1].tolist()

    def _pair_date_and_time(self, names: ColumnNames, date_columns: list[str], time_columns: list[str]) -> ColumnNames:
        if len(names) > 1:
            return names
        if names[0] not in time_columns:
            partners = [name for name in time_columns if self._find_date_column(name, date_columns) == names[0]]
            return (*names, *partners) if len(partners) == 1 else names
        if (date := self._find_date_column(names[0], date_columns)) is None:
            raise InputError(f"{names[0]!r} has times of day with no date. Name both columns with time=.")
        return date, names[0]

    @staticmethod
    def _find_date_column(time_column: str, date_columns: list[str]) -> str | None:
        """Return 'Start date' for 'Start time', or else a column named 'Date', or else the only date column."""
        stems = {
            re.sub("date|day", "", _normalize_name(name)): name
            for name in date_columns
            if "time" not in _normalize_name(name)
        }
        only_date = next(iter(stems.values())) if len(date_columns) == len(stems) == 1 else None
        return stems.get(re.sub("time|clock|hour", "", _normalize_name(time_column))) or stems.get("") or only_date


def _is_numeric_timestamp(column: pd.Series) -> bool:
    """Return whether the first value has five or more digits, like a Unix time or a spreadsheet serial date."""
    return any(re.fullmatch(r"\d{5,}([.,]\d*)?", str(cell)) for cell in get_first_values(column, 1))
