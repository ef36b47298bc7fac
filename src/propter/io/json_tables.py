"""JSON and JSON Lines. A nested object becomes columns named parent.child."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

import pandas as pd

from propter.core.errors import InputError
from propter.core.files import FilePath, decode_text
from propter.io.options import ENCODING_HINT

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_NON_WHITESPACE = re.compile(r"[^\s\ufeff]")


def read_json_table(stream: IO[bytes], path: FilePath, encoding: str | None) -> pd.DataFrame:
    text = decode_text(stream.read(), path, encoding, ENCODING_HINT)
    if not _NON_WHITESPACE.search(text):
        raise InputError(f"{path} is empty.")
    try:
        values = list(_iter_values(text))
        frame = _convert_document(values[0] if len(values) == 1 else values)
    except json.JSONDecodeError as error:
        raise InputError(f"Line {error.lineno} of {path} is not valid JSON: {error.msg}.") from error
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path} is not a table: {error}.") from error
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [f"X{i + 1}" for i in frame.columns]
    return frame.reset_index(drop=True)


def _iter_values(text: str) -> Iterator[Any]:
    """Yield each top-level value. The suffix does not tell how many there are: Spark names JSON Lines .json."""
    decoder, offset = json.JSONDecoder(), 0
    while start := _NON_WHITESPACE.search(text, offset):
        value, offset = decoder.raw_decode(text, start.start())
        yield value


def _convert_document(document: Any) -> pd.DataFrame:
    match document:
        case [dict(), *_]:
            return pd.json_normalize(document)
        case [list(), *_]:
            return pd.DataFrame(document)
        case {"data": {"resultType": "matrix", "result": [dict(), *_] as series}}:
            return pd.concat(map(_convert_prometheus_series, series))
        case {"columns": [str(), *_] as names, "data": [list(), *_] as rows}:
            return pd.DataFrame(rows, columns=names)
        case dict() if len(record_lists := [value for value in document.values() if _is_record_list(value)]) == 1:
            return pd.json_normalize(record_lists[0])
        case dict() if {type(value) for value in document.values()} in ({list}, {dict}):
            return pd.DataFrame(document)
    raise ValueError("expected an array of rows, one row on each line, or an object of columns")


def _convert_prometheus_series(series: dict[str, Any]) -> pd.DataFrame:
    """Return one series of the response to a Prometheus range query, in long format."""
    samples = pd.DataFrame(series.get("values"), columns=["timestamp", "value"]).astype(float)
    samples["timestamp"] = pd.to_datetime(samples.timestamp, unit="s").dt.round("ms")
    return pd.DataFrame({**series.get("metric", {}), **samples})


def _is_record_list(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
