"""The user's background knowledge of the graph."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from propter.core.errors import InputError, create_unknown_name_error
from propter.core.files import FilePath, read_text
from propter.core.formatting import format_names
from propter.core.options import NameListOption, NameOption, Option, ValidatedOptions
from propter.graph.traversal import find_cycle, find_reachable
lazy from propter.graph.formats.knowledge import parse_knowledge

Pairs = Sequence[Sequence[str]]

PAIR_KINDS = ("required", "forbidden", "non_adjacent", "confounded")
ROLE_KINDS = ("fixed", "final", "randomized")


class UnknownColumnsError(InputError):
    """The knowledge refers to the columns `names`, which the table lacks."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


class _TiersOption(Option):
    item_description = "lists of column names"

    def check(self, name: str, value: Any) -> tuple[tuple[str, ...], ...]:
        if not _is_list(value):
            raise InputError(f"The knowledge's {name!r} must be a list of {self.item_description}, not {value!r}.")
        groups = []
        for group in value:
            if not (_is_list(group) and self._is_valid_group(names := tuple(map(str, group)))):
                raise InputError(
                    f"The knowledge's {name!r} must be a list of {self.item_description}, but holds {group!r}."
                )
            groups.append(names)
        return tuple(groups)

    def _is_valid_group(self, names: tuple[str, ...]) -> bool:
        return True


class _PairsOption(_TiersOption):
    item_description = "pairs of different column names"

    def _is_valid_group(self, names: tuple[str, ...]) -> bool:
        return len(set(names)) == len(names) == 2


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str)


@dataclass(frozen=True)
class Knowledge(ValidatedOptions):
    """Background knowledge. Every argument but `outcome` is a hard constraint on the result.

    Args:
        required: (cause, effect) pairs that are edges.
        forbidden: (cause, effect) pairs that are not edges. The reverse edge stays possible.
        tiers: two or more groups of columns in causal order: no edge runs from a later tier to an earlier one.
        non_adjacent: pairs joined by no edge of any kind.
        fixed: columns that no other column causes, such as age.
        final: columns that cause no other column, such as death.
        randomized: columns that were assigned at random, and so have no cause, observed or latent.
        outcome: a column that is very likely the target of its edges. This is a prior, which strong evidence overrides.
        confounded: pairs that share a latent confounder, and of which neither directly causes the other.

    Raises:
        InputError: if the constraints contradict each other, or `tiers` has only one tier.

    Example:
        >>> Knowledge(fixed=["age"], randomized=["arm"], final=["death"]).names
        ['age', 'death', 'arm']
    """

    required: Pairs = _PairsOption()(())
    forbidden: Pairs = _PairsOption()(())
    tiers: Sequence[Sequence[str]] = _TiersOption()(())
    non_adjacent: Pairs = _PairsOption()(())
    fixed: Sequence[str] = NameListOption()(())
    final: Sequence[str] = NameListOption()(())
    randomized: Sequence[str] = NameListOption()(())
    outcome: str | None = NameOption()(None)
    confounded: Pairs = _PairsOption()(())

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_tiers()
        self._check_required()
        self._check_confounded()
        if self.outcome in (*self.fixed, *self.randomized):
            raise InputError(f"The knowledge says both that {self.outcome!r} is the outcome and that it has no cause.")

    @staticmethod
    def read(path: FilePath, columns: Sequence[str] | None = None) -> Knowledge:
        """Read a TOML file with this class's keys, or Tetrad's knowledge format.

        Args:
            path: the file.
            columns: the table's columns, which Tetrad's wildcards are matched against.
        """
        text, keys = read_text(path), Knowledge.declared_options()
        try:
            arguments = parse_knowledge(text, columns)
            for key in arguments.keys() - keys:
                raise create_unknown_name_error("key", key, keys)
            return Knowledge(**arguments)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error

    def joined(self, roles: Knowledge) -> Self:
        """Return a copy that also has the `fixed`, `final`, `randomized` and `outcome` columns of `roles`."""
        if self.outcome and roles.outcome and self.outcome != roles.outcome:
            raise InputError(f"The knowledge's outcome is {self.outcome!r}, but outcome= is {roles.outcome!r}.")
        return replace(
            self,
            fixed=[*dict.fromkeys([*self.fixed, *roles.fixed])],
            final=[*dict.fromkeys([*self.final, *roles.final])],
            randomized=[*dict.fromkeys([*self.randomized, *roles.randomized])],
            outcome=self.outcome or roles.outcome,
        )

    def merge_column(self, name: str, target: str) -> Self:
        """Return a copy that calls the column `name` `target`. Its tier and role replace those of `target`."""
        if name not in self.names:
            return self

        def rename_all(names: Iterable[str], replaces_target: bool = False) -> list[str]:
            retained = (other for other in names if not (replaces_target and other == target))
            return [*dict.fromkeys(target if other == name else other for other in retained)]

        changes: dict[str, Any] = {"outcome": target if self.outcome == name else self.outcome}
        for part in PAIR_KINDS:
            changes[part] = [pair for pair in map(rename_all, getattr(self, part)) if len(pair) == 2]
        for part in ROLE_KINDS:
            changes[part] = rename_all(getattr(self, part), part != "final")
        tiers = [*filter(None, (rename_all(tier, any(name in other for other in self.tiers)) for tier in self.tiers))]
        return replace(self, tiers=tiers if len(tiers) > 1 else (), **changes)

    @property
    def parts(self) -> set[str]:
        """The names of the hard constraints that are not empty."""
        return {part for part in self.declared_options() if getattr(self, part)} - {"outcome"}

    @property
    def names(self) -> list[str]:
        groups = (*self.required, *self.forbidden, *self.tiers, *self.non_adjacent, *self.confounded)
        roles = (self.fixed, self.final, self.randomized, [] if self.outcome is None else [self.outcome])
        return list(dict.fromkeys(name for group in (*groups, *roles) for name in group))

    def check_names(self, columns: Iterable[str]) -> None:
        column_names = dict.fromkeys(columns)
        if unknown_names := [name for name in self.names if name not in column_names]:
            error = create_unknown_name_error("column in the knowledge,", unknown_names[0], column_names)
            raise UnknownColumnsError(str(error), unknown_names)

    def check_acyclic(self) -> None:
        if cycle := find_cycle(self.required):
            raise InputError(
                f"The required edges form a cycle, {' -> '.join(cycle)}. Only 'ling-dg' and 'ccd' allow cycles."
            )

    def _check_tiers(self) -> None:
        tier_by_name: dict[str, int] = {}
        for tier_index, tier in enumerate(self.tiers):
            for name in tier:
                if tier_by_name.setdefault(name, tier_index) != tier_index:
                    raise InputError(f"The knowledge puts {name!r} in two tiers.")
        if len(set(tier_by_name.values())) == 1:
            raise InputError(
                f"The knowledge has one tier, {format_names(tier_by_name)}, which orders nothing. Add the tier "
                "before or after it; or name the columns as fixed= if nothing causes them, or as final= if they "
                "cause nothing."
            )
        for name, tier_index in tier_by_name.items() if self.required else ():
            for effect in self._find_required_descendants(name):
                if tier_by_name.get(effect, tier_index) < tier_index:
                    raise InputError(
                        f"The knowledge requires {name!r} to cause {effect!r}, which is in an earlier tier."
                    )

    def _check_required(self) -> None:
        excluded = {
            *self.forbidden,
            *(pair[::step] for pair in (*self.non_adjacent, *self.confounded) for step in (1, -1)),
        }
        roots = {*self.fixed, *self.randomized}
        for cause, effect in self.required:
            if (cause, effect) in excluded or effect in roots or cause in self.final:
                raise InputError(f"The knowledge both requires and rules out {cause} -> {effect}.")

    def _check_confounded(self) -> None:
        for a, b in self.confounded:
            if {(a, b), (b, a)} & {*self.non_adjacent} or {a, b} & {*self.randomized}:
                raise InputError(f"The knowledge both states and rules out a latent confounder of {a!r} and {b!r}.")

    def _find_required_descendants(self, name: str) -> set[str]:
        return find_reachable(lambda node: (effect for cause, effect in self.required if cause == node), [name])
