import itertools

import numpy as np

from propter.methods.lingam.models import compute_spectral_radius, compute_weights
from propter.methods.lingam.permutations import iterate_best_assignments, iterate_rook_placements
from propter.simulation.graphs import draw_disjoint_cycles


def test_disjoint_cycles_admit_exactly_one_stable_model():
    rng = np.random.default_rng(0)
    for _ in range(200):
        adjacency = draw_disjoint_cycles(rng.integers(2, 16), 3, rng)
        equations = np.eye(len(adjacency)) - adjacency.T * rng.uniform(-0.99, 0.99, adjacency.shape)
        radii = compute_spectral_radius(
            compute_weights(equations[np.array(list(iterate_rook_placements(equations != 0)))])
        )
        assert len(radii) == 2 ** max(len(adjacency) // 5, 1)
        assert (radii < 1).sum() == 1


def test_rooks_and_k_best_searches_enumerate_every_admissible_permutation():
    rng = np.random.default_rng(1)
    for _ in range(50):
        magnitudes = rng.random((5, 5)) * (rng.random((5, 5)) < 0.6)
        products = {order: magnitudes[order, range(5)].prod() for order in itertools.permutations(range(5))}
        expected = sorted(filter(products.get, products), key=products.get, reverse=True)
        assert list(iterate_best_assignments(magnitudes)) == expected
        assert sorted(iterate_rook_placements(magnitudes > 0)) == sorted(expected)
