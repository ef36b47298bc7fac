"""The `Diagnostic` type, and the consistency of the message files with the code that creates diagnostics."""

import ast
import json
import re
import tomllib
from collections import Counter
from pathlib import Path
from string import Formatter

import numpy as np
import pytest

import propter
from propter import Diagnostic
from propter.api.hints import find_options
from propter.core import diagnostics
from propter.core.diagnostics import load_messages

SOURCE_DIRECTORY = Path(propter.__file__).parent


@pytest.fixture
def define_message(monkeypatch):
    """Return a function that makes its arguments the message of the code "example"."""
    return lambda **message: monkeypatch.setattr(diagnostics, "load_messages", lambda: {"example": message})


@pytest.fixture(scope="module")
def source_nodes():
    return [node for path in SOURCE_DIRECTORY.rglob("*.py") for node in ast.walk(ast.parse(path.read_text("utf-8")))]


def list_literal_codes(node):
    if isinstance(node, ast.IfExp):
        return [*list_literal_codes(node.body), *list_literal_codes(node.orelse)]
    return [node.value] if isinstance(node, ast.Constant) else []


def find_field_names(message):
    return {re.match(r"\w*", name)[0] for text in message.values() for _, name, *_ in Formatter().parse(text) if name}


@pytest.mark.parametrize(
    ("template", "value", "expected"),
    [
        ("{value:names}", ["a", "b", "c"], "'a', 'b' and 'c'"),
        ("{value:names 2}", ["a", "b", "c", "d"], "'a', 'b' and 2 more"),
        ("{value:count row}", 1, "1 row"),
        ("{value:count title row}", 1200, "1,200 title rows"),
        ("{value:count column}", ["a", "b"], "2 columns"),
        ("{value:number}", 0.123456, "0.123"),
        ("{value:is|are}", 1, "is"),
        ("{value:is|are}", 0, "are"),
        ("{value:it has|they have}", ["a", "b"], "they have"),
        ("{value:.0%}", 0.25, "25%"),
        ("{value[1]!r}", ["a", "b"], "'b'"),
    ],
)
def test_format_specs(template, value, expected, define_message):
    define_message(text=template)
    assert str(Diagnostic.create("example", value=value)) == expected


def test_hint_is_appended_translated_or_omitted(define_message):
    define_message(text="Excluded {columns:names}.", hint="Keep it with wild=False.")
    diagnostic = Diagnostic.create("example", ["a"])
    assert str(diagnostic) == "Excluded 'a'. Keep it with wild=False."
    assert diagnostic.format_message(str.upper) == "Excluded 'a'. KEEP IT WITH WILD=FALSE."
    assert diagnostic.format_message(lambda _: "") == "Excluded 'a'."


def test_column_names_are_neither_translated_nor_formatted(define_message):
    define_message(text="Excluded.", hint="Keep {columns[0]} with wild=False.")
    message = Diagnostic.create("example", ["{wild=False}"]).format_message(lambda hint: hint.replace("wild", "tame"))
    assert message == "Excluded. Keep {wild=False} with tame=False."


def test_create_converts_values_to_json_types(define_message):
    define_message(text="")
    diagnostic = Diagnostic.create("example", np.array(["a"]), count=np.int64(3), pairs=[("a", np.float32(0.5))])
    assert diagnostic.columns == ("a",)
    assert diagnostic.values == json.loads(json.dumps(diagnostic.values)) == {"count": 3, "pairs": [["a", 0.5]]}


def test_from_note_wraps_text_verbatim_and_passes_diagnostic_through():
    diagnostic = Diagnostic.from_note("Used {braces}.")
    assert (diagnostic.code, str(diagnostic)) == ("note", "Used {braces}.")
    assert Diagnostic.from_note(diagnostic) is diagnostic


def test_diagnostics_are_hashable_and_compare_by_value(define_message):
    define_message(text="")
    assert len({Diagnostic.create("example", ["a"], lags=[lag]) for lag in (1, 1, 2)}) == 2


def test_every_literal_code_has_message_with_all_fields_supplied(source_nodes):
    """Computed codes and unpacked values are checked when they are created, by `validate_diagnostics` in conftest."""
    messages = load_messages()
    for call in source_nodes:
        if isinstance(call, ast.Call) and ast.unparse(call.func) == "Diagnostic.create":
            supplied = {keyword.arg for keyword in call.keywords} | ({"columns"} if call.args[1:] else set())
            for code in list_literal_codes(call.args[0]):
                assert code in messages
                assert None in supplied or find_field_names(messages[code]) <= supplied, code


def test_every_message_is_used(source_nodes):
    assert not load_messages().keys() - {node.value for node in source_nodes if isinstance(node, ast.Constant)}


def test_codes_are_unique_across_files():
    paths = Path(diagnostics.__file__).with_name("messages").glob("*.toml")
    counts = Counter(code for path in paths for code in tomllib.loads(path.read_text("utf-8")))
    assert [code for code, count in counts.items() if count > 1] == []


def test_options_are_named_only_in_hints():
    messages = load_messages()
    assert all(message.keys() - {"hint"} == {"text"} for message in messages.values())
    assert [code for code, message in messages.items() if find_options(message["text"])] == []
