"""Effects in a linear model that may have feedback loops: the shift in its equilibrium."""

from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.diagnostics import Diagnostic
from propter.core.formatting import format_number
from propter.core.run import Run
from propter.data.table import Table
from propter.effects.effect import Effect, Possibility
from propter.effects.estimand import Estimand, EstimationOptions
from propter.effects.estimators.estimate import ALPHA, Estimate
from propter.effects.study import Study
from propter.methods.lingam.models import compute_spectral_radius, compute_weights
from propter.methods.lingam.resampling import bootstrap_unmixing, refit_equations
from propter.preprocessing.view import SearchView
from propter.stats.quantiles import compute_mixture_interval

_MAX_MODELS, _BOOTSTRAP_COUNT = 16, 60


def estimate_equilibrium_effect(study: Study, options: EstimationOptions) -> Effect | None:
    """Return the effect in the first stable model of 'ling-dg', with an interval that is pooled over all of them.

    Return None unless the estimand is a plain total effect that knowledge allows.
    """
    result, cause, outcome, step = study.result, study.estimand.treatment, study.estimand.outcome, study.estimand.step
    if study.estimand != Estimand(cause, outcome, step=step) or options != EstimationOptions():
        return None
    is_forbidden = study.structure.forbids_effect(study.structure.constraints, *study.query[:2])
    if is_forbidden or study.panel is not None or study.events is not None:
        return None
    assert result.models is not None
    view, a, b = result.with_data.table, result.with_data.get_index(cause), result.with_data.get_index(outcome)
    models = [model for model in islice(result.models, _MAX_MODELS) if model.stable]
    if not models:
        return Effect(cause, outcome, note_diagnostics=[Diagnostic.create("equilibrium_absent")])
    estimates = [_estimate_shift(view, model.standardise_weights(view), a, b, step or 1) for model in models]
    possible = [
        Possibility(
            estimate.value, [], estimate.low, estimate.high, 1 / len(models), f"stable model {k} is the true one"
        )
        for k, estimate in enumerate(estimates if len(models) > 1 else [], 1)
    ]
    is_stable = compute_spectral_radius(models[0].weights.drop(index=cause, columns=cause).to_numpy()) < 1
    note = Diagnostic.create("equilibrium_shift" if is_stable else "equilibrium_unstable", [cause])
    intervals = np.array([(estimate.low, estimate.value, estimate.high) for estimate in estimates])
    numbers = estimates[0].value, *compute_mixture_interval(intervals, np.ones(len(intervals)), ALPHA)
    return Effect(
        cause,
        outcome,
        *numbers,
        standard_error=estimates[0].standard_error,
        estimator="equilibrium",
        estimand_name="total effect at equilibrium",
        change=f"{format_number(step or 1)} more",
        route="equilibrium",
        possible=possible,
        note_diagnostics=[note],
    )


def solve_equilibrium(
    weights: pd.DataFrame, table: Table, values: Floats, interventions: Mapping[int, Callable[[Floats], Floats]]
) -> Floats:
    """Return the equilibrium of the rows `values` under `interventions`. Missing values are imputed by the mean."""
    values = np.where(np.isnan(values), np.nanmean(table.values, axis=1, keepdims=True), values)
    matrix = weights.reindex(index=table.names, columns=table.names, fill_value=0.0).to_numpy(copy=True)
    noise = values - matrix.T @ values
    for node, intervention in interventions.items():
        noise[node], matrix[:, node] = intervention(values[node]), 0
    equilibrium = np.linalg.solve(np.eye(len(matrix)) - matrix.T, noise)
    return np.where(matrix.any(axis=0)[:, None], equilibrium, noise)


def _estimate_shift(view: SearchView, weights: Floats, a: int, b: int, step: float) -> Estimate:
    """Return the shift in b for `step` more of a. Its influence values are scaled errors of bootstrap replicates."""
    equations, units = np.eye(view.column_count) - weights.T, step * view.scales[b] / view.scales[a]
    value = _compute_shift(equations, a, b)
    replicates = bootstrap_unmixing(view.centred_imputed_values, equations, view.block_length, _BOOTSTRAP_COUNT, Run())
    # Replicates without the model's zeros are noisier, but only they can show an effect along a missed edge.
    shifts = [
        _compute_shift(refit_equations(r, equations != 0, view.covariance) if value else r, a, b) for r in replicates
    ]
    return Estimate(float(units * value), units * (np.array(shifts) - value) / np.sqrt(len(shifts)), "equilibrium")


def _compute_shift(equations: Floats, a: int, b: int) -> float:
    response = np.linalg.inv(np.eye(len(equations)) - compute_weights(equations))[a]
    return float(np.round(response[b] / response[a], 12))
