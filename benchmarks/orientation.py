"""The directions of the default's edges on everyday tables, whose columns have model-labelled tiers."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

import propter
from benchmarks.page import Rows
from benchmarks.public import MIN_CONFIDENT_PROBABILITY
from benchmarks.tables import get_public_directory, shuffle_columns


class TieredTable(NamedTuple):
    """A table, and the pairs (a, b) of its columns in which a is in an earlier tier than b."""

    name: str
    data: pd.DataFrame
    order: set[tuple[str, str]]


def read_tiered_tables(seed: int = 0, hide_names: bool = False) -> Iterator[TieredTable]:
    """Yield each labelled table with shuffled columns. `hide_names` renames them v0, v1 and so on."""
    directory = get_public_directory("tables")
    for name, labels in json.loads((directory / "labels.json").read_text("utf-8")).items():
        data = shuffle_columns(pd.read_csv(directory / f"{name}.csv.gz"), seed)
        names = {column: f"v{index}" if hide_names else column for index, column in enumerate(data.columns)}
        tiers = {names[column]: index for index, tier in enumerate(labels["tiers"]) for column in tier}
        order = {(a, b) for a in tiers for b in tiers if tiers[a] < tiers[b]}
        yield TieredTable(name, data.rename(columns=names), order)


def count_directions(table: TieredTable, **options: Any) -> dict[str, int]:
    """Count the directed edges between columns of known order, and the confident ones among them."""
    edges = propter.discover(table.data, n_jobs=1, progress=False, **options).edges.query("kind == 'directed'")
    counts = {}
    for prefix, subset in {"": edges, "confident ": edges[edges.probability > MIN_CONFIDENT_PROBABILITY]}.items():
        pairs = list(zip(subset.source, subset.target, strict=True))
        counts[f"{prefix}correct"] = sum(pair in table.order for pair in pairs)
        counts[f"{prefix}reversed"] = sum(pair[::-1] in table.order for pair in pairs)
    return counts


def score_tiered_tables(seeds: int = 1) -> Rows:
    yield "column names", "correct", "reversed", "fraction", "confident, correct", "confident, reversed", "fraction"
    for label, hide_names in {"as published": False, "v0, v1, ...": True}.items():
        counts = [
            count_directions(table, seed=seed)
            for seed in range(seeds)
            for table in read_tiered_tables(seed, hide_names)
        ]
        means = pd.DataFrame(counts).sum() / seeds
        row: list[Any] = [label]
        for prefix in ("", "confident "):
            correct_count, reversed_count = means[f"{prefix}correct"], means[f"{prefix}reversed"]
            row += round(correct_count), round(reversed_count), reversed_count / (correct_count + reversed_count)
        yield row


TABLES = {"tiers": score_tiered_tables}
