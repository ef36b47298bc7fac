"""Physical systems in continuous time, sampled at a rate that may be faster or slower than their dynamics."""

import numpy as np
from numpy.random import Generator
from scipy.linalg import expm

from propter.simulation.dynamics.components import (
    BURN_IN,
    System,
    add_feedback,
    apply_delay,
    apply_low_pass,
    draw_dag,
    draw_log_uniform,
    draw_option,
    draw_season,
    draw_shocks,
    draw_signs,
    draw_smooth_noise,
    draw_telegraph,
    integrate_linear,
    limit_loop_gain,
    standardise,
)

_SUBSTEP_COUNT = 4


def simulate_slow_sensors(node_count: int, step_count: int, rng: Generator) -> System:
    """A linear network with switching or random inputs, read through sensors that may be slower than it is."""
    adjacency = add_feedback(draw_dag(node_count, rng, 1.5, 3.2), rng, 0.25)
    length, is_fast = (step_count + BURN_IN) * _SUBSTEP_COUNT, rng.random() < 0.65
    time_constant = _SUBSTEP_COUNT * (draw_log_uniform(rng, 0.02, 0.6) if is_fast else draw_log_uniform(rng, 0.5, 10))
    rates = rng.lognormal(0, rng.uniform(0, 0.6), node_count) / time_constant
    weights = adjacency * draw_log_uniform(rng, 0.3, 0.9) * rng.uniform(0.6, 1.4, adjacency.shape)
    weights = limit_loop_gain(weights * draw_signs(weights.shape, rng, draw_option([0, 0, 0.3], rng)), 0.85)
    drift = rates[:, None] * (weights.T - np.eye(node_count))
    inputs = draw_shocks(node_count, length, rng)
    if rng.random() < 0.65:
        duration, ratio = _SUBSTEP_COUNT * draw_log_uniform(rng, 0.4, 10), draw_log_uniform(rng, 1.5, 8)
        inputs = 0.1 * inputs + [draw_telegraph(length, duration, duration * ratio, rng) for _ in rates]
    inputs = standardise(inputs) * rng.lognormal(0, rng.uniform(0, 0.5), (node_count, 1))
    if rng.random() < 0.15:
        inputs += rng.uniform(0.2, 0.7) * draw_smooth_noise(length, 2 * _SUBSTEP_COUNT, rng)
    transition = expm(drift)
    states = integrate_linear(transition, np.linalg.solve(drift, transition - np.eye(node_count)) * rates @ inputs)
    sensor_constant = _SUBSTEP_COUNT * draw_log_uniform(rng, 0.2, 5 if is_fast else 1.5) * (rng.random() < 0.85)
    order, spread, saturation = int(rng.integers(1, 4)), rng.uniform(0, 0.25), rng.uniform(0.01, 0.3)
    readings = [apply_low_pass(state, sensor_constant * rng.lognormal(0, spread), order) for state in states]
    values = standardise(np.array(readings)[:, BURN_IN * _SUBSTEP_COUNT :: _SUBSTEP_COUNT])
    values = standardise(-np.exp(-saturation * values / 2))
    if rng.random() < 0.4:  # A high-pass filter.
        values -= apply_low_pass(values, draw_log_uniform(rng, 10, 100))
    if rng.random() < 0.1:  # Crosstalk between sensors.
        values += rng.uniform(0.05, 0.25) * values[rng.permutation(node_count)]
    return System(values + draw_log_uniform(rng, 0.03, 0.6) * rng.standard_normal(values.shape), adjacency, 1, 0.4)


def simulate_rivers(node_count: int, step_count: int, rng: Generator) -> System:
    """Discharge at gauges in a tree. Each drains its own catchment, under shared rain, and routes its tributaries."""
    step_count, adjacency = max(step_count, 300), np.zeros((node_count, node_count), np.bool_)
    positions, attraction = rng.normal(size=(node_count, 2)), rng.uniform(0, 1.6)
    for node in range(node_count - 2, -1, -1):
        odds = (0.6 + adjacency.sum(axis=0)[node + 1 :]) ** attraction
        outlet = node + 1 + rng.choice(len(odds), p=odds / odds.sum())
        adjacency[node, outlet] = rng.random() < 0.93
        positions[node] = positions[outlet] + rng.normal(size=2) * (1 if adjacency[node, outlet] else 3)
    time_scale = draw_log_uniform(rng, 0.3, max(step_count / 60, 2))
    storms = draw_telegraph(step_count, 2 * time_scale, min(time_scale * rng.uniform(8, 40), step_count / 5), rng)
    storms = (storms + 0.003) * np.exp(draw_smooth_noise(step_count, 3 * time_scale, rng))
    kernel = np.exp(-np.linalg.norm(positions[:, None] - positions, axis=2) / draw_log_uniform(rng, 1, 8))
    local = np.linalg.cholesky(kernel) @ draw_smooth_noise((node_count, step_count), time_scale, rng)
    rain, flows = storms * np.exp(rng.uniform(0.3, 1.1) * local), np.zeros((node_count, step_count))
    arrivals = positions[:, 0] * time_scale * rng.uniform(0, 0.3)
    for node, column in enumerate(adjacency.T):
        area = rng.lognormal(0, 0.8)
        response = time_scale * np.sqrt(area) * rng.lognormal(0, 0.4)
        runoff = apply_low_pass(apply_delay(rain[node], arrivals[node]), response, 2)
        inflow = sum(
            apply_delay(apply_low_pass(flows[parent], time_scale * rng.lognormal(-0.7, 0.8)), time_scale * rng.random())
            for parent in np.flatnonzero(column)
        )
        if column.sum() > 1 and rng.random() < 0.4:  # A large ungauged tributary.
            inflow = inflow + rng.exponential(column.sum()) * apply_low_pass(storms, time_scale * rng.uniform(2, 8), 3)
        flows[node] = area * (runoff + rng.uniform(0.3, 1.5) * apply_low_pass(runoff, 15 * response)) + inflow
        if rng.random() < 0.1:  # A dam.
            flows[node] = apply_low_pass(flows[node], 8 * time_scale) * (
                1 + draw_telegraph(step_count, step_count / 10, step_count / 5, rng)
            )
    errors = draw_log_uniform(rng, 0.002, 0.05) * rng.lognormal(0, 0.7, (node_count, 1))
    values = flows ** rng.uniform(0.7, 1.2, (node_count, 1)) * np.exp(errors * draw_smooth_noise(flows.shape, 2, rng))
    resolution = values.std(axis=1, keepdims=True) * draw_log_uniform(rng, 0.003, 0.1, (node_count, 1)) + 1e-9
    return System(np.round(values / resolution) * resolution, adjacency, corruption_rate=0.5)


def simulate_diffusion(node_count: int, step_count: int, rng: Generator) -> System:
    """Heat, traffic or a pollutant, exchanged in both directions between nearby sites under shared weather."""
    node_count = max(node_count, int(rng.integers(5, 30)))
    positions = rng.normal(size=(node_count, 2)) * [1, rng.uniform(0.1, 1)]
    distances = np.linalg.norm(positions[:, None] - positions, axis=2) + 1e9 * np.eye(node_count)
    degree = min(rng.uniform(2, 10), node_count / 2.5)
    adjacency = distances <= np.quantile(distances, degree / node_count)
    rate = draw_log_uniform(rng, 0.1, 3)
    exchange = rate * adjacency * rng.lognormal(0, 0.3, adjacency.shape) / degree
    transition = expm(exchange - np.diag(exchange.sum(axis=1) + draw_log_uniform(rng, 0.03, 0.5)))
    emissions = standardise(apply_low_pass(draw_shocks(node_count, step_count, rng), draw_log_uniform(rng, 0.1, 2)))
    weather = draw_log_uniform(rng, 0.1, 2) * draw_smooth_noise(step_count, draw_log_uniform(rng, 1, 30), rng)
    inputs = (transition + rng.random() * np.eye(node_count)) @ emissions + weather * rng.lognormal(
        0, 0.1, (node_count, 1)
    )
    values = integrate_linear(transition, inputs)
    errors = draw_log_uniform(rng, 0.1, 1) * np.diff(values).std() * rng.lognormal(0, 0.3, (node_count, 1))
    values = standardise(values + errors * draw_smooth_noise(values.shape, draw_log_uniform(rng, 0.2, 2), rng))
    values = np.exp(rng.uniform(0.01, 0.9) * values)
    if rng.random() < 0.3:  # Outages of single sites.
        values[np.array([draw_telegraph(step_count, 6, 100, rng) > 0 for _ in values])] = np.nan
    return System(values, adjacency, corruption_rate=0.6)


def simulate_control_loops(node_count: int, step_count: int, rng: Generator) -> System:
    """A process plant. Each actuator follows a PI controller on a measured state, and drives it or a state upstream."""
    state_count = max(round(node_count * rng.uniform(0.55, 0.8)), 2)
    actuator_count = min(max(node_count - state_count, 1), state_count)
    size, length = state_count + actuator_count, step_count + BURN_IN
    adjacency = np.pad(add_feedback(draw_dag(state_count, rng, 1, 3), rng, 0.5), (0, actuator_count))
    rates = draw_log_uniform(rng, 0.05, 1.5) * rng.lognormal(0, 1, state_count)
    gains = adjacency[:state_count, :state_count] * rng.uniform(0.3, 1.2, (state_count, state_count))
    gains = limit_loop_gain(gains * draw_signs(gains.shape, rng, 0.35), 0.8)
    retention = np.exp(-rates)
    # The state vector holds the process, the actuators, and the controllers' integrals.
    transition, mixing = np.zeros((size + actuator_count,) * 2), np.eye(size + actuator_count)
    transition[:state_count, :state_count] = expm(rates[:, None] * (gains.T - np.eye(state_count)))
    for actuator, measured in enumerate(rng.permutation(state_count)[:actuator_count], state_count):
        parents = np.flatnonzero(adjacency[:state_count, measured])
        driven = rng.choice(parents) if len(parents) and rng.random() < 0.5 else measured
        sign = 1 if driven == measured else np.sign(gains[driven, measured])
        integral = actuator + actuator_count
        adjacency[measured, actuator] = adjacency[actuator, driven] = True
        transition[driven, actuator] = 1 - retention[driven]
        transition[integral, [integral, measured]] = 0.995, rng.uniform(0, 0.3) * (1 - retention[measured])
        mixing[actuator, [measured, integral]] = -sign * rng.uniform(0.2, 1), -sign
    disturbances = np.array([draw_smooth_noise(length, draw_log_uniform(rng, 0.2, 30), rng) for _ in transition])
    scales = [np.sqrt(1 - retention), draw_log_uniform(rng, 0.01, 0.5, actuator_count), np.zeros(actuator_count)]
    values = integrate_linear(mixing @ transition, mixing @ (np.concatenate(scales)[:, None] * disturbances))
    values = standardise(values[:size, BURN_IN:])
    noise = draw_log_uniform(rng, 0.02, 1, (size, 1)) * (np.arange(size) < state_count)[:, None]
    return System(values + noise * rng.standard_normal(values.shape), adjacency, corruption_rate=0.7)


def simulate_oscillators(node_count: int, step_count: int, rng: Generator) -> System:
    """Coupled nonlinear units: chaotic logistic maps, or noisy damped oscillators, perhaps forced by a season."""
    adjacency, step_count = add_feedback(draw_dag(node_count, rng), rng, 0.6), min(step_count, 1500)
    coupling = adjacency.T * rng.uniform(0.3, 1, adjacency.shape)
    coupling /= np.maximum(coupling.sum(axis=1, keepdims=True), 1)
    shocks, state = draw_shocks(node_count, step_count + BURN_IN, rng).T, rng.uniform(0.2, 0.8, node_count)
    values = np.empty_like(shocks)
    if rng.random() < 0.4:
        growth, strength = rng.uniform(3.6, 3.95, node_count), draw_log_uniform(rng, 0.05, 0.5)
        for step, shock in enumerate(shocks * draw_log_uniform(rng, 0.001, 0.03)):
            values[step] = state = (state * (growth * (1 - state) - strength * coupling @ state) + shock).clip(
                0.01, 0.98
            )
    else:
        frequencies = np.minimum(draw_log_uniform(rng, 0.15, 0.9) * rng.lognormal(0, 0.3, node_count), 1.2)
        velocity, damping = np.zeros(node_count), 1 - frequencies * rng.uniform(0.05, 0.6)
        forcing = rng.uniform(0, 1) * draw_season(len(shocks), 24, rng)[:, None] * (rng.random() < 0.3)
        for step, shock in enumerate(0.5 * shocks + forcing):
            velocity = damping * velocity + frequencies**2 * (coupling @ np.tanh(state) - state + shock)
            values[step] = state = state + velocity
    return System(values[BURN_IN:].T, adjacency)
