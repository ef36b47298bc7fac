"""The tables of the accuracy benchmarks. Every one is shuffled and standardised."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import propter
from propter.graph.traversal import sort_topologically

REGIMES = {
    "linear Gaussian": {},
    "linear non-Gaussian": {"noise": "mixed"},
    "additive": {"mechanism": "additive"},
    "MLP": {"mechanism": "mlp"},
    "heteroscedastic": {"mechanism": "heteroscedastic"},
    "monotonically warped": {"warped": True},
    "kinetics": {"mechanism": "michaelis-menten"},
    "hubs, measurement noise": {"graph": "scale-free", "noise": "mixed", "measurement_noise": 0.3},
    "hidden causes, measurement noise": {"hidden": 3, "noise": "mixed", "measurement_noise": 0.3},
}
HELD_OUT = {"products (not in training)": {"mechanism": "products"}, "steps (not in training)": {"mechanism": "steps"}}


def simulate_tables(settings: dict, count: int) -> Iterator[tuple[pd.DataFrame, propter.Graph]]:
    """Yield tables of 12 to 30 columns, 500 to 2,000 rows, and a mean degree of 2 to 4."""
    for seed in range(count):
        rng = np.random.default_rng([77, seed])
        shape = int(rng.integers(12, 31)), int(rng.integers(500, 2001))
        yield tuple(propter.simulate(*shape, degree=rng.uniform(2, 4), seed=6000 + seed, **settings))


def standardize_and_shuffle(data: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    """Standardise and shuffle the columns, so that neither their variances nor their order leaks the graph."""
    numbers = [name for name in data.select_dtypes("number") if data[name].std() > 0]
    data = data.assign(**{name: (data[name] - data[name].mean()) / data[name].std() for name in numbers})
    return shuffle_columns(data, seed)


def shuffle_columns(data: pd.DataFrame, seed: int | list[int] = 0) -> pd.DataFrame:
    return data[np.random.default_rng(seed).permutation(data.columns)]


class NoPublicDataError(Exception):
    """The public sets are not distributed with propter."""


def get_public_directory(name: str) -> Path:
    if "PROPTER_DATA" not in os.environ:
        raise NoPublicDataError("PROPTER_DATA must name the directory of the public data.")
    return Path(os.environ["PROPTER_DATA"], name).resolve(strict=True)


def sample_bayesian_network(name: str, rows: int, seed: int) -> tuple[pd.DataFrame, propter.Graph]:
    """Sample rows from a discrete Bayesian network in BIF format, with each level as a number."""
    directory = get_public_directory("networks")
    text, rng = (directory / f"{name}.bif").read_text(), np.random.default_rng(seed)
    levels = {
        node: re.split(r",\s*", labels.strip())
        for node, labels in re.findall(r"variable (\S+) \{[^{]*\{([^}]*)\}", text)
    }
    families = {}
    for signature, body in re.findall(r"probability \( ([^)]*) \) \{([^}]*)\}", text):
        child, *parents = re.split(r"\s*[|,]\s*", signature)
        table = np.zeros([len(levels[node]) for node in (*parents, child)])
        for condition, probabilities in re.findall(r"(?:\((.*)\)|table) ([^;]*);", body):
            states = zip(parents, re.split(r",\s*", condition), strict=False)
            cell = tuple(levels[node].index(label) for node, label in states)
            table[cell] = np.array(probabilities.split(","), float)
        families[child] = parents, table.cumsum(axis=-1)
    columns = {}
    for node in sort_topologically({child: parents for child, (parents, _) in families.items()}):
        parents, cumulative = families[node]
        thresholds = cumulative[tuple(columns[parent] for parent in parents)][..., :-1]
        columns[node] = (rng.random((rows, 1)) > thresholds).sum(axis=1)
    data = pd.DataFrame(columns)
    return data[rng.permutation(data.columns)], propter.Graph.read(directory / f"{name}.truth.csv")
