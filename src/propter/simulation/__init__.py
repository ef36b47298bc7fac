"""Tables with a known causal graph."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import InputError, get_by_name
from propter.core.options import NumberOption, check_integer
from propter.graph.graph import Graph
from propter.simulation.corruptions import add_measurement_noise, apply_monotone_warp
from propter.simulation.graphs import GRAPHS, add_latent_confounders
from propter.simulation.mechanisms import MECHANISMS
from propter.simulation.model import StructuralModel, build_model
from propter.simulation.noise import NOISES
from propter.simulation.series import SeriesSettings, simulate_series

_MAX_NODE_COUNT, _MAX_CELL_COUNT = 50_000, 2_000_000_000


@dataclass(frozen=True)
class Simulation:
    """A table and its true graph. It unpacks as `data, truth`."""

    data: pd.DataFrame
    truth: Graph
    model: StructuralModel | None = field(default=None, repr=False)  # None for a series.
    _node_indices: Ints = field(
        default_factory=lambda: np.arange(0), repr=False
    )  # The model's node behind each column.
    _center_and_scale: tuple[Floats, Floats] = field(default=(np.zeros(0), np.ones(0)), repr=False)

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.truth))

    @property
    def weights(self) -> pd.DataFrame | None:
        """The coefficients of a linear model, in the units of `data`. The row causes the column."""
        if self.model is None or self.model.weights is None:
            return None
        scale = self._center_and_scale[1]
        weights = self.model.weights[np.ix_(self._node_indices, self._node_indices)] * scale[:, None] / scale
        return pd.DataFrame(weights, self.data.columns, self.data.columns)

    def intervene(self, do: Mapping[str, float], rows: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Sample rows under the intervention `do`, in the units of `data`, without warping or measurement noise."""
        if self.model is None:
            raise InputError("A simulated series cannot be drawn again under an intervention.")
        center, scale = self._center_and_scale
        by_column = {self.truth.index(name): value for name, value in do.items()}
        fixed = {int(self._node_indices[j]): center[j] + scale[j] * value for j, value in by_column.items()}
        values = self.model.sample(rows, np.random.default_rng(seed), fixed)[self._node_indices]
        return pd.DataFrame((values.T - center) / scale, columns=self.data.columns)


def simulate(
    nodes: int = 10,
    rows: int = 1000,
    *,
    degree: float = 2.0,
    graph: str | Graph = "random",
    mechanism: str = "linear",
    noise: str = "gaussian",
    hidden: int = 0,
    measurement_noise: float = 0.0,
    warped: bool = False,
    do: Mapping[str, float] | None = None,
    lags: int = 0,
    memory: float = 0.5,
    season: int = 0,
    groups: int = 1,
    seed: int = 0,
    shuffle: bool = True,
    standardize: bool = True,
) -> Simulation:
    """Draw a graph, its equations, and rows from them.

    Args:
        nodes, rows: the table's size.
        degree: the mean number of edges at a node.
        graph: "random", "scale-free", "layers", "cyclic" (disjoint loops), or a directed `Graph`.
        mechanism: a key of `propter.simulation.MECHANISMS`. A cyclic graph needs "linear".
        noise: a key of `propter.simulation.NOISES`, or "mixed" for a non-Gaussian one at each node.
        hidden: the number of latent confounders to add, each of two or three columns.
        measurement_noise: its standard deviation, as a fraction of each column's.
        warped: pass each column through a random increasing function.
        do: columns to intervene on, in the units of the table that would be drawn without it.
        lags: make a series, with a column `time`, whose edges have lags up to this. Any mechanism but "linear" then
            applies one of a few nonlinear functions to each edge.
        memory: in a series, each column's approximate autoregressive coefficient at lag 1; from 0 to 1.
        season: add to a series a trend, and a season of so many steps.
        groups: make a panel of this many series of `rows` steps, with fixed effects, named in a column `group`.
        shuffle, standardize: hide the causal order from the columns' order, and from their variances.
        seed: fixes every random choice.

    Returns:
        A `Simulation`, which unpacks as the table and its true graph.

    Example:
        >>> data, truth = simulate(5, 200, mechanism="mlp")
        >>> data.shape, truth.is_dag
        ((200, 5), True)
    """
    check_size(nodes, rows, hidden)
    for name, value in {
        "degree": degree,
        "hidden": hidden,
        "measurement_noise": measurement_noise,
        "seed": seed,
    }.items():
        if not 0 <= value < np.inf:
            raise InputError(f"{name}= must be finite and not negative, not {value!r}.")
    rng = np.random.default_rng(seed)
    adjacency = _get_adjacency(graph, nodes, degree, rng)
    nodes = len(adjacency)
    mechanisms = [get_by_name("mechanism", mechanism, MECHANISMS)] * (nodes + hidden)
    noise_names = rng.choice(list(NOISES)[1:], nodes + hidden) if noise == "mixed" else [noise] * (nodes + hidden)
    noises = [get_by_name("noise", name, NOISES) for name in noise_names]
    if lags or season or groups != 1:
        if hidden or measurement_noise or warped or do or graph == "cyclic" or isinstance(graph, Graph):
            raise InputError(
                "A series takes a random acyclic graph, and no hidden=, do=, warping or measurement noise."
            )
        check_size(nodes, (rows + 4 * check_integer("lags", lags, 1)) * check_integer("groups", groups, 1))
        settings = SeriesSettings(
            rows, lags, NumberOption(high=1).check("memory", memory), check_integer("season", season), groups
        )
        return Simulation(*simulate_series(adjacency, settings, mechanism != "linear", noises, standardize, rng))
    model = build_model(add_latent_confounders(adjacency, hidden, rng), mechanisms, noises, rng)
    order = rng.permutation(nodes) if shuffle else np.arange(nodes)
    names = [graph.nodes[j] for j in order] if isinstance(graph, Graph) else [f"x{j + 1}" for j in range(nodes)]
    values = model.sample(rows, rng)[order]
    if measurement_noise:
        values = np.array([add_measurement_noise(row, measurement_noise, rng) for row in values])
    if warped:
        values = np.array([apply_monotone_warp(row, rng) for row in values])
    center, scale = (values.mean(axis=1), values.std(axis=1)) if standardize else (np.zeros(nodes), np.ones(nodes))
    data = pd.DataFrame((values.T - center) / scale, columns=names)
    truth = Graph([(names[a], names[b]) for a, b in np.argwhere(adjacency[np.ix_(order, order)])], names)
    simulation = Simulation(data, truth, model, order, (center, scale))
    if not do:
        return simulation
    if warped or measurement_noise:
        raise InputError("do= cannot be combined with warping or measurement noise.")
    return Simulation(simulation.intervene(do, rows, seed), truth, model, order, (center, scale))


def check_size(node_count: int, row_count: int, latent_count: int = 0) -> None:
    if node_count < 2 or row_count < 2:
        raise InputError(
            f"A simulation needs at least 2 nodes and 2 rows, not nodes={node_count} and rows={row_count}."
        )
    if node_count + latent_count > _MAX_NODE_COUNT or (node_count + latent_count) * row_count > _MAX_CELL_COUNT:
        raise InputError(f"A simulation has at most {_MAX_NODE_COUNT:,} nodes, and {_MAX_CELL_COUNT:,} cells in all.")


def _get_adjacency(graph: str | Graph, node_count: int, degree: float, rng: np.random.Generator) -> Bools:
    if not isinstance(graph, Graph):
        return get_by_name("graph", graph, GRAPHS)(node_count, degree, rng)
    if any(edge.kind != "directed" for edge in graph.edges):
        raise InputError("To simulate from a graph, every edge must be directed.")
    return graph.adjacency()
