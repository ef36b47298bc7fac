"""The model-labelled corpus of variable names, in the text files of `corpus/`.

A file of `corpus/fields/` has two types of line. "3: a, b" gives the causal stage of some variables, from 0 (fixed,
such as age) to 8 (a final outcome, such as death). "a, b > c > d" orders variables, with causes first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Self

from propter.names.lexicon import normalise_spelling

_DIRECTORY = Path(__file__).with_name("corpus")


@dataclass(frozen=True)
class Corpus:
    """The parsed corpus. In a template, "{}" stands for any variable.

    Attributes:
        stages: for each field, the stage of each variable.
        chains: for each line that orders variables, its pairs, with the cause first.
        templates: the stage that each template imposes, or None if it keeps the variable's.
        kinds: the names and templates of each `NameKind`, and of "none".
        aliases: the English words for each abbreviation and translation.
    """

    stages: dict[str, dict[str, float]]
    chains: list[list[tuple[str, str]]]
    templates: dict[str, float | None]
    kinds: dict[str, list[str]]
    aliases: dict[str, str]
    generic_words: set[str]

    @classmethod
    def read(cls) -> Self:
        fields = {path.stem: [*_read_lines(path)] for path in sorted((_DIRECTORY / "fields").glob("*.txt"))}
        aliases = [line.split(" = ") for name in ("translations", "abbreviations") for line in _read_file(name)]
        return cls(
            stages={
                field: {name: float(stage) for stage, names in _parse_labels(lines) for name in names}
                for field, lines in fields.items()
            },
            chains=[_parse_chain(line) for lines in fields.values() for line in lines if " > " in line],
            templates={
                template: None if stage == "=" else float(stage)
                for stage, templates in _parse_labels(_read_file("templates"))
                for template in templates
            },
            kinds=dict(_parse_labels(_read_file("kinds"))),
            aliases={alias: words for words, spellings in aliases for alias in normalise_spelling(spellings).split()},
            generic_words={word for line in _read_file("generic_words") for word in line.split()},
        )

    def list_words(self) -> list[str]:
        """Return the English words of the corpus, sorted."""
        texts = [
            *(name for stages in self.stages.values() for name in stages),
            *(name for chain in self.chains for pair in chain for name in pair),
            *(name for names in self.kinds.values() for name in names),
            *self.templates,
            *self.aliases.values(),
            *self.generic_words,
        ]
        return sorted({word for text in texts for word in text.split() if word.isalpha()})


def _read_file(name: str) -> list[str]:
    return [*_read_lines(_DIRECTORY / f"{name}.txt")]


def _read_lines(path: Path) -> Iterator[str]:
    return (line for line in path.read_text("utf-8").splitlines() if not line.startswith("#"))


def _parse_labels(lines: list[str]) -> Iterator[tuple[str, list[str]]]:
    for label, separator, names in (line.partition(": ") for line in lines):
        if separator:
            yield label, names.split(", ")


def _parse_chain(line: str) -> list[tuple[str, str]]:
    tiers = [tier.split(", ") for tier in line.split(" > ")]
    return [pair for earlier, later in combinations(tiers, 2) for pair in product(earlier, later)]
