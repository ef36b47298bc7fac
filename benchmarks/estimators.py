"""The cross-sectional and fixed-effects estimators, beside DoubleML, statsmodels and pyfixest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from threadpoolctl import threadpool_limits
lazy import doubleml
lazy import pyfixest
lazy from sklearn.linear_model import LinearRegression, LogisticRegression
lazy from sklearn.pipeline import make_pipeline
lazy from sklearn.preprocessing import SplineTransformer
lazy from statsmodels.formula.api import wls

from benchmarks.measure import measure_best_of_repeats
from benchmarks.page import Rows, mark_if_missed
from propter.effects.estimators.aipw import estimate_contrast
from propter.effects.estimators.estimate import Estimate, convert_scale
from propter.effects.estimators.partially_linear import estimate_slope, estimate_step
from propter.effects.estimators.sample import Covariate, Sample

type Reference = tuple[float, float]  # An estimate and its standard error.

_ROWS_PER_UNIT = 10


def simulate_table(
    seed: int,
    row_count: int,
    *,
    level_count: int | None = 2,
    covariate_count: int = 4,
    heterogeneity: float = 0.0,
    curvature: float = 0.0,
    group_scale: float = 0.0,
    is_risk: bool = False,
    assigns_units: bool = False,
) -> pd.DataFrame:
    """Return a treatment `t`, an outcome `y`, covariates `x0`, ..., weights `w`, and the groupings `unit` and `period`.

    Args:
        level_count: of the treatment, or None for a continuous one.
        heterogeneity: the effect of one unit of `t` is `1 + heterogeneity * x0`.
        curvature: the size of a nonlinear confounding term.
        group_scale: the standard deviation of the confounding effects of `unit` and `period`.
        is_risk: `y` is 0 or 1, with that effect on its log odds.
        assigns_units: `t` is randomised by `unit`.

    The columns `y0` and `y1` are the mean outcomes at `t` = 0 and 1, or half a unit around a continuous `t`.
    """
    rng = np.random.default_rng(seed)
    x, (unit, period) = rng.normal(size=(covariate_count, row_count)), np.divmod(np.arange(row_count), _ROWS_PER_UNIT)
    shared = curvature * (x[1] ** 2 - 1 + np.sin(2 * x[2]) + x[0] * x[3])
    shared += group_scale * (rng.normal(size=unit[-1] + 1)[unit] + rng.normal(size=_ROWS_PER_UNIT)[period])
    latent = 0.6 * x[0] - 0.4 * x[1] + 0.4 * shared + rng.logistic(size=row_count)
    latent = rng.normal(size=unit[-1] + 1)[unit] if assigns_units else latent
    t = latent if level_count is None else 1.0 * np.digitize(latent, {2: [0], 3: [-0.7, 0.7]}[level_count])
    low, high = (t - 0.5, t + 0.5) if level_count is None else (0, 1)
    link = (lambda log_odds: expit(log_odds - 1)) if is_risk else np.asarray
    mean, y0, y1 = (link(dose * (1 + heterogeneity * x[0]) + x[0] + 0.5 * x[2] + shared) for dose in (t, low, high))
    y = 1.0 * (rng.random(row_count) < mean) if is_risk else rng.normal(mean, np.exp(0.2 * x[0]))
    columns = {"t": t, "y": y, "y0": y0, "y1": y1, "w": np.exp(0.5 * x[0].clip(-2, 2)), "unit": unit, "period": period}
    return pd.DataFrame(columns | {f"x{index}": values for index, values in enumerate(x)})


def build_sample(table: pd.DataFrame, weight: str = "", group: str = "", cluster: str = "") -> Sample:
    """Return the sample of a simulated table. `group` and `cluster` are column names, separated by spaces."""
    return Sample(
        table.t.to_numpy(),
        table.y.to_numpy(),
        tuple(Covariate(name, table[name].to_numpy()) for name in _list_covariates(table)),
        table[weight].to_numpy() if weight else None,
        *(tuple(table[name].to_numpy() for name in names.split()) for names in (group, cluster)),
    )


def _list_covariates(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name.startswith("x")]


def fit_doubleml(table: pd.DataFrame, score: str, add_splines: bool = False) -> Reference:
    """Fit the interactive model if `score` is "ATE" or "ATTE", and otherwise the partially linear one."""
    data = doubleml.DoubleMLData(table[["y", "t", *_list_covariates(table)]], "y", "t")
    regressor, classifier = (
        make_pipeline(SplineTransformer(extrapolation="linear"), model) if add_splines else model
        for model in (LinearRegression(), LogisticRegression())
    )
    options: dict[str, Any] = {"score": score, "draw_sample_splitting": False}
    if score.startswith("AT"):
        model = doubleml.DoubleMLIRM(data, regressor, classifier, normalize_ipw=True, **options)
    else:
        model = doubleml.DoubleMLPLR(data, regressor, regressor, **options)
    folds = np.arange(len(table)) % 5
    model.set_sample_splitting([(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(5)]).fit()
    return model.coef[0], model.se[0]


def fit_statsmodels(table: pd.DataFrame) -> Reference:
    fit = wls(" + ".join(["y ~ t", *_list_covariates(table)]), table, weights=table.w).fit(cov_type="HC3")
    return fit.params["t"], fit.bse["t"]


def fit_pyfixest(table: pd.DataFrame, group: str, cluster: str, weight: str | None = None) -> Reference:
    """Return the coefficient of `t`, or that of its level 1 if it has three."""
    treatment = "C(t)" if table.t.head(100).nunique() == 3 else "t"
    formula = " + ".join([f"y ~ {treatment}", *_list_covariates(table)]) + (group and f" | {group}")
    fit = pyfixest.feols(formula, table, vcov={"CRV1": cluster}, weights=weight)
    name = fit.coef().index.drop("Intercept", errors="ignore")[0]
    return fit.coef()[name], fit.se()[name]


class Design(NamedTuple):
    """The options of `simulate_table` and of `build_sample`, the estimator, the true value and the oracle."""

    simulation: dict[str, Any]
    roles: dict[str, str] = {}  # noqa: RUF012
    estimator: Callable[[Sample], Estimate] = estimate_contrast
    estimand: Callable[[pd.DataFrame], float] = lambda table: (table.y1 - table.y0).mean()
    oracle: Callable[[pd.DataFrame], Reference] | None = None

    def simulate_estimate(self, seed: int, row_count: int) -> tuple[pd.DataFrame, Estimate]:
        table = simulate_table(seed, row_count, **self.simulation)
        return table, self.estimator(build_sample(table, **self.roles))


DESIGNS = {
    "ATE": Design({"heterogeneity": 0.5}, oracle=partial(fit_doubleml, score="ATE")),
    "ATT": Design(
        {"heterogeneity": 0.5},
        estimator=partial(estimate_contrast, population="treated"),
        estimand=lambda table: (table.y1 - table.y0)[table.t == 1].mean(),
        oracle=partial(fit_doubleml, score="ATTE"),
    ),
    "ATE, nonlinear confounding": Design({"curvature": 0.7}),
    "ATE, sample weights": Design(
        {"heterogeneity": 0.5}, {"weight": "w"}, estimand=lambda table: np.average(table.y1 - table.y0, weights=table.w)
    ),
    "ATE, three levels": Design({"level_count": 3}, estimator=partial(estimate_contrast, levels=(0, 1))),
    "ATE, cluster-randomised": Design({"assigns_units": True, "group_scale": 1}, {"group": "unit period"}),
    "risk ratio": Design(
        {"is_risk": True},
        estimator=lambda sample: convert_scale(estimate_contrast(sample), "risk_ratio"),
        estimand=lambda table: table.y1.mean() / table.y0.mean(),
    ),
    "slope": Design({"level_count": None}, {}, estimate_slope, oracle=partial(fit_doubleml, score="partialling out")),
    "slope, given learner": Design(
        {"level_count": None},
        estimator=lambda sample: estimate_slope(sample, learner=LinearRegression()),
        oracle=partial(fit_doubleml, score="partialling out"),
    ),
    "slope, sample weights": Design({"level_count": None}, {"weight": "w"}, estimate_slope, oracle=fit_statsmodels),
    "slope, nonlinear confounding": Design({"level_count": None, "curvature": 0.7}, estimator=estimate_slope),
    "risk difference over a step": Design({"level_count": None, "is_risk": True}, {}, partial(estimate_step, step=1)),
    "two-way fixed effects, weights": Design(
        {"level_count": None, "group_scale": 1},
        {"group": "unit period", "weight": "w"},
        estimate_slope,
        oracle=partial(fit_pyfixest, group="unit + period", cluster="unit", weight="w"),
    ),
    "fixed effects, three levels": Design(
        {"level_count": 3, "group_scale": 1},
        {"group": "unit period"},
        partial(estimate_contrast, levels=(0, 1)),
        oracle=partial(fit_pyfixest, group="unit + period", cluster="unit"),
    ),
}


def compare_with_oracles(seeds: int = 5) -> Rows:
    yield "design", "oracle", "largest difference, in standard errors", "largest difference of standard errors"
    for name, design in DESIGNS.items():
        if design.oracle:
            differences = []
            for table, estimate in (design.simulate_estimate(seed, 4000) for seed in range(seeds)):
                value, error = design.oracle(table)
                differences.append((abs(estimate.value - value) / error, abs(estimate.standard_error / error - 1)))
            distance, ratio = np.max(differences, axis=0)
            oracle = getattr(design.oracle, "func", design.oracle).__name__.removeprefix("fit_")
            yield name, oracle, mark_if_missed(distance, distance <= 0.25), mark_if_missed(ratio, ratio <= 0.15)


def measure_coverage(seeds: int = 600) -> Rows:
    yield "design", "coverage"
    for name, design in DESIGNS.items():
        truth = design.estimand(simulate_table(0, 10**6, **design.simulation))
        estimates = (design.simulate_estimate(seed, (400, 1500)[seed % 2])[1] for seed in range(1, seeds + 1))
        coverage = np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])
        yield name, mark_if_missed(coverage, 0.93 <= coverage <= 0.97)


def measure_speed() -> Rows:
    yield "job", "seconds", "peer", "peer's seconds", "ratio"

    def compare_jobs(job: str, ours: Callable[[], Any], peer: str, theirs: Callable[[], Any], target: float) -> tuple:
        ours(), theirs()  # Imports and compilation are not timed.
        with threadpool_limits(1):
            own, other = (measure_best_of_repeats(function).seconds for function in (ours, theirs))
        return job, own, peer, other, mark_if_missed(other / own, other >= target * own)

    for row_count in (1000, 10_000, 100_000):
        table = simulate_table(0, row_count, covariate_count=10, curvature=0.5)
        for add_splines, peer, target in ((True, "DoubleML, splines", 10), (False, "DoubleML, linear terms only", 0)):
            ours, theirs = (
                partial(estimate_contrast, build_sample(table)),
                partial(fit_doubleml, table, "ATE", add_splines),
            )
            yield compare_jobs(f"AIPW, {row_count:,} rows, 10 covariates", ours, peer, theirs, target)
    panel = simulate_table(0, 1_250_000, level_count=None, group_scale=1).sample(10**6, random_state=0).sort_index()
    for job, table in (("4 covariates", panel), ("no covariates", panel.drop(columns=_list_covariates(panel)))):
        yield compare_jobs(
            f"unbalanced two-way panel, 1,000,000 rows, {job}",
            lambda table=table: estimate_slope(build_sample(table, group="unit period")).interval,
            "pyfixest",
            partial(fit_pyfixest, table, "unit + period", "unit"),
            1,
        )


TABLES = {"agreement": compare_with_oracles, "coverage": measure_coverage, "speed": measure_speed}
