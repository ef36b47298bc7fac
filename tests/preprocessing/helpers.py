import pandas as pd

from propter.data.options import DataOptions
from propter.preprocessing.pipeline import PreparedData, prepare_data


def prepare_frame(columns, **options) -> PreparedData:
    """Preprocess anything that `pd.DataFrame` accepts."""
    return prepare_data(pd.DataFrame(columns), DataOptions(**options))


def get_diagnostic_codes(diagnostics) -> list[str]:
    return [diagnostic.code for diagnostic in diagnostics]
