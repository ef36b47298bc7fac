"""What the columns' names and descriptions add to the directions of edges, and what wrong names cost."""

import json

import numpy as np
import pandas as pd

import propter
from benchmarks.orientation import count_directions, read_tiered_tables
from benchmarks.page import Rows, mark_if_missed
from benchmarks.public import score_pairs
from benchmarks.tables import REGIMES, get_public_directory, simulate_tables, standardize_and_shuffle
from propter.research.names.corpus import Corpus

_PERMUTED_REGIMES = ("linear Gaussian", "linear non-Gaussian", "additive", "hidden causes, measurement noise")


def score_evidence() -> Rows:
    labels = json.loads((get_public_directory("tables") / "labels.json").read_text("utf-8"))
    yield "evidence", "correct", "reversed", "fraction", "confident, correct", "confident, reversed", "fraction"
    for evidence in ("values alone", "headers", "headers and descriptions"):
        records = [
            count_directions(
                table,
                use_names=evidence != "values alone",
                descriptions=labels[table.name].get("descriptions", {}) if "descriptions" in evidence else {},
            )
            for table in read_tiered_tables()
        ]
        totals, row = pd.DataFrame(records).sum(), [evidence]
        for prefix, target in (("", 0.1), ("confident ", 0.04)):
            correct_count, reversed_count = totals[f"{prefix}correct"], totals[f"{prefix}reversed"]
            fraction = reversed_count / (correct_count + reversed_count)
            row += correct_count, reversed_count, mark_if_missed(fraction, fraction <= target or "values" in evidence)
        yield row


def score_named_pairs() -> Rows:
    directory = get_public_directory("sets") / "tuebingen"
    yield "evidence", "likelier direction is correct", "drawn direction is correct"
    for evidence, use_names in {"values alone": False, "names": True}.items():
        scores = score_pairs(directory, with_names=use_names)
        yield evidence, mark_if_missed(scores["likelier"], scores["likelier"] >= 0.85 or not use_names), scores["drawn"]


def score_permuted_names(seeds: int = 4) -> Rows:
    """Name the columns of a simulation at random from the corpus, of whose names the model is the most confident."""
    names, rng = sorted({name for field in Corpus.read().stages.values() for name in field}), np.random.default_rng(0)
    yield "regime", "errors an edge, meaningless names", "random names", "rise"
    for regime in _PERMUTED_REGIMES:
        errors = []
        for data, truth in simulate_tables(REGIMES[regime], seeds):
            descriptions = dict(zip(data, rng.choice(names, data.shape[1], replace=False).tolist(), strict=True))
            table = standardize_and_shuffle(data)
            results = (propter.discover(table, descriptions=each, progress=False) for each in ({}, descriptions))
            errors.append([propter.evaluate(result, truth).shd / len(truth.edges) for result in results])
        before, after = np.mean(errors, axis=0)
        yield regime, before, after, mark_if_missed(round(after - before, 3), after - before <= 0.03)


TABLES = {"evidence": score_evidence, "pairs": score_named_pairs, "permuted": score_permuted_names}
