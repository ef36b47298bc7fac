"""Estimators for panels, instruments, mediators and censored outcomes: public data sets, and coverage in simulation."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.page import Rows, mark_if_missed
from benchmarks.tables import get_public_directory
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.difference_in_differences import compute_event_study, estimate_difference_in_differences
from propter.effects.estimators.estimate import ALPHA, Estimate, NotEstimableError, convert_scale
from propter.effects.estimators.instrumental_variable import estimate_with_instruments
from propter.effects.estimators.mediation import estimate_front_door, estimate_mediation
from propter.effects.estimators.sample import Covariate, Sample
from propter.effects.estimators.survival import estimate_hazard_ratio, estimate_risk
from propter.effects.estimators.synthetic_did import estimate_synthetic_did

# An estimate, and the true value of its estimand.
type Trial = tuple[Estimate, float]

# The Cox hazard ratio and its model-based 95% limits, with Breslow's ties: unadjusted, then adjusted for all columns.
COX_REFERENCES = {
    "colon": ("0.68 (0.54 to 0.86)", "0.68 (0.54 to 0.87)"),
    "rossi": ("0.69 (0.48 to 1.00)", "0.68 (0.47 to 1.00)"),
    "veteran": ("1.02 (0.71 to 1.45)", "1.34 (0.89 to 2.01)"),
}


def _read_public_data(name: str) -> dict[str, Covariate]:
    data = pd.read_csv(get_public_directory("effects") / name / "data.csv.gz").dropna()
    return {
        name: Covariate(name, column.to_numpy(float))
        if pd.api.types.is_numeric_dtype(column)
        else Covariate(name, pd.factorize(column)[0].astype(float), is_categorical=True)
        for name, column in data.items()
    }


def _build_sample(columns: dict[str, Covariate], design_column: str | None = None) -> Sample:
    """Adjust for every column but `design_column`, or for none if it is None."""
    covariates = [column for name, column in columns.items() if name not in {"treatment", "outcome", design_column}]
    return Sample(columns["treatment"].values, columns["outcome"].values, tuple(covariates) if design_column else ())


def _read_public_panel(name: str, unit: str) -> tuple[Sample, np.ndarray, np.ndarray]:
    columns = _read_public_data(name)
    return _build_sample(columns), columns[unit].values.astype(int), columns["year"].values.astype(int)


def _format_estimate(estimate: Estimate) -> tuple[str, float, str]:
    return f"{estimate.value:.4g}", estimate.standard_error, f"{estimate.low:.3g} to {estimate.high:.3g}"


def compare_public_sets() -> Rows:
    yield "data set", "estimator", "estimate", "standard error", "95% interval", "reference"
    panel = _read_public_panel("mpdta", "county")
    yield "mpdta", "DiD, by cohort", *_format_estimate(estimate_difference_in_differences(*panel)), "-0.031 (SE 0.0126)"
    points = [point for event_time, point in compute_event_study(*panel).items() if event_time >= 0]
    value, influence = np.mean([p.value for p in points]), np.mean([p.influence for p in points], axis=0)
    mean = Estimate(value, influence, points[0].estimator, points[0].clusters)
    yield "mpdta", "DiD, mean of the event study", *_format_estimate(mean), "-0.0772 (SE 0.0219)"
    estimate = estimate_synthetic_did(*_read_public_panel("proposition99", "state"))
    yield "proposition99", "synthetic DiD", *_format_estimate(estimate), "-15.6"
    columns = _read_public_data("card")
    estimate = estimate_with_instruments(_build_sample(columns, "nearc4"), [columns["nearc4"]])
    yield "card", "two-stage least squares", *_format_estimate(estimate), "0.1315 (SE 0.055)"
    for name, references in COX_REFERENCES.items():
        columns = _read_public_data(f"survival_{name}")
        for label, design_column, reference in zip(("Cox", "Cox, adjusted"), (None, "event"), references, strict=True):
            estimate = estimate_hazard_ratio(_build_sample(columns, design_column), columns["event"].values)
            yield name, label, *_format_estimate(estimate), reference


def _simulate_panel(
    random: np.random.Generator,
    treated_count: int,
    unit_count: int,
    *,
    missing_fraction: float = 0,
    has_covariate: bool = False,
    estimator: Callable[..., Estimate] = estimate_difference_in_differences,
) -> Trial:
    """12 periods with random-walk errors. Adoption is staggered, and a unit's effect grows by 0.2 in each period."""
    units, periods = np.repeat(np.arange(unit_count), 12), np.tile(np.arange(12), unit_count)
    adoption = np.where(np.arange(unit_count) < treated_count, random.integers(5, 10, unit_count), 99)[units]
    treatment, size = 1.0 * (periods >= adoption), random.normal(size=unit_count)[units] + 0.5 * (adoption < 99)
    effects = treatment * (1 + 0.2 * (periods - (adoption + 11) / 2))  # Its mean is 1 in every treated unit.
    noise = random.normal(0, 0.2, (unit_count, 12)).cumsum(axis=1).ravel() + random.normal(0, 0.5, len(units))
    outcome = 2 * size + (0.3 * has_covariate * size - 0.5) * periods + effects + noise
    rows = random.random(len(units)) >= missing_fraction
    sample = Sample(treatment, outcome, (Covariate("size", size),) * has_covariate).take_rows(rows)
    return estimator(sample, units[rows], periods[rows]), 1


def _simulate_instrument(random: np.random.Generator, strength: float, level_count: int = 0, size: int = 1) -> Trial:
    """1,200 rows in clusters of `size`. The instrument is numeric, or has `level_count` levels."""
    clusters = np.arange(1200) // size
    covariate, latent = random.normal(size=1200), random.normal(size=1200) + random.normal(size=1200)[clusters]
    if level_count:
        values = random.integers(level_count, size=1200)[clusters]
        signal = random.normal(size=level_count)[values]
    else:
        values = signal = 0.5 * covariate + random.normal(size=1200)[clusters]
    treatment = strength * signal + covariate + latent + random.normal(size=1200)
    outcome = treatment - covariate + 2 * latent + random.normal(size=1200) * np.abs(signal)
    sample = Sample(treatment, outcome, (Covariate("c", covariate),), clusters=(clusters,) * (size > 1))
    return estimate_with_instruments(sample, [Covariate("z", 1.0 * values, level_count > 0)]), 1


def _simulate_mediation(random: np.random.Generator, is_binary: bool, path: str) -> Trial:
    """500 rows, with a treatment-mediator interaction. Only for the front door is the treatment confounded."""
    covariate, latent = random.normal(size=(2, 500))
    treatment = 0.5 * covariate + latent + random.normal(size=500)
    treatment = 1.0 * (treatment > 0) if is_binary else treatment
    mediator = 0.8 * treatment + 0.5 * covariate + random.normal(size=500)
    outcome = 0.6 * mediator - covariate + random.normal(size=500)
    outcome += latent * (1 + 0.3 * mediator) if path == "front door" else treatment * (0.3 + 0.5 * mediator)
    arguments = Sample(treatment, outcome, (Covariate("c", covariate),)), [Covariate("m", mediator)]
    if path == "front door":
        return estimate_front_door(*arguments), 0.48
    truth = 0.3 if path == "direct" else 0.8 * (0.6 + 0.5 * is_binary)
    return estimate_mediation(*arguments, direct=path == "direct"), truth


def _simulate_ratio(random: np.random.Generator, path: str) -> Trial:
    """1,000 rows, a binary treatment and a binary outcome. A latent confounder acts, except in mediation."""
    covariate, latent, assigned = 1.0 * (random.random((3, 1000)) < 0.5)
    is_complier, is_mediation = random.random(1000) < 0.6, path in ("direct", "indirect")
    treatment = np.where(is_complier, assigned, covariate if is_mediation else latent)
    mediator = 1.0 * (random.random(1000) < 0.2 + 0.5 * treatment)
    risk = 0.1 + 0.1 * covariate + 0.3 * mediator
    risk += 0.1 * treatment * (1 + mediator) if is_mediation else 0.2 * latent
    sample = Sample(treatment, 1.0 * (random.random(1000) < risk), (Covariate("c", covariate),))
    if path == "instrument":
        estimate = estimate_with_instruments(sample, [Covariate("z", assigned)])
    elif path == "front door":
        estimate = estimate_front_door(sample, [Covariate("m", mediator)])
    else:
        estimate = estimate_mediation(sample, [Covariate("m", mediator)], direct=path == "direct")
    truth = {"direct": 0.33 / 0.21, "indirect": 0.53 / 0.33}.get(path, 0.46 / 0.31)
    return convert_scale(estimate, "risk_ratio"), truth


def _simulate_survival(random: np.random.Generator, scale: str) -> Trial:
    """600 rows, in which age drives the treatment, the event and the censoring. The horizon is 1."""
    age = random.normal(size=600)
    treatment = 1.0 * (random.random(600) < expit(0.6 * age))
    event_times = random.exponential(np.exp(0.5 * treatment - 0.7 * age))
    censoring_times = random.exponential(2 * np.exp(-0.4 * age - 0.3 * treatment))
    sample = Sample(treatment, np.minimum(event_times, censoring_times), (Covariate("age", age),))
    events = 1.0 * (event_times < censoring_times)
    if scale == "hazard_ratio":
        return estimate_hazard_ratio(sample, events), math.exp(-0.5)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    untreated, treated = (np.average(-np.expm1(-np.exp(0.7 * nodes - 0.5 * t)), weights=weights) for t in (0, 1))
    estimate = convert_scale(estimate_risk(sample, events, estimate_contrast, horizon=1), scale)
    return estimate, treated - untreated if scale == "difference" else treated / untreated


_simulate_synthetic_panel = partial(_simulate_panel, estimator=estimate_synthetic_did)
PANELS: dict[str, Callable[[np.random.Generator], Trial]] = {
    "DiD, 100 of 200 units treated": lambda random: _simulate_panel(random, 100, 200),
    "DiD, 20 of 40": lambda random: _simulate_panel(random, 20, 40),
    "DiD, 6 of 50": lambda random: _simulate_panel(random, 6, 50),
    "DiD, 34 of 40": lambda random: _simulate_panel(random, 34, 40),
    "DiD, 50 of 100, 30% of rows missing": lambda random: _simulate_panel(random, 50, 100, missing_fraction=0.3),
    "DiD, 50 of 100, trends by a covariate": lambda random: _simulate_panel(random, 50, 100, has_covariate=True),
}
DESIGNS = PANELS | {
    "synthetic DiD, 1 of 20": lambda random: _simulate_synthetic_panel(random, 1, 20),
    "synthetic DiD, 2 of 20": lambda random: _simulate_synthetic_panel(random, 2, 20),
    "one strong instrument": partial(_simulate_instrument, strength=1),
    "one weak instrument": partial(_simulate_instrument, strength=0.1),
    "one instrument, 40 clusters": partial(_simulate_instrument, strength=1, size=30),
    "instrument with 3 levels": partial(_simulate_instrument, strength=1, level_count=3),
    "instrument with 50 levels": partial(_simulate_instrument, strength=0.5, level_count=50),
    "irrelevant instrument with 50 levels": partial(_simulate_instrument, strength=0, level_count=50),
    "instrument with 20 levels, 300 clusters": partial(_simulate_instrument, strength=0.7, level_count=20, size=4),
    **{
        f"{path}, {'binary' if is_binary else 'numeric'} treatment": partial(
            _simulate_mediation, is_binary=is_binary, path=path
        )
        for path in ("front door", "indirect", "direct")
        for is_binary in (True, False)
    },
    **{
        f"{path}, risk ratio": partial(_simulate_ratio, path=path)
        for path in ("instrument", "front door", "indirect", "direct")
    },
    "censored, risk difference": partial(_simulate_survival, scale="difference"),
    "censored, risk ratio": partial(_simulate_survival, scale="risk_ratio"),
    "censored, hazard ratio": partial(_simulate_survival, scale="hazard_ratio"),
}


def measure_coverage(seeds: int = 1000) -> Rows:
    """A refusal counts as a miss."""
    yield "design", "trials", "coverage", "median error", "median width", "unbounded", "pre-trend test rejects"
    for name, simulate in DESIGNS.items():
        trial_count, records = seeds // 4 if name == "synthetic DiD, 2 of 20" else seeds, []  # 200 placebos a trial.
        for seed in range(trial_count):
            try:
                estimate, truth = simulate(np.random.default_rng(seed))
            except NotEstimableError:
                continue
            low, high = estimate.excluded_range or (0, 0)
            is_covered = estimate.low <= truth <= estimate.high and not low < truth < high
            p_value = estimate.checks.get("pre_trend_p_value", 1)
            records.append((is_covered, estimate.value - truth, estimate.high - estimate.low, p_value < ALPHA))
        is_covered, errors, widths, is_rejected = np.transpose(records)
        coverage = is_covered.sum() / trial_count
        yield (
            name,
            trial_count,
            mark_if_missed(coverage, 0.93 <= coverage <= 0.97),
            f"{np.median(errors):.3f}",
            f"{np.median(widths):.3g}",
            np.isinf(widths).mean(),
            is_rejected.mean() if name in PANELS else "",
        )


TABLES = {"public": compare_public_sets, "coverage": measure_coverage}
