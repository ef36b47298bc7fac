"""Instrumental variables, with a confidence interval that is valid for weak and for many instruments.

One instrument gives two-stage least squares and the Anderson-Rubin interval. With several, each row's own error would
enter its first-stage prediction and bias two-stage least squares towards ordinary least squares. So the first stage
then leaves out the row, or its cluster (Ackerberg and Devereux 2009), and the same test is inverted for that one
constructed instrument, with the variance of Matsushita and Otsu (2024). Unlike the Anderson-Rubin set of several
instruments, this interval is never empty, and it does not widen with their number.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.effects.estimators.estimate import Estimate, Interval, NotEstimableError
from propter.effects.estimators.features import is_binary
from propter.effects.estimators.partialling import encode_columns, find_complete_rows, partial_out
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.validation import prepare_sample
from propter.stats.robust_variance import count_groups

_MIN_STRONG_F = 10  # Staiger and Stock's rule. It decides only the diagnostic, since the interval is valid for any F.


def estimate_with_instruments(sample: Sample, instruments: Sequence[Covariate]) -> Estimate:
    """Return the local average effect of one unit of the treatment. Rows with a missing instrument are left out.

    The interval is infinite where the data do not reject that the instruments are irrelevant; `excluded_range` then has
    any values that they do reject. `checks["first_stage_f"]` is the effective F of Montiel Olea and Pflueger (2013),
    which is the robust F for one instrument. For a 0/1 treatment and strong instruments, `baseline` is the compliers'
    mean outcome without the treatment (Abadie 2002).
    """
    sample, rows = prepare_sample(sample), find_complete_rows(instruments)
    names = [instrument.name for instrument in instruments]
    untreated_outcome = (sample.treatment - 1) * sample.outcome
    variables = np.vstack([sample.treatment, sample.outcome, untreated_outcome, encode_columns(instruments, rows)])
    residuals, parameter_count = partial_out(sample, variables, rows)
    (treatment, outcome, untreated_outcome), basis = residuals[:3], _orthonormalise(residuals[3:])
    if not treatment.any() or not len(basis):
        subject = f"the instruments {names} do" if treatment.any() else "the treatment does"
        raise NotEstimableError(f"{subject} not vary, given the covariates and fixed effects")
    blocks = max(sample.clusters, key=count_groups, default=np.arange(sample.row_count))
    if len(basis) >= min(count_groups(blocks[rows]) - 1, int(rows.sum()) - parameter_count):
        raise NotEstimableError(f"there are too few independent rows or clusters for {len(basis)} instrument columns")

    is_jackknife = len(basis) > 1
    instrument = fitted = (basis @ treatment) @ basis
    if is_jackknife:
        treatment_sums = _sum_blocks(basis * treatment, blocks)
        instrument = fitted - np.sum(basis * treatment_sums[:, blocks], axis=0)
    if abs(strength := float(instrument @ treatment)) < 1e-12 * (treatment @ treatment):
        raise NotEstimableError(f"the instruments {names} are uncorrelated with the treatment")
    outcome_weights = instrument / strength
    value = float(outcome_weights @ outcome)
    errors = outcome - value * treatment
    estimate = Estimate(
        value,
        outcome_weights * errors,
        "jackknife_iv" if is_jackknife else "two_stage_least_squares",
        sample.clusters,
        retained=None if rows.all() else rows,
        parameter_count=parameter_count + 1,
        outcome_weights=outcome_weights,
        levels=(0, 1) if is_binary(sample.treatment) else None,
    )
    first_stage_errors = treatment - strength / (instrument @ instrument) * instrument

    def compute_null_variance(shift: float) -> float:
        """Return the variance of `outcome_weights @ errors` if the true effect is `value + shift`."""
        influence = outcome_weights * (errors - shift * first_stage_errors)
        variance = replace(estimate, influence=influence).standard_error ** 2
        if is_jackknife:  # Block i's instrument holds block j's treatment, and the reverse, so their terms covary.
            error_sums = _sum_blocks(basis * (errors - shift * treatment), blocks)
            products = treatment_sums @ error_sums.T
            own_products = np.sum(treatment_sums * error_sums, axis=0)
            variance += float(np.sum(products * products.T) - own_products @ own_products) / strength**2
        return variance

    estimate = _invert_test(estimate, compute_null_variance, float(errors.std() / treatment.std()) or 1)
    if strength < 0 and not math.isinf(estimate.high):  # A negative leave-out covariance arises only by chance.
        estimate = replace(estimate, explicit_interval=Interval(estimate.standard_error, -math.inf, math.inf))
    first_stage = replace(estimate, explicit_interval=None, parameter_count=parameter_count + len(basis))
    noise = sum(replace(first_stage, influence=row * (treatment - fitted)).standard_error ** 2 for row in basis)
    first_stage_f = float(fitted @ fitted) / noise if noise else math.inf
    is_weak = first_stage_f < _MIN_STRONG_F or math.isinf(estimate.high)
    if estimate.levels and not is_weak:
        mean = float(outcome_weights @ untreated_outcome)
        influence = outcome_weights * (untreated_outcome - mean * treatment)
        estimate = replace(estimate, baseline=replace(first_stage, value=mean, influence=influence))
    return replace(
        estimate,
        checks={"first_stage_f": first_stage_f},
        diagnostics=(Diagnostic.create("weak_instrument", names, first_stage_f=first_stage_f),) if is_weak else (),
    )


def _invert_test(estimate: Estimate, compute_null_variance: Callable[[float], float], step: float) -> Estimate:
    """Return `estimate` with the set of the effects `value + shift` with `shift² <= t² * compute_null_variance(shift)`.

    The variance is quadratic in `shift`, so its values at 0 and at `±step` determine it.
    """
    if not estimate.standard_error:
        return estimate
    critical_square = ((estimate.high - estimate.value) / estimate.standard_error) ** 2
    below, constant, above = (critical_square * compute_null_variance(shift) for shift in (-step, 0, step))
    linear, quadratic = (above - below) / (2 * step), (above + below - 2 * constant) / (2 * step**2)
    unbounded = replace(estimate, explicit_interval=Interval(estimate.standard_error, -math.inf, math.inf))
    if (discriminant := linear**2 + 4 * (1 - quadratic) * constant) <= 0 or quadratic == 1:
        return unbounded
    low, high = sorted(estimate.value + (linear + sign * discriminant**0.5) / (2 - 2 * quadratic) for sign in (-1, 1))
    if quadratic > 1:
        return replace(unbounded, excluded_range=(low, high))
    if constant <= 0:
        return unbounded
    return replace(estimate, explicit_interval=Interval(math.sqrt(constant / critical_square), low, high))


def _orthonormalise(features: Floats) -> Floats:
    """Return orthonormal rows with the span of `features`, which may be collinear."""
    eigenvalues, eigenvectors = np.linalg.eigh(features @ features.T)
    is_kept = eigenvalues > 1e-10 * eigenvalues.max(initial=0)
    return (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T @ features


def _sum_blocks(values: Floats, blocks: Ints) -> Floats:
    return np.array([np.bincount(blocks, row) for row in values])
