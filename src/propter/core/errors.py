"""The exception that invalid input raises, and name look-ups that raise it with a suggestion."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches

from propter.core.formatting import format_names


class InputError(ValueError):
    """The data, a file or an option is invalid. The message names the cause."""


def create_unknown_name_error(kind: str, name: object, choices: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among `choices`, with the closest match as a suggestion."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    message = f"Unknown {kind} {name!r}."
    if matches := get_close_matches(str(name).lower(), by_lowercase, n=1, cutoff=0.5):
        message += f" Did you mean {by_lowercase[matches[0]]!r}?"
    elif by_lowercase:
        message += f" Choose from {format_names(by_lowercase.values(), limit=24)}."
    return InputError(message)


def get_by_name[T](kind: str, name: str, choices: Mapping[str, T]) -> T:
    """Return `choices[name]`, or raise an `InputError` that suggests the closest match."""
    if name not in choices:
        raise create_unknown_name_error(kind, name, choices)
    return choices[name]
