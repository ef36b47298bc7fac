"""Assigning items to constructs: by the user's mapping, by the items' names, or by their correlations."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
lazy from scipy.cluster.hierarchy import cut_tree, linkage

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, create_unknown_name_error
from propter.stats.factors import compute_principal_loadings
from propter.surveys.factors import FactorModel, fit_factor_model
from propter.surveys.scales import MAX_SCALE_LENGTH

Grouping = dict[str, list[str]]

_NUMBERED = re.compile(
    r"(?P<stem>.*?[^\W_])[\W_]*(?:(?<!\d)\d\d?(?P<reversed>[\W_]*(?i:r|rev|reversed?)\)?)?|(?<=[\d_.])[a-z])"
)
_GENERIC_STEM = re.compile(r"q|question|item|v|var|x|col|column", re.IGNORECASE)
_MIN_MEAN_CORRELATION = 0.2  # Among the items of one construct.
_MIN_ITEM_COUNT, _MAX_ITEM_COUNT = 3, 200


def validate_grouping(constructs: Mapping[str, Sequence[str]], items: Sequence[str], others: Sequence[str]) -> Grouping:
    """`items` are the columns that could be items, and `others` the rest."""
    construct_by_item: dict[str, str] = {}
    for name, members in constructs.items():
        if not members:
            raise InputError(f"The construct {name!r} has no items.")
        for item in members:
            if item in others:
                raise InputError(f"{item!r} is unordered or constant, so it cannot be an item.")
            if item not in items:
                raise create_unknown_name_error("item", item, items)
            if construct_by_item.setdefault(item, name) != name:
                raise InputError(f"The item {item!r} is in both {construct_by_item[item]!r} and {name!r}.")
    for name in constructs:
        if name in (*items, *others) and name not in construct_by_item:
            raise InputError(f"The construct {name!r} has the name of a column that is not among the items.")
    return {name: list(dict.fromkeys(members)) for name, members in constructs.items()}


def group_items(
    answers: pd.DataFrame,
    item_correlation: Floats,
    excluded_names: Collection[str],
    use_names: bool,
    diagnostics: list[Diagnostic],
) -> Grouping:
    """Group the columns of `answers` by their names, and then the remaining items, but `excluded_names`, by answers."""
    correlation = pd.DataFrame(item_correlation, answers.columns, answers.columns)
    correlation = correlation.sort_index().sort_index(axis="columns")
    named = _group_by_names(correlation) if use_names else {}
    named_items = [item for items in named.values() for item in items]
    # Where there are rating scales, an age or a yes or no is about the respondent, and is no item.
    items = [name for name in correlation if 2 < answers[name].nunique() <= MAX_SCALE_LENGTH]
    if len(items) < len(correlation) / 2:
        items = [name for name in correlation if not named or _NUMBERED.fullmatch(name)]
    free_items = [name for name in items if name not in named_items and name not in excluded_names]
    inferred = _group_by_correlations(correlation, free_items, named, answers.count().mean())
    if named:
        diagnostics.append(Diagnostic.create("items_grouped_by_names", named))
    if inferred:
        diagnostics.append(Diagnostic.create("items_grouped_by_correlations", inferred))
    if not (named or inferred):
        diagnostics.append(Diagnostic.create("no_constructs_found"))
    return {name: [item for item in answers if item in items] for name, items in (named | inferred).items()}


def has_reverse_suffix(item: str) -> bool:
    return bool((match := _NUMBERED.fullmatch(item)) and match["reversed"])


def _group_by_names(correlation: pd.DataFrame) -> Grouping:
    """Group numbered items, such as trust1, trust2 and trust3, if they are internally consistent."""
    stems = defaultdict(list)
    for item in correlation.columns:
        if (match := _NUMBERED.fullmatch(item)) and not _GENERIC_STEM.fullmatch(match["stem"]):
            stems[match["stem"]].append(item)
    return {
        stem: items
        for stem, items in stems.items()
        if 1 < len(items) < len(correlation)
        and stem not in correlation
        and _is_internally_consistent(correlation.loc[items, items].to_numpy())
    }


def _group_by_correlations(correlation: pd.DataFrame, items: list[str], named: Grouping, row_count: float) -> Grouping:
    """Group `items` for the best BIC of a factor model beside the `named` constructs: cluster, then search locally."""
    if len(items) > _MAX_ITEM_COUNT:
        raise InputError(f"The answers can group up to {_MAX_ITEM_COUNT} items, not {len(items):,}. Give constructs=.")
    all_items = [*items, *(item for members in named.values() for item in members)]
    if len(items) < _MIN_ITEM_COUNT or len(all_items) < 4:  # Three items alone fit one construct whatever they are.
        return {}
    item_correlation = correlation.loc[all_items, all_items].to_numpy()
    named_indices = np.repeat(np.arange(len(named)), [*map(len, named.values())] or 0)

    def select_model(assignments: Iterable[Ints], *models: FactorModel) -> FactorModel:
        all_indices = (np.append(indices, indices.max() + 1 + named_indices) for indices in assignments)
        fits = (fit_factor_model(item_correlation, indices, row_count) for indices in all_indices)
        return min(*models, *fits, key=lambda fit: fit.bic)

    best = select_model(_generate_clusterings(item_correlation[: len(items), : len(items)]))
    for item in [*range(len(items))] * 2:
        best = select_model(_generate_reassignments(best, item, len(items)), best)
    grouping: Grouping = {}
    for k in np.unique(best.construct_indices[: len(items)]):
        group = np.flatnonzero(best.construct_indices == k)
        # Beside named constructs, two columns are as likely to be a cause and its effect, which fit equally well.
        is_large_enough = len(group) >= (_MIN_ITEM_COUNT if named else 2)
        if is_large_enough and _is_internally_consistent(item_correlation[np.ix_(group, group)]):
            members = [items[index] for index in group]
            stem, *others = {re.split(r"[\W_\d]", item)[0] for item in members}
            is_usable = not others and len(stem) > 2 and not _GENERIC_STEM.fullmatch(stem)
            if not is_usable or stem in (*named, *grouping, *correlation):
                stem = f"{members[np.abs(best.loadings[group]).argmax()]} etc."
            grouping[stem] = members
    return grouping


def _is_internally_consistent(correlation: Floats) -> bool:
    return bool(np.abs(correlation[np.triu_indices(len(correlation), 1)]).mean() >= _MIN_MEAN_CORRELATION)


def _generate_clusterings(item_correlation: Floats) -> Iterator[Ints]:
    """Cluster by correlation, and by the cosine similarity of loadings, which is robust to a noisy item."""
    reduced = item_correlation - np.diag(1 / np.diag(np.linalg.pinv(item_correlation, hermitian=True)).clip(1))
    count = min(int(np.sum(np.linalg.eigvalsh(item_correlation) > 1)) + 1, len(item_correlation))
    loadings = compute_principal_loadings(reduced, count)
    loadings /= np.linalg.norm(loadings, axis=1, keepdims=True) + 1e-12
    yield np.arange(len(item_correlation))
    for similarity in (item_correlation, loadings @ loadings.T):
        distances = np.maximum(1 - np.abs(similarity[np.triu_indices(len(item_correlation), 1)]), 0)
        yield from cut_tree(linkage(distances, "average"), range(1, min(3 * count + 3, len(item_correlation)))).T


def _generate_reassignments(fit: FactorModel, item: int, item_count: int) -> Iterator[Ints]:
    """Among the first `item_count` items, move `item` to the construct that it correlates with most, or a new one."""
    indices = fit.construct_indices[:item_count]
    correlations = np.abs(fit.item_correlation[item] @ fit.score_weights) / (1 + fit.score_error_variances)
    correlations[indices[item]] = -1
    for target in (correlations[: indices.max() + 1].argmax(), len(correlations)):
        yield np.unique(np.where(np.arange(item_count) == item, target, indices), return_inverse=True)[1]
