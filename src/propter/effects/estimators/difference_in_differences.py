"""Difference in differences under staggered adoption (Callaway and Sant'Anna 2021).

Each treated unit's change since its last untreated period is compared with the change, over the same two periods, in
the units that are not yet treated. No treated unit is ever a control, so effects may vary by cohort and over time.
Covariates enter by outcome regression, with their values in that last untreated period.
"""

from collections.abc import Iterator
from dataclasses import replace
from statistics import harmonic_mean
from typing import NamedTuple

import numpy as np
lazy from scipy.special import fdtrc

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.effects.estimators.estimate import ALPHA, Estimate, NotEstimableError
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.panel import Panel
from propter.effects.estimators.sample import Sample
from propter.stats.robust_variance import compute_effective_count, count_groups

MIN_TREATED_UNITS = 6  # With fewer, the spread of their effects is poorly estimated, and synthetic DiD is preferable.
_MAX_LEVERAGE = 0.99


def estimate_difference_in_differences(
    sample: Sample, units: Ints, periods: Ints, *, horizon: int | None = None
) -> Estimate:
    """Return the ATT `horizon` periods after adoption, or by default the mean of the units' post-adoption means.

    The default is the aggregation by cohort. Errors are clustered by unit, and by any coarser `sample.clusters`.
    """
    panel = Panel(sample, units, periods)
    overall, by_event_time = _aggregate_cohorts(sample, panel)
    totals = overall if horizon is None else by_event_time.get(horizon)
    if totals is None or (estimate := _build_estimate(panel, totals)) is None:
        when = "after adoption" if horizon is None else f"at horizon={horizon}"
        raise NotEstimableError(
            f"difference in differences needs two treated units or clusters {when}, and enough units that are "
            "untreated in the same periods and have the same covariate levels"
        )
    is_treated = totals[_TREATED_WEIGHT] > 0
    checks = {
        "treated_unit_count": float(is_treated.sum()),
        "control_unit_count": float(np.count_nonzero(totals[_CONTROL_WEIGHT])),
    }
    diagnostics = []
    if (p_value := _test_pre_trends(panel, by_event_time)) is not None:
        checks["pre_trend_p_value"] = p_value
        if p_value < ALPHA:
            diagnostics.append(Diagnostic.create("pre_trends_differ", p_value=p_value))
    if excluded_count := int((np.isfinite(panel.adoption_periods) & (overall[_TREATED_WEIGHT] == 0)).sum()):
        diagnostics.append(Diagnostic.create("treated_units_excluded", unit_count=excluded_count))
    assert estimate.outcome_weights is not None
    return replace(
        estimate,
        influence=panel.spread_over_rows(estimate.influence),
        outcome_weights=np.sqrt(panel.spread_over_rows(estimate.outcome_weights**2)),
        clusters=tuple(codes[panel.row_units] for codes in estimate.clusters),
        retained=is_treated[panel.row_units] & (sample.treatment == 1),
        checks=checks,
        diagnostics=tuple(diagnostics),
    )


def compute_event_study(sample: Sample, units: Ints, periods: Ints) -> dict[int, Estimate]:
    """Return the ATT by the number of periods since adoption. Negative keys are placebo estimates of pre-trends.

    The reference period, usually -1, has no entry. To bound memory, these estimates' arrays are by unit, not by row.
    """
    panel = Panel(sample, units, periods)
    return _build_event_study(panel, _aggregate_cohorts(sample, panel)[1])


# The rows of a totals array, which has one column for each unit.
_TREATED_WEIGHT, _WEIGHTED_EFFECT, _CONTROL_WEIGHT, _WEIGHTED_RESIDUAL = range(4)


class _Cohort(NamedTuple):
    """The comparisons of the units that share a base period and an adoption period, in every period."""

    event_times: Ints  # (period,)
    members: Bools  # (unit,)
    is_compared: Bools  # (period, member)
    effects: Floats  # (period, member): the change in the outcome, less its prediction from the controls.
    features: Floats  # (feature, member)
    projection: Floats  # (period, feature, unit): maps the controls' changes to the regression's coefficients.
    residuals: Floats  # (period, unit), with the HC2 correction.

    def compute_totals(self, member_weights: Floats) -> Floats:
        """Return the totals, by (period, total, unit), of the sum of `effects` under `member_weights`."""
        totals = np.zeros((len(self.event_times), 4, len(self.members)))
        totals[:, _TREATED_WEIGHT, self.members] = member_weights
        totals[:, _WEIGHTED_EFFECT, self.members] = member_weights * self.effects
        totals[:, _CONTROL_WEIGHT] = np.vecmat(member_weights @ self.features.T, self.projection)
        totals[:, _WEIGHTED_RESIDUAL] = totals[:, _CONTROL_WEIGHT] * self.residuals
        return totals


def _compare_cohorts(sample: Sample, panel: Panel) -> Iterator[_Cohort]:
    row_features = build_linear_features(sample.covariates, sample.row_count)
    cell_features = np.array([panel.average_cells(feature) for feature in row_features])
    rounding_error = 1e-11 * np.abs(panel.outcome).max()
    switch_periods = np.column_stack([panel.base_periods, panel.adoption_periods])
    for base_period, adoption_period in np.unique(switch_periods[panel.is_adopter], axis=0):
        members = (panel.base_periods == base_period) & (panel.adoption_periods == adoption_period)
        base = np.searchsorted(panel.periods, base_period)
        features, changes = cell_features[:, base], panel.outcome - panel.outcome[base]
        has_change = panel.is_observed & panel.is_observed[base] & (panel.periods != base_period)[:, None]
        is_control = has_change & (panel.adoption_periods > np.maximum(panel.periods, adoption_period)[:, None])
        weighted_features = (is_control * panel.unit_weights)[:, None] * features
        gram = weighted_features @ features.T
        inverse = np.linalg.pinv(gram, 1e-10, hermitian=True)
        projection = inverse @ weighted_features
        residuals = changes - np.matvec(projection, changes) @ features
        residuals[np.abs(residuals) < rounding_error] = 0
        # A member outside the span of the controls' features, such as one from a region with none, has no prediction.
        has_overlap = np.abs(inverse @ gram @ features[:, members] - features[:, members]).max(axis=1) < 1e-4
        leverage = np.einsum("tfu,fu->tu", projection, features)
        # The leverages sum to the rank. A saturated regression would leave no residual to estimate the variance from.
        has_controls = is_control.sum(axis=1) > leverage.sum(axis=1) + 0.5
        yield _Cohort(
            (panel.periods - adoption_period).astype(int),
            members,
            has_change[:, members] & has_controls[:, None] & has_overlap,
            residuals[:, members],
            features[:, members],
            projection,
            residuals / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE)),
        )


def _aggregate_cohorts(sample: Sample, panel: Panel) -> tuple[Floats, dict[int, Floats]]:
    """Return the totals of the overall ATT, and those of each event time."""
    overall = np.zeros((4, len(panel.unit_weights)))
    by_event_time: dict[int, Floats] = {}
    for cohort in _compare_cohorts(sample, panel):
        weights = panel.unit_weights[cohort.members]
        is_post = cohort.is_compared & (cohort.event_times >= 0)[:, None]
        overall += cohort.compute_totals(weights * is_post / np.maximum(is_post.sum(axis=0), 1)).sum(axis=0)
        totals = cohort.compute_totals(weights * cohort.is_compared)
        for event_time, period_totals in zip(cohort.event_times.tolist(), totals, strict=True):
            by_event_time[event_time] = by_event_time.get(event_time, 0) + period_totals
    return overall, by_event_time


def _build_estimate(panel: Panel, totals: Floats) -> Estimate | None:
    """Return an estimate whose arrays are by unit, or None if fewer than two treated clusters contribute."""
    clusters = panel.unit_clusters or (np.arange(totals.shape[1]),)
    if min(count_groups(codes[totals[_TREATED_WEIGHT] > 0]) for codes in clusters) < 2:
        return None
    treated_weights, effects, control_weights, residuals = totals / totals[_TREATED_WEIGHT].sum()
    value = float(effects.sum())
    leverage = np.max([np.bincount(codes, treated_weights)[codes] for codes in clusters], axis=0)
    influence = (effects - value * treated_weights) / np.sqrt(1 - np.minimum(leverage, _MAX_LEVERAGE)) - residuals
    outcome_weights = np.hypot(treated_weights, control_weights)
    return Estimate(
        value, influence, "difference_in_differences", clusters, outcome_weights=outcome_weights, levels=(0, 1)
    )


def _build_event_study(panel: Panel, by_event_time: dict[int, Floats]) -> dict[int, Estimate]:
    estimates = {event_time: _build_estimate(panel, by_event_time[event_time]) for event_time in sorted(by_event_time)}
    return {event_time: estimate for event_time, estimate in estimates.items() if estimate is not None}


def _test_pre_trends(panel: Panel, by_event_time: dict[int, Floats]) -> float | None:
    """Return the p-value of Hotelling's test that the leads are all 0, or None if there is no lead.

    A Wald test over-rejects where the covariance rests on few clusters. So leads are added, nearest first, only while
    they number at most half of the effective clusters behind each.
    """
    leads: list[Estimate] = []
    lead_degrees = []
    pre_totals = {event_time: totals for event_time, totals in by_event_time.items() if event_time < 0}
    for lead in reversed(_build_event_study(panel, pre_totals).values()):
        assert lead.outcome_weights is not None
        effective_count = compute_effective_count(lead.outcome_weights, lead.clusters)
        if effective_count < 2 * (len(leads) + 1):
            break
        leads.append(lead)
        lead_degrees.append(effective_count - 1)
    if not leads:
        return None
    codes = min(leads[0].clusters, key=count_groups)
    influence = np.array([np.bincount(codes, lead.influence) for lead in leads])
    values = np.array([lead.value for lead in leads])
    statistic = values @ np.linalg.pinv(influence @ influence.T, hermitian=True) @ values
    degrees = harmonic_mean(lead_degrees)
    denominator_degrees = degrees - len(leads) + 1
    return float(fdtrc(len(leads), denominator_degrees, statistic * denominator_degrees / (degrees * len(leads))))
