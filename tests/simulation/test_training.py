import numpy as np
import pytest

from propter import Graph
from propter.graph.constraints import Constraints
from propter.simulation.training import GENERATOR_WEIGHTS, HELD_OUT_GENERATORS, draw_example, knowledge
from propter.simulation.training.example import label_example


def test_generator_weights_sum_to_one():
    assert sum(GENERATOR_WEIGHTS.values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "generator", [*GENERATOR_WEIGHTS, *HELD_OUT_GENERATORS], ids=lambda generator: generator.__name__
)
def test_generator_is_deterministic_and_labels_match_table(generator):
    for seed in range(10):
        first, second = (draw_example(generator, np.random.default_rng(seed)) for _ in range(2))
        assert first.data.equals(second.data)
        assert not np.isinf(first.data.select_dtypes("number")).any(axis=None)
        assert len(first.adjacency) == first.data.shape[1] - bool(first.targets) - bool(first.group)
        assert np.array_equal(first.confounded, first.confounded.T)


def test_latent_projection_keeps_paths_and_marks_confounded_pairs():
    adjacency = Graph(["ah", "hb", "hc", "gh", "gd"], "abcdgh").adjacency()
    example = label_example(np.zeros((4, 5)), adjacency)
    assert np.argwhere(example.adjacency).tolist() == [[0, 1], [0, 2]]
    assert np.argwhere(np.triu(example.confounded)).tolist() == [[1, 2], [1, 3], [2, 3]]
    assert not example.has_factor


def test_latent_parent_of_many_columns_is_a_factor():
    example = label_example(np.zeros((6, 5)), Graph([("h", name) for name in "abcde"], "abcdefh").adjacency())
    assert example.has_factor
    assert not example.confounded.any()


def test_knowledge_matches_graph_when_error_probability_is_zero(monkeypatch):
    monkeypatch.setattr(knowledge, "_ERROR_PROBABILITY", 0)
    graph = Graph(["ab", "bc", "dc", "ce", "af"])
    for seed in range(100):
        sampled = knowledge.draw_knowledge(graph.adjacency(), list(graph.nodes), np.random.default_rng(seed))
        constraints = Constraints(sampled, graph.nodes)
        assert not (constraints.forbidden & graph.adjacency()).any()
        assert not (constraints.required & ~graph.adjacency()).any()
