"""Sentences about an edge, hedged to match its probability."""

import numpy as np

from propter.core.formatting import format_count, format_number
from propter.data.schema import Kind
from propter.discovery.edge_trends import EdgeTrend, TrendShape
from propter.discovery.graph_with_data import USER_GRAPH_METHOD
from propter.discovery.record import Discovery
from propter.graph.edges import Edge
from propter.graph.nodes import Node
from propter.preprocessing.columns import Column

LIKELY, VERY_LIKELY = 0.7, 0.95


def get_edge_probability(result: Discovery, edge: Edge) -> float:
    """Return the probability of `edge`, or NaN if the method gives none."""
    return result.edge_probabilities[result.edge_indices[edge]]


def is_assumed(result: Discovery, edge: Edge) -> bool:
    """Return whether `edge` comes from the user's graph or from knowledge, and not from the search."""
    return result.method == USER_GRAPH_METHOD or is_stated(result, edge) or edge[:2] in result.implied.required


def is_stated(result: Discovery, edge: Edge) -> bool:
    """Return whether the user's knowledge has `edge`."""
    if edge.kind == "bidirected":
        return {*edge[:2]} in map(set, result.knowledge.confounded)
    return edge[:2] in result.knowledge.required


def hedge_verb(result: Discovery, edge: Edge, verb: str, plural: bool = False) -> str:
    """Conjugate a regular verb such as "cause", with a hedge. Only an assumed edge is stated without one."""
    present_tense, probability = verb if plural else f"{verb}s", get_edge_probability(result, edge)
    if is_assumed(result, edge):
        return present_tense
    if np.isnan(probability):
        return f"{'appear' if plural else 'appears'} to {verb}"
    if probability < LIKELY:
        return f"may {verb}"
    return f"{'probably' if probability < VERY_LIKELY else 'very probably'} {present_tense}"


def describe_edges(result: Discovery, edges: list[Edge]) -> str:
    """Return the clause that the one or two edges between a pair of nodes assert."""
    edge = min(edges, key=lambda edge: edge.kind != "directed")
    source, target, kinds = repr(edge.source), repr(edge.target), sorted(edge.kind for edge in edges)
    if kinds == ["directed", "directed"]:
        less_probable = min(edges, key=lambda edge: get_edge_probability(result, edge))
        return f"{source} and {target} {hedge_verb(result, less_probable, 'cause', plural=True)} each other"
    if edge.kind == "directed":
        confounder_clause = ", and they share a hidden cause" if kinds[1:] else ""
        ancestral_clause = ", directly or not" if result.output.is_ancestral else ""
        return f"{source} {hedge_verb(result, edge, 'cause')} {target}{ancestral_clause}{confounder_clause}"
    if edge.kind == "bidirected":
        return f"{source} and {target} {hedge_verb(result, edge, 'share', plural=True)} a hidden cause"
    return f"{source} and {target} {'may be' if get_edge_probability(result, edge) < LIKELY else 'are'} linked"


def format_headline(result: Discovery, edge: Edge, trend: EdgeTrend) -> str:
    """Describe a directed edge with its sign, if it has one: "'arm' being drug probably lowers 'size'"."""
    lag = Node.parse(edge.source).lag if result.source.design.lags else 0
    name = Node.parse(edge.source).variable if lag else edge.source
    lag_clause = f", {format_count(lag, 'step')} later" if lag else ""
    if not trend.sign:
        shape_clause = f", which {trend.shape} with it" if trend.shape in (TrendShape.PEAK, TrendShape.TROUGH) else ""
        return f"{name!r} {hedge_verb(result, edge, 'affect')} {edge.target!r}{shape_clause}{lag_clause}"
    source, target = _get_edge_columns(result, edge)
    verb = hedge_verb(result, edge, "raise" if trend.sign > 0 else "lower")
    subject = (
        step[0].upper() + step[1:]
        if (step := _describe_step(result, source))
        else f"{name!r}{_describe_contrast(source)}"
    )
    return f"{subject} {verb} {_describe_target(result, target)}{lag_clause}"


def describe_effect_size(result: Discovery, edge: Edge, trend: EdgeTrend) -> str | None:
    """Return a sentence on how the target varies with the source. It states an association, not a cause."""
    source, target = _get_edge_columns(result, edge)
    if trend.highest_level:
        return _format_sentence(
            f"{_describe_target(result, target)} is higher where {source.name!r} is {trend.highest_level} "
            f"than where it is {trend.lowest_level}"
        )
    if trend.shape in (TrendShape.PEAK, TrendShape.TROUGH):
        subject = _describe_target(result, target)
        return f"As {source.name!r} goes up, {subject} {trend.shape}, so the link has no single sign."
    if not trend.sign:
        return None
    change = abs(result.weights[result.edge_indices[edge]])
    direction = "higher" if trend.sign > 0 else "lower"
    if source.kind == Kind.BINARY:
        change *= _compute_level_range(source)
        low, high = source.format_levels()
        condition = f"Where {source.name!r} is {high} rather than {low}"
        condition = f"For cases {step}" if (step := _describe_step(result, source)) else condition
    else:
        condition = f"For each {'day' if source.kind == Kind.DATE else 'unit'} more of {source.name!r}"
        if source.kind == Kind.RATING and source.labels:
            condition = f"For each step of {source.name!r} from {source.labels[0]} towards {source.labels[-1]}"
    if target.kind == Kind.BINARY:
        points = format_number(100 * change / _compute_level_range(target))
        return f"{condition}, {_describe_target(result, target)} is about {points} percentage points {direction}."
    return f"{condition}, {target.name!r} is about {format_number(change)} {direction}."


def _get_edge_columns(result: Discovery, edge: Edge) -> tuple[Column, Column]:
    with_data = result.with_data
    return with_data.table.columns[with_data.get_index(edge.source)], with_data.table.columns[
        with_data.get_index(edge.target)
    ]


def _describe_contrast(column: Column) -> str:
    if column.kind != Kind.BINARY:
        return ""
    low, high = column.format_levels()
    return f" being {high} rather than {low}"


def _describe_step(result: Discovery, column: Column) -> str | None:
    """Return "going through 'A'" or "repeating 'A'" if `column` describes the paths of an event log's cases."""
    log = getattr(result.evidence.find("process"), "queries", None)
    return log and log.actions.get(column.name)


def _describe_target(result: Discovery, column: Column) -> str:
    if column.kind != Kind.BINARY:
        return repr(column.name)
    if step := _describe_step(result, column):
        return f"the chance of {step}"
    return f"the chance that {column.name!r} is {column.format_levels()[1]}"


def _compute_level_range(column: Column) -> float:
    return float(np.ptp(column.unstandardise(column.levels)))


def _format_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."
