"""The distribution-equivalence class of a linear model."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self, overload

import numpy as np
import pandas as pd
lazy import networkx

from propter.core.arrays import Floats
from propter.core.formatting import format_count
from propter.graph.graph import Graph
from propter.methods.evidence import MethodEvidence
from propter.preprocessing.view import SearchView

_MAX_CYCLES = 10_000


@dataclass(frozen=True, eq=False)
class LinearModel:
    """x = x @ weights + noise, in the data's units: the row causes the column."""

    weights: pd.DataFrame

    @property
    def spectral_radius(self) -> float:
        return float(compute_spectral_radius(self.weights.to_numpy()))

    @property
    def stable(self) -> bool:
        """Whether the system converges to its equilibrium, assuming no self-loops."""
        return self.spectral_radius < 1

    @property
    def graph(self) -> Graph:
        return Graph.from_matrix(self.weights)

    @property
    def cycles(self) -> list[list[str]]:
        """The simple cycles, up to 10,000."""
        return list(islice(networkx.simple_cycles(self.graph.to_networkx()), _MAX_CYCLES))

    def standardise_weights(self, table: SearchView) -> Floats:
        """Return the weights between the standardised variables of `table`."""
        return self.weights.loc[table.names, table.names].to_numpy() / table.scales * table.scales[:, None]

    def __repr__(self) -> str:
        return f"<LinearModel, {'stable' if self.stable else 'unstable'}: spectral radius {self.spectral_radius:.3f}>"


class CyclicComponent(NamedTuple):
    """A strongly connected component, and each admissible assignment of its equations to its members."""

    members: list[int]
    permutations: list[list[int]]


@dataclass(frozen=True, eq=False, repr=False)
class EquivalentModels(Sequence[LinearModel], MethodEvidence):
    """A lazy sequence of models, each with one permutation for each component. The first is the preferred model.

    Attributes:
        equations: row i, applied to the variables, gives the noise of variable i in the first model.
        loops: the strongly connected components that contain a cycle.
        order: the order in which to present the variables.
    """

    key = "models"

    names: list[str]
    equations: Floats
    loops: list[CyclicComponent]
    order: list[str]

    @property
    def total(self) -> int:
        """The number of models, which unlike `len` may exceed 2**63."""
        return math.prod(len(component.permutations) for component in self.loops)

    def __len__(self) -> int:
        return self.total

    def __bool__(self) -> bool:
        return True

    @overload
    def __getitem__(self, index: int) -> LinearModel: ...
    @overload
    def __getitem__(self, index: slice) -> list[LinearModel]: ...
    def __getitem__(self, index: int | slice) -> LinearModel | list[LinearModel]:
        if isinstance(index, slice):
            return [self[position] for position in range(self.total)[index]]
        index, rows = range(self.total)[operator.index(index)], np.arange(len(self.names))
        for members, permutations in self.loops:
            index, permutation_index = divmod(index, len(permutations))
            rows[members] = np.array(members)[permutations[permutation_index]]
        weights = pd.DataFrame(compute_weights(self.equations[rows]), self.names, self.names)
        return LinearModel(weights.loc[self.order, self.order])

    def __repr__(self) -> str:
        return f"<{format_count(self.total, 'equivalent model')}>"

    def attach_names(self, names: list[str], order: list[str]) -> Self:
        return replace(self, order=order)

    def to_document(self) -> dict[str, Any]:
        entries = [(int(i), int(j), float(self.equations[i, j])) for i, j in np.argwhere(self.equations)]
        return {"names": self.names, "order": self.order, "equations": entries, "loops": self.loops}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        equations = np.zeros((len(document["names"]),) * 2)
        for i, j, value in document["equations"]:
            equations[i, j] = value
        return cls(
            document["names"],
            equations,
            [CyclicComponent(*component) for component in document["loops"]],
            document["order"],
        )


def compute_weights(equations: Floats) -> Floats:
    """Return the weights from solving each equation for its diagonal variable. The row causes the column."""
    diagonal = np.diagonal(equations, axis1=-2, axis2=-1)[..., None]
    return np.swapaxes(np.eye(equations.shape[-1]) - equations / diagonal, -1, -2)


def compute_spectral_radius(weights: Floats) -> Floats:
    return np.abs(np.linalg.eigvals(weights)).max(axis=-1)
