"""Fitting the network in JAX, on a GPU if there is one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from propter.core.errors import InputError
from propter.core.run import Run
from propter.methods.enes.network import FORWARD, INPUT_NAMES, Architecture, Backend, Weights, run_forward_pass
from propter.research.training.batches import LabelledTable, Minibatch, build_minibatches, choose_batch_capacity

JAX = Backend(jnp, partial(jax.ops.segment_sum, indices_are_sorted=True))
_STEPS_BETWEEN_NOISE = 8


@dataclass(frozen=True)
class Schedule:
    """The weights of the loss's terms, and the optimiser's settings.

    `temperature` scales the Langevin noise added to each step. It is annealed to zero.
    """

    epochs: int = 6  # More fit the simulations better, and real tables worse.
    learning_rate: float = 3e-3
    decay: float = 0.1
    triplet_loss: float = 0.3
    hidden_loss: float = 0.7
    acyclicity: float = 0.5
    pearson: float = 0.01
    cosine: float = 0.01
    temperature: float = 1e-5


class _State(NamedTuple):
    """The training state of one member."""

    weights: Any
    optimiser_state: Any
    step_index: Any


def initialize_weights(tables: Sequence[LabelledTable], architecture: Architecture, seed: int) -> Weights:
    rng, sample, scaling = np.random.default_rng(seed), tables[:: -(-len(tables) // 2000)], Weights()
    for name in INPUT_NAMES:
        features = np.concatenate([getattr(table.features, name) for table in sample]).astype(np.float32)
        scaling |= {f"{name}.center": features.mean(axis=0), f"{name}.scale": features.std(axis=0) + np.float32(0.05)}

    def create_weight(weights: Weights, name: str, *shape: int) -> Any:
        scale = 0.6 / np.sqrt(shape[0]) * (len(shape) == 2)
        return weights.setdefault(name, (scale * rng.standard_normal(shape)).astype(np.float32))

    members = [dict(scaling) for _ in range(architecture.members)]
    for weights in members:
        run_forward_pass(partial(create_weight, weights), tables[0].features, architecture)
    return {name: np.stack([weights[name] for weights in members]) for name in members[0]}


def compute_loss(weights: Weights, batch: Minibatch, architecture: Architecture, schedule: Schedule) -> Any:
    features, is_forward, weight = batch.features, batch.forward.astype(jnp.float32), batch.weight
    output = run_forward_pass(lambda name, *_: weights[name], features, architecture, JAX)
    truth = jnp.stack([is_forward, is_forward[features.reverse], 1 - is_forward - is_forward[features.reverse]], axis=1)
    probability = jnp.exp(output.edge_log_probabilities[:, FORWARD])
    dissimilar = (1 - features.similarity.astype(jnp.float32)) @ jnp.array([schedule.pearson, schedule.cosine])
    per_edge = -(truth * output.edge_log_probabilities).sum(axis=1) + probability * dissimilar

    first, second, third = features.triplets.T
    is_real_triplet, shielded = weight[first] > 0, jnp.where(third >= 0, 1 - truth[third, 2], 0)
    classes = jnp.einsum("ta,tb,tc->tabc", truth[first], truth[second], jnp.stack([1 - shielded, shielded], axis=1))
    misclassified = -((classes * output.triplet_log_probabilities).sum(axis=(1, 2, 3)) * is_real_triplet).sum() / (
        is_real_triplet.sum() + 1
    )
    # The expected number of cycles a -> b -> c -> a: the leading term of tr exp(P∘P) - d.
    cycles = (
        probability[first]
        * probability[features.reverse[second]]
        * probability[features.reverse[third]]
        * (third >= 0)
        * is_real_triplet
    )
    penalised = (per_edge @ weight + schedule.acyclicity * cycles.sum()) / weight.sum()
    total = penalised + schedule.triplet_loss * misclassified * architecture.triplets
    if not architecture.hidden_causes:
        return total
    confounding_loss = (
        optax.sigmoid_binary_cross_entropy(output.confounder_logits, batch.confounded) @ weight / weight.sum()
    )
    factor_loss = optax.sigmoid_binary_cross_entropy(output.factor_logits, batch.factor).mean(where=batch.is_table)
    return total + schedule.hidden_loss * (confounding_loss + factor_loss / 10)


def fit_network(
    weights: Weights,
    tables: Sequence[LabelledTable],
    architecture: Architecture,
    schedule: Schedule,
    run: Run,
    checkpoint: Sequence[Any] = (),
    save_checkpoint: Callable[[list[Any]], None] = lambda _: None,
) -> Weights:
    """Resume from `checkpoint`, if any, and pass a new one to `save_checkpoint` after each epoch.

    A checkpoint is the number of completed epochs, followed by the arrays of the training state.
    """
    capacity = choose_batch_capacity(tables)
    step_count = schedule.epochs * sum(1 for _ in build_minibatches(tables, capacity))
    learning_rate = optax.warmup_cosine_decay_schedule(
        0, schedule.learning_rate, min(100, step_count // 10), step_count, 1e-5
    )
    optimiser = optax.chain(
        optax.clip_by_global_norm(1), optax.adamw(learning_rate, b2=0.98, weight_decay=schedule.decay)
    )
    fixed = {name: array for name, array in weights.items() if name.endswith((".center", ".scale"))}
    scaling = {name: array[0] for name, array in fixed.items()}  # The members share it.

    @jax.jit
    def take_step(state: _State, batch: Minibatch) -> tuple[_State, Any]:
        loss, gradient = jax.value_and_grad(
            lambda trainable: compute_loss(trainable | scaling, batch, architecture, schedule)
        )(state.weights)
        updates, optimiser_state = optimiser.update(gradient, state.optimiser_state, state.weights)
        return _State(optax.apply_updates(state.weights, updates), optimiser_state, state.step_index + 1), loss

    def add_noise(state: _State, rng: np.random.Generator) -> _State:
        """Add the Langevin noise of several steps at once, since drawing it is costly."""
        step_index = int(state.step_index)
        temperature = schedule.temperature * max(1 - step_index / (0.8 * step_count), 0)
        scale = (2 * _STEPS_BETWEEN_NOISE * float(get_learning_rate(step_index)) * temperature) ** 0.5
        return state._replace(
            weights={
                name: np.asarray(array) + scale * rng.standard_normal(array.shape, np.float32)
                for name, array in sorted(state.weights.items())
            }
        )

    def run_epoch(state: _State, rng: np.random.Generator) -> tuple[_State, float]:
        losses = []
        for index, batch in enumerate(build_minibatches((tables[k] for k in rng.permutation(len(tables))), capacity)):
            state, loss = take_step(add_noise(state, rng) if index % _STEPS_BETWEEN_NOISE == 0 else state, batch)
            losses.append(float(loss))
            if run.stopped:
                break
        return state, float(np.mean(losses))

    get_learning_rate, create_optimiser_state = jax.jit(learning_rate), jax.jit(optimiser.init)
    members = [{name: weights[name][k] for name in weights.keys() - fixed} for k in range(architecture.members)]
    states, completed_epochs = [_State(member, create_optimiser_state(member), np.int32(0)) for member in members], 0
    if checkpoint:
        states, completed_epochs = jax.tree.unflatten(jax.tree.structure(states), checkpoint[1:]), int(checkpoint[0])
    stage = "Training"
    for epoch in range(completed_epochs, schedule.epochs):
        run.report_progress(stage, epoch, schedule.epochs)
        # The members are independent: the one at index k is what a single member with seed `run.seed + k` would be.
        states, losses = map(
            list,
            zip(
                *(run_epoch(state, np.random.default_rng([run.seed + k, epoch])) for k, state in enumerate(states)),
                strict=True,
            ),
        )
        if run.stopped:
            break
        if not np.isfinite(losses).all():
            raise InputError(
                f"Training diverged in epoch {epoch + 1}. Lower the learning rate, {schedule.learning_rate}."
            )
        save_checkpoint([epoch + 1, *jax.tree.leaves(states)])
        stage = f"Training (loss {np.mean(losses):.4f})"
    return fixed | {name: np.stack([state.weights[name] for state in states]) for name in sorted(members[0])}
