"""The server's tools. An assistant reads each one's docstring, and the descriptions of its parameters."""

from dataclasses import asdict, replace
from itertools import count, islice
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from propter.api.discovery import discover
from propter.api.incidents import find_root_causes
from propter.api.options import split_options
from propter.api.result import Result, load
from propter.core.errors import InputError
from propter.data.options import DataOptions
from propter.discovery.questions import build_answer_rules
from propter.documents import builders, schema
from propter.effects.estimators.estimate import Scale
from propter.graph.answers import Answer, list_statements, merge_answer
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.mcp.inputs import open_table
from propter.mcp.roots import RootDirectories
from propter.methods import METHODS
from propter.preprocessing.pipeline import prepare_data
from propter.report.effects_chart import suppress_small_cells
from propter.report.incident_page import withhold_rows
from propter.report.privacy import MIN_CELL_SIZE, pseudonymize_levels

_MAX_RESULTS = 16
_MAX_LISTED_FILES = 200

_OPTIONS_HELP = " ".join(f"`{name}`: {option.help}" for name, option in DataOptions.declared_options().items())

DataPath = Annotated[str, Field(description="A CSV, Excel, Parquet, JSON, SQLite, Stata, SPSS or SAS file.")]
TableOptions = Annotated[dict[str, Any] | None, Field(description=f"Rarely needed. {_OPTIONS_HELP}")]
SearchOptions = Annotated[
    dict[str, Any] | None,
    Field(
        description="The options of `profile_table`; `hidden` or `cycles` to allow latent confounders or feedback; "
        "`seed`, `time_limit` in seconds, `resamples`; and the method's hyperparameters."
    ),
]
Level = Annotated[str | None, Field(description="For an outcome with categories, the one whose probability counts.")]
Horizon = Annotated[float | None, Field(description="Periods of a series or panel, or a time for a censored outcome.")]


class _Analysis(NamedTuple):
    """Questions go to `public_result`, whose rare and identifying levels have pseudonyms.

    `method` and `options` repeat the search.
    """

    result: Result
    public_result: Result
    method: str
    options: dict[str, Any]


class Tools:
    """The latest `_MAX_RESULTS` results stay in memory. No call changes one: a correction makes a new result."""

    def __init__(self, roots: RootDirectories) -> None:
        self._roots = roots
        self._analyses: dict[str, _Analysis] = {}
        self._result_numbers = count(1)

    def list_files(self, pattern: str = "*") -> schema.FilesDocument:
        """List up to 200 of the files that the server may read, by a glob pattern such as "*.csv"."""
        return builders.build_files_document(islice(self._roots.iterate_files(pattern), _MAX_LISTED_FILES))

    def profile_table(self, path: DataPath, options: TableOptions = None) -> schema.ProfileDocument:
        """Describe a table's columns: types, missing values, means and levels, and any flaw that was found in it."""
        with open_table(self._roots, path, options or {}) as keywords:
            return builders.build_profile_document(prepare_data(keywords["data"], split_options(keywords)[0]))

    def discover(
        self,
        path: DataPath,
        knowledge: Annotated[schema.Knowledge | str | None, Field(description="An object, or a file's path.")] = None,
        descriptions: Annotated[
            dict[str, str] | str | None, Field(description="What each column means, or a data dictionary's path.")
        ] = None,
        method: Annotated[str, Field(description=f"One of {', '.join(METHODS)}.")] = "auto",
        options: SearchOptions = None,
    ) -> schema.ResultDocument:
        """Find the causal graph behind a table, and return it with a `result_id` for the other tools.

        Data alone often reverses an edge, so state what you are sure of as `knowledge`: above all `tiers` in time
        order, and the `fixed` and `randomized` columns. Every statement but `outcome` is a hard constraint.
        """
        options = dict(options or {})
        if knowledge is not None:
            options["knowledge"] = knowledge if isinstance(knowledge, str) else Knowledge(**knowledge)
        if descriptions is not None:
            options["descriptions"] = descriptions
        return self._run_search(path, method, options)

    def update_knowledge(
        self, result_id: str, added: schema.Knowledge | None = None, withdrawn: schema.Knowledge | None = None
    ) -> schema.ResultDocument:
        """Correct a graph: add or withdraw statements, search again, and return the new result.

        A new statement replaces the earlier ones that it contradicts, and new `tiers` replace the old.
        """
        result, _, method, options = self._get_analysis(result_id)
        if type(result) is not Result or result.source.path is None or method not in METHODS:
            raise InputError(f"Only a result of `discover` can be corrected, and {result_id!r} is not one.")
        additions, rules = Knowledge(**added or {}), build_answer_rules(result)
        knowledge = merge_answer(result.knowledge, Answer((), list_statements(Knowledge(**withdrawn or {}))), rules)
        knowledge = merge_answer(
            replace(knowledge, tiers=()) if additions.tiers else knowledge, Answer(list_statements(additions)), rules
        )
        knowledge = replace(knowledge, tiers=additions.tiers or knowledge.tiers)
        return self._run_search(result.source.path, method, options | {"knowledge": knowledge})

    def check_result(self, result_id: str) -> schema.CheckDocument:
        """Say where the data contradicts the knowledge or the graph, and which questions are most worth answering."""
        return builders.build_check_document(self._get_analysis(result_id).public_result)

    def explain_edge(self, result_id: str, a: str, b: str) -> schema.ExplanationDocument:
        """Explain why two columns have an edge or have none, what oriented it, and how stable that is."""
        return builders.build_explanation_document(self._get_analysis(result_id).public_result, a, b)

    def estimate_effect(
        self,
        result_id: str,
        cause: str,
        outcome: str,
        level: Level = None,
        among: Annotated[
            str | dict[str, Any] | None,
            Field(description='"treated", "untreated", or for each column a value, a list or {"low": 1, "high": 2}.'),
        ] = None,
        adjust: Annotated[list[str] | None, Field(description="The exact covariates, whatever the graph says.")] = None,
        direct: bool = False,
        scale: Scale = "difference",
        instrument: list[str] | None = None,
        mediator: list[str] | None = None,
        horizon: Horizon = None,
    ) -> schema.EffectDocument:
        """Estimate what setting `cause` would do to `outcome`, with a 95% interval. Relay `summary` in full."""
        result = self._get_analysis(result_id).public_result
        if isinstance(among, dict):
            among = {name: _parse_condition(name, condition) for name, condition in among.items()}
        effect = result.effect(
            cause,
            outcome,
            level,
            among=among,
            adjust=adjust,
            direct=direct,
            scale=scale,
            instrument=instrument,
            mediator=mediator,
            horizon=horizon,
        )
        if effect.rows is not None and len(effect.rows) < MIN_CELL_SIZE:
            raise InputError(f"among= must select at least {MIN_CELL_SIZE} rows.")
        return builders.build_effect_document(replace(suppress_small_cells(result, effect), counterfactual=None))

    def rank_drivers(self, result_id: str, outcome: str, level: Level = None) -> schema.DriversDocument:
        """Rank the possible causes of `outcome` by the effect of their typical variation."""
        drivers = self._get_analysis(result_id).public_result.drivers(outcome, level)
        return builders.build_drivers_document(drivers, outcome)

    def learn_policy(
        self,
        result_id: str,
        cause: str,
        outcome: str,
        cost: Annotated[float, Field(description="Of one treatment, in the outcome's units.")] = 0.0,
        minimize: bool = False,
        level: Level = None,
        horizon: Horizon = None,
    ) -> schema.PolicyDocument:
        """Learn a shallow tree of whom to treat with the binary `cause`, to raise or to `minimize` `outcome`."""
        result = self._get_analysis(result_id).public_result
        policy = result.learn_policy(cause, outcome, cost, minimize=minimize, level=level, horizon=horizon)
        return builders.build_policy_document(policy)

    def find_root_causes(
        self,
        path: DataPath,
        start: Annotated[str | float, Field(description="When the incident began, or shortly before.")],
        end: str | float | None = None,
        outcome: Annotated[str | None, Field(description="The column whose change is to be explained.")] = None,
        graph: Annotated[
            list[tuple[str, str]] | None, Field(description="[cause, effect] pairs. By default they are discovered.")
        ] = None,
        options: TableOptions = None,
    ) -> schema.RootCausesDocument:
        """Rank the columns of a time series by how likely each is to have caused the incident in it."""
        with open_table(self._roots, path, options or {}) as keywords:
            user_graph = Graph(graph) if graph else None
            causes = find_root_causes(start=start, end=end, outcome=outcome, graph=user_graph, **keywords)
        return builders.build_root_causes_document(*withhold_rows(causes, causes._incident, causes.diagnostics))

    def save_result(self, result_id: str, output_directory: str) -> schema.FilesDocument:
        """Write a result and its report.html, for the user to open. No file that propter did not write is replaced."""
        directory = self._get_analysis(result_id).result.save(self._roots.resolve_path(output_directory))
        return builders.build_files_document(directory / name for name in ("report.html", "result.json"))

    def load_result(
        self,
        directory: str,
        data: Annotated[str | None, Field(description="The path of its table, if that has moved.")] = None,
    ) -> schema.ResultDocument:
        """Open a saved result, and return it with a `result_id`."""
        result = load(self._roots.resolve_path(self._roots.resolve_path(directory) / "result.json"))
        if (data_path := data or result.source.path) is None:
            raise InputError("The result's table was not a file. Give its path as data=.")
        data_options = asdict(result.source.options)
        with open_table(self._roots, data_path, data_options) as keywords:
            result.source.attach(keywords["data"])
        options = data_options | result.options | {"seed": result.seed, "resamples": result.resamples}
        return self._store_result(result._remove_identifiers(), result.method, options)

    def _run_search(self, path: str | Path, method: str, options: dict[str, Any]) -> schema.ResultDocument:
        with open_table(self._roots, path, options) as keywords:
            return self._store_result(discover(method=method, progress=False, **keywords), method, options)

    def _store_result(self, result: Result, method: str, options: dict[str, Any]) -> schema.ResultDocument:
        result_id = f"result-{next(self._result_numbers)}"
        self._analyses[result_id] = _Analysis(
            result, result.from_discovery(pseudonymize_levels(result)), method, options
        )
        if len(self._analyses) > _MAX_RESULTS:
            del self._analyses[next(iter(self._analyses))]
        return builders.build_result_document(result, result_id=result_id)

    def _get_analysis(self, result_id: str) -> _Analysis:
        if result_id not in self._analyses:
            raise InputError(f"There is no result {result_id!r}. Only the latest {_MAX_RESULTS} stay in memory.")
        return self._analyses[result_id]


def _parse_condition(column: str, condition: Any) -> Any:
    """Convert a range to the (low, high) tuple of `Result.effect`, for which JSON has no type."""
    if not isinstance(condition, dict):
        return condition
    if not condition.keys() <= {"low", "high"}:
        raise InputError(f"In among=, the range of {column!r} takes only the keys 'low' and 'high'.")
    return condition.get("low"), condition.get("high")
