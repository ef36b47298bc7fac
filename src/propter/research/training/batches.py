"""Tables joined into batches of one fixed size, so that JAX compiles a single step."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.methods.enes.network import Features

_SMALL_TABLE_EDGES = 16


class LabelledTable(NamedTuple):
    """A table as the network learns from it.

    Attributes:
        forward: for each candidate edge, 1 if it is true, 0.5 if its direction cannot be known, and otherwise 0.
        confounded: for each candidate edge, whether its endpoints share a latent confounder.
        factor: whether one latent variable is a parent of many columns.
        true_edges: the number of true edges, candidates or not.
    """

    features: Features
    forward: Floats
    confounded: Floats
    factor: Floats
    true_edge_count: Floats


class Minibatch(NamedTuple):
    """The last table, edges and triplets are padding, and have no weight."""

    features: Features
    forward: Any
    confounded: Any
    weight: Any
    factor: Any
    is_table: Any


class BatchCapacity(NamedTuple):
    """The padded size of every batch. A table that exceeds it is skipped."""

    edge_count: int
    triplet_count: int
    table_count: int


_DEFAULT_CAPACITY = BatchCapacity(1280, 9216, 48)


def choose_batch_capacity(tables: Sequence[LabelledTable]) -> BatchCapacity:
    """Return the default, up to doubled if 1% of `tables` exceed it, or reduced to their total size."""
    sizes = np.array([(len(table.forward), len(table.features.triplets), 1) for table in tables])
    default = np.array(_DEFAULT_CAPACITY)
    capacity = np.minimum(np.clip(np.quantile(sizes, 0.99, axis=0) + 1, default, 2 * default), sizes.sum(axis=0) + 1)
    return BatchCapacity(*map(int, capacity))


def build_minibatches(
    tables: Iterable[LabelledTable], capacity: BatchCapacity = _DEFAULT_CAPACITY
) -> Iterator[Minibatch]:
    group: list[LabelledTable] = []
    edge_count = triplet_count = 0
    for table in tables:
        size = len(table.forward), len(table.features.triplets)
        if size[0] >= capacity.edge_count or size[1] > capacity.triplet_count:
            continue
        if (
            edge_count + size[0] >= capacity.edge_count
            or triplet_count + size[1] > capacity.triplet_count
            or len(group) == capacity.table_count - 1
        ):
            yield _join_tables(group, capacity)
            group, edge_count, triplet_count = [], 0, 0
        group.append(table)
        edge_count, triplet_count = edge_count + size[0], triplet_count + size[1]
    if group:
        yield _join_tables(group, capacity)


def _join_tables(group: list[LabelledTable], capacity: BatchCapacity) -> Minibatch:
    sizes = [len(table.forward) for table in group]
    offsets = np.cumsum([0, *sizes[:-1]], dtype=np.int32)
    shifted = [
        features._replace(
            reverse=features.reverse + offset,
            table_indices=features.table_indices + np.int32(index),
            triplets=features.triplets + offset * (features.triplets >= 0),
        )
        for index, ((features, *_), offset) in enumerate(zip(group, offsets, strict=True))
    ]
    lengths = {"table": capacity.table_count} | {
        name: capacity.triplet_count for name in Features._fields if name.startswith("triplet")
    }
    fill_values = {
        "reverse": capacity.edge_count - 1,
        "triplets": capacity.edge_count - 1,
        "table_indices": capacity.table_count - 1,
    }
    joined = (
        _concatenate_and_pad(parts, lengths.get(name, capacity.edge_count), fill_values.get(name, 0))
        for name, parts in zip(Features._fields, zip(*shifted, strict=True), strict=True)
    )
    # A table of two columns has a single pair, and would otherwise count for almost nothing.
    weights = [np.full(size, max(_SMALL_TABLE_EDGES / size, 1) ** 0.7, np.float32) for size in sizes]
    _, forward, confounded, factor, _ = zip(*group, strict=True)
    forward, confounded, weight = (
        _concatenate_and_pad(parts, capacity.edge_count, 0) for parts in (forward, confounded, weights)
    )
    return Minibatch(
        Features(*joined),
        forward,
        confounded,
        weight,
        _concatenate_and_pad(factor, capacity.table_count, 0),
        np.arange(capacity.table_count) < len(group),
    )


def _concatenate_and_pad(parts: Any, length: int, fill_value: int) -> Any:
    padded = np.full((length, *parts[0].shape[1:]), fill_value, parts[0].dtype)
    np.concatenate(parts, out=padded[: sum(map(len, parts))])
    return padded
