import pytest

import propter


@pytest.mark.parametrize("method", ["boss", "pc", "fci"])
def test_large_search_is_invariant_to_thread_count(method):
    data = propter.simulate(80, 500, degree=5).data
    assert propter.discover(data, method, n_jobs=1) == propter.discover(data, method, n_jobs=3)
