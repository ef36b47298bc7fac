from dataclasses import replace

import pandas as pd
import pytest

import propter
from propter import Graph, Knowledge
from propter.discovery.questions import select_questions
from propter.graph.types import GraphType


def build_result(probabilities):
    """Return a result whose graph has the arcs of probability above 0.5."""
    graph = Graph(
        [pair for pair, probability in probabilities.items() if probability > 0.5], sorted({*"".join(probabilities)})
    )
    matrix = pd.DataFrame(0.0, graph.nodes, graph.nodes)
    for (a, b), probability in probabilities.items():
        matrix.loc[a, b] = probability
    return replace(propter.fit(propter.simulate(graph=graph, rows=50).data, graph), probabilities=matrix)


def list_question_columns(result):
    return ["".join(question.columns) for question in select_questions(result, 10)]


@pytest.fixture(scope="module")
def result():
    return build_result({"ab": 0.9, "cd": 0.6, "ef": 0.45, "gh": 0.25})


def test_pairs_rank_by_their_probability_of_being_wrong(result):
    assert list_question_columns(result) == ["ef", "cd", "gh", "ab"]
    assert [question.gain for question in select_questions(result, 10)] == pytest.approx([0.45, 0.4, 0.25, 0.1])


def test_answers_are_excluded_and_rerank_remaining_questions(result):
    confirmed = replace(result, knowledge=Knowledge(required=[("a", "b"), ("a", "h"), ("b", "h")]))
    assert list_question_columns(confirmed)[:3] == ["ef", "gh", "cd"]
    assert "ab" not in list_question_columns(confirmed)


def test_column_with_many_undirected_edges_outranks_single_pairs():
    data = propter.simulate(graph=Graph([f"z{effect}" for effect in "abcdefgh"]), rows=50).data
    result = propter.fit(data, Graph([("z", other, "undirected") for other in "abcdefgh"]))
    first, second = select_questions(result, 2)
    assert (first.kind, first.text) == ("order", "Which of 'a', 'b', 'c', 'd' and 'e' come before 'z'?")
    assert (second.kind, second.columns) == ("order", ("z", "f", "g", "h"))
    ordered = replace(result, knowledge=Knowledge(forbidden=[("z", "a"), ("b", "z")], tiers=[["c"], ["z"]]))
    assert select_questions(ordered, 1)[0].columns == ("z", "d", "e", "f", "g", "h")
    # With feedback, order settles no direction.
    assert select_questions(replace(result, output=GraphType.CYCLIC), 1)[0][:2] == ("role", ("z",))
