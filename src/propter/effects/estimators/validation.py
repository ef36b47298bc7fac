"""The checks and preparation that every cross-sectional estimator applies to its sample."""

from dataclasses import replace

import numpy as np

from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.features import prepare_covariates
from propter.effects.estimators.groupings import resolve_groupings
from propter.effects.estimators.sample import Sample
from propter.stats.robust_variance import count_groups

_MIN_ROWS = 4
_MAX_LEVELS = 100  # A covariate with more levels is absorbed as fixed effects, instead of as dense indicators.


def prepare_sample(sample: Sample) -> Sample:
    """Return `sample` with prepared covariates and resolved groupings, or raise if nothing can be estimated from it."""
    if sample.row_count < _MIN_ROWS:
        raise NotEstimableError(f"fewer than {_MIN_ROWS} rows have both the treatment and the outcome")
    for role, values in (("treatment", sample.treatment), ("outcome", sample.outcome)):
        if np.ptp(values) == 0:
            raise NotEstimableError(f"the {role} has the same value in every usable row")
    if any(count_groups(codes) < 2 for codes in sample.clusters):
        raise NotEstimableError("every usable row is in the same cluster")
    fixed_effects = tuple(codes for codes in sample.fixed_effects if count_groups(codes) > 1)
    sample = resolve_groupings(replace(sample, fixed_effects=fixed_effects))
    covariates, absorbed = [], []
    for covariate in prepare_covariates(sample.covariates):
        if covariate.is_categorical and len(np.unique(covariate.values)) > _MAX_LEVELS:
            absorbed.append(np.unique_inverse(covariate.values).inverse_indices)
        else:
            covariates.append(covariate)
    return replace(sample, covariates=tuple(covariates), fixed_effects=(*sample.fixed_effects, *absorbed))
