"""`propter.survey`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike, fspath
from typing import Any

import pandas as pd

from propter.api.derived import DerivedResult
from propter.api.supervision import run_supervised
from propter.core.diagnostics import Diagnostic
from propter.core.files import FilePath
from propter.core.options import MappingOption, NameListOption, check_integer
from propter.core.run import Run
from propter.data.options import SURVEY_OPTIONS, DataOptions
from propter.discovery.knowledge_input import KnowledgeInput
from propter.discovery.pipeline import DiscoveryProblem
from propter.discovery.source import select_file_paths
from propter.graph.constraints import Constraints
from propter.graph.knowledge import Knowledge
from propter.methods import make_method
from propter.methods.base import Method
from propter.preprocessing.pipeline import prepare_data
from propter.report.commands import format_command
from propter.report.reproduction import generate_data_flags
from propter.surveys.answers import Survey
from propter.surveys.measurement import Measurement
from propter.surveys.resampling import build_consensus, estimate_edge_frequencies
from propter.surveys.scores import ScoredSurvey


@dataclass(frozen=True, eq=False, repr=False)
class SurveyResult(DerivedResult):
    """A `Result` over a survey's constructs. Its intervals allow for measurement error. Saving adds scores.csv.

    Attributes:
        constructs: the items of each.
        items: a frame of each item's construct and loading, and that construct's reliability.
        fit_indices: the model's `chi_square`, `degrees_of_freedom`, `p_value`, `cfi` and `rmsea`.
        table: each respondent's score on each construct, and the columns that are not items.
    """

    table_file = "scores.csv"

    @property
    def measurement(self) -> Measurement:
        return self.evidence.find(Measurement.key)

    @property
    def constructs(self) -> dict[str, list[str]]:
        return self.measurement.constructs

    @property
    def fit_indices(self) -> dict[str, float]:
        return self.measurement.fit_indices

    @property
    def items(self) -> pd.DataFrame:
        measurement = self.measurement
        rows = [
            (name, measurement.reliabilities[name], item, loading)
            for name in measurement.constructs
            for item, loading in measurement.loadings[name].items()
        ]
        return pd.DataFrame(rows, columns=["construct", "reliability", "item", "loading"])

    def _get_page_options(self, outcome: str | None) -> dict[str, Any]:
        page = {"title": "Causes among the survey's constructs", "command": self.measurement.command}
        return page | {"outcome": outcome, "opening": "survey.html", "survey": self.measurement}


def survey(
    data: Any,
    constructs: Mapping[str, Sequence[str]] | None = None,
    *,
    method: str | Method = "auto",
    outcome: str | None = None,
    fixed: Sequence[str] = (),
    final: Sequence[str] = (),
    randomized: Sequence[str] = (),
    knowledge: Knowledge | FilePath | None = None,
    resamples: int = 30,
    seed: int = 0,
    n_jobs: int = -1,
    time_limit: float | None = None,
    progress: bool = True,
    **options: Any,
) -> SurveyResult:
    """Find the causal graph among the constructs that a survey's items measure.

    Args:
        data: a table with a row for each respondent.
        constructs: each construct's name, with its items. By default the items' names decide, or else the responses.
            Every other column takes part as it is.
        method: 'auto' is 'boss' here, unless `hidden=` or `cycles=` calls for another. It reads only correlations,
            as the shapes of the scores come from the rating scale.
        resamples: measure and search again on this many halves of the respondents, for each edge's probability.

    The other arguments are those of `discover`. Knowledge names the constructs, not their items.

    Returns:
        A `SurveyResult`: a `Result` over the constructs, with their `items` and a `table` of scores.

    Example:
        >>> import numpy as np, pandas as pd, propter
        >>> rng = np.random.default_rng(0)
        >>> trust = rng.normal(size=400)
        >>> latent = {"trust": trust, "loyalty": trust + rng.normal(size=400)}
        >>> items = {f"{name}{k}": latent[name] + rng.normal(size=400) for name in latent for k in (1, 2, 3)}
        >>> propter.survey(pd.DataFrame(items)).constructs["trust"]
        ['trust1', 'trust2', 'trust3']
    """
    read_options = {name: options.pop(name) for name in SURVEY_OPTIONS if name in options}
    method = "boss" if method == "auto" and not (options.get("hidden") or options.get("cycles")) else method
    options = {name: value for name, value in options.items() if value or name not in ("hidden", "cycles")}
    data_options = DataOptions(**read_options)
    configured_method = make_method(method, options, extra_suggestions=SURVEY_OPTIONS)
    constructs = (
        None if constructs is None else MappingOption(value_option=NameListOption()).check("constructs", constructs)
    )
    knowledge_input = KnowledgeInput(
        knowledge, Knowledge(fixed=fixed, final=final, randomized=randomized, outcome=outcome)
    )
    check_integer("resamples", resamples)

    def run_survey(run: Run) -> SurveyResult:
        prepared = prepare_data(data, replace(data_options, ranks=False, dependent=False))
        diagnostics = [*prepared.diagnostics]
        mentioned_names = knowledge_input.get_protected_columns(prepared.nodes).mentioned
        responses = Survey.from_data(prepared, constructs, mentioned_names, diagnostics)
        build_problem = partial(_build_problem, data_options, knowledge_input, run)
        problem = build_problem(scored := ScoredSurvey(responses))
        resolved_method, fit = problem.fit(configured_method, run)
        if resamples:
            frequencies = estimate_edge_frequencies(responses, problem, resolved_method, build_problem, resamples, run)
            fit = build_consensus(fit, frequencies, Constraints(problem.knowledge, problem.table.names))
            fit.notes.append(Diagnostic.create("probabilities_from_respondent_subsamples", resample_count=resamples))
        discovery = problem.build_discovery(resolved_method, fit, run)
        discovery.source.other_inputs += select_file_paths(data)
        measurement, slopes = scored.fit_structural_model(discovery.graph)
        flags = [*generate_data_flags(data_options)]
        flags += [("construct", f"{name}={','.join(items)}") for name, items in responses.grouping.items()]
        path = fspath(data) if isinstance(data, str | PathLike) else "DATA"
        discovery.evidence.method_specific.append(replace(measurement, command=format_command("survey", path, flags)))
        diagnostics += [
            *measurement.diagnostics,
            *(each for each in discovery.diagnostics if each.code != "values_missing"),
        ]
        edges = zip(discovery.graph.edges, discovery.weights, strict=True)
        weights = [float(slopes.get(edge[:2], weight)) for edge, weight in edges]
        discovery = replace(discovery, diagnostics=[*dict.fromkeys(diagnostics)], weights=weights)
        return SurveyResult.from_table(scored.table, discovery)

    return run_supervised(run_survey, seed, n_jobs, time_limit, progress)


def _build_problem(
    options: DataOptions, knowledge_input: KnowledgeInput, run: Run, scored: ScoredSurvey
) -> DiscoveryProblem:
    """Take the scores as they are: equal ones are no duplicates, and a correction would distort their correlations."""
    types = {name: kind.value for name, kind in scored.kinds.items() if scored.table[name].nunique() > 1}
    ignored_names = [name for name in scored.table if name not in (*types, *options.role_columns)]
    roles = {"sample_weight": options.sample_weight, "cluster": options.cluster, "use_names": options.use_names}
    score_options = DataOptions(types=types, ignore=ignored_names, prepare=False, **roles)  # type: ignore[arg-type]
    return DiscoveryProblem.from_data(scored.table, score_options, knowledge_input, run)
