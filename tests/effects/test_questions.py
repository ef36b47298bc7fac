"""among=, adjust=, direct=, groups, subgroups and drivers."""

import numpy as np
import pandas as pd
import pytest

import propter
from propter import Graph, InputError


@pytest.fixture(scope="module")
def trial():
    rng = np.random.default_rng(0)
    sex, age = rng.choice(["f", "m"], 4000), rng.normal(50, 10, 4000)
    drug = 1 * (rng.random(4000) < np.where(sex == "f", 0.7, 0.3))
    sleep = 2 * drug + rng.normal(size=4000)
    mood = drug * (sex == "f") + sleep + age / 10 + rng.normal(size=4000)
    data = pd.DataFrame({"sex": sex, "age": age, "drug": drug, "sleep": sleep, "mood": mood})
    edges = [("sex", "drug"), ("drug", "sleep"), *((cause, "mood") for cause in [*data.columns[:-1], "luck"])]
    return propter.fit(data.assign(luck=rng.normal(size=4000)), Graph(edges))


@pytest.mark.parametrize(
    ("options", "truth", "expected_text"),
    [
        ({}, 2.5, "total effect of setting 'drug' to 1 instead of 0 on 'mood', averaged over all 4,000 rows"),
        ({"among": "treated"}, 2.7, "rows in which 'drug' is 1"),
        ({"among": "untreated"}, 2.3, "rows in which 'drug' is 0"),
        ({"among": {"sex": "F", "age": (45, None)}}, 3, "rows in which 'sex' is f and 'age' is at least 45"),
        ({"direct": True}, 0.5, "direct effect"),
        ({"adjust": ["sex", "sleep", "age"]}, 0.5, "total effect"),
    ],
)
def test_each_estimand_is_named_and_recovered(trial, options, truth, expected_text):
    effect = trial.effect("drug", "mood", **options)
    assert effect.estimate == pytest.approx(truth, abs=0.16)
    assert expected_text in effect.estimand
    assert ("can bias" in effect.note) == ("adjust" in options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"among": {"sleep": (0, 1)}}, "would change which rows"),
        ({"among": {"drug": 1}}, "among='treated'"),
        ({"among": {"age": (200, None)}}, "In no row"),
        ({"among": "treatd"}, "Did you mean 'treated'"),
        ({"adjust": ["mood"]}, "cannot hold"),
        ({"adjust": ["sx"]}, "Did you mean 'sex'"),
    ],
)
def test_invalid_population_or_adjustment_raises(trial, options, message):
    with pytest.raises(InputError, match=message):
        trial.effect("drug", "mood", **options)


def test_subgroups_find_the_one_modifier(trial):
    subgroups = trial.subgroups("drug", "mood")
    assert subgroups[subgroups.differs].set_index("group").effect.to_dict() == pytest.approx({"f": 3, "m": 2}, abs=0.15)
    assert subgroups.effect[0] == trial.effect("drug", "mood", among={"sex": "f"}).estimate
    assert set(subgroups.column) == {"sex", "age", "luck"}


def test_drivers_use_standard_deviation_step_and_flag_significance(trial):
    drivers = trial.drivers("mood").set_index("cause")
    assert drivers.index.tolist() == ["sleep", "drug", "age", "sex", "luck"]
    assert drivers.clear.tolist() == [True] * 4 + [False]
    assert (drivers.change.age, drivers.step.age) == ("9.9 more", 9.9)
    assert drivers.effect.age == pytest.approx(9.9 * trial.effect("age", "mood").estimate)


def test_confounder_with_missing_edge_is_adjusted_for():
    z, t, y = np.random.default_rng(0).normal(size=(3, 2000))
    effect = propter.fit({"z": z, "t": z + t, "y": z + t + z + y}, Graph(["zt", "ty"])).effect("t", "y")
    assert (effect.estimate, effect.adjustment) == (pytest.approx(1, abs=0.07), ["z"])


@pytest.mark.parametrize("groups", [5, 200])
def test_fixed_effects_are_removed(groups):
    rng = np.random.default_rng(0)
    site = rng.integers(groups, size=2000)
    level = 3 * rng.normal(size=groups)[site]
    x = level + rng.normal(size=2000)
    data = pd.DataFrame({"site": site, "x": x, "y": x + level + rng.normal(size=2000)})
    result = propter.fit(data, Graph(["xy"]), group="site")
    assert result.effect("x", "y").estimate == pytest.approx(1, abs=0.07)
    assert result.intervene({"x": lambda x: x + 0.1}, 2000).y.mean() - data.y.mean() == pytest.approx(0.1, abs=0.01)


def test_screening_keeps_the_effect_modifier(trial, monkeypatch):
    monkeypatch.setattr("propter.effects.subgroups._ROW_BUDGET", 0)
    monkeypatch.setattr("propter.effects.subgroups._MIN_COLUMNS", 1)
    subgroups = trial.subgroups("drug", "mood")
    assert (set(subgroups.column), subgroups.differs.all(), subgroups.attrs["tried"]) == ({"sex"}, True, 3)


@pytest.mark.parametrize("arms", [["Placebo", "drug"], ["wild type", "knockout"], ["placebo", "high", "high", "low"]])
def test_a_control_is_the_reference_and_the_others_are_the_treated(arms):
    rng = np.random.default_rng(0)
    arm = rng.choice(arms, 600)
    result = propter.fit({"arm": arm, "y": 2 * (arm == arms[1]) + rng.normal(size=600)}, Graph([("arm", "y")]))
    effect = result.effect("arm", "y", among="treated")
    assert (effect.change, effect.estimate) == (f"{arms[1]} instead of {arms[0]}", pytest.approx(2, abs=0.3))
    assert set(arm[effect.rows]) == {arms[1]}
