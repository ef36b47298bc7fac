"""`propter.tune`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import pandas as pd

from propter.api.options import Keywords, split_options
from propter.api.result import Result
from propter.api.supervision import run_supervised
from propter.core.errors import InputError
from propter.core.files import FilePath
from propter.core.run import Run
from propter.data.options import DATA_OPTIONS
from propter.discovery.knowledge_input import KnowledgeInput
from propter.discovery.pipeline import DiscoveryProblem
from propter.graph.graph import Graph
from propter.graph.knowledge import Knowledge
from propter.methods import expand_grid, get_default_grid, make_method
from propter.methods.base import Method
from propter.research.tuning import choose_settings

_DEFAULT_METHODS = ("boss", "fges", "pc", "direct-lingam", "cam")


@dataclass(frozen=True, eq=False)
class Tuning:
    """The best settings, and how the others compare.

    Attributes:
        options: the chosen values of the options that were searched or given.
        ranking: every setting tried, best first.
        robust: the edges that all plausible settings find.
    """

    method: str
    options: dict[str, Any]
    result: Result
    ranking: pd.DataFrame
    robust: Graph
    criterion: str


def tune(
    data: Any,
    method: str | Method | Sequence[str | Method] = _DEFAULT_METHODS,
    grid: Mapping[str, Sequence[Any]] | None = None,
    *,
    criterion: str | None = None,
    outcome: str | None = None,
    fixed: Sequence[str] = (),
    final: Sequence[str] = (),
    randomized: Sequence[str] = (),
    knowledge: Knowledge | FilePath | None = None,
    seed: int = 0,
    n_jobs: int = -1,
    time_limit: float | None = None,
    scheduler: str | None = None,
    progress: bool = True,
    **options: Unpack[Keywords],
) -> Tuning:
    """Select a method's hyperparameters from the data alone; given several methods, select the method too.

    Args:
        data: a table, as for `discover`.
        method: one or several methods, by name or as objects.
        grid: the values to try for each option. By default, each method's own grid and its default.
        criterion: "enes" (the default), "bic", "prediction", "stability", "markov" or "simulation".

    The other arguments are those of `discover`.

    Returns:
        A `Tuning`: the chosen settings with their `Result`, and how the others compare.

    Example:
        >>> import propter
        >>> propter.tune(propter.simulate(6).data, "boss", {"penalty": [0.01, 2]}, criterion="bic").options
        {'penalty': 2}
    """
    data_options, fixed_options = split_options(options)
    candidates: dict[Method, dict[str, Any]] = {}
    for name in [method] if isinstance(method, str | Method) else method:
        base_method = make_method(name, fixed_options, extra_suggestions=DATA_OPTIONS)
        for settings in (
            [{}, *expand_grid(get_default_grid(base_method, fixed_options))] if grid is None else expand_grid(grid)
        ):
            candidates.setdefault(make_method(base_method, settings), fixed_options | settings)
    if not candidates:
        raise InputError("There is no method to tune: method= or grid= is empty.")
    knowledge_input = KnowledgeInput(
        knowledge, Knowledge(fixed=fixed, final=final, randomized=randomized, outcome=outcome)
    )

    def run_tuning(run: Run) -> Tuning:
        problem = DiscoveryProblem.from_data(data, data_options, knowledge_input, run)
        selection = choose_settings(problem, list(candidates), criterion, run, scheduler)
        best_method = selection.method
        result = Result.from_discovery(
            problem.build_discovery(best_method.resolve(problem.table)[0], selection.fit, run)
        )
        return Tuning(
            best_method.name, candidates[best_method], result, selection.ranking, selection.robust, selection.criterion
        )

    return run_supervised(run_tuning, seed, n_jobs, time_limit, progress)
