"""The words that the name model knows, with their vectors in the public embedding that it is distilled from."""

from collections import defaultdict
from string import ascii_lowercase
from typing import NamedTuple

import numpy as np
lazy from huggingface_hub import hf_hub_download
lazy from safetensors.numpy import load_file
lazy from tokenizers import Tokenizer

from propter.core.arrays import Floats
from propter.research.names.corpus import Corpus

_TEACHER = "minishlab/potion-base-32M"
_MIN_WORD_LENGTH = 4  # Outside the corpus, a shorter token is more often an arbitrary abbreviation than a word.
_MAX_EXTRA_WORD_COUNT = 30_000
# A word's reliability rises from 0 to 1 as its cosine similarity to the nearest corpus word crosses this range.
_SIMILARITY_RANGE = (0.25, 0.75)
_MAX_EXTRA_RELIABILITY = 0.85


class Vocabulary(NamedTuple):
    """The words, of which the first `corpus_word_count` are the padding, the unknown word and the corpus's."""

    words: list[str]
    corpus_word_count: int
    vectors: Floats
    reliabilities: Floats
    aliases: dict[str, str]


def build_vocabulary(corpus: Corpus) -> Vocabulary:
    """Return the corpus's words, and the teacher's words that are the most similar to one of them."""
    tokenizer = Tokenizer.from_file(hf_hub_download(_TEACHER, "tokenizer.json")).compile()
    embeddings = load_file(hf_hub_download(_TEACHER, "model.safetensors"))["embeddings"]

    def embed_words(words: list[str]) -> Floats:
        encodings = tokenizer.encode_batch(words, add_special_tokens=False)
        vectors = np.array([embeddings[encoding.ids].sum(axis=0) for encoding in encodings])
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    known = sorted({*corpus.list_words(), *ascii_lowercase} - corpus.aliases.keys() | _list_expansion_words(corpus))
    tokens = {token for token in tokenizer.get_vocab() if token.isascii() and token.isalpha()}
    extra = sorted(token for token in tokens - {*known, *corpus.aliases} if len(token) >= _MIN_WORD_LENGTH)
    known_vectors, extra_vectors = embed_words(known), embed_words(extra)
    is_generic = np.array([word in corpus.generic_words or len(word) == 1 for word in known])
    similarities, generic_similarities = (
        (extra_vectors @ known_vectors[mask].T).max(axis=1) for mask in (~is_generic, is_generic)
    )
    selected = np.sort(np.argsort(-similarities, kind="stable")[:_MAX_EXTRA_WORD_COUNT])
    reliabilities = np.interp(similarities, _SIMILARITY_RANGE, (0, _MAX_EXTRA_RELIABILITY))
    reliabilities[generic_similarities > similarities] = 0
    words = ["<padding>", "<unknown>", *known, *(extra[index] for index in selected)]
    return Vocabulary(
        words=words,
        corpus_word_count=2 + len(known),
        vectors=np.vstack([np.zeros_like(known_vectors[:2]), known_vectors, extra_vectors[selected]]),
        reliabilities=np.concatenate([[np.nan, 0], np.where(is_generic, np.nan, 1), reliabilities[selected]]),
        aliases=_find_truncations(known, {*known, *extra}) | corpus.aliases,
    )


def _list_expansion_words(corpus: Corpus) -> set[str]:
    return {word for words in corpus.aliases.values() for word in words.split()}


def _find_truncations(words: list[str], excluded: set[str]) -> dict[str, str]:
    """Map each prefix such as "bronc" to its shortest completion among `words`, if all of them share a longer stem."""
    completions = defaultdict(list)
    for word in words:
        for length in range(_MIN_WORD_LENGTH, len(word)):
            completions[word[:length]].append(word)
    return {
        prefix: min(matches, key=len)
        for prefix, matches in completions.items()
        if prefix not in excluded and len({word[: _MIN_WORD_LENGTH + 1] for word in matches}) == 1
    }
