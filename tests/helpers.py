from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import propter

SHARED = Path(__file__).parents[2] / "shared" / "data"
STORED = Path(__file__).with_name("stored")
EXAMPLES = Path(__file__).parents[1] / "examples"
needs_shared = pytest.mark.skipif(not SHARED.exists(), reason="the public data sets are not beside the checkout")


def make_node_names(count):
    return [f"v{i}" for i in range(count)]


def build_graph(adjacency):
    labels = make_node_names(len(adjacency))
    return propter.Graph([(labels[a], labels[b]) for a, b in np.argwhere(adjacency)], labels)


def sample_dag(rng, smallest=3, largest=8):
    size = rng.integers(smallest, largest + 1)
    order = rng.permutation(size)
    return np.triu(rng.random((size, size)) < rng.uniform(0.15, 0.6), 1)[np.ix_(order, order)]


def compute_population_covariance(adjacency, rng):
    """Return the population covariance of a random linear model, as if from a billion rows: an oracle for a score."""
    weights = adjacency * rng.uniform(0.4, 0.9, adjacency.shape) * rng.choice([-1, 1], adjacency.shape)
    mixing = np.linalg.inv(np.eye(len(adjacency)) - weights) * rng.uniform(0.7, 1.4, (len(adjacency), 1))
    return propter.Covariance(
        pd.DataFrame(mixing.T @ mixing, make_node_names(len(adjacency)), make_node_names(len(adjacency))), 10**11
    )


def discover_with_oracle(truth, method, observed=None, seed=0, **options):
    observed = list(observed or truth.nodes)
    noise = pd.DataFrame(np.random.default_rng(seed).standard_normal((12, len(observed))), columns=observed)
    return propter.discover(noise, method, test=propter.oracle(truth), prepare=False, n_jobs=1, **options)


def sample_true_knowledge(adjacency, rng):
    labels = make_node_names(len(adjacency))
    depth = np.linalg.matrix_power(adjacency + np.eye(len(adjacency)), len(adjacency)).astype(bool).sum(axis=0)

    def sample_pairs(matrix):
        pairs = np.argwhere(matrix & ~np.eye(len(adjacency), dtype=bool) & (rng.random(adjacency.shape) < 0.15))
        return [(labels[a], labels[b]) for a, b in pairs]

    cut = rng.integers(1, len(adjacency))
    tiers = [[labels[j] for j in np.flatnonzero(side)] for side in (depth <= cut, depth > cut)]
    return propter.Knowledge(
        sample_pairs(adjacency),
        sample_pairs(~adjacency),
        tiers * rng.integers(2) * all(tiers),
        sample_pairs(~(adjacency | adjacency.T)),
    )


def get_adjacencies(graph):
    return {frozenset(edge[:2]) for edge in graph.edges}


def simulate_ling_dg_example(seed, signed=False, rows=15_000):
    """Return data from the cyclic model of the LiNG-DG slides, and its weights."""
    labels = [f"x{i}" for i in range(1, 6)]
    weights = pd.DataFrame(0.0, labels, labels)
    for a, b, weight in [(1, 2, 1.2), (4, 2, -0.3), (2, 3, 2), (3, 4, -1), (2, 5, 3)]:
        weights.loc[f"x{a}", f"x{b}"] = weight
    gaussian = np.random.default_rng(seed).standard_normal((rows, 5))
    noise = gaussian * (np.abs(gaussian) if signed else gaussian)
    return pd.DataFrame(noise @ np.linalg.inv(np.eye(5) - weights.to_numpy()), columns=labels), weights
