import pytest

import propter
from propter.research.criteria import CRITERIA

DATA = propter.simulate(10, 500, degree=3, seed=4).data


@pytest.mark.parametrize("criterion", CRITERIA)
def test_each_criterion_rejects_extreme_penalties(criterion):
    tuning = propter.tune(DATA, "boss", {"penalty": [0.001, 2, 500]}, criterion=criterion)
    assert tuning.options == {"penalty": 2}
    assert tuning.result.graph == propter.discover(DATA, "boss", penalty=2).graph
    assert set(tuning.robust.edges) <= set(tuning.result.graph.edges)


@pytest.mark.parametrize("criterion", ["prediction", "markov"])
def test_nonlinear_data_does_not_select_a_dense_graph(criterion):
    data, _ = propter.simulate(15, 600, degree=5, mechanism="mlp", noise="gumbel", seed=1)
    assert propter.tune(data, "fges", {"penalty": [0.3, 3]}, criterion=criterion).options == {"penalty": 3}


def test_tuning_can_choose_the_method():
    data, truth = propter.simulate(8, 1500, degree=3, noise="uniform")
    tuning = propter.tune(data)
    assert (tuning.method, tuning.result.graph) == ("direct-lingam", truth)


@pytest.mark.parametrize("criterion", ["enes", "prediction", "stability", "simulation"])
def test_criterion_that_needs_rows_refuses_a_covariance(criterion):
    with pytest.raises(propter.InputError, match="needs the rows"):
        propter.tune(propter.Covariance(DATA.cov(), 500), "boss", {"penalty": [1, 2]}, criterion=criterion)
