"""Tokenisation of a header into English words, through its casing, abbreviations, compounds and language."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_MAX_SPELLING_LENGTH, _MAX_COMPOUND_LENGTH = 20, 40
_MIN_STEM_LENGTH = 4  # Shorter spellings occur by chance within other words.


def normalise_spelling(text: str) -> str:
    """Return `text` in lower case and without accents."""
    return _strip_accents(text).casefold()


def _strip_accents(text: str) -> str:
    return "".join(
        character for character in unicodedata.normalize("NFKD", text) if not unicodedata.combining(character)
    )


@dataclass(frozen=True)
class Lexicon:
    """`expansions` maps each known spelling to its English words, separated by spaces."""

    expansions: Mapping[str, str]

    def split_words(self, text: str) -> list[str]:
        """Return the words and numbers of `text`, in lower case. A part that is not recognised is one word."""
        tokens = re.findall(r"[^\W_]+", _strip_accents(text).replace("%", " percent "))
        return " ".join(phrase for token in tokens for phrase in self._expand_token(token)).split()

    def _expand_token(self, token: str) -> Iterator[str]:
        if expansion := self.expansions.get(token.casefold()):  # Before any split, for "HbA1c" and "pH".
            yield expansion
        elif len(parts := re.findall(r"\d+|[^\d ]+", _CAMEL_CASE_BOUNDARY.sub(" ", token))) > 1:
            for part in parts:
                yield from self._expand_token(part)
        else:
            yield from self._split_compound(token.casefold())

    def _split_compound(self, token: str) -> list[str]:
        """Segment a token such as "birthwt" by dynamic programming, to maximise the sum of squared piece lengths."""
        if token.isdigit() or len(token) > _MAX_COMPOUND_LENGTH:
            return [token]
        best: list[tuple[int, list[str]]] = [(0, [])]
        for end in range(1, len(token) + 1):
            candidates = [
                (best[start][0] + len(piece) ** 2 - 2, [*best[start][1], piece])
                for start in range(max(end - _MAX_SPELLING_LENGTH, 0), end)
                if (piece := token[start:end]) in self.expansions or len(piece) == 1
            ]
            best.append(max(candidates))
        pieces = best[-1][1]
        # An accidental match leaves stray letters, or has only short pieces. One character can be a Chinese word.
        lengths = [len(piece.encode()) for piece in pieces]
        is_plausible = max(lengths) + (min(lengths) > 1) >= _MIN_STEM_LENGTH and lengths.count(1) <= 1
        if not is_plausible or (token.isascii() and len(pieces) > 2 + len(token) // 10):
            return [token]
        return [self.expansions.get(piece, piece) for piece in pieces]
