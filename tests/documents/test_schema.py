"""docs/schema.json is generated from the document types. Run this module to regenerate it."""

import json
import math
import operator
from functools import cache, reduce
from pathlib import Path
from typing import get_args

import jsonschema
import numpy as np
import pandas as pd
from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from propter.documents import schema
from propter.documents.builders import build_table_document

DOCS = Path(__file__).parents[2] / "docs"
DOCUMENT_TYPES = {
    get_args(document_type.__annotations__["type"])[0]: document_type
    for name, document_type in vars(schema).items()
    if name.endswith("Document") and document_type is not schema.Document
}


class UntitledSchemaGenerator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema):
        return False


def format_schema():
    """Return the JSON Schema, with one line for each definition."""
    adapter = TypeAdapter(reduce(operator.or_, DOCUMENT_TYPES.values()))
    generated = adapter.json_schema(schema_generator=UntitledSchemaGenerator)
    definitions = ",\n".join(f'  "{name}": {json.dumps(value)}' for name, value in generated["$defs"].items())
    dialect, alternatives = GenerateJsonSchema.schema_dialect, json.dumps(generated["anyOf"])
    return f'{{\n "$schema": "{dialect}",\n "anyOf": {alternatives},\n "$defs": {{\n{definitions}\n }}\n}}\n'


@cache
def create_validator():
    return jsonschema.Draft202012Validator(json.loads((DOCS / "schema.json").read_text("utf-8")))


def parse_document(text):
    """Return the one document in `text`, which must be strict JSON and match the documented schema."""

    def reject_constant(name):
        raise ValueError(f"{name} is not JSON.")

    document = json.loads(text, parse_constant=reject_constant)
    create_validator().validate(document)
    assert document.keys() == DOCUMENT_TYPES[document["type"]].__required_keys__
    return document


def test_documented_schema_matches_document_types():
    assert (DOCS / "schema.json").read_text("utf-8") == format_schema()
    page = (DOCS / "integrations.md").read_text("utf-8")
    assert [name for name in DOCUMENT_TYPES if f"| `{name}` |" not in page] == []


def test_cells_of_every_type_become_json_values():
    frame = pd.DataFrame(
        {
            "number": [1.5, math.inf, math.nan],
            "count": pd.array([1, None, 3], "Int64"),
            "flag": np.array([True, False, True]),
            "level": pd.Categorical(["a", None, "b"]),
            "time": pd.to_datetime(["2026-03-01 14:00", None, None]),
        }
    )
    rows = parse_document(json.dumps(build_table_document(frame)))["rows"]
    assert [list(row.values()) for row in rows] == [
        [1.5, 1, True, "a", "2026-03-01T14:00:00"],
        [None, None, False, None, None],
        [None, 3, True, "b", None],
    ]


if __name__ == "__main__":
    (DOCS / "schema.json").write_text(format_schema(), "utf-8")
