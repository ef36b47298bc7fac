"""Structured records of the product's decisions. Their wording is in `messages/`, one TOML file for each package.

A message has a `text`, which states the decision, and may have a `hint`, which names the options that override it in
Python's spelling. Both are `str.format` templates over `columns` and the diagnostic's values, with these format specs:

    {columns:names}        'a', 'b' and 'c'; `names 4` abbreviates after four
    {row_count:count row}  1 row, or 1,200 rows
    {estimate:number}      three significant digits
    {row_count:is|are}     the first alternative for a count or a length of 1, otherwise the second
"""

import string
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sized
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

from propter.core.formatting import format_count, format_names, format_number


@dataclass(frozen=True)
class Diagnostic:
    """One decision about the data, or one assumption that looks violated. `str()` words it for Python.

    Attributes:
        code: a stable identifier of the kind of decision, such as "duplicate_rows_dropped".
        columns: the columns that it concerns.
        values: the counts, estimates and names behind it, as JSON values.
    """

    code: str
    columns: tuple[str, ...] = ()
    values: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def create(cls, code: str, columns: Iterable[str] = (), **values: Any) -> Self:
        """Return a diagnostic whose `values` are converted from NumPy types and tuples to JSON types."""
        return cls(code, tuple(map(str, columns)), {name: _convert_to_json(value) for name, value in values.items()})

    @classmethod
    def from_note(cls, note: str | Self) -> Self:
        """Wrap plain text, as given by a user's own `Method` or by a result of format version 1 or 2."""
        return cls("note", values={"text": note}) if isinstance(note, str) else note

    def format_message(self, translate_hint: Callable[[str], str] = str) -> str:
        """Return the text and the hint.

        `translate_hint` respells the hint's options for an interface, or returns "" to omit the hint. It receives the
        template, so it never sees a column name or any other text of the user's.
        """
        message = load_messages()[self.code]
        template = " ".join(filter(None, [message["text"], translate_hint(message.get("hint", ""))]))
        return _MessageFormatter().vformat(template, (), {"columns": self.columns, **self.values})

    def __str__(self) -> str:
        return self.format_message()


@cache
def load_messages() -> dict[str, dict[str, str]]:
    """Return the message templates by diagnostic code."""
    paths = sorted(Path(__file__).with_name("messages").glob("*.toml"))
    return {code: message for path in paths for code, message in tomllib.loads(path.read_text("utf-8")).items()}


class _MessageFormatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec.split(" ", 1):
            case ["names", *limit]:
                return format_names(value, *map(int, limit))
            case ["count", noun]:
                return format_count(len(value) if isinstance(value, Sized) else value, noun)
            case ["number"]:
                return format_number(value)
        if "|" in format_spec:
            return format_spec.split("|")[(len(value) if isinstance(value, Sized) else value) != 1]
        return format(value, format_spec)


def _convert_to_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return [*map(_convert_to_json, value)] if isinstance(value, list | tuple) else value
