"""Effects on discovered graphs."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph, InputError, Knowledge
from tests.helpers import simulate_ling_dg_example

CONFOUNDED = Graph(["za", "zb", "am", "mb"])


def compute_total_effects(simulation):
    weights = simulation.weights
    return pd.DataFrame(np.linalg.inv(np.eye(len(weights)) - weights), weights.index, weights.columns)


@pytest.mark.parametrize("is_graph_given", [True, False])
def test_intervals_cover_linear_effects_and_match_the_errors_in_width(is_graph_given):
    records = []
    for seed in range(12):
        simulation = propter.simulate(
            6, 500, degree=3, noise="mixed" if seed % 2 else "gaussian", seed=seed, standardize=False
        )
        result = propter.fit(*simulation) if is_graph_given else propter.discover(simulation.data)
        truth = compute_total_effects(simulation).stack()
        for (a, b), value in truth[truth.abs() > 1e-9].items():
            if a != b:
                effect = result.effect(a, b)
                records.append((effect.low - value, effect.estimate - value, effect.high - value))
    lows, errors, highs = np.transpose(records)
    assert np.isfinite(records).all()
    assert np.mean((lows <= 0) & (highs >= 0)) >= 0.9
    # A normal estimate's 95% interval is 3.9 times its RMSE in width.
    width_ratio = np.sqrt(np.mean((highs - lows) ** 2) / np.mean(errors**2))
    assert width_ratio < 1.25 * 3.92


def test_an_effect_is_in_the_datas_units_and_names_its_adjustment():
    simulation = propter.simulate(graph=CONFOUNDED, rows=5000, noise="uniform")
    result = propter.discover(simulation.data * pd.Series({"a": 10, "b": 1000, "m": 1, "z": 3}))
    effect = result.effect("a", "b")
    assert effect.estimate == pytest.approx(100 * compute_total_effects(simulation).loc["a", "b"], abs=4)
    assert (effect.adjustment, effect.curve) == (["z"], None)
    # The other readings are as probable as that an edge at the treatment is wrong.
    doubt = 1 - result.probabilities.loc["z", "a"] * result.probabilities.loc["a", "m"]
    other_probability = sum(other.probability for other in effect.possible if other.estimate != effect.estimate)
    assert other_probability == pytest.approx(doubt, abs=0.03)


def test_undirected_edge_gives_each_possible_effect():
    simulation = propter.simulate(graph=Graph(["ab"]), rows=3000)
    effect = propter.discover(simulation.data, "pc").effect("a", "b")
    assert effect.estimate == effect.possible[0].estimate
    assert [possible.probability for possible in effect.possible] == [0.5, 0.5]
    assert effect.low <= 0 <= effect.high
    assert sorted(abs(possible.estimate) for possible in effect.possible) == pytest.approx(
        [0, abs(simulation.weights.loc["a", "b"])], abs=0.05
    )


def test_pag_identifies_only_visible_edges():
    simulation = propter.simulate(graph=Graph(["ua", "va", "ab"]), rows=5000)
    result = propter.discover(simulation.data, "fci")
    assert result.effect("u", "a").estimate is None
    assert "latent confounder" in str(result.effect("u", "a"))
    assert result.effect("a", "b").estimate == pytest.approx(simulation.weights.loc["a", "b"], abs=0.05)
    backwards = result.effect("b", "a")
    assert backwards.estimate == 0 < backwards.high - backwards.low


def test_nonlinear_effect_has_dose_response_curve():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, 3000)
    result = propter.discover(pd.DataFrame({"x": x, "y": x**2 + 0.3 * rng.normal(size=3000)}))
    curve = result.effect("x", "y").curve
    assert curve.effect.to_numpy() == pytest.approx(curve.value**2, abs=0.1)
    drawn = result.intervene({"x": 1.5})
    assert (drawn.x.unique().tolist(), drawn.y.mean(), drawn.y.std()) == (
        [1.5],
        pytest.approx(2.25, abs=0.1),
        pytest.approx(0.3, abs=0.05),
    )


def test_categorical_and_binary_columns():
    rng = np.random.default_rng(0)
    dose = rng.choice(["none", "low", "high"], 6000, p=[0.5, 0.25, 0.25])
    cured = np.where(rng.random(6000) < pd.Series(dose).map({"none": 0.2, "low": 0.3, "high": 0.7}), "yes", "no")
    data = pd.DataFrame({"dose": dose, "cured": cured, "cost": 5 * (cured == "no") + rng.normal(size=6000)})
    result = propter.discover(data, knowledge=Knowledge(tiers=[["dose"], ["cured"], ["cost"]]))
    effect = result.effect("dose", "cured")
    assert dict(zip(effect.curve.value, effect.curve.effect, strict=True)) == pytest.approx(
        {"high": 0.5, "low": 0.1, "none": 0}, abs=0.04
    )
    assert "high instead of none" in str(effect)
    assert "percentage points" in str(effect)
    assert result.effect("cured", "cost").estimate == pytest.approx(-5, abs=0.1)
    assert (result.intervene({"dose": "high"}, 4000).cured == "yes").mean() == pytest.approx(0.7, abs=0.04)
    assert result.drivers("cost").cause.tolist() == ["cured", "dose"]
    with pytest.raises(InputError, match="level="):
        result.effect("cost", "dose")


def test_cyclic_effects_match_the_simulators_interventions():
    simulation = propter.simulate(
        graph=Graph.from_matrix(simulate_ling_dg_example(0)[1]), rows=20_000, noise="exponential"
    )
    result = propter.discover(simulation.data, "ling-dg")
    for cause in ("x1", "x3"):
        before, after = (simulation.intervene({cause: value}, 20_000).mean() for value in (0, 1))
        for outcome in before.index.drop(cause):
            effect = result.effect(cause, outcome)
            assert effect.estimate == pytest.approx(after[outcome] - before[outcome], abs=0.03)
            assert effect.low - 0.01 <= after[outcome] - before[outcome] <= effect.high + 0.01
        assert result.intervene({cause: 1.0}, 20_000).mean().to_dict() == pytest.approx(after.to_dict(), abs=0.05)


def test_saved_result_is_queryable_until_its_data_moves_or_changes(tmp_path, cli):
    data = propter.simulate(graph=CONFOUNDED, rows=500, noise="uniform").data
    data.to_csv(tmp_path / "t.csv", index=False)
    result = propter.discover(tmp_path / "t.csv")
    out = result.save(tmp_path / "out")
    assert cli("effect", out, "a", "b")[:2] == (0, f"{result.effect('a', 'b')}\n")
    assert cli("explain", out, "a", "b")[:2] == (0, f"{result.explain('a', 'b')}\n")
    (tmp_path / "t.csv").rename(tmp_path / "moved.csv")
    assert "no longer at" in cli("effect", out, "a", "b")[2]
    assert cli("effect", out, "a", "b", "--data", tmp_path / "moved.csv")[0] == 0
    data.assign(m=data.m + data.z).to_csv(tmp_path / "t.csv", index=False)
    assert "has changed" in cli("explain", out, "a", "b")[2]


def test_missed_edge_does_not_imply_zero_effect():
    rng = np.random.default_rng(0)
    age, arm = rng.normal(size=2000), rng.integers(2, size=2000)
    data = pd.DataFrame({"age": age, "arm": arm, "y": 0.5 * arm + age + rng.normal(size=2000)})
    discovered = propter.discover(data, "boss", randomized=["arm"], fixed=["age"])
    result = replace(discovered, graph=Graph([("age", "y")], discovered.graph.nodes))
    effect = result.effect("arm", "y")
    assert (effect.estimate, effect.adjustment, effect.robustness) == (pytest.approx(0.5, abs=0.1), ["age"], None)
    before, after = (result.intervene({"arm": value}, 2000).y.mean() for value in (0, 1))
    assert after - before == pytest.approx(effect.estimate, abs=0.01)
    assert result.drivers("y").cause.tolist() == ["age", "arm"]
    assert (result.effect("y", "arm").high, str(result.effect("y", "arm"))[:17]) == (0, "By your knowledge")


def test_discovered_latent_confounder_leaves_other_effects_identified():
    rng = np.random.default_rng(0)
    u, a, m, y = rng.normal(size=(4, 3000))
    data = pd.DataFrame({"a": a + u, "m": m + u, "y": 2 * (a + u) + m + u + y})
    graph = Graph([("a", "m", "bidirected"), "ay", "my"], "amy")
    probabilities = pd.DataFrame([[0, 0.02, 1], [0.01, 0, 1], [0, 0, 0]], [*"amy"], [*"amy"])
    result = replace(propter.discover(data, "boss"), graph=graph, probabilities=probabilities)
    assert result.effect("a", "y").estimate == pytest.approx(2, abs=0.06)
    assert result.intervene({"a": lambda a: a + 1}, 3000).y.mean() - data.y.mean() == pytest.approx(2, abs=0.06)
    masked = result.effect("a", "m")
    assert masked.estimate == masked.low == 0 < masked.high
    assert str(masked).startswith("If they only share a latent confounder (probability 0.97)")


def test_treatment_dependent_missingness_is_not_adjusted_for():
    rng = np.random.default_rng(0)
    treated = rng.integers(2, size=500)
    dose = np.where(treated, rng.normal(size=500), np.nan)
    data = pd.DataFrame({"treated": treated, "dose": dose, "y": 2 * treated + rng.normal(size=500)})
    result = propter.discover(data, "boss", final=["y"])
    assert result.effect("treated", "y").estimate == pytest.approx(2, abs=0.25)


def test_excluded_total_follows_its_parts():
    data = propter.simulate(graph=Graph(["ab"], "abc"), rows=1000, standardize=False).data
    result = propter.discover(data.assign(total=data.b + 2 * data.c + data.a), "boss", fixed=["a"])
    assert result.effect("a", "total").estimate == pytest.approx(1 + result.effect("a", "b").estimate, abs=0.01)
    rows = result.intervene({"a": 1})
    assert rows.total.to_numpy() == pytest.approx(rows.b + 2 * rows.c + 1)
    with pytest.raises(InputError, match="is computed from"):
        result.intervene({"total": 1})


def test_known_post_treatment_column_is_not_a_covariate():
    a, m, y = np.random.default_rng(0).normal(size=(3, 3000))
    data = pd.DataFrame({"a": a, "m": 0.5 * a + m, "y": a + 2 * (0.5 * a + m) + y})
    discovered = propter.discover(data, "boss", knowledge=Knowledge(tiers=[["a"], ["m"], ["y"]]))
    effect = replace(discovered, graph=Graph(["ay", "my"], "amy")).effect("a", "y")
    assert (effect.estimate, effect.adjustment) == (pytest.approx(2, abs=0.12), [])


def create_uncertain_result(data, edges, **knowledge):
    """Return a discovered graph in which each edge has this probability."""
    probabilities = pd.DataFrame(0.0, data.columns, data.columns)
    for (a, b), probability in edges.items():
        probabilities.loc[a, b] = probability
    graph = Graph([edge for edge, probability in edges.items() if probability > 0.5], list(data))
    return replace(propter.discover(data, "boss", **knowledge), graph=graph, probabilities=probabilities)


def test_possible_reversal_extends_interval_to_zero_but_not_for_drivers():
    result = create_uncertain_result(propter.simulate(graph=Graph(["ay"])).data, {"ay": 0.96, "ya": 0.04})
    effect, driver = result.effect("a", "y"), result.drivers("y").iloc[0]
    assert 0 in (effect.low, effect.high)
    assert "If instead 'y' comes before 'a' (probability 0.04)" in str(effect)
    assert (driver.clear, driver.probability) == (True, 0.96)


def test_the_estimate_is_the_one_that_most_readings_agree_on():
    u, a, y, *copies = np.random.default_rng(0).normal(size=(6, 2000))
    data = pd.DataFrame(
        {"a": a + u, "y": a + 3 * u + y, **{n: u + 0.05 * e for n, e in zip("pqr", copies, strict=True)}}
    )
    # The modal DAG has none of the three as a parent of a, but any one of them blocks the backdoor path.
    edges = {"ay": 1.0} | {(n, "a"): 0.3 for n in "pqr"} | {("a", n): 0.7 for n in "pqr"}
    result = create_uncertain_result(data, edges)
    effect = result.effect("a", "y")
    assert effect.estimate == pytest.approx(1, abs=0.1)
    assert effect.possible[0].probability > effect.possible[1].probability > 0.2
    driver = result.drivers("y").set_index("cause").loc["a"]
    assert np.isnan(driver.probability)
    assert driver.high > 1.8 * driver.step


def test_a_column_that_predicts_the_outcome_is_a_driver_though_its_edge_was_missed():
    a, b, c, y = np.random.default_rng(0).normal(size=(4, 1000))
    result = create_uncertain_result(
        pd.DataFrame({"a": a, "b": b, "c": c, "y": a + b / 2 + y}), {"ay": 1.0}, outcome="y"
    )
    assert result.drivers("y")[["cause", "drawn"]].to_numpy().tolist() == [["a", True], ["b", False]]


def test_the_drivers_of_a_series_are_its_other_columns_each_once():
    z, x, y = np.random.default_rng(0).normal(size=(3, 2000))
    x = x + np.roll(z, 1)
    y = y + 0.4 * np.roll(y, 1) + np.roll(x, 1) + np.roll(x, 2)
    result = propter.discover(pd.DataFrame({"x": x, "y": y, "z": z}), lags=2)
    drivers = result.drivers("y").set_index("cause")
    assert (drivers.effect / drivers.step).to_dict() == pytest.approx({"x": 2, "z": 2}, abs=0.25)
    assert repr(result).endswith("among 3 columns>")


def test_uncertain_covariate_order_gives_both_estimates():
    z, a, y = np.random.default_rng(0).normal(size=(3, 2000))
    data = pd.DataFrame({"z": z, "a": a + z, "y": a + 3 * z + y})
    effect = create_uncertain_result(data, {"ay": 1.0, "za": 0.85, "az": 0.15, "zy": 1.0}).effect("a", "y")
    assert [(p.condition, p.probability, p.estimate) for p in effect.possible] == [
        ("'z' is determined before 'a'", 0.85, pytest.approx(1, abs=0.1)),
        ("'z' is not determined before 'a'", 0.15, pytest.approx(2, abs=0.15)),
    ]


def test_bidirected_neighbour_of_treatment_is_a_covariate():
    u, z, a, y = np.random.default_rng(0).normal(size=(4, 2000))
    data = pd.DataFrame({"z": z + u, "a": a + u, "y": a + u + 2 * (z + u) + y})
    result = replace(propter.discover(data, "boss"), graph=Graph([("z", "a", "bidirected"), "ay"], "zay"))
    assert result.effect("a", "y").estimate == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("slope", [0, 0.1])
def test_unordered_predictors_are_covariates_only_if_balanced(slope):
    """Each of 8 columns is too weakly affected for an edge, but together they carry the whole effect."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    mediators = pd.DataFrame(rng.normal(size=(500, 8)) + slope * x[:, None]).add_prefix("m")
    data = mediators.assign(x=x, y=rng.normal(mediators.sum(axis=1), 0.5))
    effect = create_uncertain_result(data, {(name, "y"): 1.0 for name in mediators}).effect("x", "y")
    assert effect.low < 8 * slope < effect.high
    assert effect.adjustment == ([] if slope else list(mediators))
    assert [len(possibility.adjustment) for possibility in effect.possible] == ([0, 8] if slope else [])
    assert ("determined before 'x'?" in effect.note) == bool(slope)


def test_strong_instrument_is_not_a_covariate():
    z, a, y = np.random.default_rng(0).normal(size=(3, 1000))
    data = pd.DataFrame({"z": z, "a": 3 * z + a, "y": 3 * z + a + y})
    effect = create_uncertain_result(data, {"za": 1.0, "ay": 1.0}).effect("a", "y")
    assert (effect.adjustment, effect.standard_error) == ([], pytest.approx(0.01, rel=0.1))


def test_horizon_selects_one_step_of_a_series():
    x, y = np.random.default_rng(0).normal(size=(2, 1000))
    for step in range(1, 1000):
        y[step] += 0.5 * y[step - 1] + x[step - 1]
    result = propter.discover({"x": x, "y": y}, "dbn", lags=1)
    same_step, later = (result.effect("x", "y", horizon=horizon) for horizon in (0, 3))
    assert same_step.low < 0 < same_step.high
    assert later.estimate == pytest.approx(1 + 0.5 + 0.25, abs=0.15)
    assert result.effect("x[t-3]", "y").estimate == pytest.approx(0.25, abs=0.07)
    with pytest.raises(InputError, match="Name one lag"):
        result.effect("x", "y", among={"x": (-9, 9)})


def test_censored_outcome_with_ambiguous_event_coding_is_not_estimated():
    rng = np.random.default_rng(0)
    treated, event_time, censoring_time = rng.integers(2, size=400), *rng.exponential(30, (2, 400))
    data = pd.DataFrame({"treated": treated, "time": np.minimum(event_time, censoring_time)})
    result = propter.discover(data.assign(cens=1 * (censoring_time < event_time)), "pc")
    effect = result.effect("treated", "time")
    assert effect.estimate is None
    assert "event=" in effect.note
    with pytest.raises(propter.InputError, match="event="):
        result.drivers("time")


def test_original_of_a_copied_outcome_is_not_a_covariate():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    data = pd.DataFrame({"x": x, "y": x + y, "y_scaled": 10 * (x + y)})
    for columns in (data.columns, data.columns[::-1]):
        result = propter.discover(data[columns])
        original, copy = result.effect("x", "y"), result.effect("x", "y_scaled")
        assert set(result.graph.nodes) == {"x", "y"}
        assert [copy.estimate, copy.low, copy.high] == pytest.approx(
            [10 * original.estimate, 10 * original.low, 10 * original.high]
        )
