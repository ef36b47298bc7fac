"""A result's graph, projected on the observed columns and paired with the table that the search read."""

from functools import cached_property
from typing import Any

import numpy as np

from propter.core.errors import InputError, create_unknown_name_error
from propter.data.options import DataOptions
from propter.discovery.source import DataSource
from propter.graph.graph import Graph
from propter.graph.projection import compute_latent_projection
from propter.graph.separation import DirectedGraph
from propter.independence import build_additive_test_factory, build_test_factory, run_independence_test
from propter.independence.interface import IndependenceTest

USER_GRAPH_METHOD = "given"  # The method name of a result whose graph the user supplied.

_SAMPLED_DAG_COUNT = 6
_MAX_ROWS = 20_000
_MAX_NONLINEAR_COLUMNS = 300
_MIN_NONLINEAR_ROWS = 100


def needs_search_view(method: str, options: DataOptions) -> bool:
    """Return whether to preprocess the data as for a search. A user's graph needs that only with groups or time."""
    return method != USER_GRAPH_METHOD or bool(options.group or options.is_time_ordered or options.targets)


class GraphWithData:
    """Variables are indexed as in `table`, which is thinned to at most `_MAX_ROWS` rows."""

    def __init__(self, source: DataSource, graph: Graph) -> None:
        self.table, self._source, self._nodes = source.data.view.thin_rows(_MAX_ROWS), source, graph.nodes
        self._graph = compute_latent_projection(graph, self.table.names)
        self._observed_nodes = frozenset(self._graph.nodes)
        self.layers = self._graph.layers()
        self.causal_model: Any = None  # Cached by `propter.effects` on first use.

    def is_observed(self, name: str) -> bool:
        return name in self._observed_nodes

    def get_index(self, name: str) -> int:
        if self.is_observed(name):
            return self._graph.index(name)
        if name in self._nodes:
            raise InputError(f"{name!r} is in the graph, but the data has no values of it that could be tested.")
        if name in self._source.excluded_columns:
            raise InputError(f"Column {name!r} was left out of the search. The result's notes say why.")
        raise create_unknown_name_error("column", name, self._graph.nodes)

    @cached_property
    def sampled_dags(self) -> list[DirectedGraph]:
        """A fixed sample of DAGs from the equivalence class."""
        rng = np.random.default_rng(0)
        dag_count = _SAMPLED_DAG_COUNT if self.layers.undirected.any() else 1
        return [DirectedGraph(self.layers.find_dag_extension(rng)) for _ in range(dag_count)]

    @cached_property
    def _tests(self) -> list[IndependenceTest]:
        is_nonlinear_feasible = (
            not self.table.summary
            and self.table.column_count <= _MAX_NONLINEAR_COLUMNS
            and self.table.median_effective_row_count >= _MIN_NONLINEAR_ROWS
        )
        return [
            build_test_factory(self.table, "mixed")(),
            *([build_additive_test_factory(self.table)()] if is_nonlinear_feasible else []),
        ]

    def compute_p_values(self, a: int, b: int, given: list[int]) -> list[float]:
        """Test conditional independence against a linear link and, if feasible, a nonlinear one from `a` to `b`."""
        return [run_independence_test(test, b, a, given) for test in self._tests]
