"""Messages spell an option as Python does, `name=value`. Other interfaces respell it for their own users."""

import re
from collections.abc import Callable

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_QUOTED}|\{{[^{{}}]+\}}|[-\w.]*\w"  # In a template, a value may be a replacement field.
# Quoted text is the user's, so it is matched only to be skipped.
_OPTION = re.compile(rf"(?<!\w)(?:{_QUOTED})|(?<![^\s(])(?P<name>[a-z][a-z0-9_]*)=(?P<value>{_VALUE})?")


def find_options(message: str) -> list[tuple[str, str | None]]:
    """Return the name and the value, if any, of each option in `message`."""
    return [(match["name"], match["value"]) for match in _OPTION.finditer(message) if match["name"]]


def replace_options(message: str, format_option: Callable[[str, str | None], str]) -> str:
    """Replace each option in `message` by `format_option(name, value)`."""
    return _OPTION.sub(
        lambda match: format_option(match["name"], match["value"]) if match["name"] else match[0], message
    )
