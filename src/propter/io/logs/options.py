"""Options for reading an event log. Each is a keyword of `propter.process`, and a flag."""

from collections.abc import Sequence
from dataclasses import dataclass

from propter.core.options import NameListOption, NameOption
from propter.io.options import ReadOptions


@dataclass(frozen=True)
class LogOptions(ReadOptions):
    case: str | None = NameOption("The column that identifies each case.")(None)
    activity: str | None = NameOption("The column of activities, or a classifier of an XES file.")(None)
    time: Sequence[str] | None = NameListOption("The column of timestamps, or those of a date and a time of day.")(None)
    start: Sequence[str] | None = NameListOption("The column that says when work on each activity started.")(None)
    end: Sequence[str] | None = NameListOption("The column that says when it ended.")(None)
    lifecycle: str | None = NameOption("The column that says whether a row starts or completes its activity.")(None)
    resource: str | None = NameOption("The column of who did each activity.")(None)
    team: str | None = NameOption("The column of the team that did it.")(None)
    business_hours: str | None = NameOption("Count only these hours, such as 'Mon-Fri 09:00-17:00'; or 'auto'.")(None)
    late: Sequence[str] = NameListOption("Attributes that were filled in only at the end of a case.")(())
