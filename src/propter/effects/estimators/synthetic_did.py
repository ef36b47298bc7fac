"""Synthetic difference in differences, for one or a few treated units (Arkhangelsky et al. 2021).

Never-treated units are weighted to follow the treated units' pre-adoption path up to a constant, and pre-adoption
periods are weighted to resemble the post-adoption ones. Each adoption cohort gets its own weights.
"""

from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.diagnostics import Diagnostic
from propter.effects.estimators.estimate import Estimate, NotEstimableError
from propter.effects.estimators.features import build_linear_features
from propter.effects.estimators.panel import Panel
from propter.effects.estimators.sample import Sample
from propter.stats.fixed_effects import remove_group_means
from propter.stats.least_squares import fit_normal_equations
from propter.stats.robust_variance import count_groups
from propter.stats.simplex import fit_simplex_weights

_PLACEBO_COUNT = 200
_MAX_DONOR_COUNT = 100  # The weights cost the cube of this. The donors nearest to the treated path are kept.
_MIN_PLACEBO_DONOR_COUNT = 2


class Trajectories(NamedTuple):
    """One cohort's mean outcome, net of covariates, and its synthetic control. Their gap after adoption is the ATT."""

    periods: Ints
    treated: Floats
    synthetic: Floats
    adoption_period: int


def estimate_synthetic_did(sample: Sample, units: Ints, periods: Ints, *, horizon: int | None = None) -> Estimate:
    """Return the ATT `horizon` periods after adoption, or by default the mean of the units' post-adoption means.

    The variance is that of placebo estimates, in which control units take the place of the treated ones. It assumes
    that units are independent and equally noisy. The influence values divide it among the control units.
    """
    design = _Design(sample, units, periods, horizon)
    panel, treated, controls = design.panel, design.treated, design.controls
    value, trajectories = design.fit(treated, controls)
    if len(treated) == 1 and len(controls) <= _PLACEBO_COUNT:
        draws = controls[:, None]
    else:
        random = np.random.default_rng(0)
        draws = np.array([random.choice(controls, len(treated), replace=False) for _ in range(_PLACEBO_COUNT)])
    placebos = np.array([design.fit(draw, controls[~np.isin(controls, draw)])[0] for draw in draws])
    influence = np.bincount(draws.ravel(), np.repeat(placebos - placebos.mean(), len(treated)), len(panel.unit_weights))
    influence *= placebos.std() / (np.linalg.norm(influence) or 1)
    gaps = np.concatenate([(t.treated - t.synthetic)[t.periods < t.adoption_period] for t in trajectories])
    checks = {
        "placebo_p_value": float(1 + (np.abs(placebos) >= abs(value)).sum()) / (1 + len(placebos)),
        "pre_period_rmse": float(np.sqrt(np.mean(gaps**2))),
        "treated_unit_count": float(len(treated)),
        "control_unit_count": float(len(controls)),
    }
    diagnostics = []
    if excluded_count := int(np.isfinite(panel.adoption_periods).sum()) - len(treated):
        diagnostics.append(Diagnostic.create("treated_units_excluded", unit_count=excluded_count))
    if incomplete_count := int(np.isinf(panel.adoption_periods).sum()) - len(controls):
        diagnostics.append(Diagnostic.create("incomplete_controls_excluded", unit_count=incomplete_count))
    return Estimate(
        value,
        panel.spread_over_rows(influence),
        "synthetic_did",
        clusters=(panel.row_units,),
        retained=np.isin(panel.row_units, treated) & (sample.treatment == 1),
        levels=(0, 1),
        checks=checks,
        diagnostics=tuple(diagnostics),
    )


def compute_trajectories(sample: Sample, units: Ints, periods: Ints) -> list[Trajectories]:
    """Return the observed and synthetic outcomes of each adoption cohort."""
    design = _Design(sample, units, periods, None)
    return design.fit(design.treated, design.controls)[1]


class _Design:
    """The balanced part of a panel: the periods in which all treated units are observed, and the complete controls."""

    def __init__(self, sample: Sample, units: Ints, periods: Ints, horizon: int | None) -> None:
        self.panel = panel = Panel(sample, units, periods)
        if any(count_groups(codes) < len(codes) for codes in panel.unit_clusters):
            raise NotEstimableError(
                "the placebo variance of synthetic DiD does not allow for clusters of several units"
            )
        is_shared = panel.is_observed[:, panel.is_adopter].all(axis=1)
        self._periods, self._horizon = panel.periods[is_shared], horizon
        self._outcome = panel.average_cells(_adjust_outcome(sample, units, periods))[is_shared]
        is_estimable = [
            (self._periods < period).any() and self._select_post_periods(period).any()
            for period in panel.adoption_periods
        ]
        treated = np.flatnonzero(panel.is_adopter & is_estimable)
        if not len(treated):
            when = "after it" if horizon is None else f"at horizon={horizon}"
            raise NotEstimableError(f"the treated units share no period before adoption, or none {when}")
        controls = np.flatnonzero(np.isinf(panel.adoption_periods) & panel.is_observed[is_shared].all(axis=0))
        if len(controls) < len(treated) + _MIN_PLACEBO_DONOR_COUNT:
            raise NotEstimableError(
                f"synthetic DiD needs {len(treated) + _MIN_PLACEBO_DONOR_COUNT} never-treated units that are observed "
                f"in every period, and there are {len(controls)}"
            )
        # Sorting by value makes the placebo draws independent of the units' codes.
        self.treated = treated[np.lexsort([panel.unit_weights[treated], panel.adoption_periods[treated]])]
        self.controls = controls[np.lexsort(panel.outcome[:, controls])]

    def fit(self, treated: Ints, controls: Ints) -> tuple[float, list[Trajectories]]:
        """Return the ATT and the trajectories, if `treated` had the adoption periods and weights of `self.treated`."""
        adoption_periods, weights = self.panel.adoption_periods[self.treated], self.panel.unit_weights[self.treated]
        value, trajectories = 0.0, []
        for period in np.unique(adoption_periods):
            members, is_post = adoption_periods == period, self._select_post_periods(period)
            path = np.average(self._outcome[:, treated[members]], axis=1, weights=weights[members])
            synthetic = _fit_synthetic_path(
                path, self._outcome[:, controls], self._periods < period, is_post, int(members.sum())
            )
            value += float(weights[members].sum() / weights.sum() * (path - synthetic)[is_post].mean())
            trajectories.append(Trajectories(self._periods, path, synthetic, int(period)))
        return value, trajectories

    def _select_post_periods(self, adoption_period: float) -> Bools:
        event_times = self._periods - adoption_period
        return event_times >= 0 if self._horizon is None else event_times == self._horizon


def _adjust_outcome(sample: Sample, units: Ints, periods: Ints) -> Floats:
    """Subtract the covariates' effects, as fitted with two-way fixed effects on the untreated rows (Kranz 2022)."""
    if not sample.covariates:
        return sample.outcome
    features, untreated = build_linear_features(sample.covariates, sample.row_count)[1:], sample.treatment == 0
    weights, groupings = sample.weights[untreated], (units[untreated], (periods - periods.min())[untreated])
    within = remove_group_means(np.vstack([sample.outcome, features])[:, untreated], groupings, weights)
    varies = within[1:].std(axis=1) > 1e-5  # The features are standardised. The others are absorbed.
    within *= np.sqrt(weights)
    features = features[varies]
    return sample.outcome - fit_normal_equations(within[0], within[1:][varies], 1e-10) @ features


def _fit_synthetic_path(path: Floats, controls: Floats, is_pre: Bools, is_post: Bools, treated_count: int) -> Floats:
    """Return the weighted mean of `controls`, shifted to equal `path` in the time-weighted pre-adoption mean."""
    pre_controls = controls[is_pre]
    noise_variance = (float(np.diff(pre_controls, axis=0).var(ddof=1)) if is_pre.sum() > 1 else 0) or 1
    target, donors = path[is_pre] - path[is_pre].mean(), (pre_controls - pre_controls.mean(axis=0)).T
    nearest = np.argsort(np.sum((donors - target) ** 2, axis=1), kind="stable")[:_MAX_DONOR_COUNT]
    unit_ridge = np.sqrt(treated_count * is_post.sum()) * noise_variance * is_pre.sum()
    synthetic = controls[:, nearest] @ fit_simplex_weights(target, donors[nearest], unit_ridge)
    centred = controls - controls.mean(axis=1, keepdims=True)
    time_ridge = 1e-12 * noise_variance * controls.shape[1]  # The paper's value, which only makes the solution unique.
    time_weights = fit_simplex_weights(centred[is_post].mean(axis=0), centred[is_pre], time_ridge)
    return synthetic + time_weights @ (path - synthetic)[is_pre]
