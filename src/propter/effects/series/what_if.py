"""Counterfactual series: an intervention at every step, carried over through the lags."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.random import Generator
lazy from scipy.sparse import csr_array, eye_array
lazy from scipy.sparse.linalg import spsolve_triangular

from propter.core.arrays import Bools, Floats, Ints
from propter.core.errors import InputError
from propter.data.schema import DISCRETE_KINDS
from propter.data.table import Table
from propter.data.time_index import TimeIndex
from propter.discovery.record import Discovery
from propter.effects.equations import get_equation_set
from propter.effects.estimators.dynamic_regression import Equation
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.model import get_causal_model
from propter.effects.series.model import SeriesModel

_MAX_SWEEPS, _MAX_DISCRETE_SWEEPS = 500, 30
_TOLERANCE = 1e-4  # In standard deviations.


def propagate_interventions(
    result: Discovery,
    model: SeriesModel,
    dag: Bools,
    rows: Table,
    interventions: Mapping[int, Callable[[Floats], Floats]],
    rng: Generator,
) -> Table:
    """Return `rows`, one for each step, had the columns been set from the first step on. Every error is kept.

    Numeric columns follow the equations that effects use, and discrete ones their mechanisms. Each is recomputed for
    all steps at once, and that is repeated until feedback has converged.
    """
    time_index = TimeIndex.from_roles(rows.roles, rows.row_count, model.step_size)
    rows = time_index.aggregate_table(rows)
    filled = pd.DataFrame(rows.values.T).groupby(time_index.series).ffill().bfill()
    factual = filled.fillna(pd.DataFrame(model.sample.values.T).ffill().iloc[-1]).to_numpy().T
    values = factual.copy()
    for column, intervention in interventions.items():
        values[column] = intervention(factual[column])

    dag = model.orient_schedules(dag)
    cut = dag.copy()
    cut[:, list(interventions)] = False
    graph = model.summarise_graph(cut)
    nodes = {model.get_term(node).column for node in model.structure.nodes}.difference(interventions)
    affected = [column for column in graph.find_descendants(interventions) & nodes if not model.is_group_level(column)]
    columns = sorted(affected, key=lambda j: (len(graph.find_ancestors([j])), model.names[j]))
    updater = _Updater(result, model, dag, rows, time_index, factual, list(interventions), int(rng.integers(2**32)))
    has_discrete = any(updater.is_discrete(column) for column in columns)
    for _ in range(_MAX_DISCRETE_SWEEPS if has_discrete else _MAX_SWEEPS):
        previous = values.copy()
        for column in columns:
            values[column] = updater.compute_values(column, values)
        if all(np.abs(values[j] - previous[j]).max() <= _TOLERANCE * model.sample.get_scale(j) for j in columns):
            break
    if not np.isfinite(values[columns]).all():
        raise InputError("The fitted dynamics are explosive, so the effect of do= grows without bound.")
    for column in columns:
        observed = model.sample.get_observed_values(column)
        values[column] = np.maximum(values[column], np.minimum(factual[column], 0 if observed.min() >= 0 else -np.inf))
        if not (observed % 1).any() and not (factual[column] % 1).any():  # Rounding at random keeps the mean.
            values[column] = np.floor(values[column] + rng.random(rows.row_count))
    is_missing = np.isnan(rows.values)
    return replace(rows, values=np.where(is_missing, np.nan, values))


class _Updater:
    """Recomputes one column from the current values of its parents."""

    def __init__(
        self,
        result: Discovery,
        model: SeriesModel,
        dag: Bools,
        rows: Table,
        time_index: TimeIndex,
        factual: Floats,
        targets: list[int],
        seed: int,
    ) -> None:
        self._model, self._dag, self._time_index, self._factual = model, dag, time_index, factual
        self._targets, self._seed, self._mechanisms = targets, seed, get_equation_set(get_causal_model(result))
        self._group_codes = self._mechanisms.encode_rows(rows)[len(factual) :]
        self._equations: dict[int, Equation] = {}

    def is_discrete(self, column: int) -> bool:
        return self._model.table.variables[column].kind in DISCRETE_KINDS

    def compute_values(self, column: int, values: Floats) -> Floats:
        if self.is_discrete(column):
            new, factual = self._embed_lags(values), self._embed_lags(self._factual)
            mechanism = self._mechanisms.get_equation(column, np.flatnonzero(self._dag[:, column]).tolist())
            mechanism.update_values(new, factual, np.random.default_rng([self._seed, column]))
            return new[column]
        sample, equation, count = self._model.sample, self._get_equation(column), values.shape[1]
        changes, system = np.zeros(count), eye_array(count, format="csr")
        for term in equation.terms:
            steps, coefficients = self._find_earlier_steps(term.lag), equation.get_coefficients(term)
            if term.column == column:
                later = np.flatnonzero(steps >= 0)
                system -= csr_array((np.full(len(later), coefficients[0]), (later, steps[later])), (count, count))
            else:
                new, old = (sample.evaluate_term(term, each[term.column]) for each in (values, self._factual))
                changes += np.where(steps >= 0, (coefficients @ (new - old))[steps], 0)
        return self._factual[column] + sample.get_scale(column) * spsolve_triangular(system, changes)

    def _get_equation(self, column: int) -> Equation:
        if column not in self._equations:
            model = self._model
            parents = model.summarise_graph(self._dag).parents[column]
            causes = [target for target in self._targets if target in parents]
            specification = model.specify_equation(self._dag, column, causes)
            specification = specification._replace(is_step=any(map(model.is_step, causes)))
            try:
                self._equations[column] = model.fit_equation(model.build_sample([specification]), specification, causes)
            except NotEstimableError as error:
                raise InputError(f"The response of {model.names[column]!r} cannot be estimated: {error}.") from error
        return self._equations[column]

    def _find_earlier_steps(self, lag: int) -> Ints:
        """Return the step `lag` earlier; the previous one if that has no row; or -1 before the series starts."""
        steps = self._time_index.find_lagged_steps(lag)
        return np.where((steps < 0) & (self._time_index.elapsed_steps >= lag), np.arange(len(steps)) - 1, steps)

    def _embed_lags(self, values: Floats) -> Floats:
        """Return `values` at every lag, as mechanisms read them. A lag before the start has the factual value."""
        blocks = (self._find_earlier_steps(lag) for lag in (0, *self._model.lags))
        return np.vstack(
            [*(np.where(steps >= 0, values[:, steps], self._factual) for steps in blocks), self._group_codes]
        )
