"""Small scenarios that test the default for confident reversed edges. They share no code with its training."""

from collections.abc import Callable

import numpy as np
import pandas as pd

import propter
from benchmarks.page import Rows, mark_if_missed

MIN_CONFIDENT_PROBABILITY = 0.8
SCENARIOS: list[Callable] = []


def register_scenario(*edges: str):
    """Register a function of `rng` and `row_count` that returns columns by the one-letter names in `edges`."""

    def register(function):
        function.edges = edges
        SCENARIOS.append(function)
        return function

    return register


@register_scenario("xy")
def simulate_dose_and_death(rng, row_count):
    x = rng.choice([0, 1, 2, 4, 8, 16], row_count)
    return {"x": x, "y": rng.random(row_count) < 0.05 + 0.9 * x / (x + rng.uniform(2, 10))}


@register_scenario("xy")
def simulate_score_and_admission(rng, row_count):
    x = rng.normal(500, 100, row_count)
    return {"x": x, "y": x + rng.normal(0, rng.uniform(30, 150), row_count) > 550}


@register_scenario("xy")
def simulate_sex_and_height(rng, row_count):
    x = rng.integers(0, 2, row_count)
    return {"x": x, "y": rng.normal(163 + rng.uniform(6, 14) * x, 6.5 + 0.5 * x)}


@register_scenario("xy")
def simulate_illness_and_marker(rng, row_count):
    x = rng.random(row_count) < 0.2
    return {"x": x, "y": rng.lognormal(x * rng.uniform(0.6, 1.5), 0.5 + 0.2 * x)}


@register_scenario("xy")
def simulate_age_and_income(rng, row_count):
    x = rng.integers(18, 66, row_count)
    return {"x": x, "y": np.exp(10 - ((x - 50) / 32) ** 2 + rng.normal(0, rng.uniform(0.3, 0.7), row_count))}


@register_scenario("xy")
def simulate_traffic_and_crashes(rng, row_count):
    x = rng.gamma(3, 1, row_count)
    return {"x": x, "y": rng.poisson(rng.uniform(0.3, 3) * x)}


@register_scenario("xy")
def simulate_load_and_latency(rng, row_count):
    x = rng.beta(4, 3, row_count) * 0.97
    return {"x": x, "y": rng.gamma(k := rng.uniform(2, 20), 1 / k, row_count) / (1 - x)}


@register_scenario("xy")
def simulate_rough_thermometer(rng, row_count):
    heat = 12 + 9 * np.sin(rng.uniform(0, 2 * np.pi, row_count)) + rng.normal(0, 3, row_count)
    return {
        "x": (heat + rng.normal(0, 3, row_count)).round(),
        "y": np.maximum(18 - heat, 0) * 5 + rng.normal(20, 4, row_count),
    }


@register_scenario("xy")
def simulate_parents_and_children(rng, row_count):
    x = rng.normal(0, 1, row_count)
    return {"x": (2.5 * x).round(), "y": (2.5 * (0.6 * x + rng.normal(0, 0.8, row_count))).round()}


@register_scenario("xy")
def simulate_region_and_price(rng, row_count):
    x = rng.integers(0, 6, row_count)
    return {"x": np.array(list("uvwxyz"))[x], "y": rng.lognormal(rng.normal(0, 0.5, 6)[x], 0.4)}


@register_scenario("xy")
def simulate_income_and_transport(rng, row_count):
    x = rng.lognormal(0, 0.6, row_count)
    choice = (np.outer([-1.5, 0, 2], np.log(x)) + rng.gumbel(size=(3, row_count))).argmax(axis=0)
    return {"x": x, "y": np.array(["bus", "bike", "car"])[choice]}


@register_scenario("xy")
def simulate_demand_and_capped_sales(rng, row_count):
    x = rng.gamma(6, 1, row_count)
    return {"x": x, "y": np.minimum(x * rng.uniform(0.6, 1.1, row_count), rng.uniform(5, 9))}


@register_scenario("xz", "yz", "zw")
def simulate_speed_from_distance_and_time(rng, row_count):
    x, y = rng.lognormal(3, 0.4, row_count), rng.lognormal(0, 0.3, row_count)
    z = x / y * rng.normal(1, 0.03, row_count)
    return {"x": x, "y": y, "z": z, "w": z**2 * rng.lognormal(0, 0.4, row_count)}


@register_scenario("xz", "yz", "zw", "zv")
def simulate_two_faults_and_an_alarm(rng, row_count):
    x, y = rng.random((2, row_count)) < rng.uniform(0.03, 0.2, (2, 1))
    z = x | y
    return {
        "x": x,
        "y": y,
        "z": z,
        "w": rng.random(row_count) < 0.05 + 0.85 * z,
        "v": rng.random(row_count) < 0.2 + 0.5 * z,
    }


@register_scenario("xz", "yz", "zw")
def simulate_two_queues_join(rng, row_count):
    x, y = rng.exponential(1, row_count), rng.gamma(2, 1, row_count)
    z = np.maximum(x, y) + rng.exponential(0.3, row_count)
    return {"x": x, "y": y, "z": z, "w": z + rng.exponential(0.8, row_count)}


@register_scenario("xy", "xz", "xw", "xv")
def simulate_one_regulator(rng, row_count):
    x = rng.uniform(0.05, 1, row_count)
    targets = {name: x ** rng.uniform(0.5, 3) * rng.lognormal(0, 0.12, row_count) for name in "yzwv"}
    return {"x": x * rng.lognormal(0, 0.1, row_count), **targets}


@register_scenario("xy", "yz", "xz")
def simulate_age_treatment_recovery(rng, row_count):
    x = rng.uniform(20, 85, row_count)
    y = rng.random(row_count) < 1 / (1 + np.exp((50 - x) / 12))
    return {"x": x.round(), "y": y, "z": rng.weibull(1.5, row_count) * np.exp(x / 60 - 0.7 * y)}


@register_scenario("xy", "yz", "zw")
def simulate_sales_funnel(rng, row_count):
    x = rng.lognormal(0, 0.7, row_count)
    y = rng.poisson(200 * x**0.7)
    z = rng.binomial(y, rng.beta(8, 40, row_count))
    return {"x": x, "y": y, "z": z, "w": rng.gamma(2 * z + 1e-9, 15)}


def measure_confident_reversals(seeds: int = 20) -> Rows:
    yield "world", "true edges sure and right", "sure and backwards", "not drawn"
    rates = {
        function.__name__.removeprefix("simulate_").replace("_", " "): _compute_edge_rates(function, seeds)
        for function in SCENARIOS
    }
    for name, (correct_rate, reversed_rate, missed_rate) in (
        *rates.items(),
        ("mean", np.mean(list(rates.values()), axis=0)),
    ):
        yield name, correct_rate, mark_if_missed(reversed_rate, reversed_rate <= 0.07), missed_rate


def _compute_edge_rates(function: Callable, seeds: int) -> np.ndarray:
    records = []
    for seed in range(seeds):
        rng = np.random.default_rng([91, seed])
        row_count = int(rng.integers(300, 3000))
        table = pd.DataFrame(function(rng, row_count) | {"o": rng.normal(size=row_count)})
        result = propter.discover(table[rng.permutation(table.columns)], progress=False)
        probabilities = result.probabilities.reindex(index=table.columns, columns=table.columns)
        adjacencies = {frozenset(edge[:2]) for edge in result.graph.edges}
        records += [
            (
                probabilities.loc[a, b] >= MIN_CONFIDENT_PROBABILITY,
                probabilities.loc[b, a] >= MIN_CONFIDENT_PROBABILITY,
                {a, b} not in adjacencies,
            )
            for a, b in function.edges
        ]
    return np.mean(records, axis=0)


TABLES = {"worlds": measure_confident_reversals}
