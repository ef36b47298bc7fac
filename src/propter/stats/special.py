"""Special functions without SciPy, which is slow to import, and which a cached kernel cannot call."""

import math

import numpy as np

from propter.core.arrays import Floats
from propter.core.compiled import kernel

_RELATIVE_TOLERANCE = 1e-13


def compute_logistic(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


@kernel
def compute_chi_square_tail(statistic: float, degrees_of_freedom: float) -> float:
    """Return P(X > statistic), by the series or the continued fraction (Lentz) of the incomplete gamma function."""
    if statistic <= 0 or degrees_of_freedom <= 0:
        return 1.0
    a, x = degrees_of_freedom / 2, statistic / 2
    prefactor = math.exp(a * math.log(x) - x - math.lgamma(a))
    if x < a + 1:
        term = total = 1 / a
        while term > total * _RELATIVE_TOLERANCE:
            a += 1
            term *= x / a
            total += term
        return max(1 - prefactor * total, 0.0)
    b = x + 1 - a
    c, d = 1e300, 1 / b
    fraction, step = d, 0
    while abs(c * d - 1) > _RELATIVE_TOLERANCE:
        step += 1
        numerator = step * (a - step)
        b += 2
        c, d = b + numerator / c, 1 / (b + numerator * d)
        fraction *= c * d
    return prefactor * fraction
