"""`propter.train`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from propter.api.supervision import run_supervised
from propter.core.errors import InputError
from propter.core.extras import require_extra
from propter.core.files import FilePath
from propter.core.options import check_integer
from propter.core.outputs import OutputDirectory
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.graph.graph import Graph, load_graph
from propter.io.reading import read_table
from propter.methods.enes.model import PAPER_WEIGHTS, TrainedNetwork, load_pretrained_network
from propter.methods.enes.network import Architecture
from propter.research.training import series as series_training
from propter.research.training.examples import FeatureSpec, Simulator, get_default_feature_spec
from propter.research.training.pipeline import (
    PAPER_ARCHITECTURE,
    PAPER_EPOCHS,
    PAPER_GENERATOR_WEIGHTS,
    PAPER_TABLE_COUNT,
    UserSimulator,
    adapt_user_simulator,
    collect_training_tables,
    subsample_labelled_table,
    train_model,
)
from propter.simulation.training import GENERATOR_WEIGHTS, draw_example
lazy from propter.research.training.fitting import Schedule  # Imports JAX.

_TRAINING_TABLE_COUNT, _FINE_TUNING_TABLE_COUNT = 25_000, 500
_SERIES_TABLE_COUNT = 6000
_WEIGHTS_FILE = "weights.npz"


def train(
    out: FilePath,
    *,
    series: bool = False,
    simulator: UserSimulator | None = None,
    labelled: Sequence[tuple[pd.DataFrame | FilePath, Graph | FilePath]] = (),
    paper: bool = False,
    start: FilePath | None = None,
    tables: int | None = None,
    epochs: int | None = None,
    force: bool = False,
    seed: int = 0,
    n_jobs: int = -1,
    progress: bool = True,
) -> Path:
    """Train Enes, and return the path of the weights. With the defaults this makes the shipped ones.

    Args:
        out: the output directory for features, checkpoints and weights.npz. An interrupted run resumes from it.
        series: train the network for time series, `enes-series`, whose default is 6,000 tables for 7 epochs.
        simulator: fine-tune on a function that, given a NumPy generator, returns a frame and its true `Graph`.
        labelled: fine-tune on tables with their true graphs.
        paper: train the paper's form, which reads similarities alone: by default on 3,000 tables, for 12 epochs.
        start: the initial weights. Fine-tuning defaults to the shipped ones.
        tables: the number of training tables: by default 25,000, or 500 when fine-tuning.
        epochs: passes over those tables: by default 6.
        force: replace a weights.npz that propter did not write there. An input, such as `start`, is never replaced.
        seed: the seed of every random number generator.
        n_jobs: the number of processes that simulate tables; -1 is one for each core.
        progress: show a progress bar on a terminal.

    Returns:
        The path of weights.npz, for the `weights=` option of Enes.

    Example:
        >>> weights = propter.train("mine", labelled=[("data.csv", "truth.csv")])  # doctest: +SKIP
        >>> propter.discover("other.csv", "enes", weights=weights)  # doctest: +SKIP
    """
    require_extra("neural", "Training")
    if simulator and labelled:
        raise InputError("Give simulator= or labelled=, not both at once.")
    if series and (simulator or labelled or start or paper):
        raise InputError("series=True trains from scratch, so it takes no simulator=, labelled=, start= or paper=.")
    examples = [(_load_frame(data), load_graph(truth)) for data, truth in labelled]
    user_simulator = partial(subsample_labelled_table, examples) if examples else simulator
    if paper and start:
        raise InputError("Give paper=True or start=, not both: the initial weights determine the form.")
    if paper and user_simulator:
        start = PAPER_WEIGHTS
    elif paper:
        tables, epochs = PAPER_TABLE_COUNT if tables is None else tables, PAPER_EPOCHS if epochs is None else epochs
    initial = TrainedNetwork.load(start) if start else load_pretrained_network() if user_simulator else None
    schedule = Schedule(learning_rate=3e-4) if user_simulator else Schedule()
    schedule = replace(schedule, **series_training.SCHEDULE_OPTIONS) if series else schedule
    if epochs is not None:
        schedule = replace(schedule, epochs=check_integer("epochs", epochs, minimum=1))
    default_count = (
        _SERIES_TABLE_COUNT if series else _FINE_TUNING_TABLE_COUNT if user_simulator else _TRAINING_TABLE_COUNT
    )
    table_count = check_integer("tables", default_count if tables is None else tables, minimum=1)
    destination = OutputDirectory(out, force, (start, *(file for pair in labelled for file in pair)))
    output_directory = destination.check_writable([_WEIGHTS_FILE])
    generator_weights = PAPER_GENERATOR_WEIGHTS if paper else GENERATOR_WEIGHTS
    simulator_weights: dict[Simulator, float] = {
        partial(draw_example, generator): weight for generator, weight in generator_weights.items()
    }

    def run_training(run: Run) -> TrainedNetwork:
        if series:
            return series_training.train_series_network(output_directory, table_count, schedule, run)
        inputs = FeatureSpec(initial.settings, initial.feature_names) if initial else get_default_feature_spec(paper)
        training_data = collect_training_tables(
            output_directory,
            {partial(adapt_user_simulator, user_simulator): 1} if user_simulator else simulator_weights,
            table_count,
            inputs,
            run,
        )
        architecture = PAPER_ARCHITECTURE if paper else Architecture()
        return train_model(output_directory, training_data, inputs, initial, schedule, run, architecture)

    network = run_supervised(run_training, seed, n_jobs, None, progress)
    return destination.write({_WEIGHTS_FILE: network.to_bytes()}) / _WEIGHTS_FILE


def _load_frame(data: pd.DataFrame | FilePath) -> pd.DataFrame:
    return data if isinstance(data, pd.DataFrame) else read_table(data, DataOptions(), [])
