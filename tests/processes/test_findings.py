import numpy as np
import pandas as pd
import pytest

import propter
from benchmarks.simulated_processes import Claims, Orders
from propter.io.logs.options import LogOptions
from propter.processes import comparison
from propter.processes.analysis import Process
from tests.processes.logs import EPOCH, estimate_gains, simulate_log, summarize_log


@pytest.mark.parametrize(
    "simulate", [lambda: propter.simulate_process(2000), lambda: Claims(1500, 3), lambda: Orders(1500, 1)]
)
def test_top_three_findings_match_simulated_savings(simulate):
    simulation = simulate()
    estimated_gains, truth = estimate_gains(simulation.log), simulation.savings()
    assert set(list(estimated_gains)[:3]) == set(sorted(truth, key=truth.get)[-3:])
    assert (
        np.mean([abs(gain.value - truth.get(change, 0)) <= gain.margin for change, gain in estimated_gains.items()])
        >= 0.85
    )


def test_gain_saturates_when_parallel_branch_is_critical():
    simulation, change = Orders(800, 0), ("wait", "Check credit")
    finding = next(f for f in summarize_log(simulation.log).findings if (f.kind, f.subject) == change)
    for cut in (0.2, 1):
        assert finding.estimate_gain(cut).value == pytest.approx(simulation.savings(cut, [change])[change], rel=0.06)


def test_large_log_is_sampled_without_bias(monkeypatch):
    monkeypatch.setattr(comparison, "_MAX_SAMPLE_SIZE", 1000)
    simulation = propter.simulate_process(3000)
    gain = estimate_gains(simulation.log)["wait", "Resolve"]
    assert abs(gain.value - simulation.savings()["wait", "Resolve"]) < gain.margin


def test_branch_effect_is_adjusted_for_case_attributes():
    def simulate_case(rng, _):
        hard = rng.random() < 0.4
        review = [("Review", 2)] * (rng.random() < (0.7 if hard else 0.1))
        return {"hard": hard}, [("Open", 0), *review, ("Close", (20 if hard else 5) + rng.exponential())]

    summary = summarize_log(simulate_log(simulate_case))
    assert next(f.each for f in summary.findings if f.kind == "branch") == pytest.approx(2, abs=0.4)
    assert [(given.attribute, round(given.difference)) for given in summary.given] == [("hard", 16)]


def test_team_effect_is_adjusted_for_case_attributes():
    def simulate_case(rng, _):
        hard = rng.random() < 0.4
        team = "experts" if rng.random() < 0.1 + 0.6 * hard else rng.choice(["north", "south"])
        hours = 3 + 10 * hard + 4 * (team == "south") + rng.exponential(2)
        return {"hard": hard, "team": team}, [("Open", 0), ("Close", hours)]

    teams = [finding for finding in summarize_log(simulate_log(simulate_case)).findings if finding.kind == "team"]
    assert [(finding.subject, round(finding.each)) for finding in teams] == [("south", 4)]


def test_alternative_to_cancellation_is_not_a_detour():
    def simulate_case(rng, _):
        rest = [("Pack", rng.exponential(9)), ("Ship", 1)] if rng.random() < 0.4 else [("Cancel", 1)]
        return {}, [("Open", 0), *rest]

    assert {kind for kind, _ in estimate_gains(simulate_log(simulate_case))} == {"wait"}


def test_reduction_before_a_fixed_date_has_no_gain():
    def simulate_case(rng, _):
        fix = rng.uniform(1, 40)
        return {}, [("Open", 0), ("Fix", fix), ("Close", rng.normal(100, 5) - fix)]

    assert list(estimate_gains(simulate_log(simulate_case))) == [("wait", "Close")]


@pytest.mark.parametrize(("step", "every"), [("Remind", 24), ("Test", 3)])
def test_timer_and_routine_steps_are_not_causes(step, every):
    def simulate_case(rng, _):
        times, rest = divmod(rng.exponential(20), every)
        return {}, [("Open", 0), *[(step, every)] * int(times), ("Close", rest)]

    estimated_gains = estimate_gains(simulate_log(simulate_case))
    assert list(estimated_gains) == [("wait", "Close")]
    assert estimated_gains["wait", "Close"].value == pytest.approx(10, abs=1.5)


@pytest.mark.parametrize(("idle_hours", "expected"), [(0, (0, 12)), (3, (18, 12)), (-0.5, (0, 9.5))])
def test_runs_of_one_activity_are_work(idle_hours, expected):
    """Six runs of two hours, which follow one another directly, after a pause, or with an overlap."""
    starts = 2 + max(idle_hours, 0) + (2 + idle_hours) * np.arange(6)
    steps = [("Set up", 0), *(("Mill", start) for start in starts), ("Pack", starts[-1] + 2)]
    rows = [(case, step, EPOCH + pd.Timedelta(hours=50 * case + start)) for case in range(60) for step, start in steps]
    log = pd.DataFrame(rows, columns=["case", "activity", "start"])
    _, mill, pack = summarize_log(log.assign(end=log.start + pd.Timedelta(hours=2))).times
    assert (mill.waiting, mill.work, mill.rework, pack.waiting) == pytest.approx((*expected, 0, 0))


def test_weekend_is_no_bottleneck_in_business_hours():
    """Each week's cases are checked late on Friday, and closed one business hour later."""
    rng, rows = np.random.default_rng(0), []
    for case in range(120):
        opened = EPOCH + pd.Timedelta(weeks=case // 10, days=case % 5, hours=rng.uniform(9, 16))
        checked = EPOCH + pd.Timedelta(weeks=case // 10, days=4, hours=16.5)
        rows += [(case, "Open", opened), (case, "Check", checked), (case, "Close", checked + pd.Timedelta(hours=65))]
    log = pd.DataFrame(rows, columns=["case", "activity", "timestamp"])
    assert summarize_log(log).findings[0].subject == "Close"
    summary = summarize_log(log, business_hours="Mon-Fri 09:00-17:00")
    assert (summary.findings[0].subject, summary.times[-1].waiting) == ("Check", pytest.approx(1))


@pytest.mark.parametrize(("split", "expected_count"), [("2024-01-04", 72), ("2024-01-04 00:00+00:00", 81)])
def test_periods_split_in_the_time_zone_of_the_log(split, expected_count):
    log = simulate_log(lambda rng, _: ({}, [("Open", 0), ("Close", rng.uniform(0, 0.5))]), 150, 1)
    changes = propter.what_changed(log.assign(timestamp=log.timestamp.dt.tz_localize("Asia/Tokyo")), split)
    assert changes.comparison.before.cases == expected_count


def test_time_before_a_return_is_not_waiting():
    def simulate_case(rng, _):
        back = [("Return", rng.exponential(300))] * (rng.random() < 0.25)
        return {}, [("Admit", 0), ("Release", rng.exponential(10)), *back]

    summary = summarize_log(simulate_log(simulate_case, arrival_interval=20))
    assert [finding.subject for finding in summary.findings] == ["Release"]
    assert summary.times[-1].away == pytest.approx(75, rel=0.25)


def test_censoring_weights_recover_mean_duration():
    complete_log = simulate_log(
        lambda rng, _: ({}, [("Open", 0), ("Fix", rng.exponential(60)), ("Close", 5)]), 1500, 0.25
    )
    censored_log, true_duration = (
        complete_log[complete_log.timestamp < EPOCH + np.timedelta64(375, "h")],
        summarize_log(complete_log).duration,
    )
    summary = summarize_log(censored_log)
    assert summary.open_cases == 1500 - (censored_log.activity == "Close").sum()
    assert summary.duration == pytest.approx(true_duration, rel=0.04)
    assert (
        summarize_log(
            censored_log[censored_log.case.isin(censored_log.case[censored_log.activity == "Close"])]
        ).duration
        < 0.87 * true_duration
    )


def test_outcome_findings_match_simulated_effects():
    def simulate_case(rng, _):
        moved, asked, delay = rng.random() < 0.3, rng.random() < 0.3, rng.exponential(5)
        steps = [("Open", 0), *[("Move", 1)] * moved, *[("Ask", 1)] * asked, ("Fix", delay), ("Close", 1)]
        return {"rating": 8 - 2 * moved - 0.2 * delay + rng.normal()}, steps

    estimated_gains = estimate_gains(simulate_log(simulate_case, 1000), "rating")
    assert {change: round(gain.value, 1) for change, gain in estimated_gains.items()} == {
        ("wait", "Fix"): 0.5,
        ("branch", "Move"): 0.3,
    }


def test_step_that_the_outcome_requires_is_not_its_cause():
    def simulate_case(rng, _):
        late = rng.random() < 0.4
        end = "Cancel" if late and rng.random() < 0.5 else "Pay"
        return {}, [("Open", 0), *[("Remind", rng.exponential(5))] * late, (end, rng.exponential(5))]

    assert not estimate_gains(simulate_log(simulate_case), "Cancel happened")


@pytest.mark.parametrize("name", ["was moved", "variant", "minutes", "on time"])
def test_attribute_derived_from_trace_is_not_known_on_arrival(name):
    def simulate_case(rng, _):
        moved, fixes, hours = rng.random() < 0.4, rng.integers(1, 6), rng.exponential(9)
        values = {"was moved": moved, "variant": 2 * fixes + moved, "minutes": 60 * hours, "on time": hours < 9}
        steps = [("Open", 0), *[("Move", 0)] * moved, *[("Fix", 0)] * fixes, ("Close", hours)]
        return {name: values[name], "size": rng.integers(3)}, steps

    features = Process.from_log(simulate_log(simulate_case, 300), LogOptions(), "", []).features
    assert [feature.name for feature in features if feature.known_at < 0] == ["arrival day", "load at arrival", "size"]


@pytest.mark.parametrize("seed", range(4))
def test_strong_cause_of_duration_is_known_on_arrival(seed):
    def simulate_case(rng, case):
        return {"big": case % 2}, [("Open", 0), ("Close", rng.normal(10 + 6 * (case % 2)))]

    assert Process.from_log(simulate_log(simulate_case, 200, seed=seed), LogOptions(), "", []).features[-1].known_at < 0


def test_what_changed_separates_case_mix_from_step_effects():
    def simulate_case(rng, case):
        later = case >= 1000
        hard, checked = rng.random() < 0.2 + 0.3 * later, rng.random() < 0.2 + 0.2 * later
        steps = [("Fix", (4 + 10 * hard) * rng.uniform(0.5, 1.5)), *[("Check", rng.uniform(4, 6))] * checked]
        return {"hard": hard, "region": rng.choice(list("abc"))}, [
            ("Open", 0),
            *steps,
            ("Close", rng.exponential(3 + 2 * later)),
        ]

    changes = propter.what_changed(simulate_log(simulate_case, 2000, 1), EPOCH + np.timedelta64(1000, "h"))
    parts = changes.parts.set_index(["kind", "subject"])
    assert parts.hours.sum() == pytest.approx(changes.after - changes.before)
    truth = {("mix", "hard"): 3, ("waiting", "Close"): 2, ("how often", "Check"): 1}
    assert list(parts.index[:3]) == list(truth)
    assert parts.hours[:3].tolist() == pytest.approx(list(truth.values()), abs=0.55)  # Three standard errors.
    assert (parts.high - parts.low)[:3].between(0.3, 1).all()
    assert str(changes).count("\n- ") == 3
    with pytest.raises(propter.InputError, match="Too few finished cases arrived before 2020-01-01"):
        propter.what_changed(simulate_log(simulate_case, 100), "2020-01-01")
