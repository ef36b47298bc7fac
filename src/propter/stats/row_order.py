"""An order of the observations that depends only on their values, and subsamples that follow it."""

from functools import lru_cache

import numpy as np

from propter.core.arrays import Floats, Ints


def compute_canonical_row_order(values: Floats) -> Ints:
    """Return a pseudo-random order of the observations, in which their `values` do not depend on the input order.

    The observations are sorted by a fixed random projection, and then shuffled by a fixed permutation.
    """
    (weights, missing_weights), permutation = _draw_projection_and_permutation(*values.shape)
    keys = weights @ values
    if (is_incomplete := np.isnan(keys)).any():
        incomplete = values[:, is_incomplete]
        keys[is_incomplete] = weights @ np.nan_to_num(incomplete) + missing_weights @ np.isnan(incomplete)
    return np.argsort(keys)[permutation]


@lru_cache(maxsize=1)  # The steps of preprocessing order tables of one shape.
def _draw_projection_and_permutation(variable_count: int, row_count: int) -> tuple[Floats, Ints]:
    rng = np.random.default_rng(0)
    return rng.standard_normal((2, variable_count)), rng.permutation(row_count)


def subsample_rows(values: Floats, max_rows: int) -> Floats:
    """Return `values` at the first `max_rows` observations of the canonical order."""
    return values[:, compute_canonical_row_order(values)[:max_rows]]
