"""Training Enes: simulate tables, gather their features, and fit the network."""

import hashlib
import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.errors import InputError, create_unknown_name_error
from propter.core.executors import iter_results
from propter.core.outputs import write_files
from propter.core.run import Run
from propter.graph.graph import Graph
from propter.methods.enes.model import TrainedNetwork
from propter.methods.enes.network import Architecture
from propter.research.training.batches import LabelledTable
from propter.research.training.examples import (
    SHARD_TABLE_COUNT,
    FeatureSpec,
    Simulator,
    TableBuilder,
    build_training_table,
    read_arrays,
    read_shard,
    write_shard,
)
from propter.simulation.training import DataGenerator
from propter.simulation.training.example import Example
from propter.simulation.training.independent_rows import simulate_equations
lazy from propter.research.training.fitting import Schedule, fit_network, initialize_weights

UserSimulator = Callable[[np.random.Generator], Iterable[Any]]

# The recipe of the paper's form: random SEMs and some kinetics, and a small network with no outputs for confounders.
PAPER_GENERATOR_WEIGHTS: dict[DataGenerator, float] = {simulate_equations: 1.0}
PAPER_TABLE_COUNT, PAPER_EPOCHS = 3000, 12
PAPER_ARCHITECTURE = Architecture(members=1, width=32, hidden=48, triplet_width=24, rounds=2, hidden_causes=False)


def collect_training_tables(
    directory: Path,
    fractions: Mapping[Simulator, float],
    table_count: int,
    inputs: FeatureSpec,
    run: Run,
    build_table: TableBuilder = build_training_table,
) -> list[LabelledTable]:
    """Return `table_count` tables, from each simulator by its fraction. Existing shards are reused."""
    shards = [
        shard
        for simulator, fraction in fractions.items()
        for shard in _list_shards(directory, simulator, max(round(table_count * fraction), 1), inputs, run.seed)
    ]
    missing = [shard for shard in shards if not shard.path.exists()]
    run.report_progress("Simulating tables", 0, len(missing))
    for completed_count, _ in enumerate(
        iter_results(partial(_write_shard, build_table), missing, run, isolated=True), 1
    ):
        run.report_progress("Simulating tables", completed_count, len(missing))
    return [table for shard in shards for table in read_shard(shard.path)]


class _Shard(NamedTuple):
    path: Path
    simulator: Simulator
    inputs: FeatureSpec
    seed: Sequence[int]
    table_count: int


def _list_shards(
    directory: Path, simulator: Simulator, table_count: int, inputs: FeatureSpec, seed: int
) -> Iterator[_Shard]:
    # A few sample tables identify the simulator, so that another simulator or seed never reuses these shards.
    samples = [simulator(np.random.default_rng([seed, k])).data.head(9).to_csv(float_format="%.3g") for k in range(5)]
    stream, size = int(_compute_digest(samples), 16), min(table_count, SHARD_TABLE_COUNT)
    identity = _compute_digest(samples, asdict(inputs.settings), inputs.names, size)
    for index in range(ceil(table_count / size)):
        yield _Shard(directory / f"shard-{identity}-{index:04}.npz", simulator, inputs, (seed, stream, index), size)


def _write_shard(build_table: TableBuilder, shard: _Shard) -> None:
    write_shard(*shard, build_table)


def train_model(
    directory: Path,
    tables: list[LabelledTable],
    inputs: FeatureSpec,
    start: TrainedNetwork | None,
    schedule: Schedule,
    run: Run,
    architecture: Architecture = Architecture(),  # noqa: B008 (it is frozen)
) -> TrainedNetwork:
    architecture = start.architecture if start else architecture
    weights = start.weights if start else initialize_weights(tables, architecture, run.seed)
    # A checkpoint belongs to one schedule, set of tables and starting point.
    identity = _compute_digest(
        asdict(schedule), [len(table.forward) for table in tables], run.seed, float(weights["edge.matrix"].sum())
    )
    path = directory / f"checkpoint-{identity}.npz"

    def save_checkpoint(arrays: list[Any]) -> None:
        np.savez(buffer := io.BytesIO(), *arrays)
        write_files({path: buffer.getvalue()})

    checkpoint = [*read_arrays(path).values()] if path.exists() else []
    weights = fit_network(weights, tables, architecture, schedule, run, checkpoint, save_checkpoint)
    return TrainedNetwork(weights, architecture, *inputs)


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]


def adapt_user_simulator(simulator: UserSimulator, rng: np.random.Generator) -> Example:
    """Adapt a function that returns a frame and its true graph."""
    data, truth = simulator(rng)
    data = pd.DataFrame(data).rename(columns=str)
    for name in truth.nodes:
        if name not in data.columns:
            raise create_unknown_name_error("column in a training graph,", name, data.columns)
    graph = Graph(truth.edges, data.columns)
    return Example(data, graph.adjacency(), confounded=graph.adjacency("bidirected"))


def subsample_labelled_table(
    examples: Sequence[tuple[pd.DataFrame, Graph]], rng: np.random.Generator
) -> tuple[pd.DataFrame, Graph]:
    """Return a random subsample of the rows of a random example."""
    if not examples:
        raise InputError("Fine-tuning needs at least one table with its true graph.")
    data, truth = examples[int(rng.integers(len(examples)))]
    return data.iloc[np.sort(rng.permutation(len(data))[: round(len(data) * rng.uniform(0.4, 1))])], truth
