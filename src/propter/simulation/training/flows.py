"""Amounts that accumulate down a tree, as water, traffic and the latency of calls do."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Bools, Floats
from propter.simulation.corruptions import standardize
from propter.simulation.training.example import Example, label_example, list_families
from propter.simulation.training.recipes import draw_log_uniform


def simulate_flows(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a tree in which each node adds a local input to those upstream. The inputs are correlated."""
    node_count, row_count = int(np.clip(node_count, 2, 24)), min(row_count, 1200)
    adjacency, positions = _draw_drainage_tree(node_count, rng)
    spatial_correlation = np.exp(
        -np.linalg.norm(positions[:, None] - positions, axis=2) / draw_log_uniform(rng, 0.3, 3)
    )
    shared, local = np.sqrt(rng.dirichlet([2, 1.5, 1.5])[:2] * (rng.random() < 0.85))
    weather = shared * rng.standard_normal(row_count) + local * _draw_correlated_normals(
        spatial_correlation, row_count, rng
    )
    weather += np.sqrt(1 - shared**2 - local**2) * rng.standard_normal(weather.shape)
    if rng.random() < 0.5:  # Wet and dry years.
        weather += rng.uniform(0.2, 0.8) * standardize(np.cumsum(rng.standard_normal(row_count))) * shared
    log_scale, transfer_noise = draw_log_uniform(rng, 0.5, 2.5), draw_log_uniform(rng, 0.05, 0.7)
    values = np.exp(log_scale * rng.uniform(0.6, 1.3, (node_count, 1)) * weather + rng.normal(0, 1, (node_count, 1)))
    values += (
        np.median(values, axis=1, keepdims=True)
        * rng.exponential(1, (node_count, 1))
        * (rng.random((node_count, 1)) < 0.4)
    )
    for node, upstream in list_families(adjacency):
        if len(upstream):
            inflow = (values[upstream] * rng.lognormal(0, transfer_noise, (len(upstream), row_count))).sum(axis=0)
            values[node] *= np.median(inflow) / np.median(values[node]) * draw_log_uniform(rng, 0.03, 1)
            values[node] += _route_through_dam(inflow, rng) if rng.random() < 0.12 else inflow
    values *= rng.lognormal(0, transfer_noise * rng.uniform(0.1, 0.7), values.shape)
    if rng.random() < 0.65:
        values = np.array(
            [_log_transform_flow(row, 0.5 if adjacency[:, j].sum() == 0 else 0.1, rng) for j, row in enumerate(values)]
        )
    return label_example(_mask_initial_rows(values, rng), adjacency)._replace(
        has_factor=bool(node_count >= 5 and shared > 0.4)
    )


def simulate_floods(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate tributaries with heavy-tailed flows, and a trunk with a base flow that only their peaks exceed."""
    node_count, row_count = int(np.clip(node_count, 2, 24)), int(np.clip(row_count, 200, 1500))
    trunk_length = int(np.clip(round(node_count * rng.uniform(0.2, 0.7)), 1, node_count - 1))
    adjacency, creeks = np.zeros((node_count, node_count), np.bool_), np.arange(node_count - trunk_length)
    adjacency[
        np.arange(node_count - trunk_length, node_count - 1), np.arange(node_count - trunk_length + 1, node_count)
    ] = True
    mouths = rng.integers(node_count - trunk_length, node_count, len(creeks))
    adjacency[creeks, mouths] = True
    positions = np.column_stack(
        [np.append(mouths, np.arange(node_count - trunk_length, node_count)) / trunk_length, np.zeros(node_count)]
    )
    positions[creeks] += rng.normal(0, 0.25, (len(creeks), 2))
    spatial_correlation = np.exp(
        -np.linalg.norm(positions[:, None] - positions, axis=2) / draw_log_uniform(rng, 0.4, 4)
    )
    local_variance = rng.uniform(0.05, 0.4)
    rain = np.sqrt(1 - local_variance) * _draw_correlated_normals(spatial_correlation, row_count, rng) + np.sqrt(
        local_variance
    ) * rng.standard_normal((node_count, row_count))
    values = np.exp(
        rng.uniform(1.5, 3) * rng.uniform(0.7, 1.2, (node_count, 1)) * rain + rng.normal(0, 1, (node_count, 1))
    )
    base_flow, transfer_noise = np.quantile(values, rng.uniform(0.6, 0.92)), draw_log_uniform(rng, 0.05, 0.6)
    for node in range(node_count - trunk_length, node_count):
        upstream = values[adjacency[:, node]]
        inflow = (upstream * rng.lognormal(0, transfer_noise * rng.uniform(0.2, 1.5), upstream.shape)).sum(axis=0)
        values[node] = inflow + values[node] * draw_log_uniform(rng, 0.03, 1)
        if node == node_count - trunk_length or rng.random() < 0.2:  # A dam or a spring.
            values[node] += base_flow * rng.lognormal(0, rng.uniform(0.3, 1), row_count)
    values *= rng.lognormal(0, transfer_noise * rng.uniform(0.1, 0.8), values.shape)
    if rng.random() < 0.7:
        values = np.array(
            [_log_transform_flow(row, 0.7 if j < len(creeks) else 0.1, rng) for j, row in enumerate(values)]
        )
    return label_example(_mask_initial_rows(values, rng), adjacency)._replace(has_factor=node_count >= 5)


def _mask_initial_rows(values: Floats, rng: Generator) -> Floats:
    """Make some columns missing at the start, as for gauges that were installed late."""
    node_count, row_count = values.shape
    if rng.random() > 0.45 or row_count <= 300:
        return values
    starts = row_count * rng.uniform(0, 0.7, (node_count, 1)) * (rng.random((node_count, 1)) < 0.7)
    return np.where(np.arange(row_count) < starts, np.nan, values)


def _draw_drainage_tree(node_count: int, rng: Generator) -> tuple[Bools, Floats]:
    """Return a tree that drains into the last node, and each node's coordinates."""
    adjacency, positions = np.zeros((node_count, node_count), np.bool_), np.zeros((node_count, 2))
    attachment_weights, main_stem = np.ones(node_count), rng.uniform(0, 3)
    for node in range(node_count - 2, -1, -1):
        downstream = (
            node
            + 1
            + rng.choice(node_count - 1 - node, p=attachment_weights[node + 1 :] / attachment_weights[node + 1 :].sum())
        )
        adjacency[node, downstream], positions[node] = True, positions[downstream] + rng.normal(0.2, 0.4, 2)
        attachment_weights[downstream] += main_stem
    return adjacency, positions


def _draw_correlated_normals(correlation: Floats, row_count: int, rng: Generator) -> Floats:
    return np.linalg.cholesky(correlation + 1e-9 * np.eye(len(correlation))) @ rng.standard_normal(
        (len(correlation), row_count)
    )


def _route_through_dam(inflow: Floats, rng: Generator) -> Floats:
    """Pass on inflows above capacity. Other releases are nearly independent of the inflow."""
    release, capacity = np.quantile(inflow, np.sort(rng.uniform(0.2, 0.95, 2)))
    return np.where(inflow > capacity, inflow, release * rng.lognormal(-0.5, 0.6, len(inflow)) + 0.05 * inflow)


def _log_transform_flow(flow: Floats, dry_probability: float, rng: Generator) -> Floats:
    """Return the log flow, with a floor where the bed runs dry."""
    seepage = np.quantile(flow, rng.uniform(0.02, 0.3)) * (rng.random() < dry_probability)
    return np.log(np.maximum(flow - seepage, seepage * draw_log_uniform(rng, 0.005, 0.3)))
