"""A simulated table with the labels that Enes is trained to predict."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from propter.core.arrays import Bools, Floats, Ints
from propter.graph.knowledge import Knowledge
from propter.graph.traversal import compute_transitive_closure, sort_topologically
from propter.simulation import graphs

# A latent parent of this fraction and number of the columns is labelled as a factor, and not as confounded pairs.
_MIN_FACTOR_FRACTION, _MIN_FACTOR_CHILD_COUNT = 0.4, 5


class Example(NamedTuple):
    """The matrices are over the first columns of `data`. Any further ones are named by `targets` and `group`.

    Attributes:
        undetermined: whether only the equivalence class could be learnt, as with linear Gaussian data.
            Any member of the class can give the same table, with mechanisms no stranger than some real ones.
        confounded: the pairs that share a latent confounder, or None if none do.
        has_factor: whether one latent variable is a parent of many columns.
        knowledge: what comes with the table, as the order of time does.
    """

    data: pd.DataFrame
    adjacency: Bools
    is_unidentifiable: bool = False
    targets: str | None = None
    group: str | None = None
    confounded: Bools | None = None
    has_factor: bool = False
    knowledge: Knowledge | None = None


def label_example(values: Floats | pd.DataFrame, adjacency: Bools, observed: Ints | None = None) -> Example:
    """Label `values` with the latent projection of `adjacency` on the `observed` nodes, by default the first."""
    data = values if isinstance(values, pd.DataFrame) else to_frame(values)
    observed = np.arange(data.shape[1]) if observed is None else observed
    latent = np.setdiff1d(np.arange(len(adjacency)), observed)
    reachable = compute_transitive_closure(adjacency, intermediates=latent)
    latent_children = reachable[np.ix_(latent, observed)]
    is_factor = latent_children.sum(axis=1) >= max(_MIN_FACTOR_FRACTION * len(observed), _MIN_FACTOR_CHILD_COUNT)
    confounded = (latent_children[~is_factor].T @ latent_children[~is_factor]) & ~np.eye(len(observed), dtype=np.bool_)
    direct = reachable[np.ix_(observed, observed)] & ~np.eye(len(observed), dtype=np.bool_)
    return Example(data, direct, confounded=confounded, has_factor=bool(is_factor.any()))


def to_frame(values: Floats) -> pd.DataFrame:
    return pd.DataFrame(values.T, columns=[f"x{j}" for j in range(len(values))])


def maybe_add_confounders(adjacency: Bools, rng: Generator, local: float, broad: float) -> Bools:
    """Append confounders of two or three nodes with probability `local`, and one of many with probability `broad`."""
    node_count = len(adjacency)
    if rng.random() < local and adjacency.any():
        adjacency = graphs.add_latent_confounders(adjacency, int(rng.integers(1, node_count // 5 + 2)), rng)
    if rng.random() < broad and adjacency.any():
        adjacency = np.pad(adjacency, (0, 1))
        adjacency[-1, :node_count] = rng.random(node_count) < rng.uniform(0.4, 1)
    return adjacency


def list_families(adjacency: Bools) -> list[tuple[int, Ints]]:
    """Return each node with its parents, in topological order."""
    parents = {node: np.flatnonzero(column) for node, column in enumerate(adjacency.T)}
    order = sort_topologically({node: indices.tolist() for node, indices in parents.items()})
    return [(node, parents[node]) for node in order]
