"""Engineered systems: resource metrics, latencies of a call graph, cascades of alarms, and a machine's signals."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats
from propter.simulation import graphs
from propter.simulation.dynamics.components import (
    System,
    apply_delay,
    apply_low_pass,
    draw_dag,
    draw_log_uniform,
    draw_option,
    draw_season,
    draw_smooth_noise,
    draw_telegraph,
    standardise,
)


def simulate_resource_metrics(node_count: int, step_count: int, rng: Generator) -> System:
    """Load that spreads through services faster than it is sampled, under a shared workload and scheduled jobs."""
    adjacency, step_count = draw_dag(node_count, rng, 1.6, 3.5), max(step_count, 200)
    period, values = draw_option([24, 96, 288, 1440], rng), np.zeros((node_count, step_count))
    workload = np.exp(rng.uniform(0.1, 1) * draw_season(step_count, period, rng))
    workload *= np.exp(rng.uniform(0.1, 0.5) * draw_smooth_noise(step_count, draw_log_uniform(rng, 3, 100), rng))
    workload += rng.exponential(1) * draw_telegraph(step_count, draw_log_uniform(rng, 3, 40), step_count / 4, rng)
    shared_weight, noise_weight = rng.uniform(0, 1) ** 2, draw_log_uniform(rng, 0.25, 1.2)
    max_delay = draw_option([0, 0, 0.3, 1, 3], rng)
    for node, column in enumerate(adjacency.T):
        own_load = _draw_background_load(step_count, rng)
        if not column.any():
            values[node] = own_load + standardise(workload) * rng.exponential(1.2)
            continue
        loads = [
            rng.lognormal(0, 0.5) * apply_delay(standardise(values[parent]), rng.uniform(0, max_delay))
            for parent in np.flatnonzero(column)
        ]
        demand = standardise(np.sum(loads, axis=0)) + shared_weight * rng.exponential(0.7) * standardise(workload)
        responses = demand, demand, np.tanh(demand / 2), np.maximum(demand, rng.uniform(-1, 1)), np.logaddexp(0, demand)
        response = apply_low_pass(responses[rng.integers(5)], draw_log_uniform(rng, 0.5, 20) * (rng.random() < 0.25))
        response = standardise(response)
        volatility = np.sqrt(response - response.min() + 0.3) ** draw_option([0, 1, 2], rng)
        values[node] = response + noise_weight * rng.lognormal(0, 0.6) * standardise(own_load * volatility)
    for row in values:  # An agent polls each metric at its own phase, and some metrics only accumulate.
        row[:] = apply_delay(standardise(row), rng.random() * (max_delay > 0) * (rng.random() < 0.4))
        row += draw_log_uniform(rng, 0.02, 0.5) * _draw_background_load(step_count, rng)
        if rng.random() < 0.03:
            row[:] = np.cumsum(row - row.min())
    return System(values, adjacency, corruption_rate=1.6)


def _draw_background_load(step_count: int, rng: Generator) -> Floats:
    """Draw standardised noise, with or without spikes, bursts, a periodic job and a slow drift."""
    duration = draw_log_uniform(rng, 2, 50)
    parts = [
        (rng.random(step_count) < draw_log_uniform(rng, 0.003, 0.1)) * rng.lognormal(0, 0.8, step_count),
        draw_telegraph(step_count, duration, duration * rng.uniform(2, 15), rng),
        1.0 * ((np.arange(step_count) + rng.integers(60)) % draw_option([5, 10, 12, 15, 30, 60], rng) == 0),
        draw_smooth_noise(step_count, draw_log_uniform(rng, 5, 200), rng),
    ]
    weights = rng.exponential(1, 4) * (rng.random(4) < [0.5, 0.3, 0.2, 0.4])
    noise = np.exp(rng.uniform(0.05, 0.8) * draw_smooth_noise(step_count, draw_log_uniform(rng, 0.2, 3), rng))
    return standardise(standardise(noise) * rng.uniform(0.2, 1) + weights @ standardise(np.array(parts)))


def simulate_call_latencies(node_count: int, step_count: int, rng: Generator) -> System:
    """Mean latencies. A caller waits for its callees, so it adds a part of each one's latency to its own."""
    node_count, step_count = round(node_count * 1.3), int(np.clip(step_count, 200, 1500))
    adjacency = graphs.draw_scale_free(node_count, rng.uniform(1.8, 2.6), rng, rng.uniform(0, 1.3))[::-1, ::-1].T.copy()
    adjacency |= graphs.draw_erdos_renyi(node_count, rng.uniform(0, 0.5), rng)
    traffic = standardise(
        draw_season(step_count, draw_option([12, 24, 288], rng), rng) + _draw_background_load(step_count, rng)
    )
    values, sharing = np.zeros((node_count, step_count)), rng.uniform(0, 0.8)
    for node, column in enumerate(adjacency.T):
        own_latency = _draw_background_load(step_count, rng) + sharing * rng.exponential(1) * traffic
        values[node] = own_latency * (draw_log_uniform(rng, 0.04, 1.5) if column.any() else rng.lognormal(0, 0.6))
        values[node] += rng.uniform(0.15, 1, column.sum()) @ values[column]
    # A mean over few requests is noisy, and that over none is missing.
    errors = draw_log_uniform(rng, 0.01, 0.5, (node_count, 1)) * rng.standard_normal(values.shape)
    missing_fractions = rng.uniform(0, 0.6, (node_count, 1)) * (
        rng.random((node_count, 1)) < draw_option([0, 0, 0.25], rng)
    )
    values = np.where(rng.random(values.shape) < missing_fractions, np.nan, standardise(values) + errors)
    return System(values, adjacency, corruption_rate=0.6)


def simulate_event_cascades(node_count: int, step_count: int, rng: Generator) -> System:
    """Counts from a Hawkes process, in bins that may be wider than the delay between an event and its effects."""
    node_count, step_count = min(node_count, 25), max(step_count, int(rng.integers(400, 3000)))
    adjacency, delay = draw_dag(node_count, rng, 1.5, 8), draw_log_uniform(rng, 0.03, 3)
    storms = np.exp(rng.uniform(0, 1.3) * draw_smooth_noise(step_count, draw_log_uniform(rng, 2, 100), rng))
    base_rate, branching = draw_log_uniform(rng, 0.02, 1), draw_log_uniform(rng, 0.15, 0.9)
    times: list[Floats] = []

    def trigger_events(causes: Floats, mean_count: float, mean_delay: float) -> Floats:
        sources = causes.repeat(rng.poisson(mean_count, len(causes)))
        return sources + rng.exponential(mean_delay, len(sources))

    for column in adjacency.T:
        rate = base_rate * rng.lognormal(0, 1.1) * storms ** rng.random() * (0.5 if column.any() else 1)
        rate *= np.exp(rng.uniform(0, 1) * draw_smooth_noise(step_count, draw_log_uniform(rng, 2, 100), rng))
        onsets = np.arange(step_count).repeat(rng.poisson(np.minimum(rate, 20)))
        events, strength = [onsets + rng.random(len(onsets))], branching / max(column.sum(), 1) ** 0.6
        events += [trigger_events(times[k], strength * rng.uniform(0.3, 1.5), delay) for k in np.flatnonzero(column)]
        events, self_excitation = [np.concatenate(events)[: 20 * step_count]], rng.uniform(0, 0.7)
        for _ in range(4):
            events.append(trigger_events(events[-1], self_excitation, delay * rng.lognormal(0.5, 1)))
        times.append(np.concatenate(events))
    counts = np.array([np.bincount(events.astype(int), minlength=step_count)[:step_count] for events in times])
    return System(1.0 * (counts > 0) if rng.random() < 0.15 else 1.0 * counts, adjacency, corruption_rate=0.3)


def simulate_machine_states(node_count: int, step_count: int, rng: Generator) -> System:
    """Commands, acknowledgements and axis positions of a machine, many of which follow one repeating program."""
    node_count, step_count = round(node_count * 1.3), max(step_count, int(rng.integers(500, 2500)))
    adjacency, cycle_length = draw_dag(node_count, rng, 1, 2.2), draw_log_uniform(rng, 30, step_count / 6)
    speed = np.exp(rng.uniform(0.05, 0.6) * draw_smooth_noise(step_count, cycle_length / 5, rng))
    phase, sharing = np.cumsum(speed) / cycle_length, rng.uniform(0.2, 0.9)
    states, values = np.zeros((node_count, step_count), np.bool_), np.zeros((node_count, step_count))
    max_delay = draw_log_uniform(rng, 0.7, 6)
    for node, column in enumerate(adjacency.T):
        parents, duration = np.flatnonzero(column), cycle_length * draw_log_uniform(rng, 0.03, 0.5)
        if len(parents):
            inputs = np.array([_follow_signal(states[k], rng.uniform(0, max_delay, 2), rng) for k in parents])
            state = inputs.any(axis=0) if rng.random() < 0.6 else inputs.all(axis=0)
            if rng.random() < 0.15:  # A pulse at each rising edge.
                state &= ~np.roll(state, rng.integers(1, 8))
            if rng.random() < 0.4:  # An unrecorded cause.
                state |= draw_telegraph(step_count, duration / 2, 3 * cycle_length, rng) > 0
        elif rng.random() < sharing:
            state = (phase * draw_option([1, 1, 2, 3], rng) + rng.integers(8) / 8) % 1 < duration / cycle_length
        else:
            state = draw_telegraph(step_count, duration, cycle_length, rng) > 0
        states[node], values[node] = state, state ^ (rng.random() < 0.3)
        if rng.random() < 0.15:  # An analogue signal, with a new set point at each activation.
            set_points = rng.normal(1, 1, step_count + 1)[np.cumsum(state & ~np.roll(state, 1))]
            values[node] = apply_low_pass(state * set_points, draw_log_uniform(rng, 0.2, 10))
    return System(values, adjacency, corruption_rate=0.15)


def _follow_signal(state: Floats, delays: Floats, rng: Generator) -> Floats:
    """Return `state` with its falling and its rising edges each delayed by about its own element of `delays`."""
    edges = np.flatnonzero(np.diff(state))
    delayed = edges + np.floor(
        delays[state[edges + 1] * 1] * rng.uniform(0.7, 1.3, len(edges)) + rng.random(len(edges))
    )
    return (np.searchsorted(np.sort(delayed), np.arange(len(state))) + state[0]) % 2 == 1
