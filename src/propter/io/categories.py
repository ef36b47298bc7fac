"""Integer encoding of text columns, in which variant spellings of a level share a code."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from unicodedata import normalize

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.io.columns import factorize_column, format_cell
from propter.io.missing_tokens import ALWAYS_MISSING_TOKENS

_BOOLEAN_LEVELS = {"yes": "yes", "y": "yes", "true": "yes", "no": "no", "n": "no", "false": "no"}


def encode_categories(column: pd.Series) -> tuple[Floats, tuple[str, ...]]:
    """Return each row's code (NaN if it is missing), and each code's label, which is its most frequent spelling.

    Padding and a final full stop are ignored. So is case, if some word occurs in two cases.
    """
    cell_indices, cells = factorize_column(column)
    spellings = [format_cell(cell) for cell in cells]
    keys = {text: normalize("NFKC", text).removesuffix(".") for text in spellings if text not in ALWAYS_MISSING_TOKENS}
    if is_boolean_text(keys.values()):
        keys = {text: _BOOLEAN_LEVELS[key.casefold()] for text, key in keys.items()}
    elif _has_inconsistent_case(set(keys.values())):
        keys = {text: key.casefold() for text, key in keys.items()}
    counts = np.bincount(cell_indices + 1, minlength=len(cells) + 1)[1:].tolist()
    label_by_key = {keys[text]: text for _, text in sorted(zip(counts, spellings, strict=True)) if text in keys}
    code_by_key = {key: code for code, key in enumerate(sorted(label_by_key, key=lambda key: (key.casefold(), key)))}
    codes = np.array([*(code_by_key[keys[text]] if text in keys else np.nan for text in spellings), np.nan])
    return codes[cell_indices], tuple(label_by_key[key] for key in code_by_key)


def is_boolean_text(spellings: Iterable[str]) -> bool:
    return all(text.casefold() in _BOOLEAN_LEVELS for text in spellings)


def _has_inconsistent_case(spellings: Collection[str]) -> bool:
    """Return whether a word occurs in two cases. Symbols (Aa, mM, Sox2) do not count, as their case has meaning."""
    variants = defaultdict(list)
    for text in spellings:
        variants[text.casefold()].append(text)
    return any(len(texts) > 1 and all(map(_is_natural_language, texts)) for texts in variants.values())


def _is_natural_language(text: str) -> bool:
    tokens = re.findall(r"[^\W_]+", text)
    has_word = any(token.isalpha() and len(set(token.casefold())) > 2 for token in tokens)
    return has_word and all(token in (token.lower(), token.upper(), token.capitalize()) for token in tokens)
