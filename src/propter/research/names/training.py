"""Fitting of the name model in JAX. Word vectors are a projection of the teacher's, plus a residual in the corpus."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from propter.names.lexicon import Lexicon
from propter.names.model import (
    ORDER_FEATURE_COUNT,
    PADDING_INDEX,
    NameKind,
    NameModel,
    compute_pair_log_odds,
    encode_words,
    run_forward_pass,
)
from propter.research.names.corpus import Corpus
from propter.research.names.examples import generate_kind_examples, generate_mixed_examples, generate_stage_examples
from propter.research.names.vocabulary import Vocabulary

type Parameters = dict[str, Any]

_VECTOR_SIZE, _HIDDEN_SIZE = 48, 96
_STEP_COUNT, _BATCH_SIZE, _PAIR_BATCH_SIZE = 2500, 384, 64
_MAX_TRAINING_WORD_COUNT = 7
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.05
_VECTOR_NOISE, _RESIDUAL_DROPOUT = 0.25, 0.5
_MEAN_STAGE, _LOG_ODDS_PER_STAGE = 4.0, 0.9
_ORDERED_PAIR_PROBABILITY = 0.97
_KIND_LOSS_WEIGHT = 20.0


def train_name_model(corpus: Corpus, vocabulary: Vocabulary, seed: int = 0) -> NameModel:
    rng = np.random.default_rng(seed)
    lexicon = Lexicon(dict(zip(vocabulary.words, vocabulary.words, strict=True)) | vocabulary.aliases)
    word_indices = {word: index for index, word in enumerate(vocabulary.words[: vocabulary.corpus_word_count])}
    examples = [
        *generate_stage_examples(corpus, rng),
        *generate_mixed_examples(corpus, rng),
        *generate_kind_examples(corpus, rng),
    ]
    pairs = [pair for chain in corpus.chains for pair in chain]
    texts = [*(example.text for example in examples), *(name for pair in pairs for name in pair)]
    indices = encode_words([lexicon.split_words(text)[:_MAX_TRAINING_WORD_COUNT] for text in texts], word_indices)
    data = {
        "teacher": vocabulary.vectors[: vocabulary.corpus_word_count],
        "indices": indices[: len(examples)],
        "pair_indices": indices[len(examples) :].reshape(len(pairs), 2, -1),
        "stages": (np.array([example.stage for example in examples]) - _MEAN_STAGE) * _LOG_ODDS_PER_STAGE,
        "kinds": np.array([example.kinds for example in examples]),
    }
    parameters = _fit_parameters(_initialise_parameters(vocabulary, rng), data, seed)
    vectors = vocabulary.vectors @ parameters.pop("projection")
    vectors[: vocabulary.corpus_word_count] += parameters.pop("residuals")
    scales = np.abs(vectors).max(axis=0) / 127
    quantised = {"vectors": (vectors / scales).round().astype(np.int8), "scales": scales}
    weights = parameters | quantised | {"reliabilities": vocabulary.reliabilities.astype(np.float16)}
    return NameModel(vocabulary.words, vocabulary.aliases, weights)


def _initialise_parameters(vocabulary: Vocabulary, rng: np.random.Generator) -> Parameters:
    shapes_and_scales: dict[str, tuple[tuple[int, ...], float]] = {
        "projection": ((vocabulary.vectors.shape[1], _VECTOR_SIZE), 0.1),
        "residuals": ((vocabulary.corpus_word_count, _VECTOR_SIZE), 0.0),
        "attention": ((_VECTOR_SIZE,), 0.0),
    }
    for head, input_size, output_size in (
        ("order", _VECTOR_SIZE, ORDER_FEATURE_COUNT),
        ("kind", 2 * _VECTOR_SIZE, len(NameKind)),
    ):
        shapes_and_scales |= {
            f"{head}_hidden": ((input_size, _HIDDEN_SIZE), 0.1),
            f"{head}_hidden_bias": ((_HIDDEN_SIZE,), 0.0),
            f"{head}_output": ((_HIDDEN_SIZE, output_size), 0.02),
            f"{head}_skip": ((input_size, output_size), 0.02),
            f"{head}_bias": ((output_size,), 0.0),
        }
    return {name: scale * rng.standard_normal(shape, np.float32) for name, (shape, scale) in shapes_and_scales.items()}


def _fit_parameters(parameters: Parameters, data: dict[str, Any], seed: int) -> Parameters:
    optimiser = optax.adamw(optax.cosine_decay_schedule(_LEARNING_RATE, _STEP_COUNT), weight_decay=_WEIGHT_DECAY)

    @jax.jit
    def take_step(parameters: Parameters, state: Any, data: dict[str, Any], key: Any) -> tuple[Any, Any]:
        updates, state = optimiser.update(jax.grad(_compute_loss)(parameters, data, key), state, parameters)
        return optax.apply_updates(parameters, updates), state

    state, data = optimiser.init(parameters), jax.device_put(data)
    for key in jax.random.split(jax.random.key(seed), _STEP_COUNT):
        parameters, state = take_step(parameters, state, data, key)
    return {name: np.asarray(array) for name, array in parameters.items()}


def _compute_loss(parameters: Parameters, data: dict[str, Any], key: Any) -> Any:
    """Return the loss on a random batch of examples, on all pairs of them, and on a batch of ordered pairs."""
    example_key, pair_key, dropout_key, noise_key = jax.random.split(key, 4)
    rows = jax.random.randint(example_key, (_BATCH_SIZE,), 0, len(data["indices"]))
    pairs = jax.random.choice(pair_key, data["pair_indices"], (_PAIR_BATCH_SIZE,))
    indices = jnp.concatenate([data["indices"][rows], pairs[:, 0], pairs[:, 1]])
    # Words outside the corpus have no residual, so the projection alone must often suffice.
    has_residual = jax.random.bernoulli(dropout_key, 1 - _RESIDUAL_DROPOUT, (len(indices), 1, 1))
    vectors = (data["teacher"] @ parameters["projection"])[indices] + has_residual * parameters["residuals"][indices]
    vectors += _VECTOR_NOISE * jax.random.normal(noise_key, (len(indices), 1, _VECTOR_SIZE))
    order_features, kind_logits = run_forward_pass(parameters, vectors, indices != PADDING_INDEX, jnp)
    features, causes, effects = jnp.split(order_features, [_BATCH_SIZE, -_PAIR_BATCH_SIZE])

    stages, kinds = jnp.nan_to_num(data["stages"][rows]), data["kinds"][rows]
    has_stage = ~jnp.isnan(data["stages"][rows])
    cross_entropy = optax.sigmoid_binary_cross_entropy
    stage_loss = optax.huber_loss(features[:, 0], stages) * has_stage
    pair_loss = cross_entropy(compute_pair_log_odds(features, features), jax.nn.sigmoid(stages - stages[:, None]))
    chain_loss = cross_entropy(jnp.diag(compute_pair_log_odds(causes, effects)), _ORDERED_PAIR_PROBABILITY)
    kind_loss = cross_entropy(kind_logits[:_BATCH_SIZE], jnp.nan_to_num(kinds)) * ~jnp.isnan(kinds)
    return (
        stage_loss.mean()
        + 4 * (pair_loss * has_stage * has_stage[:, None]).mean()
        + chain_loss.mean()
        + _KIND_LOSS_WEIGHT * kind_loss.mean()
    )
