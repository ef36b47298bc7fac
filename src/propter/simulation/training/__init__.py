"""The data generators that Enes is trained on, and each one's fraction of the training tables."""

from collections.abc import Callable

from numpy.random import Generator

from propter.simulation.training import environments, flows, genes, outcomes, records, sampling_designs, stages, systems
from propter.simulation.training.example import Example
from propter.simulation.training.independent_rows import (
    simulate_equations,
    simulate_latent_confounders,
    simulate_measurement_error,
    simulate_one_factor,
)
from propter.simulation.training.recipes import draw_size

DataGenerator = Callable[[int, int, Generator], Example]  # Takes the node and row counts, which it may adjust.

GENERATOR_WEIGHTS: dict[DataGenerator, float] = {
    simulate_equations: 0.192,
    simulate_latent_confounders: 0.092,
    simulate_measurement_error: 0.052,
    simulate_one_factor: 0.016,
    records.simulate_records: 0.08,
    records.simulate_narrow_records: 0.11,
    records.simulate_cohorts: 0.04,
    sampling_designs.simulate_assay: 0.04,
    sampling_designs.simulate_autocorrelated: 0.02,
    sampling_designs.simulate_lagged: 0.015,
    sampling_designs.simulate_nonadditive_noise: 0.03,
    sampling_designs.simulate_populations: 0.02,
    sampling_designs.simulate_faults: 0.01,
    sampling_designs.simulate_survey: 0.01,
    sampling_designs.simulate_screen: 0.01,
    genes.simulate_conditions: 0.04,
    genes.simulate_perturbations: 0.015,
    genes.simulate_knockouts: 0.015,
    genes.simulate_markers: 0.015,
    genes.simulate_cells: 0.015,
    flows.simulate_flows: 0.012,
    flows.simulate_floods: 0.024,
    systems.simulate_sensors: 0.02,
    systems.simulate_gates: 0.047,
    systems.simulate_production: 0.02,
    environments.simulate_experiments: 0.025,
    environments.simulate_sites: 0.015,
}
# The shipped network is not trained on these, so they can calibrate it.
HELD_OUT_GENERATORS: tuple[DataGenerator, ...] = (
    outcomes.simulate_outcomes,
    outcomes.simulate_common_effect,
    outcomes.simulate_survival,
    stages.simulate_funnels,
    stages.simulate_repeated_measures,
)


def draw_example(generator: DataGenerator, rng: Generator) -> Example:
    return generator(*draw_size(rng), rng)
