"""Merging of levels that differ only in case. F tests on the other columns tell m and M from genotypes Aa and aa."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
lazy from scipy.special import fdtrc

from propter.core.arrays import Floats, Ints
from propter.preprocessing.significance import ALPHA
from propter.stats.row_order import compute_canonical_row_order

_MIN_VARIANT_ROWS = 5  # A rarer variant is left out of the tests.
_MAX_ROWS = 100_000
_MIN_LEVEL_FRACTION = 0.05


def merge_case_variants(values: Floats, labels: dict[str, tuple[str, ...]], names: list[str]) -> None:
    """Merge case variants in place, in each column whose case is independent of all the other columns.

    Merging then loses no association. `values` has a row for each of `names`, and `labels` has the level labels of the
    text columns. A merged level takes the label of its most frequent variant.
    """
    for j, name in enumerate(names):
        variants = labels.get(name, ())
        if not 1 < len({text.casefold() for text in variants}) < len(variants):
            continue
        folded_labels, level_by_variant = np.unique([text.casefold() for text in variants], return_inverse=True)
        rows = compute_canonical_row_order(values)
        rows = rows[~np.isnan(values[j, rows])]
        codes = values[j, rows].astype(np.intp)
        counts = np.bincount(codes, minlength=len(variants))
        sample = np.flatnonzero(counts[codes] >= _MIN_VARIANT_ROWS)[:: len(rows) // _MAX_ROWS + 1]
        p_values = [
            _compute_p_value(feature, codes[sample], level_by_variant)
            for k in range(len(names))
            if k != j
            for feature in _iterate_features(values[k, rows[sample]], names[k] in labels)
        ]
        if p_values and min(p_values) * len(p_values) > ALPHA:
            values[j, rows] = level_by_variant[codes]
            modal_labels = {level_by_variant[code]: variants[code] for code in np.argsort(counts, kind="stable")}
            labels[name] = tuple(modal_labels[level] for level in range(len(folded_labels)))


def _iterate_features(column: Floats, is_text: bool) -> Iterator[Floats]:
    """Yield outlier-robust features: indicators of frequent levels, or centred ranks and their magnitude."""
    if is_text:
        levels, counts = np.unique(column, return_counts=True)
        yield from ((column == level) * 1.0 for level in levels[counts >= _MIN_LEVEL_FRACTION * len(column)])
    else:
        ranks = pd.Series(column).rank().to_numpy()
        centred = np.nan_to_num(ranks - (np.count_nonzero(ranks == ranks) + 1) / 2)
        yield from (centred, np.abs(centred))


def _compute_p_value(feature: Floats, codes: Ints, level_by_variant: Ints) -> float:
    """Return the p-value of the F test that `feature` has the same mean in all the variants of each level."""

    def fit_group_means(groups: Ints) -> tuple[float, int]:
        """Return the residual sum of squares and the number of groups."""
        sizes = np.bincount(groups)
        means = np.bincount(groups, feature) / np.maximum(sizes, 1)
        return np.square(feature - means[groups]).sum(), int(np.count_nonzero(sizes))

    merged_rss, level_count = fit_group_means(level_by_variant[codes])
    separate_rss, variant_count = fit_group_means(codes)
    if variant_count == level_count or merged_rss <= separate_rss * (1 + 1e-9):
        return 1
    numerator_df, denominator_df = variant_count - level_count, len(codes) - variant_count
    statistic = (merged_rss - separate_rss) / numerator_df / max(separate_rss / denominator_df, 1e-100)
    return fdtrc(numerator_df, denominator_df, statistic)
