"""Other libraries behind one signature: a frame in, a `propter.Graph` out. Each is optional."""

import contextlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np
import pandas as pd

import propter
from benchmarks.external import EXTERNAL_PYTHON, call_external
from benchmarks.measure import Measurement, measure_best_threading
from propter.graph.marks import ARROW, CIRCLE, NONE, TAIL, convert_adjacency_to_marks

os.environ.setdefault("ANDREY_BACKEND", "numpy")
FAILURES = (RuntimeError, ValueError, np.linalg.LinAlgError)  # On a singular covariance, for one.


@dataclass(frozen=True)
class Peer:
    """A library in this environment. `compute_marks` maps its module and an array of rows to edge marks."""

    name: str
    module: str
    compute_marks: Callable[[ModuleType, np.ndarray], np.ndarray]

    @property
    def is_installed(self) -> bool:
        return find_spec(self.module.partition(".")[0]) is not None

    def load(self) -> ModuleType:
        """Import the library, with torch's lazy imports, which a timeout could otherwise leave incomplete."""
        logging.disable(logging.INFO)
        module = import_module(self.module)
        if "torch" in sys.modules:
            import_module("torch._dynamo")
        return module

    def __call__(self, data: pd.DataFrame) -> propter.Graph:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            return propter.Graph.from_marks(self.compute_marks(self.load(), _to_array(data)), list(data.columns))

    def measure_run(self, data: pd.DataFrame, timeout: float) -> Measurement:
        self.load()
        return measure_best_threading(partial(self, data), timeout)


@dataclass(frozen=True)
class Flopsearch:
    """flopsearch, which runs in the external environment and is timed there."""

    restarts: int
    penalty: float = 2.0
    name = "flopsearch"

    @property
    def is_installed(self) -> bool:
        return EXTERNAL_PYTHON.exists()

    def __call__(self, data: pd.DataFrame) -> propter.Graph:
        return self.measure_run(data, None).value

    def measure_run(self, data: pd.DataFrame, timeout: float | None) -> Measurement:
        matrix, *cost = call_external("run_flopsearch", _to_array(data), self.penalty, self.restarts, timeout=timeout)
        marks = np.where(matrix == 1, ARROW, (matrix + matrix.T > 0) * TAIL)
        return Measurement(propter.Graph.from_marks(marks, list(data.columns)), *cost)


type AnyPeer = Peer | Flopsearch


def run_or_return_empty(peer: AnyPeer, data: pd.DataFrame) -> propter.Graph:
    try:
        return peer(data)
    except FAILURES:
        return propter.Graph()


def _to_array(data: pd.DataFrame) -> np.ndarray:
    if any(isinstance(dtype, pd.CategoricalDtype) for dtype in data.dtypes):
        data = data.assign(**{name: data[name].cat.codes for name in data.select_dtypes("category")})
    return np.array(data.to_numpy(float), order="C")


def make_andrey_peer(function: str, **options) -> Peer:
    def compute_marks(module, values):
        endpoints = getattr(module, function)(values, **options).structure.to_numpy()
        return np.array([NONE, TAIL, ARROW, CIRCLE])[endpoints.T]

    return Peer(f"andrey-core {function}", "andrey", compute_marks)


def make_causal_learn_peer(function: str, **options) -> Peer:
    def compute_marks(module, values):
        is_pc = function == "pc"
        graph = module.pc(values, show_progress=False, **options).G if is_pc else module.ges(values, **options)["G"]
        return np.array([NONE, ARROW, CIRCLE, TAIL])[graph.graph.T.astype(int)]

    module_name = {"pc": "ConstraintBased.PC", "ges": "ScoreBased.GES"}[function]
    return Peer(f"causal-learn {function}", f"causallearn.search.{module_name}", compute_marks)


def make_dagma_peer() -> Peer:
    def compute_marks(module, values):
        return convert_adjacency_to_marks(module.DagmaLinear("l2").fit(values, lambda1=0.03) != 0)

    return Peer("dagma", "dagma.linear", compute_marks)


def make_gcastle_peer(algorithm: str) -> Peer:
    def compute_marks(module, values):
        model = getattr(module, algorithm)()
        model.learn(values)
        return convert_adjacency_to_marks(np.asarray(model.causal_matrix) != 0)

    return Peer(f"gCastle {algorithm}", "castle.algorithms", compute_marks)


# The fastest peer for each method, on numeric tables. That of `boss` is flopsearch, given the same number of restarts.
FASTEST = {
    "pc": make_andrey_peer("pc", alpha=0.01),
    "fci": make_andrey_peer("fci", alpha=0.01),
    "fges": make_andrey_peer("xges", lambda_value=2.0, extended_search=False),
    "direct-lingam": make_andrey_peer("direct_lingam"),
    "ica-lingam": make_andrey_peer("ica_lingam"),
    "anm": make_gcastle_peer("ANMNonlinear"),
    "notears": make_gcastle_peer("Notears"),
    "notears-mlp": make_gcastle_peer("NotearsNonlinear"),
    "dagma": make_dagma_peer(),
}
