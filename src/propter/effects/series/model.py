"""A result's series as dynamic equations. The graph says which columns enter each one, and the data at which lags."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.data.schema import Kind
from propter.data.time_index import TimeIndex, find_step_size
from propter.discovery.record import Discovery
from propter.effects.estimators.dynamic_regression import Equation, Specification, fit_equation
from propter.effects.estimators.series_sample import ERROR, SeriesSample, Term
from propter.effects.model import get_causal_model
from propter.graph.separation import DirectedGraph
from propter.preprocessing.panel.nickell_bias import estimate_bias_correction, is_short_panel
from propter.preprocessing.series.detrending import MAX_DETRENDED_SERIES, find_deterministic_terms
from propter.preprocessing.series.schedules import is_schedule, is_step
from propter.stats.fixed_effects import is_constant_within, remove_group_means

_MAX_EXTRA_LAG, _MAX_ERROR_LAG = 3, 6  # Beyond those of the graph.
_MIN_STEPS_PER_LAG = 20
_MIN_STEPS_PER_COVARIATE = 10
_MIN_SERIES_FOR_CLUSTERING = 30
_MIN_SERIES_FOR_TIME_EFFECTS = 5


class SeriesModel:
    """Columns are indices into `names`. They are also the nodes at lag 0 of `structure`, and of a `dag`.

    Attributes:
        table: the values as read, with one row for each step.
        step_size: as in `LagStructure`.
    """

    def __init__(self, result: Discovery, step_size: float | None) -> None:
        table, self.lags, self.step_size = result.source.data.table, result.source.design.lags, step_size
        assert table is not None
        self.structure, self.names = get_causal_model(result).structure, table.names
        self.time_index = time_index = TimeIndex.from_roles(table.roles, table.row_count, step_size)
        self.table = table = time_index.aggregate_table(table)
        roles, self.series_count = table.roles, int(time_index.series[-1]) + 1
        is_wide = self.series_count > min(time_index.median_series_length, _MIN_SERIES_FOR_CLUSTERING)
        self.is_short_panel = is_wide and is_short_panel(time_index.series)
        self._has_baseline = result.source.options.prepare and self.series_count <= MAX_DETRENDED_SERIES
        clusters = [time_index.series] * (self.series_count >= _MIN_SERIES_FOR_CLUSTERING)
        self.sample = SeriesSample(
            table.values,
            tuple(variable.kind == Kind.CATEGORY for variable in table.variables),
            time_index,
            np.ones(table.row_count) if roles.sample_weight is None else roles.sample_weight,
            tuple(grouping.codes for grouping in roles.groups),
            (*clusters, *(grouping.codes for grouping in roles.clusters)),
            roles.manipulated,
            self.is_short_panel,
        )
        self._equations: dict[object, Equation] = {}

    def get_node(self, term: Term) -> int | None:
        """Return the node of a column at a lag, or None if the graph has no such lag."""
        lags = (0, *self.lags)
        return lags.index(term.lag) * len(self.names) + term.column if term.lag in lags else None

    def get_term(self, node: int) -> Term:
        block, column = divmod(int(node), len(self.names))
        return Term(column, (0, *self.lags)[block])

    def get_parents(self, dag: Bools, column: int) -> frozenset[Term]:
        return frozenset(map(self.get_term, np.flatnonzero(dag[:, column]).tolist()))

    def summarise_graph(self, dag: Bools) -> DirectedGraph:
        """Return the graph among the columns, with an edge wherever `dag` has one at any lag."""
        count = len(self.names)
        return DirectedGraph(dag[:, :count].reshape(-1, count, count).any(axis=0) & ~np.eye(count, dtype=np.bool_))

    @cached_property
    def allowed_edges(self) -> Bools:
        """The edges that neither knowledge nor time forbids."""
        return ~self.structure.constraints.forbidden

    def is_step(self, column: int) -> bool:
        """Return whether `column`, in a single series, changes so seldom that it is a function of time."""
        return self.series_count == 1 and is_step(self.sample.values[column])

    def is_schedule(self, column: int) -> bool:
        """Return whether `column`, in a single series, is a step or follows the calendar."""
        return self.series_count == 1 and is_schedule(self.sample.values[column], self.time_index.time_indices)

    def orient_schedules(self, dag: Bools, steps: Iterable[int] = ()) -> Bools:
        """Return a copy of a discovered `dag` in which calendar columns and `steps` are causes, and have none."""
        dag, count = dag.copy(), len(self.names)
        for column in () if self.structure.is_user_graph else (*self._calendar_columns, *steps):
            dag[column, :count] |= dag[:count, column] & self.allowed_edges[column, :count]
            dag[np.arange(len(dag)) % count != column, column] = False
        return dag

    @cached_property
    def _calendar_columns(self) -> list[int]:
        return [j for j in range(len(self.names)) if self.is_schedule(j) and not self.is_step(j)]

    def is_group_level(self, column: int) -> bool:
        is_observed = ~np.isnan(self.sample.values[column])
        values = self.sample.values[column, is_observed]
        return any(is_constant_within(values, codes[is_observed]) for codes in self.sample.fixed_effects)

    def specify_equation(
        self, dag: Bools, response: int, causes: Collection[int] = (), covariates: Iterable[Term] | None = None
    ) -> Specification:
        """Return the terms of `response`. A user's graph is taken as it is; otherwise the data may add and drop lags.

        `causes` are included even without an edge, and with their parents, since a search may have missed either.
        `covariates` replace all columns but `causes` and `response`.
        """
        parents, structure = self.get_parents(dag, response), self.structure
        same_step_descendants = DirectedGraph(dag[: len(self.names), : len(self.names)]).find_descendants([response])

        def is_allowed(term: Term) -> bool:
            node = self.get_node(term)
            node = self.get_node(term._replace(lag=self.lags[0])) if node is None and self.lags else node
            is_ordered = term.lag > 0 or term.column not in same_step_descendants
            return node is not None and is_ordered and bool(self.allowed_edges[node, response])

        dynamic = frozenset(term for term in parents if term.column in (response, *causes))
        is_exact = covariates is not None
        if covariates is None:
            covariates = parents - dynamic
            if not structure.is_user_graph:
                confounders = {term for cause in causes for term in self.get_parents(dag, cause)}
                confounders = {
                    term for term in confounders if term.column not in (response, *causes) and is_allowed(term)
                }
                if len(parents | confounders) * _MIN_STEPS_PER_COVARIATE <= self.sample.step_count:
                    covariates |= confounders
        required = {term for term in covariates if not self.is_group_level(term.column)}
        extra_count = 0 if self.is_short_panel else self.time_index.median_series_length // _MIN_STEPS_PER_LAG
        error_lags = {*range(1, min(max(extra_count, 1), _MAX_ERROR_LAG) + 1), *self.lags}
        optional = set() if self.is_short_panel else {Term(ERROR, lag) for lag in error_lags}
        if structure.is_user_graph:
            required, dynamic = required | dynamic, frozenset()
        else:
            extra_lags = range(min(extra_count, _MAX_EXTRA_LAG) + 1)
            neighbours = (Term(term.column, lag) for term in required for lag in extra_lags[:2])
            optional |= set(() if is_exact else filter(is_allowed, neighbours))
            optional |= set(
                filter(is_allowed, (Term(j, lag) for j in (response, *causes) for lag in (*extra_lags, *self.lags)))
            )
            for cause in causes:  # Without a term, the interval would have no width.
                required.update([*filter(is_allowed, (Term(cause, lag) for lag in (0, *self.lags)))][:1])
        calendar_causes = set(causes).intersection(() if structure.is_user_graph else self._calendar_columns)
        if calendar_causes:  # A cycle's lags and carry-over are indistinguishable from the cycle itself.
            dynamic, optional = frozenset(), {term for term in optional if term.column not in (response, *causes)}
        optional |= {
            term._replace(is_spline=True)
            for term in required | dynamic | optional
            if term.column not in (response, ERROR) and len(self.sample.get_knots(term.column))
        }
        return Specification(response, frozenset(required), dynamic, frozenset(optional))

    def build_sample(
        self, specifications: Iterable[Specification], values: Floats | None = None, outcome: int = -1
    ) -> SeriesSample:
        """Return the sample for a system of equations, with time fixed effects and Nickell's correction in a panel.

        `values` replace the table's. They may have further columns, and in them `outcome` is numeric.
        """
        sample = self.sample
        if values is not None:
            is_categorical = tuple(
                j != outcome and j < len(self.names) and sample.is_categorical[j] for j in range(len(values))
            )
            sample = replace(sample, values=values, is_categorical=is_categorical)
        columns = sorted(
            {
                j
                for each in specifications
                for j in (each.response, *(term.column for term in each.required | each.initial))
            }
        )
        times = np.unique_inverse(self.time_index.time_indices).inverse_indices
        if sample.step_count >= _MIN_SERIES_FOR_TIME_EFFECTS * (times.max() + 1) and not any(
            is_constant_within(np.nan_to_num(sample.values[j]), times) for j in columns
        ):
            sample = replace(sample, fixed_effects=(*sample.fixed_effects, times))
        return self._correct_short_panel(sample, columns) if self.is_short_panel and self.lags else sample

    def fit_equation(
        self, sample: SeriesSample, specification: Specification, causes: Collection[int] = ()
    ) -> Equation:
        """Fit an equation with the trends, level shifts and seasons of its response and of `causes`."""
        key = specification, tuple(causes)
        if sample is self.sample and key in self._equations:
            return self._equations[key]
        equation = fit_equation(sample, specification, self._build_baseline(sample, specification, causes))
        if sample is self.sample:
            self._equations[key] = equation
        return equation

    def _build_baseline(self, sample: SeriesSample, specification: Specification, causes: Collection[int]) -> Floats:
        times, blocks = self.time_index.time_indices, [np.empty((0, sample.step_count))]
        if not self._has_baseline or len(sample.fixed_effects) > len(self.sample.fixed_effects):
            return blocks[0]
        covariates = {term.column for term in specification.required if term.column < len(self.names)}
        columns = sorted({specification.response, *causes, *filter(self.is_schedule, covariates)})
        for series in range(self.series_count):
            steps = self.time_index.series == series
            terms = find_deterministic_terms(
                sample.values[columns][:, steps] / np.array([*map(sample.get_scale, columns)])[:, None],
                times[steps],
                [sample.is_categorical[j] for j in columns],
            )
            terms.degree = max(terms.degree, int(specification.is_step))
            basis = terms.build_basis(times[steps])
            blocks.append(np.zeros((len(basis), sample.step_count)))
            blocks[-1][:, steps] = basis
        return np.concatenate(blocks)

    def _correct_short_panel(self, sample: SeriesSample, columns: list[int]) -> SeriesSample:
        """Add back to the current values the dependence on their past that each series' mean removes."""
        columns = [j for j in columns if not sample.is_categorical[j] and not self.is_group_level(j)]
        scales = np.array([*map(sample.get_scale, columns)])[:, None]
        lagged = np.vstack([sample.shift_values(sample.values[columns] / scales, lag) for lag in (0, *self.lags)])
        steps = np.flatnonzero(~np.isnan(lagged).any(axis=0))
        series, times = self.time_index.series[steps], self.time_index.time_indices[steps]
        if len(steps) - len(np.unique_values(series)) < 2 * len(lagged) or not columns:
            return sample
        within = remove_group_means(lagged[:, steps], [codes[steps] for codes in sample.fixed_effects])
        correction, efficiency = estimate_bias_correction(np.cov(within), self.lags, series, times)
        current_values = sample.values.copy()
        current_values[columns] += scales * (correction @ lagged[len(columns) :])
        return replace(sample, current_values=current_values, efficiency=efficiency)


def get_series_model(result: Discovery) -> SeriesModel | None:
    """Return the model, or None unless the rows have lags or are one series. It is cached."""
    cache, source = get_causal_model(result).cache, result.source
    if SeriesModel not in cache:
        assert source.data.table is not None
        step_size = source.design.step if source.design.lags else find_step_size(source.data.table.roles)
        model = SeriesModel(result, step_size) if source.design.lags or step_size else None
        cache[SeriesModel] = model if model and (model.lags or model.series_count == 1) else None
    series_model: SeriesModel | None = cache[SeriesModel]
    return series_model
