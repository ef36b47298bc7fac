"""Adjacency lists in compressed sparse row (CSR) form, which kernels can read."""

from typing import NamedTuple, Self

import numpy as np

from propter.core.arrays import Bools, Ints
from propter.graph.marks import find_nonzero_indices


class AdjacencyLists(NamedTuple):
    """A list of nodes for each node: that of x is `items[offsets[x]:offsets[x + 1]]`."""

    offsets: Ints
    items: Ints

    @classmethod
    def from_pairs(cls, row_indices: Ints, items: Ints, node_count: int) -> Self:
        """Return the lists in which `items[k]` belongs to node `row_indices[k]`. `row_indices` must be sorted."""
        return cls(np.searchsorted(row_indices, np.arange(node_count + 1)), items.astype(np.int32))

    @classmethod
    def from_matrix(cls, matrix: Bools) -> Self:
        return cls.from_pairs(*find_nonzero_indices(matrix), len(matrix))

    @property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def row_indices(self) -> Ints:
        """For each item, the node whose list contains it."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths)


def concatenate_ranges(lengths: Ints) -> Ints:
    """Return the concatenation of `arange(length)` for each of `lengths`."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
