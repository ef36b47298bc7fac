import numpy as np

import propter
from propter.core.run import Run
from propter.methods.lingam.direct import estimate_direct_lingam_order


def iterate_reference_order(values):
    def approximate_entropy(u):
        u = u / u.std()
        return -79.047 * (np.log(np.cosh(u)).mean() - 0.37457) ** 2 - 7.4129 * (u * np.exp(-(u**2) / 2)).mean() ** 2

    def compute_residual(y, x):
        return y - x * (x @ y) / (x @ x)

    def compute_loss(x, others):
        return sum(
            min(
                approximate_entropy(y)
                + approximate_entropy(compute_residual(x, y))
                - approximate_entropy(x)
                - approximate_entropy(compute_residual(y, x))
                + 1e-5,
                0,
            )
            ** 2
            for y in others
        )

    remaining = dict(enumerate(values))
    while remaining:
        yield (
            root := min(
                remaining, key=lambda j: compute_loss(remaining[j], [y for k, y in remaining.items() if k != j])
            )
        )
        remaining = {j: compute_residual(y, remaining[root]) for j, y in remaining.items() if j != root}


def test_direct_lingam_order_matches_reference_implementation():
    for seed in range(5):
        values = np.ascontiguousarray(propter.simulate(8, 1000, degree=4, noise="mixed", seed=seed).data.T)
        assert estimate_direct_lingam_order(values, np.zeros((8, 8), bool), Run()).tolist() == list(
            iterate_reference_order(values)
        )


def test_rounding_errors_do_not_reorder_nearly_uncorrelated_variables():
    """Their likelihood ratios are smaller than the rounding errors, so they keep the input order."""
    for seed in range(10):
        values = np.random.default_rng(seed).exponential(size=(1000, 6))
        uncorrelated = np.ascontiguousarray(np.linalg.qr(values - values.mean(axis=0))[0].T)
        nearly_uncorrelated = uncorrelated + 1e-6 * uncorrelated.sum(axis=0)
        assert estimate_direct_lingam_order(nearly_uncorrelated, np.zeros((6, 6), bool), Run()).tolist() == [*range(6)]
