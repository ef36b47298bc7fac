"""The effects behind a log's findings, by column of the table of cases. Every question about them reads these."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from propter.core.arrays import Floats
from propter.effects.estimators.estimate import NotEstimableError
from propter.effects.estimators.partially_linear import estimate_slope
from propter.processes.comparison import (
    CaseSample,
    MeanEstimate,
    compute_att_scores,
    list_varying_names,
    take_covariates,
)
from propter.stats.quantiles import compute_bonferroni_factor

ANY_REPEAT = "at least 1"


class ColumnEffect(NamedTuple):
    """The effect of `cause` on `outcome`, with the half-width of its 95% confidence interval.

    Attributes:
        kind: "attribute", or the kind of the finding that it belongs to.
        level, reference: the contrast of an ATT, or None for a slope. A `reference` of None is every other level.
        fraction: of the cases, those at `level`.
        test_count: the number of intervals that hold simultaneously.
    """

    cause: str
    outcome: str
    kind: str
    estimate: float
    margin: float
    adjustment: Sequence[str] = ()
    level: str | None = None
    reference: str | None = None
    fraction: float = 1
    test_count: int = 1

    @property
    def is_significant(self) -> bool:
        return MeanEstimate(self.estimate, self.margin).differs_from_zero()

    def encode(self, values: pd.Series) -> Floats:
        """Return a column of `cause` as numbers: for a contrast of levels, the indicator of `level`."""
        if self.level in (None, ANY_REPEAT):
            return values.to_numpy(float)
        return np.where(values.isna(), np.nan, values.map(_format_level) == self.level)


def _format_level(level: object) -> str:
    return f"{level:g}" if isinstance(level, float) else str(level)


def estimate_attribute_effects(
    sample: CaseSample, names: list[str], outcome_name: str, outcome: Floats
) -> list[ColumnEffect]:
    """Estimate the effect of each of the attributes `names`, adjusted for all else that is known on arrival.

    The intervals are simultaneous. The largest effect of a typical variation comes first.
    """
    ranked = sorted(
        (pair for name in names for pair in _estimate_attribute_effect(sample, name, outcome_name, outcome)),
        key=lambda pair: -abs(pair[0].estimate) * pair[1],
    )
    factor = compute_bonferroni_factor(len(names))
    return [effect._replace(margin=factor * effect.margin, test_count=len(names)) for effect, _ in ranked]


def _estimate_attribute_effect(
    sample: CaseSample, name: str, outcome_name: str, outcome: Floats
) -> Iterator[tuple[ColumnEffect, float]]:
    """Yield the effect if it is estimable, with the standard deviation of its treatment."""
    values = next(feature.values for feature in sample.features if feature.name == name)
    covariates = sample.get_arrival_covariates(without=[name])
    create_effect = partial(ColumnEffect, name, outcome_name, "attribute")
    adjustment = list_varying_names(covariates)
    if values.dtype != "category" and values.nunique() > 2:
        with suppress(NotEstimableError):
            slope = estimate_slope(sample.build_sample(sample.covariates[name].values, outcome, covariates))
            yield create_effect(*MeanEstimate.from_estimate(slope), adjustment), values.std()
        return
    rows = np.flatnonzero(sample.finished & ~np.isnan(outcome) & values.notna())
    levels = np.unique(values.iloc[rows]).tolist()
    if len(levels) < 2 or not np.ptp(outcome[rows]):
        return
    reference, level = levels if len(levels) == 2 else (None, None)
    if reference is None:
        correlations = {each: np.corrcoef(values.iloc[rows] == each, outcome[rows])[0, 1] for each in levels}
        level = max(correlations.keys() - {"other"}, key=lambda each: (correlations[each], each))
    is_treated = (values == level).to_numpy()[rows]
    if (scores := compute_att_scores(is_treated, outcome[rows], take_covariates(covariates, rows))) is not None:
        fraction = float(sample.weights[rows] @ is_treated / sample.weights.sum())
        att = sample.estimate_mean(np.bincount(rows, scores, len(outcome))).scale_by(1 / fraction)
        labels = _format_level(level), None if reference is None else _format_level(reference)
        yield create_effect(*att, adjustment, *labels, fraction), np.sqrt(fraction * (1 - fraction))
