"""Active elicitation of background knowledge: the questions that are expected to correct the most errors in a graph.

An answer about a pair corrects at most one edge. An answer that a column is a root or a sink can reorient all of its
edges at once, but most columns are neither. An answer on which of its neighbours come before a column orients each of
those edges, and removes none.
"""

from typing import Literal, NamedTuple

import numpy as np

from propter.core.arrays import Floats
from propter.core.formatting import format_count, format_names
from propter.discovery.explanation import get_column_name, list_column_names
from propter.discovery.record import Discovery
from propter.graph.answers import AnswerRules
from propter.graph.constraints import Constraints
from propter.graph.edges import SYMMETRIC_KINDS
from propter.graph.knowledge import Knowledge

_DEFAULT_EDGE_PROBABILITY, _DEFAULT_DIRECTION_PROBABILITY = 0.9, 0.8  # For a method that gives no probabilities.
_ROOT_PRIOR, _SINK_PRIOR = 0.12, 0.1  # For a column with several edges.
_POOLING_EXPONENT = 0.5  # A column's n edges count as n ** _POOLING_EXPONENT independent observations.
_KNOWN_ORDER_PROBABILITY = 0.7  # That the user can put two adjacent columns in order.
_MAX_ORDERED_NEIGHBOURS = 5
_MIN_GAIN = 0.05


class KnowledgeQuestion(NamedTuple):
    """A question about a column's role, a pair's edge, or the order of the first of `columns` and each other one.

    `gain` is the expected number of errors that its answer corrects.
    """

    kind: Literal["role", "edge", "order"]
    columns: tuple[str, ...]
    gain: float
    text: str
    why: str


def build_answer_rules(result: Discovery) -> AnswerRules:
    """Return what a new search, of the same table by the same method, would accept as an answer."""
    names = list_column_names(result)
    implied = Constraints(result.implied, names)
    is_impossible = implied.forbidden | implied.required | implied.required.T
    return AnswerRules(
        allows_cycles=_allows_cycles(result),
        impossible_edges={(names[a], names[b]) for a, b in np.argwhere(is_impossible).tolist()},
    )


def select_questions(result: Discovery, count: int) -> list[KnowledgeQuestion]:
    """Select up to `count` questions greedily, discounting each gain by what the earlier answers would correct."""
    names = list_column_names(result)
    adjacency, probabilities = _aggregate_by_column(result, names)
    constraints = Constraints(result.knowledge, names, result.implied)
    is_answered = constraints.required | constraints.required.T | constraints.excluded_pairs
    allowed = ~constraints.forbidden
    link_probabilities = _estimate_link_probabilities(probabilities, result.knowledge) * ~is_answered
    asymmetry = (probabilities - probabilities.T) / np.maximum(probabilities + probabilities.T, 1e-9)
    direction_probabilities = np.where(allowed & allowed.T, (1 + asymmetry) / 2, allowed)
    is_adjacent = adjacency + adjacency.T > 0
    agreement = adjacency * direction_probabilities
    expected_errors = np.where(is_adjacent, 1 - link_probabilities * (agreement + agreement.T), link_probabilities)
    expected_errors = np.triu(expected_errors * ~is_answered, 1)
    reversal_gains = adjacency * link_probabilities * allowed.T  # The gain from learning that i does not cause j.
    order_gains = _KNOWN_ORDER_PROBABILITY * link_probabilities * (1 - agreement - agreement.T)
    order_gains *= is_adjacent & allowed & allowed.T & (not _allows_cycles(result))
    root_probabilities, sink_probabilities = _estimate_root_and_sink_probabilities(
        link_probabilities * is_adjacent, direction_probabilities
    )
    root_probabilities[constraints.fixed | constraints.required.any(axis=0)] = 0
    sink_probabilities[constraints.final | constraints.required.any(axis=1)] = 0

    questions: list[KnowledgeQuestion] = []
    while len(questions) < count and expected_errors.size:
        gains = root_probabilities * reversal_gains.sum(axis=0) + sink_probabilities * reversal_gains.sum(axis=1)
        j, (a, b) = int(gains.argmax()), divmod(int(expected_errors.argmax()), len(names))
        order_gain, k, neighbours = _select_neighbours_to_order(order_gains)
        if (max_gain := max(gains[j], expected_errors[a, b], order_gain)) < _MIN_GAIN:
            break
        if order_gain == max_gain:
            questions.append(_build_order_question(names[k], [names[i] for i in neighbours], order_gain))
            for pairs in ((k, neighbours), (neighbours, k)):
                expected_errors[pairs] = np.maximum(expected_errors[pairs] - order_gains[pairs], 0)
                order_gains[pairs] = reversal_gains[pairs] = 0
        elif gains[j] > expected_errors[a, b]:
            questions.append(_build_column_question(names[j], float(gains[j]), int(is_adjacent[j].sum())))
            interior_probability = 1 - root_probabilities[j] - sink_probabilities[j]
            reversal_gains[j] *= interior_probability
            reversal_gains[:, j] *= interior_probability
            root_probabilities[j] = sink_probabilities[j] = 0
        else:
            gain = float(expected_errors[a, b])
            expected_errors[a, b] = reversal_gains[a, b] = reversal_gains[b, a] = 0
            order_gains[a, b] = order_gains[b, a] = 0
            a, b = (b, a) if probabilities[b, a] > probabilities[a, b] else (a, b)
            questions.append(_build_pair_question(names[a], names[b], gain, adjacency[a, b], adjacency[b, a]))
    return questions


def _allows_cycles(result: Discovery) -> bool:
    """Return whether the graph over the columns may be cyclic, as that of a series is through its lags."""
    return result.output.allows_feedback or bool(result.source.design.lags)


def _select_neighbours_to_order(order_gains: Floats) -> tuple[float, int, list[int]]:
    """Return the gain, the column and the neighbours of the best question on order, which needs two neighbours."""
    top_count = min(_MAX_ORDERED_NEIGHBOURS, len(order_gains))
    top_gains = np.partition(order_gains, -top_count)[:, -top_count:]
    gains = top_gains.sum(axis=1) * (np.count_nonzero(top_gains, axis=1) > 1)
    column = int(gains.argmax())
    neighbours = np.argsort(-order_gains[column], kind="stable")[: np.count_nonzero(top_gains[column])]
    return float(gains[column]), column, sorted(neighbours.tolist())


def _aggregate_by_column(result: Discovery, names: list[str]) -> tuple[Floats, Floats]:
    """Return the adjacency matrix, with 0.5 each way for an undirected edge, and each arc's maximum probability."""
    indices = {name: j for j, name in enumerate(names)}
    adjacency, probabilities = np.zeros((2, len(names), len(names)))
    for source, target, kind in result.graph.edges:
        adjacency[indices[get_column_name(result, source)], indices[get_column_name(result, target)]] = 1
        if kind in SYMMETRIC_KINDS:
            adjacency[indices[get_column_name(result, target)], indices[get_column_name(result, source)]] = 1
    adjacency /= np.maximum(adjacency + adjacency.T, 1)
    if result.probabilities is None:
        directions = _DEFAULT_DIRECTION_PROBABILITY * adjacency + (1 - _DEFAULT_DIRECTION_PROBABILITY) * adjacency.T
        probabilities = _DEFAULT_EDGE_PROBABILITY * directions
    else:
        node_columns = np.array([indices[get_column_name(result, node)] for node in result.graph.nodes])
        np.maximum.at(probabilities, np.ix_(node_columns, node_columns), result.probabilities.to_numpy())
    for matrix in (adjacency, probabilities):
        np.fill_diagonal(matrix, 0)
    return adjacency, probabilities


def _estimate_link_probabilities(probabilities: Floats, answers: Knowledge) -> Floats:
    """Return each pair's probability of adjacency, with its odds scaled by the ratio of confirmed to denied edges."""
    link_probabilities = np.minimum(probabilities + probabilities.T, 0.999)
    odds = link_probabilities / (1 - link_probabilities) * (len(answers.required) + 1) / (len(answers.non_adjacent) + 1)
    return odds / (1 + odds)


def _estimate_root_and_sink_probabilities(
    link_probabilities: Floats, direction_probabilities: Floats
) -> tuple[Floats, Floats]:
    """Return each column's posterior probabilities. Its orientation errors are correlated, so they are downweighted."""
    pooling_weights = np.maximum(link_probabilities.sum(axis=1), 1) ** -_POOLING_EXPONENT
    root_probabilities, sink_probabilities = (
        prior
        * np.exp(pooling_weights * np.log(1 - link_probabilities + 2 * link_probabilities * outward + 1e-9).sum(axis=1))
        for prior, outward in ((_ROOT_PRIOR, direction_probabilities), (_SINK_PRIOR, direction_probabilities.T))
    )
    total = root_probabilities + sink_probabilities + 1 - _ROOT_PRIOR - _SINK_PRIOR
    return root_probabilities / total, sink_probabilities / total


def _build_column_question(name: str, gain: float, degree: int) -> KnowledgeQuestion:
    links = format_count(degree, "link")
    why = f"Nothing here causes a root, and an end causes nothing. Either would direct its {links}."
    return KnowledgeQuestion("role", (name,), gain, f"Is {name!r} a root cause, or an end result?", why)


def _build_order_question(name: str, neighbours: list[str], gain: float) -> KnowledgeQuestion:
    text = f"Which of {format_names(neighbours, len(neighbours))} come before {name!r}?"
    return KnowledgeQuestion("order", (name, *neighbours), gain, text, "What comes later cannot be the cause.")


def _build_pair_question(a: str, b: str, gain: float, forward: float, reverse: float) -> KnowledgeQuestion:
    why = "The graph says so, but could be wrong." if forward else "It is not drawn, but the data hints at it."
    if forward == reverse > 0:
        why = "They are linked, but the graph has no one direction."
    return KnowledgeQuestion("edge", (a, b), gain, f"Does {a!r} directly affect {b!r}?", why)
