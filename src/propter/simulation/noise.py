"""Noise families, each with mean 0 and variance 1. The Gaussian comes first."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats

Noise = Callable[[Generator, int], Floats]

NOISES: dict[str, Noise] = {
    "gaussian": lambda rng, size: rng.standard_normal(size),
    "uniform": lambda rng, size: rng.uniform(-(3**0.5), 3**0.5, size),
    "laplace": lambda rng, size: rng.laplace(0, 0.5**0.5, size),
    "exponential": lambda rng, size: rng.standard_exponential(size) - 1,
    "gumbel": lambda rng, size: (rng.gumbel(size=size) - np.euler_gamma) * 6**0.5 / np.pi,
    "student": lambda rng, size: rng.standard_t(5, size) * 0.6**0.5,
    "lognormal": lambda rng, size: (rng.lognormal(-0.125, 0.5, size) - 1) / np.sqrt(np.expm1(0.25)),
    "bimodal": lambda rng, size: rng.choice([-0.9, 0.9], size) + 0.19**0.5 * rng.standard_normal(size),
    "squared": lambda rng, size: (rng.standard_normal(size) ** 2 - 1) / 2**0.5,
    "signed-square": lambda rng, size: (z := rng.standard_normal(size)) * np.abs(z) / 3**0.5,
}
