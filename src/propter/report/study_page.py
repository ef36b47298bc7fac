"""The report on a study. Errors are in percent of the empty graph's, so that data sets of any size share one axis."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from propter.core.formatting import format_names
from propter.report.axes import Axis
from propter.report.pages import render_page, render_template
from propter.research.study.summary import SCENARIOS

_MAX_FAILURES = 30
_STATUS_KEYS = ["method", "status", "error"]
_TIE_PERCENTAGE_POINTS = 1.0
_OVERALL_HEADING = "All the data, each set counting once"


def render_study_page(
    title: str, metric: str, run_batches: Iterable[pd.DataFrame], summary: pd.DataFrame, preferences: pd.DataFrame
) -> str:
    batch_counts = pd.concat(runs.value_counts(_STATUS_KEYS) for runs in run_batches)
    status_counts = batch_counts.groupby(_STATUS_KEYS).sum().reset_index(name="runs")
    errors = _compute_relative_errors(summary)
    overall = _average_over_datasets(errors)
    axis = Axis.from_values(0, 100, *errors[list(SCENARIOS)].to_numpy().ravel(), margin=0.02)
    groups = dict(list(errors.groupby("dataset", sort=False)))
    groups = ({_OVERALL_HEADING: overall} if len(groups) > 1 and len(overall) else {}) | groups
    body = render_template(
        "study.html",
        title=title,
        metric=metric,
        run_count=int(status_counts.runs.sum()),
        verdict=_describe_ranking(overall),
        groups={
            name: [_build_bar(row, axis) for row in rows.sort_values("worst").itertuples()]
            for name, rows in groups.items()
        },
        ticks=[(position, f"{label}%") for position, label in axis.build_ticks(6)],
        empty_graph_position=axis.to_position(100),
        preferences={name: _format_best_methods(errors[errors.dataset == name]) for name in preferences.dataset},
        summary_rows=summary.to_dict("records"),
        sim_mean_options=dict(summary[["method", "sim_mean_options"]].dropna().itertuples(index=False)),
        failures=status_counts[status_counts.status != "done"].head(_MAX_FAILURES).to_dict("records"),
    )
    return render_page(title, body)


def _compute_relative_errors(summary: pd.DataFrame) -> pd.DataFrame:
    scored = summary.dropna(subset="best")
    return scored.assign(**{name: 100 * scored[name] / scored["empty"].clip(lower=1) for name in SCENARIOS})


def _average_over_datasets(errors: pd.DataFrame) -> pd.DataFrame:
    """Average over the data sets on which every method ran, so that no method benefits from skipping one."""
    complete = errors[errors.groupby("dataset").method.transform("size") == errors.method.nunique()]
    return complete.groupby("method", sort=False)[list(SCENARIOS)].mean().reset_index()


def _find_best_methods(errors: pd.DataFrame, scenario: str) -> list[str]:
    return errors.method[errors[scenario] <= errors[scenario].min() + _TIE_PERCENTAGE_POINTS].tolist()


def _format_best_methods(errors: pd.DataFrame) -> list[str]:
    return [" = ".join(_find_best_methods(errors, scenario)) for scenario in SCENARIOS]


def _describe_ranking(overall: pd.DataFrame) -> list[str]:
    if len(overall) < 2:
        return ["There is no data set on which to compare methods." if overall.empty else "Only one method ran."]
    robust, tuned = _find_best_methods(overall, "worst"), _find_best_methods(overall, "best")
    return [
        f"{format_names(robust)} {'is the most robust' if len(robust) == 1 else 'tie as the most robust'}.",
        f"With the worst settings tried, the errors are {overall.worst.min():.0f}% of the empty graph's.",
        f"With the best, {format_names(tuned)} {'leads' if len(tuned) == 1 else 'tie'}, at {overall.best.min():.0f}%.",
    ]


def _build_bar(row: Any, axis: Axis) -> dict[str, Any]:
    positions = {name: None if np.isnan(error := getattr(row, name)) else axis.to_position(error) for name in SCENARIOS}
    return {"method": row.method, "label": f"{row.best:.0f}% to {row.worst:.0f}%"} | positions
