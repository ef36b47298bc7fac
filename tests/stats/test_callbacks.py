"""A user-supplied score or test, called from a compiled search."""

import numpy as np
import pytest

import propter


@pytest.mark.parametrize("method", ["boss", "fges"])
def test_python_bic_matches_compiled_bic(method):
    def compute_bic(data, child, parents):
        residual = data[child] - data[parents] @ np.linalg.lstsq(data[parents], data[child])[0]
        return len(data) * np.log(np.var(residual)) + 2 * len(parents) * np.log(len(data))

    data = propter.simulate(5, 500, degree=2.4).data
    assert propter.discover(data, method, score=compute_bic).graph == propter.discover(data, method, penalty=2).graph


def test_exception_in_callback_propagates():
    with pytest.raises(ZeroDivisionError):
        propter.discover(propter.simulate(3, 50).data, "pc", test=lambda *_: 1 / 0)
