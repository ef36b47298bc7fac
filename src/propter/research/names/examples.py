"""Training examples for the name model: the corpus's names, alone and within its templates."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.names.model import NameKind
from propter.research.names.corpus import Corpus

_UNKNOWN_WORD = "qqq"
_TEMPLATE_COPY_COUNT, _MIXED_COPY_COUNT = 4, 2  # Of each variable.
_KIND_COPY_COUNT = 12  # Of each name of a kind; a template of a kind gets ten times as many.


class Example(NamedTuple):
    """A text with its labels. NaN marks a label that is not known.

    Attributes:
        kinds: 1 or 0 for each `NameKind`.
    """

    text: str
    stage: float
    kinds: Floats


def generate_stage_examples(corpus: Corpus, rng: np.random.Generator) -> Iterator[Example]:
    """Yield each variable, and copies of it in random templates. A name in several fields has its mean stage."""
    stages = defaultdict(list)
    for field_stages in corpus.stages.values():
        for name, stage in field_stages.items():
            stages[name].append(stage)
    templates, labeller = [*corpus.templates], _KindLabeller(corpus)
    for name, values in stages.items():
        for template in ["{}"] * _TEMPLATE_COPY_COUNT + rng.choice(templates, _TEMPLATE_COPY_COUNT).tolist():
            text, imposed = template.format(name), corpus.templates.get(template)
            stage = float(np.mean(values))
            # A marker such as "baseline" moves a variable most of the way to the marker's stage.
            yield Example(text, stage if imposed is None else (stage + 3 * imposed) / 4, labeller.label_text(text))


def generate_mixed_examples(corpus: Corpus, rng: np.random.Generator) -> Iterator[Example]:
    """Yield texts like descriptions: two variables of a field with their mean stage (mixup), and generic words."""
    generic_words, kinds = sorted(corpus.generic_words), np.full(len(NameKind), np.nan)
    for stages in corpus.stages.values():
        names = [*stages] * _MIXED_COPY_COUNT
        for first, second in zip(names, rng.permutation(names).tolist(), strict=True):
            text = " ".join([first, second, *rng.choice(generic_words, rng.integers(3))])
            yield Example(text, (stages[first] + stages[second]) / 2, kinds)


def generate_kind_examples(corpus: Corpus, rng: np.random.Generator) -> Iterator[Example]:
    """Yield the names of each kind, with each template filled by random variables and by an unknown word."""
    variables, labeller = sorted({name for stages in corpus.stages.values() for name in stages}), _KindLabeller(corpus)
    fillers = [name for name in variables if name.count(" ") <= 1]
    fillers += [_UNKNOWN_WORD] * (len(fillers) // 8)
    for kind, names in corpus.kinds.items():
        is_kind = np.array([kind == other for other in NameKind])
        for name in names:
            for filler in rng.choice(fillers, _KIND_COPY_COUNT * (10 if "{}" in name else 1)):
                labels = labeller.label_text(text := name.format(filler))
                if "{}" in name and text not in labeller.kinds_by_name:
                    labels = np.where(labeller.is_compositional & ~is_kind, labels, is_kind)
                yield Example(text, np.nan, labels)
    # A part of a listed name lacks its kind: "key" is no identifier, although "primary key" is.
    parts = sorted({word for names in corpus.kinds.values() for name in names for word in name.split()} - {"{}"})
    for text in [*[_UNKNOWN_WORD] * 10, *parts] * _KIND_COPY_COUNT + corpus.list_words():
        yield Example(text, np.nan, labeller.label_text(text))


class _KindLabeller:
    """Labels a text by the lists of kinds.

    A word such as "total" can give its kind to a longer text, so for those compositional kinds the label of such a
    text is unknown. Any other unlisted text is a negative example.
    """

    def __init__(self, corpus: Corpus) -> None:
        self.is_compositional = np.isin([*NameKind], [NameKind.DIFFERENCE, NameKind.TOTAL])
        self.kinds_by_name: dict[str, Floats] = {}
        for kind, names in corpus.kinds.items():
            for name in names:
                self.kinds_by_name[name] = self.kinds_by_name.get(name, 0.0) + np.equal([*NameKind], kind)

    def label_text(self, text: str) -> Floats:
        if text in self.kinds_by_name:
            return self.kinds_by_name[text]
        word_kinds = sum(self.kinds_by_name.get(word, 0.0) for word in text.split())
        return np.where(self.is_compositional & (word_kinds > 0), np.nan, 0.0)
