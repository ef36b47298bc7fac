"""Steady states of Michaelis-Menten rate equations. Each row is a cell with its own enzyme levels."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit, ndtr

from propter.core.arrays import Bools, Floats


@dataclass(frozen=True)
class Reaction:
    """A species that activators produce, inhibitors slow, and first-order decay removes."""

    max_rates: Floats
    half_saturation: Floats
    hill: Floats  # 1 for Michaelis and Menten's own law.
    inhibits: Bools
    basal: float
    decay: float
    variability: float

    def compute_rate(self, concentration: Floats, parents: Floats, noise: Floats) -> Floats:
        """Return the change in concentration per unit of time."""
        return self._compute_production(parents, noise) - self.decay * concentration

    def __call__(self, parents: Floats, noise: Floats) -> Floats:
        """Return the concentration at which the rate is zero."""
        return self._compute_production(parents, noise) / self.decay

    def _compute_production(self, parents: Floats, noise: Floats) -> Floats:
        relative = (np.maximum(parents, 0) / self.half_saturation[:, None]) ** self.hill[:, None]
        occupancy = relative / (1 + relative)
        activation = self.max_rates[~self.inhibits] @ occupancy[~self.inhibits] if not self.inhibits.all() else 1.0
        enzyme = np.exp(self.variability * np.clip(noise, -6, 6))
        return (self.basal + activation * (1 - occupancy[self.inhibits]).prod(axis=0)) * enzyme


def draw_michaelis_menten(
    pilot_sample: Floats, rng: Generator, noise_scale: tuple[float, float] = (0.08, 0.2), max_hill: float = 1.0
) -> Reaction:
    parent_count = len(pilot_sample)
    medians = np.median(np.abs(pilot_sample), axis=1) + 1e-3 if parent_count else np.zeros(0)
    return Reaction(
        max_rates=rng.uniform(0.5, 1.5, parent_count),
        half_saturation=medians * np.exp(rng.uniform(-0.5, 1 / max_hill, parent_count)),
        hill=rng.uniform(1, max_hill, parent_count),
        inhibits=rng.random(parent_count) < 0.3,
        basal=rng.uniform(0.01, 0.05),
        decay=rng.uniform(0.5, 1.5),
        variability=np.exp(rng.uniform(*np.log(noise_scale))) if parent_count else rng.uniform(0.5, 0.9),
    )


@dataclass(frozen=True)
class Regulation:
    """A gene's expression as a fraction of its maximum. Noise acts before saturation, so it vanishes at 0 and 1."""

    half_saturation: Floats
    hill: Floats
    inhibits: Bools
    is_and_gate: bool
    basal: float
    variability: float

    def __call__(self, parents: Floats, noise: Floats) -> Floats:
        if not len(parents):  # An exogenous condition, which is uniform.
            return ndtr(noise)
        relative = (np.maximum(parents, 0) / self.half_saturation[:, None]) ** self.hill[:, None]
        occupancy = relative / (1 + relative)
        active = occupancy[~self.inhibits]
        activation = active.prod(axis=0) if self.is_and_gate or not len(active) else 1 - (1 - active).prod(axis=0)
        fraction = np.clip(
            self.basal + (1 - self.basal) * activation * (1 - occupancy[self.inhibits]).prod(axis=0), 1e-6, 1 - 1e-6
        )
        return expit(logit(fraction) + 4 * self.variability * noise)


def draw_regulation(
    pilot_sample: Floats, rng: Generator, noise_scale: tuple[float, float], max_hill: float
) -> Regulation:
    parent_count = len(pilot_sample)
    medians = np.median(np.abs(pilot_sample), axis=1) + 1e-3 if parent_count else np.zeros(0)
    return Regulation(
        half_saturation=medians * np.exp(rng.uniform(-0.9, 0.6, parent_count)),
        hill=rng.uniform(1, max_hill, parent_count),
        inhibits=rng.random(parent_count) < 0.3,
        is_and_gate=rng.random() < 0.5,
        basal=rng.uniform(0, 0.1) * rng.integers(2),
        variability=np.exp(rng.uniform(*np.log(noise_scale))),
    )
