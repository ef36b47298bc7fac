"""The command line that reproduces a result, and the knowledge file that it may require."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from propter.core.errors import InputError
from propter.data.options import DataOptions
from propter.discovery.graph_with_data import USER_GRAPH_METHOD
from propter.discovery.record import Discovery
from propter.graph.knowledge import ROLE_KINDS, Knowledge
from propter.methods import METHODS, load_method_class
from propter.report.commands import Flag, append_flags, format_command

_KNOWLEDGE_FILE = "knowledge.toml"


def build_reproduction_command(result: Discovery, base_command: str | None) -> str:
    """Return the command that reproduces `result`. `base_command` is its start, if `discover` did not make it."""
    knowledge = result.knowledge
    flags: list[Flag] = [(role, name) for role in ROLE_KINDS for name in getattr(knowledge, role)]
    flags.append(("outcome", None if result.evidence.find("process") else knowledge.outcome))
    if result.method == USER_GRAPH_METHOD:
        return f"{append_flags(_format_table_command('fit', result), flags)} edges.csv"
    if needs_knowledge_file(knowledge):
        # Role flags stay, since the user's file may have the same name and lack what they gave as flags.
        flags = [
            *((flag, name) for flag, name in flags if name and _is_flag_safe(name)),
            ("knowledge", _KNOWLEDGE_FILE),
        ]
    return _build_search_command(result, base_command, flags)


def build_correction_command(result: Discovery, base_command: str | None, include_rows: bool) -> tuple[str, str]:
    """Return the command that repeats the search with a page's knowledge file, and the directory that it writes."""
    output_directory = f"{result.source.path.stem}-corrected" if result.source.path else "corrected"
    flags = [("knowledge", _KNOWLEDGE_FILE), ("include-rows", include_rows), ("out", output_directory)]
    return _build_search_command(result, base_command, flags), output_directory


def _format_table_command(name: str, result: Discovery) -> str:
    return format_command(name, str(result.source.path or "DATA"), generate_data_flags(result.source.options))


def _build_search_command(result: Discovery, base_command: str | None, flags: Iterable[Flag]) -> str:
    defaults = load_method_class(result.method)().options if result.method in METHODS else {}
    overrides = [
        ("set", f"{name}={getattr(value, '__name__', value)}")
        for name, value in result.options.items()
        if value != defaults.get(name)
    ]
    flags = [("method", result.method), *overrides, ("resamples", result.resamples), ("seed", result.seed), *flags]
    return append_flags(base_command or _format_table_command("discover", result), flags)


def needs_knowledge_file(knowledge: Knowledge) -> bool:
    return bool(knowledge.parts - set(ROLE_KINDS)) or not all(map(_is_flag_safe, knowledge.names))


def build_knowledge_files(result: Discovery, output_directory: Path) -> dict[str, str]:
    """Return the knowledge file by name; or nothing, if flags suffice or the user's file is already at its path."""
    path = (output_directory / _KNOWLEDGE_FILE).resolve()
    if not needs_knowledge_file(result.knowledge) or path in result.source.other_inputs:
        return {}
    with suppress(InputError):
        if Knowledge.read(path) == result.knowledge:
            return {}
    return {_KNOWLEDGE_FILE: _format_toml(result.knowledge)}


def _is_flag_safe(name: str) -> bool:
    """Return whether `name` survives a flag that is given once, which splits at commas and strips whitespace."""
    return "," not in name and name == name.strip()


def _format_toml(knowledge: Knowledge) -> str:
    """Serialize with JSON, whose strings and arrays are valid TOML once U+007F is escaped."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in asdict(knowledge).items() if value)
    return "".join(lines).replace("\x7f", "\\u007f")


def generate_data_flags(options: DataOptions) -> Iterator[Flag]:
    for option in fields(options):
        name, value = option.name, getattr(options, option.name)
        if name == "types":
            yield from (("type", f"{column}={kind}") for column, kind in value.items())
        elif name == "descriptions":
            yield from ((name, f"{column}={text}") for column, text in value.items())
        elif isinstance(value, tuple | list):
            # A repeated flag is not split at commas.
            yield from ((name, item) for item in value * (2 if len(value) == 1 and "," in value[0] else 1))
        elif name == "lags":
            yield "lags", str(value) if value != ("auto" if options.time else 0) else None
        elif value != option.default:
            yield (name, value) if isinstance(value, str) else ("set", f"{name}={value}")
