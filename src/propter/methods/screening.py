"""Screening of the candidate pairs for expensive searches."""

import numpy as np

from propter.core.arrays import Bools, Floats


def select_top_entries(strengths: Floats, count: int) -> Bools:
    """Return a mask of the `count` largest positive off-diagonal entries in each row, including ties."""
    strengths = np.where(np.eye(len(strengths), dtype=np.bool_), 0, strengths)
    cutoff_index = -min(count, len(strengths))
    cutoffs = np.partition(strengths, cutoff_index, axis=1)[:, [cutoff_index]]
    return (strengths >= cutoffs - 1e-9) & (strengths > 0)
