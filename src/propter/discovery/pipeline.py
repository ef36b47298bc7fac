"""From data to a `Discovery`: prepare the table, validate the knowledge, fit, and map indices back to names."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from propter.core.arrays import Bools
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_names
from propter.core.run import Run
from propter.data.options import DataOptions
from propter.data.schema import MIN_ROWS
from propter.discovery.derived_outcome import DerivedOutcome
from propter.discovery.knowledge_conflicts import find_knowledge_conflicts
from propter.discovery.knowledge_input import KnowledgeInput
from propter.discovery.outcome_prior import orient_toward_outcome
from propter.discovery.record import Discovery, Evidence
from propter.discovery.source import DataSource, select_file_paths
from propter.discovery.stationary import (
    build_temporal_knowledge,
    expand_knowledge_to_lags,
    get_edge_lag,
    remove_edges_between_lags,
)
from propter.discovery.weights import compute_edge_weights
from propter.graph.constraints import Constraints
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.graph.marks import ARROW, Rule, find_nonzero_indices
from propter.methods.base import Fit, Method
from propter.methods.evidence import LATENT_CONFOUNDER_MEASURE
from propter.preprocessing.pipeline import PreparedData, prepare_data
from propter.preprocessing.view import SearchView

_RULE_NAMES = [rule.name.lower() for rule in Rule]


@dataclass(frozen=True)
class DiscoveryProblem:
    """A prepared table with its background knowledge. The methods that run on it share a cache of intermediate results.

    Attributes:
        table: what the methods read: the data's view, or a subsample of it.
        knowledge: as given by the user.
        implied: the knowledge that temporal order or an event log adds.
    """

    data: PreparedData
    table: SearchView
    source: DataSource
    knowledge: Knowledge
    implied: Knowledge
    # With `init=False`, a copy for another table starts with empty caches.
    _caches: dict[Hashable, dict[Hashable, Any]] = field(init=False, default_factory=lambda: defaultdict(dict))

    @classmethod
    def from_data(
        cls,
        raw_data: Any,
        options: DataOptions,
        knowledge_input: Knowledge | KnowledgeInput,
        run: Run,
        implied: Knowledge | None = None,
    ) -> Self:
        """Read and prepare `raw_data`, and validate the knowledge against its columns."""
        run.report_progress("Reading the table")
        if not isinstance(knowledge_input, KnowledgeInput):
            knowledge_input = KnowledgeInput(knowledge_input)
        data = prepare_data(raw_data, options, get_protected_columns=knowledge_input.get_protected_columns)
        knowledge, source = (
            knowledge_input.resolve([*data.nodes, *data.excluded_columns]),
            DataSource.from_data(raw_data, data),
        )
        for pair in data.table.roles.censored_times if data.table else ():
            knowledge = knowledge.merge_column(pair.event, pair.duration)
        source.other_inputs += select_file_paths(knowledge_input.knowledge)
        for name in (*(name for pair in knowledge.required for name in pair), knowledge.outcome):
            if name in data.excluded_columns:
                raise InputError(
                    f"The knowledge needs {name!r}, which was left out. {' '.join(map(str, data.diagnostics))}"
                )
        problem = cls(data, data.view, source, knowledge, implied or build_temporal_knowledge(data.view))
        problem._validate_required_edges()
        return problem

    def with_table(self, table: SearchView) -> Self:
        """Return the same problem for other rows of the same variables."""
        return replace(self, table=table)

    def fit(self, method: Method, run: Run) -> tuple[Method, Fit]:
        """Return the method that ran, which for `auto` is the one that it selected, and its fit."""
        derived = self._derived_outcome
        table = self.table if derived is None else self.table.select_columns(derived.searched)
        method, notes = method.resolve(table)
        self._validate_method(method)
        if method.allows_feedback:  # Its equations must cover every node.
            table, derived = self.table, None
        if table.manipulated is not None and not method.uses_experiments:
            table = _select_observational_rows(table, method)
            notes.append(
                Diagnostic.create("interventional_rows_excluded", method=method.name, row_count=table.row_count)
            )
        constraints = Constraints(self._node_knowledge, table.names, self.implied)
        fit = method.fit(table, constraints, run.with_memo(self._get_cache(method, run.seed)))
        if constraints.outcome is not None and not method.weighs_outcome:
            orient_toward_outcome(fit, constraints.outcome)
        if self.knowledge.confounded:
            _add_confounded_edges(fit, constraints.confounded)
        remove_edges_between_lags(fit, table)
        fit.notes = [*notes, *fit.notes]
        return method, fit if derived is None else derived.extend_fit(fit, self.table)

    def has_cached_stage(self, method: Method, seed: int) -> bool:
        """Return whether the expensive stage of `method` is cached, by it or by a setting that shares the stage."""
        return method.costly_part in self._get_cache(method, seed)

    def build_graph(self, fit: Fit) -> Graph:
        return Graph.from_marks(fit.marks, self.table.names, order=self.data.nodes)

    def build_discovery(self, method: Method, fit: Fit, run: Run) -> Discovery:
        """Convert a fit over variable indices to a `Discovery` over column names, with weights and diagnostics."""
        table, nodes, names = self.table, self.data.nodes, self.table.names
        graph, indices = self.build_graph(fit), {name: j for j, name in enumerate(names)}
        sources, targets = (np.array([indices[edge[end]] for edge in graph.edges], np.int64) for end in (0, 1))
        user_constraints = Constraints(self._node_knowledge, names)
        diagnostics = [*self.data.diagnostics, *map(Diagnostic.from_note, fit.notes)]
        if run.stopped:
            diagnostics.append(Diagnostic.create("time_limit_reached"))
        if user_constraints:
            diagnostics += find_knowledge_conflicts(table, user_constraints, fit.marks)
        probabilities = None
        if fit.probabilities is not None:
            order = [indices[name] for name in nodes]
            probabilities = pd.DataFrame(fit.probabilities[np.ix_(order, order)].astype(float).round(4), nodes, nodes)
        implied, searched_names = self.implied, names
        if (derived := self._derived_outcome) is not None and not method.allows_feedback:
            implied, searched_names = derived.extend_knowledge(implied, names), [names[j] for j in derived.searched]
        evidence = Evidence(
            rules=_get_rule_names(fit, names, user_constraints),
            measures={name: matrix[sources, targets].round(4).tolist() for name, matrix in fit.measures.items()},
            triples={kind: [tuple(names[j] for j in t) for t in triples] for kind, triples in fit.triples.items()},
            curves=fit.curves,
            method_specific=[record.attach_names(searched_names, nodes) for record in fit.evidence],
        )
        return Discovery(
            graph=graph,
            method=method.name,
            output=fit.graph_type,
            options={name: _strip_directory(value) for name, value in method.options.items()},
            seed=run.seed,
            knowledge=self.knowledge,
            implied=implied,
            diagnostics=diagnostics,
            weights=compute_edge_weights(table, fit, sources, targets).tolist(),
            probabilities=probabilities,
            score=fit.score,
            evidence=evidence,
            source=self.source,
        )

    @cached_property
    def _node_knowledge(self) -> Knowledge:
        return expand_knowledge_to_lags(self.knowledge, self.data.view)

    @cached_property
    def _derived_outcome(self) -> DerivedOutcome | None:
        if self.implied.parts and self.table.timeline is None:  # An event log states its own definitions.
            return None
        return DerivedOutcome.from_view(self.table, self.data.derived_columns, self._build_constraints())

    def _get_cache(self, method: Method, seed: int) -> dict[Hashable, Any]:
        """Return the cache for the rows that `method` reads, which depend on whether it uses interventional data."""
        return self._caches[seed, method.uses_experiments and self.table.manipulated is not None]

    def _build_constraints(self) -> Constraints:
        return Constraints(self._node_knowledge, self.table.names, self.implied)

    def _validate_required_edges(self) -> None:
        if self.knowledge.required:
            constraints, names = self._build_constraints(), self.table.names
            for a, b in np.argwhere(constraints.required & constraints.forbidden):
                raise InputError(
                    f"The knowledge requires {names[a]!r} to cause {names[b]!r}, against the order of time."
                )

    def _validate_method(self, method: Method) -> None:
        if method.needs_lags and not self.source.options.lags:
            raise InputError(f"{method.name!r} is for series. Give time=, or lags='auto' if the rows are in order.")
        if self.table.column_count > method.max_columns:
            raise InputError(
                f"{method.name!r} takes at most {method.max_columns:,} columns, as its running time grows too fast "
                f"beyond that; the table has {self.table.column_count:,}. Use 'pc', or select fewer with columns=."
            )
        if unsupported := (self._node_knowledge.parts | self.implied.parts) - method.accepts:
            raise InputError(
                f"{method.name!r} cannot honour the knowledge's {format_names(sorted(unsupported))}. "
                "Remove those constraints, or use 'auto', 'boss', 'fges', 'pc' or 'fci'."
            )
        if not method.allows_feedback:
            self._node_knowledge.check_acyclic()


def _add_confounded_edges(fit: Fit, is_confounded: Bools) -> None:
    fit.marks[is_confounded] = ARROW
    if fit.rules is not None:
        fit.rules[is_confounded] = Rule.KNOWLEDGE
    if fit.probabilities is not None:
        fit.measures.setdefault(LATENT_CONFOUNDER_MEASURE, np.zeros(fit.marks.shape))[is_confounded] = 1


def _select_observational_rows(table: SearchView, method: Method) -> SearchView:
    assert table.manipulated is not None
    rows = np.flatnonzero(~table.manipulated.any(axis=0))
    if len(rows) < MIN_ROWS:
        raise InputError(
            f"{method.name!r} cannot use rows from experiments, and there are no others. "
            "'auto', 'boss' and 'fges' use every row."
        )
    return replace(table.take_rows(rows), manipulated=None)


def _get_rule_names(fit: Fit, names: list[str], user_constraints: Constraints) -> dict[tuple[str, str], str]:
    """Name the rule behind each mark. A search records temporal order as knowledge, so that is relabelled here."""
    if fit.rules is None:
        return {}
    sources, targets = find_nonzero_indices(fit.rules)
    rules = fit.rules[sources, targets]
    if (is_knowledge := rules == Rule.KNOWLEDGE).any():
        directions = user_constraints.orientation_rules
        from_user = directions[sources, targets] | directions[targets, sources]
        from_user[[get_edge_lag(names[a], names[b]) > 0 for a, b in zip(sources, targets, strict=True)]] = 0
        rules = np.where(is_knowledge & (from_user == 0), Rule.TIME, rules)
    entries = zip(sources.tolist(), targets.tolist(), rules.tolist(), strict=True)
    return {(names[a], names[b]): _RULE_NAMES[rule] for a, b, rule in entries}


def _strip_directory(option: Any) -> Any:
    """Reduce an absolute path to its file name, so that a shared result does not disclose local directories."""
    return Path(option).name if isinstance(option, str | PathLike) and Path(option).is_absolute() else option
