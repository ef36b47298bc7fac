"""The report on one result. The saved page precomputes what the live page requests from the server."""

from collections.abc import Callable
from typing import Any

import numpy as np
from markupsafe import Markup

from propter.data.schema import Kind
from propter.discovery.checks import find_rejected_independences
from propter.discovery.edge_trends import EdgeTrends, estimate_edge_trends
from propter.discovery.explanation import list_column_names
from propter.discovery.questions import select_questions
from propter.discovery.record import Discovery
from propter.graph.edges import Edge
from propter.graph.graph import Graph
from propter.methods import METHODS, load_method_class
from propter.report.axes import Axis, format_line_points
from propter.report.effects_chart import build_effects_chart
from propter.report.equivalent_models import serialize_models
from propter.report.graph_data import encode_correlations, explain_pairs, serialize_graph
from propter.report.pages import render_page, render_template, split_at_names, split_sentences
from propter.report.pair_plots import MAX_SCATTER_ROWS, build_binned_plots, build_scatter_samples
from propter.report.picture import group_edges_by_line, select_drawn_edges
from propter.report.policy_chart import build_policy_charts
from propter.report.privacy import MIN_CELL_SIZE, pseudonymize_levels
from propter.report.reproduction import build_correction_command, build_reproduction_command, needs_knowledge_file
from propter.report.truth import classify_edges, summarize_errors
from propter.report.verdict import build_verdict

SCRIPTS = (
    "dom",
    "drawing",
    "legend",
    "viewport",
    "views",
    "pair-plot",
    "knowledge",
    "corrections",
    "fallback-explanation",
    "panel",
    "explorer",
    "edge-table",
    "models",
    "downloads",
    "process-map",
    "report",
)
_MAX_QUESTIONS, _MAX_REJECTIONS = 12, 10


def render_result_page(
    result: Discovery, truth: Graph | None, *, translate_hint: Callable[[str], str] = str, **settings: Any
) -> str:
    """Return the saved page. `settings` are the other keyword arguments of the page's body."""
    title = settings.setdefault("title", _format_title(result))
    body = render_result_body(result, truth, live=False, translate_hint=translate_hint, **settings)
    return render_page(title, body, [*SCRIPTS, "saved"])


def _format_title(result: Discovery) -> str:
    return f"What causes what in {result.source.path.name}" if result.source.path else "What causes what"


def render_result_body(
    result: Discovery,
    truth: Graph | None,
    *,
    live: bool,
    title: str | None = None,
    outcome: str | None,
    command: str | None = None,
    opening: str | None = None,
    include_rows: bool = False,
    translate_hint: Callable[[str], str] = str,
    **opening_values: Any,
) -> Markup:
    """Return the page's body. If the data is unavailable, the sections that need it are omitted.

    Args:
        live: leave explanations and effects to be requested from the server.
        command: the start of the command that made the result, if that was not `discover`.
        opening: the template of the section that only a process or a survey has. It reads `opening_values`.
        include_rows: embed single rows and every label. A live page always does.
        translate_hint: respells the options that a sentence names, or returns "" to omit the sentence.
    """
    correction_command, correction_directory = build_correction_command(result, command, include_rows)
    title, include_rows = title or _format_title(result), include_rows or live
    result = result if include_rows else pseudonymize_levels(result)
    outcome, definitional = outcome or result.knowledge.outcome, set(result.implied.required)
    edges = sorted(select_drawn_edges(result), key=lambda edge: edge[:2] in definitional)  # Those are listed last.
    trends = estimate_edge_trends(result, edges)
    rejections = None if trends is None or result.method == "pearson" else find_rejected_independences(result)
    truth_labels = {} if truth is None else classify_edges(result, truth)
    method = load_method_class(result.method) if result.method in METHODS else None
    accepts_knowledge = method is not None and result.method != "pearson"
    questions = select_questions(result, _MAX_QUESTIONS) if accepts_knowledge else []
    data = serialize_graph(result, edges, trends, truth_labels) | {
        "title": title,
        "samples": {},
        "binned": None,
        "minCellSize": MIN_CELL_SIZE,
        "outcome": outcome,
        "canCorrect": accepts_knowledge,
        "canSetOutcome": result.evidence.find("process") is None,
        "canForbid": method is not None and "forbidden" in method.accepts,
        "questions": [
            {
                "kind": question.kind,
                "columns": question.columns,
                "text": split_at_names(question.text),
                "rationale": question.why,
            }
            for question in questions
        ],
        "models": result.models
        and result.models.total > 1
        and serialize_models(result.models, list_column_names(result)),
    }
    effects = None
    if trends is not None and include_rows:
        data["samples"] = build_scatter_samples(result, {*list_column_names(result), *(edge.source for edge in edges)})
    if trends is not None and not live:
        data |= _precompute_pair_data(result, edges, trends, include_rows, translate_hint)
        effects = build_effects_chart(result, outcome, include_rows, translate_hint) if outcome else None
    return render_template(
        "result.html",
        title=title,
        live=live,
        opening=opening,
        data=data,
        method=result.method,
        row_count=result.source.row_count,
        has_treatment=Kind.BINARY in result.source.kinds.values() and opening is None and not result.source.design.lags,
        time_column=result.source.options.time,
        edge_count=len(result.graph.edges),
        has_probabilities=result.probabilities is not None,
        notes=[diagnostic.format_message(translate_hint) for diagnostic in result.diagnostics],
        verdict=build_verdict(result, trends, rejections, questions, translate_hint),
        outcome=outcome,
        effects=effects,
        policies=build_policy_charts(result, outcome, translate_hint) if effects and outcome else [],
        truth=None if truth is None else summarize_errors(result, truth, truth_labels),
        rejections=[] if rejections is None else rejections.head(_MAX_REJECTIONS).to_dict("records"),
        assumptions=method.assumptions if method else (),
        curves={name: _build_training_chart(values) for name, values in result.evidence.curves.items() if values},
        command=build_reproduction_command(result, command),
        correction_command=correction_command,
        correction_directory=correction_directory,
        has_knowledge_file=needs_knowledge_file(result.knowledge),
        max_scatter_rows=MAX_SCATTER_ROWS,
        **opening_values,
    )


def _precompute_pair_data(
    result: Discovery,
    edges: list[Edge],
    trends: EdgeTrends,
    include_rows: bool,
    translate_hint: Callable[[str], str],
) -> dict[str, Any]:
    """Return the explanations and correlations of pairs; and without `include_rows`, their binned plots."""
    explanations = explain_pairs(result, trends)
    data: dict[str, Any] = {
        "correlations": encode_correlations(result),
        "explanations": {
            f"{first} {second}": [split_sentences(sentences, translate_hint) for sentences in by_lag]
            for (first, second), by_lag in explanations.items()
        },
    }
    if not include_rows:
        names, adjacent = (
            list_column_names(result),
            {frozenset(line[:2]) for line in group_edges_by_line(result, edges)},
        )
        explained = [(names[first], names[second]) for first, second in explanations if first != second]
        nonadjacent = [pair for pair in explained if frozenset(pair) not in adjacent]
        data["binned"] = build_binned_plots(result, [*(edge[:2] for edge in edges), *nonadjacent])
    return data


def _build_training_chart(values: list[float]) -> dict[str, Any]:
    x_axis, y_axis = Axis(0, max(len(values) - 1, 1)), Axis.from_values(0, *values)
    points = format_line_points(x_axis.to_position(np.arange(len(values))), y_axis.to_position(np.nan_to_num(values)))
    return {"line": " ".join(points), "band": "", "x_ticks": x_axis.build_ticks(), "y_ticks": y_axis.build_ticks(4)}
