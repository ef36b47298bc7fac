"""The conditional average treatment effect (CATE) of each row, with a confidence interval."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.core.run import limit_blas_threads
from propter.discovery.record import Discovery
from propter.effects.estimand import Estimand
from propter.effects.estimators.estimate import ALPHA
from propter.effects.estimators.learner import OutcomeLearner, predict_arms, predict_in_batches
from propter.effects.estimators.nuisance import prepend_arm
from propter.effects.estimators.overlap import find_arms
from propter.effects.estimators.regressions import GlmRegression, fit_glm_regression
from propter.effects.estimators.survival import replace_outcome_with_risk
from propter.effects.estimators.validation import prepare_sample
from propter.effects.heterogeneity import MAX_MODELLED_ROWS, EffectScores, compute_effect_scores, describe_heterogeneity
from propter.stats.quantiles import compute_critical_z


class _EffectModel(NamedTuple):
    """The stack's prediction from the encoded modifiers, and the `glms` whose signed sum is another such prediction.

    In the GLMs the effect depends on every modifier, even where the stack shares one model between the arms. So their
    variance allows for the heterogeneity that the rows are too few to detect.
    """

    predict: Callable[[Floats], Floats]
    glms: list[GlmRegression]

    def compute_errors(self, columns: Floats, predictions: Floats, design_effect: float) -> Floats:
        """Combine the GLMs' sampling variance with their disagreement with the stack (Buckland et al. 1997)."""
        has_arms = len(self.glms) == 2
        inputs = np.insert(columns, 0, 0, axis=0) if has_arms else columns
        means = [predict_in_batches(glm, inputs) for glm in self.glms]
        batches = np.array_split(inputs, 1 + len(predictions) // MAX_MODELLED_ROWS, axis=1)
        variances = np.concatenate([sum(glm.predict_variance(batch) for glm in self.glms) for batch in batches])
        return np.sqrt(design_effect * variances + (means[-1] - has_arms * means[0] - predictions) ** 2)


def predict_effects(result: Discovery, estimand: Estimand, rows: Any = None, learner: Any = None) -> pd.DataFrame:
    """Return the frame of `Result.predict_effects`."""
    with limit_blas_threads(1):
        scores = compute_effect_scores(result, estimand, learner)
        table, overall = scores.read_rows(rows, scores.modifiers), scores.analysis.estimate
        estimates = np.full(table.row_count, overall.value)
        lows, highs = np.full(table.row_count, overall.low), np.full(table.row_count, overall.high)
        if scores.encoder.covariates:
            model = _fit_effect_model(
                scores, OutcomeLearner(learner, max_row_count=MAX_MODELLED_ROWS, is_thorough=True)
            )
            columns = scores.encoder.encode_inputs(table.values[scores.modifiers])
            predictions = model.predict(columns)
            fitted = predictions[scores.analysis.rows] if rows is None else model.predict(scores.encoder.columns)
            # The doubly robust estimate corrects the model's mean, so that the effects average to that of `effect`.
            estimates += predictions - scores.fractions @ fitted
            errors = model.compute_errors(columns, predictions, scores.design_effect)
            margins = np.maximum(compute_critical_z(ALPHA) * errors, (overall.high - overall.low) / 2)
            lows, highs = estimates - margins, estimates + margins
        p_value = scores.compute_p_value()
    frame = pd.DataFrame({"estimate": estimates, "low": lows, "high": highs}, index=table.index)
    frame = frame.clip(-1, 1) if scores.overall.share_of and overall.levels else frame
    diagnostics = [describe_heterogeneity(p_value), *scores.diagnostics]
    frame.attrs = {
        "change": scores.overall.change,
        "target": scores.overall.target,
        "modifiers": scores.study.get_names(scores.modifiers),
        "p_value": p_value,
        "varies": p_value < ALPHA,
        "notes": [*map(str, diagnostics)],
        "diagnostics": [*map(asdict, diagnostics)],
    }
    return frame


def _fit_effect_model(scores: EffectScores, learner: OutcomeLearner) -> _EffectModel:
    """Subtract the arms' mean outcomes. With a numeric treatment or fixed effects, regress the scores instead."""
    study, analysis, levels = scores.study, scores.analysis, scores.analysis.estimate.levels
    if levels is None or prepare_sample(analysis.sample).fixed_effects:
        sample, _ = scores.build_pseudo_outcome_sample()
        model = learner.fit(sample)
        glm = fit_glm_regression(learner.draw_training_set(sample, [np.ones(sample.row_count, np.bool_)]))
        return _EffectModel(lambda columns: predict_in_batches(model, columns), [glm])

    sample = analysis.sample
    if study.events is not None:
        sample = replace_outcome_with_risk(sample, study.events[analysis.rows], study.horizon)
    arms = find_arms(sample, levels)
    sample = prepend_arm(replace(sample, covariates=tuple(scores.encoder.covariates)), arms)
    model, glms = learner.fit_arms(sample, arms), learner.fit_arm_glms(sample, arms)
    return _EffectModel(lambda columns: np.diff(predict_arms(model, columns), axis=0)[0], glms)
