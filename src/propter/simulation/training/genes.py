"""Gene networks, in which a few regulators drive many targets.

Targets of one regulator can follow it more closely than its own measurement does, and so look linked to each other.
"""

import numpy as np
from numpy.random import Generator
from scipy.special import expit, logit

from propter.core.arrays import Bools, Floats
from propter.simulation import graphs
from propter.simulation.corruptions import apply_monotone_warp, discretize, round_coarsely, standardize
from propter.simulation.noise import NOISES
from propter.simulation.training.example import Example, label_example, list_families, to_frame
from propter.simulation.training.recipes import draw_log_uniform

_STEP_COUNT, _STEP_SIZE = 240, 0.08  # The step is in units of a transcript's lifetime.


def simulate_conditions(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate noisy steady states under exogenous conditions, some of which are correlated."""
    node_count = int(np.clip(node_count, 2, 40))
    adjacency = np.pad(_draw_regulatory_network(node_count, rng), (0, 1))
    roots = np.flatnonzero(~adjacency[:, :node_count].any(axis=0))
    if len(roots) > 1 and rng.random() < 0.6:
        adjacency[-1, rng.choice(roots, min(int(rng.integers(2, 4)), len(roots)), replace=False)] = True
    intrinsic_noise, measurement_noise = draw_log_uniform(rng, 0.05, 0.7), draw_log_uniform(rng, 0.08, 0.6)
    low, high = np.ones(2) if rng.random() < 0.65 else rng.uniform(0.7, 4, 2)
    levels = np.empty((node_count + 1, row_count))
    for node, parents in list_families(adjacency):
        if not len(parents):
            levels[node] = rng.beta(low, high, row_count)
        elif parents[0] == node_count:
            levels[node] = _add_logit_noise(
                levels[-1] if rng.random() < 0.5 else 1 - levels[-1], intrinsic_noise * rng.random(), rng
            )
        else:
            levels[node] = _add_logit_noise(_Promoter(len(parents), rng)(levels[parents]), intrinsic_noise, rng)
    is_logit_noise = rng.random() < 0.7
    observed = [
        _add_logit_noise(row, measurement_noise, rng)
        if is_logit_noise
        else _add_expression_noise(row, measurement_noise / 3, rng)
        for row in levels[:node_count]
    ]
    return label_example(np.array(observed), adjacency)


def simulate_perturbations(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate a multifactorial screen: few samples, in each of which every gene is slightly perturbed."""
    node_count, row_count = round(draw_log_uniform(rng, 15, 90)), round(draw_log_uniform(rng, 60, 300))
    adjacency, levels = _draw_regulatory_network(node_count, rng), np.empty((node_count, row_count))
    perturbation_scale, measurement_noise = draw_log_uniform(rng, 0.1, 0.35), draw_log_uniform(rng, 0.05, 0.3)
    for node, parents in list_families(adjacency):
        steady_state = _Promoter(len(parents), rng)(levels[parents]) if len(parents) else rng.uniform(0.2, 1)
        levels[node] = np.clip(
            steady_state * rng.uniform(0.5, 1) + perturbation_scale * rng.standard_normal(row_count), 0.01, 1
        )
    levels += measurement_noise / 2 * np.sqrt(levels) * rng.standard_normal(levels.shape) / 2
    return label_example(_add_expression_noise(np.maximum(levels, 0), measurement_noise, rng), adjacency)


def simulate_knockouts(node_count: int, _: int, rng: Generator) -> Example:
    """Simulate a sample or two for each gene that is knocked out or down, beside a few controls."""
    node_count = int(np.clip(node_count, 5, 24))
    adjacency = (
        _draw_regulatory_network(node_count, rng)
        if rng.random() < 0.5
        else graphs.draw_erdos_renyi(node_count, rng.uniform(2, 3.5), rng)
    )
    targets = rng.permutation(node_count)[: max(round(node_count * min(rng.uniform(0.4, 1.6), 1)), 2)]
    residual_levels = rng.choice([0, 0, 0.5], int(rng.integers(1, 4)))  # What remains of the target, in each round.
    control_count = max(round(draw_log_uniform(rng, 2, 20)), 12 - len(targets) * len(residual_levels))
    target = np.concatenate([np.tile(targets, len(residual_levels)), np.full(control_count, -1)])
    residual_by_row = np.concatenate([residual_levels.repeat(len(targets)), np.ones(control_count)])
    perturbation_scale = np.where(target < 0, rng.uniform(0, 0.3) * (rng.random() < 0.5), 0) + draw_log_uniform(
        rng, 0.01, 0.08
    )
    levels = np.empty((node_count, len(target)))
    for node, parents in list_families(adjacency):
        steady_state = _Promoter(len(parents), rng)(levels[parents]) if len(parents) else rng.uniform(0.4, 1)
        expression = np.clip(steady_state + perturbation_scale * rng.standard_normal(len(target)), 0.005, 1)
        levels[node] = np.where(target == node, residual_by_row, 1) * expression
    example = label_example(_add_expression_noise(levels, draw_log_uniform(rng, 0.04, 0.25), rng), adjacency)
    data = example.data.assign(targets=[f"x{node}" if node >= 0 else "" for node in target])
    if rng.random() < 0.5:
        return example._replace(data=data.assign(batch=residual_by_row), targets="targets", group="batch")
    return example._replace(data=data, targets="targets")


def simulate_markers(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate allele counts in linkage disequilibrium, each with a small effect on a few traits."""
    node_count, row_count = int(np.clip(1.5 * node_count, 4, 45)), int(np.clip(row_count, 250, 2500))
    locus_count = int(np.clip(node_count * rng.uniform(0.5, 0.88), 1, node_count - 1))
    adjacency = np.zeros((node_count, node_count), np.bool_)
    adjacency[:locus_count, :locus_count] = (
        graphs.draw_erdos_renyi(locus_count, rng.uniform(0, 1.2), rng) if locus_count > 1 else False
    )
    adjacency[locus_count:, locus_count:] = np.triu(
        rng.random((node_count - locus_count,) * 2) < min(2 / (node_count - locus_count), 0.6), 1
    )
    adjacency[:locus_count, locus_count:] = rng.random((locus_count, node_count - locus_count)) < min(
        rng.uniform(1.5, 8) / locus_count, 0.7
    )
    alleles, values = (
        np.empty((locus_count, int(rng.integers(1, 3)), row_count)),
        np.empty((node_count, row_count)),
    )  # Inbred, or not.
    for node, parents in list_families(adjacency):
        if node < locus_count:
            alleles[node] = rng.random(alleles.shape[1:]) < rng.uniform(0.1, 0.9)
            for parent in parents:
                alleles[node] = np.where(rng.random(row_count) < rng.uniform(0.1, 0.7), alleles[parent], alleles[node])
            values[node] = alleles[node].sum(axis=0)
            continue
        slopes = rng.choice([-1, 1], len(parents)) * rng.uniform(0.1, np.where(parents < locus_count, 0.4, 0.8))
        inputs = np.reshape([standardize(values[parent]) for parent in parents], (-1, row_count))
        values[node] = slopes @ inputs + NOISES[rng.choice(list(NOISES)[:7])](rng, row_count)
    for trait in locus_count + np.flatnonzero(rng.random(node_count - locus_count) < 0.4):
        values[trait] = (apply_monotone_warp, round_coarsely, discretize)[rng.integers(3)](values[trait], rng)
    return label_example(values, adjacency)


def simulate_cells(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate single cells of several types, some of them in transition between types."""
    node_count, type_count, row_count = (
        round(draw_log_uniform(rng, 10, 70)),
        int(rng.integers(2, 7)),
        int(np.clip(row_count, 300, 1500)),
    )
    adjacency = _draw_regulatory_network(node_count, rng)
    is_master = ~adjacency.any(axis=0)
    drive = np.where(rng.random((type_count, node_count)) < 0.5, rng.uniform(0.02, 0.3, (type_count, node_count)), 1.0)
    drive *= rng.uniform(0.6, 1, drive.shape)
    strengths = adjacency * rng.uniform(0.4, 1, adjacency.shape) / np.maximum(adjacency.sum(axis=0), 1)
    represses, hill = rng.random(adjacency.shape) < 0.3, rng.choice([1.0, 2.0, 2.0])
    weights, basal = np.where(represses, -strengths, strengths), (strengths * represses).sum(axis=0) + 0.01
    half_saturation, speed = (
        rng.uniform(0.3, 0.7, node_count),
        _STEP_SIZE * rng.uniform(0.7, 1.3, node_count) * draw_log_uniform(rng, 0.5, 2),
    )

    def compute_production(levels: Floats, master_rates: Floats) -> Floats:
        occupancy = levels**hill / (levels**hill + half_saturation**hill)
        return np.where(is_master, master_rates, basal + occupancy @ weights)

    previous_drive = np.roll(drive, 1, axis=0) if rng.random() < 0.65 else drive
    previous_drive, levels = np.vstack([drive[:1], previous_drive[1:]]), np.zeros((type_count, node_count))
    for _ in range(6):
        levels = compute_production(levels, previous_drive)
    lineage_count, noise = 6, draw_log_uniform(rng, 0.02, 0.2)
    levels, history = np.tile(levels, (lineage_count, 1)), []
    for innovations in rng.standard_normal((_STEP_COUNT, *levels.shape)):
        production_rates = compute_production(levels, np.tile(drive, (lineage_count, 1)))
        levels = np.maximum(
            levels
            + speed * (production_rates - levels)
            + noise * np.sqrt(speed * (production_rates + levels)) * innovations,
            0,
        )
        history.append(levels)
    ages = (_STEP_COUNT * rng.random(row_count) ** rng.uniform(1, 2.5) * rng.uniform(0.2, 1)).astype(int)
    lineage = rng.integers(len(levels), size=row_count)
    values = np.array(history)[ages, lineage].T
    values += noise * np.sqrt(values + 0.01) * rng.uniform(0.1, 0.8) * rng.standard_normal(values.shape)
    if rng.random() < 0.3:
        values = 1.0 * rng.poisson(np.maximum(values, 0) * draw_log_uniform(rng, 10, 300))
    if rng.random() < 0.3:
        return label_example(values, adjacency)
    return label_example(values, adjacency)._replace(
        data=to_frame(values).assign(type=lineage % type_count), group="type"
    )


def _draw_regulatory_network(node_count: int, rng: Generator) -> Bools:
    """Draw regulators with heavy-tailed out-degrees. Most genes have one or two parents, and no children."""
    regulator_count = int(np.clip(round(node_count * rng.uniform(0.1, 0.45)), 1, node_count - 1))
    out_degree_weights, master_count = (
        rng.pareto(1.2, regulator_count) + 0.3,
        int(rng.integers(1, regulator_count // 2 + 2)),
    )
    adjacency, mean_extra_parents = np.zeros((node_count, node_count), np.bool_), rng.uniform(0.15, 1.1)
    for gene in range(min(master_count, node_count - 1), node_count):
        attachment_weights = np.minimum(out_degree_weights[:gene], 15)
        count = min(1 + rng.poisson(mean_extra_parents), len(attachment_weights))
        adjacency[
            rng.choice(len(attachment_weights), count, replace=False, p=attachment_weights / attachment_weights.sum()),
            gene,
        ] = True
    return adjacency


class _Promoter:
    """Hill curves of the regulators' levels, each between 0 and 1, as a fraction of the gene's maximum rate."""

    def __init__(self, count: int, rng: Generator) -> None:
        self.half_saturation = np.exp(rng.uniform(np.log(0.15), np.log(2.5), (count, 1)))
        self.hill = rng.choice([1, 1, 1, 1.5, 2, 3, 5], (count, 1))
        self.represses = rng.random((count, 1)) < 0.3
        self.mixture_weights = rng.dirichlet(np.full(count, 3.0)) if rng.random() < 0.5 else None

    def __call__(self, regulators: Floats) -> Floats:
        max_occupancy = 1 / (1 + self.half_saturation**self.hill)
        occupancy = regulators**self.hill / (regulators**self.hill + self.half_saturation**self.hill)
        active = np.where(self.represses, 1 - occupancy / np.sqrt(max_occupancy), occupancy / max_occupancy)
        return active.prod(axis=0) if self.mixture_weights is None else self.mixture_weights @ active


def _add_logit_noise(fractions: Floats, noise: float, rng: Generator) -> Floats:
    """Add noise on the logit scale, which vanishes as a gene nears silence or saturation."""
    return expit(logit(np.clip(fractions, 1e-6, 1 - 1e-6)) + noise * rng.standard_normal(fractions.shape))


def _add_expression_noise(levels: Floats, noise: float, rng: Generator) -> Floats:
    return levels * rng.lognormal(0, noise, levels.shape) + 0.1 * noise * rng.standard_normal(levels.shape)
