"""Detection and decoding of indicator columns that are the one-hot encoding of one categorical variable."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.data.schema import Kind
from propter.preprocessing.view import SearchView
from propter.stats.profile import MAX_LEVELS

_SAMPLE_ROWS = 4096
_MIN_EXPECTED_OVERLAP = 7  # Rows in which two indicators would be 1 if they were independent.
_SEPARATORS = "_.=:-[ "


@dataclass(frozen=True)
class OneHotGroup:
    """`labels` has an entry for each of `members`, and then one for the reference level if it has no indicator."""

    name: str
    members: tuple[str, ...]
    labels: tuple[str, ...]

    def decode_indicators(self, indicators: Floats) -> Floats:
        """Return each row's index in `labels`, or NaN where `indicators` do not determine it."""
        is_one = indicators == 1
        codes = np.where(is_one.sum(axis=0) == 1, is_one.argmax(axis=0), np.nan)
        if len(self.labels) > len(self.members):
            codes[(indicators == 0).all(axis=0)] = len(self.members)
        return codes


def find_one_hot_groups(
    view: SearchView, all_names: list[str], protected: Collection[str], stored_names: Collection[str] | None
) -> list[OneHotGroup]:
    """Return the groups of 0/1 columns that are significantly mutually exclusive, and have no `protected` member.

    Members are in alphabetical order, as the levels of a text column are. If a saved result's `stored_names` are given,
    only its groups are returned; before format 3, their names listed the members in the order of `all_names`.
    """
    candidates = [
        j
        for j, column in enumerate(view.columns)
        if column.kind == Kind.BINARY
        and not column.labels
        and abs(column.profile.center * (1 - column.profile.center) - column.profile.scale**2) < 1e-9
        and abs(column.unstandardise(column.levels[0])) < 1e-9
    ]
    groups: list[OneHotGroup] = []
    for members, is_exhaustive in _iterate_exclusive_sets(view, candidates) if len(candidates) > 1 else ():
        names = sorted((view.names[j] for j in members), key=lambda name: (name.casefold(), name))
        prefix = _find_common_prefix(names)
        # One event may causally prevent another, as a vaccine does an infection, so a pair needs a common prefix.
        is_encoding = len(names) > 2 or (prefix and not is_exhaustive)
        if (
            is_encoding
            and len(names) < min(MAX_LEVELS, view.column_count)
            and not any(name in protected for name in names)
        ):
            name = prefix.rstrip(_SEPARATORS)
            if not name or name in all_names or name in (group.name for group in groups):
                name, prefix = _join_names(names), ""
                if stored_names is not None and name not in stored_names:
                    name = _join_names(sorted(names, key=all_names.index))
            labels = [member.removeprefix(prefix) for member in names] + ["(none)"] * (not is_exhaustive)
            groups.append(OneHotGroup(name, tuple(names), tuple(labels)))
    return [group for group in groups if stored_names is None or group.name in stored_names]


def _join_names(names: list[str]) -> str:
    return "/".join(names if len(names) <= 4 else [names[0], "...", names[-1]])


def _iterate_exclusive_sets(view: SearchView, candidates: list[int]) -> Iterator[tuple[list[int], bool]]:
    """Yield greedy sets of mutually exclusive columns, each with whether one of its members is 1 in every row."""
    sample = (view.values[candidates, :: -(-view.row_count // _SAMPLE_ROWS)] > 0).astype(np.float32)
    is_exclusive, frequencies = sample @ sample.T == 0, np.array([view.columns[j].profile.center for j in candidates])
    np.fill_diagonal(is_exclusive, False)
    is_available = is_exclusive.any(axis=1)
    order = np.argsort(-frequencies, kind="stable")
    for first in order[is_available[order]]:
        if not is_available[first]:
            continue
        members, is_covered = [first], _get_active_mask(view, candidates[first])
        for k in order[(is_available & is_exclusive[first])[order]]:
            if is_exclusive[k, members].all() and not (is_covered & _get_active_mask(view, candidates[k])).any():
                members.append(k)
                is_covered |= _get_active_mask(view, candidates[k])
        is_exhaustive = bool((is_covered | np.isnan(view.values[candidates[first]])).all())
        if not is_exhaustive:
            expected_overlap = (
                view.row_count * frequencies[members] * (frequencies[members].sum() - frequencies[members])
            )
            is_significant = expected_overlap > _MIN_EXPECTED_OVERLAP
            prefix = _find_common_prefix([view.names[candidates[k]] for k in np.array(members)[is_significant]])
            has_prefix = [bool(prefix) and view.names[candidates[k]].startswith(prefix) for k in members]
            members = np.array(members)[is_significant | has_prefix].tolist()
        if len(members) > 1:
            is_available[members] = False
            yield [candidates[k] for k in members], is_exhaustive


def _get_active_mask(view: SearchView, j: int) -> Bools:
    """Return a mask of the rows in which indicator `j` was 1 before standardisation."""
    return view.values[j] > 0


def _find_common_prefix(names: list[str]) -> str:
    """Return the common prefix of `names`, up to and including its last separator."""
    equal_characters = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    prefix = "".join(characters[0] for characters in equal_characters)
    return prefix[: max(map(prefix.rfind, _SEPARATORS)) + 1]
