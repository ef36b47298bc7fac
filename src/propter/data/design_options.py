"""The options that declare the study design: groups, time order, interventions, weights and censoring."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from propter.core.errors import InputError
from propter.core.options import IntegerOption, NameListOption, NameOption, Option
from propter.io.options import ReadOptions


class LagsOption(Option):
    @property
    def accepted_values(self) -> Sequence[str]:
        return ("auto",)

    def check(self, name: str, value: Any) -> Any:
        try:
            return value if isinstance(value, str) and value == "auto" else IntegerOption().check(name, value)
        except InputError:
            raise self._create_error(name, "'auto' or a whole number of at least 0", value) from None


@dataclass(frozen=True)
class DesignOptions(ReadOptions):
    group: Sequence[str] = NameListOption("Columns of batches, subjects or sites, whose effects are removed.")(())
    time: str | None = NameOption("A column of times. The rows are then a series, or one for each group.")(None)
    lags: int | Literal["auto"] = LagsOption(
        "How many steps back a cause may lie. With a time they are chosen by default; 0 only orders the rows."
    )(None)
    metric_column: Sequence[str] = NameListOption("In a long table, the columns that name each row's metric.")(())
    value_column: str | None = NameOption("In a long table, the column of the metrics' values.")(None)
    targets: str | None = NameOption("A column that lists the variables set by experiment in each row.")(None)
    sample_weight: str | None = NameOption("A column of sampling weights, for effects and what-ifs.")(None)
    cluster: Sequence[str] = NameListOption("Columns of clusters of dependent rows, for standard errors only.")(())
    duration: str | None = NameOption("A column of times to an event or to the end of follow-up.")(None)
    event: str | None = NameOption("The column that marks the durations that end in an event; or COLUMN=LEVEL.")(None)

    def __post_init__(self) -> None:
        for name in ("group", "cluster", "metric_column"):
            if getattr(self, name) is None:
                object.__setattr__(self, name, ())
        if self.lags is None:
            object.__setattr__(self, "lags", 0 if self.time is None else "auto")
        super().__post_init__()
        if (self.duration is None) != (self.event is None):
            raise InputError("duration= and event= must be given together.")
        for column in (self.duration, self.event) if self.duration is not None else ():
            if self.duration == self.event or column in (*self.role_columns, *self.ignore):
                raise InputError(f"duration= and event= need columns of their own, but {column!r} has another role.")

    @property
    def is_time_ordered(self) -> bool:
        """Whether the rows are declared to be in time order."""
        return self.time is not None or bool(self.lags)

    @property
    def role_columns(self) -> list[str]:
        """The columns that have a role in the design, and so are not variables. `columns` can retain a cluster."""
        clusters = (name for name in self.cluster if name not in (self.columns or ()))
        names = (*self.group, self.time, self.targets, self.sample_weight, *clusters)
        return [name for name in dict.fromkeys(names) if name is not None]

    def split_event(self, column_names: Collection[str]) -> tuple[str, str | None]:
        """Return the event's column, and its level if `event` has the form `column=level`."""
        assert self.event is not None
        column, separator, level = self.event.partition("=")
        return (column, level) if separator and self.event not in column_names else (self.event, None)

    def list_censoring_columns(self, column_names: Collection[str]) -> list[str]:
        """Return the declared duration and event columns, if any."""
        return [] if self.duration is None else [self.duration, self.split_event(column_names)[0]]
