"""The coverage of confidence intervals for effects, on simulated tables and on simulated help desks."""

import numpy as np

import propter
from benchmarks.effects import get_main_width
from benchmarks.page import Rows, mark_if_missed
from benchmarks.tables import REGIMES
from propter.effects.estimand import Estimand
from propter.effects.estimation import estimate_effect
from propter.graph.separation import DirectedGraph
from propter.processes.columns import DURATION, LOAD, format_occurrence_column, format_repeat_column

REGIME_NAMES = ("linear Gaussian", "linear non-Gaussian", "additive", "MLP", "kinetics")
CONTRASTS = {
    "priority": ("high", "normal"),
    "complexity": (2, 3),
    LOAD: (11, 12),
    format_occurrence_column("Escalate"): ("no", "yes"),
    format_occurrence_column("Ask customer"): ("no", "yes"),
    format_repeat_column("Resolve"): (0, 1),
}


def measure_effect_coverage(seeds: int = 24) -> Rows:
    yield "regime", "effects", "true graph", "found graph", "main reading's median width, found over true"
    yield from ((name, *compute_coverage(REGIMES[name], seeds)) for name in REGIME_NAMES)


def measure_process_coverage(seeds: int = 20) -> Rows:
    yield "F1", "SHD", "empty graph", "runs in which the irrelevant attribute has no edge", "effects covered"
    yield np.mean([score_help_desk(seed) for seed in range(100, 100 + seeds)], axis=0)


def compute_coverage(settings: dict, seeds: int) -> list:
    records = []
    for seed in range(seeds):
        simulation = propter.simulate(8, (200, 1000)[seed % 2], degree=3, seed=700 + seed, **settings)
        data, names = simulation.data, simulation.truth.nodes
        results = propter.fit(data, simulation.truth), propter.discover(data, progress=False, n_jobs=1)
        paths, population = DirectedGraph(simulation.truth.adjacency()), simulation.intervene({}, 20_000, seed=1)
        for a, cause in enumerate(names):
            # The contrast over one standard deviation, as in `drivers`, with each row's noise fixed.
            observed, step = data[cause], data[cause].std()
            starts = (population[cause] - step / 2).clip(observed.min(), observed.max() - step).to_numpy()
            before, after = (
                simulation.intervene({cause: values}, len(values), seed=1).mean() for values in (starts, starts + step)
            )
            for outcome in (names[b] for b in paths.find_descendants([a]) - {a}):
                effects = [estimate_effect(result, Estimand(cause, outcome, step=step)) for result in results]
                lows, highs = np.array([(effect.low, effect.high) for effect in effects], float).T
                true_effect, (true_width, found_width) = (after - before)[outcome], map(get_main_width, effects)
                records.append((*((lows <= true_effect) & (true_effect <= highs)), found_width / true_width))
    *is_covered, width_ratios = np.transpose(records)
    return [
        len(records),
        *(mark_if_missed(s.mean(), 0.93 <= s.mean() <= 0.98) for s in is_covered),
        np.nanmedian(width_ratios),
    ]


def score_help_desk(seed: int) -> list[float]:
    simulation = propter.simulate_process(2500, seed=seed)
    result = propter.process(simulation.log, "satisfaction")
    scores, covered = propter.evaluate(result, simulation.truth), []
    for cause, values in CONTRASTS.items():
        before, after = (simulation.intervene({cause: value})[DURATION].mean() for value in values)
        effect = result.effect(cause, DURATION)
        covered.append(effect.low <= after - before <= effect.high)
    is_region_isolated = not any("region" in edge for edge in result.graph.edges)
    return [scores.f1, scores.shd, scores.empty_shd, is_region_isolated, np.mean(covered)]


TABLES = {"effects": measure_effect_coverage, "processes": measure_process_coverage}
