"""The role of each grouping in an estimate: fixed effect, cluster or covariate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.effects.estimators.sample import Covariate, Sample
from propter.stats.fixed_effects import is_constant_within
from propter.stats.robust_variance import count_groups

_MIN_CLUSTER_COUNT = 20  # A variance estimated from fewer clusters is too noisy to be the default.


def resolve_groupings(sample: Sample) -> Sample:
    """Return `sample` with the fixed effects that can be removed, and with the clusters that its groupings imply.

    A grouping within which the treatment is constant would absorb it, so it is only clustered. Any other is also
    clustered if it has at least 20 groups.
    """
    fixed_effects, clusters = [], list(sample.clusters)
    for codes in sample.fixed_effects:
        absorbs_treatment = is_constant_within(sample.treatment, codes)
        if not absorbs_treatment:
            fixed_effects.append(codes)
        is_clustered = absorbs_treatment or count_groups(codes) >= _MIN_CLUSTER_COUNT
        if is_clustered and not any(np.array_equal(codes, cluster) for cluster in clusters):
            clusters.append(codes)
    return replace(sample, fixed_effects=tuple(fixed_effects), clusters=tuple(clusters))


def find_assignment_clusters(sample: Sample) -> list[Ints]:
    """Return the cluster groupings within which the treatment and some covariate are constant.

    A term of such a covariate has one observation for each cluster, and its selection must allow for that.
    """
    return [
        codes
        for codes in sample.clusters
        if is_constant_within(sample.treatment, codes)
        and any(is_constant_within(values, codes) for _, values, _ in sample.covariates)
    ]


def replace_fixed_effects(sample: Sample, treatments: Sequence[Floats]) -> Sample:
    """Return `sample` with covariates instead of fixed effects, for models that have no within transformation.

    A grouping with few groups becomes a categorical covariate. Any other is represented by the group means of
    `treatments` and of the numeric and binary covariates (Mundlak 1978; Arkhangelsky and Imbens 2024).
    """
    covariates = list(sample.covariates)
    variables = [
        *treatments,
        *(values for _, values, is_categorical in covariates if not is_categorical or np.ptp(values) == 1),
    ]
    for codes in sorted(sample.fixed_effects, key=count_groups):
        if count_groups(codes) < _MIN_CLUSTER_COUNT:
            covariates.append(Covariate("group", codes.astype(float), True))
        else:
            covariates += [
                Covariate("group mean", _compute_group_means(values, codes, sample.weights)) for values in variables
            ]
    return replace(sample, covariates=tuple(covariates), fixed_effects=())


def _compute_group_means(values: Floats, codes: Ints, weights: Floats) -> Floats:
    return np.bincount(codes, weights * values)[codes] / np.bincount(codes, weights)[codes]
