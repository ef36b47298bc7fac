"""Living systems: the kinetics of gene regulation, and populations that interact."""

import numpy as np
from numpy.random import Generator

from propter.simulation.dynamics.components import (
    System,
    add_feedback,
    draw_dag,
    draw_log_uniform,
    draw_option,
    draw_season,
    draw_signs,
)

_SUBSTEP_COUNT = 3


def simulate_gene_kinetics(node_count: int, step_count: int, rng: Generator) -> System:
    """Short time courses of transcripts under Hill kinetics, after a perturbation of their levels or their rates."""
    node_count, length = max(node_count, 5), int(rng.integers(12, 40))
    run_count, adjacency = int(np.clip(step_count // length, 4, 30)), draw_dag(node_count, rng, 1.8, 3.5)
    if rng.random() < 0.5:  # A few transcription factors regulate most genes.
        odds = rng.pareto(1.2, (node_count, 1)) + 0.05
        adjacency = rng.random(adjacency.shape) < odds / odds.sum() * rng.uniform(1, 1.8)
        np.fill_diagonal(adjacency, False)
    adjacency = add_feedback(adjacency, rng, 0.4)
    weights = (adjacency * rng.uniform(2, 6, adjacency.shape) * draw_signs(adjacency.shape, rng, 0.4)).T
    thresholds, exponents = rng.uniform(0.15, 0.7, (node_count, 1)), rng.uniform(1, 4, (node_count, 1))
    bias = rng.normal(0, 1, (node_count, 1)) - weights.sum(axis=1, keepdims=True) / 2
    rate = draw_log_uniform(rng, 0.15, 1.2) / _SUBSTEP_COUNT
    transcript_rates, protein_rates = np.minimum(rate * rng.lognormal(0, 0.3, (2, node_count, 1)), 0.9)
    protein_rates = protein_rates if rng.random() < 0.6 else 1
    shape, noise, perturbs_rates = (node_count, run_count), draw_log_uniform(rng, 0.01, 0.12), rng.random() < 0.55
    perturbation = rng.normal(0, 3, shape) * (rng.random(shape) < rng.uniform(0.2, 0.5)) * perturbs_rates
    transcripts, proteins, trajectory = np.full(shape, 0.5), np.full(shape, 0.5), []
    for step in range(-15 * _SUBSTEP_COUNT, length * _SUBSTEP_COUNT):
        if step == 0 and not perturbs_rates:
            transcripts = np.abs(transcripts + rng.normal(0, rng.uniform(0.1, 0.35), shape))
            proteins = transcripts if rng.random() < 0.5 else proteins
        trajectory.append(transcripts)
        activity = weights @ (1 - 1 / (1 + (proteins / thresholds) ** exponents)) + bias
        production = 1 / (1 + np.exp(-activity - perturbation * (0 <= step < length * _SUBSTEP_COUNT / 2)))
        shocks = noise * np.sqrt(transcript_rates * (production + transcripts)) * rng.standard_normal(shape)
        transcripts = np.abs(transcripts + transcript_rates * (production - transcripts) + shocks)
        proteins = proteins + protein_rates * (transcripts - proteins)
    values = np.array(trajectory[15 * _SUBSTEP_COUNT :: _SUBSTEP_COUNT]).transpose(1, 2, 0).reshape(node_count, -1)
    errors = draw_log_uniform(rng, 0.01, 0.08) * (0.4 + values * rng.uniform(0, 2)) * rng.standard_normal(values.shape)
    return System(np.maximum(values + errors, 0), adjacency, run_count, 0.3)


def simulate_populations(node_count: int, step_count: int, rng: Generator) -> System:
    """A Ricker model of a food web. Most interactions are reciprocal, and some species decline from the start."""
    node_count, step_count = round(node_count**0.9), min(step_count, 1200)
    is_eaten = draw_dag(node_count, rng, 1.5, 3)
    strength = draw_log_uniform(rng, 0.4, 2) * rng.uniform(0.4, 1, is_eaten.shape) * is_eaten
    is_reciprocal = rng.random(is_eaten.shape) < draw_option([0.6, 1, 1, 1], rng)
    interactions = strength.T * rng.uniform(0.4, 1) - strength * is_reciprocal  # Indexed by effect and cause.
    adjacency = interactions.T != 0
    interactions -= np.diag(draw_log_uniform(rng, 0.08, 1) * rng.uniform(0.5, 1.5, node_count))
    equilibrium = rng.lognormal(0, 0.5, node_count) * np.where(
        rng.random(node_count) < draw_option([0, 0.4], rng), -0.2, 1
    )
    speed = draw_log_uniform(rng, 0.04, 0.8) / max(np.abs(interactions).max(), 1)
    shocks = draw_log_uniform(rng, 0.1, 0.6) * np.sqrt(speed) * rng.standard_normal((step_count, node_count))
    if rng.random() < 0.25:
        shocks += 0.3 * speed * draw_season(step_count, 12, rng)[:, None] * rng.normal(1, 1, node_count)
    shocks -= speed * interactions @ equilibrium
    interactions *= speed
    values, immigration = np.empty_like(shocks), draw_log_uniform(rng, 1e-8, 1e-2)
    abundance = rng.lognormal(0, 0.7, node_count)
    for step, shock in enumerate(shocks):
        values[step] = abundance = abundance * np.exp(np.minimum(interactions @ abundance + shock, 1.5)) + immigration
    values *= rng.lognormal(0, draw_log_uniform(rng, 0.02, 0.2) * (rng.random() < 0.5), values.shape)
    return System(values.T, adjacency, corruption_rate=0.4)
