"""The view as a data frame, for user-supplied scores and tests."""

import pandas as pd

from propter.preprocessing.view import SearchView


def to_frame(table: SearchView) -> pd.DataFrame:
    """Return the standardised values, with any group effects removed."""
    return pd.DataFrame(table.remove_fixed_effects(table.values).T, columns=table.names)
