"""The name model: word vectors distilled from a public embedding, attention pooling, and two small heads."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cache, cached_property, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.names.lexicon import Lexicon

MODEL_PATH = Path(__file__).with_name("model.npz")
PADDING_INDEX, UNKNOWN_INDEX = 0, 1
MAX_WORD_COUNT = 16
INTERACTION_RANK = 8
ORDER_FEATURE_COUNT = 1 + 2 * INTERACTION_RANK
# A kind changes how a column is read, so it needs more evidence than a prior does.
_KIND_LOGIT_THRESHOLD, _MIN_KIND_RELIABILITY = 1.0, 0.8


class NameKind(StrEnum):
    """What a name can say about the values of its column."""

    IDENTIFIER = auto()  # Of units of observation: patient_no.
    CODE = auto()  # Nominal numbers: zip, region_id.
    CLUSTER = auto()  # A sampling unit: school, litter.
    DIFFERENCE = auto()  # Or a ratio: profit, bmi.
    TOTAL = auto()
    DURATION = auto()
    UNIT = auto()  # Of time.
    EVENT = auto()  # One that ends a duration: death, relapse.
    CENSORING = auto()
    BODY = auto()  # A measurement that is positive in every living body.
    AGE = auto()


class Prediction(NamedTuple):
    """The model's output, with one row for each text.

    Attributes:
        order_features: the input of `compute_pair_log_odds`. The first column is the causal stage, centred at 0.
        kind_logits: one column for each `NameKind`.
        confidences: how well the model knows the informative words, from 0 to 1. It is 0 for a meaningless text.
    """

    order_features: Floats
    kind_logits: Floats
    confidences: Floats


def run_forward_pass(weights: Mapping[str, Any], vectors: Any, is_word: Any, xp: ModuleType = np) -> tuple[Any, Any]:
    """Return the order features and kind logits of right-aligned word `vectors`, in the array namespace `xp`."""
    attention = xp.exp(2 * xp.tanh(vectors @ weights["attention"])) * is_word
    pooled = (attention[..., None] * vectors).sum(axis=1) / attention.sum(axis=1, keepdims=True)

    def apply_head(head: str, inputs: Any) -> Any:
        hidden = xp.maximum(inputs @ weights[f"{head}_hidden"] + weights[f"{head}_hidden_bias"], 0)
        return hidden @ weights[f"{head}_output"] + inputs @ weights[f"{head}_skip"] + weights[f"{head}_bias"]

    # The kind depends on the head of the noun phrase, which is its last word: "patient weight", "weight gain".
    return apply_head("order", pooled), apply_head("kind", xp.concatenate([pooled, vectors[:, -1]], axis=1))


def compute_pair_log_odds(first: Any, second: Any) -> Any:
    """Return the log odds that each of `first` (rows) precedes each of `second` (columns), from their order features.

    They are the difference in stage, plus an antisymmetric bilinear form for what is specific to the pair.
    """
    left, right = slice(1, 1 + INTERACTION_RANK), slice(1 + INTERACTION_RANK, ORDER_FEATURE_COUNT)
    interaction = first[:, left] @ second[:, right].T - first[:, right] @ second[:, left].T
    return second[:, 0] - first[:, :1] + interaction


def encode_words(texts: Sequence[Sequence[str]], word_indices: Mapping[str, int]) -> Ints:
    """Return the indices of the words of each text, aligned to the right. Numbers are skipped."""
    rows = [[word_indices.get(word, UNKNOWN_INDEX) for word in words if not word.isdigit()] for words in texts]
    rows = [row[:MAX_WORD_COUNT] or [UNKNOWN_INDEX] for row in rows]
    length = max(map(len, rows))
    return np.array([[PADDING_INDEX] * (length - len(row)) + row for row in rows])


@dataclass(frozen=True, eq=False)
class NameModel:
    """The arrays of `model.npz`, which `python -m propter.research.names` writes.

    Attributes:
        weights: the arrays of `run_forward_pass`; the quantised word `vectors` with their `scales`; and each word's
            `reliabilities`, from 0 to 1, or NaN for a generic word such as "value".
    """

    words: Sequence[str]
    aliases: Mapping[str, str]
    weights: Mapping[str, Any]

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon(dict(zip(self.words, self.words, strict=True)) | dict(self.aliases))

    @cached_property
    def _word_indices(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def encode_texts(self, texts: Iterable[str]) -> Ints:
        return encode_words([*map(self.lexicon.split_words, texts)], self._word_indices)

    def predict(self, indices: Ints) -> Prediction:
        """Run the model on the output of `encode_texts`."""
        vectors = self.weights["vectors"][indices] * self.weights["scales"]
        outputs = run_forward_pass(self.weights, vectors.astype(float), indices != PADDING_INDEX)
        reliabilities = self.weights["reliabilities"][indices].astype(float)
        informative_counts = np.maximum((~np.isnan(reliabilities)).sum(axis=1), 1)
        confidences = np.nansum(reliabilities, axis=1) / informative_counts
        return Prediction(*outputs, confidences)

    def save(self, path: Path) -> None:
        texts = {"words": self.words, "spellings": self.aliases.keys(), "expansions": self.aliases.values()}
        arrays: dict[str, Any] = {
            name: np.frombuffer("\n".join(text).encode(), np.uint8) for name, text in texts.items()
        }
        np.savez(path, **arrays, **self.weights)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as file:
            arrays = dict(file)
        words, *aliases = (
            arrays.pop(name).tobytes().decode().split("\n") for name in ("words", "spellings", "expansions")
        )
        return cls(words, dict(zip(*aliases, strict=True)), arrays)


@cache
def load_name_model() -> NameModel:
    return NameModel.load(MODEL_PATH)


def split_words(name: str) -> list[str]:
    """Return the English words and the numbers of a column name: "PatWt2" gives "patient", "weight" and "2"."""
    return load_name_model().lexicon.split_words(name)


@lru_cache(maxsize=4096)
def predict_kinds(name: str) -> frozenset[NameKind]:
    """Return the kinds that the column name `name` probably denotes."""
    model = load_name_model()
    indices = model.encode_texts([name])[0]
    indices[model.weights["reliabilities"][indices] < _MIN_KIND_RELIABILITY] = UNKNOWN_INDEX
    return _predict_encoded_kinds(tuple(indices.tolist()))


@lru_cache(maxsize=4096)
def _predict_encoded_kinds(indices: tuple[int, ...]) -> frozenset[NameKind]:
    logits = load_name_model().predict(np.array([indices])).kind_logits[0]
    return frozenset(kind for kind, logit in zip(NameKind, logits, strict=True) if logit > _KIND_LOGIT_THRESHOLD)
