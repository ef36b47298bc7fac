"""Latent confounders, cycles and undirected edges in the user's own graph."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph, InputError
from propter.effects.identification import Query, Route, identify_effect
from propter.effects.model import get_causal_model

NAMES = [*"abcdefuv"]


@pytest.mark.parametrize("seed", range(40))
def test_every_identification_gives_true_effect_in_linear_population(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(8)
    weights = (np.triu(rng.random((8, 8)) < 0.4, 1) * rng.uniform(0.5, 1.5, (8, 8)))[np.ix_(order, order)]
    total = np.linalg.inv(np.eye(8) - weights)
    covariance, graph = total.T @ total, Graph([(NAMES[a], NAMES[b]) for a, b in np.argwhere(weights)], NAMES)
    structure = get_causal_model(
        propter.fit(pd.DataFrame(rng.normal(size=(20, 6)), columns=NAMES[:6]), graph)
    ).structure

    def compute_slope(a, b, given):
        chosen = [a, *given]
        return np.linalg.solve(covariance[np.ix_(chosen, chosen)], covariance[chosen, b])[0]

    for a, b in permutations(range(6), 2):
        (identification,) = identify_effect(structure, Query(a, b))
        if identification.route is Route.ADJUSTMENT:
            for given in (
                identification.required,
                identification.efficient,
                identification.required | identification.pre_treatment,
            ):
                assert compute_slope(a, b, given) == pytest.approx(total[a, b], abs=1e-8)
        elif identification.route is Route.INSTRUMENT:
            z = min(identification.auxiliaries)
            assert compute_slope(z, b, identification.required) / compute_slope(
                z, a, identification.required
            ) == pytest.approx(total[a, b], abs=1e-8)
        elif identification.route is Route.FRONT_DOOR:
            steps = (
                compute_slope(a, m, identification.required)
                * compute_slope(m, b, identification.required | identification.auxiliaries - {m} | {a})
                for m in identification.auxiliaries
            )
            assert sum(steps) == pytest.approx(total[a, b])
        elif identification.route is not Route.UNIDENTIFIED:
            assert total[a, b] == pytest.approx(0)


def simulate_latent_confounding(seed, is_binary=False, rows=4000):
    u, z, t, m, y = np.random.default_rng(seed).normal(size=(5, rows))
    t = 1.0 * (z + u + t > 0) if is_binary else z + u + t
    return pd.DataFrame({"z": z, "t": t, "m": t + m, "y": 2 * (t + m) + 3 * u + y})


@pytest.mark.parametrize("is_binary", [False, True])
@pytest.mark.parametrize(("edges", "route"), [(["zt", "ty"], "instrument"), (["tm", "my"], "front door")])
def test_instrument_or_front_door_removes_latent_confounding(edges, route, is_binary):
    graph = Graph([*edges, "ut", "uy"])
    effects = [
        propter.fit(simulate_latent_confounding(seed, is_binary, 1000), graph).effect("t", "y") for seed in range(30)
    ]
    assert {effect.route for effect in effects} == {route}
    assert np.mean([effect.low <= 2 <= effect.high for effect in effects]) >= 0.85
    assert np.mean([effect.estimate for effect in effects]) == pytest.approx(2, abs=0.2)
    result = propter.fit(simulate_latent_confounding(0, is_binary), graph)
    before, after = (result.intervene({"t": value}, 4000).y.mean() for value in (0, 1))
    assert after - before == pytest.approx(result.effect("t", "y").estimate, abs=0.2)


def test_confounded_effect_is_not_identified():
    result = propter.fit(simulate_latent_confounding(0), Graph(["ty", ("t", "y", "bidirected")]))
    assert (result.effect("t", "y").estimate, result.edges.weight.isna().all()) == (None, True)
    assert "latent confounder" in str(result.effect("t", "y"))
    with pytest.raises(InputError, match="share a hidden cause"):
        result.intervene({"t": 1})
    assert result.effect("t", "y", adjust=[]).estimate > 2.5


def test_irrelevant_instrument_gives_no_estimate():
    data = simulate_latent_confounding(0).assign(z=simulate_latent_confounding(1).z)
    assert "too little" in str(propter.fit(data, Graph(["zt", "ty", "ut", "uy"])).effect("t", "y"))


def test_feedback_loop_gives_equilibrium_effect():
    z, e, f = np.random.default_rng(0).normal(size=(3, 5000))
    a = (z + e - 0.5 * f) / 1.4  # a = z - b / 2 + e, and b = 0.8 a + f.
    result = propter.fit(pd.DataFrame({"z": z, "a": a, "b": 0.8 * a + f}), Graph(["za", "ab", "ba"]))
    assert result.effect("z", "b").estimate == pytest.approx(0.8 / 1.4, abs=0.04)
    assert result.intervene({"z": 2}, 5000).b.mean() == pytest.approx(1.6 / 1.4, abs=0.08)
    assert (result.effect("a", "b").estimate, result.effect("a", "b").route) == (
        pytest.approx(0.8, abs=0.06),
        "instrument",
    )
    assert result.effect("b", "a").estimate is None


def test_undirected_edge_gives_both_adjustment_sets():
    z, t, y = np.random.default_rng(0).normal(size=(3, 3000))
    data = pd.DataFrame({"z": z, "t": z + t, "y": (z + t) + 2 * z + y})
    result = propter.fit(data, Graph([("z", "t", "undirected"), "zy", "ty"]))
    effect = result.effect("t", "y")
    assert {p.condition: p.estimate for p in effect.possible} == pytest.approx(
        {"'z' is not determined before 't'": 2, "'z' is determined before 't'": 1}, abs=0.08
    )
    with pytest.warns(UserWarning, match="is open"):
        assert result.intervene({"t": 1}, 3000).y.mean() == pytest.approx(effect.estimate, abs=0.1)
