"""Effects in time series: of a treatment that is held higher, of an interruption, and of an impulse at one lag."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.core.errors import InputError
from propter.core.formatting import format_number
from propter.data.time_index import format_duration, format_time
from propter.discovery.record import Discovery
from propter.effects.description import describe_target
from propter.effects.effect import Effect, Possibility
from propter.effects.estimand import Estimand, EstimationOptions
from propter.effects.estimators.estimate import ALPHA, Estimate, NotEstimableError
from propter.effects.estimators.partially_linear import estimate_slope
from propter.effects.estimators.sample import Sample
from propter.effects.estimators.series_sample import ERROR, Term
from propter.effects.model import get_causal_model
from propter.effects.series.identification import SeriesQuery, list_orientations
from propter.effects.series.model import SeriesModel, get_series_model
from propter.effects.series.system import Contrast, DynamicSystem, MeanEstimator
from propter.effects.study import Study, build_covariate
from propter.effects.values import encode_outcome, format_value, has_levels
from propter.graph.nodes import Node
from propter.preprocessing.series.schedules import find_changes
from propter.stats.quantiles import compute_critical_z, compute_mixture_interval

_MAX_STEPS = 400
_MAX_CURVE_POINTS = 40
_SETTLED_FRACTION = 0.02  # Of the peak response.
_MAX_DEFAULT_HORIZON = 12
_CURVE_QUANTILES = np.linspace(0.05, 0.95, 19)
_AUTOCORRELATION_Z = 3


def estimate_series_effect(result: Discovery, estimand: Estimand, options: EstimationOptions) -> Effect | None:
    """Return the effect over time, or None if it is one for the estimators of independent rows or of panels."""
    if (model := get_series_model(result)) is None or (query := _parse_query(result, model, estimand, options)) is None:
        return None
    (a, b), structure = query[:2], model.structure
    is_panel = model.series_count > 1 and not query.lag and structure.nodes >= {a, b}
    if is_panel and Study(result, estimand).panel is not None:
        return None
    if max(query.lag, estimand.horizon or 0) > (length := int(model.time_index.elapsed_steps.max())):
        raise InputError(f"The lag or horizon= must be at most {length:,} steps, the length of the series.")
    if (estimand.horizon or 0) % 1:
        raise InputError(f"horizon= must be a whole number of steps; it is {estimand.horizon:g}.")

    # The effect of one node, and that within one step, can also be identified as in independent rows.
    unsupported = _find_unsupported_option(estimand, options)
    is_unconfounded = structure.output.is_class_of_dags and not structure.layers.confounded.any()
    if query.lag:
        is_plain = query == SeriesQuery(a, b, query.lag) and not model.sample.is_categorical[a]
        is_served = is_plain and bool(model.lags) and is_unconfounded
    elif model.lags and estimand.horizon != 0:
        is_served = True
        if unsupported:
            raise InputError(
                f"{unsupported}= does not apply to an effect over time. Name one lag, as in "
                f"{Node(model.names[a], model.lags[0]).name!r}, or give horizon=0 for the effect in the same step."
            )
    else:
        is_served = is_unconfounded and (
            estimand.horizon is not None or model.is_step(a) or _is_autocorrelated(model, b)
        )
    if unsupported or not is_served:
        return None
    builder = _EffectBuilder(model, query, estimand)
    try:
        return builder.estimate_effect(result.probabilities)
    except NotEstimableError as error:
        return builder.add_note("effect_not_estimable", reason=str(error))


def _parse_query(
    result: Discovery, model: SeriesModel, estimand: Estimand, options: EstimationOptions
) -> SeriesQuery | None:
    """Return None unless both columns are in the graph, and the outcome is a series."""
    treatment = Node(estimand.treatment) if estimand.treatment in model.names else Node.parse(estimand.treatment)
    columns = {model.names[model.get_term(node).column] for node in model.structure.nodes}
    outcomes = columns.union(derived.column for derived in model.structure.derived_columns) - {estimand.treatment}
    if treatment.variable not in columns or estimand.outcome not in outcomes:
        return None
    a, b = model.names.index(treatment.variable), model.names.index(estimand.outcome)
    if model.table.find_censored_time(estimand.outcome) or model.is_group_level(b):
        return None
    if treatment.lag and estimand.horizon:
        raise InputError(f"{estimand.treatment!r} already names a lag, so it takes no horizon=.")
    if options.adjustment_set is None:
        return SeriesQuery(a, b, treatment.lag, estimand.is_direct)
    nodes = map(get_causal_model(result).table.get_column_index, options.adjustment_set)
    covariates = frozenset(map(model.get_term, nodes))
    if estimand.is_direct or covariates & {Term(a, treatment.lag), Term(b, 0)}:
        raise InputError("adjust= cannot hold the treatment or the outcome, or be combined with direct=True.")
    return SeriesQuery(a, b, treatment.lag, covariates=covariates)


def _find_unsupported_option(estimand: Estimand, options: EstimationOptions) -> str | None:
    is_given = {
        "among": estimand.population is not None,
        "scale": estimand.scale != "difference",
        "mediator": bool(estimand.mediators),
        "instrument": bool(options.instruments),
        "learner": options.learner is not None,
    }
    return next(filter(is_given.get, is_given), None)


def _is_autocorrelated(model: SeriesModel, column: int) -> bool:
    values = model.sample.get_observed_values(column)
    products = (values[1:] - values.mean()) * (values[:-1] - values.mean())
    return bool(products.sum() > _AUTOCORRELATION_Z * np.linalg.norm(products))


class _EffectBuilder:
    def __init__(self, model: SeriesModel, query: SeriesQuery, estimand: Estimand) -> None:
        self._model, self._query, self._estimand = model, query, estimand
        self._variable, values = model.table.variables[query.treatment], model.sample.values[query.treatment]
        self._outcome, label = encode_outcome(model.table, query.outcome, estimand.outcome_level)
        changes = find_changes(values) if not query.lag and model.is_step(query.treatment) else np.empty(0)
        self._start = int(changes[0]) if len(changes) == 1 else None
        self._levels = self._select_levels(model.sample.get_observed_values(query.treatment))
        self._effect = Effect(
            estimand.treatment,
            estimand.outcome,
            change=self._format_change(*self._levels[1:2]),
            target=describe_target(model.table, estimand.outcome, label, None),
            horizon=estimand.horizon,
            direct=estimand.is_direct,
            route="response",
            share_of=label,
        )

    def add_note(self, code: str, **values: str) -> Effect:
        """Return the effect with no estimate, and with a diagnostic."""
        note = Diagnostic.create(code, [self._estimand.treatment], outcome=self._estimand.outcome, **values)
        return replace(self._effect, note_diagnostics=[note])

    def estimate_effect(self, probabilities: pd.DataFrame | None) -> Effect:
        model, (a, b) = self._model, self._query[:2]
        orientations = list_orientations(model, self._query, probabilities)
        for code, graphs in (
            ("effect_excluded_by_knowledge", [model.allowed_edges]),
            ("effect_absent_from_user_graph", [each.dag for each in orientations] * model.structure.is_user_graph),
        ):
            if graphs and not any(b in model.summarise_graph(graph).find_descendants([a]) for graph in graphs):
                return replace(self.add_note(code), estimate=0.0, low=0.0, high=0.0, route="knowledge")
        if model.is_group_level(a):
            return self._estimate_between_groups(orientations[0].dag)
        main = self._estimate_orientation(orientations[0].dag, self._estimand.horizon)
        effects = [main, *(self._estimate_orientation(each.dag, main.horizon) for each in orientations[1:])]
        intervals = np.array([(each.low, each.estimate, each.high) for each in effects], float)
        if np.ptp(intervals[:, 1]) <= (main.standard_error or 0):
            return main
        possible = [
            Possibility(each.estimate, each.adjustment, each.low, each.high, *orientation[1:], probabilities is None)
            for each, orientation in zip(effects, orientations, strict=True)
        ]
        low, high = compute_mixture_interval(intervals, np.array([each.probability for each in possible]), ALPHA)
        return replace(main, low=min(low, intervals[0, 1]), high=max(high, intervals[0, 1]), possible=possible)

    def _select_levels(self, values: Floats) -> list[float]:
        """Return any levels, the reference first: that before an interruption, the lower of two, or the mode."""
        if self._start is not None:
            return values[[0, -1]].tolist()
        levels, counts = np.unique(values if has_levels(self._variable) else [], return_counts=True)
        return levels[np.argsort(-counts * (len(levels) > 2), kind="stable")].tolist()

    def _format_change(self, level: float | None = None) -> str:
        if level is None:
            return f"{format_number(self._estimand.step or 1)} more"
        return " instead of ".join(format_value(self._variable, value) for value in (level, self._levels[0]))

    def _format_steps(self, step_count: int) -> str:
        model = self._model
        is_calendar = model.table.roles.is_datetime and not model.time_index.skips_closures
        return format_duration(step_count, model.step_size, is_calendar)

    def _estimate_orientation(self, dag: Bools, requested_horizon: float | None) -> Effect:
        model, (a, _, lag, *_), levels, start = self._model, self._query, self._levels, self._start
        system = DynamicSystem(model, self._query, dag, self._outcome, start)
        horizon = lag or (None if requested_horizon is None else int(requested_horizon))
        step_count = max(_MAX_STEPS, (horizon or 0) + 1)
        if start is not None and (horizon or 0) >= (
            step_count := int(np.ptp(model.time_index.time_indices[start:])) + 1
        ):
            raise NotEstimableError(f"the series ends {self._format_steps(step_count - 1)} after the change")
        contrasts: list[Contrast] = [(levels[0], level) for level in levels[1:]] or [self._estimand.step]
        responses = [system.compute_response(contrast, step_count) for contrast in contrasts]
        index = int(np.argmax([abs(values[-1 if horizon is None else horizon]) for values, _ in responses]))
        values, estimate_mean = responses[index]

        is_moving = np.abs(values - values[-1]) > _SETTLED_FRACTION * np.abs(values).max()
        last_step, length = (
            int(np.flatnonzero(is_moving).max(initial=-1)) + 1,
            int(model.time_index.elapsed_steps.max()),
        )
        may_grow = any(equation.may_have_unit_root(compute_critical_z(ALPHA)) for equation in system.equations)
        is_unsettled = start is None and horizon is None and (may_grow or last_step > min(length, _MAX_STEPS // 2))
        if is_unsettled:
            horizon = min(max(length // 4, 1), _MAX_DEFAULT_HORIZON)
        if horizon is not None:
            steps, last_step = slice(horizon, horizon + 1), max(horizon, 1)
        else:
            steps, last_step = (slice(-1, None), last_step) if start is None else (slice(None), step_count - 1)
        estimate = replace(estimate_mean(steps), test_count=len(responses))
        if not np.isfinite([estimate.value, estimate.low, estimate.high]).all():
            raise NotEstimableError("too few independent steps are left to bound the estimate")

        terms = {term for equation in system.equations for term in equation.terms}
        is_nonlinear = not lag and any(term.column == a and term.is_spline for term in terms)
        is_timed = horizon is None and start is None and estimate.low * estimate.high > 0
        is_noted = {
            "response_unsettled": is_unsettled,
            "impulse_response_at_lag": lag,
            "response_delayed" if last_step else "response_immediate": is_timed,
            "response_nonlinear": is_nonlinear,
            "assumption_no_coincident_change": start is not None,
        }
        create_note = partial(Diagnostic.create, outcome=self._estimand.outcome, delay=self._format_steps(last_step))
        own_columns = {a, len(model.names), *(equation.response for equation in system.equations)}
        curve = partial(_tabulate_response, estimate_mean, min(max(last_step, 2), step_count - 1))
        return replace(
            self._describe_estimand(horizon, step_count),
            estimate=estimate.value,
            low=estimate.low,
            high=estimate.high,
            standard_error=estimate.standard_error,
            estimator="distributed_lags" if start is None else "interrupted_time_series",
            change=self._format_change(*levels[index + 1 : index + 2]),
            adjustment=sorted({Node(model.names[j], lag).name for j, lag, _ in terms if j not in own_columns}),
            diagnostics={
                "carry_over": system.equations[-1].sum_coefficients(self._query.outcome),
                "error_persistence": system.equations[-1].sum_coefficients(ERROR),
            },
            dose_response=self._tabulate_doses(system, step_count, steps) if is_nonlinear or len(levels) > 2 else None,
            counterfactual=None if start is None else self._tabulate_counterfactual(start, values, curve()),
            note_diagnostics=[create_note(code, [model.names[a]]) for code in filter(is_noted.get, is_noted)],
            _curve=curve,
        )

    def _describe_estimand(self, horizon: int | None, step_count: int) -> Effect:
        effect, name = self._effect, "long-run effect of a sustained change"
        if self._query.lag:
            name = "lagged effect"
        elif horizon is not None:
            name, delay = "effect of a sustained change", f"after {self._format_steps(horizon)}"
            effect = replace(
                effect, horizon=horizon, target=f"{effect.target} {delay if horizon else 'in the same step'}"
            )
        elif self._start is not None:
            name, start = "average effect since the change", format_time(self._model.table.roles, self._start)
            effect = replace(effect, population=f"the {self._format_steps(step_count)} from {start}")
        return replace(effect, estimand_name="direct " * effect.direct + name)

    def _tabulate_doses(self, system: DynamicSystem, step_count: int, steps: slice) -> pd.DataFrame:
        """Return the effect of holding the treatment at each level or quantile, against the reference or the median."""
        values = system.sample.get_observed_values(self._query.treatment)
        levels = self._levels or np.unique(np.quantile(values, _CURVE_QUANTILES)).tolist()
        reference = levels[0 if self._levels else len(levels) // 2]
        labels = [format_value(self._variable, level) for level in self._levels] or levels
        estimates = (system.compute_response((reference, level), step_count)[1](steps) for level in levels)
        return _tabulate_estimates("value", dict(zip(labels, estimates, strict=True)))

    def _tabulate_counterfactual(self, start: int, effects: Floats, curve: pd.DataFrame) -> pd.DataFrame:
        """Return the outcome as observed, and as it would have been without the interruption at the step `start`."""
        table, times = self._model.table, self._model.time_index.time_indices
        elapsed = times - times[start]
        frame = pd.DataFrame({"time": times if table.roles.time is None else table.roles.time}, table.index)
        if table.roles.is_datetime:
            frame["time"] = pd.to_datetime(frame.time, unit="s")
        observed = np.where(elapsed >= 0, self._outcome, np.nan)
        low, high = (observed - np.interp(elapsed, curve.step, curve[limit]) for limit in ("high", "low"))
        return frame.assign(
            observed=self._outcome, counterfactual=observed - effects[elapsed.clip(0)], low=low, high=high
        )

    def _estimate_between_groups(self, dag: Bools) -> Effect:
        """Estimate the long-run effect of a cause that is constant within groups, unadjusted for the outcome's past."""
        model, table, a = self._model, self._model.table, self._query.treatment
        columns = model.structure.nodes.intersection(range(len(model.names))) - model.summarise_graph(
            dag
        ).find_descendants([a])
        names = sorted(model.names[column] for column in filter(model.is_group_level, columns))
        if self._query.covariates is not None:
            names = sorted({model.names[term.column] for term in self._query.covariates})
        treatment = table.values[a] / (self._estimand.step or 1)
        if self._levels:
            treatment = np.select([table.values[a] == level for level in self._levels[:2]], [0.0, 1.0], np.nan)
        covariates = tuple(
            build_covariate(table, model.names.index(name), np.arange(table.row_count)) for name in names
        )
        clusters = tuple(cluster.codes for cluster in table.roles.clusters)
        sample = Sample(
            treatment, self._outcome, covariates, table.roles.sample_weight, model.sample.fixed_effects, clusters
        )
        slope = estimate_slope(sample.take_rows(~np.isnan(treatment + self._outcome)))
        return replace(
            self.add_note("effect_between_groups"),
            estimate=slope.value,
            low=slope.low,
            high=slope.high,
            standard_error=slope.standard_error,
            estimator=slope.estimator,
            estimand_name="long-run effect",
            route="adjustment",
            horizon=None,
            adjustment=names,
        )


def _tabulate_response(estimate_mean: MeanEstimator, last_step: int) -> pd.DataFrame:
    """Return the effect at each step; in a long response, at geometrically spaced ones."""
    steps = np.arange(last_step + 1)
    if last_step >= _MAX_CURVE_POINTS:
        steps = np.unique(np.geomspace(1, last_step + 1, _MAX_CURVE_POINTS).round().astype(int) - 1)
    return _tabulate_estimates("step", {step: estimate_mean(slice(step, step + 1)) for step in steps.tolist()})


def _tabulate_estimates[Key](name: str, estimates: Mapping[Key, Estimate]) -> pd.DataFrame:
    rows = [(key, estimate.value, estimate.low, estimate.high) for key, estimate in estimates.items()]
    return pd.DataFrame(rows, columns=[name, "effect", "low", "high"])
