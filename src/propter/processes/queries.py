"""Effects, drivers and what-ifs of a log, answered from the estimates behind its findings so that they all agree."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from propter.core.diagnostics import Diagnostic
from propter.core.formatting import format_number
from propter.discovery.record import Discovery
from propter.effects.effect import Effect
from propter.effects.estimand import Estimand, EstimationOptions
from propter.effects.estimation import estimate_effect
from propter.effects.estimators.estimate import ALPHA
from propter.effects.model import get_causal_model
from propter.effects.what_if import AssumptionWarning, intervene
from propter.processes.column_effects import ANY_REPEAT, ColumnEffect
from propter.processes.columns import (
    ARRIVAL,
    DURATION,
    OTHER_TIME,
    format_occurrence_column,
    format_repeat_column,
    format_rework_column,
    list_time_columns,
)
from propter.stats.quantiles import compute_critical_z

_DEFAULT_OPTIONS = EstimationOptions()
_MAX_CALIBRATION_ROWS = 5000


@dataclass(frozen=True)
class LogQueries:
    """The questions about one log.

    Attributes:
        levels: the outcomes that `effects` cover, each with the level whose probability they are about.
        attributes: the columns known on arrival.
    """

    effects: Sequence[ColumnEffect]
    levels: Mapping[str, str | None]
    steps: Sequence[str]
    attributes: Sequence[str]

    @cached_property
    def actions(self) -> dict[str, str]:
        """For each column that describes a case's path, such as "A happened", what a case does to have it."""
        actions = {format_occurrence_column(step): f"going through {step!r}" for step in self.steps}
        return actions | {format_repeat_column(step): f"repeating {step!r}" for step in self.steps}

    @cached_property
    def _time_columns(self) -> list[str]:
        return [*(column for step in self.steps for column in list_time_columns(step)), OTHER_TIME]

    @cached_property
    def _effects_by_pair(self) -> dict[tuple[str, str], ColumnEffect]:
        summands = (ColumnEffect(column, DURATION, "wait", 1, 0) for column in self._time_columns)
        return {(effect.cause, effect.outcome): effect for effect in (*summands, *self.effects)}

    def select_drivers(self, outcome: str, candidates: Iterable[str]) -> list[str]:
        """Return the significant causes, the `candidates` that the findings do not cover, and the rest."""
        if outcome not in self.levels:
            return [*candidates]
        effects = [effect for effect in self.effects if effect.outcome == outcome]
        names = [effect.cause for effect in effects if effect.is_significant]
        names += [name for name in candidates if name not in (*self.actions, *self.attributes, ARRIVAL)]
        names += [effect.cause for effect in effects]
        return [name for name in dict.fromkeys(names) if outcome != DURATION or name not in self._time_columns]

    def estimate_effect(
        self, result: Discovery, estimand: Estimand, options: EstimationOptions = _DEFAULT_OPTIONS
    ) -> Effect:
        """Return the stored effect if it is the one requested, and otherwise estimate it from the table of cases."""
        cause, outcome, table = estimand.treatment, estimand.outcome, get_causal_model(result).table
        estimand = replace(estimand, outcome_level=estimand.outcome_level or self.levels.get(outcome))
        is_covered = options == _DEFAULT_OPTIONS and self._covers_estimand(result, estimand)
        if is_covered and (stored := self._effects_by_pair.get((cause, outcome))):
            effect = self._create_effect(stored, estimand.step or 1)
        elif is_covered and cause in (*self.actions, *self.attributes):
            code = "step_not_optional" if cause in self.actions else "attribute_not_comparable"
            diagnostic = Diagnostic.create(code, [cause], action=self.actions.get(cause), outcome=outcome)
            return Effect(cause, outcome, note_diagnostics=[diagnostic])
        else:
            effect = estimate_effect(result, estimand, options)
        if effect.change.startswith(("yes instead", ANY_REPEAT)):
            effect = replace(effect, action=self.actions.get(cause, ""))
        if effect.scale != "difference" or effect.estimate is None or effect.low is None or effect.high is None:
            return effect
        if outcome in self.actions and effect.share_of == "yes":
            effect = replace(effect, target=f"the chance of {self.actions[outcome]}")
        bound = 1 if effect.share_of else np.nanmax(values := table.get_values(outcome)) - np.nanmin(values)
        estimate, low, high = np.clip(np.array([effect.estimate, effect.low, effect.high]), -bound, bound).tolist()
        return replace(effect, estimate=estimate, low=low, high=high)

    def _covers_estimand(self, result: Discovery, estimand: Estimand) -> bool:
        """Return whether `estimand` is a plain total effect on a covered outcome, which knowledge does not exclude."""
        model, names = get_causal_model(result), (estimand.treatment, estimand.outcome)
        return (
            estimand.outcome in self.levels
            and estimand == Estimand(*names, self.levels[estimand.outcome], estimand.step)
            and len(set(names).intersection(model.table.names)) == 2
            and not model.structure.forbids_effect(
                model.structure.user_constraints, *map(model.table.get_column_index, names)
            )
        )

    def _create_effect(self, stored: ColumnEffect, step: float) -> Effect:
        level, is_slope = self.levels[stored.outcome], stored.level is None
        estimate, margin = (value * (step if is_slope else 1) for value in (stored.estimate, stored.margin))
        effect = Effect(
            stored.cause,
            stored.outcome,
            estimate,
            estimate - margin,
            estimate + margin,
            standard_error=margin / compute_critical_z(ALPHA, stored.test_count),
            estimator="partially_linear",
            estimand_name="average slope",
            change=f"{format_number(step)} more",
            target="" if level is None else f"the chance that {stored.outcome!r} is {level}",
            route="adjustment",
            adjustment=list(stored.adjustment),
            share_of=level,
        )
        if not is_slope:
            condition = "do" if stored.cause in self.actions else "have that value"
            effect = replace(
                effect,
                estimator="aipw" if stored.adjustment else "difference_in_means",
                estimand_name="average treatment effect on the treated (ATT)",
                change=f"{stored.level} instead of {stored.reference or 'any other value'}",
                population=f"the {format_number(100 * stored.fraction)}% of cases that {condition}",
            )
        if stored.kind == "return" or (not stored.margin and stored.cause in self._time_columns):
            code = "effect_of_return" if stored.kind == "return" else "effect_of_summand"
            return replace(effect, estimator=None, note_diagnostics=[Diagnostic.create(code)])
        if stored.outcome == DURATION and any(other.kind == "return" for other in self.effects):
            return replace(effect, note_diagnostics=[Diagnostic.create("effect_before_return")])
        return effect

    def calibrate_what_if(
        self, result: Discovery, do: Mapping[str, Any], simulate_rows: Callable[[Mapping[str, Any]], pd.DataFrame]
    ) -> pd.DataFrame:
        """Return `simulate_rows(do)`, with times that add up and that change the mean duration by the stored effects.

        The graph's mechanisms say which rows and times change. The times that can follow the intervention are then
        scaled by one factor, which is fitted on the whole table.
        """
        rows = simulate_rows(do)
        if not do or DURATION in do or DURATION not in rows:
            return rows
        forbidden, row_count = set(result.implied.forbidden), min(result.source.row_count, _MAX_CALIBRATION_ROWS)
        parts = [name for name in self._time_columns if name in rows]
        later = [name for name in parts if name not in do and any((cause, name) not in forbidden for cause in do)]

        def scale_later_times(new: pd.DataFrame, old: pd.DataFrame, factor: float) -> pd.DataFrame:
            new = self._zero_skipped_steps(new, do)
            is_changed = (new[[*do]].astype(object) != old[[*do]].astype(object)) & new[[*do]].notna()
            new[later] = new[later].mul(np.where(is_changed.any(axis=1), factor, 1), axis=0)
            new[DURATION] = old[DURATION] + (new[parts] - old[parts]).sum(axis=1)
            return new

        with warnings.catch_warnings(action="ignore", category=AssumptionWarning):
            factual, simulated = (intervene(result, setting, row_count, 0) for setting in ({}, do))
            expected = self._predict_mean_duration(factual, simulated, do)
            low, high = (scale_later_times(simulated, factual, factor)[DURATION].mean() for factor in (0, 1))
            factor = 1 if expected is None or high <= low else max((expected - low) / (high - low), 0)
            return scale_later_times(rows, simulate_rows({}), factor)

    def _zero_skipped_steps(self, rows: pd.DataFrame, do: Mapping[str, Any]) -> pd.DataFrame:
        rows = rows.copy()
        for step in self.steps:
            repeats = format_repeat_column(step)
            for column, value, dependents in (
                (format_occurrence_column(step), "no", [repeats, *list_time_columns(step)]),
                (repeats, 0, [format_rework_column(step)]),
            ):
                if column in rows:
                    rows.loc[
                        rows[column] == value, [name for name in dependents if name in rows and name not in do]
                    ] = 0
        return rows

    def _predict_mean_duration(self, factual: pd.DataFrame, rows: pd.DataFrame, causes: Iterable[str]) -> float | None:
        """Return the mean duration of `rows` by the stored effects, or None unless those cover all of `causes`."""
        hours = float(factual[DURATION].mean())
        for cause in causes:
            effect = self._effects_by_pair.get((cause, DURATION))
            if effect is None or (effect.level is not None and effect.reference is None):
                return None
            old, new = effect.encode(factual[cause]), effect.encode(rows[cause])
            if not old.any():  # A saved result may hide the level's name.
                return None
            # The effect of any repeat is that of the mean count among the cases that have one.
            unit = old.sum() / np.count_nonzero(old) if effect.level == ANY_REPEAT else 1
            hours += effect.estimate * (new - old).mean() / unit
        return hours
