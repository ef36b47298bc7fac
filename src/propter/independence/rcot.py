"""A low-rank kernel test, after the RCoT of Strobl, Zhang and Visweswaran (2019)."""

from functools import lru_cache

import numpy as np

from propter.core.arrays import Floats
from propter.data.schema import Kind
from propter.preprocessing.moments import build_feature_block
from propter.preprocessing.view import SearchView
from propter.stats.cross_covariance import compute_cross_covariance_p_value
from propter.stats.least_squares import invert_ridge
from propter.stats.moments import get_pair_value
from propter.stats.ranks import compute_normal_scores

_COSINE_COUNT = 3
_MAX_FOURIER_FEATURES = 100
_MIN_COMPLETE_ROWS = 10
_CACHE_BYTES = 1 << 26


class KernelTest:
    """Regresses features of x and y on random Fourier features of the conditioning set, and tests the residuals."""

    def __init__(self, table: SearchView) -> None:
        table.require_rows("The kernel test")
        self._table = table
        self._get_features = lru_cache(table.column_count)(self._build_features)
        self._get_design = lru_cache(max(_CACHE_BYTES // (8 * _MAX_FOURIER_FEATURES * table.row_count), 1))(
            self._build_design
        )

    def __call__(self, x: int, y: int, given: tuple[int, ...]) -> float:
        x_features, y_features = self._get_features(x), self._get_features(y)
        is_complete = ~np.isnan(self._table.values[[x, y, *given]]).any(axis=0)
        if is_complete.sum() < _MIN_COMPLETE_ROWS:
            return 1.0
        residuals = np.concatenate([x_features, y_features]).compress(is_complete, axis=1)
        residuals -= residuals.mean(axis=1, keepdims=True)
        parameter_count = 1
        if given:
            design, inverse_gram, effective_rank = self._get_design(given, np.packbits(is_complete).tobytes())
            residuals -= (residuals @ design.T) @ inverse_gram @ design
            parameter_count += effective_rank
        sample_size = (is_complete.sum() - parameter_count) * get_pair_value(self._table.effective_fraction, x, y)
        return compute_cross_covariance_p_value(residuals[: len(x_features)], residuals[len(x_features) :], sample_size)

    def _build_features(self, variable: int) -> Floats:
        column, values = self._table.columns[variable], self._table.values[variable]
        values = values if column.kind == Kind.CATEGORY else compute_normal_scores(values)
        return self._table.remove_fixed_effects(build_feature_block(column, values, _COSINE_COUNT))

    def _build_design(self, given: tuple[int, ...], packed_row_mask: bytes) -> tuple[Floats, Floats, int]:
        """Return the features of the conditioning set, the inverse of their Gram matrix, and its effective rank."""
        is_complete = np.unpackbits(np.frombuffer(packed_row_mask, np.uint8), count=self._table.row_count).astype(
            np.bool_
        )
        blocks = [self._get_features(variable).compress(is_complete, axis=1) for variable in sorted(given)]
        inputs = np.concatenate(
            [
                features if self._table.columns[variable].kind == Kind.CATEGORY else features[:1]
                for variable, features in zip(sorted(given), blocks, strict=True)
            ]
        )
        dimension, row_count = inputs.shape
        frequency_count = min(_MAX_FOURIER_FEATURES // 2, 12 * dimension, row_count // 10)
        frequencies = np.random.default_rng(0).standard_normal((frequency_count, dimension)) * 1.5 / np.sqrt(dimension)
        phases = (frequencies @ inputs).astype(np.float32)
        design = np.concatenate([*blocks, np.cos(phases), np.sin(phases)])
        design -= design.mean(axis=1, keepdims=True)
        gram = design @ design.T
        inverse_gram = invert_ridge(gram, 1e-7 * row_count)
        return design, inverse_gram, round(float(np.vdot(inverse_gram, gram)))
