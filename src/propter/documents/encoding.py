"""Conversion of Python objects to the JSON types of a document. Only the fields that its type declares are read."""

import math
from collections.abc import Callable, Mapping
from datetime import date, time
from functools import cache
from types import NoneType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

lazy import numpy as np
lazy import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.documents.schema import SCHEMA_VERSION

type HintTranslator = Callable[[str], str]

_get_field_types = cache(get_type_hints)


def create_document[D](
    document_type: type[D], source: object = None, translate_hint: HintTranslator = str, /, **values: Any
) -> D:
    """Return a document with `values`. Its other fields are the attributes of `source`, or null without one."""
    field_types = _get_field_types(document_type)  # type: ignore[arg-type]
    values |= {"schema_version": SCHEMA_VERSION, "type": get_args(field_types["type"])[0]}
    values |= {name: None if source is None else getattr(source, name) for name in field_types.keys() - values.keys()}
    ordered_types = {"type": str, **field_types}
    return {name: _encode(values[name], ordered_types[name], translate_hint) for name in ordered_types}  # type: ignore[return-value]


def _encode(value: Any, annotation: Any, translate_hint: HintTranslator) -> Any:
    if value is None or type(value) in (str, int, bool):
        return value
    if get_origin(annotation) is Union:
        annotation = next(option for option in get_args(annotation) if option is not NoneType)
    if isinstance(value, Diagnostic):
        value = vars(value) | {"message": value.format_message(translate_hint)}
    if is_typeddict(annotation):
        return {
            name: _encode(value[name] if isinstance(value, Mapping) else getattr(value, name), hint, translate_hint)
            for name, hint in _get_field_types(annotation).items()
        }
    item_type = (get_args(annotation) or [Any])[-1]
    if isinstance(value, Mapping):
        return {str(key): _encode(item, item_type, translate_hint) for key, item in value.items()}
    if isinstance(value, list | tuple) or isinstance(value, pd.DataFrame):  # noqa: SIM101, to import pandas lazily
        items = value if isinstance(value, list | tuple) else value.to_dict("records")
        return [_encode(item, item_type, translate_hint) for item in items]
    return _encode_scalar(value)


def _encode_scalar(value: Any) -> Any:
    if isinstance(value, float | np.floating):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if value is pd.NA or value is pd.NaT:
        return None
    return value.isoformat() if isinstance(value, date | time) else str(value)
