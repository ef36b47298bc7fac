"""A structural causal model: a graph, an equation for each node, and noise."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools, Floats
from propter.core.errors import InputError
from propter.graph.traversal import find_strong_components, sort_topologically
from propter.simulation.mechanisms import Equation, Linear, Mechanism, draw_linear_equation
from propter.simulation.noise import Noise

_PILOT_ROW_COUNT = 300
_MAX_SPECTRAL_RADIUS = 0.85


@dataclass(frozen=True)
class StructuralModel:
    adjacency: Bools
    equations: Sequence[Equation]
    noises: Sequence[Noise]
    order: Sequence[int] | None  # None if the graph has cycles.

    @property
    def weights(self) -> Floats | None:
        """The coefficients from row to column, if every equation is linear."""
        weights = np.zeros(self.adjacency.shape)
        for node, equation in enumerate(self.equations):
            if not isinstance(equation, Linear):
                return None
            weights[self.adjacency[:, node], node] = equation.weights
        return weights

    def sample(self, row_count: int, rng: Generator, do: Mapping[int, float | Floats] | None = None) -> Floats:
        """Return an array with a row for each node. With cycles, these are the equilibria."""
        return self.propagate_noise(self.draw_noise(row_count, rng), do)

    def draw_noise(self, row_count: int, rng: Generator) -> Floats:
        return np.array([noise(rng, row_count) for noise in self.noises])

    def propagate_noise(self, values: Floats, do: Mapping[int, float | Floats] | None = None) -> Floats:
        """Turn each node's noise into its values, in place."""
        do = do or {}
        for node, value in do.items():
            values[node] = value
        if self.order is None and (weights := self.weights) is not None:
            weights[:, list(do)] = 0
            return np.linalg.solve(np.eye(len(weights)) - weights.T, values)
        for node in self.order or ():
            if node not in do:
                values[node] = self.equations[node](values[self.adjacency[:, node]], values[node])
        return values


def build_model(
    adjacency: Bools, mechanisms: Sequence[Mechanism], noises: Sequence[Noise], rng: Generator
) -> StructuralModel:
    parents = {node: np.flatnonzero(column).tolist() for node, column in enumerate(adjacency.T)}
    try:
        order = sort_topologically(parents)
    except CycleError:
        if any(mechanism is not draw_linear_equation for mechanism in mechanisms):
            raise InputError("A graph with cycles can be simulated only with the mechanism 'linear'.") from None
        return _build_stable_model(adjacency, noises, rng)
    pilot_sample, equations = np.zeros((len(adjacency), _PILOT_ROW_COUNT)), {}
    for node in order:
        equations[node] = mechanisms[node](pilot_sample[parents[node]], rng)
        pilot_sample[node] = equations[node](pilot_sample[parents[node]], noises[node](rng, _PILOT_ROW_COUNT))
    return StructuralModel(adjacency, [equations[node] for node in parents], noises, order)


def _build_stable_model(adjacency: Bools, noises: Sequence[Noise], rng: Generator) -> StructuralModel:
    weights = adjacency * draw_linear_equation(np.empty((adjacency.size, 0)), rng).weights.reshape(adjacency.shape)
    for members in (np.ix_(component, component) for component in find_strong_components(adjacency)):
        radius = max(np.abs(np.linalg.eigvals(weights[members])).max(), _MAX_SPECTRAL_RADIUS)
        weights[members] = weights[members] * (_MAX_SPECTRAL_RADIUS / radius)
    return StructuralModel(
        adjacency, [Linear(weights[column, node]) for node, column in enumerate(adjacency.T)], noises, None
    )
