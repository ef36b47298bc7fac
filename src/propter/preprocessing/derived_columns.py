"""Columns that are deterministic functions of others. They violate faithfulness, and hide the edges of their parts."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from propter.core.arrays import Floats
from propter.data.exclusions import ExcludedColumns
from propter.names.model import NameKind, predict_kinds
from propter.preprocessing.duplicate_columns import find_duplicate_columns, fit_affine_relation
from propter.preprocessing.exact_relations import has_enough_rows
from propter.preprocessing.formulas import Formula, Prior, find_products, find_sums, unstandardise_sum
from propter.preprocessing.thresholds import find_binnings
from propter.preprocessing.view import SearchView

type Form = Literal["sum", "product", "function", "indicator", "threshold"]


@dataclass(frozen=True)
class DerivedColumn:
    """A column as a function of the columns `parts`, in the units of the `Table`. A part may itself be derived.

    Attributes:
        form: a "sum" is `constant` plus the weighted parts, and a "product" is `constant` times the parts to the powers
            `weights`. An "indicator" is 1 where its one part is at the level `constant`. A "function" is a recoding
            or a monotone transform of its one part, with no closed form. A "threshold" is its one part cut at the
            points `weights`, and has the value `levels[k]` in the k-th bin.
    """

    column: str
    form: Form
    parts: tuple[str, ...]
    weights: tuple[float, ...] = ()
    constant: float = 0.0
    levels: tuple[float, ...] = ()

    @property
    def is_invertible(self) -> bool:
        """Whether the column determines its one part, so that setting either of them sets the other."""
        return len(self.parts) == 1 and self.form in ("sum", "function")

    def compute_values(self, parts: Floats) -> Floats:
        """Return the column's values, given one row of values for each part. For a "function" they are all NaN."""
        weights = np.array(self.weights)
        if self.form == "sum":
            return self.constant + weights @ parts
        if self.form == "product":
            return self.constant * np.prod(parts ** weights[:, None], axis=0)
        if self.form == "threshold":
            return np.where(np.isnan(parts[0]), np.nan, np.take(self.levels, np.searchsorted(weights, parts[0])))
        return np.where(np.isnan(parts[0]) | (self.form == "function"), np.nan, parts[0] == self.constant)


def drop_derived_columns(
    view: SearchView,
    column_order: Sequence[str],
    required: Collection[str],
    mentioned: Collection[str],
    use_names: bool,
    excluded: ExcludedColumns,
) -> tuple[SearchView, list[DerivedColumn]]:
    """Return `view` without its duplicates, thresholds, sums and products, and a description of each.

    A `required` column stays in the view, and is still described unless it is a duplicate. Where the values and names
    do not show which column was computed, it is one that is not `mentioned`, and then the last in `column_order`.
    """
    if not has_enough_rows(view.row_count, view.column_count):
        return view, []
    preference = sorted(column_order, key=lambda name: name not in mentioned)
    originals, duplicates = find_duplicate_columns(view, required, mentioned), []
    for j, original in originals.items():
        excluded.add_column(view.names[j], "duplicate_column_excluded", original=view.names[original])
        if relation := fit_affine_relation(view, j, original):
            duplicates.append(_convert_formula(view, "sum", unstandardise_sum(view, j, [original], *relation)))
        else:
            duplicates.append(DerivedColumn(view.names[j], "function", (view.names[original],)))
    view = view.drop_columns(originals)

    def get_prior(name: str) -> Prior:
        return Prior(_rank_name(name) if use_names else 0, -preference.index(name))

    derived_columns = _find_thresholds(view, required)
    searches: dict[Form, Callable[..., Iterator[Formula]]] = {"sum": find_sums, "product": find_products}
    for form, find_formulas in searches.items():
        remaining = _drop_named_columns(view, derived_columns)
        formulas = find_formulas(remaining, get_prior)
        derived_columns += [_convert_formula(remaining, form, formula) for formula in formulas]
    dropped = [derived for derived in derived_columns if derived.column not in required]
    for derived in dropped:
        excluded.add_column(derived.column, _get_exclusion_code(derived), parts=tuple(sorted(derived.parts)))
    return _drop_named_columns(view, dropped), duplicates + derived_columns


def _rank_name(name: str) -> int:
    """Return a rank that is least for the likeliest to be computed: `profit`, then `total_revenue`, then `cost`."""
    kinds = predict_kinds(name)
    return -2 if NameKind.DIFFERENCE in kinds else -(NameKind.TOTAL in kinds)


def _find_thresholds(view: SearchView, required: Collection[str]) -> list[DerivedColumn]:
    thresholds = [
        DerivedColumn(view.names[j], "threshold", (view.names[source],), tuple(cut_points), levels=tuple(levels))
        for j, source, cut_points, levels in find_binnings(view, required)
    ]
    return thresholds if view.column_count - len(thresholds) > 1 else []  # A graph needs two columns.


def _drop_named_columns(view: SearchView, derived_columns: list[DerivedColumn]) -> SearchView:
    return view.drop_columns([view.names.index(derived.column) for derived in derived_columns])


def _convert_formula(view: SearchView, form: Form, formula: Formula) -> DerivedColumn:
    parts = tuple(view.names[j] for j in formula.parts)
    return DerivedColumn(view.names[formula.column], form, parts, tuple(formula.weights.tolist()), formula.constant)


def _get_exclusion_code(derived: DerivedColumn) -> str:
    if derived.form == "threshold":
        return "threshold_column_excluded"
    has_negative_weight = min(derived.weights) < 0
    if derived.form == "sum":
        return "linear_function_column_excluded" if has_negative_weight else "total_column_excluded"
    return "ratio_column_excluded" if has_negative_weight else "product_column_excluded"
