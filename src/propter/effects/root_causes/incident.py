"""An incident's rows, scored against normal operation: which columns are anomalous, in which groups, and since when."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.run import limit_blas_threads
from propter.data.table import Table
from propter.discovery.explanation import get_column_name
from propter.discovery.record import Discovery
from propter.effects.equations import Equation, EquationSet
from propter.effects.model import get_causal_model
from propter.effects.observations import add_lags
from propter.effects.root_causes.anomaly_scores import AnomalyScorer
from propter.effects.root_causes.baselines import Baseline, label_series
from propter.effects.values import format_value
from propter.stats.change_points import compute_onset_deviances

MAX_NORMAL_SCORE = 3.0
CRITICAL_Z = 3.5
MIN_ROWS = 10

_MAX_SCORE_RATIO = 10.0


class Onset(NamedTuple):
    """The time at which a column became anomalous, with its confidence interval."""

    time: float
    earliest: float
    latest: float


class Incident:
    """The anomaly scores of `rows`, of which those before the time `start` only supply lags.

    Attributes:
        baseline: the group means and seasons that are removed before scoring.
        adjusted_rows: all of `rows`, without the baseline.
        groups: the labels of the groups that the incident is confined to; empty if it is not.
        table, values: normal operation and the incident, without the baseline, and with a node for each column and lag.
        present_nodes: each node's node at lag 0.
        marginal_scores: for each of `nodes`, which have enough values in the table and any in the incident.
        candidates: those nodes but the lagged ones, whose parents the graph does not show.
        onsets: those of the anomalous candidates, if the rows have times.
    """

    _equations: EquationSet
    _scorers: dict[Equation, AnomalyScorer]

    def __init__(self, result: Discovery, rows: Table, start: float = -np.inf) -> None:
        self.model, table = get_causal_model(result), result.source.data.table
        assert table is not None
        self.column_texts = result.source.data.view.column_texts
        self.baseline = Baseline(table, rows)
        # Boosted trees do not extrapolate, and their residuals in the rows that they were fitted to are too small.
        is_adjusted = bool(self.baseline.adjusted_columns)
        usual = add_lags(result, self.baseline.adjust_rows(table)) if is_adjusted else self.model.table
        fits: tuple[EquationSet, dict[Equation, AnomalyScorer]] = EquationSet(usual, allows_trees=False), {}
        self._equations, self._scorers = fits if is_adjusted else self.model.cache.setdefault(Incident, fits)
        self.table = self._equations.table
        self.present_nodes = [self.table.get_column_index(get_column_name(result, n)) for n in self.table.names]
        self.start, self.adjusted_rows = start, self.baseline.adjust_rows(rows)
        self._rows = add_lags(result, self.adjusted_rows)
        self._offsets = add_lags(result, replace(rows, values=self.baseline.compute_offsets(rows))).values
        self.values = self._equations.encode_rows(self._rows)
        if self._rows.roles.time is not None:
            self._select_rows(self._rows.roles.time >= start)
        with limit_blas_threads(1):
            self._score_marginals()
            self.groups = self._select_anomalous_groups()
        self.onsets = {j: onset for j in self.candidates if (onset := self._locate_onset(j))}

    @property
    def diagnostics(self) -> Iterator[Diagnostic]:
        if self.groups:
            group_names = [group.name for group in self.table.roles.groups]
            yield Diagnostic.create("incident_confined_to_groups", group_names, groups=self.groups)
        if columns := self.baseline.seasonal_columns:
            yield Diagnostic.create("incident_seasonal_baseline", [self.table.names[j] for j in columns])
        if columns := self.baseline.counters:
            yield Diagnostic.create("incident_counters_as_rates", [self.table.names[j] for j in columns])

    def precedes(self, node: int, other: int) -> bool:
        """Return whether both nodes are anomalous, and `node` clearly became so before `other`."""
        return node in self.onsets and other in self.onsets and self.onsets[node].latest < self.onsets[other].earliest

    def get_scorer(self, node: int, parents: Iterable[int] = ()) -> AnomalyScorer:
        """Return the scorer of `node` given those `parents` that the incident has."""
        equation = self._equations.get_equation(node, set(parents).intersection(self.nodes), (), self._groupings)
        scorer: AnomalyScorer = self._scorers.setdefault(equation, AnomalyScorer(self._equations, equation))
        return scorer

    def score_node(self, node: int, parents: Collection[int], extrapolation: Floats | float = 0.0) -> float:
        """Return the score given `parents`; in a series, the geometric mean of those with and without its own lags.

        A node's own lags explain away a persistent fault, but only they explain a slowly decaying symptom. A near-exact
        relation gives any score when it breaks, so the score is limited to a multiple of the marginal one.
        """
        parent_sets = {frozenset(parents), frozenset(j for j in parents if self.present_nodes[j] != node)}
        scores = [self.get_scorer(node, nodes).score_rows(self.values, extrapolation).total for nodes in parent_sets]
        max_score = _MAX_SCORE_RATIO * (1 + self.marginal_scores[node].total)
        return min(float(math.prod(scores) ** (1 / len(scores))), max_score)

    def summarise_node(self, node: int, parents: Collection[int]) -> tuple[object, float | None, object]:
        """Return the node's observed, expected and usual mean; for a discrete node, its observed and usual mode."""
        scorer, observed = self.get_scorer(node), self.values[node]
        if scorer.is_discrete:
            variable, rows = self._rows.variables[node], scorer.equation.rows
            usual_counts = pd.Series(self._equations.weights[rows]).groupby(self.table.values[node, rows]).sum()
            modes = pd.Series(observed).mode()[0], usual_counts.idxmax()
            observed_mode, usual_mode = (format_value(variable, mode) if variable.labels else mode for mode in modes)
            return observed_mode, None, usual_mode
        other_causes = [j for j in parents if self.present_nodes[j] != node]  # Its own lags would predict a fault.
        expected = self.get_scorer(node, other_causes).predict_mean(self.values)
        values = np.array([observed, expected, scorer.equation.predict_mean(self.values)]) + self._offsets[node]
        means = values[:, ~np.isnan(observed)].mean(axis=1)
        return means[0], means[1], means[2]

    def _select_rows(self, is_selected: Bools) -> None:
        indices = np.flatnonzero(is_selected)
        self._rows, self.values = self._rows.take_rows(indices), self.values[:, indices]
        self._offsets = self._offsets[:, indices]

    def _score_marginals(self) -> None:
        """Score, without its parents, each node that has enough values in the table and any in the incident."""
        values, table = self.values, self.table
        # Fixed effects apply only if every row of the incident belongs to a known group.
        self._groupings = tuple(j for j in self._equations.groupings if not np.isnan(values[j]).any())
        has_enough_values = (~np.isnan(table.values)).sum(axis=1) >= min(MIN_ROWS, table.row_count)
        is_in_incident = ~np.isnan(values[: len(table.values)]).all(axis=1)
        self.nodes = self.model.sort_by_name(np.flatnonzero(has_enough_values & is_in_incident).tolist())
        self.candidates = [j for j in self.nodes if self.present_nodes[j] == j]
        if not self.candidates:
            raise InputError(f"The incident has no value of a column of which the table has at least {MIN_ROWS}.")
        self.marginal_scores = {j: self.get_scorer(j).score_rows(values) for j in self.nodes}

    def _select_anomalous_groups(self) -> list[str]:
        """Keep only the groups that have an anomalous column, since the others would dilute the scores."""
        labels = label_series(self._rows)
        scores = pd.DataFrame({j: self.marginal_scores[j].by_row for j in self.candidates})
        by_group = (scores**2).groupby(labels)
        # The threshold allows for the sampling error of a mean square, in the most extreme of many columns and groups.
        thresholds = MAX_NORMAL_SCORE**2 + 2 * np.log(by_group.ngroups * scores.shape[1]) / by_group.count()
        is_anomalous = (by_group.mean() > thresholds).any(axis="columns")
        if is_anomalous.all() or not is_anomalous.any():
            return []
        self._select_rows(is_anomalous[labels].to_numpy())
        self._score_marginals()
        return list(is_anomalous.index[is_anomalous])

    def _locate_onset(self, node: int) -> Onset | None:
        """Return the maximum-likelihood change point of the node's marginal scores, if they are anomalous after it."""
        if (times := self._rows.roles.time) is None:
            return None
        scores, order = self.marginal_scores[node].by_row, np.argsort(times, kind="stable")
        order = order[~np.isnan(scores[order])]
        deviances = compute_onset_deviances(scores[order])
        if deviances.max() < MAX_NORMAL_SCORE**2 * (len(order) - deviances.argmax()) + CRITICAL_Z**2:
            return None
        plausible_times = times[order][deviances > deviances.max() - CRITICAL_Z**2]
        return Onset(times[order][deviances.argmax()], plausible_times[0], plausible_times[-1])
