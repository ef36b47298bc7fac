"""Additive noise models: each variable is a sum of functions of its parents, plus independent noise.

They distinguish Markov-equivalent graphs. The likelihood may use the estimated entropy of the residuals, which allows
non-Gaussian noise, and may let the noise scale depend on the parents.
"""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.core.compiled import implements, kernel, subroutine
from propter.data.schema import Kind
from propter.preprocessing.moments import compute_moments, expand_features
from propter.preprocessing.view import SearchView
from propter.scores.blocks import (
    BlockScore,
    build_block_score_factory,
    compute_residual_log_determinant,
    factorise_parents,
    sum_penalties,
)
from propter.scores.memoised import compute_local_score
from propter.scores.penalties import Penalty, compute_penalty_matrix
from propter.scores.score import Score, memoise_score
from propter.stats.cholesky import solve_lower, solve_upper
from propter.stats.entropy import allocate_histogram, compute_mean_and_std, estimate_negentropy
from propter.stats.ranks import compute_normal_scores

_MAX_SUBSAMPLE_ROWS = 20_000  # Residuals are computed on an evenly spaced subsample.
_MIN_RELATIVE_SCALE = 0.2
_RESIDUAL, _SCALE = range(2)  # Rows of `NoiseScore.scratch`.


class NoiseScore(NamedTuple):
    regression: BlockScore
    features: Floats  # Of the subsample, in single precision.
    regime_rows: Ints  # For each regime, the subsample's indices, with those of the regime first.
    regime_row_counts: Ints
    uses_entropy: Bools  # For each child, whether its noise may be non-Gaussian.
    is_heteroscedastic: bool
    min_total_negentropy: float  # The floor on the negentropy summed over rows; smaller values are sampling error.
    coefficients: Floats
    scratch: Floats
    histogram: Ints


class NoiseModels:
    """The features and moments that all additive noise scores of one table share."""

    def __init__(self, table: SearchView, cosine_count: int, include_ranks: bool = False) -> None:
        """Expand each variable by `cosine_count` cosines. `include_ranks` adds its normal scores, as a response."""
        self.table = table
        values = table.imputed_values if table.has_few_missing else table.values
        self._raw_features, block_sizes = expand_features(table, values, cosine_count)
        if include_ranks:
            self._raw_features = np.concatenate([self._raw_features, [compute_normal_scores(row) for row in values]])
        self.moments = compute_moments(table, self._raw_features, block_sizes)
        self._subsample = slice(None, None, -(-table.row_count // _MAX_SUBSAMPLE_ROWS))

    @cached_property
    def features(self) -> Floats:
        """The centred features of the subsample, with missing values imputed."""
        imputed = self.table.impute_features(self._raw_features, self.moments.covariance[0])
        del self._raw_features  # Nothing else reads them, and they are large for a wide table.
        return np.ascontiguousarray(imputed[:, self._subsample], np.float32)

    def build_score(
        self,
        penalty: Penalty,
        *,
        non_gaussian: bool = False,
        heteroscedastic: bool = False,
        use_ranks: bool = False,
        min_total_negentropy: float = -np.inf,
    ) -> Score:
        """Return the penalised deviance of an additive noise model.

        Args:
            penalty: for each parameter and each edge.
            non_gaussian: credit the negentropy of the residuals.
            heteroscedastic: with `non_gaussian`, also fit the noise scale as a function of the parents.
            use_ranks: use each child's normal scores as its response. Requires `include_ranks`.
            min_total_negentropy: the floor on the negentropy summed over rows.
        """
        table, moments = self.table, self.moments
        is_category = np.array([column.kind == Kind.CATEGORY for column in table.columns])
        rank_features = moments.offsets[-1] + np.arange(table.column_count)
        first_responses = np.where(is_category | (not use_ranks), moments.offsets[:-1], rank_features)
        response_counts = np.where(is_category, moments.block_sizes, 1)
        penalties = compute_penalty_matrix(table, moments, response_counts, penalty) * np.ones(
            (table.column_count,) * 2
        )
        responses = np.column_stack([first_responses, response_counts])
        create_regression = build_block_score_factory(moments, responses, penalties)
        # A discrete column is far from Gaussian under any parent set, so its negentropy is no evidence.
        uses_entropy = np.array([non_gaussian and not column.is_discrete for column in table.columns])
        features, (regime_rows, regime_row_counts) = self.features, self._regime_rows

        def create_score() -> NoiseScore:
            regression = create_regression()
            return NoiseScore(
                regression,
                features,
                regime_rows,
                regime_row_counts,
                uses_entropy,
                heteroscedastic,
                min_total_negentropy,
                coefficients=np.zeros(len(regression.members)),
                scratch=np.zeros((2, features.shape[1]), np.float32),
                histogram=allocate_histogram(),
            )

        return memoise_score(create_score, float(penalties.mean()), is_score_equivalent=False)

    @cached_property
    def _regime_rows(self) -> tuple[Ints, Ints]:
        is_in_regime = np.ones((len(self.moments.covariance), self.features.shape[1]), np.bool_)
        if self.table.manipulated is not None:
            is_in_regime[self.moments.regime] = ~self.table.manipulated[:, self._subsample]
        return np.argsort(~is_in_regime, axis=1, kind="stable").astype(np.int32), is_in_regime.sum(axis=1)


@implements(compute_local_score, NoiseScore)
@subroutine
def _compute_noise_score(score: NoiseScore, child: int, parents: Ints) -> float:
    regression, moments = score.regression, score.regression.moments
    feature_count = factorise_parents(regression, child, parents)
    if feature_count < 0:
        return np.inf
    mean_deviance = compute_residual_log_determinant(regression, child, feature_count)
    if score.uses_entropy[child]:
        _fill_residual(score, child, feature_count)
        residual, regime = score.scratch[_RESIDUAL], moments.regime[child]
        row_count = score.regime_row_counts[regime]
        if row_count < len(residual):
            for i in range(row_count):
                residual[i] = residual[score.regime_rows[regime, i]]
        elif score.is_heteroscedastic and feature_count:
            mean_deviance += _standardise_residual(score, feature_count)
        floor = score.min_total_negentropy / max(row_count, 1)
        mean_deviance -= 2 * max(estimate_negentropy(residual[:row_count], score.histogram), floor)
    return moments.row_counts[child] * mean_deviance + sum_penalties(regression, child, parents)


@kernel
def fill_residuals(score: NoiseScore, parents: Ints, parent_counts: Ints, residuals: Floats) -> None:
    """Set each row of `residuals` to that child's residuals on `parents[child, : parent_counts[child]]`."""
    for child in range(len(residuals)):
        feature_count = max(factorise_parents(score.regression, child, parents[child, : parent_counts[child]]), 0)
        compute_residual_log_determinant(score.regression, child, feature_count)
        _fill_residual(score, child, feature_count)
        for i in range(residuals.shape[1]):
            residuals[child, i] = score.scratch[_RESIDUAL, i]


@subroutine
def _fill_residual(score: NoiseScore, child: int, feature_count: int) -> None:
    for k in range(feature_count):
        score.coefficients[k] = -score.regression.factor[feature_count, k]
    residual, response = score.scratch[_RESIDUAL], score.features[score.regression.responses[child, 0]]
    for i in range(len(residual)):
        residual[i] = response[i]
    _add_fitted_values(score, feature_count, residual)


@subroutine
def _add_fitted_values(score: NoiseScore, feature_count: int, target: Floats) -> None:
    """Add to `target` the combination of the parents' whitened features that `score.coefficients` gives."""
    members, coefficients = score.regression.members, score.coefficients
    solve_upper(score.regression.factor, feature_count, coefficients)
    for k in range(0, feature_count, 2):
        next_k = min(k + 1, feature_count - 1)
        a, b = score.features[members[k]], score.features[members[next_k]]
        weight_a, weight_b = np.float32(coefficients[k]), np.float32(coefficients[next_k] if next_k > k else 0.0)
        for i in range(len(target)):
            target[i] += weight_a * a[i] + weight_b * b[i]


@subroutine
def _standardise_residual(score: NoiseScore, feature_count: int) -> float:
    """Divide the residual by its absolute value's regression on the parents. Return the change in mean deviance."""
    residual, scale, row_count = score.scratch[_RESIDUAL], score.scratch[_SCALE], score.scratch.shape[1]
    absolute_sum = np.float32(1e-12)
    for i in range(row_count):
        absolute_sum += abs(residual[i])
    for k in range(feature_count):
        feature, total = score.features[score.regression.members[k]], np.float32(0)
        for i in range(row_count):
            total += feature[i] * abs(residual[i])
        score.coefficients[k] = total / absolute_sum
    solve_lower(score.regression.factor, feature_count, score.coefficients)
    scale[:] = 1.0
    _add_fitted_values(score, feature_count, scale)
    raw_std = compute_mean_and_std(residual)[1]
    for i in range(row_count):
        scale[i] = max(scale[i], np.float32(_MIN_RELATIVE_SCALE))
        residual[i] /= scale[i]
    log_scale = 0.0
    for start in range(0, row_count, 64):  # One logarithm for the product of each chunk.
        product, chunk = 1.0, scale[start : start + 64]
        for i in range(len(chunk)):
            product *= chunk[i]
        log_scale += math.log(product)
    return 2 * (log_scale / row_count + math.log((compute_mean_and_std(residual)[1] + 1e-12) / (raw_std + 1e-12)))
