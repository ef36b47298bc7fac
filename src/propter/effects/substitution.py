"""Substitution of an excluded copy, such as a logarithm or other units, for the node that it determines."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from propter.core.arrays import Floats
from propter.data.table import Table
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.graph.graph import Graph
from propter.preprocessing.derived_columns import DerivedColumn


def substitute_copies(result: Discovery, estimand: Estimand) -> Discovery:
    """Return `result` with the treatment and the outcome each in the node of its original, if it is a copy.

    Setting a copy sets its original too, and the original of the outcome is no covariate.
    """
    result = _substitute_copy(result, estimand.treatment, estimand.outcome)
    return _substitute_copy(result, estimand.outcome, estimand.treatment)


def find_original(derived_columns: Iterable[DerivedColumn], name: str) -> str:
    """Return the column of which `name` is a copy, or else `name`."""
    return next((d.parts[0] for d in derived_columns if d.column == name and d.is_invertible), name)


def convert_values(table: Table, source: int, target: int, values: Floats) -> Floats:
    """Convert `values` of the column `source` to its copy or original `target`, by interpolating the table's rows.

    Beyond their range, the slope is that of the outermost 5% of the distinct values.
    """
    pairs = table.values[[source, target]]
    x, y = np.unique(pairs[:, ~np.isnan(pairs).any(axis=0)], axis=1)
    x, first_rows = np.unique(x, return_index=True)
    y, k = y[first_rows], max(len(x) // 20, 1)
    below = np.minimum(values - x[0], 0) * (y[k] - y[0]) / (x[k] - x[0])
    above = np.maximum(values - x[-1], 0) * (y[-1] - y[-1 - k]) / (x[-1] - x[-1 - k])
    return np.interp(values, x, y) + below + above


def _substitute_copy(result: Discovery, name: str, other_name: str) -> Discovery:
    data = result.source.data
    copy = next((d for d in data.derived_columns if d.column == name and d.is_invertible), None)
    if copy is None or data.design.lags or result.models is not None:
        return result
    (original,) = copy.parts
    if name in result.graph.nodes or original not in result.graph.nodes or original == other_name:
        return result

    def rename(node: str) -> str:
        return name if node == original else node

    view = replace(data.view, columns=tuple(replace(column, name=rename(column.name)) for column in data.view.columns))
    derived_columns = (DerivedColumn(original, "function", (name,)), *(d for d in data.derived_columns if d != copy))
    probabilities = result.probabilities
    return replace(
        result,
        graph=Graph(
            [(rename(a), rename(b), kind) for a, b, kind in result.graph.edges], map(rename, result.graph.nodes)
        ),
        knowledge=result.knowledge.merge_column(original, name),
        implied=result.implied.merge_column(original, name),
        probabilities=None if probabilities is None else probabilities.rename(index=rename, columns=rename),
        source=replace(result.source, _data=replace(data, view=view, derived_columns=derived_columns)),
    )
