"""Conditional independence tests by name. `interface` declares the functions that they implement."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from propter.core.arrays import Ints
from propter.core.compiled import kernel
from propter.core.errors import InputError, get_by_name
from propter.graph.graph import Graph
from propter.graph.separation import DirectedGraph
from propter.independence.contingency import ContingencyTest
from propter.independence.correlation import build_correlation_test_factory
from propter.independence.interface import IndependenceTest, compute_p_value, set_condition
from propter.independence.rcot import KernelTest
from propter.preprocessing.counting import build_counter_factory
from propter.preprocessing.frames import to_frame
from propter.preprocessing.moments import compute_block_moments, compute_linear_moments
from propter.preprocessing.requirements import require_numeric_columns
from propter.preprocessing.view import SearchView
from propter.stats.callbacks import register_callback
from propter.stats.moments import Moments
from propter.stats.profile import MAX_LEVELS

UserTest = Callable[[pd.DataFrame, str, str, Sequence[str]], float]
type TestFactory = Callable[[], IndependenceTest]


def build_test_factory(table: SearchView, test: str | UserTest | None, alpha: float = 0.0) -> TestFactory:
    """Return a factory of tests, one for each thread. With `alpha=0`, even the smallest p-values are exact."""
    if callable(test):
        return _build_user_factory(table, test)
    return get_by_name("test", test or _choose_default_test(table), TESTS)(table, alpha)


def build_additive_test_factory(table: SearchView, moments: Moments | None = None) -> TestFactory:
    """Return a factory of tests that y adds nothing to an additive model of x. Valid if conditioned on x's parents."""
    moments = moments or compute_block_moments(table, cosine_count=3)
    is_category = [name in table.category_names for name in table.names]
    return build_correlation_test_factory(moments, 0.0, np.where(is_category, moments.block_sizes, 1))


def run_independence_test(test: IndependenceTest, x: int, y: int, given: Sequence[int] | Ints = ()) -> float:
    """Return the p-value for the independence of `x` and `y`, conditional on `given`."""
    return _run_test(test, int(x), int(y), np.array(given, np.int32))


@kernel
def _run_test(test: IndependenceTest, x: int, y: int, given: Ints) -> float:
    set_condition(test, x, given)
    return compute_p_value(test, y)


def oracle(truth: Graph) -> UserTest:
    """Return a d-separation oracle: a test that shows what a method would find in the large-sample limit.

    Args:
        truth: a directed graph. It may have cycles, and latent nodes that the table lacks.

    Returns:
        A function for `test=`, whose p-value is 1 if the pair is d-separated, and otherwise 0.

    Example:
        >>> oracle(Graph([("a", "b"), ("b", "c")]))(None, "a", "c", ["b"])
        1.0
    """
    for edge in truth.edges:
        if edge.kind != "directed":
            raise InputError(
                "An oracle needs a graph in which every edge is directed, "
                f"but the edge between {edge.source!r} and {edge.target!r} is {edge.kind}."
            )
    paths = DirectedGraph(truth.adjacency())

    def check_separation(_: pd.DataFrame, a: str, b: str, given: Sequence[str]) -> float:
        return float(paths.is_d_separated(truth.index(a), truth.index(b), {*map(truth.index, given)}))

    return check_separation


def _choose_default_test(table: SearchView) -> str:
    if table.is_categorical and table.groups is None:
        return "chi-square"
    return "mixed" if table.category_names else "fisher-z"


def _build_fisher_z_factory(table: SearchView, alpha: float, use_ranks: bool | None = None) -> TestFactory:
    require_numeric_columns(table, "Fisher's z test")
    return build_correlation_test_factory(compute_linear_moments(table, use_ranks), alpha)


def _build_mixed_factory(table: SearchView, alpha: float) -> TestFactory:
    return build_correlation_test_factory(compute_block_moments(table), alpha)


def _build_contingency_factory(table: SearchView, _: float, name: str) -> TestFactory:
    create_counter = build_counter_factory(table, f"The test {name!r}")
    return lambda: ContingencyTest(
        create_counter(),
        uses_likelihood_ratio=name == "g-square",
        effective_fractions=table.effective_fraction,
        members=np.zeros(table.column_count + 1, np.int32),
        margins=np.zeros((2, MAX_LEVELS)),
    )


def _build_kernel_factory(table: SearchView, _: float) -> TestFactory:
    return partial(register_callback, KernelTest(table), table.column_count)


def _build_user_factory(table: SearchView, function: UserTest) -> TestFactory:
    frame, names = to_frame(table), table.names

    def call_with_names(x: int, y: int, given: tuple[int, ...]) -> float:
        return function(frame, names[x], names[y], [names[z] for z in given])

    return partial(register_callback, call_with_names, table.column_count)


TESTS: dict[str, Callable[[SearchView, float], TestFactory]] = {
    "fisher-z": _build_fisher_z_factory,
    "rank": partial(_build_fisher_z_factory, use_ranks=True),
    "chi-square": partial(_build_contingency_factory, name="chi-square"),
    "g-square": partial(_build_contingency_factory, name="g-square"),
    "mixed": _build_mixed_factory,
    "kernel": _build_kernel_factory,
}
