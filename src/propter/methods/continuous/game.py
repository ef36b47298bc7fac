"""The result type of GAGAN's three adversarial games."""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats


class TrainingResult(NamedTuple):
    strengths: Floats  # One matrix for each seed, in which the row causes the column.
    curves: dict[str, list[float]]


def build_training_curves(history: list[Floats], *names: str) -> dict[str, list[float]]:
    """Return the curves by name. `history` has one value for each of `names` at each checkpoint."""
    columns = np.reshape(history, (-1, len(names))).T
    return dict(zip(names, columns.astype(float).round(4).tolist(), strict=True))
