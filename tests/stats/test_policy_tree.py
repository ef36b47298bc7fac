from itertools import product

import numpy as np
import pytest

from propter.stats.policy_tree import fit_policy_tree


def search_exhaustively(splits, rewards, depth, penalty, min_leaf_size):
    """Return the best penalised reward of any tree."""
    if len(rewards) < min_leaf_size:
        return -np.inf
    subtrees = (
        sum(
            search_exhaustively(splits[:, rows], rewards[rows], depth - 1, penalty, min_leaf_size)
            for rows in (mask, ~mask)
        )
        for mask in (splits if depth else ())
    )
    return max([rewards.sum(), 0, *(value - penalty for value in subtrees)])


def count_splits(tree):
    return bool(tree.children) + sum(map(count_splits, tree.children))


@pytest.mark.parametrize(("seed", "depth"), list(product(range(5), (1, 2))))
def test_tree_is_optimal(seed, depth):
    rng = np.random.default_rng(seed)
    splits, rewards = rng.random((8, 100)) < rng.random((8, 1)), rng.normal(size=100)
    tree = fit_policy_tree(splits, rewards, depth, 1.5, 10)
    value = rewards @ tree.predict(splits) - 1.5 * count_splits(tree)
    assert value == pytest.approx(search_exhaustively(splits, rewards, depth, 1.5, 10))
