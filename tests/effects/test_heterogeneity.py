"""Conditional effects and treatment policies."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import propter
from benchmarks.heterogeneity import SURFACES, Surface, fit_confounded_model, simulate_surface
from propter.effects.estimand import Estimand
from propter.effects.heterogeneity import compute_effect_scores


def simulate_trial(row_count, seed=0):
    """Return a trial whose drug raises `score` by 3 in women over 50, and lowers it by 1 in the others."""
    rng = np.random.default_rng(seed)
    age, sex = rng.uniform(20, 80, row_count), rng.choice(["f", "m"], row_count)
    arm, effects = rng.choice(["placebo", "drug"], row_count), np.where((age > 50) & (sex == "f"), 3, -1)
    score = age / 20 + (arm == "drug") * effects + rng.normal(size=row_count)
    side_effect = (arm == "drug") * effects + rng.normal(0, 0.1, row_count)
    return pd.DataFrame({"age": age, "sex": sex, "arm": arm, "side_effect": side_effect, "score": score})


def fit_trial(table, **options):
    edges = [(parent, child) for parent in ("age", "sex", "arm") for child in ("side_effect", "score")]
    return propter.fit(table, propter.Graph(edges), randomized=["arm"], **options)


@pytest.fixture(scope="module")
def trial():
    return fit_trial(simulate_trial(1200))


def compute_rmse(estimates, expected):
    return np.sqrt(np.mean((estimates - expected) ** 2))


def test_predicted_effects_are_accurate_and_agree_with_the_other_questions():
    table, effects = simulate_surface(SURFACES["product of steps"], 1500, 0)
    result = fit_confounded_model(table)
    frame = result.predict_effects("treatment", "outcome")
    assert frame.attrs["varies"]
    assert compute_rmse(frame.estimate, effects) < 0.4 * effects.std()
    assert np.mean((frame.low <= effects) & (effects <= frame.high)) > 0.85
    assert frame.estimate.mean() == pytest.approx(result.effect("treatment", "outcome").estimate)
    subgroup = result.effect("treatment", "outcome", among={"x0": (0, None)})
    assert subgroup.low < frame.estimate[table.x0 > 0].mean() < subgroup.high
    untreated, treated = (result.counterfactual(table, {"treatment": level}).outcome for level in (0, 1))
    assert compute_rmse(treated - untreated, frame.estimate) < 0.25 * effects.std()


def test_multiplicative_effects_with_additive_noise_are_learned_from_few_rows():
    surface = Surface(lambda x: np.exp(1 + 0.3 * x[:5].sum(axis=0)), lambda x: 4 - np.exp(1 + 0.3 * x[:5].sum(axis=0)))
    (table, _), (rows, effects) = (simulate_surface(surface, 350, seed) for seed in (0, 1))
    frame = fit_confounded_model(table).predict_effects("treatment", "outcome", rows.drop(columns="outcome"))
    assert compute_rmse(frame.estimate, effects) < 0.2 * effects.std()


def test_constant_effect_is_rarely_said_to_vary():
    results = (fit_confounded_model(simulate_surface(Surface(), 200, seed)[0].iloc[:, 6:]) for seed in range(20))
    p_values = [compute_effect_scores(result, Estimand("treatment", "outcome")).compute_p_value() for result in results]
    assert np.sum(np.less(p_values, 0.05)) <= 2


@pytest.mark.parametrize("is_grouped", [False, True])
def test_conditional_slope_is_recovered(is_grouped):
    x, noise, error = np.random.default_rng(0).normal(size=(3, 1500))
    site = np.arange(1500) % 30
    dose = x + noise + is_grouped * site / 10
    table = pd.DataFrame({"x": x, "treatment": dose, "outcome": noise * (1 + x) + x + is_grouped * site + error})
    graph = propter.Graph([("x", "treatment"), ("x", "outcome"), ("treatment", "outcome")])
    result = propter.fit(table.assign(site=site), graph, group="site") if is_grouped else propter.fit(table, graph)
    frame = result.predict_effects("treatment", "outcome", pd.DataFrame({"x": [-1, 1]}, index=["a", "b"]))
    assert frame.estimate.to_dict() == pytest.approx({"a": 0, "b": 2}, abs=0.2)
    with pytest.raises(propter.InputError, match="'treatment' is numeric"):
        result.learn_policy("treatment", "outcome")


def test_given_learner_is_fitted_to_each_arm():
    table, _ = simulate_surface(SURFACES["linear"], 600, 0)
    frame = fit_confounded_model(table).predict_effects("treatment", "outcome", learner=LinearRegression())
    x = table.iloc[:, :10]
    untreated, treated = (
        LinearRegression().fit(x.loc[arm.index], arm.outcome) for _, arm in table.groupby("treatment")
    )
    assert np.std(frame.estimate - (treated.predict(x) - untreated.predict(x))) < 0.02  # The mean is that of AIPW.


def test_rows_without_a_modifier_are_refused(trial):
    with pytest.raises(propter.InputError, match="no value of 'sex'"):
        trial.learn_policy("arm", "score").predict({"age": 60})


def test_policy_finds_the_rule_and_ignores_post_treatment_columns(trial):
    policy, rows = trial.learn_policy("arm", "score", cost=0.5), simulate_trial(2000, 1)
    assert policy.modifiers == ["age", "sex"]
    assert np.mean(policy.predict(rows) == ((rows.age > 50) & (rows.sex == "f"))) > 0.97
    assert policy.gain_over_none.low < 0.25 * 2.5 < policy.gain_over_none.high
    assert policy.value.low < 2.5 + 0.25 * 2.5 < policy.value.high
    average = trial.effect("arm", "score").estimate
    assert policy.gain_over_none.estimate - policy.gain_over_all.estimate == pytest.approx(average - 0.5)
    assert policy.qini.gain.iloc[[0, 5, -1]].tolist() == pytest.approx([0, 0.75, average], abs=0.12)
    assert "'sex' is f" in str(policy)
    assert policy.plot().get_lines()[0].get_ydata().tolist() == policy.qini.gain.tolist()


def test_minimizing_reverses_the_policy_and_a_high_cost_treats_nobody(trial):
    raising, lowering = (trial.learn_policy("arm", "score", minimize=minimize) for minimize in (False, True))
    assert raising.predict().equals(~lowering.predict())
    assert "treat no row" in str(trial.learn_policy("arm", "score", cost=5))


def test_policy_is_independent_of_row_and_column_order(trial):
    shuffled = fit_trial(simulate_trial(1200).sample(frac=1, random_state=0).iloc[:, ::-1])
    original, permuted = (result.learn_policy("arm", "score", depth=3) for result in (trial, shuffled))
    assert str(permuted) == str(original)
    pd.testing.assert_frame_equal(permuted.qini, original.qini)


def test_policy_has_no_split_for_a_constant_effect_at_break_even_cost():
    policy = fit_confounded_model(simulate_surface(Surface(), 1000, 0)[0]).learn_policy("treatment", "outcome", cost=1)
    assert not policy.tree.children
    assert policy.gain_over_none.low <= 0


def test_qini_curve_is_straight_where_no_column_separates_the_rows():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (200, 2)), columns=["treatment", "outcome"])
    curve = fit_confounded_model(table).learn_policy("treatment", "outcome").qini
    assert curve.gain.to_numpy() == pytest.approx(curve.random)


@pytest.mark.parametrize("options", [{"cost": -1}, {"cost": "high"}, {"depth": 4}, {"minimize": "maybe"}])
def test_invalid_policy_options_are_refused(trial, options):
    with pytest.raises(propter.InputError, match=f"{next(iter(options))}= must be"):
        trial.learn_policy("arm", "score", **options)


@pytest.mark.parametrize("extra_effect", [0, 3])
def test_report_of_a_trial_has_the_policy(extra_effect, tmp_path):
    table = simulate_trial(400)
    result = fit_trial(table.assign(score=table.score + extra_effect * (table.arm == "drug")))
    page = (result.save(tmp_path, outcome="score") / "report.html").read_text()
    assert ("at a cost of" in page) == bool(extra_effect)
    assert "Whom to treat with arm" in page
    assert "do not treat" in page
    assert '<polyline class="reference"' in page
