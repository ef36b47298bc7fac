"""An estimand resolved against a result's table and study design."""

import re
from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.data.schema import Kind
from propter.data.table import Table
from propter.discovery.explanation import get_column_name
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.survival import select_default_horizon
from propter.effects.identification import Nodes, Query
from propter.effects.model import get_causal_model
from propter.effects.panels import MIN_UNIT_COUNT, Panel, get_panel
from propter.effects.values import encode_outcome, format_value, has_levels
from propter.graph.nodes import Node
from propter.graph.separation import DirectedGraph

_MIN_OBSERVATIONAL_ROWS = 30
_MIN_LEVEL_COUNT = 10
_MIN_PERIODS_WITH_FEEDBACK = 15
_CONTROL_LABEL = re.compile(
    r"placebo|control|ctrl|none|no|untreated|baseline|wild.?type|wt|vehicle|sham|usual.care", re.IGNORECASE
)


class Study:
    """The arrays that the estimators read. Nodes are indices into `table`, and into `structure`.

    Attributes:
        outcome: the values, the indicator of the level `outcome_label`, or a censored duration.
        events: for a censored outcome, 1 where the event was observed; otherwise None.
        is_usable: the rows that have the treatment and the outcome, and no intervention on another column.
        panel: the units and periods, if a panel estimator applies; otherwise None.
        is_adoption: whether the treatment switches on in some of the panel's units, and stays on.
    """

    def __init__(self, result: Discovery, estimand: Estimand, masked_columns: Collection[str] = ()) -> None:
        """Read the ambiguous codes of `masked_columns` as missing values."""
        self.result, self.estimand, model = result, estimand, get_causal_model(result)
        self.structure, resolve_name = model.structure, model.table.roles.resolve_name
        a = self.structure.get_node_index(resolve_name(estimand.treatment))
        b = self.structure.get_node_index(resolve_name(estimand.outcome), as_outcome=True)
        if a == b:
            is_same_column = estimand.treatment == estimand.outcome
            reason = f" {estimand.treatment!r} and {estimand.outcome!r} are one censored time." * (not is_same_column)
            raise InputError(f"An effect needs two different columns.{reason}")
        self.query = Query(a, b)
        mediators = self.get_nodes("mediator", estimand.mediators)
        self.query = Query(a, b, mediators, estimand.is_direct and not mediators)
        self.panel, self.is_adoption = self._select_panel()
        table = model.table if self.panel is None else self.panel.table
        self.table: Table = table.mask_ambiguous_codes(list(masked_columns)) if masked_columns else table
        self.treatment, self.treatment_variable = self.table.values[a], self.table.variables[a]
        self.outcome, self.events, self.outcome_label = read_outcome(self.table, b, estimand.outcome_level)
        self.is_usable = self._find_usable_rows()
        self._validate_estimand()

    def get_nodes(self, option: str, names: Iterable[str]) -> Nodes:
        """Return the nodes of the columns that `option` names."""
        table = get_causal_model(self.result).table
        nodes = frozenset(map(table.get_column_index, names))
        if any(table.roles.resolve_name(table.names[node]) in self.get_names(self.query[:2]) for node in nodes):
            raise InputError(f"{option}= cannot hold the treatment or the outcome.")
        return nodes

    def get_names(self, nodes: Iterable[int]) -> list[str]:
        return sorted(self.structure.names[node] for node in nodes)

    def sort_nodes(self, nodes: Iterable[int]) -> list[int]:
        """Return `nodes` in name order, which does not depend on the order of the table's columns."""
        return sorted(nodes, key=self.structure.names.__getitem__)

    def format_level(self, value: float) -> str:
        return format_value(self.treatment_variable, value)

    @property
    def is_randomized(self) -> bool:
        return bool(self.structure.constraints.randomized[self.query.treatment])

    @cached_property
    def has_feedback(self) -> bool:
        """Whether the outcome affects the treatment, at any lag."""
        return self.query.treatment in self._summary_graph.find_descendants([self.query.outcome])

    @cached_property
    def levels(self) -> tuple[float, ...] | None:
        """A discrete treatment's levels. The first is the reference: a named control, the lower of two, or the mode."""
        if not has_levels(self.treatment_variable):
            return None
        counts = pd.Series(self.treatment[self.is_usable]).value_counts().sort_index()
        if len(counts) > 2:
            counts = counts.sort_values(ascending=False, kind="stable")
            counts = counts.iloc[: max((counts >= _MIN_LEVEL_COUNT).sum(), 2)]
        levels = sorted(counts.index, key=lambda level: not _CONTROL_LABEL.fullmatch(self.format_level(level)))
        return tuple(levels) or None

    @cached_property
    def horizon(self) -> float | None:
        """The requested horizon; or else the default of a censored outcome, or of a panel's distributed lag."""
        if self.estimand.horizon is not None or self.estimand.scale == "hazard_ratio" or self.is_adoption:
            return self.estimand.horizon
        if self.events is not None:
            rows = np.flatnonzero(self.is_usable)
            return (
                select_default_horizon(self.build_sample(rows), self.events[rows]) if self.events[rows].any() else None
            )
        if self.panel is None or self.has_feedback or self.treatment_variable.kind == Kind.CATEGORY:
            return None
        a, b = self.query[:2]
        lags = {node: Node.parse(self.structure.names[node]).lag for node in self._find_lags_of({a})}
        graph = self.structure.possibly_directed_graph.copy_without_edges(lags, lags)
        return max((lags[node] for node in graph.find_ancestors([b]).intersection(lags)), default=0) or None

    @cached_property
    def ineligible_nodes(self) -> Nodes:
        """The nodes that the study design bars as covariates."""
        nodes = {node for node in self.structure.nodes if self.table.find_censored_time(self.table.names[node])}
        nodes |= set(filter(self.find_ambiguous_censoring, self.structure.nodes))
        if self.panel is not None and not self.has_feedback:
            # A lagged outcome would bias the fixed effects, and the other lags lie on causal paths.
            nodes |= self._find_lags_of(self._summary_graph.find_descendants(self.query[:2]))
        return frozenset(nodes)

    def find_ambiguous_censoring(self, node: int) -> Diagnostic | None:
        return find_ambiguous_censoring(self.result, self.structure.names[node])

    def build_sample(self, rows: Ints, covariates: Iterable[int] = ()) -> Sample:
        """Return the sample of `rows`, with the weights, fixed effects and clusters of the study design."""
        roles = self.table.roles
        fixed_effects = [grouping.codes[rows] for grouping in roles.groups]
        clusters = [grouping.codes[rows] for grouping in roles.clusters]
        if self.panel is not None:
            fixed_effects.append(np.unique_inverse(self.panel.periods[rows]).inverse_indices)
            if not clusters and self.panel.unit_count >= MIN_UNIT_COUNT:
                clusters.append(self.panel.units[rows])
        weights = None if roles.sample_weight is None else roles.sample_weight[rows]
        columns = self.build_covariates(covariates, rows)
        return Sample(self.treatment[rows], self.outcome[rows], columns, weights, tuple(fixed_effects), tuple(clusters))

    def build_covariates(self, nodes: Iterable[int], rows: Ints) -> tuple[Covariate, ...]:
        return tuple(build_covariate(self.table, node, rows) for node in self.sort_nodes(nodes))

    def _select_panel(self) -> tuple[Panel | None, bool]:
        """Dynamic questions stay with distributed lags: one lag, a few long series, or lagged feedback."""
        a, b = self.query[:2]
        panel, names = get_panel(self.result), self.get_names((a, b))
        if panel is None or any(get_column_name(self.result, name) != name for name in names):
            return None, False
        if panel.is_adoption(a):
            return panel, True
        if panel.table.roles.time is None:  # The period was only inferred, and both groupings have fixed effects.
            return None, False
        if not self.result.source.design.lags:
            return panel, False
        is_applicable = panel.is_wide
        if self.has_feedback:  # The lags are then confounders, which bias fixed effects unless the series are long.
            is_applicable &= panel.time_index.median_series_length >= _MIN_PERIODS_WITH_FEEDBACK
            is_applicable &= self.estimand.horizon is None and b in self.structure.directed_graph.find_descendants([a])
        return panel if is_applicable else None, False

    @cached_property
    def _columns(self) -> list[int]:
        """For each node, the node of the same column at lag 0."""
        indices = {name: index for index, name in enumerate(self.structure.names)}
        return [indices[get_column_name(self.result, name)] for name in self.structure.names]

    def _find_lags_of(self, columns: Collection[int]) -> set[int]:
        return {node for node, column in enumerate(self._columns) if column in columns and node != column}

    @cached_property
    def _summary_graph(self) -> DirectedGraph:
        """The directed edges between columns, at any lag."""
        adjacency = np.zeros_like(self.structure.layers.directed)
        adjacency[tuple(np.array(self._columns)[np.array(np.nonzero(self.structure.layers.directed))])] = True
        return DirectedGraph(adjacency)

    def _find_usable_rows(self) -> Bools:
        is_usable = ~np.isnan(self.treatment + self.outcome + (0 if self.events is None else self.events))
        if (manipulated := self.table.roles.manipulated) is None:
            return is_usable
        # An intervention on another column changes the system that the estimand refers to.
        is_observational = is_usable & ~np.delete(manipulated, self.query.treatment, axis=0).any(axis=0)
        if is_observational.sum() >= _MIN_OBSERVATIONAL_ROWS:
            return is_observational
        return is_usable & ~manipulated[self.query.outcome]

    def _validate_estimand(self) -> None:
        scale, horizon, outcome = self.estimand.scale, self.estimand.horizon, self.estimand.outcome
        if scale == "hazard_ratio" and self.events is None:
            raise InputError(f"scale='hazard_ratio' needs a censored outcome. Declare {outcome!r} with duration=.")
        if scale == "odds_ratio" and self.outcome_label is None:
            raise InputError(f"scale='odds_ratio' needs a binary or categorical outcome, and {outcome!r} is numeric.")
        if horizon is None or self.events is not None:
            return
        if self.panel is None and not self.result.source.design.lags:
            raise InputError("horizon= needs a series, a panel or a censored outcome. Give time= or duration=.")
        if horizon != int(horizon):
            raise InputError(f"horizon= must be a whole number of periods; it is {horizon:g}.")
        if self.panel is not None and horizon and self.treatment_variable.kind == Kind.CATEGORY:
            raise InputError(f"horizon= needs a numeric or binary treatment, and {self.estimand.treatment!r} is not.")


def find_ambiguous_censoring(result: Discovery, name: str) -> Diagnostic | None:
    """Return the request for the event's coding, if `name` is half of a censored time that could not be read."""
    requests = (each for each in result.diagnostics if each.code == "event_coding_ambiguous")
    return next((each for each in requests if name in each.values.values()), None)


def build_covariate(table: Table, column: int, rows: Ints) -> Covariate:
    return Covariate(table.names[column], table.values[column, rows], table.variables[column].kind == Kind.CATEGORY)


def read_outcome(table: Table, column: int, level: str | None) -> tuple[Floats, Floats | None, str | None]:
    """Return an outcome's values, its event indicators if it is censored, and the level whose probability changes."""
    if (censored_time := table.find_censored_time(table.names[column])) is None:
        values, label = encode_outcome(table, column, level)
        return values, None, label
    label = format_value(table.variables[table.get_column_index(censored_time.event)], censored_time.event_value)
    if level is not None and str(level) != label:
        raise InputError(f"The event is that {censored_time.event!r} is {label}, so level= cannot be {level!r}.")
    return table.values[column], table.get_events(censored_time), label
