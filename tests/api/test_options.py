import doctest
import inspect
from typing import Literal, get_args, get_origin

import pytest

import propter
from propter.api.options import DataKeywords, MethodKeywords
from propter.data.options import DataOptions
from propter.methods import METHODS, load_method_class

DATA = propter.simulate(4, 200).data
PUBLIC_FUNCTIONS = [getattr(propter, name) for name in propter.__all__ if inspect.isfunction(getattr(propter, name))]


def collect_literals(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {value for argument in get_args(annotation) for value in collect_literals(argument)}


def test_typed_keywords_match_declared_options():
    method_options = {
        key: option for name in METHODS for key, option in load_method_class(name).declared_options().items()
    }
    for typed, declared in ((DataKeywords, DataOptions.declared_options()), (MethodKeywords, method_options)):
        assert typed.__annotations__.keys() == declared.keys()
        for name, option in declared.items():
            assert getattr(option, "allows_callable", False) or collect_literals(typed.__annotations__[name]) >= set(
                option.accepted_values
            )
    assert all(name in propter.discover.__doc__ for name in DataOptions.declared_options())


@pytest.mark.parametrize("function", PUBLIC_FUNCTIONS, ids=lambda function: function.__name__)
def test_public_function_has_complete_docstring(function):
    assert all(heading in function.__doc__ for heading in ("Args:", "Returns:", "Example:"))


@pytest.mark.parametrize(
    "public_object",
    [*PUBLIC_FUNCTIONS, propter.Graph, propter.Knowledge],
    ids=lambda public_object: public_object.__name__,
)
def test_docstring_examples_pass(public_object):
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public_object):
        assert not runner.run(example).failed


@pytest.mark.parametrize(
    ("value", "expected"), [("no", False), ("Off", False), (0, False), ("yes", True), ("TRUE", True)]
)
def test_boolean_option_parses_strings(value, expected):
    assert DataOptions(wild=value).wild is expected
    assert load_method_class("auto")(hidden=value).hidden is expected


@pytest.mark.parametrize(
    "options",
    [
        {"wild": "perhaps"},
        {"wild": None},
        {"ranks": [1]},
        {"lags": 1.5},
        {"types": ["x1"]},
        {"seed": -1},
        {"hidden": 2},
    ],
    ids=str,
)
def test_invalid_value_error_names_option(options):
    with pytest.raises(propter.InputError, match=f"{next(iter(options))}= must be"):
        propter.discover(DATA, **options)
