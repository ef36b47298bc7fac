"""The time series from which a view's lagged columns were built."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

from propter.core.arrays import Floats, Ints
from propter.data.time_index import TimeIndex
from propter.graph.nodes import Node


@dataclass(frozen=True, eq=False)
class Timeline:
    """What a method needs to distinguish lagged from contemporaneous columns, or to add lags beyond the view's.

    Attributes:
        nodes: the variable and lag of each column of the view, by name.
        series: each variable's value at every step of `time_index`.
        steps: the step of each row of the view.
        factor_count: the number of latent factors that were removed.
        excess_dependence: by how much the median pair's chi-square statistic still exceeds its null median after
            that removal, as a multiple of the null median.
    """

    nodes: Mapping[str, Node]
    series: Mapping[str, Floats]
    time_index: TimeIndex
    steps: Ints
    factor_count: int = 0
    excess_dependence: float = 0.0

    @property
    def has_lagged_nodes(self) -> bool:
        return any(node.lag for node in self.nodes.values())

    def take_rows(self, rows: Ints) -> Self:
        return replace(self, steps=self.steps[rows])
