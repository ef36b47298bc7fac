"""The columns that may affect an outcome, ranked by the effect of their typical variation."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.core.errors import InputError
from propter.core.run import limit_blas_threads
from propter.discovery.explanation import get_column_name
from propter.discovery.record import Discovery
from propter.effects.description import describe_target
from propter.effects.effect import Effect
from propter.effects.estimand import Estimand
from propter.effects.estimation import estimate_effect
from propter.effects.estimators.estimate import ALPHA
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.partially_linear import find_outliers
from propter.effects.estimators.sample import Sample
from propter.effects.estimators.survival import select_default_horizon
from propter.effects.model import CausalModel, get_causal_model
from propter.effects.panels import get_panel
from propter.effects.screening import build_outcome_proxy, compute_association
from propter.effects.study import build_covariate, find_ambiguous_censoring, read_outcome
from propter.effects.values import format_value, has_levels
from propter.stats.least_squares import compute_residuals
from propter.stats.quantiles import compute_critical_z, compute_mixture_interval
lazy from propter.effects.series.model import get_series_model

_MAX_DRIVERS = 30
_MIN_RESIDUAL_FRACTION = 1e-8
_COLUMNS = ["cause", "change", "effect", "low", "high", "importance", "clear", "probability", "direct", "drawn", "step"]


def rank_drivers(result: Discovery, outcome: str, level: str | None = None) -> pd.DataFrame:
    """Return the frame of `Result.drivers`, with each row's `Effect` in a last column, `details`. It is cached."""
    model, key = get_causal_model(result), ("drivers", outcome, level)
    if key not in model.cache:
        with limit_blas_threads(1):
            model.cache[key] = _rank_drivers(result, model, outcome, level)
    return model.cache[key]


def _rank_drivers(result: Discovery, model: CausalModel, outcome: str, level: str | None) -> pd.DataFrame:
    table, structure = model.table, model.structure
    b = structure.get_node_index(table.roles.resolve_name(outcome), as_outcome=True)
    if diagnostic := find_ambiguous_censoring(result, outcome):
        raise InputError(str(diagnostic))
    log = getattr(result.evidence.find("process"), "queries", None)  # An event log has estimates of its own.
    values, events, label = read_outcome(table, b, level or (log and log.levels.get(outcome)))
    rows, horizon = np.flatnonzero(~np.isnan(values if events is None else values + events)), None
    if events is not None and events[rows].any():  # Every driver gets the same horizon.
        horizon = select_default_horizon(Sample(np.zeros(len(rows)), values[rows]), events[rows])
    ancestors = _find_ancestors(result, model, b)
    # A search over lags has little power for a policy that switches on once.
    policies = set(filter(panel.is_adoption, structure.nodes - {b})) if (panel := get_panel(result)) else set()
    if (result.source.design.lags or table.roles.time is not None) and (series := get_series_model(result)):
        policies |= set(filter(series.is_step, structure.nodes.intersection(range(len(series.names))) - {b}))
    policies -= structure.directed_graph.find_descendants([b])
    candidates = _list_candidates(model, b, ancestors, policies, rows, build_outcome_proxy(values, events, rows))
    if log:
        names = log.select_drivers(outcome, [structure.names[a] for a in candidates])
        candidates = [table.get_column_index(name) for name in names if name in result.graph.nodes]
    estimate = log.estimate_effect if log else estimate_effect

    def estimate_effects() -> Iterator[tuple[Any, ...]]:
        finished_columns = {structure.names[b]}  # The outcome's own past is no driver.
        for a in candidates:
            if (column := get_column_name(result, structure.names[a])) in finished_columns:
                continue
            step = _select_step(model, a)
            # In a series or a panel, the effect of a column covers all of its lags, where the estimator allows it.
            effect = estimate(result, Estimand(column, outcome, level, step, horizon=horizon))
            if effect.route in ("response", "parallel trends") or effect.estimator == "fixed_effects":
                finished_columns.add(column)
            elif column != structure.names[a]:
                effect = estimate_effect(result, Estimand(structure.names[a], outcome, level, step, horizon=horizon))
            is_direct = structure.layers.possibly_directed[a, b]
            yield *_summarise_effect(model, effect, step), is_direct, a in ancestors, step or np.nan, effect

    frame = pd.DataFrame(islice(estimate_effects(), _MAX_DRIVERS), columns=[*_COLUMNS, "details"])
    frame = frame.astype(dict.fromkeys(("clear", "direct", "drawn"), bool))
    frame.attrs = {
        "share_of": label,
        "target": describe_target(table, outcome, label, horizon),
        "over_time": any(effect.route == "response" for effect in frame.details),
    }
    return frame.sort_values(["clear", "importance"], ascending=False, ignore_index=True)


def _find_ancestors(result: Discovery, model: CausalModel, b: int) -> set[int]:
    """Return the possible ancestors of b. In a series, a column's causes also cause its earlier values."""
    structure, ancestors, frontier = model.structure, set[int](), {b}
    while frontier:
        ancestors |= structure.possibly_directed_graph.find_ancestors(frontier)
        columns = {model.table.get_column_index(get_column_name(result, structure.names[node])) for node in ancestors}
        frontier = columns - ancestors
    return (ancestors - {b}) & structure.nodes


def _list_candidates(
    model: CausalModel, b: int, ancestors: set[int], policies: set[int], rows: Ints, outcome: Floats
) -> list[int]:
    """Return the ancestors, policies, declared predecessors and missed predictors of b, the most plausible first."""
    table, structure = model.table, model.structure
    declared = {a for a in range(len(structure)) if structure.is_declared_before(a, b)}
    declared &= structure.nodes.union(np.flatnonzero(structure.constraints.randomized).tolist())
    candidates = ancestors - _find_summands(model, b) | declared | policies
    if not structure.is_user_graph and b == structure.user_constraints.outcome:
        # An association with the declared outcome very probably points into it, even if the search missed the edge.
        graph = structure.possibly_directed_graph
        parents = [build_covariate(table, a, rows) for a in model.sort_by_name(graph.parents[b])]
        features = build_linear_features(parents, len(rows))[1:]
        residuals = compute_residuals(outcome, features)
        unlinked = structure.nodes - ancestors - graph.find_descendants([b])
        unlinked = frozenset(a for a in unlinked if not structure.layers.adjacent[a, b])
        threshold = compute_critical_z(ALPHA / 2, max(len(unlinked), 1)) / len(rows) ** 0.5
        candidates |= {
            a for a in unlinked if compute_association(build_covariate(table, a, rows), residuals) > threshold
        }
    candidates = {a for a in candidates if not structure.forbids_effect(structure.constraints, a, b)}
    return sorted(
        model.sort_by_name(candidates),
        key=lambda a: (
            not structure.layers.adjacent[a, b],
            a not in ancestors,
            -compute_association(build_covariate(table, a, rows), outcome),
        ),
    )


def _find_summands(model: CausalModel, b: int) -> set[int]:
    """Return the parts of which b is, by construction, an exact linear function. Their effects are trivial."""
    structure = model.structure
    parts = np.flatnonzero(structure.constraints.required[:, b] & ~structure.user_constraints.required[:, b]).tolist()
    values = model.table.values[[b, *parts]]
    values = np.nan_to_num(values[:, ~np.isnan(values[0])])
    if not parts or compute_residuals(values[0], values[1:]).var() > _MIN_RESIDUAL_FRACTION * values[0].var():
        return set()
    return set(parts)


def _compute_spread(model: CausalModel, node: int) -> tuple[float, bool]:
    """Return a numeric column's standard deviation without outliers, and whether its values are whole numbers."""
    values = model.table.values[node]
    values = values[~np.isnan(values)]
    values = values[~find_outliers(values)]
    return float(values.std()), bool((values == values.round()).all())


def _select_step(model: CausalModel, node: int) -> float | None:
    """Return a round number near one standard deviation, or None for a discrete column."""
    if has_levels(model.table.variables[node]):
        return None
    spread, is_whole = _compute_spread(model, node)
    step = float(f"{spread:.2g}") or 1.0
    return float(max(round(step), 1)) if is_whole else step


def _summarise_effect(model: CausalModel, effect: Effect, step: float | None) -> tuple[Any, ...]:
    """Return the columns from `cause` to `probability`. Importance is the effect of exactly one standard deviation."""
    node = model.table.get_column_index(effect.cause)
    if step is not None:
        weight = _compute_spread(model, node)[0] / step
    else:
        values, variable = model.table.values[node], model.table.variables[node]
        levels, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        is_contrasted = [effect.change.startswith(f"{format_value(variable, level)} instead of ") for level in levels]
        fraction = (counts[is_contrasted].sum() or counts[-1]) / counts.sum()
        weight = np.sqrt(fraction * (1 - fraction))
    estimate, low, high, probability = _condition_on_causation(effect)
    return effect.cause, effect.change, estimate, low, high, abs(estimate) * weight, low > 0 or high < 0, probability


def _condition_on_causation(effect: Effect) -> list[float]:
    """Return the estimate and interval over the possibilities with an effect, and their probability if it is not 1."""
    causal = [possibility for possibility in effect.possible if possibility.low != possibility.high]
    if effect.estimate is None or not causal:
        return np.array([effect.estimate, effect.low, effect.high, np.nan], float).tolist()
    intervals = np.array([(each.low, each.estimate, each.high) for each in causal], float)
    probabilities, estimate = np.array([each.probability for each in causal]), intervals[0, 1]
    low, high = compute_mixture_interval(intervals, probabilities, ALPHA)
    probability = round(probabilities.sum(), 2) if len(causal) < len(effect.possible) else np.nan
    return [estimate, min(low, estimate), max(high, estimate), probability]
