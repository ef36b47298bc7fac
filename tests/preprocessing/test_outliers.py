import numpy as np

from propter.preprocessing.outliers import _find_tails, _is_outlier_possible
from propter.stats.profile import standardise_columns


def run_screen_and_search(values):
    """Return whether the counting screen allows an outlier, and whether the exact search finds one."""
    values = np.array([values], float)
    (profile,), _ = standardise_columns(values)
    return _is_outlier_possible(values[0], profile), bool(_find_tails(0, values[0]))


def test_counting_screen_has_no_false_negatives():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(3000):
        row_count = int(rng.choice([30, 200, 2000]))
        values = rng.standard_t(rng.uniform(2, 12), row_count) + rng.exponential(rng.uniform(0, 3), row_count)
        values = values.clip(np.quantile(values, rng.choice([0, 0.1, 0.4]))).round(rng.choice([0, 1, 9]))
        values[rng.random(row_count) < rng.choice([0, 0.3])] = np.nan
        outcomes.append(run_screen_and_search(values * rng.choice([-1, 1])))
    assert (False, True) not in outcomes
    assert min(outcomes.count((False, False)), outcomes.count((True, True))) > 200


def test_counting_screen_clears_exponential_column():
    assert run_screen_and_search(np.random.default_rng(0).exponential(size=20_000)) == (False, False)
