"""Knowledge files: TOML, and Tetrad's format."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import product
from typing import Any, NamedTuple

from propter.core.errors import InputError

_SECTION = re.compile(
    r"(addtemporal|forbiddirect|requiredirect|forbiddengroup|requiredgroup)|(tierstructure)\b.*", re.IGNORECASE
)
_TIER = re.compile(r"([0-9]{1,9})([*-]*)(?:\s+(.*))?")
Pair = tuple[str, str]


class _Line(NamedTuple):
    number: int
    text: str

    def make_error(self, problem: str) -> InputError:
        return InputError(f"line {self.number} {problem}: {self.text!r}.")


def parse_knowledge(text: str, columns: Sequence[str] | None = None) -> dict[str, Any]:
    """Return the arguments of `Knowledge`. Tetrad's wildcards are matched against `columns`."""
    text = re.sub(r"(?m)^```.*", "", text)  # The fences of a Markdown code block.
    lines = [_Line(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [line for line in lines if line.text and not line.text.startswith(("//", "#"))]
    if lines and lines[0].text.lower().startswith("/knowledge"):
        return _parse_tetrad(lines[1:], _NameParser(columns, is_comma_separated="comma" in lines[0].text.lower()))
    if lines and _SECTION.fullmatch(lines[0].text):
        return _parse_tetrad(lines, _NameParser(columns, is_comma_separated=False))
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(str(error)) from error


class _NameParser:
    """Splits a line into names, and resolves each to the columns that it matches."""

    def __init__(self, columns: Sequence[str] | None, is_comma_separated: bool) -> None:
        self._columns = columns
        self._token_pattern = re.compile(r'\s*"([^"]*)"|([^,]+)' if is_comma_separated else r'"([^"]*)"|(\S+)')
        # Tetrad writes a period for each space in a name.
        self._column_by_token = {name.replace(" ", "."): name for name in columns or ()} | {
            name: name for name in columns or ()
        }

    def split_names(self, text: str) -> list[str]:
        tokens = (quoted or unquoted.strip() for quoted, unquoted in self._token_pattern.findall(text))
        return [self._column_by_token.get(token, token) for token in tokens if token]

    def is_wildcard(self, token: str) -> bool:
        return "*" in token and token not in self._column_by_token

    def expand_wildcards(self, tokens: Iterable[str], line: _Line) -> list[str]:
        return [
            name
            for token in tokens
            for name in (self._match_wildcard(token, line) if self.is_wildcard(token) else [token])
        ]

    def _match_wildcard(self, wildcard: str, line: _Line) -> list[str]:
        if self._columns is None:
            raise line.make_error("has a wildcard, which needs the table's names as columns=")
        pattern = re.sub(r"[?[]", r"[\g<0>]", wildcard)  # Only the star is special.
        if not (matches := [name for name in self._columns if fnmatchcase(name, pattern)]):
            raise line.make_error(f"has the wildcard {wildcard!r}, which matches no column")
        return matches


def _parse_tetrad(lines: list[_Line], name_parser: _NameParser) -> dict[str, Any]:
    tiers: list[list[str]] = []
    required: list[Pair] = []
    forbidden: list[Pair] = []
    forbidden_in_bulk: list[Pair] = []  # A required edge overrides these, instead of contradicting them.
    for section, body in _split_sections(lines):
        if section in ("addtemporal", "tierstructure"):
            section_tiers, forbidden_by_flags = _parse_tiers(body, name_parser)
            forbidden_in_bulk += forbidden_by_flags
            if section == "addtemporal" and not tiers:
                tiers = section_tiers
            else:  # `Knowledge` has one order of tiers, so a further one becomes the edges that it forbids.
                forbidden_in_bulk += [
                    pair
                    for i, tier in enumerate(section_tiers)
                    for earlier_tier in section_tiers[:i]
                    for pair in product(tier, earlier_tier)
                ]
            continue
        for line, causes, effects in (
            _parse_groups(body, name_parser) if section.endswith("group") else _parse_pairs(body, name_parser)
        ):
            is_one_edge = section.endswith("direct") and not any(map(name_parser.is_wildcard, causes + effects))
            pairs = product(name_parser.expand_wildcards(causes, line), name_parser.expand_wildcards(effects, line))
            destination = required if section.startswith("require") else forbidden if is_one_edge else forbidden_in_bulk
            destination += [(a, b) for a, b in pairs if a != b or is_one_edge]
    exceptions = set(required)
    forbidden += [pair for pair in forbidden_in_bulk if pair not in exceptions]
    return {
        "tiers": tiers if len(tiers) > 1 else [],
        "forbidden": list(dict.fromkeys(forbidden)),
        "required": list(dict.fromkeys(required)),
    }


def _split_sections(lines: list[_Line]) -> list[tuple[str, list[_Line]]]:
    sections: list[tuple[str, list[_Line]]] = []
    for line in lines:
        if header := _SECTION.fullmatch(line.text):
            sections.append(((header[1] or header[2]).lower(), []))
        elif sections:
            sections[-1][1].append(line)
        else:
            raise line.make_error("is not a section, such as addtemporal, forbiddirect or requiredirect")
    return sections


def _parse_tiers(lines: list[_Line], name_parser: _NameParser) -> tuple[list[list[str]], list[Pair]]:
    """Return the tiers in order, and the edges that their flags forbid: `*` within a tier, `-` past the next tier."""
    tier_lines = []
    for line in lines:
        if not (tier := _TIER.fullmatch(line.text)):
            raise line.make_error("is not a tier, such as '1 age sex'")
        tier_lines.append((int(tier[1]), tier[2], name_parser.split_names(tier[3] or ""), line))
    explicit_names = {token for _, _, tokens, _ in tier_lines for token in tokens}
    members: dict[int, list[str]] = {
        tier_number: [] for tier_number in sorted(tier_number for tier_number, *_ in tier_lines)
    }
    for tier_number, _, tokens, line in tier_lines:
        # A wildcard excludes the columns that are named explicitly.
        members[tier_number] += [
            name for name in name_parser.expand_wildcards(tokens, line) if name not in explicit_names or name in tokens
        ]
    forbidden = []
    for tier_number, flags, _, _ in tier_lines:
        forbidden_tiers = [
            other
            for other in members
            if ("*" in flags and other == tier_number) or ("-" in flags and other > tier_number + 1)
        ]
        forbidden += [
            (a, b) for other in forbidden_tiers for a, b in product(members[tier_number], members[other]) if a != b
        ]
    return [list(dict.fromkeys(tier)) for tier in members.values() if tier], forbidden


def _parse_pairs(lines: list[_Line], name_parser: _NameParser) -> Iterator[tuple[_Line, list[str], list[str]]]:
    for line in lines:
        if len(tokens := name_parser.split_names(line.text)) != 2:
            raise line.make_error("is not a pair of names")
        yield line, tokens[:1], tokens[1:]


def _parse_groups(lines: list[_Line], name_parser: _NameParser) -> Iterator[tuple[_Line, list[str], list[str]]]:
    """Yield each group, which is a line of causes followed by a line of effects."""
    if len(lines) % 2:
        raise lines[-1].make_error("starts a group, but no line of effects follows")
    for causes, effects in zip(lines[::2], lines[1::2], strict=True):
        yield causes, name_parser.split_names(causes.text), name_parser.split_names(effects.text)
