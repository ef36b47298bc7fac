"""The coverage, error and speed of effects, beside DoWhy."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import propter
from benchmarks.external import call_external
from benchmarks.page import Rows, mark_if_missed
from propter.effects.equations import get_equation_set
from propter.effects.model import get_causal_model

# Three confounders, an instrument, a further cause of the outcome, an effect of it, and an independent column.
EDGES = [*((z, later) for z in "abc" for later in "ty"), ("i", "t"), ("p", "y"), ("t", "y"), ("y", "e")]
GRAPH = propter.Graph(EDGES, [*"abciptyes"])
ROW_COUNTS = (400, 1500)


class Regime(NamedTuple):
    """The treatment's mean (a logit, if it is binary) and the outcome's `mean`, as functions of the named columns."""

    treatment_mean: Callable[..., Any] = lambda a, b, c, i, **_: 0.6 * a - 0.5 * b + 0.5 * c + 0.4 * i
    mean: Callable[..., Any] = lambda t, a, b, c, p, **_: t + 0.8 * a - 0.6 * b + 0.5 * c + 0.7 * p
    is_binary: bool = False
    noise: str = "gaussian"


def _compute_linear_predictor(t, a, b, c, p, **_):
    return 0.6 * t + 0.4 * a - 0.4 * b + 0.3 * c + 0.4 * p


REGIMES = {
    "linear": Regime(),
    "yes/no cause": Regime(is_binary=True),
    "curves": Regime(
        lambda a, b, c, i, **_: 0.5 * a**2 - np.tanh(b) + 0.5 * c + 0.4 * i,
        lambda t, a, b, c, p, **_: t + np.tanh(t) + 0.7 * a**2 + np.sin(1.5 * b) + 0.5 * c + 0.7 * p,
    ),
    "interactions": Regime(
        lambda a, b, c, i, **_: 0.6 * a - 0.5 * b + 0.5 * a * c + 0.4 * i,
        lambda t, a, b, c, p, **_: t * (1 + a + 0.5 * p) + 0.8 * a - 0.6 * b + a * c + 0.7 * p,
        is_binary=True,
    ),
    "yes/no outcome": Regime(
        mean=lambda **x: expit(2 * _compute_linear_predictor(**x) - 1), is_binary=True, noise="binary"
    ),
    "count outcome": Regime(mean=lambda **x: np.exp(_compute_linear_predictor(**x)), is_binary=True, noise="count"),
    "heavy tails": Regime(noise="heavy"),
    "weak edges": Regime(
        lambda a, b, c, i, **_: 0.12 * a - 0.1 * b + 0.5 * c + 0.1 * i,
        lambda t, a, b, c, p, **_: 0.1 * t + 0.5 * a - 0.1 * b + 0.1 * c + 0.1 * p,
    ),
    "poor overlap": Regime(
        lambda a, b, c, i, **_: 2 * a - 1.5 * b + 1.5 * c + 0.4 * i,
        lambda t, a, b, c, p, **_: t * (1 + 0.5 * a) + 0.8 * a - 0.6 * b + 0.5 * c + 0.7 * p,
        is_binary=True,
    ),
}


def simulate_regime(regime: Regime, row_count: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Return a table and each row's true effect: for a continuous treatment, the derivative."""
    rng = np.random.default_rng(seed)

    def draw_noise() -> np.ndarray:
        return rng.standard_t(3, row_count) if regime.noise == "heavy" else rng.normal(size=row_count)

    x = {name: draw_noise() for name in "abcips"}
    t = (
        1.0 * (rng.random(row_count) < expit(regime.treatment_mean(**x)))
        if regime.is_binary
        else regime.treatment_mean(**x) + draw_noise()
    )
    low, high = (0, 1) if regime.is_binary else (t - 1e-4, t + 1e-4)
    mean, effects = regime.mean(t=t, **x), (regime.mean(t=high, **x) - regime.mean(t=low, **x)) / (high - low)
    if regime.noise == "binary":
        y = 1.0 * (rng.random(row_count) < mean)
    else:
        y = rng.poisson(mean * rng.gamma(4, 0.25, row_count)) if regime.noise == "count" else mean + draw_noise()
    table = pd.DataFrame(x | {"t": t, "y": y, "e": 0.8 * y / np.std(y) + draw_noise()})
    return table.sample(frac=1, axis=1, random_state=seed), pd.Series(effects)


def _get_true_effect(effect: Any, effects: pd.Series, ate: float) -> float:
    """Return the ATE or, where overlap failed, the mean effect in the retained rows."""
    return ate if effect.rows is None or len(effect.rows) > 0.975 * len(effects) else effects[effect.rows].mean()


def get_main_width(effect: propter.Effect) -> float:
    """Return the width of the first interval that is conditional on there being an effect, or NaN if there is none."""
    intervals = [*effect.possible, effect]
    return next((each.high - each.low for each in intervals if each.low != each.high), np.nan)


def _run_trials(regime: Regime, trial_count: int, analyse: Callable[[pd.DataFrame], propter.Result]) -> pd.DataFrame:
    ate, records = simulate_regime(regime, 10**6, 0)[1].mean(), []
    for seed in range(1, trial_count + 1):
        table, effects = simulate_regime(regime, ROW_COUNTS[seed % 2], seed)
        effect = analyse(table).effect("t", "y")
        truth = _get_true_effect(effect, effects, ate)
        records.append((effect.estimate, effect.low, effect.high, get_main_width(effect), truth, ate))
    trials = pd.DataFrame(records, columns=["estimate", "low", "high", "width", "truth", "overall"], dtype=float)
    return trials.assign(covers=(trials.low <= trials.truth) & (trials.truth <= trials.high))


def _fit_true_graph(table: pd.DataFrame) -> propter.Result:
    return propter.fit(table, GRAPH)


def _discover_graph(table: pd.DataFrame) -> propter.Result:
    return propter.discover(table, progress=False, n_jobs=1)


def measure_coverage(true_graph_trials: int = 500, found_graph_trials: int = 160) -> Rows:
    """A trial with no estimate counts as not covered."""
    yield "regime", "true graph", "found graph", "main reading's median width, found over true"
    for name, regime in REGIMES.items():
        trial_sets = (
            _run_trials(regime, true_graph_trials, _fit_true_graph),
            _run_trials(regime, found_graph_trials, _discover_graph),
        )
        true_widths, found_widths = (trials.width[:found_graph_trials] for trials in trial_sets)
        yield (
            name,
            *(mark_if_missed(rate := t.covers.mean(), 0.93 <= rate <= 0.98) for t in trial_sets),
            (found_widths / true_widths).median(),
        )


def compare_rmse(trial_count: int = 60) -> Rows:
    yield "regime", "propter", "DoWhy: regression", "weighting", "matching"
    for name, regime in REGIMES.items():
        trials = _run_trials(regime, trial_count, _fit_true_graph)
        tables = [simulate_regime(regime, ROW_COUNTS[seed % 2], seed)[0] for seed in range(1, trial_count + 1)]
        estimates = pd.DataFrame(call_external("estimate_with_dowhy", [*map(_to_arrays, tables)], EDGES))
        peer_result = (estimates.sub(trials.overall, axis=0) ** 2).mean() ** 0.5
        own_result = ((trials.estimate - trials.truth) ** 2).mean() ** 0.5
        yield name, mark_if_missed(own_result, own_result <= 1.001 * peer_result.min()), *[*peer_result, None, None][:3]


def compare_speed() -> Rows:
    yield "job", "CPU seconds", "DoWhy's gcm", "ratio"
    simulation = propter.simulate(20, 2000, degree=3, seed=1)
    graph, baseline = simulation.truth, simulation.data
    outcome = max(graph.nodes, key=lambda name: len(graph.parents(name)))
    baseline = baseline[[*baseline.columns.drop(outcome), outcome]]
    incident = simulation.intervene({graph.parents(outcome)[0]: 5}, 1)

    def fit_model() -> propter.Result:
        model = get_causal_model(result := propter.fit(baseline, graph))
        for node, parents in enumerate(model.structure.directed_graph.parents):
            get_equation_set(model).get_equation(node, parents)
        return result

    fit_model().root_causes(incident, outcome)  # Imports are not timed, on either side.
    fit_seconds, result = _measure_cpu_time(fit_model)
    own_result = fit_seconds, _measure_cpu_time(lambda: result.root_causes(incident, outcome))[0]
    peer_result = call_external(
        "time_dowhy_gcm", _to_arrays(baseline), _to_arrays(incident), [edge[:2] for edge in graph.edges]
    )
    for job, own_seconds, peer_seconds in zip(
        ("fit 20 columns by 2,000 rows", "attribute one anomaly"), own_result, peer_result, strict=True
    ):
        yield (
            job,
            own_seconds,
            peer_seconds,
            mark_if_missed(peer_seconds / own_seconds, peer_seconds >= 50 * own_seconds),
        )
    for name in ("curves", "interactions", "count outcome"):
        table = simulate_regime(REGIMES[name], 10**6, 1)[0]
        for graph_kind, analyse in (("given", _fit_true_graph), ("found", _discover_graph)):
            seconds = _measure_cpu_time(lambda result=analyse(table): result.effect("t", "y"))[0]  # noqa: B008
            yield (
                f"an effect on a million rows: {name}, graph {graph_kind}",
                mark_if_missed(seconds, seconds < 5),
                None,
                None,
            )


def _measure_cpu_time(function: Callable[[], Any]) -> tuple[float, Any]:
    start, value = time.process_time(), function()
    return time.process_time() - start, value


def _to_arrays(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """The peers' environment may have another pandas, so frames cross as arrays."""
    return {name: column.to_numpy() for name, column in table.items()}


TABLES = {"coverage": measure_coverage, "errors": compare_rmse, "speed": compare_speed}
