"""The default for time series. The network gives the summary graph, and the equations of `dbn` give the lags."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import ClassVar

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.files import FilePath
from propter.core.run import Run
from propter.graph.constraints import Constraints
from propter.graph.marks import ARROW
from propter.methods import options
from propter.methods.base import Fit, Method
from propter.methods.decoding import apply_constraints, decode_with_rules
from propter.methods.enes.model import TrainedNetwork
from propter.methods.name_prior import apply_name_prior
from propter.methods.temporal.dbn import compute_posterior
from propter.methods.temporal.order_sampling import SamplingBudget
from propter.methods.temporal.pretrained.features import compute_series_features, maximise_over_lags
from propter.methods.temporal.pretrained.summary_graph import (
    assign_lags,
    calibrate_adjacency,
    correct_summary,
    predict_summary,
)
from propter.preprocessing.series.lag_embedding import count_variables
from propter.preprocessing.view import SearchView

MAX_VARIABLES = 300  # The features of all pairs must fit in memory.
SAMPLING_BUDGET = SamplingBudget(chain_count=1, sweep_count=6, max_cost=1e7)


@dataclass(frozen=True)
class EnesSeries(Method):
    """A network, pretrained on simulated dynamical systems, that weighs lagged and contemporaneous evidence."""

    name = "enes-series"
    assumptions = ("the same graph at every step", "few hidden causes", "dynamics like those in its training")
    grid: ClassVar = {"min_probability": (0.3, 0.4, 0.5, 0.6, 0.7, 0.8)}
    late_options = ("min_probability",)
    needs_lags = True
    weighs_outcome = True

    min_probability: float | None = options.min_probability(None)
    weights: FilePath | None = options.weights(None)

    def fit(self, table: SearchView, constraints: Constraints, run: Run) -> Fit:
        if (variable_count := count_variables(table)) > MAX_VARIABLES:
            raise InputError(f"{self.name!r} takes at most {MAX_VARIABLES} series, not {variable_count:,}. Use 'dbn'.")
        probabilities, rules = run.shared(self.costly_part, lambda: self._predict_edges(table, constraints, run))
        probabilities, rules, notes = apply_name_prior(probabilities, rules, table, constraints)
        fit = decode_with_rules(apply_constraints(probabilities, constraints), rules, constraints, self.min_probability)
        fit.notes = [*notes, *_describe_omitted_edges(fit, table)]
        return fit

    def _predict_edges(self, table: SearchView, constraints: Constraints, run: Run) -> tuple[Floats, Ints]:
        network = load_series_network() if self.weights is None else TrainedNetwork.load(self.weights)
        posterior = compute_posterior(table, constraints, SAMPLING_BUDGET, run)
        features = compute_series_features(table, posterior, run, network.feature_names)[0]
        summary = predict_summary(network, features, count_variables(table))
        if self.weights is None:  # The calibration was fitted for the shipped weights only.
            summary = summary.with_adjacency(calibrate_adjacency(summary.adjacent))
        return assign_lags(correct_summary(summary, posterior, table), posterior, table), posterior.rules


def _describe_omitted_edges(fit: Fit, table: SearchView) -> list[Diagnostic]:
    """Return a diagnostic if most of the expected adjacencies are each too improbable to be drawn."""
    assert fit.probabilities is not None
    directed, marks = maximise_over_lags(table, fit.probabilities), maximise_over_lags(table, fit.marks == ARROW)
    count = len(directed)
    expected_count = np.triu(np.minimum(directed + directed.T, 1), 1).sum()
    drawn_count = np.count_nonzero(np.triu(marks + marks.T + fit.marks[:count, :count], 1))
    if expected_count < 2 * drawn_count + 2:
        return []
    return [
        Diagnostic.create("series_edges_uncertain", expected_count=round(expected_count), drawn_count=int(drawn_count))
    ]


@cache
def load_series_network() -> TrainedNetwork:
    """Return the shipped network, which is read once per process."""
    return TrainedNetwork.load(Path(__file__).with_name("weights.npz"))
