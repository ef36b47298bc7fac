"""Properties that hold for every table."""

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph


@pytest.mark.parametrize("seed", range(4))
def test_effects_do_not_depend_on_column_or_row_order(seed):
    rng = np.random.default_rng(seed)
    data, truth = propter.simulate(6, 300, degree=3, seed=seed)
    data = data.assign(x1=1 * (data.x1 > 0), x2=data.x2.mask(rng.random(300) < 0.1))
    permuted = data.iloc[rng.permutation(300), rng.permutation(6)]
    edges = [(a, b, "undirected" if rng.random() < 0.3 else kind) for a, b, kind in truth.edges]
    for results in (
        [propter.fit(table, Graph(edges, list(table))) for table in (data, permuted)],
        [propter.discover(table, n_jobs=1) for table in (data, data[permuted.columns])],
    ):
        for treatment, outcome, _ in edges[:4]:
            expected, actual = (result.effect(treatment, outcome) for result in results)
            assert actual.adjustment == expected.adjustment
            assert [actual.estimate, actual.low, actual.high] == pytest.approx(
                [expected.estimate, expected.low, expected.high], rel=1e-6
            )


def simulate_irregular_outcome(rng, arm):
    """Return positive values with a random selection of rounding, a cap, zeros and a spike, each unequal by arm."""
    values = rng.lognormal(5 + 0.1 * arm, rng.uniform(0.1, 1))
    distortions = (
        lambda values: values.round(-1),
        lambda values: np.minimum(values, np.quantile(values, 0.8)),
        lambda values: values * (rng.random(len(arm)) > rng.uniform(0.01, 0.5) * (1 + arm) / 2),
        lambda values: np.where(rng.random(len(arm)) < 0.01 * (1 + arm), rng.choice([999, 9999, 30_000]), values),
    )
    for distort in distortions:
        values = distort(values) if rng.random() < 0.6 else values
    return values


@pytest.mark.parametrize("seed", range(24))
def test_randomized_effect_is_the_difference_in_recorded_means(seed):
    rng = np.random.default_rng(seed)
    arm = rng.integers(2, size=rng.integers(200, 2000))
    data = pd.DataFrame({"arm": arm, "y": simulate_irregular_outcome(rng, arm)})
    if seed % 2:
        result = propter.fit(data, Graph([("arm", "y")]), randomized=["arm"])
    else:
        result = propter.discover(data, "boss", randomized=["arm"])
    effect = result.effect("arm", "y")
    assert (effect.estimator, len(effect.rows)) == ("difference_in_means", len(data))
    assert effect.estimate == pytest.approx(data.y[arm == 1].mean() - data.y[arm == 0].mean())


def test_ambiguous_code_that_moves_the_estimate_gives_both():
    rng = np.random.default_rng(0)
    arm = np.arange(2000) % 2
    latency = np.where(rng.random(2000) < 0.01 + 0.02 * arm, 30_000, rng.normal(300 - 10 * arm, 30).round())
    effect = propter.discover({"arm": arm, "latency": latency}, "boss", randomized=["arm"]).effect("arm", "latency")
    masked = pd.Series(latency).mask(latency == 30_000).groupby(arm).mean()
    assert effect.estimate > 300
    assert (
        f"reads 30000 in 'latency' as recorded. If that marks a missing value, it is {masked[1] - masked[0]:.3g}"
        in (effect.note)
    )
