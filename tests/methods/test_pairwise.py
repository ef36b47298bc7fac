import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph


@pytest.mark.parametrize("method", ["anm", "reci", "cam"])
def test_nonlinear_pair_is_oriented(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 1000)
    data = pd.DataFrame({"y": x**3 + x + 0.1 * rng.normal(size=1000), "x": x, "z": rng.normal(size=1000)})
    assert propter.discover(data, method).graph == Graph(["xy"], "xyz")
