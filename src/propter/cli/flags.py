"""Flags that several commands share, and their translation into keyword arguments."""

import json
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import Any

import click

from propter.core.errors import InputError
from propter.core.options import BooleanOption, MappingOption, NameListOption, NameOption, Option
from propter.data.options import SURVEY_OPTIONS, DataOptions, Descriptions
from propter.io.options import ReadOptions
lazy from propter.io.data_dictionary import read_data_dictionary

type Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

_FLAG_OVERRIDES = {"day_first": "--day-first/--month-first", "types": "--type"}
_DATA_OPTIONS = DataOptions.declared_options()


def combine_decorators(*decorators: Decorator) -> Decorator:
    return lambda function: reduce(lambda result, decorator: decorator(result), reversed(decorators), function)


def create_names_flag(flag: str, help: str, *name: str) -> Decorator:
    """Return a flag that takes comma-separated names. To give a name that contains a comma, repeat the flag."""
    return click.option(
        flag, *name, metavar="A,B", multiple=True, help=help, callback=lambda _, __, texts: _split_names(texts)
    )


def create_option_flag(name: str, option: Option) -> Decorator:
    """Return the flag for a declared option. The option validates the value later, as it does in Python."""
    dashed_name = name.replace("_", "-")
    flag = _FLAG_OVERRIDES.get(
        name, f"--{dashed_name}/--no-{dashed_name}" if isinstance(option, BooleanOption) else f"--{dashed_name}"
    )
    if isinstance(option, BooleanOption):
        return click.option(flag, name, default=None, help=option.help)
    if isinstance(option, NameListOption):
        return create_names_flag(flag, option.help, name)

    def parse_flag(_: click.Context, __: click.Parameter, raw_value: Any) -> Any:
        if isinstance(option, Descriptions):
            return _parse_descriptions(raw_value, flag) or None
        if isinstance(option, MappingOption):
            return parse_assignments(raw_value, flag, from_right=True) or None
        return None if raw_value is None else _parse_value(option, raw_value)

    help = f"{option.help} [{' | '.join(option.accepted_values)}]" if option.accepted_values else option.help
    is_mapping = isinstance(option, MappingOption)
    metavar = "COLUMN=VALUE" if is_mapping else "NAME" if isinstance(option, NameOption) else "VALUE"
    metavar = "FILE|COLUMN=TEXT" if isinstance(option, Descriptions) else metavar
    return click.option(flag, name, metavar=metavar, multiple=is_mapping, help=help, callback=parse_flag)


out = click.option("--out", metavar="DIR", help="The output directory for the files and the report.")
force = click.option("--force", is_flag=True, help="Replace files that propter did not write; but never an input.")
include_rows = click.option("--include-rows", is_flag=True, help="Save scatter plots of single rows, and every label.")
seed = click.option("--seed", type=int, default=0, help="The seed of every random number generator.")
jobs = click.option("--jobs", "--n-jobs", "n_jobs", type=int, default=-1, help="Threads; by default every core.")
scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler.")
truth = click.option("--truth", metavar="FILE", help="Compare with this true graph.")
outcome = click.option("--outcome", metavar="COLUMN", help="Links tend to point into this column. Rank its drivers.")
data = click.option("--data", metavar="FILE", help="The path of the table, if it has moved.")

_knowledge_flags = combine_decorators(
    click.option("--knowledge", metavar="FILE", help="What is already known, as TOML or in Tetrad's format."),
    create_names_flag("--fixed", "No other column causes these."),
    create_names_flag("--final", "These cause no other column."),
    create_names_flag("--randomized", "These were assigned at random, so they have no cause, hidden or not."),
)
search_flags = combine_decorators(
    click.option("--set", "settings", metavar="KEY=VALUE", multiple=True, help="An option; see `propter methods`."),
    _knowledge_flags,
    click.option("--time-limit", type=float, metavar="SECONDS", help="Then return the best graph so far."),
    seed,
    jobs,
)
read_flags = combine_decorators(*(create_option_flag(*item) for item in ReadOptions.declared_options().items()))
survey_flags = combine_decorators(*(create_option_flag(name, _DATA_OPTIONS[name]) for name in SURVEY_OPTIONS))
table_flags = combine_decorators(*(create_option_flag(*item) for item in _DATA_OPTIONS.items()))


def parse_assignments(texts: Iterable[str], flag: str, from_right: bool = False) -> dict[str, str]:
    parts = {text: text.rpartition("=") if from_right else text.partition("=") for text in texts}
    for text, (key, separator, _) in parts.items():
        if not (key and separator):
            raise InputError(f"{flag} takes NAME=VALUE, not {text!r}.")
    return {key: value for key, _, value in parts.values()}


def parse_literal(text: str) -> Any:
    """Parse a number, true, false or none. Return any other text unchanged."""
    try:
        return json.loads({"none": "null"}.get(text.lower(), text.lower())) if text[:1] not in '"[{' else text
    except ValueError:
        try:
            return float(text)
        except ValueError:
            return text


def build_keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """Convert the flags that were given to keyword arguments of the Python functions."""
    values = {name: value for name, value in flags.items() if value is not None and value != ()}
    settings = {
        key.replace("-", "_"): text for key, text in parse_assignments(values.pop("settings", ()), "--set").items()
    }
    return values | {key: _parse_value(_DATA_OPTIONS.get(key), text) for key, text in settings.items()}


def _parse_descriptions(texts: Iterable[str], flag: str) -> dict[str, str]:
    """Merge data dictionaries and assignments, of which the later take precedence."""
    descriptions: dict[str, str] = {}
    for text in texts:
        is_assignment = "=" in text and not Path(text).is_file()
        descriptions |= parse_assignments([text], flag) if is_assignment else read_data_dictionary(text)
    return descriptions


def _parse_value(option: Option | None, text: str) -> Any:
    if isinstance(option, NameListOption):
        return _split_names([text])
    return text if isinstance(option, NameOption) else parse_literal(text)


def _split_names(texts: Iterable[str]) -> tuple[str, ...]:
    texts = tuple(texts)
    return tuple(part.strip() for part in texts[0].split(",")) if len(texts) == 1 else texts
