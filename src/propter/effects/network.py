"""The causal model as a discrete Bayesian network."""

import math

import numpy as np

from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.data.schema import DISCRETE_KINDS
from propter.discovery.record import Discovery
from propter.effects.equations import get_equation_set
from propter.effects.mechanisms import DiscreteMechanism
from propter.effects.model import get_causal_model
from propter.effects.values import format_value, list_levels
from propter.graph.formats.bif import DiscreteNode

_MAX_TABLE_SIZE = 10**6


def build_discrete_network(result: Discovery) -> list[DiscreteNode]:
    """Return each node with its conditional probability table, pooled over any groups."""
    model = get_causal_model(result)
    table, structure = model.table, model.structure
    if not result.graph.is_dag or structure.layers.confounded.any():
        raise InputError(
            "BIF needs a direction for every edge, and no loop or hidden cause. Add knowledge to settle them."
        )
    levels = {j: list_levels(table.values[j]) for j in sorted(structure.nodes)}
    if continuous_names := [
        table.names[j] for j in levels if table.variables[j].kind not in DISCRETE_KINDS and len(levels[j]) > 1
    ]:
        raise InputError(f"BIF holds only columns with a few levels, unlike {format_names(continuous_names)}.")
    nodes = []
    for j, node_levels in levels.items():
        equation = get_equation_set(model).get_equation(j, structure.directed_graph.parents[j], groupings=())
        parent_levels = [levels[parent] for parent in equation.parents]
        row_count = math.prod(map(len, parent_levels))
        if row_count * len(node_levels) > _MAX_TABLE_SIZE:
            raise InputError(
                f"The table for {table.names[j]!r} would hold more than {_MAX_TABLE_SIZE:,} probabilities."
            )
        inputs = np.reshape(np.meshgrid(*parent_levels, indexing="ij"), (len(parent_levels), row_count))
        probabilities, mechanism = np.zeros((row_count, len(node_levels))), equation.mechanism
        if isinstance(mechanism, DiscreteMechanism):
            probabilities[:, np.searchsorted(node_levels, mechanism.levels)] = mechanism.predict_probabilities(inputs).T
        else:  # The node is a deterministic function of its parents.
            nearest_levels = np.abs(mechanism.predict_mean(inputs)[:, None] - node_levels).argmin(axis=1)
            probabilities[np.arange(row_count), nearest_levels] = 1
        states = [format_value(table.variables[j], level) for level in node_levels]
        nodes.append(DiscreteNode(table.names[j], states, [table.names[k] for k in equation.parents], probabilities))
    return nodes
