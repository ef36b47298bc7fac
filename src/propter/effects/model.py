"""The causal model of a result: its rows and its graph, with a cache of the fits that questions share."""

from collections.abc import Iterable
from typing import Any

from propter.discovery.record import Discovery
from propter.effects.observations import build_node_table
from propter.effects.structure import Structure


class CausalModel:
    """Nodes are indices into the variables of `table`, which has one for each observed node, lagged ones included."""

    def __init__(self, result: Discovery) -> None:
        self.table = build_node_table(result)
        self.structure = Structure(result, self.table.names)
        self.cache: dict[Any, Any] = {}

    def sort_by_name(self, nodes: Iterable[int]) -> list[int]:
        """Return `nodes` in an order that does not depend on the order of the table's columns."""
        return sorted(nodes, key=self.table.names.__getitem__)


def get_causal_model(result: Discovery) -> CausalModel:
    """Return the model of `result`, which is built on first use."""
    if result.with_data.causal_model is None:
        result.with_data.causal_model = CausalModel(result)
    model: CausalModel = result.with_data.causal_model
    return model
