"""Features of each column's marginal distribution, and of the joint distribution of each edge's endpoints."""

import math
from typing import Any

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.core.compiled import kernel
from propter.data.schema import Kind
from propter.methods.enes.edge_features import CandidateEdges
from propter.methods.enes.named_features import NamedFeatures, compute_fisher_z, enumerate_features, prefix_features
from propter.methods.enes.searches import SearchEnsemble
from propter.stats.bases import build_cosine_basis
from propter.stats.entropy import estimate_negentropies
from propter.stats.ranks import compute_uniform_scores

_HARMONIC_COUNT = 4
_SLICE_COUNT = 6
_TAIL_FRACTION = 0.05
_MEAN, _SPREAD, _SKEWNESS, _KURTOSIS = range(4)


class DistributionFeatures:
    """A column's sign is arbitrary, so each is first reflected to have positive skewness."""

    def __init__(self, searches: SearchEnsemble, edges: CandidateEdges) -> None:
        self._searches, self._edges = searches, edges
        self._values = searches.additive_models.features[searches.additive_models.moments.offsets[:-1]]
        self._signs = np.where((self._values**3).sum(axis=1, keepdims=True) < -1e-3, -1, 1).astype(np.float32)
        self._residuals = searches.compute_residuals(searches.additive_non_gaussian)
        # Imputed values would distort the joint distribution, so mask them.
        self._observed = np.where(np.isnan(searches.sample.values), np.float32(np.nan), self._values * self._signs)
        ranks = np.array([compute_uniform_scores(values) for values in self._observed.astype(np.float64)])
        self._ranks = ranks.astype(np.float32)
        self._slice_indices = np.nan_to_num(ranks * _SLICE_COUNT + 1e-9, nan=-1).astype(np.int8)  # -1 if missing.

    def compute_node_features(self) -> NamedFeatures:
        """Return the moments of each column and its residuals, its ties and missingness, and its node degrees."""
        searches, table = self._searches, self._searches.sample
        features: NamedFeatures = {"noise variance": np.log(self._residuals.var(axis=1) + 1e-7)}
        for name, values in {"own": self._values, "noise": self._residuals}.items():
            z = values / (values.std(axis=1, keepdims=True) + np.float32(1e-9))
            z_squared = z * z
            features[f"{name} skewness"] = np.arcsinh(2 * np.abs((z_squared * z).mean(axis=1)))
            features[f"{name} kurtosis"] = np.arcsinh((z_squared * z_squared).mean(axis=1) - 3)
            features[f"{name} negentropy"] = np.arcsinh(20 * estimate_negentropies(values))
        sorted_values = np.sort(table.values, axis=1)
        minima, maxima = sorted_values[:, :1], np.nanmax(sorted_values, axis=1)[:, None]
        features |= {
            "ties": (np.diff(sorted_values) < 1e-12).mean(axis=1),
            "at extremes": (sorted_values == minima).mean(axis=1) + (sorted_values == maxima).mean(axis=1),
            "missing": np.arcsinh(20 * np.isnan(sorted_values).mean(axis=1)),
            "levels": np.log([column.profile.distinct_count for column in table.columns]),
            "is category": np.array([column.kind == Kind.CATEGORY for column in table.columns]),
        }
        dags = {"linear": searches.gaussian_on_values[0].dag, "additive": searches.additive_non_gaussian.dag}
        for name, dag in dags.items():
            features[f"{name} parents"] = np.log1p(dag.sum(axis=0))
            features[f"{name} children"] = np.log1p(dag.sum(axis=1))
        return features

    def compute_quantile_features(self) -> NamedFeatures:
        """Return each column's quantiles and its uniformity, which is high for a controlled or exogenous variable."""
        sorted_values = np.sort(self._observed, axis=1)
        observed_counts = np.count_nonzero(self._slice_indices >= 0, axis=1)[:, None]

        def get_quantiles(probabilities: Any) -> Floats:
            indices = ((observed_counts - 1) * np.asarray(probabilities)).round().astype(int)
            return np.take_along_axis(sorted_values, indices, axis=1).T

        spacings = np.diff(get_quantiles(np.linspace(0.005, 0.995, 17)), axis=0)
        uniformity = np.log(16 * spacings / (spacings.sum(axis=0) + 1e-9) + 1e-2).mean(axis=0)
        quantiles = get_quantiles([0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995])
        return enumerate_features("quantile", np.arcsinh(quantiles)) | {"evenness": np.arcsinh(20 * uniformity)}

    def compute_harmonic_features(self) -> NamedFeatures:
        """Return the low-order cosine coefficients of the copulas of the cause with the effect and its residuals."""
        searches, edges = self._searches, self._edges
        variables = self._values, self._residuals, searches.compute_residuals(searches.additive_ranked)
        bases = np.empty((len(self._values), len(variables), _HARMONIC_COUNT, self._values.shape[1]), np.float32)
        searches.run.map(lambda k: _fill_harmonic_bases(variables[k] * self._signs, bases[:, k]), range(len(variables)))
        value_moments, noise_moments, rank_noise_moments = self._compute_cross_moments(bases[:, 0], bases)
        sqrt_row_counts = np.sqrt(edges.get_entries(searches.sample.effective_row_counts))
        rank_features = edges.compute_rank_features(searches.dependence + 9 * np.eye(len(bases)))
        features = {
            **enumerate_features("harmonic", np.arcsinh(8 * value_moments.reshape(len(edges), _HARMONIC_COUNT**2).T)),
            **prefix_features("dependence", rank_features),
            "dependence": np.arcsinh(10 * edges.get_entries(searches.dependence)),
        }
        moments_with_cause = {"effect": value_moments, "noise": noise_moments, "rank noise": rank_noise_moments}
        for name, moments in moments_with_cause.items():
            norms = np.linalg.norm(moments, axis=1)
            features |= enumerate_features(f"cause with {name}", np.arcsinh(norms[:, :3].T * sqrt_row_counts / 3))
            features[f"cause with {name}"] = np.arcsinh(10 * np.linalg.norm(norms, axis=1))
        residual_dependence = np.linalg.norm(self._compute_cross_moments(bases[:, 1], bases[:, 1:2])[0], axis=(1, 2))
        return features | {
            "noises statistic": np.arcsinh(residual_dependence * sqrt_row_counts / 4),
            "noises size": np.arcsinh(10 * residual_dependence),
        }

    def compute_slice_features(self) -> NamedFeatures:
        """Return, in each quantile slice of the cause, the effect's mean and the moments of its linear residuals."""
        edges = self._edges
        statistics, scratch = np.zeros((len(edges), 4, _SLICE_COUNT)), np.empty((6, _SLICE_COUNT))
        effects = edges.effect.astype(np.intp)
        _fill_slice_statistics(self._observed, self._slice_indices, edges.cause, effects, statistics, scratch)
        log_spreads = np.log(statistics[:, _SPREAD] + 1e-3)
        mean_log_spread = log_spreads.mean(axis=1)
        return {
            **enumerate_features("slice mean", np.arcsinh(statistics[:, _MEAN].T)),
            **enumerate_features("slice spread", np.arcsinh(2 * (log_spreads.T - mean_log_spread))),
            **enumerate_features("slice skew", np.arcsinh(statistics[:, _SKEWNESS].reshape(-1, 3, 2).mean(axis=2).T)),
            "slice kurtosis": np.log(statistics[:, _KURTOSIS].mean(axis=1) + 1),
            "usual slice spread": mean_log_spread,
            "slice spread advantage": np.arcsinh(10 * (mean_log_spread[edges.reverse] - mean_log_spread)),
        }

    def compute_tail_features(self) -> NamedFeatures:
        """Return causal tail coefficients: the effect's mean centred rank in each tail of the cause.

        An extreme cause implies an extreme effect, whereas an extreme effect may be due to another cause.
        """
        edges, is_missing = self._edges, (self._slice_indices < 0).astype(np.float32)
        centred_ranks = np.nan_to_num(2 * self._ranks - 1)
        tails = [(sign * centred_ranks > 1 - 2 * _TAIL_FRACTION).astype(np.float32) for sign in (1, -1)]
        rows = is_missing.any(axis=0)
        counts = (tail.sum(axis=1, keepdims=True) - tail[:, rows] @ is_missing[:, rows].T for tail in tails)
        tail_means = [np.abs(tail @ centred_ranks.T) / (count + 0.5) for tail, count in zip(tails, counts, strict=True)]
        weaker, stronger = np.minimum(*tail_means), np.maximum(*tail_means)
        coefficients = compute_fisher_z(stronger)
        np.fill_diagonal(coefficients, 9)
        edge_coefficients = edges.get_entries(coefficients)
        return {
            "tail pull": edge_coefficients,
            "other tail's pull": edges.get_entries(weaker),
            "tail pull advantage": np.arcsinh(5 * (edge_coefficients - edge_coefficients[edges.reverse])),
            **prefix_features("tail pull", edges.compute_rank_features(coefficients, at_cause=True)),
        }

    def _compute_cross_moments(self, cause_bases: Floats, effect_bases: Floats) -> Floats:
        """Return each edge's moments for each of the bases that the second axis of `effect_bases` indexes."""
        start, cause, row_count = self._edges.causes_by_effect.offsets, self._edges.cause, cause_bases.shape[2]
        blocks = [
            cause_bases[cause[start[b] : start[b + 1]]].reshape(-1, row_count) @ bases.reshape(-1, row_count).T
            for b, bases in enumerate(effect_bases)
        ]
        shape = len(cause), _HARMONIC_COUNT, effect_bases.shape[1], _HARMONIC_COUNT
        return np.concatenate(blocks).reshape(shape).transpose(2, 0, 1, 3) / row_count


def _fill_harmonic_bases(variables: Floats, bases: Floats) -> None:
    """Fill `bases` with the standardised cosine basis of each variable's ranks."""
    for basis, values in zip(bases, variables, strict=True):
        ranks = compute_uniform_scores(values.astype(np.float64)).astype(np.float32)
        basis[:] = build_cosine_basis(ranks, _HARMONIC_COUNT)
    bases -= bases.mean(axis=2, keepdims=True)
    bases /= np.sqrt(np.vecdot(bases, bases) / bases.shape[2])[:, :, None] + np.float32(1e-3)


@kernel
def _fill_slice_statistics(
    values: Floats, slice_indices: Ints, causes: Ints, effects: Ints, statistics: Floats, scratch: Floats
) -> None:
    count, mean_x, mean_y = scratch[0], scratch[1], scratch[2]
    variance, slope, sum_of_squares = scratch[3], scratch[4], scratch[5]
    for edge in range(len(causes)):
        x, y, slices = values[causes[edge]], values[effects[edge]], slice_indices[causes[edge]]
        output = statistics[edge]
        for index in range(len(scratch)):
            scratch[index, :] = 0.0
        for i in range(len(x)):
            k = slices[i]
            if k >= 0 and y[i] == y[i]:
                count[k] += 1
                mean_x[k] += x[i]
                mean_y[k] += y[i]
                variance[k] += x[i] * x[i]
                slope[k] += x[i] * y[i]
        for k in range(_SLICE_COUNT):
            row_count = max(count[k], 1.0)
            mean_x[k] /= row_count
            mean_y[k] /= row_count
            variance[k] = variance[k] / row_count - mean_x[k] ** 2
            slope[k] = (slope[k] / row_count - mean_x[k] * mean_y[k]) / (variance[k] + 1e-5)
        for i in range(len(x)):
            k = slices[i]
            if k >= 0 and y[i] == y[i]:
                residual = y[i] - mean_y[k] - slope[k] * (x[i] - mean_x[k])
                output[_SPREAD, k] += abs(residual)
                sum_of_squares[k] += residual * residual
                output[_SKEWNESS, k] += residual * residual * residual
                output[_KURTOSIS, k] += (residual * residual) ** 2
        # Shrink each spread towards the pooled one, so that a slice that ties leave empty is uninformative.
        total_spread = total_count = 0.0
        for k in range(_SLICE_COUNT):
            total_spread, total_count = total_spread + output[_SPREAD, k], total_count + count[k]
        pooled_spread = total_spread / max(total_count, 1.0)
        for k in range(_SLICE_COUNT):
            row_count = max(count[k], 1.0)
            standard_deviation = math.sqrt(sum_of_squares[k] / row_count) + 1e-3
            output[_MEAN, k], output[_SPREAD, k] = mean_y[k], (output[_SPREAD, k] + 2 * pooled_spread) / (count[k] + 2)
            output[_SKEWNESS, k] /= row_count * standard_deviation**3
            output[_KURTOSIS, k] /= row_count * standard_deviation**4
