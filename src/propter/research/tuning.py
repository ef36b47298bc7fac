"""Choosing settings, or a method too, from the data alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError, get_by_name
from propter.core.executors import iter_outcomes
from propter.core.run import Run
from propter.discovery.pipeline import DiscoveryProblem
from propter.discovery.resampling import create_task_run
from propter.graph.graph import Graph
from propter.methods import format_options, load_method_class
from propter.methods.base import Fit, Method
from propter.research.criteria import CRITERIA, Candidate

# A setting is plausible if it is within this fraction of the distance from the best score to the median.
_PLAUSIBLE_FRACTION = 0.5


@dataclass(frozen=True)
class TunedFit:
    method: Method
    fit: Fit
    criterion: str
    ranking: pd.DataFrame
    robust: Graph


def choose_settings(
    problem: DiscoveryProblem, methods: Sequence[Method], criterion: str | None, run: Run, scheduler: str | None
) -> TunedFit:
    table = problem.table
    criterion = criterion or (
        "bic" if table.summary or table.column_count > load_method_class("enes").max_columns else "enes"
    )
    score_candidates = get_by_name("criterion", criterion, CRITERIA)
    fits, refusals = _fit_all(problem, methods, run, scheduler)
    fitted_methods, candidate_fits = [methods[index] for index in fits], list(fits.values())
    run.report_progress("Scoring the graphs")
    candidates = [Candidate(method, fit.marks) for method, fit in zip(fitted_methods, candidate_fits, strict=True)]
    scores = np.round(score_candidates(problem, candidates, run), 6)
    is_plausible = scores <= scores.min() + _PLAUSIBLE_FRACTION * (np.median(scores) - scores.min())
    ranking = pd.DataFrame(
        {
            "method": [method.name for method in fitted_methods],
            "options": [format_options(method) for method in fitted_methods],
            criterion: scores,
            "edges": [np.count_nonzero(fit.marks) // 2 for fit in candidate_fits],
            "plausible": is_plausible,
        }
    ).sort_values(criterion, kind="stable", ignore_index=True)
    shared_edges = set.intersection(
        *(set(problem.build_graph(fit).edges) for fit in compress(candidate_fits, is_plausible))
    )
    best_index = int(scores.argmin())
    candidate_fits[best_index].notes += [
        Diagnostic.create("settings_tuned", candidate_count=len(fitted_methods), criterion=criterion),
        *(Diagnostic.create("tuning_candidate_refused", reason=reason) for reason in refusals),
    ]
    return TunedFit(
        fitted_methods[best_index],
        candidate_fits[best_index],
        criterion,
        ranking,
        Graph(shared_edges, problem.data.nodes),
    )


def _fit_all(
    problem: DiscoveryProblem, methods: Sequence[Method], run: Run, scheduler: str | None
) -> tuple[dict[int, Fit], list[str]]:
    """Return the fits by index in `methods`, and the distinct errors of the methods that refused the table."""
    fits, refusals = dict[int, Fit](), {}
    fit_method = partial(_fit_method, problem, create_task_run(run, scheduler))
    for (index, _), outcome in iter_outcomes(fit_method, enumerate(methods), run, scheduler):
        run.report_progress("Trying settings", len(fits), len(methods))
        if isinstance(outcome, InputError):
            refusals[index] = str(outcome)
        elif isinstance(outcome, BaseException):
            raise outcome
        else:
            fits[index] = outcome
    reasons = list(dict.fromkeys(reason for _, reason in sorted(refusals.items())))
    if not fits:
        raise InputError(reasons[0] if reasons else "time_limit= expired before any setting had been fitted.")
    return dict(sorted(fits.items())), reasons


def _fit_method(problem: DiscoveryProblem, run: Run, task: tuple[int, Method]) -> Fit:
    return problem.fit(task[1], run)[1]
