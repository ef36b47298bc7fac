"""Hints and errors worded for the app, in which a control on the columns screen stands for an option."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from propter.api.hints import find_options, replace_options
from propter.api.processes import ProcessResult
from propter.api.result import Result
from propter.app.settings import LOG_ROLES, TABLE_ROLES, ColumnSettings
from propter.core.errors import InputError
from propter.io.options import ENCODING_HINT
from propter.report.pages import translate_options

# Keyed by the option's name, or by `name=value` where the value has a label too. The labels are in templates/app/.
_EVENT_FIELD = "“An event is marked by”"
_SHARED_CONTROLS = frozendict(
    {
        "encoding": "“Encoding”",
        "sheet": "“Sheet”",
        "decimal": "“Decimal mark”",
        "decimal=','": "“Decimal mark: comma”",
        "decimal='.'": "“Decimal mark: point”",
        "day_first": "“Dates”",
        "day_first=True": "“Dates: day first”",
        "day_first=False": "“Dates: month first”",
        "header": "“First row”",
        "header=True": "“First row: names”",
        "header=False": "“First row: data”",
        "hidden": "“Allow for hidden causes”",
        "cycles": "“Allow for feedback loops”",
    }
)
_TABLE_CONTROLS = _SHARED_CONTROLS | {name: f"the role “{role.label}”" for name, role in TABLE_ROLES.items()}
_TABLE_CONTROLS |= {
    "types": "the “Type” menu",
    "start": "“Start”",
    "end": "“End”",
    "lags": "“Steps back”",
    "lags=0": "“Steps back: none”",
    "missing": "“Missing-value codes”",
    "wild": "“Outliers and odd codes: keep”",
    "ranks": "“Skewed columns: as they are”",
    "dependent": "“Neighbouring rows: independent”",
    "use_names": "“Column names: ignore”",
}
_LOG_CONTROLS = _SHARED_CONTROLS | {name: f"the role “{role.label}”" for name, role in LOG_ROLES.items()}
# Advice that names values, methods or syntax, for which the app has a control or makes the choice itself.
_REWORDINGS = frozendict(
    {
        re.escape(ENCODING_HINT): "Save it as UTF-8, or choose its encoding=.",
        "the latter as COLUMN=LEVEL": f"and set {_EVENT_FIELD}",
        ", or in tiers": "",
        "Only 'ling-dg' and 'ccd' allow cycles": "Withdraw one of them, or choose cycles=True",
        "^'ccd' cannot honour the knowledge's 'forbidden'.*": (
            "With cycles=True, this table needs a method that cannot use an answer that one column does not cause "
            "another. Withdraw those answers, or allow for plain causes."
        ),
    }
)


def create_hint_translator(result: Result) -> Callable[[str], str]:
    return partial(translate_hint_to_controls, is_log=isinstance(result, ProcessResult))


def translate_hint_to_controls(hint: str, is_log: bool) -> str:
    """Return `hint` with a control in place of each option, or "" unless the app can follow all of it."""
    controls = _LOG_CONTROLS if is_log else _TABLE_CONTROLS
    options = find_options(hint)
    if not options or any(name not in controls for name, _ in options):
        return ""

    def format_control(name: str, value: str | None) -> str:
        return _EVENT_FIELD if name == "event" and value else controls.get(f"{name}={value}", controls[name])

    translated = replace_options(_reword_advice(hint), format_control)
    return translated[0].upper() + translated[1:]


def translate_error(error: InputError, path: Path, settings: ColumnSettings) -> str:
    """Return the message of `error` with controls for its options, and the file's name for its temporary `path`."""
    translate_hint = partial(translate_hint_to_controls, is_log=bool(settings.is_log))
    # A file's name is not quoted, so it must not be present while options are looked for.
    message = _reword_advice(str(error).replace(str(path), "\0"))
    translated = translate_options(message, translate_hint) or replace_options(message, lambda name, _: f"“{name}”")
    return translated.replace("\0", path.name)


def _reword_advice(message: str) -> str:
    for pattern, replacement in _REWORDINGS.items():
        message = re.sub(pattern, replacement, message)
    return message
