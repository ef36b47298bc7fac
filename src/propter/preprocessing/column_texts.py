"""The text that says what each column means: its name, its description and its category labels."""

from collections.abc import Collection, Mapping

from propter.core.diagnostics import Diagnostic
from propter.core.errors import create_unknown_name_error
from propter.data.table import Table
from propter.names.order import ColumnText


def collect_column_texts(table: Table, descriptions: Mapping[str, str]) -> dict[str, ColumnText]:
    texts = {v.name: ColumnText(v.name, descriptions.get(v.name, ""), v.labels) for v in table.variables}
    # A name such as "time" or "week" would otherwise suggest a clock, which nothing causes.
    return texts | {pair.duration: ColumnText("time to event") for pair in table.roles.censored_times}


def check_described_columns(descriptions: Collection[str], names: list[str], diagnostics: list[Diagnostic]) -> None:
    """Report the described columns that are not in `names`. A dictionary may cover more than one table."""
    unknown_names = sorted(set(descriptions).difference(names))
    if unknown_names and len(unknown_names) == len(descriptions):
        raise create_unknown_name_error("column in descriptions=,", unknown_names[0], names)
    if unknown_names:
        diagnostics.append(Diagnostic.create("described_columns_absent", unknown_names))
