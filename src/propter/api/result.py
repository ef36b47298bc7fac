"""The object that `discover` and `fit` return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import pandas as pd
lazy import networkx as nx

from propter.api.drivers import Drivers
from propter.api.storage import format_edges_csv, from_json, to_json
from propter.core import notebook
from propter.core.extras import require_extra
from propter.core.files import FilePath, read_bytes
from propter.core.outputs import OutputDirectory, recover_pending_save, write_files
from propter.discovery.checks import (
    Experiment,
    find_markov_blanket,
    find_rejected_independences,
    select_best_experiment,
)
from propter.discovery.explanation import explain_pair, list_column_names
from propter.discovery.graph_with_data import needs_search_view
from propter.discovery.record import Discovery
from propter.effects.conditional_effects import predict_effects
from propter.effects.drivers import rank_drivers
from propter.effects.effect import Effect
from propter.effects.estimand import Estimand, EstimationOptions, parse_names
from propter.effects.estimation import estimate_effect
from propter.effects.estimators.estimate import Scale
from propter.effects.observations import read_unlagged_rows
from propter.effects.policy import Policy
from propter.effects.policy_learning import learn_policy
from propter.effects.root_causes.incident import Incident
from propter.effects.root_causes.ranking import rank_root_causes
from propter.effects.subgroups import estimate_subgroups
from propter.effects.what_if import counterfactual, intervene
from propter.graph.graph import Graph, load_graph
lazy from propter.api.processes import ProcessResult
lazy from propter.api.surveys import SurveyResult
lazy from propter.effects.network import build_discrete_network
lazy from propter.graph.formats.bif import format_bif
lazy from propter.report.picture import draw_graph
lazy from propter.report.plots import plot_graph
lazy from propter.report.reproduction import build_knowledge_files
lazy from propter.report.result_page import render_result_page
lazy from propter.report.terminal import format_result_heading

SAVED_FILES = ("edges.csv", "graph.svg", "report.html", "result.json")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Discovery):
    """A causal graph, with the evidence for it.

    Attributes:
        edges: a frame of source, target, kind, probability and weight.
        graph: the `Graph`.
        summary: with `lags=`, the summary graph over the columns; otherwise the same graph.
        probabilities: P(row causes column), where the method or `resamples=` gives them; otherwise None.
        diagnostics: each decision taken about the data, and each assumption that looks violated, as a `Diagnostic`.
        notes: the text of each diagnostic.
        models: for 'ling-dg', the models that fit equally well; otherwise None.
        method, options, seed, knowledge: what ran. For 'auto', the method that it chose.
        implied: what time or an event log added to the user's knowledge.
        output: the type of graph, such as a CPDAG or a PAG, which defines its marks.
        score: the value that a score-based search minimised.
        evidence: separating sets, the rule behind each mark, and the like.
    """

    def __post_init__(self) -> None:
        self.source.for_search = needs_search_view(self.method, self.source.options)
        if len(self.weights) == len(self.graph.edges):
            numbers = {"probability": self.edge_probabilities, "weight": self.weights}
            object.__setattr__(self, "graph", self.graph.with_numbers(numbers))

    @classmethod
    def from_discovery(cls, discovery: Discovery) -> Self:
        return cls(**{field.name: getattr(discovery, field.name) for field in fields(Discovery)})

    def explain(self, a: str, b: str) -> str:
        """Explain why the pair has an edge or has none, what oriented it, and how stable that is."""
        return explain_pair(self, a, b)

    def effect(
        self,
        cause: str,
        outcome: str,
        level: str | None = None,
        *,
        among: str | Mapping[str, Any] | None = None,
        adjust: Sequence[str] | None = None,
        direct: bool = False,
        scale: Scale = "difference",
        instrument: str | Sequence[str] | None = None,
        mediator: str | Sequence[str] | None = None,
        horizon: float | None = None,
        learner: Any = None,
    ) -> Effect:
        """Estimate the average effect of `cause` on `outcome`, with the standard estimator for the study design.

        Args:
            level: for an outcome with categories, the category whose probability is estimated.
            among: "treated" (the ATT) or "untreated"; or, for a CATE, columns, each with a value, a list of values,
                or a (low, high) pair.
            adjust: the exact adjustment set, whatever the graph implies.
            direct: also adjust for the outcome's other causes, for the controlled direct effect.
            scale: "difference", "risk_ratio", "odds_ratio" or, for a censored outcome, "hazard_ratio".
            instrument: columns that affect `outcome` only through `cause`, for the local average treatment effect.
            mediator: columns through which to estimate the natural indirect effect; or, with `direct`, around which
                to estimate the natural direct effect.
            horizon: a number of periods in a series or a panel, or a time for a censored outcome.
            learner: a scikit-learn estimator, which replaces the built-in nuisance models.

        Returns:
            An `Effect`, which prints as sentences. Its `estimate` is None if the effect is not estimable.

        Example:
            >>> import propter
            >>> graph = propter.Graph([("age", "dose"), ("age", "cure"), ("dose", "cure")])
            >>> result = propter.fit(propter.simulate(graph=graph).data, graph)
            >>> result.effect("dose", "cure", among={"age": (0, None)}).route
            'adjustment'
        """
        mediators, instruments = parse_names("mediator", mediator), parse_names("instrument", instrument)
        estimand = Estimand(
            cause, outcome, level, population=among, scale=scale, horizon=horizon, mediators=mediators, is_direct=direct
        )
        adjustment_set = None if adjust is None else parse_names("adjust", adjust)
        return self._estimate_effect(estimand, EstimationOptions(adjustment_set, instruments, learner))

    def _estimate_effect(self, estimand: Estimand, options: EstimationOptions) -> Effect:
        return estimate_effect(self, estimand, options)

    def subgroups(self, cause: str, outcome: str, level: str | None = None) -> pd.DataFrame:
        """Estimate effect heterogeneity: the CATE within each level, or each tercile, of the pre-treatment columns.

        Returns:
            A frame of column, group, rows, effect, low, high, p_value and differs, the clearest difference first.
            `p_value` is corrected for the number of columns tested.
        """
        return estimate_subgroups(self, Estimand(cause, outcome, level))

    def predict_effects(
        self,
        cause: str,
        outcome: str,
        rows: Any = None,
        *,
        level: str | None = None,
        horizon: float | None = None,
        learner: Any = None,
    ) -> pd.DataFrame:
        """Predict each row's conditional average treatment effect (CATE) from its pre-treatment columns.

        Args:
            rows: a frame or a file, or one row as a Series or a dict; by default, the table's own rows.
            level, horizon, learner: as for `effect`.

        Returns:
            A frame of estimate, low and high, a 95% interval, with the index of `rows`. `attrs["p_value"]` tests
            whether the effect varies at all, and `attrs["notes"]` has the conclusion and any assumption.
        """
        return predict_effects(self, Estimand(cause, outcome, level, horizon=horizon), rows, learner)

    def learn_policy(
        self,
        cause: str,
        outcome: str,
        cost: float = 0.0,
        *,
        depth: int = 2,
        minimize: bool = False,
        level: str | None = None,
        horizon: float | None = None,
        learner: Any = None,
    ) -> Policy:
        """Learn a shallow tree of whom to treat, which splits only on pre-treatment columns.

        Args:
            cost: of one treatment, in the outcome's units. For a probability, 0.05 is 5 percentage points.
            depth: the most conditions in one rule, from 1 to 3.
            minimize: a lower outcome is better, as it is for churn or death.
            level, horizon, learner: as for `effect`.

        Returns:
            A `Policy`, which prints as rules, with its cross-fitted value and its Qini curve.
        """
        return learn_policy(self, Estimand(cause, outcome, level, horizon=horizon), cost, depth, minimize, learner)

    def drivers(self, outcome: str, level: str | None = None) -> Drivers:
        """Rank the possible causes of `outcome` by the effect of their typical variation.

        Returns:
            A frame in which `effect`, `low` and `high` are for `change`: a switch of level, or a `step` of one
            standard deviation. Those that are `clear` of zero come first, by `importance`. The figures hold if the
            column comes before the outcome, with no latent confounder; `probability` is that of this order, where
            the graph is uncertain. `direct` and `drawn` say whether the graph has an edge from it, and a path.
            Its `plot()` draws the intervals.
        """
        return Drivers.from_ranking(rank_drivers(self, outcome, level), outcome)

    def intervene(self, do: Mapping[str, Any], rows: int = 1000, seed: int = 0) -> pd.DataFrame:
        """Sample rows from the interventional distribution.

        Args:
            do: for each column a value, or a function of its values, such as `lambda wait: 0.8 * wait`.
            rows: the sample size. Each row starts from an observed one; with the same seed, from the same ones.

        Returns:
            A frame. Each extrapolation or untested assumption raises a warning, and is listed in its `attrs["notes"]`.
            `attrs["diagnostics"]` has the fields of each one's `Diagnostic`.
        """
        return intervene(self, do, rows, seed)

    def counterfactual(self, rows: Any, do: Mapping[str, Any], seed: int = 0) -> pd.DataFrame:
        """Return the counterfactual values of `rows`, had some columns been set as for `intervene`.

        Args:
            rows: a frame or a file with the table's columns, or one row as a Series or a dict.
            seed: a level or a count does not determine its row's noise, so the remainder is sampled.

        Returns:
            A frame with the index and the missing values of `rows`.
        """
        return counterfactual(self, rows, do, seed)

    def root_causes(self, incident: Any, outcome: str | None = None) -> pd.DataFrame:
        """Rank the columns by how much their own mechanism changed, in one anomalous row or a window of them.

        Args:
            incident: a frame or a file with the table's columns, or one row as a Series or a dict.
            outcome: the column whose change is to be explained. Changes that cannot reach it then count for less.

        Returns:
            A frame, likeliest first. `score` is how far the column is from what its causes predict, in units of its
            usual noise; `deviation` is the same without its causes. `observed`, `expected` and `usual` are its means.

        Example:
            >>> import propter
            >>> graph = propter.Graph([("disk", "database"), ("database", "site")])
            >>> system = propter.simulate(graph=graph)
            >>> propter.fit(system.data, graph).root_causes(system.intervene({"database": 6}, 5)).column[0]
            'database'
        """
        return rank_root_causes(Incident(self, read_unlagged_rows(self, incident, allow_new_levels=True)), outcome)

    def markov_blanket(self, column: str) -> list[str]:
        """Return the columns given which, by the graph, `column` is independent of all the others."""
        return find_markov_blanket(self, column)

    def to_networkx(self) -> nx.DiGraph[str]:
        """Return the graph with each edge's `kind`, `probability` and `weight`. An undirected edge is two arcs."""
        return self.graph.to_networkx()

    def to_bif(self) -> str:
        """Return the fitted model as BIF text, if the graph is a DAG and every column has a few levels."""
        return format_bif(build_discrete_network(self))

    def check(self) -> pd.DataFrame:
        """Return the conditional independences that the graph implies and the data rejects."""
        return find_rejected_independences(self)

    def best_experiment(self) -> Experiment | None:
        """Return the column whose randomisation would orient the most edges, or None if all are oriented."""
        return select_best_experiment(self)

    def save(
        self,
        folder: FilePath,
        truth: Graph | FilePath | None = None,
        outcome: str | None = None,
        *,
        force: bool = False,
        include_rows: bool = False,
    ) -> Path:
        """Write edges.csv, result.json, graph.svg and report.html atomically: all of them, or none.

        Knowledge that flags cannot spell also goes into knowledge.toml, for the report's command to read.

        Args:
            folder: the output directory, created if missing. `propter.load` opens it, even if moved with its data.
            truth: a graph, or a graph file, with which the report compares this one.
            outcome: a column whose drivers open the report.
            force: replace files of those names that propter did not write. An input is never replaced.
            include_rows: embed scatter plots of single rows, and labels that may name people. By default the files
                hold only aggregates, apart from a derived table such as cases.csv.

        Returns:
            The output directory.
        """
        return save_result(self, folder, truth, outcome, force=force, include_rows=include_rows)

    def _remove_identifiers(self) -> Self:
        """Return the result as it is saved by default: with no evidence that names a person or describes one row."""
        return self

    def _build_extra_files(self, output_directory: Path) -> dict[str, str]:
        return {}

    def _get_page_options(self, outcome: str | None) -> dict[str, Any]:
        return {"outcome": outcome}

    def draw(self, path: FilePath) -> None:
        """Save the picture as SVG, PNG or PDF, according to the suffix."""
        write_files({Path(path): draw_graph(self, Path(path).suffix.lower().lstrip("."))})

    def plot(self, axes: Any = None) -> Any:
        """Draw the picture of the graph, and return the Matplotlib axes. Needs the extra `plot`."""
        require_extra("plot", "Result.plot")
        return plot_graph(self, axes)

    def _repr_html_(self) -> str:
        return notebook.render_output(
            notebook.render_text(format_result_heading(self)),
            notebook.render_svg(draw_graph(self, "svg"), "The causal graph"),
            notebook.render_details("Edges", notebook.render_table(self.edges)),
            notebook.render_notes(self.notes),
        )

    def _repr_svg_(self) -> str:
        return draw_graph(self, "svg").decode()

    def __repr__(self) -> str:
        return f"<Result of {self.method}: {len(self.graph.edges)} edges among {len(list_column_names(self))} columns>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and to_json(self._remove_identifiers()) == to_json(other._remove_identifiers())

    def __hash__(self) -> int:
        return hash(self.graph)


def save_result(
    result: Result,
    output_directory: FilePath,
    truth: Graph | FilePath | None = None,
    outcome: str | None = None,
    *,
    force: bool = False,
    include_rows: bool = False,
    translate_hint: Callable[[str], str] = str,
) -> Path:
    """Implement `Result.save`. `translate_hint` words the report's hints for the interface that saves it."""
    saved, directory = result if include_rows else result._remove_identifiers(), Path(output_directory)
    extra_files, true_graph = saved._build_extra_files(directory), None if truth is None else load_graph(truth)
    page_options = saved._get_page_options(outcome) | {"include_rows": include_rows}
    files = {
        "edges.csv": format_edges_csv(result),
        "graph.svg": result._repr_svg_(),
        "report.html": render_result_page(saved, true_graph, translate_hint=translate_hint, **page_options),
        "result.json": to_json(saved, directory),
    }
    files |= build_knowledge_files(result, directory)
    inputs = (*result.source.other_inputs, truth, None if extra_files else result.source.path)
    return OutputDirectory(output_directory, force, inputs).write(extra_files | files)


def load(path: FilePath, data: Any = None) -> Result:
    """Open what `Result.save` wrote, under this release or an earlier one.

    Args:
        path: the output directory, or its result.json.
        data: the table, if it was not a file or has moved. Only questions such as `explain` need it.

    Returns:
        The `Result`.

    Example:
        >>> import propter, tempfile
        >>> result = propter.discover(propter.simulate(4).data, "pc")
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     propter.load(result.save(directory)) == result
        True
    """
    file = Path(path) / "result.json" if Path(path).is_dir() else Path(path)
    recover_pending_save(file.parent)
    result = _create_result(from_json(read_bytes(file), file))
    if data is not None:
        result.source.attach(data)
    return result


def _create_result(discovery: Discovery) -> Result:
    """Return `discovery` as the subclass of `Result` that its evidence calls for."""
    if discovery.evidence.find("process") is not None:
        return ProcessResult.from_discovery(discovery)
    if discovery.evidence.find("survey") is not None:
        return SurveyResult.from_discovery(discovery)
    return Result.from_discovery(discovery)
