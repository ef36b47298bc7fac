"""The differentiable acyclicity function that the JAX optimisers share."""

from typing import Any

import jax.numpy as jnp

_SQUARINGS = 5


def compute_acyclicity(squared_weights: Any) -> Any:
    """Return h = tr exp(W∘W) - d from W∘W, by scaling and squaring.

    It computes exp(A) - I, not exp(A), to avoid cancellation when h is small.
    """
    scaled = squared_weights / 2**_SQUARINGS
    expm1 = scaled + scaled @ scaled / 2
    for _ in range(_SQUARINGS):
        expm1 = 2 * expm1 + expm1 @ expm1
    return jnp.trace(expm1)
