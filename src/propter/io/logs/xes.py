"""XES event logs (IEEE 1849), as a frame with one row for each event. A trace's attributes get the prefix "case:"."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from sys import intern
from typing import Any, NamedTuple
from xml.parsers import expat

import numpy as np
import pandas as pd

from propter.core.errors import InputError
from propter.core.files import FilePath, get_content_suffix, open_binary

_Cells = list[str | None]

_STANDARD_EXTENSION = re.compile(r"/(concept|time|lifecycle|org)\.xesext$")
_NAME_KEY, _LIFECYCLE_KEYS = "concept:name", ("lifecycle:transition", "lifecycle:state")


class XesLog(NamedTuple):
    """A parsed log. `classifiers` maps each classifier's name to the attribute keys that define its event classes."""

    frame: pd.DataFrame
    classifiers: dict[str, tuple[str, ...]]

    @property
    def activity_keys(self) -> tuple[str, ...]:
        """The keys of the activity classifier. Other classifiers may group events by resource or by any attribute."""
        for name, keys in self.classifiers.items():
            if _NAME_KEY in keys or "activit" in name.lower():
                return keys
        other_classifiers = (keys for keys in self.classifiers.values() if not keys[0].startswith("org:"))
        return () if _NAME_KEY in self.frame else next(other_classifiers, ())


def is_xes_file(path: FilePath) -> bool:
    return ".xes" in (get_content_suffix(path), *map(str.lower, Path(path).suffixes))


def read_xes(path: FilePath) -> XesLog:
    reader = _XesParser()
    with open_binary(path) as (stream, _):
        try:
            reader.parser.ParseFile(stream)
        except expat.ExpatError as error:
            raise InputError(
                f"Line {error.lineno} of {path} is not well-formed XML: {expat.ErrorString(error.code)}."
            ) from error
        except (LookupError, ValueError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
    if not reader.lines:
        raise InputError(f"{path} has no events.")
    event_count = len(reader.lines)
    columns = {
        reader.standardize_key(key): _drain_to_column(values, event_count) for key, values in reader.event_cells.items()
    }
    classifiers = {
        name: keys
        for name, key_list in reader.classifiers.items()
        if (
            keys := tuple(
                key for key in map(reader.standardize_key, reader.split_keys(key_list)) if key not in _LIFECYCLE_KEYS
            )
        )
        and set(keys) <= columns.keys()
    }
    trace_indices = np.asarray(reader.trace_indices)
    for key, values in reader.trace_cells.items():
        columns[f"case:{reader.standardize_key(key)}"] = _drain_to_column(values, reader.trace_count).take(
            trace_indices
        )
    # Names need not be unique, or even present, so a case is identified by its trace's index.
    columns[f"case:{_NAME_KEY}"] = trace_indices
    return XesLog(pd.DataFrame(columns, pd.Index(np.asarray(reader.lines), name="line"), copy=False), classifiers)


def _drain_to_column(values: _Cells, length: int) -> Any:
    """Return `values` as a padded Arrow column, and clear the list, whose strings take several times the memory."""
    values.extend([None] * (length - len(values)))
    column = pd.array(values, "str")
    values.clear()
    return column


class _XesParser:
    """A streaming parser. Global attributes are ignored, since their values are placeholders such as UNKNOWN."""

    def __init__(self) -> None:
        self.trace_count = 0
        self.event_cells: dict[str, _Cells] = defaultdict(list)
        self.trace_cells: dict[str, _Cells] = defaultdict(list)
        self.lines, self.trace_indices = array("q"), array("q")
        self.classifiers: dict[str, str] = {}
        self._prefixes: dict[str, str] = {}
        self._open_tags: list[str] = [""]
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler = self._create_start_handler()
        # Pops the open tag with no call into Python, of which a large log would need millions.
        self.parser.EndElementHandler = partial(next, iter(self._open_tags.pop, None))
        self.parser.EntityDeclHandler = self._reject_entity

    def standardize_key(self, key: str) -> str:
        """Return `key` with the standard prefix of its extension, in place of the one that the log declares."""
        prefix, colon, local_name = key.partition(":")
        return f"{self._prefixes.get(prefix, prefix)}:{local_name}" if colon else key

    def split_keys(self, key_list: str) -> list[str]:
        """Split space-separated keys. A key that contains a space is quoted, or in older logs unquoted."""
        tokens, keys = [quoted or unquoted for quoted, unquoted in re.findall(r"'([^']*)'|(\S+)", key_list)], []
        while tokens:
            length = next((n for n in range(len(tokens), 1, -1) if " ".join(tokens[:n]) in self.event_cells), 1)
            keys.append(" ".join(tokens[:length]))
            tokens = tokens[length:]
        return keys

    def _create_start_handler(self) -> Callable[[str, dict[str, str]], None]:
        """Return a handler with a fast path for attributes of events and traces, which are nearly all elements."""
        open_tags, lines, event_cells, trace_cells = self._open_tags, self.lines, self.event_cells, self.trace_cells

        def handle_start(tag: str, attributes: dict[str, str]) -> None:
            parent = open_tags[-1]
            if parent == "event":
                cells, row = event_cells, len(lines) - 1
            elif parent == "trace" and "key" in attributes:
                cells, row = trace_cells, self.trace_count - 1
            else:
                self._handle_other_start(tag.rpartition(":")[2], attributes)  # Without its XML namespace.
                return
            open_tags.append("attribute")
            if "value" in attributes and "key" in attributes:
                values = cells[attributes["key"]]
                if len(values) < row:
                    values.extend([None] * (row - len(values)))
                if len(values) == row:
                    values.append(intern(attributes["value"]) if tag == "string" else attributes["value"])

        return handle_start

    def _handle_other_start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._open_tags[-1]
        if parent == "trace" and tag == "event":
            self.lines.append(self.parser.CurrentLineNumber)
            self.trace_indices.append(self.trace_count - 1)
        elif tag == "trace":
            self.trace_count += 1
        elif tag == "classifier" and attributes.get("scope", "event") == "event":
            self.classifiers.setdefault(attributes.get("name", ""), attributes.get("keys", ""))
        elif tag == "extension" and (match := _STANDARD_EXTENSION.search(attributes.get("uri", ""))):
            self._prefixes[attributes.get("prefix", "")] = match[1]
        self._open_tags.append("orphan event" if tag == "event" and parent != "trace" else tag)

    def _reject_entity(self, *_: Any) -> None:
        raise ValueError(f"line {self.parser.CurrentLineNumber} declares an XML entity, and entities are not expanded.")
