"""What the user has chosen for a file. Only these options reach a search, so no request can name a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from propter.api.discovery import discover
from propter.api.processes import process
from propter.api.result import Result
from propter.core.errors import InputError, get_by_name
from propter.core.options import BooleanOption, ChoiceOption, MappingOption, NameOption, ValidatedOptions
from propter.data.options import TYPE_NAMES
from propter.graph.answers import Answer, AnswerRules, Statement, drop_columns, merge_answer
from propter.graph.knowledge import ROLE_KINDS, Knowledge, UnknownColumnsError
from propter.io.options import EncodingOption

PREPROCESSING_OPTIONS = ("missing", "wild", "ranks", "dependent", "use_names")

_KNOWLEDGE_ROLES = (*ROLE_KINDS, "outcome")


class Role(NamedTuple):
    """`heading` groups the role in a menu. A role that `is_unique` moves to the last column that is given it."""

    label: str
    heading: str
    is_unique: bool = True


# Each key is the name of the option that takes the role's columns.
TABLE_ROLES = frozendict(
    outcome=Role("The outcome", "What you know"),
    fixed=Role("Nothing here causes it", "What you know", is_unique=False),
    final=Role("It causes nothing here", "What you know", is_unique=False),
    randomized=Role("Assigned at random", "What you know", is_unique=False),
    time=Role("The time of each row", "Study design"),
    group=Role("A batch, subject or site", "Study design", is_unique=False),
    cluster=Role("A cluster of dependent rows", "Study design", is_unique=False),
    sample_weight=Role("A sampling weight", "Study design"),
    duration=Role("Time to an event", "Study design"),
    event=Role("The event indicator", "Study design"),
    targets=Role("What an experiment set", "Study design"),
    metric_column=Role("A metric's name", "Long format", is_unique=False),
    value_column=Role("A metric's value", "Long format"),
    ignore=Role("Leave it out", "Other", is_unique=False),
)
LOG_ROLES = frozendict(
    case=Role("The case", "The event"),
    activity=Role("The activity", "The event"),
    time=Role("When it happened", "The event", is_unique=False),
    start=Role("When work started", "The event", is_unique=False),
    end=Role("When work ended", "The event", is_unique=False),
    lifecycle=Role("Start or complete", "The event"),
    resource=Role("Who did it", "The event"),
    team=Role("Their team", "The event"),
    outcome=Role("The outcome", "Other"),
    late=Role("Filled in at the end", "Other", is_unique=False),
    ignore=Role("Leave it out", "Other", is_unique=False),
)


@dataclass(frozen=True)
class ColumnSettings(ValidatedOptions):
    """The fields of the columns screen. None leaves an option at its default."""

    is_log: bool | None = BooleanOption("Whether the rows are events. By default the columns decide.")(None)
    roles: Mapping[str, str] = MappingOption("The roles, but for those that are knowledge of a table.")({})
    types: Mapping[str, str] = MappingOption("The types to override.", ChoiceOption(choices=TYPE_NAMES))({})
    allow: str | None = ChoiceOption("What the graph may have.", ("hidden", "cycles"))(None)
    lags: str | None = ChoiceOption(choices=("0", "1", "2", "3", "6", "12"))(None)
    event_level: str | None = NameOption("The value of the event column that marks an event.")(None)
    missing: str | None = NameOption("Codes of missing values, separated by commas.")(None)
    wild: bool | None = BooleanOption()(None)
    ranks: bool | None = BooleanOption()(None)
    dependent: bool | None = BooleanOption()(None)
    use_names: bool | None = BooleanOption()(None)
    encoding: str | None = EncodingOption()(None)
    sheet: str | None = NameOption()(None)
    decimal: str | None = ChoiceOption(choices=(".", ","))(None)
    day_first: bool | None = BooleanOption()(None)
    header: bool | None = BooleanOption()(None)

    @property
    def available_roles(self) -> Mapping[str, Role]:
        return LOG_ROLES if self.is_log else TABLE_ROLES

    @property
    def non_variable_columns(self) -> set[str]:
        """The columns whose role keeps them out of the graph. An event is merged into its duration."""
        return {name for name, role in self.roles.items() if role not in ("duration", "event", "outcome", "late")}

    @property
    def read_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("encoding", "sheet", "decimal", "day_first", "header")}

    @property
    def preprocessing_options(self) -> dict[str, Any]:
        options = {name: getattr(self, name) for name in PREPROCESSING_OPTIONS}
        options["missing"] = self.missing and [code.strip() for code in self.missing.split(",") if code.strip()]
        return {name: value for name, value in options.items() if value is not None}

    @property
    def role_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {}
        for name, role in self.roles.items():
            options[role] = name if self.available_roles[role].is_unique else [*options.get(role, ()), name]
        if "event" in options and self.event_level:
            options["event"] += f"={self.event_level}"
        if "time" in options and self.lags and not self.is_log:
            options["lags"] = int(self.lags)
        return options

    def with_option(self, name: str, value: Any) -> Self:
        """Return the settings with a new value of a field that is not by column. A log and a table share no role."""
        if name not in self.declared_options().keys() - {"roles", "types"}:
            raise InputError(f"The columns screen has no option {name!r}.")
        settings = replace(self, **{name: value})
        return settings if settings.is_log == self.is_log else replace(settings, roles={})


@dataclass(frozen=True)
class SearchRequest:
    """Everything that determines a result. `knowledge` may name columns that the settings leave out."""

    path: Path
    settings: ColumnSettings
    knowledge: Knowledge = field(default_factory=Knowledge)

    @property
    def displayed_roles(self) -> dict[str, str]:
        """Each column's role. Of several, a role in the design comes first, and then the outcome."""
        if self.settings.is_log:
            return dict(self.settings.roles)
        roles = {name: role for role in ROLE_KINDS for name in getattr(self.knowledge, role)}
        return roles | ({self.knowledge.outcome: "outcome"} if self.knowledge.outcome else {}) | {**self.settings.roles}

    def with_role(self, column: str, role: str | None) -> Self:
        """Return the request with `role` in place of the roles of `column`. It keeps every edge that still can hold."""
        is_unique = role is not None and get_by_name("role", role, self.settings.available_roles).is_unique
        roles = {
            name: other
            for name, other in self.settings.roles.items()
            if name != column and not (is_unique and other == role)
        }
        if role is not None and (self.settings.is_log or role not in _KNOWLEDGE_ROLES):
            roles[column] = role
        knowledge = self.knowledge
        if not self.settings.is_log:
            if role == "duration" and knowledge.outcome in (None, column):
                role = "outcome"
            answer = Answer(
                added=[Statement(kind, (column,)) for kind in _KNOWLEDGE_ROLES if kind == role],
                withdrawn=[
                    Statement(kind, (column,)) for kind in _KNOWLEDGE_ROLES if (role, kind) != ("outcome", "final")
                ],
            )
            knowledge = merge_answer(knowledge, answer, AnswerRules())
        return replace(self, settings=replace(self.settings, roles=roles), knowledge=knowledge)

    def run(self) -> Result:
        """Search with the knowledge of the columns that are variables under these settings."""
        knowledge = drop_columns(self.knowledge, self.settings.non_variable_columns)
        try:
            return self._search(knowledge)
        except UnknownColumnsError as error:  # The columns of a log are derived, so only reading it tells them.
            return self._search(drop_columns(knowledge, error.names))

    def _search(self, knowledge: Knowledge) -> Result:
        settings = self.settings
        options: dict[str, Any] = {"knowledge": knowledge, **settings.read_options, **settings.role_options}
        options |= {settings.allow: True} if settings.allow else {}
        if settings.is_log:
            return process(self.path, **options)
        excluded = settings.non_variable_columns
        options["types"] = {name: kind for name, kind in settings.types.items() if name not in excluded}
        return discover(self.path, **options, **settings.preprocessing_options)
