"""Rating scales: answers in words such as "strongly agree", and the words and codes that stand for no answer."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from propter.core.arrays import Floats

MAX_SCALE_LENGTH = 11

_NONRESPONSE = re.compile(
    r"\b(do ?n.?t know|does ?n.?t apply|not (applicable|sure|asked|answered)|no (opinion|answer|response)|refus\w+"
    r"|(prefer|rather) not|can.?no?t (say|choose|tell)|can.?t (say|choose|tell)|unsure|skipped|inapplicable)\b"
    r"|^(\d+\W+)?(n/?a|dk)$"
)
_NUMBERED_LABEL = re.compile(r"\(?(-?\d\d?)(\s*[-–=:.)]\s*[^\d\s].*|\s+[^\d\s].*)?")
_MIDPOINT = re.compile(r"\b(neither|neutral|undecided|no change|about the same)\b")
_NEGATIVE_POLE = re.compile(r"(dis|un)\w+|difficult|hard|poor|bad|oppose|worse|low|negative|false")
_POSITIVE_POLE = re.compile(r"agree|easy|good|favou?r|support|better|high|positive|true")
# Scales whose points are different words, each in ascending order.
_WORD_SCALES = [
    "never|none of the time, almost never|hardly ever|very rarely, rarely|seldom|a little of the time, occasionally, "
    "sometimes|some of the time, about half the time|fairly often, often|frequently, very often|very frequently, "
    "usually|most of the time, almost always, always|all of the time",
    "terrible|awful, very poor|very bad, poor|bad|below average, fair|average|ok|okay|acceptable|satisfactory, "
    "good|above average, very good, excellent, outstanding",
    "very low, low, medium|moderate|average, high, very high",
]
# The degree adverbs, in ascending order. A label without one lies at the empty entry.
_ADVERBS = [
    "not at all|none",
    "not",
    "not very|not too|not so|not really|very little|hardly",
    "slightly|a little|a little bit|a bit|only a little|mildly",
    "somewhat|some|partly|tend to",
    "moderately|fairly|rather|pretty|a moderate amount",
    "",
    "quite|quite a bit|quite a lot|mostly",
    "very|very much|much|strongly|highly|a lot",
    "extremely|completely|totally|definitely|entirely|a great deal",
]
_DEGREE_BY_ADVERB = {adverb: degree for degree, entry in enumerate(_ADVERBS) for adverb in entry.split("|")}
_ADVERB = re.compile(rf"\b({'|'.join(sorted(filter(None, _DEGREE_BY_ADVERB), key=len, reverse=True))})\b")
_NEGATION_COUNT = 3  # The first adverbs.
_WIDE_CODES, _NARROW_CODES = (66, 77, 88, 95, 96, 97, 98, 99, 888, 997, 998, 999, 9999), (7, 8, 9)


def is_nonresponse(label: str) -> bool:
    return bool(_NONRESPONSE.search(label.strip().lower()))


def rank_scale_labels(labels: Sequence[str]) -> Floats | None:
    """Return each label's point, with NaN for "don't know"; or None if `labels` is not a rating scale.

    A numbered label keeps its number, and any other has its rank from 1.
    """
    answers = [" ".join(label.lower().split()) for label in labels if not is_nonresponse(label)]
    if len(answers) < 2:
        return None
    if all(matches := [*map(_NUMBERED_LABEL.fullmatch, answers)]):
        points = np.array([float(match[1]) for match in matches if match])
    elif scores := _score_words(answers) or _score_degrees(answers):
        points = np.unique(scores, return_inverse=True)[1] + 1.0
    else:
        return None
    ranks = np.full(len(labels), np.nan)
    ranks[[not is_nonresponse(label) for label in labels]] = points
    return ranks if np.ptp(points) else None


def find_nonresponse_codes(answers: pd.DataFrame) -> dict[str, list[float]]:
    """Return, by column, the conventional codes that lie outside a short scale of whole numbers.

    7, 8 and 9 could be answers, so they count only if several columns have them, and all after a gap.
    """
    codes, narrow_codes = {}, {}
    for name, column in answers.items():
        levels = np.unique(column.dropna())
        is_bipolar = {-1, 0} <= {*levels}
        is_code = np.isin(levels, _WIDE_CODES) | ((levels < 0) & (not is_bipolar))
        if len(scale := levels[~is_code]) > 1 and np.abs(scale).max() <= MAX_SCALE_LENGTH and not (levels % 1).any():
            codes[name], is_narrow = levels[is_code].tolist(), np.isin(scale, _NARROW_CODES)
            if is_narrow.any():
                has_gap = np.sum(~is_narrow) > 1 and scale[~is_narrow].max() + 1 < scale[is_narrow].min()
                narrow_codes[name] = scale[is_narrow].tolist() * bool(has_gap)
    if len(narrow_codes) > 1 and all(narrow_codes.values()):
        codes |= {name: [*values, *codes[name]] for name, values in narrow_codes.items()}
    return {name: values for name, values in codes.items() if values}


def _score_words(answers: list[str]) -> list[int] | None:
    for scale in _WORD_SCALES:
        ranks = {word: rank for rank, entry in enumerate(scale.split(", ")) for word in entry.split("|")}
        if all(answer in ranks for answer in answers):
            return [ranks[answer] for answer in answers]
    return None


def _score_degrees(answers: list[str]) -> list[int] | None:
    """Score a unipolar scale, which has one adjective, by its adverbs; and a bipolar one by its two poles too."""
    degrees = [_DEGREE_BY_ADVERB[match[0] if (match := _ADVERB.search(answer)) else ""] for answer in answers]
    adjectives = [None if _MIDPOINT.search(answer) else _ADVERB.sub("", answer).strip() for answer in answers]
    poles = sorted({adjective for adjective in adjectives if adjective}, key=_is_negative_pole)
    if len(poles) < 2:
        # Beside a midpoint, the negations are the other pole; without them, the one pole may be the negative one.
        if None in adjectives and min(degrees) >= _NEGATION_COUNT and all(map(_is_negative_pole, poles)):
            return [0 if adjective is None else -degree for adjective, degree in zip(adjectives, degrees, strict=True)]
        return [2 * _NEGATION_COUNT - 1 if a is None else 2 * d for a, d in zip(adjectives, degrees, strict=True)]
    positive, negative, *others = poles
    is_opposite = _is_negative_pole(negative) and (negative.endswith(positive) or _POSITIVE_POLE.fullmatch(positive))
    if others or not is_opposite:
        return None
    signs = {positive: 1, negative: -1}
    return [signs.get(a or "", 0) * (d - _NEGATION_COUNT + 1 or -1) for a, d in zip(adjectives, degrees, strict=True)]


def _is_negative_pole(adjective: str) -> bool:
    return bool(_NEGATIVE_POLE.fullmatch(adjective))
