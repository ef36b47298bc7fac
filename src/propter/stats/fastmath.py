"""Single-precision approximations that use only arithmetic, so that loops over them vectorise."""

from typing import Any

import numpy as np

from propter.core.compiled import subroutine

# A bare literal would promote the whole expression to double precision.
f32: Any = np.float32


@subroutine
def approximate_exp_minus(x: float) -> float:
    """Return exp(-x) for x >= 0, from the Taylor series of exp(-x / 32), squared five times."""
    t = min(x, f32(24)) * f32(-1 / 32)
    value = f32(1 / 120) + t * (f32(1 / 720) + t * f32(1 / 5040))
    value = f32(1) + t * (f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * (f32(1 / 24) + t * value))))
    for _ in range(5):
        value *= value
    return value


@subroutine
def approximate_log_cosh(x: float) -> float:
    """Return log(cosh(x)), as |x| + log(1 + exp(-2|x|)) - log(2)."""
    tail = approximate_exp_minus(f32(2) * abs(x))
    s = tail / (f32(2) + tail)  # log(1 + tail) is 2 atanh(s).
    q = s * s
    series = f32(2 / 7) + q * (f32(2 / 9) + q * f32(2 / 11))
    return abs(x) + s * (f32(2) + q * (f32(2 / 3) + q * (f32(2 / 5) + q * series))) - f32(np.log(2))
