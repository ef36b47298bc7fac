"""Graphs as arrays: `marks[a, b]` is the mark at b's end of the edge between a and b."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from propter.core.arrays import Bools, Floats, Ints

NONE, TAIL, ARROW, CIRCLE = 0, 1, 2, 4
TWO_CYCLE = TAIL | ARROW


class Rule(IntEnum):
    """The orientation rule that set a mark: `rules[a, b]` belongs to `marks[a, b]`. Results store these names."""

    OPEN = 0  # Not oriented.
    KNOWLEDGE = 1
    EXPERIMENT = 2
    COLLIDER = 3  # Unshielded collider.
    NO_NEW_COLLIDER = 4  # Meek's R1.
    NO_CYCLE = 5  # Meek's R2.
    DOUBLE_TRIANGLE = 6  # Meek's R3.
    CHAIN_TRIANGLE = 7  # Meek's R4.
    DISCRIMINATING_PATH = 8
    SELECTION = 9  # Selection bias.
    ANCESTRY = 10
    NOISE_SHAPE = 11  # Non-Gaussian noise.
    NONLINEARITY = 12
    OUTCOME = 13
    TIME = 14
    NAMES = 15  # The prior from the columns' names.


def find_nonzero_indices(matrix: Bools | Ints) -> tuple[Ints, Ints]:
    """Return the same indices as `np.nonzero`, which takes ten times as long on a large matrix."""
    return np.divmod(np.flatnonzero(matrix if matrix.dtype == np.bool_ else matrix != 0), matrix.shape[1])


def find_parents(marks: Ints, children: Sequence[int]) -> list[int]:
    """Return the nodes whose edge to one of `children` has an arrowhead at that child."""
    return np.flatnonzero((marks[:, children] & ARROW).any(axis=1)).tolist()


def convert_adjacency_to_marks(adjacency: Bools) -> Ints:
    """Return the marks of the directed graph with an edge from row to column wherever `adjacency` is true."""
    marks = np.zeros(adjacency.shape, np.int8)
    sources, targets = find_nonzero_indices(adjacency)
    marks[sources, targets] = ARROW
    marks[targets, sources] |= TAIL
    return marks


def compute_edge_fractions(marks: Ints) -> Floats:
    """Return 1 for an edge from row to column, and 0.5 in both directions for a symmetric edge."""
    is_symmetric = (marks != NONE) & (marks == marks.T) & (marks != TWO_CYCLE)
    is_forward = ((marks & ARROW > 0) & (marks.T != ARROW)) | ((marks == CIRCLE) & (marks.T == TAIL))
    return np.where(is_symmetric, 0.5, is_forward)
