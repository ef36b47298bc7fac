"""The merge of a user's answer into background knowledge. report/scripts/knowledge.js is its twin, for saved pages."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from propter.core.errors import InputError
from propter.graph.knowledge import PAIR_KINDS, ROLE_KINDS, Knowledge
from propter.graph.traversal import find_cycle

COLUMN_COUNT_BY_KIND = frozendict(
    dict.fromkeys(PAIR_KINDS, 2) | dict.fromkeys((*ROLE_KINDS, "outcome"), 1) | {"tiers": 0}
)
_SYMMETRIC_KINDS = ("non_adjacent", "confounded")


class Statement(NamedTuple):
    """One item of a `Knowledge`. `kind` is the name of its field. The tiers are one statement, with no columns."""

    kind: str
    columns: tuple[str, ...] = ()

    def is_equivalent(self, other: Statement) -> bool:
        is_mirrored = self.kind in _SYMMETRIC_KINDS and self.columns == other.columns[::-1]
        return self.kind == other.kind and (self.columns == other.columns or is_mirrored)


class Answer(NamedTuple):
    added: Sequence[Statement] = ()
    withdrawn: Sequence[Statement] = ()


@dataclass(frozen=True)
class AnswerRules:
    """What a search allows. `impossible_edges` are those that time order or a definition forbids to require."""

    allows_cycles: bool = True
    impossible_edges: Collection[tuple[str, ...]] = ()


def list_statements(knowledge: Knowledge) -> list[Statement]:
    return [
        *(Statement(kind, tuple(pair)) for kind in PAIR_KINDS for pair in getattr(knowledge, kind)),
        *(Statement(kind, (name,)) for kind in ROLE_KINDS for name in getattr(knowledge, kind)),
        *([] if knowledge.outcome is None else [Statement("outcome", (knowledge.outcome,))]),
        *([Statement("tiers")] if knowledge.tiers else []),
    ]


def merge_answer(knowledge: Knowledge, answer: Answer, rules: AnswerRules) -> Knowledge:
    """Return `knowledge` with `answer`. A new statement replaces the earlier ones that it contradicts, and no other.

    Raises:
        InputError: if a required edge is impossible, closes a cycle that `rules` forbid, or runs against the tiers.
    """
    statements = [old for old in list_statements(knowledge) if not any(map(old.is_equivalent, answer.withdrawn))]
    for new in answer.added:
        excluded = _list_contradictions(new, rules)
        statements = [
            old
            for old in statements
            if not any(map(old.is_equivalent, [new, *excluded]))
            and not any(map(new.is_equivalent, _list_contradictions(old, rules)))
            and not old.kind == new.kind == "outcome"
        ] + [new]
    merged = _build_knowledge(statements, knowledge.tiers)
    for cause, effect in (new.columns for new in answer.added if new.kind == "required"):
        if (cause, effect) in rules.impossible_edges:
            raise InputError(f"The order of events, or a definition, already settles {cause!r} -> {effect!r}.")
        if not rules.allows_cycles and find_cycle(merged.required):
            raise InputError(f"With your other answers, {cause!r} -> {effect!r} would close a loop.")
    return merged


def drop_columns(knowledge: Knowledge, names: Collection[str]) -> Knowledge:
    """Return `knowledge` without the edges and roles of the columns `names`."""
    retained = (statement for statement in list_statements(knowledge) if {*statement.columns}.isdisjoint(names))
    return _build_knowledge(retained, knowledge.tiers)


def _list_contradictions(statement: Statement, rules: AnswerRules) -> list[Statement]:
    """Return the statements that cannot hold beside `statement`. Each conflict is listed from one of its two sides."""
    columns = statement.columns
    match statement.kind:
        case "required":
            return [
                *(Statement(kind, columns) for kind in ("forbidden", *_SYMMETRIC_KINDS)),
                *(Statement(kind, columns[1:]) for kind in ("fixed", "randomized")),
                Statement("final", columns[:1]),
                *([] if rules.allows_cycles else [Statement("required", columns[::-1])]),
            ]
        case "confounded":
            return [Statement("non_adjacent", columns), *(Statement("randomized", (name,)) for name in columns)]
        case "outcome":
            return [Statement(kind, columns) for kind in ("fixed", "randomized")]
    return []


def _build_knowledge(statements: Iterable[Statement], tiers: Sequence[Sequence[str]]) -> Knowledge:
    fields: dict[str, Any] = {}
    for kind, columns in statements:
        if kind in ("outcome", "tiers"):
            fields[kind] = columns[0] if columns else tiers
        else:
            fields.setdefault(kind, []).append(columns if kind in PAIR_KINDS else columns[0])
    return Knowledge(**fields)
