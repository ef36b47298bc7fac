"""Example data. NOTICE has its credit and licence."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from propter.graph.graph import Graph


class Dataset(NamedTuple):
    data: pd.DataFrame
    truth: Graph


def sachs() -> Dataset:
    """Eleven proteins in 853 cells, with the 17-edge consensus graph (Sachs et al. 2005, CC BY 4.0)."""
    directory = Path(__file__).parent
    data = pd.read_csv(directory / "sachs.csv")
    return Dataset(data, Graph(Graph.read(directory / "sachs_truth.csv").edges, data.columns))
