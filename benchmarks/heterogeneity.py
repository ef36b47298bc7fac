"""Conditional effects and treatment policies, beside EconML."""

import time
from collections.abc import Callable, Iterator
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import propter
from benchmarks.external import call_external
from benchmarks.page import Rows, mark_if_missed
from benchmarks.tables import get_public_directory
from propter.effects.estimand import Estimand
from propter.effects.heterogeneity import compute_effect_scores

ROW_COUNTS = (500, 2000)
_PEERS = ("forest with LightGBM", "X-learner")
_MAX_ROWS_FOR_DEFAULT_FOREST = 5000
_MAX_ROOT_PEHE = {"IHDP": 0.45, "ACIC 2016": 0.65}


class Surface(NamedTuple):
    """The untreated `baseline`, the `effect` and the treatment's log odds, as functions of ten covariates `x`."""

    baseline: Callable[[Any], Any] = lambda x: x[0] + 0.5 * x[1] - 0.5 * x[2]
    effect: Callable[[Any], Any] = lambda x: 1 + 0 * x[0]
    log_odds: Callable[[Any], Any] = lambda x: 0.6 * x[0] - 0.4 * x[1]
    noise: str = "gaussian"


def _compute_rough_baseline(x):
    return np.sin(2 * x[0]) + 1.5 * (x[1] > 0.5) * (x[2] > 0) + np.abs(x[3])


CONSTANT_SURFACES = {
    "constant, linear": Surface(),
    "constant, rough": Surface(_compute_rough_baseline),
    "constant, skewed noise": Surface(noise="skewed"),
    "constant, 0/1 outcome": Surface(lambda x: 0.1 + 0.3 * expit(2 * x[0]), lambda x: 0.1 + 0 * x[0], noise="binary"),
}
SURFACES = CONSTANT_SURFACES | {
    "linear": Surface(effect=lambda x: 1 + 0.7 * x[0] - 0.5 * x[9]),
    "weak and dense": Surface(effect=lambda x: 1 + 0.1 * x.sum(axis=0)),
    "step": Surface(effect=lambda x: 2.0 * (x[4] > 0.3)),
    "product of steps": Surface(_compute_rough_baseline, lambda x: 3.0 * (x[0] > 0) * (x[5] < 0.5) - 1),
    "smooth": Surface(_compute_rough_baseline, lambda x: 4 * expit(3 * x[0]) * expit(3 * x[1]) + 0.5 * x[2] ** 2),
    "counts": Surface(lambda x: np.exp(0.5 + 0.5 * x[0]), lambda x: np.exp(0.5 * x[0] + 0.5 * x[9]), noise="count"),
    "0/1 outcome": Surface(lambda x: 0.5 * expit(x[0]), lambda x: 0.4 * expit(3 * x[1]), noise="binary"),
}


def simulate_surface(surface: Surface, row_count: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table of `treatment`, `outcome` and covariates, the last two of them binary; and each row's effect."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(10, row_count))
    x[8:] = x[8:] > 0
    treatment, effects = 1.0 * (rng.random(row_count) < expit(surface.log_odds(x))), surface.effect(x)
    mean = surface.baseline(x) + treatment * effects
    outcome = {
        "gaussian": lambda: rng.normal(mean),
        "skewed": lambda: mean + np.exp(0.3 * x[0]) * (rng.exponential(size=row_count) - 1),
        "binary": lambda: rng.binomial(1, mean),
        "count": lambda: rng.poisson(mean),
    }[surface.noise]()
    covariates = {f"x{index}": values for index, values in enumerate(x)}
    return pd.DataFrame({**covariates, "treatment": treatment, "outcome": outcome}), effects


def fit_confounded_model(table: pd.DataFrame) -> propter.Result:
    """Fit the graph in which every other column is a confounder."""
    covariates = table.columns.drop(["treatment", "outcome"])
    edges = [(name, child) for name in covariates for child in ("treatment", "outcome")]
    return propter.fit(table, propter.Graph([*edges, ("treatment", "outcome")]))


def _predict_effects(table: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.DataFrame, float]:
    start = time.process_time()
    return fit_confounded_model(table).predict_effects("treatment", "outcome", rows), time.process_time() - start


def _encode_for_econml(table: pd.DataFrame, rows: pd.DataFrame) -> tuple[np.ndarray, ...]:
    covariates = pd.get_dummies(pd.concat([table, rows]).drop(columns=["treatment", "outcome"])).to_numpy(float)
    return table.outcome.to_numpy(), table.treatment.to_numpy(), covariates[: len(table)], covariates[len(table) :]


def _score_effects(frame: pd.DataFrame, effects: np.ndarray) -> tuple[float, float]:
    """Return the root PEHE and the coverage."""
    return _compute_root_pehe(frame.estimate, effects), np.mean((frame.low <= effects) & (effects <= frame.high))


def _compute_root_pehe(estimates: Any, effects: np.ndarray) -> float:
    return float(np.sqrt(np.mean((estimates - effects) ** 2)))


def _load_public_sets(family: str) -> Iterator[tuple[pd.DataFrame, pd.DataFrame, pd.Series]]:
    """Yield the training rows, the test rows, and every row's true effect."""
    pattern = f"{family[:4].lower()}*/data.csv.gz"
    for path in sorted(get_public_directory("effects").glob(pattern)):
        for _, table in pd.read_csv(path).groupby("replication"):
            is_test = table.split == "test" if "split" in table else np.arange(len(table)) % 10 == 0
            observed = table.drop(columns=["mu0", "mu1", "split", "replication"], errors="ignore")
            yield observed[~is_test], observed[is_test], table.mu1 - table.mu0


def compare_on_public_sets(peers: tuple[str, ...] = _PEERS) -> Rows:
    yield "family", "method", "root PEHE", "coverage", "absolute error of the ATE", "CPU seconds a table"
    for family, target in _MAX_ROOT_PEHE.items():
        sets, records = list(_load_public_sets(family)), []
        for table, rows, effects in sets:
            frame, seconds = _predict_effects(table, rows)
            effect = fit_confounded_model(table).effect("treatment", "outcome")
            ate_error = abs(effect.estimate - effects[effect.rows].mean())
            records.append((*_score_effects(frame, effects[rows.index]), ate_error, seconds))
        root_pehe, *others = np.mean(records, axis=0)
        yield family, "propter", mark_if_missed(root_pehe, root_pehe <= target), *others
        for peer in peers:
            results = call_external("predict_with_econml", peer, [_encode_for_econml(*each[:2]) for each in sets])
            records = [
                (_compute_root_pehe(estimates, effects[rows.index]), seconds)
                for (estimates, seconds), (_, rows, effects) in zip(results, sets, strict=True)
            ]
            root_pehe, seconds = np.mean(records, axis=0)
            yield family, f"EconML's {peer}", root_pehe, None, None, seconds


def compare_on_surfaces(seeds: int = 4, peers: tuple[str, ...] = _PEERS) -> Rows:
    yield "effect", "root PEHE", *(f"EconML's {peer}" for peer in peers), "coverage", "mean half-width"
    tests = [simulate_surface(surface, 500, 0) for surface in SURFACES.values()]
    tables = [
        [simulate_surface(surface, ROW_COUNTS[seed % 2], seed)[0] for seed in range(1, seeds + 1)]
        for surface in SURFACES.values()
    ]
    arrays = [
        _encode_for_econml(table, rows) for group, (rows, _) in zip(tables, tests, strict=True) for table in group
    ]
    peer_results = [batched(call_external("predict_with_econml", peer, arrays), seeds, strict=True) for peer in peers]
    for name, group, (rows, effects), *results in zip(SURFACES, tables, tests, *peer_results, strict=True):
        frames = [_predict_effects(table, rows)[0] for table in group]
        root_pehe, coverage = np.mean([_score_effects(frame, effects) for frame in frames], axis=0)
        peer_errors = [np.mean([_compute_root_pehe(each, effects) for each, _ in batch]) for batch in results]
        half_width = np.mean([frame.high - frame.estimate for frame in frames])
        yield name, root_pehe, *peer_errors, mark_if_missed(coverage, coverage >= 0.9), half_width


def measure_false_claims(seeds: int = 100) -> Rows:
    yield "effect", "tables in which it is said to vary"
    for name, surface in CONSTANT_SURFACES.items():
        tables = (simulate_surface(surface, ROW_COUNTS[seed % 2], seed)[0] for seed in range(seeds))
        scores = (
            compute_effect_scores(fit_confounded_model(table), Estimand("treatment", "outcome")) for table in tables
        )
        rate = np.mean([each.compute_p_value() < 0.05 for each in scores])
        yield name, mark_if_missed(rate, rate <= 0.07)


def validate_policy(seeds: int = 6) -> Rows:
    """The held-out gain is a difference in means, which shares no model with the policy. Both gains have error."""
    yield "cost", "half", "treated", "cross-fitted gain over none", "low", "high", "held-out gain", "its standard error"
    table = pd.read_csv(get_public_directory("effects") / "hillstrom_mens" / "data.csv.gz").drop(columns="replication")
    graph = propter.Graph([(name, "outcome") for name in table.columns.drop("outcome")])
    for seed in range(seeds):
        is_training = np.random.default_rng(seed).permutation(len(table)) % 2 == 0
        result, held_out = propter.fit(table[is_training], graph, randomized=["treatment"]), table[~is_training]
        for cost in (0.05, 0.075):
            policy = result.learn_policy("treatment", "outcome", cost)
            treated = held_out[policy.predict(held_out)]
            arms, fraction = treated.groupby("treatment").outcome, len(treated) / len(held_out)
            gain = fraction * (arms.mean().diff().sum() - cost)
            estimate, low, high = policy.gain_over_none
            error = fraction * np.hypot.reduce(arms.sem(), initial=0)
            agrees = abs(gain - estimate) <= np.hypot(high - estimate, 1.96 * error)
            yield cost, seed + 1, fraction, estimate, low, high, mark_if_missed(gain, agrees), error


def compare_speed(row_counts: tuple[int, ...] = (5000, 100_000)) -> Rows:
    yield "job", "CPU seconds", "EconML", "its seconds", "ratio"
    surface = SURFACES["smooth"]
    rows, _ = simulate_surface(surface, 1000, 0)
    _predict_effects(rows, rows)  # Imports are not timed, on either side.
    for row_count in row_counts:
        table, _ = simulate_surface(surface, row_count, 1)
        seconds = _predict_effects(table, rows)[1]
        for peer in ("forest", "forest with LightGBM")[row_count > _MAX_ROWS_FOR_DEFAULT_FOREST :]:
            ((_, peer_seconds),) = call_external("predict_with_econml", peer, [_encode_for_econml(table, rows)])
            ratio = mark_if_missed(peer_seconds / seconds, peer_seconds >= 5 * seconds)
            yield f"predict_effects, {row_count:,} rows", seconds, peer, peer_seconds, ratio
    for name in ("linear", "product of steps", "smooth"):
        table, _ = simulate_surface(SURFACES[name], 2000, 1)
        table[[f"z{index}" for index in range(8)]] = np.random.default_rng(0).normal(size=(2000, 8))
        result, start = fit_confounded_model(table), time.process_time()
        result.effect("treatment", "outcome")
        seconds = time.process_time() - start
        yield f"effect, 2,000 rows by 20, {name}", mark_if_missed(seconds, seconds < 0.5), None, None, None


TABLES = {
    "public": compare_on_public_sets,
    "surfaces": compare_on_surfaces,
    "constant": measure_false_claims,
    "policy": validate_policy,
    "speed": compare_speed,
}
