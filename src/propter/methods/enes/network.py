"""The forward pass, written once over an array namespace: NumPy for prediction, and JAX for training.

Two experts embed each edge, and a gate mixes them. Rounds of message passing over edge-node-edge triplets then update
the embeddings. The last round classifies each triplet, and these classifications vote on each edge.

This module imports nothing else from the package, and must run on Python 3.12, as on GPU machines.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

Array = Any
Weights = dict[str, Array]

FORWARD, BACKWARD, ABSENT = range(3)
INPUT_NAMES = ("similarity", "shared", "linear", "nonlinear", "table", "triplet_features")


@dataclass(frozen=True)
class Architecture:
    """The network's hyperparameters. The field names are stored in weights files.

    Attributes:
        members: the size of the ensemble.
        width, hidden, triplet_width: the dimensions of an edge embedding, a hidden layer and a triplet embedding.
        rounds: the number of rounds of message passing.
        experts, triplets, paper_inputs_only: switches for the ablation study.
        hidden_causes: whether the network has the outputs for latent confounders.
    """

    members: int = 4
    width: int = 64
    hidden: int = 112
    triplet_width: int = 32
    rounds: int = 3
    experts: tuple[str, ...] = ("linear", "nonlinear")
    triplets: bool = True
    paper_inputs_only: bool = False
    hidden_causes: bool = True


class Features(NamedTuple):
    """The network's inputs. Each candidate pair appears as two directed edges.

    Attributes:
        endpoints: each edge's cause and effect.
        reverse: the index of each edge's reverse.
        similarity: the paper's inputs: the Pearson correlation, and the cosine similarity of correlation profiles.
        shared, linear, nonlinear: the edge features of both experts, and those of each alone.
        table: table-level features, with one row for each table in a batch.
        table_indices: each edge's row in `table`.
        triplets: for a - b - c, the indices of a -> b, c -> b and a -> c. The last is -1 if it is not a candidate.
        triplet_features: one row for each triplet.
    """

    endpoints: Array
    reverse: Array
    similarity: Array
    shared: Array
    linear: Array
    nonlinear: Array
    table: Array
    table_indices: Array
    triplets: Array
    triplet_features: Array


class Output(NamedTuple):
    """The network's outputs.

    Attributes:
        edge_log_probabilities: of FORWARD, BACKWARD and ABSENT, for each edge.
        triplet_log_probabilities: indexed by the state of a -> b, that of c -> b, and whether a and c are adjacent.
            A collider is (FORWARD, FORWARD, 0), a fork is (BACKWARD, BACKWARD, 0), and a chain has one of each.
        gate: the mixture weight of the nonlinear expert, for each edge.
        confounder_logits: the log odds that an edge's endpoints have a latent confounder, with or without the edge.
        factor_logits: the log odds, for each table, that one latent factor underlies many of its columns.
    """

    edge_log_probabilities: Array
    triplet_log_probabilities: Array
    gate: Array
    confounder_logits: Array
    factor_logits: Array


class Backend(NamedTuple):
    xp: Any  # The array namespace: NumPy or jax.numpy.
    sum_segments: Callable[[Array, Array, int], Array]  # As `jax.ops.segment_sum`, for sorted segment indices.


def _sum_segments(rows: Array, segment_indices: Array, segment_count: int) -> Array:
    sums = np.zeros((segment_count, rows.shape[1]), rows.dtype)
    starts = np.flatnonzero(np.diff(segment_indices, prepend=-1))
    if len(starts):
        sums[segment_indices[starts]] = np.add.reduceat(rows, starts)
    return sums


NUMPY = Backend(np, _sum_segments)


def run_forward_pass(
    get_parameter: Callable[..., Array], features: Features, architecture: Architecture, backend: Backend = NUMPY
) -> Output:
    """Run one member. `get_parameter(name, *shape)` returns each parameter, so this also defines their shapes."""
    xp, reverse, edge_tables = backend.xp, features.reverse, features.table_indices
    edge_count, table_count = len(reverse), len(features.table)
    embedding_size, hidden_size, triplet_size = architecture.width, architecture.hidden, architecture.triplet_width

    def apply_dense(name: str, inputs: Array, size: int) -> Array:
        return inputs @ get_parameter(f"{name}.matrix", inputs.shape[1], size) + get_parameter(f"{name}.bias", size)

    def apply_paired_dense(name: str, inputs: Array, size: int) -> Array:
        """Apply a dense layer to the inputs of each edge and of its reverse."""
        projected = apply_dense(name, inputs, 2 * size)
        return projected[:, :size] + projected[reverse, size:]

    def join_columns(*blocks: Array) -> Array:
        return xp.concatenate(blocks, axis=1)

    def average_segments(rows: Array, segment_indices: Array, segment_count: int) -> Array:
        sums = backend.sum_segments(join_columns(rows, xp.ones_like(rows[:, :1])), segment_indices, segment_count)
        return sums[:, :-1] / xp.maximum(sums[:, -1:], 1)

    # Standardise the inputs.
    inputs = {}
    for name in INPUT_NAMES:
        values = getattr(features, name).astype(xp.float32)
        centred = values - get_parameter(f"{name}.center", values.shape[1])
        is_enabled = name == "similarity" or not architecture.paper_inputs_only
        inputs[name] = xp.clip(centred / get_parameter(f"{name}.scale", values.shape[1]), -6, 6) * is_enabled
    context = xp.maximum(apply_dense("context", inputs["table"], embedding_size), 0)

    # Embed each edge with the mixture of experts.
    activations = {}
    for name in architecture.experts:
        expert_inputs = join_columns(inputs["similarity"], inputs["shared"], inputs[name])
        edge_term = apply_paired_dense(f"{name}.in", expert_inputs, hidden_size)
        activations[name] = xp.maximum(edge_term + apply_dense(f"{name}.context", context, hidden_size)[edge_tables], 0)
    expert_embeddings = [apply_dense(f"{name}.out", hidden, embedding_size) for name, hidden in activations.items()]
    gate_logits = apply_dense("gate", join_columns(*activations.values()), 1)
    gate_logits = gate_logits + apply_dense("gate.context", context, 1)[edge_tables]
    gate = 0.5 + 0.5 * xp.tanh((gate_logits + gate_logits[reverse]) / 4)
    embeddings = (1 - gate) * expert_embeddings[0] + gate * expert_embeddings[-1]

    # Pass messages over the triplets.
    first, second, third = features.triplets.T
    triplet_inputs = inputs["triplet_features"]
    for layer in range(architecture.rounds):
        normalised = _apply_rms_norm(xp, embeddings)
        as_first, as_second, as_third = (
            apply_dense(f"{layer}.{role}", normalised, triplet_size) for role in ("first", "second", "third")
        )
        as_third = xp.concatenate([as_third, xp.zeros_like(as_third[:1])])  # Index -1 selects this row of zeros.
        input_term = triplet_inputs @ get_parameter(f"{layer}.features.matrix", triplet_inputs.shape[1], triplet_size)
        triplet_embeddings = xp.maximum(as_first[first] + as_second[second] + as_third[third] + input_term, 0)
        messages = xp.log1p(backend.sum_segments(triplet_embeddings, first, edge_count)) * architecture.triplets
        table_state = join_columns(context, average_segments(normalised, edge_tables, table_count))
        table_term = apply_dense(f"{layer}.table", table_state, hidden_size)[edge_tables]
        update = apply_paired_dense(f"{layer}.in", join_columns(normalised, messages), hidden_size) + table_term
        embeddings = embeddings + apply_dense(f"{layer}.out", xp.maximum(update, 0), embedding_size)

    # Compute the outputs.
    normalised = _apply_rms_norm(xp, embeddings)
    triplet_classes = _apply_log_softmax(xp, apply_dense("classes", triplet_embeddings, 18))
    first_edge_classes = xp.exp(triplet_classes).reshape(-1, 3, 6).sum(axis=2)
    votes = average_segments(first_edge_classes, first, edge_count) * architecture.triplets
    logits = apply_dense("edge", join_columns(normalised, xp.log(votes + 0.02)), 3)
    reverse_logits = logits[reverse]  # Added, so that an edge and its reverse give the pair the same distribution.
    swapped_states = (FORWARD, BACKWARD), (BACKWARD, FORWARD), (ABSENT, ABSENT)
    pair_logits = xp.stack([logits[:, state] + reverse_logits[:, swapped] for state, swapped in swapped_states], 1)
    confounded, factor = xp.full(edge_count, -xp.inf), xp.full(table_count, -xp.inf)
    if architecture.hidden_causes:
        confounded = apply_dense("confounded", normalised + normalised[reverse], 1)[:, 0]
        table_state = join_columns(context, average_segments(normalised, edge_tables, table_count))
        factor = apply_dense("factor", table_state, 1)[:, 0]
    edge_classes = _apply_log_softmax(xp, pair_logits)
    return Output(edge_classes, triplet_classes.reshape(-1, 3, 3, 2), gate[:, 0], confounded, factor)


def _apply_rms_norm(xp: Any, rows: Array) -> Array:
    return rows / xp.sqrt((rows * rows).mean(axis=1, keepdims=True) + 1e-3)


def _apply_log_softmax(xp: Any, logits: Array) -> Array:
    shifted = logits - logits.max(axis=1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=1, keepdims=True))
