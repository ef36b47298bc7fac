"""The calibration of each test under its null hypothesis, and its agreement with causal-learn."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
lazy from causallearn.utils.cit import CIT

import propter
from propter.independence import TESTS, build_test_factory, run_independence_test
from tests.stats.helpers import prepare_view, simulate_discrete_data


def simulate_null_data(name, rng, row_count=400):
    """Return data in which x and y are independent given z and w, through mechanisms that test `name` allows."""
    z, w, x, y = rng.standard_normal((4, row_count))
    if name in ("chi-square", "g-square"):
        z, w = z > 0, w > 0
        return pd.DataFrame({"x": np.digitize(x + z, [0, 1]), "y": y + w - z > 0, "z": z, "w": w})
    if name == "mixed":
        z = np.digitize(z, [-0.5, 0.5])
        return pd.DataFrame(
            {"x": x + (z == 1), "y": pd.Categorical(np.digitize(y + z, [0, 1, 2])), "z": pd.Categorical(z), "w": w}
        )
    confounding = np.cos(z) if name == "kernel" else z / 2
    frame = pd.DataFrame({"x": x + confounding + w / 2, "y": y + confounding, "z": z, "w": w})
    return np.exp(frame) if name == "rank" else frame


@pytest.mark.parametrize("name", TESTS)
def test_p_values_are_uniform_under_null_and_small_under_alternative(name):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(400):
        table = prepare_view(simulate_null_data(name, rng))
        test, (x, y, z, w) = build_test_factory(table, name)(), map(table.names.index, "xyzw")
        p_values.append([run_independence_test(test, *query) for query in ((x, y, [z, w]), (z, w, []), (x, z, [w]))])
    conditional, marginal, dependent = np.transpose(p_values)
    assert min(stats.kstest(p, "uniform").pvalue for p in (conditional, marginal)) > 0.005
    assert np.median(dependent) < 1e-3


@pytest.mark.parametrize(
    ("name", "reference_name"), [("fisher-z", "fisherz"), ("chi-square", "chisq"), ("g-square", "gsq")]
)
def test_p_values_match_causal_learn(name, reference_name):
    data = propter.simulate(10, 300).data if name == "fisher-z" else simulate_discrete_data(10, 700)
    table, rng = prepare_view(data), np.random.default_rng(2)
    test, reference = build_test_factory(table, name)(), CIT(data[table.names].to_numpy(), reference_name)
    for given_count in [*range(9)] * 5:  # Large sets are counted row by row, and small ones with bit sets.
        x, y, *given = rng.permutation(10)[: given_count + 2].tolist()
        assert run_independence_test(test, x, y, given) == pytest.approx(reference(x, y, given), abs=1e-9)
