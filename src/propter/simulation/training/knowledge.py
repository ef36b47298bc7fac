"""Background knowledge that a user might give about a simulated table."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools
from propter.graph.knowledge import Knowledge
from propter.simulation.training.example import list_families

_ERROR_PROBABILITY = 0.2  # Real mechanisms often look reversed, so knowledge must win even where the values disagree.


def draw_knowledge(adjacency: Bools, names: list[str], rng: Generator) -> Knowledge:
    """Draw knowledge about a DAG, which is wrong with `_ERROR_PROBABILITY`."""
    order = np.array([node for node, _ in list_families(adjacency)])
    node_names = np.array(names[: len(adjacency)])
    is_root, is_sink = ~np.array([adjacency.any(axis=0), adjacency.any(axis=1)])
    if rng.random() < _ERROR_PROBABILITY:
        swapped = rng.choice(len(order), 2, replace=False)
        order[swapped], is_root[swapped], is_sink[swapped] = order[swapped[::-1]], [True, False], [False, True]

    def sample_names(is_eligible: Bools) -> list[str]:
        return node_names[is_eligible & (rng.random(len(is_eligible)) < rng.choice([1, rng.random()]))].tolist()

    kind = rng.random()
    if kind < 0.35:
        return Knowledge(
            fixed=sample_names(is_root), final=sample_names(is_sink & ~is_root) if rng.random() < 0.2 else ()
        )
    if kind < 0.6:
        cuts = np.unique(rng.integers(1, len(order), rng.integers(1, 5)))
        return Knowledge(tiers=[node_names[tier].tolist() for tier in np.split(order, cuts)])
    if kind < 0.7:
        ranks = np.argsort(order)
        pairs = [sorted(pair, key=ranks.__getitem__) for pair in rng.permutation(np.argwhere(adjacency))[:4]]
        required = node_names[pairs[:1]].tolist() if pairs and rng.random() < 0.5 else []
        return Knowledge(required, [(node_names[b], node_names[a]) for a, b in pairs[1:]])
    # An outcome has many causes, and seldom an effect.
    outcome_weights = (adjacency.sum(axis=0) + 0.05) * np.where(adjacency.any(axis=1), 0.04, 1)
    outcome = rng.choice(len(node_names), p=outcome_weights / outcome_weights.sum())
    fixed = sample_names(is_root & (np.arange(len(node_names)) != outcome)) if rng.random() < 0.3 else ()
    return Knowledge(fixed=fixed, outcome=str(node_names[outcome]))
