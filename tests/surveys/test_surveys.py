import numpy as np
import pandas as pd
import pytest

import propter
from benchmarks.processes import score_ecsi
from tests.helpers import SHARED, needs_shared

TRUTH = propter.Graph([("speed", "trust"), ("care", "trust"), ("trust", "loyalty")])
ITEMS = {name: [f"{name}{k}" for k in (1, 2, 3)] for name in ("speed", "care", "trust", "loyalty")}


def simulate_answers(row_count=1500, seed=0):
    """Each item is its construct plus as much error, and the slope from trust to loyalty is 0.7."""
    rng = np.random.default_rng(seed)
    speed, care, *noise = rng.normal(size=(4, row_count))
    trust = 0.6 * speed + 0.6 * care + 0.28**0.5 * noise[0]
    constructs = {"speed": speed, "care": care, "trust": trust, "loyalty": 0.7 * trust + 0.51**0.5 * noise[1]}
    items = {item: constructs[name] + rng.normal(size=row_count) for name in ITEMS for item in ITEMS[name]}
    return (pd.DataFrame(items) + 5).round().clip(1, 9)


DATA = simulate_answers()


@pytest.fixture(scope="module")
def result():
    return propter.survey(DATA.assign(trust2=10 - DATA.trust2), resamples=6)


def test_measurement_error_creates_false_edges_unless_corrected(result):
    means = pd.DataFrame({name: DATA[items].mean(axis=1) for name, items in ITEMS.items()})
    assert len(propter.discover(means, "boss").graph.edges) > 3
    assert (result.graph, result.constructs) == (TRUTH, ITEMS)
    assert result.items.reliability.to_numpy() == pytest.approx(0.735, abs=0.04)
    assert result.items.query("loading < 0").item.tolist() == ["trust2"]


def test_effects_are_not_attenuated_and_intervals_cover():
    knowledge = propter.Knowledge(tiers=[["speed", "care"], ["trust"], ["loyalty"]])
    results = [propter.survey(simulate_answers(400, seed), knowledge=knowledge, resamples=0) for seed in range(12)]
    effects = [result.effect("trust", "loyalty") for result in results]
    assert np.mean([effect.estimate for effect in effects]) == pytest.approx(0.7, abs=0.05)
    assert sum(effect.low < 0.7 < effect.high for effect in effects) >= 10
    normal_width = 3.92 * np.std([effect.estimate for effect in effects], ddof=1)
    assert np.mean([effect.high - effect.low for effect in effects]) < 1.5 * normal_width


def test_correlations_group_items_with_uninformative_names():
    shuffled = DATA.sample(frac=1, axis=1, random_state=0)
    item_by_alias = {f"Q{k}": item for k, item in enumerate(shuffled)}
    constructs = propter.survey(shuffled.set_axis(list(item_by_alias), axis=1), resamples=0).constructs
    assert sorted(sorted(map(item_by_alias.get, items)) for items in constructs.values()) == sorted(ITEMS.values())


@pytest.mark.parametrize(
    "labels",
    [
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
        ["Not at all likely", "Not very likely", "Somewhat likely", "Very likely", "Extremely likely"],
        ["Not at all difficult", "Slightly difficult", "Moderately difficult", "Very difficult", "Extremely difficult"],
        ["Not at all", "A little", "Somewhat", "Quite a bit", "A great deal"],
        ["Never", "Rarely", "Occasionally", "Often", "Always"],
        ["Very uncomfortable", "Somewhat uncomfortable", "Neutral", "Somewhat comfortable", "Very comfortable"],
        ["Poor", "Fair", "Good", "Very good", "Excellent"],
        ["1 - awful", "2 - so so", "3 - all right", "4 - fine", "5 - brilliant"],
    ],
)
def test_verbal_scales_equal_their_numeric_codes(labels):
    points = (DATA.head(300) - 2).clip(1, 5)
    written = points.map(lambda point: labels[int(point) - 1])
    written.loc[:9, "care1"], points.loc[:9, "care1"] = "Don't know", np.nan
    pd.testing.assert_frame_equal(*(propter.survey(data, resamples=0).table for data in (written, points)))


def test_missing_answers_and_covariates_are_kept():
    rng = np.random.default_rng(1)
    data = DATA.mask(rng.random(DATA.shape) < 0.15).assign(age=rng.integers(18, 80, 1500), area=list("abc") * 500)
    result = propter.survey(data, ITEMS, resamples=0)
    assert set(result.graph.edges) == set(TRUTH.edges)
    assert result.table.age.tolist() == data.age.tolist()


@pytest.mark.parametrize(
    ("constructs", "message"),
    [
        ({"a": ["care1", "cares"]}, "Unknown item 'cares'"),
        ({"a": ["care1", "care2"], "b": ["care2", "care3"]}, "'care2' is in both"),
        ({"a": []}, "no items"),
        ({"trust1": ["care1", "care2"]}, "name of a column"),
        (["care1"], "constructs= must be"),
    ],
)
def test_invalid_constructs_raise(constructs, message):
    with pytest.raises(propter.InputError, match=message):
        propter.survey(DATA, constructs)


def test_survey_command_saves_a_loadable_survey_result(tmp_path, cli):
    DATA.to_csv(tmp_path / "answers.csv", index=False)
    flags = [f"--construct={name.upper()}={','.join(items)}" for name, items in ITEMS.items()]
    code, output, _ = cli("survey", tmp_path / "answers.csv", *flags, "--resamples=0", "--out", tmp_path / "out")
    assert (code, "care1, care2, care3" in output) == (0, True)
    loaded = propter.load(tmp_path / "out")
    assert loaded.constructs["CARE"] == ITEMS["care"]
    assert loaded.effect("TRUST", "LOYALTY").estimate == pytest.approx(0.7, abs=0.08)


@needs_shared
def test_ecsi_survey_beats_pc_and_the_empty_graph():
    assert (scores := score_ecsi(SHARED / "sets" / "survey_ecsi_mobile", 0))["grouping"] == 1
    assert scores["survey"] < min(scores["pc"], scores["empty"])
