"""The dynamical systems that Enes is trained on for time series, and each one's fraction of the training tables."""

from numpy.random import Generator

from propter.simulation.dynamics import biology, computing, physics, statistical
from propter.simulation.dynamics.components import SystemSimulator, draw_log_uniform
from propter.simulation.dynamics.observation import observe_system
from propter.simulation.training.example import Example

SYSTEM_WEIGHTS: dict[SystemSimulator, float] = {
    statistical.simulate_autoregression: 0.18,
    statistical.simulate_market: 0.05,
    statistical.simulate_unrelated: 0.03,
    physics.simulate_slow_sensors: 0.12,
    physics.simulate_rivers: 0.08,
    physics.simulate_diffusion: 0.04,
    physics.simulate_control_loops: 0.06,
    physics.simulate_oscillators: 0.03,
    computing.simulate_resource_metrics: 0.11,
    computing.simulate_call_latencies: 0.05,
    computing.simulate_event_cascades: 0.06,
    computing.simulate_machine_states: 0.05,
    biology.simulate_gene_kinetics: 0.08,
    biology.simulate_populations: 0.06,
}


def draw_series_example(simulator: SystemSimulator, rng: Generator) -> Example:
    """Return a table from `simulator`, labelled with its summary graph."""
    node_count = round(draw_log_uniform(rng, *((2.5, 6), (5, 18), (18, 50))[rng.choice(3, p=[0.22, 0.65, 0.13])]))
    step_count = round(draw_log_uniform(rng, *((60, 200), (200, 1500), (1500, 5000))[rng.choice(3, p=[0.2, 0.7, 0.1])]))
    return observe_system(simulator(node_count, step_count, rng), rng)
