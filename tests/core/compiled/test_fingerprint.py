import importlib
import sys

import numba
import pytest

from propter.core.compiled.fingerprint import compute_fingerprint

MODULE_SOURCE = """
from enum import IntEnum
from typing import NamedTuple
import numpy as np
from propter.core.compiled import implements, interface, subroutine

LIMIT, UNUSED = 10, 20
TABLE = np.arange(5000.0) * 30

class Rule(IntEnum):
    FIRST = 40

class Used(NamedTuple):
    left: int
    right: int

class Built(NamedTuple):
    size: int = 50

class Other(NamedTuple):
    size: int

@interface
def measure(state): ...

@implements(measure, Used)
@subroutine
def _used(state): return state.left + measure(Built()) + 60

@implements(measure, Built)
@subroutine
def _built(state): return state.size + 70

@implements(measure, Other)
@subroutine
def _other(state): return state.size + 80

@subroutine
def _deep(step=90): return sum([LIMIT + step for _ in range(2)])

@subroutine
def inner(state): return _deep() + TABLE[2500] + Rule.FIRST + measure(state)  # A comment.
"""

IMPORTS = {
    "from probe.parts import inner": "inner",
    "from probe.parts import inner as renamed": "renamed",
    "from probe.parts import *": "inner",
    "from .parts import inner": "inner",
    "from . import parts": "parts.inner",
    "from probe import parts": "parts.inner",
    "import probe.parts": "probe.parts.inner",
    "import probe.parts as renamed": "renamed.inner",
}


@pytest.fixture
def fingerprint_source(tmp_path_factory, monkeypatch):
    """Return a function that fingerprints a kernel that calls `inner`, in a new package each time."""

    def compute(source, statement="from probe.parts import inner"):
        package = tmp_path_factory.mktemp("checkout") / "probe"
        package.mkdir()
        (package / "__init__.py").touch()
        (package / "parts.py").write_text(source)
        (package / "top.py").write_text(f"{statement}\ndef outer(state): return {IMPORTS[statement]}(state)")
        monkeypatch.syspath_prepend(package.parent)
        outer = importlib.import_module("probe.top").outer
        signature = [numba.typeof((sys.modules["probe.parts"].Used(1, 2), 0.5))]
        for name in ("probe", "probe.parts", "probe.top"):
            del sys.modules[name]
        return compute_fingerprint(outer, signature)

    return compute


@pytest.mark.parametrize("statement", IMPORTS)
def test_callee_is_followed_through_every_import_form(fingerprint_source, statement):
    assert (
        fingerprint_source(MODULE_SOURCE, statement)
        == fingerprint_source(MODULE_SOURCE, statement)
        != fingerprint_source(MODULE_SOURCE.replace("_deep() +", "_deep() -"), statement)
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *((number, "7") for number in ("10", "30", "40", "= 50", "60", "70", "90")),
        ("10", "10.0"),
        ("left: int\n    right: int", "right: int\n    left: int"),
        ("@subroutine\ndef _deep", "@__import__('numba').njit(fastmath=True)\ndef _deep"),
    ],
)
def test_fingerprint_changes_with_compiled_code(fingerprint_source, old, new):
    assert fingerprint_source(MODULE_SOURCE) != fingerprint_source(
        MODULE_SOURCE.replace(old, f"= {new}" if old.startswith("=") else new)
    )


@pytest.mark.parametrize(("old", "new"), [("20", "7"), ("80", "7"), ("A comment", "Another"), ("\nclass", "\n\nclass")])
def test_fingerprint_ignores_unreachable_code_and_comments(fingerprint_source, old, new):
    assert old in MODULE_SOURCE
    assert fingerprint_source(MODULE_SOURCE) == fingerprint_source(MODULE_SOURCE.replace(old, new))
