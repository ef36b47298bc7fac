"""What differs when Enes is trained for time series: the tables' features and labels, and the hyperparameters."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from propter.core.run import Run
from propter.data.options import DataOptions
from propter.data.time_index import TimeIndex
from propter.discovery.stationary import build_temporal_knowledge
from propter.graph.constraints import Constraints
from propter.graph.knowledge import Knowledge
from propter.methods.enes.features import FeatureNames
from propter.methods.enes.model import TrainedNetwork
from propter.methods.enes.network import Architecture, Features
from propter.methods.enes.searches import SearchSettings
from propter.methods.temporal.dbn import compute_posterior
from propter.methods.temporal.pretrained.features import compute_series_features
from propter.methods.temporal.pretrained.method import SAMPLING_BUDGET
from propter.preprocessing.outliers import limit_outliers
from propter.preprocessing.pipeline import prepare_data
from propter.preprocessing.series.lag_embedding import build_lagged_view
from propter.research.training.batches import LabelledTable
from propter.research.training.examples import FeatureSpec, Simulator
from propter.research.training.pipeline import collect_training_tables, train_model
from propter.simulation.dynamics import SYSTEM_WEIGHTS, draw_series_example
from propter.simulation.training.example import Example, label_example
lazy from propter.research.training.fitting import Schedule  # Imports JAX.

ARCHITECTURE = Architecture(members=3, width=48, hidden=80, triplet_width=16, rounds=2, experts=("linear",))
# A summary graph may have cycles, and an edge need not have a same-step correlation.
SCHEDULE_OPTIONS: Mapping[str, Any] = frozendict(epochs=7, acyclicity=0.0, pearson=0.0, cosine=0.0, triplet_loss=0.1)
SIMULATOR_WEIGHTS: dict[Simulator, float] = {
    partial(draw_series_example, system): weight for system, weight in SYSTEM_WEIGHTS.items()
}
# The posterior of `dbn`, with the preprocessing that it needs, costs five times the other features together.
_POSTERIOR_PROBABILITY = 0.3


def train_series_network(directory: Path, table_count: int, schedule: Schedule, run: Run) -> TrainedNetwork:
    """Train from scratch on all the features that this release has, resuming from `directory`."""
    example = draw_series_example(next(iter(SYSTEM_WEIGHTS)), np.random.default_rng(0))
    inputs = FeatureSpec(SearchSettings(), _compute_features(example, None, has_posterior=False)[1])
    tables = collect_training_tables(directory, SIMULATOR_WEIGHTS, table_count, inputs, run, build_series_table)
    return train_model(directory, tables, inputs, None, schedule, run, ARCHITECTURE)


def build_series_table(example: Example, inputs: FeatureSpec, rng: np.random.Generator) -> LabelledTable:
    """Label the candidate edges with the summary graph. A pair with feedback takes the place of a confounded one."""
    features, _, names = _compute_features(example, inputs.names, rng.random() < _POSTERIOR_PROBABILITY)
    adjacency = label_example(example.data, example.adjacency, example.data.columns.get_indexer(names)).adjacency
    is_edge = adjacency[*features.endpoints.T]
    is_feedback = is_edge & is_edge[features.reverse]
    labels = is_edge - is_feedback / 2, is_feedback, [False], [adjacency.sum()]
    return LabelledTable(features, *(np.array(part, np.float32) for part in labels))


def _compute_features(
    example: Example, names: FeatureNames | None, has_posterior: bool
) -> tuple[Features, FeatureNames, list[str]]:
    """Return the features, their names, and the names of the variables."""
    options = DataOptions(lags="auto", group=[example.group] if example.group else ())
    data, posterior = prepare_data(example.data, options, for_search=has_posterior), None
    view = data.view
    if has_posterior:
        constraints = Constraints(Knowledge(), view.names, build_temporal_knowledge(view))
        posterior = compute_posterior(view, constraints, SAMPLING_BUDGET, Run())
    else:
        assert data.table is not None
        time_index = TimeIndex.from_roles(data.table.roles, view.row_count, None)
        view = build_lagged_view(limit_outliers(view, True, []), time_index, [], ())
    variables = [name for name in view.names if name in example.data]
    return *compute_series_features(view, posterior, Run(), names), variables
