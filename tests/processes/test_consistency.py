"""A log's findings, drivers, effects, graph and what-ifs agree with one another."""

import warnings

import numpy as np
import pytest

import propter
from propter.processes.columns import DURATION
from tests.helpers import SHARED, needs_shared
from tests.processes.logs import simulate_log, summarize_log

COLUMN_TEMPLATES = {
    "wait": "wait before {} (hours)",
    "work": "work on {} (hours)",
    "branch": "{} happened",
    "return": "{} happened",
    "rework": "repeats of {}",
}
HALVED_OR_REMOVED = {"wait": lambda hours: hours / 2, "work": lambda hours: hours / 2, "rework": 0}


def compute_mean_change(result, do):
    with warnings.catch_warnings(action="ignore"):
        rows, factual = (result.intervene(setting, len(result.table)) for setting in (do, {}))
    assert rows[result.graph.parents(DURATION)].sum(axis=1).tolist() == pytest.approx(rows[DURATION].tolist(), abs=0.01)
    return (rows[DURATION] - factual[DURATION]).mean()


def check_consistency(result):
    longest, drivers = result.table[DURATION].max(), result.drivers(DURATION).set_index("cause")
    for finding in result.findings.itertuples():
        if (column := COLUMN_TEMPLATES.get(finding.kind, "").format(finding.subject)) in result.graph.nodes:
            assert result.effect(column, DURATION).low > 0 < finding.low
            assert compute_mean_change(result, {column: HALVED_OR_REMOVED.get(finding.kind, "no")}) < 0
    for given in result.given.itertuples():
        effect = result.effect(given.attribute, DURATION)
        assert (effect.estimate, effect.low) == pytest.approx((given.difference, given.low))
        assert drivers.clear[given.attribute]
    for cause, driver in drivers.dropna(subset="effect").iterrows():
        assert driver.effect * result.effect(cause, DURATION).estimate >= 0
        assert driver.drawn or not driver.clear
        assert not cause.endswith(" happened") or (result.table[cause] == "yes").mean() < 0.7
    effects = [result.effect(column, DURATION) for column in result.graph.nodes if column != DURATION]
    bounds = [(effect.low, effect.high) for effect in effects if effect.estimate is not None]
    for frame in (drivers, result.gains(1), result.given):
        bounds += frame[["low", "high"]].dropna().to_numpy().tolist()
    assert np.abs(bounds).max() <= longest


@pytest.fixture(scope="module")
def result():
    def simulate_case(rng, _):
        hard, fix, checked = rng.random() < 0.4, rng.uniform(1, 40), rng.random() < 0.9
        steps = [("Open", 0), *[("Check", 1)] * checked, *[("Ask", rng.exponential(30))] * (rng.random() < 0.3)]
        steps += [("Fix", fix + 20 * hard), *[("Fix", 30)] * (rng.random() < 0.2), ("Close", 60 - fix / 2)]
        return {"hard": hard}, [(step, hours * rng.uniform(0.9, 1.1)) for step, hours in steps]

    return propter.process(simulate_log(simulate_case, 400), method="boss")


def test_simulated_result_is_consistent(result):
    check_consistency(result)


@pytest.mark.parametrize(("kind", "step", "cut"), [("wait", "Fix", 0.5), ("branch", "Ask", 1), ("rework", "Fix", 1)])
def test_what_if_equals_gain_of_finding(result, kind, step, cut):
    gain = result.gains(cut).set_index(["kind", "subject"]).gain[kind, step]
    do = {COLUMN_TEMPLATES[kind].format(step): HALVED_OR_REMOVED.get(kind, "no")}
    assert compute_mean_change(result, do) == pytest.approx(-gain, rel=0.01)


def test_counterfactual_keeps_unaffected_cases_and_earlier_times(result):
    rows = result.counterfactual(result.table, {"repeats of Fix": 0})
    is_unaffected, earlier = result.table["repeats of Fix"] == 0, "wait before Ask (hours)"
    assert rows[DURATION][is_unaffected].tolist() == pytest.approx(result.table[DURATION][is_unaffected].tolist())
    assert rows[earlier].tolist() == pytest.approx(result.table[earlier].tolist())


def test_effect_on_outcome_is_significant_only_with_a_finding():
    def simulate_case(rng, _):
        waits = rng.exponential(5, 8)
        rating = rng.normal() - np.linspace(0, 0.04, 8) @ waits
        return {"rating": rating}, [("Open", 0), *zip("ABCDEFGH", waits, strict=True)]

    summary = summarize_log(simulate_log(simulate_case, 400), "rating")
    significant = {effect.cause for effect in summary.effects if effect.outcome == "rating" and effect.is_significant}
    subjects = [finding.subject for finding in summary.findings if finding.outcome == "rating"]
    assert subjects
    assert significant == set(map(COLUMN_TEMPLATES["wait"].format, subjects))


def test_effect_is_worded_as_a_step(result):
    assert str(result.effect("Ask happened", DURATION)).startswith("Going through 'Ask' changes")
    assert result.effect("hard", "Ask happened").target == "the chance of going through 'Ask'"


def test_step_that_most_cases_need_has_no_default_effect(result):
    assert result.effect("Check happened", DURATION).estimate is None
    assert result.effect("Check happened", DURATION, adjust=["hard"]).estimate is not None


@needs_shared
@pytest.mark.parametrize("name", sorted(path.name for path in SHARED.glob("logs/*") if "running" not in path.name))
def test_public_log_is_consistent(name):
    check_consistency(propter.process(SHARED / "logs" / name))
