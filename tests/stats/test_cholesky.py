import numpy as np
import pytest

from propter.stats.cholesky import compute_log_determinant, invert_from_factor, solve_lower, solve_upper


@pytest.mark.parametrize("start", [0, 1, 6, 12])
def test_extended_factor_matches_lapack(start):
    rng = np.random.default_rng(start)
    matrix, members, factor = np.cov(rng.normal(size=(20, 50))), rng.permutation(20)[:15], np.zeros((15, 15))
    total = compute_log_determinant(matrix, members, 0, start, factor) + compute_log_determinant(
        matrix, members, start, 15, factor
    )
    assert factor == pytest.approx(np.linalg.cholesky(matrix[np.ix_(members, members)]))
    assert total == pytest.approx(np.linalg.slogdet(matrix[np.ix_(members, members)])[1])


def test_substitution_and_inversion_match_lapack(rng):
    matrix, vector = np.cov(rng.normal(size=(6, 50))), rng.normal(size=6)
    factor, solution = np.linalg.cholesky(matrix), vector.copy()
    solve_lower(factor, 6, solution)
    solve_upper(factor, 6, solution)
    assert solution == pytest.approx(np.linalg.solve(matrix, vector))
    invert_from_factor(factor, 6, np.empty(6))
    assert factor == pytest.approx(np.tril(np.linalg.inv(matrix)))
