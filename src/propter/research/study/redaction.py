"""Keeping this machine's paths and the table's cells out of a study's files, which are shared."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from propter.methods import format_options
from propter.methods.base import Method

_ROOT = r"(?:/|[A-Za-z]:[\\/]|\\\\)"
# From a root to the last separator. Only between quotation marks can a name be known to go on after a space.
_DIRECTORIES = re.compile(rf"""(?<=['"]){_ROOT}[^'"\n]*[\\/]|(?<![\w.)\]/]){_ROOT}(?:[^\s'"\\/]+[\\/]+)+""")
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1)[^\\])+)\1""")


def format_redacted_options(method: Method) -> str:
    """Format the options, with each absolute path replaced by its base name and a short hash."""
    text = format_options(method)
    for option, value in method.options.items():
        for path in _find_absolute_paths(value):
            abbreviation = f"{Path(path).name}#{hashlib.sha256(os.fsencode(path)).hexdigest()[:6]}"
            before, separator, rest = text.partition(f"{option}=")
            text = before + separator + rest.replace(path, abbreviation, 1)
    return text


def _find_absolute_paths(value: object) -> Iterator[str]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _find_absolute_paths(item)
    elif isinstance(value, str | os.PathLike) and Path(value).is_absolute():
        yield os.fspath(value)


def format_redacted_error(error: BaseException, method: Method | None = None, data: pd.DataFrame | None = None) -> str:
    """Return the error's message, with only the base name of each path, and "…" for any quoted cell."""
    message = f"{type(error).__name__}: {error}"
    for path in _find_absolute_paths([*method.options.values()] if method else []):
        message = message.replace(path, Path(path).name)
    if data is not None and _QUOTED.search(message):
        texts = data.select_dtypes(exclude="number")
        cells = "\n".join(repr(str(cell)) for name in texts for cell in texts[name].unique())
        names = set(data.columns)
        message = _QUOTED.sub(lambda quote: "…" if quote[2] in cells and quote[2] not in names else quote[0], message)
    return _DIRECTORIES.sub("", message)
