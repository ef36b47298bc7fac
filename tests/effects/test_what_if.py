import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import propter
from propter import Graph, InputError

GRAPH = Graph(["zt", "zy", "tm", "my", "ty", "zs"])
OUTCOMES = {
    "linear": lambda predictor, rng: predictor + rng.normal(size=len(predictor)),
    "nonlinear": lambda predictor, rng: np.tanh(predictor) + 0.3 * rng.normal(size=len(predictor)),
    "positive": lambda predictor, rng: np.exp(predictor) * rng.lognormal(0, 0.4, len(predictor)),
    "count": lambda predictor, rng: rng.poisson(np.exp(predictor)),
    "zero-inflated": lambda predictor, rng: (
        (rng.logistic(size=len(predictor)) < predictor) * rng.gamma(3, np.exp(predictor / 3))
    ),
    "binary": lambda predictor, rng: 1 * (rng.logistic(size=len(predictor)) < 2 * predictor),
    "rating": lambda predictor, rng: np.digitize(predictor + rng.normal(size=len(predictor)), [-1, 0, 1, 2]) + 1,
}


def simulate_study(kind, seed, row_count=4000, value=None):
    rng = np.random.default_rng(seed)
    z, m, s = rng.normal(size=(3, row_count))
    t = 1 * (rng.random(row_count) < expit(z)) if value is None else np.full(row_count, value)
    direct, mediated, modified = np.random.default_rng(seed).uniform(0.2, 0.5, 3)
    predictor = direct * t + mediated * (t + m) + 0.3 * z + modified * t * z
    return pd.DataFrame({"z": z, "t": t, "m": t + m, "s": z + s, "y": OUTCOMES[kind](predictor, rng)})


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", OUTCOMES)
def test_what_ifs_agree_with_effect_and_truth(kind, seed):
    data = simulate_study(kind, seed)
    result = propter.fit(data, GRAPH)
    effect = result.effect("t", "y")
    margin = (effect.high - effect.low) / 2
    expected, intervened, counterfactual = (
        [simulate(value) for value in (0, 1)]
        for simulate in (
            lambda value: simulate_study(kind, seed, 100_000, value),
            lambda value: result.intervene({"t": value}, 12_000),
            lambda value: result.counterfactual(data, {"t": value}),
        )
    )
    assert effect.estimate == pytest.approx(expected[1].y.mean() - expected[0].y.mean(), abs=1.5 * margin)
    for before, after in (intervened, counterfactual):
        assert after.y.mean() - before.y.mean() == pytest.approx(effect.estimate, abs=margin)
    assert counterfactual[1][data.t == 1].equals(data[data.t == 1].astype(float))
    assert counterfactual[1].s.equals(data.s)
    if kind not in ("linear", "nonlinear"):
        assert counterfactual[0].y.min() >= min(data.y.min(), 1e-9)
    if kind in ("count", "binary", "rating"):
        assert (counterfactual[1].y % 1 == 0).all()


def test_counterfactual_keeps_noise_index_and_missing_values():
    x, noise, other = np.random.default_rng(0).normal(size=(3, 3000))
    result = propter.fit({"x": x, "y": 2 * x + noise, "w": 2 * x + noise + other}, Graph(["xy", "yw"]))
    row = result.counterfactual(pd.Series({"x": 0, "y": 5, "w": np.nan}, name="Ada"), {"x": 1})
    assert row.loc["Ada"].tolist() == pytest.approx([1, 7, np.nan], abs=0.05, nan_ok=True)
    assert result.counterfactual({"x": 1, "y": 0, "w": 0}, {"x": lambda x: min(x, 0)}).w[0] == pytest.approx(
        -2, abs=0.1
    )


def test_intervention_propagates_through_hurdle_into_total():
    rng = np.random.default_rng(0)
    happened, work = rng.choice(["no", "yes"], 2000), rng.gamma(2, 1, 2000)
    wait = (happened == "yes") * rng.gamma(2, 2, 2000)
    data = pd.DataFrame({"happened": happened, "wait": wait, "work": work, "total": wait + work})
    result = propter.fit(data, Graph([("happened", "wait"), ("wait", "total"), ("work", "total")]))
    never, always = (result.intervene({"happened": value}, 4000) for value in ("no", "yes"))
    assert ((never.wait == 0).all(), (always.wait > 0).all()) == (True, True)
    assert always.total.to_numpy() == pytest.approx(always.wait + always.work)
    assert always.total.mean() - never.total.mean() == pytest.approx(4, abs=0.3)
    shorter = result.intervene({"wait": lambda wait: 0.8 * wait}, 2000)
    assert shorter.total.mean() == pytest.approx(data.total.mean() - 0.2 * wait.mean())
    assert result.effect("wait", "total").estimate == pytest.approx(1)


def test_extrapolation_warns_and_invalid_values_raise():
    data = simulate_study("linear", 0)
    result = propter.fit(data.assign(t=1 * (data.z + data.s / 10 > 0), y=data.y.mask(data.index < 500)), GRAPH)
    rows = result.intervene({"m": 1})
    assert (rows.attrs["notes"], rows.y.hasnans) == ([], False)
    with pytest.warns(UserWarning, match="outside the range of the data"):
        (diagnostic,) = result.intervene({"m": 100}).attrs["diagnostics"]
    assert (diagnostic["code"], diagnostic["columns"]) == ("intervention_out_of_range", ("m",))
    with pytest.warns(UserWarning, match="almost never has this value"):
        result.intervene({"t": 1})
    for do in ({"t": 0.5}, {"m": "high"}, {"m": lambda m: m * np.inf}):
        with pytest.raises(InputError, match="cannot be"):
            result.intervene(do)


@pytest.fixture(scope="module")
def small_trial():
    rng = np.random.default_rng(0)
    (age, noise), arm = rng.normal(size=(2, 400)), rng.integers(2, size=400)
    return pd.DataFrame({"arm": arm, "age": age, "y": 0.3 * arm + age + noise})


def test_randomized_cause_affects_outcome_without_edge_but_not_baseline_covariate(small_trial):
    result = propter.discover(small_trial, "boss", randomized=["arm"], outcome="y")
    assert not any("arm" in edge for edge in result.graph.edges)
    before, after = (result.counterfactual(small_trial, {"arm": value}) for value in (0, 1))
    assert after.age.equals(before.age)
    assert after.y.mean() - before.y.mean() == pytest.approx(
        result.effect("arm", "y", adjust=["age"]).estimate, rel=0.3
    )


def test_imputed_values_do_not_depend_on_intervention(small_trial):
    data = small_trial.assign(y=small_trial.y.mask(small_trial.index < 100), other=small_trial.age.to_numpy()[::-1])
    result = propter.discover(data, "boss", fixed=["arm"])
    assert result.intervene({"arm": 1}).y.equals(result.intervene({}).y)
    with pytest.warns(UserWarning, match="is open"):
        assert result.intervene({"age": lambda age: age}).y.equals(result.intervene({}).y)


def compute_contrast(result, cause, levels, outcome, row_count):
    reference, treated = (result.intervene({cause: level}, row_count)[outcome].mean() for level in levels)
    return treated - reference


def test_what_ifs_use_sample_weights():
    """Rows with z = 1 are half of the sample and 90% of the population. The effect is 2 in them, and otherwise 0."""
    rng = np.random.default_rng(0)
    z, t = rng.integers(2, size=(2, 2000))
    data = pd.DataFrame({"z": z, "t": t, "y": 2 * z * t + rng.normal(0, 0.3, 2000), "w": 1 + 8 * z})
    result = propter.fit(data, Graph(["zy", "ty"]), sample_weight="w")
    assert result.intervene({}, 2000).z.mean() == pytest.approx(np.average(z, weights=data.w), abs=0.02)
    assert compute_contrast(result, "t", (0, 1), "y", 2000) == pytest.approx(1.8, abs=0.08)


@pytest.mark.parametrize("group_count", [8, 600])
@pytest.mark.parametrize("is_binary", [False, True])
def test_what_ifs_remove_fixed_effects_with_categorical_cause(group_count, is_binary):
    rng = np.random.default_rng(0)
    group = np.arange(3600) % group_count
    intercept = rng.normal(size=group_count)[group]
    channel = np.take(
        ["none", "mail", "phone"], (rng.gumbel(size=(3600, 3)) + np.outer(intercept, [0, 2, 0])).argmax(1)
    )

    def simulate_sales(is_mailed):
        sales = is_mailed + 2 * intercept + np.random.default_rng(1).logistic(size=3600)
        return 1 * (sales > 0) if is_binary else sales

    data = pd.DataFrame({"channel": channel, "sales": simulate_sales(channel == "mail"), "group": group})
    result = propter.fit(data, Graph([("channel", "sales")]), group="group")
    expected = np.mean(simulate_sales(1) - simulate_sales(0))
    assert compute_contrast(result, "channel", ("none", "mail"), "sales", 3600) == pytest.approx(expected, rel=0.3)


def test_what_if_in_unbalanced_panel_equals_two_way_within_estimate():
    """The equality is exact if the learner selects no nonlinear term, as in this sample."""
    rng = np.random.default_rng(1)
    unit, year = np.divmod(rng.choice(1200, 700, replace=False), 30)
    effects = rng.normal(size=40)[unit] + 0.2 * year
    x = effects + rng.normal(size=700)
    data = pd.DataFrame({"unit": unit, "year": year, "x": x, "y": x - 3 * effects + rng.normal(size=700)})
    design = np.column_stack([x, np.eye(40)[unit], np.eye(30)[year]])
    result = propter.fit(data, Graph(["xy"]), group="unit", time="year")
    assert compute_contrast(result, "x", (2, 3), "y", 700) == pytest.approx(np.linalg.lstsq(design, data.y)[0][0])


def test_group_level_cause_is_compared_between_groups():
    rng = np.random.default_rng(0)
    school = np.arange(1200) % 12
    data = pd.DataFrame({"school": school, "t": school % 2, "y": 2 * (school % 2) + rng.normal(size=1200)})
    result = propter.fit(data, Graph(["ty"]), group="school")
    assert compute_contrast(result, "t", (0, 1), "y", 1200) == pytest.approx(np.diff(data.groupby("t").y.mean())[0])


def test_censored_time_changes_together_with_its_event():
    def simulate_follow_up(dose=None):
        rng = np.random.default_rng(0)
        age, noise = rng.normal(size=(2, 4000))
        dose = 1 * (age + noise > 0) if dose is None else np.full(4000, dose)
        times, ends = np.ceil(rng.exponential(30 * np.exp(dose - age / 2))), np.ceil(rng.uniform(5, 80, 4000))
        return pd.DataFrame({"age": age, "dose": dose, "t": np.minimum(times, ends), "e": 1 + (times <= ends)})

    graph = Graph([("age", "dose"), ("age", "t"), ("dose", "t")])
    result = propter.fit(data := simulate_follow_up(), graph, duration="t", event="e")
    for dose in (0, 1):
        rows, expected = result.counterfactual(data, {"dose": dose}), simulate_follow_up(dose)
        assert rows.e.mean() == pytest.approx(expected.e.mean(), abs=0.02)
        assert rows.t.mean() == pytest.approx(expected.t.mean(), rel=0.04)
        assert ((rows.t - data.t) * (dose - data.dose) >= 0).all()
    with pytest.raises(InputError, match="censored time"):
        result.intervene({"e": 1})


def test_intervention_passes_through_a_censored_mediator():
    def simulate_relapses(dose=None):
        rng = np.random.default_rng(0)
        assigned, ends = rng.integers(2, size=4000), rng.uniform(5, 40, 4000)
        dose = assigned if dose is None else np.full(4000, dose)
        relapse = rng.exponential(10 * np.exp(dose))
        death = relapse + rng.exponential(3, 4000)
        times = {"rtime": np.minimum(relapse, ends), "dtime": np.minimum(death, ends)}
        return pd.DataFrame({"dose": dose, **times, "relapse": 1 * (relapse < ends), "death": 1 * (death < ends)})

    knowledge = propter.Knowledge(tiers=[["dose"], ["rtime"], ["dtime"]])
    result = propter.discover(simulate_relapses(), "boss", knowledge=knowledge)
    assert "rtime" in result.graph.parents("dtime")
    for dose in (0, 1):
        rows = result.intervene({"dose": dose}, 4000)
        assert rows.death.mean() == pytest.approx(simulate_relapses(dose).death.mean(), abs=0.03)


@pytest.mark.parametrize("labels", [(0, 1), ("old", "new")])
def test_what_if_under_staggered_adoption_equals_the_difference_in_differences(labels):
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(4000), 10)
    adoption = rng.choice([2, 5, 8, 99], 400, p=[0.4, 0.3, 0.2, 0.1])[unit]
    is_treated = year >= adoption
    sales = rng.normal(size=400)[unit] + is_treated * (year - adoption) + rng.normal(size=4000)
    data = pd.DataFrame({"unit": unit, "year": year, "policy": np.take(labels, is_treated), "sales": sales})
    data = data.assign(won=1 * (sales > 2), profit=2 * sales + rng.normal(size=4000))
    graph = Graph([("policy", "sales"), ("policy", "won"), ("sales", "profit")])
    result = propter.fit(data, graph, group="unit", time="year")

    treated = data[is_treated]
    untreated = result.counterfactual(treated, {"policy": labels[0]})
    for name, tolerance in (("sales", 1e-9), ("profit", 1e-9), ("won", 0.03)):
        change = treated[name].mean() - untreated[name].mean()
        assert change == pytest.approx(result.effect("policy", name).estimate, abs=tolerance)
    assert set(untreated.won) == {0, 1}
    profits = [result.counterfactual(treated, {"policy": label, "sales": 1}).profit.mean() for label in labels]
    assert profits[0] == pytest.approx(profits[1], abs=0.2)


def test_setting_a_copy_sets_its_original():
    rng = np.random.default_rng(0)
    wage, grade = rng.uniform(10, 30, 500), rng.integers(3, size=500)
    data = pd.DataFrame({"wage": wage, "log_wage": np.log(wage), "y": wage + grade + rng.normal(size=500)})
    data = data.assign(grade=np.take(["a", "b", "c"], grade), grade_label=np.take(["x", "z", "y"], grade))
    result = propter.discover(data, "pc", final=["y"])

    rows, expected = (result.intervene(do) for do in ({"log_wage": np.log(20)}, {"wage": 20}))
    assert rows[["wage", "y"]].to_numpy() == pytest.approx(expected[["wage", "y"]].to_numpy(), rel=1e-4)
    assert (rows.log_wage == np.log(20)).all()
    raised = result.counterfactual(data, {"log_wage": lambda values: values + 0.001})
    assert raised.wage.to_numpy() == pytest.approx(wage * np.exp(0.001), rel=1e-4)
    assert set(result.intervene({"grade_label": "z"}).grade) == {"b"}
    with pytest.raises(InputError, match="copies of each other"):
        result.intervene({"wage": 20, "log_wage": 3})
