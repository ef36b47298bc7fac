"""Checks that a view meets the requirements of a method, score or test, which `caller` names in the error."""

from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.preprocessing.view import SearchView


def require_numeric_columns(table: SearchView, caller: str) -> None:
    if table.category_names:
        raise InputError(
            f"{caller} needs numbers, but {format_names(sorted(table.category_names))} hold"
            f"{'s' * (len(table.category_names) == 1)} categories. Ignore such columns, retype them with types=, "
            "or use 'auto', 'boss', 'fges', 'pc', 'cpc', 'sgs', 'fci' or 'ccd' with its default score or test."
        )


def require_numeric_rows(table: SearchView, caller: str) -> None:
    """Raise `InputError` if `table` has a categorical column, or is only a covariance matrix."""
    require_numeric_columns(table, caller)
    table.require_rows(caller)
