"""One model observed in several environments that the table records: experiments, or sites."""

import numpy as np
from numpy.random import Generator

from propter.core.arrays import Floats
from propter.simulation.corruptions import standardize
from propter.simulation.model import StructuralModel, build_model
from propter.simulation.training.example import Example, label_example, list_families, maybe_add_confounders, to_frame
from propter.simulation.training.recipes import draw_graph, draw_key, draw_log_uniform, draw_mechanisms, draw_noises

_FAMILIES = {"linear": 0.55, "monotone": 0.25, "mlp": 0.1, "additive": 0.1}


def simulate_experiments(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate rows from interventions, which are often imperfect.

    A reagent may only shift its target, or inhibit the target's activity without changing its abundance. It may also
    have off-target effects, and each experiment may be a batch of its own.
    """
    node_count, row_count = int(np.clip(node_count, 3, 20)), max(row_count, 300)
    model = _draw_model(node_count, rng)
    targets = rng.choice(node_count, rng.integers(1, min(node_count, 8) + 1), replace=False)
    batch = np.where(rng.random(row_count) < rng.uniform(0.15, 0.6), 0, rng.integers(1, len(targets) + 1, row_count))
    values, is_clean = model.draw_noise(row_count, rng), rng.random() < 0.4
    if not is_clean:
        is_perturbed = rng.random((len(values), len(targets) + 1)) < rng.uniform(0, 0.5)
        values += (is_perturbed * rng.normal(0, draw_log_uniform(rng, 0.2, 1.5), is_perturbed.shape))[:, batch]
    observed = np.empty_like(values)
    for node, parents in list_families(model.adjacency):
        observed[node] = values[node] = model.equations[node](values[parents], values[node])
        for experiment in np.flatnonzero(targets == node) + 1:
            is_intervened, kind = (
                batch == experiment,
                "set" if is_clean else draw_key(rng, {"set": 0.3, "shift": 0.4, "inhibit": 0.3}),
            )
            values[node, is_intervened] = _apply_intervention(
                values[node], int(is_intervened.sum()), kind, values[node, is_intervened], rng
            )
            if kind != "inhibit":
                observed[node] = values[node]
    example = label_example(_add_measurement_error(observed[:node_count], rng), model.adjacency)
    data = example.data.assign(targets=np.array(["", *(f"x{node}" for node in targets)])[batch])
    if rng.random() < 0.3:
        return example._replace(data=data.assign(batch=batch), targets="targets", group="batch")
    return example._replace(data=data, targets="targets")


def _apply_intervention(observational: Floats, count: int, kind: str, current: Floats, rng: Generator) -> Floats:
    shift = observational.std() * rng.choice([-1, 1]) * rng.uniform(0.5, 2.5)
    if kind == "set":
        return (
            observational.mean()
            + shift * (rng.random() < 0.8)
            + observational.std() * rng.random() * rng.standard_normal(count)
        )
    return (
        current + shift
        if kind == "shift"
        else observational.mean() - abs(shift) + (current - observational.mean()) * rng.uniform(0, 0.6)
    )


def simulate_sites(node_count: int, row_count: int, rng: Generator) -> Example:
    """Simulate labelled sites, each of which changes a few mechanisms. The invariance of the rest is evidence."""
    node_count, row_count = min(node_count, 24), max(row_count, 200)
    model, count = _draw_model(node_count, rng), round(draw_log_uniform(rng, 2, row_count / 12))
    site, noise = rng.integers(count, size=row_count), model.draw_noise(row_count, rng)
    is_shifted = rng.random((len(noise), 1)) < rng.uniform(0.2, 1)
    noise *= np.exp(is_shifted * rng.normal(0, rng.uniform(0, 0.5), (len(noise), count)))[:, site]
    noise += (is_shifted * rng.normal(0, draw_log_uniform(rng, 0.4, 2), (len(noise), count)))[:, site]
    values = _add_measurement_error(model.propagate_noise(noise)[:node_count], rng)
    if rng.random() < 0.3:  # Each site's instruments have their own offsets, which do not propagate.
        values += values.std(axis=1, keepdims=True) * rng.normal(0, 0.7, (node_count, count))[:, site]
    return label_example(values, model.adjacency)._replace(data=to_frame(values).assign(site=site), group="site")


def _draw_model(node_count: int, rng: Generator) -> StructuralModel:
    family = draw_key(rng, _FAMILIES)
    adjacency = maybe_add_confounders(draw_graph(node_count, family, rng), rng, local=0.25, broad=0.1)
    mechanisms = draw_mechanisms(len(adjacency), family, rng)
    return build_model(adjacency, mechanisms, draw_noises(adjacency, family, rng)[0], rng)


def _add_measurement_error(values: Floats, rng: Generator) -> Floats:
    values = np.array([standardize(row) for row in values])
    values += draw_log_uniform(rng, 0.05, 0.6) * (rng.random() < 0.5) * rng.standard_normal(values.shape)
    return np.exp(rng.uniform(0.4, 1.2) * np.clip(values, -5, 5)) if rng.random() < 0.3 else values
