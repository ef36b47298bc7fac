"""Forward-backward stepwise selection of a linear regression's features, from a covariance matrix."""

import math
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import kernel, subroutine
from propter.stats.cholesky import VARIANCE_FLOOR

_MAX_FEATURES = 40
_COLLINEAR_VARIANCE = 1e-9
_MIN_GAIN = 1e-9
_REJECTED = -1e9


class CandidateFeatures(NamedTuple):
    """The features that may be selected. A node may have several, such as its value and its basis functions.

    Attributes:
        features: the index of each in the covariance matrix.
        nodes: the node of each.
        sample_sizes: the effective sample size of each.
        entry_penalties: the penalty, in deviance, for each as the first of its node. A negative one forces it in.
        extra_penalty: the penalty for a feature whose node is already selected.
    """

    features: Ints
    nodes: Ints
    sample_sizes: Floats
    entry_penalties: Floats
    extra_penalty: float

    def take_subset(self, mask: Bools) -> CandidateFeatures:
        return CandidateFeatures(
            self.features[mask],
            self.nodes[mask],
            self.sample_sizes[mask],
            self.entry_penalties[mask],
            self.extra_penalty,
        )


class Selection(NamedTuple):
    selected: Ints  # Indices into the candidates.
    gain: float  # The deviance that they explain, minus their penalties.


class _Workspace(NamedTuple):
    selected: Ints
    loadings: Floats  # Of each candidate on the orthonormalised selected features.
    partial_variance: Floats  # Of each candidate, given the selected features.
    partial_covariance: Floats  # Of each candidate with the target, given the selected features.
    subset: Ints


def select_features(
    covariance: Floats, target: int, candidates: CandidateFeatures, max_features: int = _MAX_FEATURES
) -> Selection:
    """Add or remove one feature at a time while the penalised deviance of `target` falls. Selects at most 40."""
    workspace = _allocate_workspace(candidates, min(max_features, _MAX_FEATURES))
    count, gain = _run_stepwise(covariance, target, candidates, workspace)
    return Selection(workspace.selected[:count].copy(), gain)


def compute_inclusion_probabilities(
    covariance: Floats, target: int, candidates: CandidateFeatures, selected: Ints
) -> Floats:
    """Return, for each candidate, the approximate posterior probability that its node is a predictor.

    Each selected node is compared with its omission, and with every other candidate that could replace it.
    """
    workspace, probabilities = _allocate_workspace(candidates, len(selected)), np.zeros(len(candidates.nodes))
    workspace.selected[:] = selected
    _fill_probabilities(covariance, target, candidates, workspace, probabilities, np.empty(len(probabilities)))
    return probabilities


def _allocate_workspace(candidates: CandidateFeatures, capacity: int) -> _Workspace:
    candidate_count = len(candidates.features)
    return _Workspace(
        selected=np.empty(capacity, np.int64),
        loadings=np.empty((capacity, candidate_count)),
        partial_variance=np.empty(candidate_count),
        partial_covariance=np.empty(candidate_count),
        subset=np.empty(capacity, np.int64),
    )


@kernel
def _run_stepwise(
    covariance: Floats, target: int, candidates: CandidateFeatures, workspace: _Workspace
) -> tuple[int, float]:
    selected, count = workspace.selected, 0
    residual_variance, gain = _refit_model(covariance, target, candidates, workspace, selected[:0])
    for _ in range(4 * len(selected)):
        addition, addition_gain = -1, _MIN_GAIN
        for k in range(len(candidates.features) if count < len(selected) else 0):
            step_gain = _compute_gain(candidates, workspace, k, residual_variance, selected[:count], addition_gain)
            if step_gain > addition_gain:
                addition, addition_gain = k, step_gain
        if addition >= 0:
            selected[count] = addition
            residual_variance = _add_feature(covariance, candidates, workspace, count, addition, residual_variance)
            gain, count = gain + addition_gain, count + 1
            continue
        removal, best_gain = -1, gain + _MIN_GAIN
        for omitted in range(count):
            for index in range(count - 1):
                workspace.subset[index] = selected[index + (index >= omitted)]
            reduced_gain = _refit_model(covariance, target, candidates, workspace, workspace.subset[: count - 1])[1]
            if reduced_gain > best_gain:
                removal, best_gain = omitted, reduced_gain
        if removal < 0:
            break
        count -= 1
        for index in range(removal, count):
            selected[index] = selected[index + 1]
        residual_variance, gain = _refit_model(covariance, target, candidates, workspace, selected[:count])
    return count, gain


@subroutine
def _refit_model(
    covariance: Floats, target: int, candidates: CandidateFeatures, workspace: _Workspace, members: Ints
) -> tuple[float, float]:
    """Reset `workspace` to the model with only `members`, and return its residual variance and its gain."""
    for k, feature in enumerate(candidates.features):
        workspace.partial_variance[k] = covariance[feature, feature]
        workspace.partial_covariance[k] = covariance[target, feature]
    residual_variance, gain = max(covariance[target, target], VARIANCE_FLOOR), 0.0
    for index in range(len(members)):
        gain += _compute_gain(candidates, workspace, members[index], residual_variance, members[:index], -np.inf)
        residual_variance = _add_feature(covariance, candidates, workspace, index, members[index], residual_variance)
    return residual_variance, gain


@subroutine
def _compute_gain(
    candidates: CandidateFeatures, workspace: _Workspace, k: int, residual_variance: float, members: Ints, bound: float
) -> float:
    """Return the gain of adding candidate `k` to `members`; `_REJECTED` if it is collinear or cannot reach `bound`."""
    variance = workspace.partial_variance[k]
    if variance < _COLLINEAR_VARIANCE:
        return _REJECTED
    variance_ratio = max(1 - workspace.partial_covariance[k] ** 2 / (variance * residual_variance), VARIANCE_FLOOR)
    penalty = candidates.entry_penalties[k]
    # -log(r) <= 1 / r - 1 rejects most candidates without a logarithm.
    if candidates.sample_sizes[k] * (1 / variance_ratio - 1) - min(penalty, candidates.extra_penalty) < bound:
        return _REJECTED
    for member in members:
        if candidates.nodes[member] == candidates.nodes[k]:
            penalty = candidates.extra_penalty
    return -candidates.sample_sizes[k] * math.log(variance_ratio) - penalty


@subroutine
def _add_feature(
    covariance: Floats,
    candidates: CandidateFeatures,
    workspace: _Workspace,
    index: int,
    candidate: int,
    residual_variance: float,
) -> float:
    """Partial out `candidate` as selected feature number `index`, and return the new residual variance."""
    source, loadings = covariance[candidates.features[candidate]], workspace.loadings[index]
    for k in range(len(loadings)):
        loadings[k] = source[candidates.features[k]]
    for earlier in range(index):
        earlier_loadings, weight = workspace.loadings[earlier], workspace.loadings[earlier, candidate]
        for k in range(len(loadings)):
            loadings[k] -= weight * earlier_loadings[k]
    scale = 1 / math.sqrt(max(workspace.partial_variance[candidate], _COLLINEAR_VARIANCE))
    target_loading = workspace.partial_covariance[candidate] * scale
    for k in range(len(loadings)):
        loadings[k] *= scale
        workspace.partial_variance[k] -= loadings[k] * loadings[k]
        workspace.partial_covariance[k] -= loadings[k] * target_loading
    return max(residual_variance - target_loading * target_loading, VARIANCE_FLOOR)


@kernel
def _fill_probabilities(
    covariance: Floats,
    target: int,
    candidates: CandidateFeatures,
    workspace: _Workspace,
    probabilities: Floats,
    odds: Floats,
) -> None:
    selected, nodes = workspace.selected, candidates.nodes
    residual_variance, full_gain = _refit_model(covariance, target, candidates, workspace, selected)
    for k in range(len(probabilities)):
        step_gain = _compute_gain(candidates, workspace, k, residual_variance, selected, -np.inf)
        probabilities[k] = 1 / (1 + math.exp(min(-step_gain / 2, 700.0)))
    for member in selected:
        for k in range(len(probabilities)):
            probabilities[k] *= nodes[k] != nodes[member]
    for member in selected:
        count = 0
        for other in selected:
            workspace.subset[count] = other
            count += nodes[other] != nodes[member]
        reduced_model = workspace.subset[:count]
        residual_variance, reduced_gain = _refit_model(covariance, target, candidates, workspace, reduced_model)
        for k in range(len(probabilities)):
            step_gain = _compute_gain(candidates, workspace, k, residual_variance, selected[:0], -np.inf)
            odds[k] = math.exp(min((reduced_gain + step_gain - full_gain) / 2, 30.0))
            for other in selected:
                odds[k] *= nodes[other] != nodes[k]
        total_odds = 1 + math.exp(min((reduced_gain - full_gain) / 2, 30.0)) + odds.sum()
        for k in range(len(probabilities)):
            probabilities[k] = max(probabilities[k], odds[k] / total_odds)
        probabilities[member] = 1 / total_odds
