"""The interface of conditional independence tests. A search conditions once, then tests x against many variables."""

from typing import Any

from propter.core.arrays import Ints
from propter.core.compiled import implements, interface
from propter.stats.callbacks import PythonCallback, invoke_callback, set_arguments

IndependenceTest = Any


@interface
def set_condition(test: IndependenceTest, x: int, given: Ints) -> None:
    """Prepare to test `x` against other variables, conditional on `given`."""


@interface
def compute_p_value(test: IndependenceTest, y: int) -> float:
    """Return the p-value for the independence of x and `y`. One that is far below alpha may be rounded to 0."""
    raise NotImplementedError


@interface
def is_independent(test: IndependenceTest, y: int, alpha: float) -> bool:
    """Return whether the p-value exceeds `alpha`, the level that `test` was built for. A test may have a fast path."""
    return compute_p_value(test, y) > alpha


implements(set_condition, PythonCallback)(set_arguments)
implements(compute_p_value, PythonCallback)(invoke_callback)
