"""Helpers that build dictionaries of features. The names are stored in weights files, so their spelling is fixed."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from propter.core.arrays import Floats

type NamedFeatures = dict[str, Any]  # Each feature has a value for every edge, node or triplet.


def prefix_features(prefix: str, features: NamedFeatures) -> NamedFeatures:
    return {f"{prefix} {name}": values for name, values in features.items()}


def enumerate_features(prefix: str, features: Iterable[Any]) -> NamedFeatures:
    return {f"{prefix} {number}": values for number, values in enumerate(features, 1)}


def compute_fisher_z(correlation: Floats) -> Floats:
    """Return Fisher's z-transform of the absolute value of `correlation`, finite even at 1."""
    return np.arctanh(np.minimum(np.abs(correlation), 1 - 1e-7))
