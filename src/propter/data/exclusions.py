"""The record of the columns that take no part in the search."""

from collections import defaultdict
from collections.abc import Hashable

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError

_MAX_REPORTED_REASONS = 6


class ExcludedColumns:
    """Excluded columns, grouped by reason. Unless `is_allowed`, excluding a column raises an `InputError`."""

    def __init__(self, is_allowed: bool) -> None:
        self._is_allowed = is_allowed
        self._names_by_reason: defaultdict[tuple[str, frozendict[str, Hashable]], list[str]] = defaultdict(list)

    def add_column(self, name: str, code: str, **values: Hashable) -> None:
        """Exclude the column `name`. The reason is the diagnostic `code`, with its `values`."""
        if not self._is_allowed:
            raise InputError(
                f"With prepare=False, column {name!r} must be named in ignore=. "
                f"Preprocessing would report: {Diagnostic.create(code, [name], **values)}"
            )
        self._names_by_reason[code, frozendict(values)].append(name)

    def add(self, name: str, reason: str) -> None:
        """Exclude the column `name`, for a `reason` that is given as text."""
        self.add_column(name, "column_excluded", reason=reason)

    @property
    def names(self) -> set[str]:
        return {name for names in self._names_by_reason.values() for name in names}

    def to_diagnostics(self) -> list[Diagnostic]:
        """Return a diagnostic for each of the first `_MAX_REPORTED_REASONS` reasons, and one for all the others."""
        diagnostics = [
            Diagnostic.create(code, names, **values) for (code, values), names in self._names_by_reason.items()
        ]
        if remaining_names := [name for reason in diagnostics[_MAX_REPORTED_REASONS:] for name in reason.columns]:
            diagnostics[_MAX_REPORTED_REASONS:] = [Diagnostic.create("further_columns_excluded", remaining_names)]
        return diagnostics
