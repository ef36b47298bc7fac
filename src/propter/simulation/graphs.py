"""Random graphs, as adjacency matrices in which the row causes the column. Acyclic ones are in topological order."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools


def draw_erdos_renyi(node_count: int, degree: float, rng: Generator) -> Bools:
    pairs_before = np.append(0, np.cumsum(np.arange(node_count - 1, 0, -1)))  # Counting row by row, above the diagonal.
    selected = rng.choice(pairs_before[-1], min(round(node_count * degree / 2), pairs_before[-1]), replace=False)
    sources = np.searchsorted(pairs_before, selected, "right") - 1
    adjacency = np.zeros((node_count, node_count), np.bool_)
    adjacency[sources, sources + 1 + selected - pairs_before[sources]] = True
    return adjacency


def draw_scale_free(node_count: int, degree: float, rng: Generator, attraction: float = 1.0) -> Bools:
    """Draw by preferential attachment, so early nodes become hubs."""
    adjacency, degrees = np.zeros((node_count, node_count), np.bool_), np.ones(node_count)
    for node in range(1, node_count):
        count = min(int(degree / 2 + rng.random()), node)
        attachment_weights = degrees[:node] ** attraction
        parents = rng.choice(node, count, replace=False, p=attachment_weights / attachment_weights.sum())
        adjacency[parents, node] = True
        degrees[parents] += 1
    return adjacency


def draw_bipartite(node_count: int, degree: float, rng: Generator) -> Bools:
    """Draw a bipartite graph, from independent inputs to many outputs."""
    input_count = int(np.clip(node_count * rng.uniform(0.25, 0.6), 1, node_count - 1))
    adjacency = np.zeros((node_count, node_count), np.bool_)
    probability = node_count * degree / 2 / (input_count * (node_count - input_count))
    adjacency[:input_count, input_count:] = rng.random((input_count, node_count - input_count)) < probability
    return adjacency


def draw_disjoint_cycles(node_count: int, degree: float, rng: Generator) -> Bools:
    """Draw one cycle of two to four nodes in every five. No other edge lies on a cycle."""
    adjacency = draw_erdos_renyi(node_count, degree * 0.6, rng)
    for start in range(0, max(node_count - 4, 1), 5):
        cycle = start + np.arange(rng.integers(2, min(node_count, 4) + 1))
        adjacency[np.ix_(cycle, cycle)] = False
        adjacency[cycle, np.roll(cycle, -1)] = True
    return adjacency


def add_latent_confounders(adjacency: Bools, count: int, rng: Generator) -> Bools:
    """Append `count` roots, each a parent of two or three of the existing nodes."""
    node_count, extended = len(adjacency), np.pad(adjacency, (0, count))
    for latent in range(node_count, node_count + count):
        extended[latent, rng.choice(node_count, min(int(rng.integers(2, 4)), node_count), replace=False)] = True
    return extended


GRAPHS: dict[str, Callable[[int, float, Generator], Bools]] = {
    "random": draw_erdos_renyi,
    "scale-free": draw_scale_free,
    "layers": draw_bipartite,
    "cyclic": draw_disjoint_cycles,
}
