"""Ahead-of-time compilation, by running each method on small tables of every kind."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory

import numpy as np

from propter.api.discovery import discover
from propter.core.errors import InputError
from propter.graph.knowledge import Knowledge
from propter.methods import METHODS, load_method_class
from propter.scores.score import MAX_UNSCREENED_COLUMNS
from propter.simulation import simulate

_COLUMN_COUNT = MAX_UNSCREENED_COLUMNS + 4  # Wide enough for the kernels that only wide tables use.
_SMALL_COLUMN_COUNT = 5
_JAX_METHODS = ("notears-mlp",)  # JAX compiles for each shape of table, so these cannot be precompiled.


def warm_up(names: Sequence[str]) -> Iterator[str]:
    """Compile the named methods, by default all, and yield each name once its kernels are cached."""
    continuous = simulate(_COLUMN_COUNT, 300, degree=1, noise="exponential").data
    categorical = simulate(_COLUMN_COUNT, 300, degree=1, mechanism="discrete", standardize=False).data.astype(
        "category"
    )
    incomplete = continuous.assign(category=categorical.x1).mask(np.eye(300, _COLUMN_COUNT + 1, dtype=np.bool_))
    for name in names or [name for name in METHODS if name not in _JAX_METHODS]:
        column_count = (
            incomplete.shape[1] if incomplete.shape[1] <= load_method_class(name).max_columns else _SMALL_COLUMN_COUNT
        )
        for table in (table.iloc[:, -column_count:] for table in (continuous, categorical, incomplete)):
            knowledge = Knowledge(tiers=[[column] for column in table.columns[:2]])
            with suppress(InputError), TemporaryDirectory() as output_directory:
                discover(table, name, knowledge=knowledge, progress=False).save(output_directory)
        yield name
