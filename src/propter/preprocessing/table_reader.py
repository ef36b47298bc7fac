"""Reading new rows with the schema that was inferred from a fitted table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.errors import InputError, create_unknown_name_error
from propter.core.formatting import format_names
from propter.data.declared_missing import mask_declared_codes
from propter.data.options import DataOptions
from propter.data.parsing import parse_quantities
from propter.data.roles import read_roles
from propter.data.schema import Kind
from propter.data.table import Table, Variable
from propter.io.categories import encode_categories
from propter.io.columns import describe_row
from propter.io.covariance import Covariance
from propter.io.sources import load_data
from propter.preprocessing.one_hot import OneHotGroup
from propter.preprocessing.sentinel_values import Sentinels, mask_sentinels
from propter.preprocessing.series.long_format import pivot_long_format


@dataclass(frozen=True)
class TableReader:
    """The decisions about a fitted table's columns. `decimal` is its decimal mark, which few rows may not determine."""

    options: DataOptions
    variables: tuple[Variable, ...]
    decimal: str | None = None
    sentinels: Sentinels = field(default_factory=dict)
    one_hot_groups: tuple[OneHotGroup, ...] = ()

    def read_rows(self, data: Any, allow_new_levels: bool = False) -> Table:
        """Read `data` with the fitted variables, levels and sentinels. An absent column is missing in every row.

        An unknown level raises an `InputError`, unless `allow_new_levels` appends it to the fitted levels.
        """
        frame = load_data(data, self.options, [], index_names=self.options.role_columns)
        if isinstance(frame, Covariance):
            raise InputError("This needs rows, not only their covariance matrix.")
        frame = pivot_long_format(frame, self.options, [])
        variables, names = list(self.variables), [variable.name for variable in self.variables]
        if (present_names := frame.columns.intersection(names)).empty:
            raise InputError(f"The rows have none of the table's columns, which are {format_names(names)}.")
        decimal = frame.attrs.get("decimal") or self.decimal
        cells = mask_declared_codes(frame[present_names], self.options.missing, decimal)
        values = np.full((len(names), len(frame)), np.nan)
        for j, (name, kind, labels) in enumerate((v.name, v.kind, v.labels) for v in self.variables):
            if name in cells and labels:
                values[j], labels = _encode_labels(cells[name], labels, allow_new_levels)
                variables[j] = Variable(name, kind, labels)
            elif name in cells:
                values[j] = parse_quantities(cells[name], kind == Kind.DATE, decimal, self.options.day_first)
        values[np.isinf(values)] = np.nan
        mask_sentinels(values, names, self.sentinels)
        for group in self.one_hot_groups:
            if group.name not in cells:
                values[names.index(group.name)] = group.decode_indicators(values[[*map(names.index, group.members)]])
        return Table(tuple(variables), values, frame.index, read_roles(frame, names, self.options, []))


def _encode_labels(
    column: pd.Series, labels: tuple[str, ...], allow_new_levels: bool
) -> tuple[Floats, tuple[str, ...]]:
    """Return each cell's level index, and `labels` with any new ones. An exact match precedes a caseless one."""
    codes, texts = encode_categories(column)
    indices = {label.casefold(): index for index, label in enumerate(labels)}
    indices |= {label: index for index, label in enumerate(labels)}
    new_labels = [text for text in texts if text not in indices and text.casefold() not in indices]
    if new_labels and not allow_new_levels:
        location = describe_row(column, int(np.argmax(codes == texts.index(new_labels[0]))))
        raise InputError(
            f"In {location}: {create_unknown_name_error(f'level of {column.name!r},', new_labels[0], labels)}"
        )
    indices |= {label: index for index, label in enumerate(new_labels, len(labels))}
    level_indices = [indices.get(text, indices.get(text.casefold())) for text in texts]
    return np.array([*level_indices, np.nan])[np.nan_to_num(codes, nan=-1).astype(np.intp)], (*labels, *new_labels)
