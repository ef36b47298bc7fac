"""Structural equations: each node's mechanism, with the rows that it is fitted to and the inputs that it reads.

An array of `values` has one row for each of the table's variables, and then a row of codes for each grouping, which
is NaN for a group that the table does not have.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.random import Generator

from propter.core.arrays import Floats, Ints
from propter.data.table import Table
from propter.effects.conditional_mean import InputEncoder, MechanismSample
from propter.effects.estimators.resampling import MAX_TRAINING_ROWS, subsample_rows
from propter.effects.estimators.sample import Covariate
from propter.effects.mechanisms import DiscreteMechanism, Mechanism, SurvivalMechanism, fit_mechanism
from propter.effects.model import CausalModel
from propter.effects.study import build_covariate
from propter.effects.values import select_complete_rows
from propter.stats.fixed_effects import fit_group_effects, is_constant_within
from propter.stats.robust_variance import count_groups

_MAX_INDICATOR_GROUPS = 20
_UNKNOWN_GROUP = 2**40
_MAX_ABSORBED_VARIANCE = 1e-9  # Of a feature of about unit scale, within groups.


class EquationSet:
    """The equations over one table, each fitted on first use.

    Attributes:
        values: those of the table's own rows.
        groupings: the indices in `values` of the group codes. In a panel, time is a grouping too.
    """

    def __init__(self, table: Table, allows_trees: bool = True) -> None:
        self.table, self.allows_trees, roles = table, allows_trees, table.roles
        self._labels = {name: pd.Index(labels).unique() for name, (labels, _) in _list_groupings(table).items()}
        if not roles.groups or 2 * len(self._labels.get(None, ())) > table.row_count:
            self._labels.pop(None, None)
        self.values = self.encode_rows(table)
        self.groupings = tuple(range(len(table.variables), len(self.values)))
        self.weights = np.ones(table.row_count) if roles.sample_weight is None else roles.sample_weight
        self._equations: dict[object, Equation] = {}

    def encode_rows(self, rows: Table) -> Floats:
        """Return the values of `rows`, followed by their group codes."""
        groupings, codes = _list_groupings(rows), np.full((len(self._labels), rows.row_count), -1)
        for row, (name, known_labels) in zip(codes, self._labels.items(), strict=True):
            if name in groupings:
                row[:] = known_labels.get_indexer(pd.Index(groupings[name][0]))[groupings[name][1]]
        return np.vstack([rows.values, np.where(codes < 0, np.nan, codes)]) if len(codes) else rows.values

    def get_equation(
        self,
        node: int,
        parents: Iterable[int],
        controls: Sequence[Equation] = (),
        groupings: tuple[int, ...] | None = None,
        treatment: int | None = None,
    ) -> Equation:
        """Return the equation of `node`, by default with the fixed effects of every grouping.

        `treatment` is a binary parent whose effect may depend on all the others, as it does in `predict_effects`.
        """
        sorted_parents = tuple(sorted(parents, key=lambda parent: (parent != treatment, self.table.names[parent])))
        groupings = self.groupings if groupings is None else groupings
        key = node, sorted_parents, tuple(controls), groupings, treatment is not None
        if key not in self._equations:
            self._equations[key] = Equation(self, *key)
        return self._equations[key]


def get_equation_set(model: CausalModel) -> EquationSet:
    if EquationSet not in model.cache:
        model.cache[EquationSet] = EquationSet(model.table)
    equation_set: EquationSet = model.cache[EquationSet]
    return equation_set


class Equation:
    """A node as a function of its `parents`, of the residuals of the `controls`, and of the row's groups.

    The residuals are a control function for the latent confounders that the node shares with those equations.

    Attributes:
        rows: the rows of the table that the mechanism is fitted to.
    """

    def __init__(
        self,
        equations: EquationSet,
        node: int,
        parents: Sequence[int],
        controls: Sequence[Equation],
        groupings: Sequence[int],
        has_treatment: bool,
    ) -> None:
        table, values = equations.table, equations.values
        self.node, self.parents, self._controls, self._table = node, list(parents), controls, table
        is_usable = ~np.isnan(values[node])
        if table.roles.manipulated is not None and (is_usable & ~table.roles.manipulated[node]).any():
            is_usable &= ~table.roles.manipulated[node]
        rows = np.flatnonzero(select_complete_rows(table, parents, is_usable)[0])
        covariates = [build_covariate(table, parent, rows) for parent in parents]
        covariates += [Covariate("residual", control.compute_residuals(values)[rows]) for control in controls]
        self._fixed_effects = _FixedEffects(groupings, covariates, values, rows, equations.weights[rows])
        covariates += self._fixed_effects.build_covariates(values, rows)
        outcome, weights = values[node, rows], equations.weights[rows]
        sample = MechanismSample(
            outcome,
            outcome,
            tuple(covariates),
            weights,
            has_treatment=has_treatment,
            allows_trees=equations.allows_trees,
        )
        training_rows = subsample_rows(sample, np.ones(len(rows), np.bool_), MAX_TRAINING_ROWS)
        self.rows, self._sample = rows[training_rows], sample.take_rows(training_rows)

    @cached_property
    def mechanism(self) -> Mechanism:
        """The mechanism of the recorded values, even if they are censored."""
        return fit_mechanism(self._table.variables[self.node].kind, self._sample)

    def build_inputs(self, values: Floats, factual: Floats | None = None) -> Floats:
        """Return the mechanism's inputs. The residuals are those of the `factual` values, by default `values`."""
        residuals = [control.compute_residuals(values if factual is None else factual) for control in self._controls]
        group_inputs = [covariate.values for covariate in self._fixed_effects.build_covariates(values, slice(None))]
        return np.vstack([values[self.parents], *residuals, *group_inputs])

    def predict_mean(self, values: Floats) -> Floats:
        return self.mechanism.predict_mean(self.build_inputs(values))

    def predict_probabilities(self, values: Floats) -> tuple[Floats, Floats]:
        """Return a discrete node's levels, and their probabilities with one row for each level."""
        assert isinstance(self.mechanism, DiscreteMechanism)
        return self.mechanism.levels, self.mechanism.predict_probabilities(self.build_inputs(values))

    def compute_residuals(self, values: Floats) -> Floats:
        return values[self.node] - self.predict_mean(values)

    def update_values(self, values: Floats, factual: Floats, rng: Generator) -> None:
        """Write the node's counterfactual, and any event of it, to `values` where its parents differ from `factual`."""
        inputs, new_inputs = self.build_inputs(factual), self.build_inputs(values, factual)
        is_changed = (values[self.parents] != factual[self.parents]).any(axis=0)
        if (pair := self._table.find_censored_time(self._table.names[self.node])) is None:
            new_values = self.mechanism.sample_counterfactual(factual[self.node], inputs, new_inputs, rng)
        else:
            event, recorded = self._table.get_column_index(pair.event), self._table.get_values(pair.event)
            is_changed &= ~np.isnan(factual[event])
            events = 1.0 * (factual[event] == pair.event_value)
            new_values, new_events = self._survival.sample_counterfactual(
                factual[self.node], events, inputs, new_inputs, rng
            )
            # An event column that never marks censoring has the single value 1.
            censored_value = next(iter(pd.Series(recorded[recorded != pair.event_value]).mode()), 0.0)
            new_codes = np.where(new_events == 1, pair.event_value, censored_value)
            values[event] = np.where(is_changed & (new_events != events), new_codes, factual[event])
        values[self.node] = np.where(is_changed, new_values, factual[self.node])

    @cached_property
    def _survival(self) -> SurvivalMechanism:
        pair = self._table.find_censored_time(self._table.names[self.node])
        assert pair is not None
        events = self._table.get_events(pair)[self.rows]
        return SurvivalMechanism(self._sample.take_rows(~np.isnan(events)), events[~np.isnan(events)])


class _FixedEffects:
    """The covariates that stand in for fixed effects in a model of any kind of variable.

    Each feature's projection on the group indicators is a covariate, which gives a linear model the slopes of the
    within estimator (Mundlak 1978). A grouping with few groups is a categorical covariate. A feature that is constant
    within groups is compared between them, as `effect` compares such a treatment.
    """

    def __init__(
        self, groupings: Sequence[int], covariates: Sequence[Covariate], values: Floats, rows: Ints, weights: Floats
    ) -> None:
        self._groupings, self._categorical, self._effects = list(groupings), list[int](), list[list[Floats]]()
        if not groupings:
            return
        features = InputEncoder(covariates, len(rows)).linear_features[1:]
        codes = [values[j, rows].astype(np.intp) for j in groupings]
        for j, group_codes in zip(groupings, codes, strict=True):
            is_small = count_groups(group_codes) < min(_MAX_INDICATOR_GROUPS, len(rows) / 2)
            if is_small and not any(is_constant_within(feature, group_codes) for feature in features):
                self._categorical.append(j)
        for feature in features if self._categorical != self._groupings else ():
            effects = fit_group_effects(feature, codes, weights)
            if np.var(feature - sum(map(np.take, effects, codes, strict=True))) > _MAX_ABSORBED_VARIANCE:
                self._effects.append([np.append(effect, np.nan) for effect in effects])

    def build_covariates(self, values: Floats, rows: Ints | slice) -> list[Covariate]:
        # The code of an unknown group is clipped to the last effect, which is NaN.
        codes = [np.nan_to_num(values[j, rows], nan=_UNKNOWN_GROUP).astype(np.intp) for j in self._groupings]
        projections = (
            sum(effect.take(group_codes, mode="clip") for effect, group_codes in zip(effects, codes, strict=True))
            for effects in self._effects
        )
        return [
            *(Covariate("group", values[j, rows], True) for j in self._categorical),
            *(Covariate("group mean", np.asarray(projection)) for projection in projections),
        ]


def _list_groupings(table: Table) -> dict[str | None, tuple[Sequence[str] | Floats, Ints]]:
    """Return each grouping's labels and codes by its name, and those of the time under None."""
    groupings: dict[str | None, tuple[Sequence[str] | Floats, Ints]]
    groupings = {name: (labels, codes) for name, codes, labels in table.roles.groups}
    if table.roles.time is not None:
        groupings[None] = np.unique(table.roles.time, return_inverse=True)
    return groupings
