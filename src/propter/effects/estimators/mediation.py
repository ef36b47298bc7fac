"""Effects through mediators: natural direct and indirect effects (VanderWeele 2015), and the front door (Pearl 1995).

Both combine two regressions: of the mediators' features on the treatment, and of the outcome on the treatment, those
features and their products with the treatment. Covariates enter both linearly. A numeric mediator has nonlinear
features as well where BIC prefers them. Influence values follow by the delta method.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.effects.estimators.estimate import Estimate, NotEstimableError
from propter.effects.estimators.features import is_binary
from propter.effects.estimators.partialling import encode_columns, find_complete_rows, partial_out
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.validation import prepare_sample
from propter.stats.bases import build_smooth_basis

_COSINE_COUNT = 4

type _Path = Literal["direct", "indirect", "front_door"]


def estimate_mediation(sample: Sample, mediators: Sequence[Covariate], *, direct: bool = False) -> Estimate:
    """Return the natural indirect effect through `mediators`, or the natural direct effect if `direct`.

    For a 0/1 treatment they are `E[Y(1, M(1)) - Y(1, M(0))]` and `E[Y(1, M(0)) - Y(0, M(0))]`. For a numeric one they
    are average slopes. The two sum to `checks["total_effect"]`. Rows with a missing mediator are left out.
    For a 0/1 treatment, `baseline` is the subtracted mean, so the two ratios multiply to the total one.
    """
    effects = _estimate_paths(sample, mediators, ("direct", "indirect"))
    total = sum(effect.value for effect in effects)
    if not direct and (untreated := effects[0].baseline):
        value, influence = untreated.value + effects[0].value, untreated.influence + effects[0].influence
        effects[1] = replace(effects[1], baseline=replace(untreated, value=value, influence=influence))
    return replace(effects[0 if direct else 1], checks={"total_effect": total})


def estimate_front_door(sample: Sample, mediators: Sequence[Covariate]) -> Estimate:
    """Return the total effect of a treatment that acts only through `mediators`, which are unconfounded given it.

    In the outcome's regression the treatment stands in for the latent confounder, so it keeps its observed values.
    """
    return _estimate_paths(sample, mediators, ("front_door",))[0]


class _Regressions(NamedTuple):
    """Coefficients and their influence values, with the treatment and the mediator features centred at their means."""

    outcome_coefficients: Floats  # Of the treatment, then the features, then their products with the treatment.
    outcome_influence: Floats
    row_space: Floats  # The projection onto the estimable combinations of `outcome_coefficients`.
    shifts: Floats  # The treatment's effect on each feature.
    shift_influence: Floats
    centred: Floats  # The treatment, and then each feature.
    mean_influence: Floats  # Of their means.
    parameter_count: int
    bic: float


def _estimate_paths(sample: Sample, mediators: Sequence[Covariate], paths: Sequence[_Path]) -> list[Estimate]:
    sample, rows = prepare_sample(sample), find_complete_rows(mediators)
    names = [mediator.name for mediator in mediators]
    levels = (0, 1) if is_binary(sample.treatment) else None
    treated_fraction = float(np.average(sample.treatment, weights=sample.weights * rows)) if levels else None
    candidates = [encode_columns(mediators, rows)]
    if nonlinear_terms := _build_nonlinear_terms(mediators, rows):
        candidates.append(encode_columns([*mediators, *nonlinear_terms], rows))
    for has_interaction in (True, False):  # The interaction is not identified if a mediator is constant in one arm.
        fits = [_fit_regressions(sample, features, rows, has_interaction) for features in candidates]
        for fit in sorted(filter(None, fits), key=lambda fit: fit.bic):
            effects = [effect for path in paths if (effect := _combine_regressions(fit, path, treated_fraction))]
            if len(effects) == len(paths):
                template = Estimate(
                    0.0,
                    np.empty(0),
                    "front_door" if "front_door" in paths else "mediation",
                    sample.clusters,
                    retained=None if rows.all() else rows,
                    parameter_count=fit.parameter_count,
                    levels=levels,
                    diagnostics=() if has_interaction else (Diagnostic.create("interaction_omitted", names),),
                )
                if levels:
                    mean, influence = _estimate_untreated_mean(sample, fit, rows, "front_door" in paths)
                    template = replace(template, baseline=replace(template, value=mean, influence=influence))
                return [replace(template, value=value, influence=influence) for value, influence in effects]
    raise NotEstimableError(
        f"the treatment and the mediators {names} do not vary separately, given the covariates and fixed effects"
    )


def _build_nonlinear_terms(mediators: Sequence[Covariate], rows: Bools) -> list[Covariate]:
    return [
        Covariate(mediator.name, term)
        for mediator in mediators
        if not mediator.is_categorical and len(np.unique(mediator.values[rows])) > 2
        for term in build_smooth_basis(mediator.values, _COSINE_COUNT)[1:]
    ]


def _fit_regressions(sample: Sample, features: Floats, rows: Bools, has_interaction: bool) -> _Regressions | None:
    """Return None if the treatment or the features do not vary, or no residual degree of freedom is left."""
    weights = sample.weights * rows / (sample.weights @ rows)
    centred = np.vstack([sample.treatment, features])
    centred -= (centred @ weights)[:, None]
    products = has_interaction * centred[0] * centred[1:]
    residuals, parameter_count = partial_out(sample, np.vstack([sample.outcome, centred, products]), rows)
    outcome, design = residuals[0], residuals[1:]
    treatment, mediator_features = design[0], design[1 : len(centred)]
    norms = np.linalg.norm(design, axis=1, keepdims=True)
    norms[norms == 0] = 1
    gram = (design / norms) @ (design / norms).T
    inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
    parameter_count += round(np.trace(inverse @ gram))
    row_count = int(rows.sum())
    if not treatment.any() or not mediator_features.any() or parameter_count >= row_count:
        return None
    outcome_weights, treatment_weights = inverse @ (design / norms) / norms, treatment / (treatment @ treatment)
    coefficients, shifts = outcome_weights @ outcome, mediator_features @ treatment_weights
    errors = outcome - coefficients @ design
    row_space = outcome_weights @ design.T
    if not has_interaction:  # The products' coefficients are then known to be 0.
        row_space[len(centred) :, len(centred) :] = np.eye(len(features))
    return _Regressions(
        coefficients,
        outcome_weights * errors,
        row_space,
        shifts,
        treatment_weights * (mediator_features - shifts[:, None] * treatment),
        centred,
        weights * centred,
        parameter_count,
        row_count * np.log(errors @ errors + np.finfo(float).tiny) + parameter_count * np.log(row_count),
    )


def _estimate_untreated_mean(
    sample: Sample, fit: _Regressions, rows: Bools, is_front_door: bool
) -> tuple[float, Floats]:
    """Return `E[Y(0)]` and its influence values: the mean outcome, after each treated row's effect is subtracted."""
    weights, treatment = sample.weights * rows / (sample.weights @ rows), sample.treatment
    fraction, (main, interaction) = float(weights @ treatment), fit.outcome_coefficients[1:].reshape(2, -1)
    # Through the front door the treatment's regressor keeps its value, so the features shift at the treated level.
    is_direct, offset = not is_front_door, is_front_door - fraction
    shifts = np.broadcast_to(fit.shifts[:, None], fit.centred[1:].shape)
    changes = treatment * np.vstack([is_direct * treatment, shifts, is_direct * fit.centred[1:] + offset * shifts])
    outcomes = sample.outcome - fit.outcome_coefficients @ changes
    mean = float(weights @ outcomes)
    influence = weights * (outcomes - mean) - (changes @ weights) @ fit.outcome_influence
    return mean, influence - fraction * (main + offset * interaction) @ fit.shift_influence


def _combine_regressions(fit: _Regressions, path: _Path, treated_fraction: float | None) -> tuple[float, Floats] | None:
    """Return the effect along `path` and its influence values, or None if the outcome's regression cannot identify it.

    `treated_fraction` is None for a numeric treatment, whose effects are evaluated at its mean.
    """
    main, interaction = fit.outcome_coefficients[1:].reshape(2, -1)
    treatment_mean_influence = (interaction @ fit.shifts) * fit.mean_influence[0]
    if path == "direct":  # The treatment's slope, at the features' mean under no treatment.
        offset = -(treated_fraction or 0)
        contrast = np.concatenate([[1], np.zeros(len(main)), offset * fit.shifts])
        influence = interaction @ (fit.mean_influence[1:] + offset * fit.shift_influence)
        influence -= (treated_fraction is not None) * treatment_mean_influence
    else:  # The features' shift, times their slope in the treated or at the treatment's mean.
        offset = 1 - treated_fraction if path == "indirect" and treated_fraction is not None else 0
        contrast = np.concatenate([[0], fit.shifts, offset * fit.shifts])
        influence = (main + offset * interaction) @ fit.shift_influence + (offset == 0) * treatment_mean_influence
    if np.linalg.norm(contrast @ fit.row_space - contrast) > 1e-6 * np.linalg.norm(contrast):
        return None
    return float(contrast @ fit.outcome_coefficients), influence + contrast @ fit.outcome_influence
