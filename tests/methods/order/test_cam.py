import propter
from tests.helpers import get_adjacencies
from tests.methods.helpers import compute_mean_metric


def test_larger_alpha_only_adds_adjacencies():
    data = propter.simulate(10, 400, degree=3, mechanism="additive").data
    strict, default, loose = (
        get_adjacencies(propter.discover(data, "cam", alpha=alpha).graph) for alpha in (1e-30, 1e-5, 0.5)
    )
    assert strict < default < loose


def test_cam_recovers_additive_model():
    assert compute_mean_metric("cam", "shd", nodes=20, rows=1000, degree=3, mechanism="additive") <= 3
