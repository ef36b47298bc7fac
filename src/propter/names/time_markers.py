"""Markers of measurement time in column names: pre and post, wave numbers, and years."""

import re
from collections.abc import Sequence

import numpy as np

from propter.core.arrays import Bools, Floats

_PHASES = {"pre": 0, "before": 0, "baseline": 0, "initial": 0, "pretest": 0}
_PHASES |= {"post": 1, "after": 1, "posttest": 1, "follow": 2, "endline": 2, "final": 2}
_WAVE_PATTERN = re.compile(
    r"(?:(?<=[a-z]{2} )[tw]|\b(?:wave|visit|round|session|time|day|week|month|year)) (\d{1,3})\b"
)
_YEAR_PATTERN = re.compile(r"\b(?:19|20)\d\d\b")
_SHORT_YEAR_PATTERN = re.compile(r"([a-z ]{2,}?) (\d\d?)(?: \d\d)?")
_MIN_SHORT_YEAR = 60


def compare_measurement_times(word_lists: Sequence[Sequence[str]], is_meaningful: Bools) -> Floats:
    """Return 1 at [i, j] if name i marks an earlier time than name j, -1 if a later one, and otherwise 0.

    Only markers on one scale are compared. A bare number, as in `item3`, marks no time.
    """
    texts = [" ".join(words) for words in word_lists]
    phases = [next((_PHASES[word] for word in words if word in _PHASES), np.nan) for words in word_lists]
    scales = [phases, *_read_waves(texts, phases), _read_years(texts, is_meaningful)]
    comparisons = np.zeros((len(texts), len(texts)))
    for times in map(np.array, scales):
        marked = np.flatnonzero(~np.isnan(times))
        block = np.ix_(marked, marked)
        signs = np.sign(times[marked] - times[marked, None])
        comparisons[block] = np.where(signs == 0, comparisons[block], signs)
    return comparisons


def _read_waves(texts: list[str], phases: list[float]) -> list[list[float]]:
    """Return one scale for each unit, such as "wave" or "week". A baseline precedes every number."""
    matches = [_WAVE_PATTERN.search(text) for text in texts]
    waves = [(match[0].split()[0], int(match[1])) if match else ("", 0) for match in matches]
    return [
        [
            number if other == unit else -1 if phase == 0 else np.nan
            for (other, number), phase in zip(waves, phases, strict=True)
        ]
        for unit in sorted({unit for unit, _ in waves if unit})
    ]


def _read_years(texts: list[str], is_meaningful: Bools) -> list[float]:
    """Return the last year in each name.

    Two digits, as in `wage85`, are a year if the name `is_meaningful` and its stem has no small number in the table.
    """
    matches = [_SHORT_YEAR_PATTERN.fullmatch(text * int(flag)) for text, flag in zip(texts, is_meaningful, strict=True)]
    numbered_stems = {match[1] for match in matches if match and int(match[2]) < _MIN_SHORT_YEAR}
    return [
        1900 + int(match[2])
        if match and match[1] not in numbered_stems
        else max(map(int, _YEAR_PATTERN.findall(text)), default=np.nan)
        for text, match in zip(texts, matches, strict=True)
    ]
