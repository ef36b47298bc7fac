"""The separating sets that a constraint-based method found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.methods.evidence import MethodEvidence


@dataclass(frozen=True, eq=False)
class Separations(MethodEvidence):
    """One record for each separated pair, sorted by `keys`. A marginally independent pair needs no record.

    Attributes:
        keys: `min(a, b) * node_count + max(a, b)` for the pair (a, b).
        sets: one separating set in each row, padded with -1.
        names: the variable names, which are set after the search.
    """

    key = "separations"

    node_count: int
    keys: Ints
    p_values: Floats
    sets: Ints
    names: Sequence[str] = ()

    @classmethod
    def create_empty(cls, node_count: int) -> Self:
        return cls(node_count, np.empty(0, np.int64), np.empty(0), np.empty((0, 0), np.int32))

    def _compute_keys(self, a: Ints | int, b: Ints | int) -> Ints:
        return np.minimum(a, b).astype(np.int64) * self.node_count + np.maximum(a, b)

    def merge_records(self, a: Ints, b: Ints, p_values: Floats, sets: Ints) -> Self:
        """Return a copy with these records added. Each pair keeps the record with its largest p-value."""
        stacked = np.full((len(self.sets) + len(sets), max(sets.shape[1], self.sets.shape[1])), -1, np.int32)
        stacked[: len(self.sets), : self.sets.shape[1]], stacked[len(self.sets) :, : sets.shape[1]] = self.sets, sets
        keys, p_values = np.append(self.keys, self._compute_keys(a, b)), np.append(self.p_values, p_values)
        order = np.lexsort((-p_values.round(9), keys))
        retained = order[np.diff(keys[order], prepend=-1) > 0]
        return type(self)(self.node_count, keys[retained], p_values[retained], stacked[retained])

    def find_records(self, a: Ints, b: Ints) -> Ints:
        """Return the index of each pair's record, or -1."""
        keys = self._compute_keys(a, b)
        indices = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -1)[indices] == keys, indices, -1)

    def get_separating_set(self, a: int, b: int) -> list[int]:
        key = min(a, b) * self.node_count + max(a, b)
        index = self.keys.searchsorted(key)
        has_record = index < len(self.keys) and self.keys[index] == key
        return [member for member in self.sets[index].tolist() if member >= 0] if has_record else []

    def get_separating_names(self, a: str, b: str) -> list[str]:
        if a not in self.names or b not in self.names:  # A derived outcome takes no part in the search.
            return []
        return [self.names[j] for j in self.get_separating_set(self.names.index(a), self.names.index(b))]

    def attach_names(self, names: list[str], order: list[str]) -> Self:
        return replace(self, names=names)

    def to_document(self) -> dict[str, Any]:
        pairs = np.column_stack(np.divmod(self.keys, self.node_count))
        return {"names": self.names, "pairs": pairs, "p_values": self.p_values, "sets": self.sets}

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        separations = cls.create_empty(len(document["names"]))
        if document["pairs"]:
            (a, b), sets = _read_indices(document, "pairs", 0).T, _read_indices(document, "sets", -1)
            separations = separations.merge_records(a, b, np.array(document["p_values"], float).reshape(len(a)), sets)
        return replace(separations, names=document["names"])


def _read_indices(document: dict[str, Any], key: str, min_index: int) -> Ints:
    """Return a matrix of variable indices. Check before casting: the cast of NaN or a huge number is not portable."""
    indices, node_count = np.array(document[key], float), len(document["names"])
    if indices.ndim != 2 or not ((min_index <= indices) & (indices < node_count)).all():
        raise ValueError(
            f"the separating sets' {key!r} must be a matrix of indices from {min_index} to {node_count - 1}"
        )
    return indices.astype(np.int32)
