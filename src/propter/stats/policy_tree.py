"""The shallow tree of whom to treat that maximises the sum of the treated rows' rewards (Athey and Wager 2021).

The search is exhaustive for depth two. A deeper tree looks two levels ahead at each node (Sverdrup et al. 2020).
"""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats


class Tree(NamedTuple):
    """A leaf with an action; or, with `children`, the index of a `split` and the subtrees where it holds and fails."""

    treats: bool
    split: int = -1
    children: tuple[Tree, ...] = ()

    def predict(self, splits: Bools) -> Bools:
        if not self.children:
            return np.full(splits.shape[1], self.treats)
        return np.where(splits[self.split], *(child.predict(splits) for child in self.children))


def fit_policy_tree(splits: Bools, rewards: Floats, depth: int, penalty: float, min_leaf_size: int) -> Tree:
    """Return the tree with the greatest total reward, less a positive `penalty` for each split.

    `splits` has one row for each candidate condition, and `rewards` has each observation's gain from treatment.
    """
    leaf = Tree(bool(rewards.sum() > 0))
    if not depth or not len(splits):
        return leaf
    # Single precision counts exactly, and hides the rounding error that would otherwise break ties.
    indicators, gains = splits.astype(np.float32), (rewards / penalty).astype(np.float32)
    sums, counts = indicators @ gains, indicators.sum(axis=1)
    sides = [(sums, counts), (gains.sum() - sums, len(gains) - counts)]
    values = [_evaluate_leaves(*side, min_leaf_size) for side in sides]
    if depth > 1:
        pair_sums, pair_counts = (indicators * gains) @ indicators.T, indicators @ indicators.T
        halves = [(pair_sums, pair_counts), (sums - pair_sums, counts - pair_counts)]
        for value, (side_sums, side_counts), (half_sums, half_counts) in zip(values, sides, halves, strict=True):
            split_values = _evaluate_leaves(half_sums, half_counts, min_leaf_size)
            split_values += _evaluate_leaves(
                side_sums[:, None] - half_sums, side_counts[:, None] - half_counts, min_leaf_size
            )
            np.maximum(value, split_values.max(axis=1) - 1, out=value)
    totals = values[0] + values[1] - 1
    best = int(np.argmax(totals >= totals.max() - 1e-3))
    if totals[best] <= max(gains.sum(), 0):
        return leaf
    children = tuple(
        fit_policy_tree(splits[:, rows], rewards[rows], depth - 1, penalty, min_leaf_size)
        for rows in (splits[best], ~splits[best])
    )
    return Tree(leaf.treats, best, children)


def _evaluate_leaves(sums: Floats, counts: Floats, min_leaf_size: int) -> Floats:
    return np.where(counts >= min_leaf_size, np.maximum(sums, 0), -np.inf)
