import numpy as np
import pytest
from scipy.integrate import solve_ivp

import propter
from propter.simulation import GRAPHS, MECHANISMS, NOISES


@pytest.mark.parametrize(
    "options", [*({"mechanism": name} for name in MECHANISMS), *({"graph": name} for name in GRAPHS)]
)
def test_tables_are_seeded_shuffled_and_standardised(options):
    (data, truth), repeated = (propter.simulate(15, 300, **options) for _ in range(2))
    assert data.equals(repeated.data)
    assert not data.equals(propter.simulate(15, 300, seed=1, **options).data)
    assert np.allclose([data.mean(), data.std(ddof=0)], [[0], [1]])
    assert np.tril(truth.adjacency()).any()
    assert truth.is_acyclic == (options.get("graph") != "cyclic")


@pytest.mark.parametrize("name", NOISES)
def test_noise_has_mean_0_and_variance_1(name):
    sample = NOISES[name](np.random.default_rng(0), 200_000)
    assert (sample.mean(), sample.var()) == pytest.approx((0, 1), abs=0.03)


def test_kinetics_are_the_steady_states_of_their_rate_equations():
    model = propter.simulate(8, 10, degree=3, mechanism="michaelis-menten").model
    rng = np.random.default_rng(5)
    noises = [noise(rng, 1) for noise in model.noises]

    def compute_rates(_, state):
        parts = zip(model.equations, state, model.adjacency.T, noises, strict=True)
        return [
            reaction.compute_rate(concentration, state[parents, None], noise)[0]
            for reaction, concentration, parents, noise in parts
        ]

    steady_state = solve_ivp(compute_rates, (0, 200), np.ones(8), rtol=1e-9, atol=1e-12).y[:, -1]
    assert model.sample(1, np.random.default_rng(5))[:, 0] == pytest.approx(steady_state, rel=1e-6)


def test_intervention_changes_descendants_only():
    simulation = propter.simulate(graph=propter.Graph(["ab", "bc"]), rows=20_000)
    means = simulation.intervene({"b": 2.0}, 20_000).mean()
    assert means[[*"abc"]].tolist() == pytest.approx([0, 2, 2 * simulation.weights.loc["b", "c"]], abs=0.05)
    assert propter.simulate(graph=simulation.truth, do={"b": 2.0}).data.b.tolist() == pytest.approx([2] * 1000)
