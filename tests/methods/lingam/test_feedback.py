"""The default method's check for feedback."""

import pytest

import propter
from tests.helpers import simulate_ling_dg_example
from tests.methods.helpers import get_diagnostic_codes


def test_default_method_reports_and_draws_the_loop_of_the_published_example():
    data = simulate_ling_dg_example(0, False)[0].head(4000)
    result = propter.discover(data)
    [diagnostic] = (diagnostic for diagnostic in result.diagnostics if diagnostic.code == "enes_feedback_loop")
    assert diagnostic.values["edges"] == ["x2 -> x3", "x3 -> x4", "x4 -> x2"]
    pairs = [{source, target} for source, target, kind in result.graph.edges if kind != "bidirected"]
    assert all(pair in pairs for pair in ({"x2", "x3"}, {"x3", "x4"}, {"x2", "x4"}))


def test_loop_that_the_knowledge_forbids_is_not_reported():
    data = simulate_ling_dg_example(0, False)[0].head(4000)
    result = propter.discover(data, knowledge=propter.Knowledge(forbidden=[("x4", "x2")]))
    assert "enes_feedback_loop" not in get_diagnostic_codes(result)


@pytest.mark.parametrize("settings", [{"hidden": 1}, {"measurement_noise": 0.6}, {"warped": True}])
def test_other_causes_of_dependent_residuals_are_not_reported_as_loops(settings):
    data = propter.simulate(5, 4000, noise="mixed", seed=2, **settings).data
    assert "enes_feedback_loop" not in get_diagnostic_codes(propter.discover(data))
