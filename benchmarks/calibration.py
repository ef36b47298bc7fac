"""The calibration of Enes on public tables and simulations, with each family left out in turn."""

from collections.abc import Collection, Iterator
from functools import cache
from itertools import chain, cycle
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax

import propter
from benchmarks.accuracy import CONFOUNDED_REGIMES
from benchmarks.orientation import read_tiered_tables
from benchmarks.page import Rows
from benchmarks.public import MIN_CONFIDENT_PROBABILITY, find_data_file, list_sets, read_known_order, read_metadata
from benchmarks.tables import REGIMES
from propter.core.arrays import Floats, Ints
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.graph.constraints import Constraints
from propter.methods.enes.calibration import SHIPPED_CALIBRATION, Calibration, compute_covariates
from propter.methods.enes.model import load_pretrained_network
from propter.methods.enes.prediction import predict_edges
from propter.preprocessing.pipeline import prepare_data
from propter.simulation.training import GENERATOR_WEIGHTS, HELD_OUT_GENERATORS, draw_example
from propter.simulation.training.example import Example, label_example

type Pairs = Collection[tuple[str, str]]

UNKNOWN, NO_EDGE, DIRECT, CONFOUNDED = range(-1, 3)
UNCALIBRATED = Calibration({"network direct": 1}, {"network confounded": 1}, {"raw direction": 1})
_FAMILY_WEIGHTS = {
    "everyday tables": 2,
    "held-out simulations": 2,
    "small simulations": 3,
    "confounded simulations": 2,
}  # Any other family has weight 1.
_SIMULATION_COUNT, _SMALL_SIMULATION_COUNT, _CONFOUNDED_SIMULATION_COUNT = 100, 90, 18
_HELD_OUT_SIMULATION_COUNT = 100
_MIN_ADJACENCY_PROBABILITY = 0.3  # Of the pairs whose direction is scored.
_RIDGE = 2e-4


class LabelledTable(NamedTuple):
    """`order` holds each (a, b) in which b cannot cause a. `edges` is None if the graph is unknown."""

    family: str
    data: Any
    order: Pairs
    edges: Pairs | None = None
    confounded: Pairs = ()
    group: Any = ()


def _list_public_tables() -> Iterator[LabelledTable]:
    for directory in list_sets("iid"):
        metadata, truth = read_metadata(directory), directory / "truth.csv"
        edges = {edge[:2] for edge in propter.Graph.read(truth).edges} if truth.exists() else None
        group = metadata["bookkeeping"].get("group", ())
        yield LabelledTable(
            metadata["family"], find_data_file(directory), read_known_order(directory), edges, (), group
        )
    for table in read_tiered_tables(hide_names=True):
        yield LabelledTable("everyday tables", table.data, table.order)


def _list_simulated_tables() -> Iterator[LabelledTable]:
    """Yield fresh tables from the training generators."""
    generators, cumulative_weights = list(GENERATOR_WEIGHTS), np.cumsum(list(GENERATOR_WEIGHTS.values()))
    for seed in range(_SIMULATION_COUNT):
        generator = generators[np.searchsorted(cumulative_weights, (seed + 0.5) / _SIMULATION_COUNT)]
        example = draw_example(generator, np.random.default_rng([79, seed]))
        if not (example.targets or example.group or example.knowledge):
            yield _label_simulation("simulations", example)


def _list_held_out_tables() -> Iterator[LabelledTable]:
    for seed, generator in zip(range(_HELD_OUT_SIMULATION_COUNT), cycle(HELD_OUT_GENERATORS)):
        yield _label_simulation("held-out simulations", draw_example(generator, np.random.default_rng([80, seed])))


def _list_small_tables() -> Iterator[LabelledTable]:
    """Yield sparse tables of 3 to 7 columns. No public set is so small, and the network overrates their weak pairs."""
    for seed, settings in zip(range(_SMALL_SIMULATION_COUNT), cycle(REGIMES.values())):
        shape = 3 + seed % 5, (100, 300, 1000, 3000)[seed % 4]
        simulation = propter.simulate(
            *shape, degree=(0, 1, 1.4, 1.4)[seed // 5 % 4], seed=8000 + seed, **settings | {"hidden": 0}
        )
        edges = {edge[:2] for edge in simulation.truth.edges}
        yield LabelledTable("small simulations", simulation.data, edges, edges)


def _list_confounded_tables() -> Iterator[LabelledTable]:
    for seed, settings in zip(range(_CONFOUNDED_SIMULATION_COUNT), cycle(CONFOUNDED_REGIMES.values())):
        simulation = propter.simulate(15, 1500, degree=2.5, hidden=3, seed=8100 + seed, **settings)
        example = label_example(simulation.data, simulation.model.adjacency, simulation._node_indices)
        yield _label_simulation("confounded simulations", example)


def _label_simulation(family: str, example: Example) -> LabelledTable:
    names = example.data.columns
    edges, confounded = (
        {(names[a], names[b]) for a, b in np.argwhere(matrix)} for matrix in (example.adjacency, example.confounded)
    )
    return LabelledTable(family, example.data, edges, edges, confounded)


def describe_edges(table: LabelledTable) -> pd.DataFrame:
    """Return each candidate edge's covariates and labels."""
    try:
        view = prepare_data(table.data, DataOptions(group=table.group)).view
    except propter.InputError:  # Fewer than two columns are usable.
        return pd.DataFrame()
    prediction = predict_edges(load_pretrained_network(), view, Constraints(propter.Knowledge(), view.names), Run())
    pairs = [(view.names[a], view.names[b]) for a, b in np.argwhere(prediction.is_candidate)]

    def get_state(pair: tuple[str, str]) -> int:
        if table.edges is None:
            return UNKNOWN
        return DIRECT if pair in table.edges or pair[::-1] in table.edges else CONFOUNDED * (pair in table.confounded)

    return pd.DataFrame(compute_covariates(prediction)).assign(
        family=table.family,
        **{"raw direction": prediction.direction_log_odds[prediction.is_candidate]},
        state=np.array([get_state(pair) for pair in pairs], int),
        is_in_order=np.array([pair in table.order for pair in pairs], bool),
        adjacency=prediction.adjacency_probabilities[prediction.is_candidate],
    )


@cache
def collect_edges() -> pd.DataFrame:
    frames = map(
        describe_edges,
        chain(
            _list_public_tables(),
            _list_simulated_tables(),
            _list_held_out_tables(),
            _list_small_tables(),
            _list_confounded_tables(),
        ),
    )
    return pd.concat([frame for frame in frames if len(frame)], ignore_index=True)


class _Likelihood(NamedTuple):
    """A multinomial logistic likelihood. Class 0 has log odds 0, and each other class has its own design matrix."""

    designs: list[Floats]
    classes: Ints
    weights: Floats

    def compute_log_probabilities(self, parameters: Floats) -> Floats:
        blocks = np.split(parameters, np.cumsum([design.shape[1] for design in self.designs]))
        log_odds = [design @ block for design, block in zip(self.designs, blocks, strict=False)]
        return log_softmax(np.column_stack([np.zeros(len(self.classes)), *log_odds]), axis=1)

    def compute_loss(self, parameters: Floats, ridge: float = 0.0) -> tuple[float, Floats]:
        """Return the weighted log loss and its gradient."""
        log_probabilities = self.compute_log_probabilities(parameters)
        targets = np.eye(len(self.designs) + 1)[self.classes]
        errors = self.weights[:, None] * (np.exp(log_probabilities) - targets)
        gradient = np.concatenate([errors[:, k] @ design for k, design in enumerate(self.designs, 1)])
        loss = -self.weights @ (targets * log_probabilities).sum(axis=1)
        return loss + ridge * parameters @ parameters / 2, gradient + ridge * parameters


def _build_likelihoods(edges: pd.DataFrame, calibration: Calibration) -> Iterator[tuple[_Likelihood, Floats]]:
    """Yield the likelihood of the pairs' states and that of their directions, each with `calibration`'s parameters."""
    states = edges[edges.state != UNKNOWN]
    directions = edges[edges.is_in_order & (edges.adjacency > _MIN_ADJACENCY_PROBABILITY)].assign(state=1)
    for rows, heads in ((states, calibration[:2]), (directions, calibration[2:])):
        families, indices, counts = np.unique(rows.family.to_numpy(str), return_inverse=True, return_counts=True)
        weights = (np.array([_FAMILY_WEIGHTS.get(family, 1) for family in families]) / counts)[indices]
        designs = [rows[list(head)].to_numpy() for head in heads]
        parameters = np.array([coefficient for head in heads for coefficient in head.values()], float)
        yield _Likelihood(designs, rows.state.to_numpy(), weights / weights.sum()), parameters


def fit_calibration(edges: pd.DataFrame, initial: Calibration = SHIPPED_CALIBRATION) -> Calibration:
    """Return the maximum-likelihood coefficients of the covariates that `initial` names."""
    fitted = chain.from_iterable(
        minimize(likelihood.compute_loss, parameters, args=(_RIDGE,), jac=True, method="L-BFGS-B").x.tolist()
        for likelihood, parameters in _build_likelihoods(edges, initial)
    )
    return Calibration(*({name: next(fitted) for name in head} for head in initial))


def _score_calibration(edges: pd.DataFrame, calibration: Calibration) -> tuple[float | None, float, str]:
    """Return the log losses of the states and of the directions, and the count of confident reversed directions."""
    (states, state_parameters), (directions, direction_parameters) = _build_likelihoods(edges, calibration)
    is_confident = np.exp(directions.compute_log_probabilities(direction_parameters)) > MIN_CONFIDENT_PROBABILITY
    return (
        states.compute_loss(state_parameters)[0] if len(states.classes) else None,
        directions.compute_loss(direction_parameters)[0],
        f"{is_confident[:, 0].sum()} of {is_confident.sum()}",
    )


def validate_calibration() -> Rows:
    figures = ("state log loss", "direction log loss", "confident and reversed")
    yield "family left out", *(label for figure in figures for label in (f"{figure}, raw", "calibrated"))
    edges = collect_edges()
    for family, held_out in edges.groupby("family"):
        fitted = fit_calibration(edges[edges.family != family])
        yield (
            family,
            *chain(*zip(_score_calibration(held_out, UNCALIBRATED), _score_calibration(held_out, fitted), strict=True)),
        )


def list_coefficients() -> Rows:
    yield "log odds of", "covariate", "fitted to all families", "shipped"
    heads = zip(Calibration._fields, fit_calibration(collect_edges()), SHIPPED_CALIBRATION, strict=True)
    for label, fitted, shipped in heads:
        yield from ((label, name, fitted[name], shipped[name]) for name in shipped)


TABLES = {"validation": validate_calibration, "coefficients": list_coefficients}
