"""Features from the context of a table: background knowledge, interventions and groups."""

import numpy as np

from propter.core.arrays import Floats
from propter.graph.constraints import Constraints
from propter.methods.enes.edge_features import CandidateEdges
from propter.methods.enes.named_features import NamedFeatures, compute_fisher_z
from propter.methods.enes.searches import SearchEnsemble
from propter.preprocessing.view import SearchView
from propter.stats.correlation import compute_correlation
from propter.stats.least_squares import fit_edge_coefficients

_MIN_GROUPS = 3
_INTERVENTION_FEATURES = (
    "cause was a target",
    "cause's shift",
    "effect's shift",
    "effect's shift statistic",
    "noise's shift",
    "effect's rescaling",
    "correlation kept",
    "shift as predicted",
)
_GROUP_FEATURES = (
    "groups",
    "effect's group spread",
    "group correlation",
    "groups explained",
    "groups explained by parents",
)


def compute_constraint_features(constraints: Constraints, edges: CandidateEdges) -> NamedFeatures:
    return {
        "forbidden": edges.get_entries(constraints.forbidden),
        "required": edges.get_entries(constraints.required),
        "effect is fixed": constraints.fixed[edges.effect],
        "effect is final": constraints.final[edges.effect],
        "effect is outcome": edges.effect == constraints.outcome,
    }


def compute_intervention_features(searches: SearchEnsemble, edges: CandidateEdges) -> NamedFeatures:
    """Return the changes in the rows where the cause is the target of an intervention, whether hard or soft."""
    table = searches.sample
    features = np.zeros((len(_INTERVENTION_FEATURES), len(edges)))
    if table.manipulated is None:
        return dict(zip(_INTERVENTION_FEATURES, features, strict=True))
    normal_scores = searches.additive_models.features[searches.additive_models.moments.offsets[-1] :]
    residuals, is_observational = searches.compute_residuals(searches.additive_ranked), ~table.manipulated.any(axis=0)
    for target in np.flatnonzero(table.manipulated.any(axis=1)):
        is_treated = table.manipulated[target]
        is_control = is_observational if is_observational.sum() >= is_treated.sum() / 4 else ~is_treated
        outgoing = np.flatnonzero(edges.cause == target)
        if min(is_treated.sum(), is_control.sum()) < 2 or not len(outgoing):
            continue
        effects = edges.effect[outgoing]
        values = normal_scores[np.append(target, effects)]
        control, treated = values[:, is_control], values[:, is_treated]
        shifts = _compute_mean_shifts(control, treated)
        residual_shifts = _compute_mean_shifts(residuals[effects][:, is_control], residuals[effects][:, is_treated])
        log_scale_ratios = np.log((treated.std(axis=1) + 0.05) / (control.std(axis=1) + 0.05))
        control_correlations, treated_correlations = (
            compute_correlation(np.cov(arm) + 1e-6 * np.eye(len(arm)))[0, 1:] for arm in (control, treated)
        )
        features[:, outgoing] = np.broadcast_arrays(
            1,
            np.arcsinh(2 * abs(shifts[0])),
            np.arcsinh(4 * np.abs(shifts[1:])),
            np.arcsinh(np.abs(shifts[1:]) / np.sqrt(1 / is_treated.sum() + 1 / is_control.sum()) / 2),
            np.arcsinh(4 * np.abs(residual_shifts)),
            np.arcsinh(4 * log_scale_ratios[1:]),
            np.arcsinh(5 * (compute_fisher_z(treated_correlations) - compute_fisher_z(control_correlations))),
            np.arcsinh(8 * shifts[1:] * shifts[0] * control_correlations),
        )
    return dict(zip(_INTERVENTION_FEATURES, features, strict=True))


def _compute_mean_shifts(control: Floats, treated: Floats) -> Floats:
    """Return each variable's difference in means, in standard deviations of `control` (Glass's delta)."""
    return (treated.mean(axis=1) - control.mean(axis=1)) / (control.std(axis=1) + 1e-3)


def compute_intervention_responses(table: SearchView) -> Floats:
    """Return the mean shift of variable j under interventions on i, in units of j's robust scale. One row suffices."""
    if table.manipulated is None:
        return np.zeros((1, 1))
    is_target = table.manipulated.astype(np.float64)
    deviations = (table.imputed_values - np.median(table.imputed_values, axis=1, keepdims=True)) * (1 - is_target)
    magnitudes = np.abs(deviations)
    scales = np.median(magnitudes, axis=1, keepdims=True) + magnitudes.mean(axis=1, keepdims=True) / 2
    return np.abs(is_target @ (deviations / (scales + 1e-9)).T) / np.maximum(is_target @ (1 - is_target).T, 1)


def compute_response_features(responses: Floats, edges: CandidateEdges) -> NamedFeatures:
    response = edges.get_entries(responses)
    effect_maximum = edges.get_entries(responses.max(axis=0))
    cause_total = edges.get_entries(responses.sum(axis=1, keepdims=True))
    return {
        "response": np.arcsinh(response),
        "response against strongest": response / (effect_maximum + 1e-9),
        "share of the target's responses": response / (cause_total + 1e-9),
    }


def compute_group_features(searches: SearchEnsemble, edges: CandidateEdges) -> NamedFeatures:
    """Return measures of invariance: a mechanism common to all groups predicts their means; its reverse does not."""
    table = searches.table
    means = None if table.groups is None else table.groups.get_means(table.names)
    if means is None:
        return dict.fromkeys(_GROUP_FEATURES, np.zeros(len(edges)))
    a, b, group_count = edges.cause, edges.effect, means.shape[1]
    between, within = means @ means.T / group_count + 1e-3 * np.eye(table.column_count), table.covariance
    slopes = within[a, b] / within[a, a]
    residual_variances = between[b, b] - 2 * slopes * between[a, b] + slopes**2 * between[a, a]
    residuals_given_parents = means - fit_edge_coefficients(within, searches.gaussian_on_values[0].dag).T @ means
    features = [
        np.full(len(edges), np.log(group_count)),
        np.arcsinh(2 * np.sqrt(between[b, b])),
        edges.get_entries(compute_correlation(between)) * np.sign(slopes) * (group_count >= _MIN_GROUPS),
        np.log(residual_variances / between[b, b]),
        np.log(((residuals_given_parents**2).mean(axis=1) + 1e-3) / np.diag(between))[b],
    ]
    return dict(zip(_GROUP_FEATURES, features, strict=True))
