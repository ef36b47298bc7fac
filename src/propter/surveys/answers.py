"""A survey's answers as numbers, and the grouping of its items."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.data.options import DataOptions
from propter.data.schema import Kind
from propter.data.table import Table
from propter.preprocessing.pipeline import PreparedData
from propter.stats.correlation import compute_pairwise_correlation
from propter.surveys.grouping import Grouping, group_items, validate_grouping
from propter.surveys.scales import find_nonresponse_codes, is_nonresponse, rank_scale_labels

MIN_RESPONDENTS = 30


@dataclass(frozen=True)
class Survey:
    """The answers, and which of them are the items of which construct.

    Attributes:
        columns: every column. A rating in words is a number, and a non-response is missing.
        kinds: those of the columns that are variables, as identifiers and totals are not.
        weights: each respondent's sampling weight.
    """

    columns: pd.DataFrame
    kinds: Mapping[str, Kind]
    weights: Floats
    grouping: Grouping

    @classmethod
    def from_data(
        cls,
        data: PreparedData,
        constructs: Mapping[str, Sequence[str]] | None,
        mentioned_names: Collection[str],
        diagnostics: list[Diagnostic],
    ) -> Self:
        """`mentioned_names` are those in the user's knowledge, which are never grouped by their answers."""
        if (table := data.table) is None:
            raise InputError("A survey needs a row for each respondent.")
        if table.row_count < MIN_RESPONDENTS:
            raise InputError(f"The survey has {table.row_count} respondents, and needs at least {MIN_RESPONDENTS}.")
        columns, kinds = _read_answers(table.mask_ambiguous_codes(), data.reader.options, diagnostics)
        kinds = {name: kind for name, kind in kinds.items() if name in data.nodes and columns[name].nunique() > 1}
        for cluster in table.roles.clusters:
            columns[cluster.name] = np.array(cluster.labels)[cluster.codes]
        if table.roles.sample_weight is not None:
            columns[data.reader.options.sample_weight] = table.roles.sample_weight
        weights = np.ones(table.row_count) if table.roles.sample_weight is None else table.roles.sample_weight
        numbers = columns[[name for name in kinds if kinds[name] != Kind.DATE and columns[name].dtype.kind == "f"]]
        if numbers.shape[1] < 2:
            raise InputError("The survey has fewer than two columns of ratings. Write the answers as numbers.")
        if constructs is not None:
            grouping = validate_grouping(constructs, list(numbers), [name for name in columns if name not in numbers])
        else:
            correlation = compute_pairwise_correlation(numbers.to_numpy().T, weights)
            grouping = group_items(numbers, correlation, mentioned_names, data.reader.options.use_names, diagnostics)
        return cls(columns, kinds, weights, grouping)

    def take_rows(self, rows: Ints) -> Self:
        return replace(self, columns=self.columns.iloc[rows], weights=self.weights[rows])


def _read_answers(
    table: Table, options: DataOptions, diagnostics: list[Diagnostic]
) -> tuple[pd.DataFrame, dict[str, Kind]]:
    columns, kinds = table.to_frame().reset_index(drop=True), {v.name: v.kind for v in table.variables}
    nonresponses = dict[str, Sequence[object]]()
    for variable, codes in zip(table.variables, table.values, strict=True):
        name, kind, labels = variable.name, variable.kind, variable.labels
        is_missing = np.array([*map(is_nonresponse, labels)], np.bool_)
        # The labels of an ordered column are in the scale's order, and those of any other in alphabetical order.
        points = np.cumsum(~is_missing) if kind == Kind.RATING and labels else rank_scale_labels(labels)
        if points is not None and options.types.get(name) != Kind.CATEGORY:
            points = np.append(np.where(is_missing, np.nan, points), np.nan)
            columns[name], kinds[name] = points[np.nan_to_num(codes, nan=-1).astype(np.intp)], Kind.RATING
        elif is_missing.any():
            columns[name] = columns[name].mask(columns[name].isin(np.array(labels)[is_missing]))
        if is_missing.any():
            nonresponses[name] = np.array(labels)[is_missing].tolist()
    for name, values in find_nonresponse_codes(columns.select_dtypes("number")).items() if options.wild else ():
        columns[name] = columns[name].mask(columns[name].isin(values))
        nonresponses[name] = [*nonresponses.get(name, ()), *(f"{value:g}" for value in values)]
    if nonresponses:
        answers = sorted({str(answer) for answers in nonresponses.values() for answer in answers})
        diagnostics.append(Diagnostic.create("nonresponses_masked", nonresponses, answers=answers))
    for name in kinds:
        if columns[name].nunique() == 2:
            kinds[name] = Kind.BINARY
            if columns[name].dtype.kind != "f" and set(columns[name].dropna().str.lower()) == {"no", "yes"}:
                columns[name] = columns[name].str.lower().map({"no": 0.0, "yes": 1.0})
    return columns, kinds
