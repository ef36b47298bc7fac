"""Fixed effects for one or more groupings of the rows, which can be projected out of any feature."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from propter.core.arrays import Floats, Ints
from propter.stats.fixed_effects import is_constant_within, remove_group_means
from propter.stats.least_squares import fit_normal_equations


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """Additive effects, one for each group of each grouping.

    Attributes:
        codes: for each grouping, each row's group, numbered consecutively from 0.
        group_level_features: features that are constant within groups. The between-group variation that they explain
            is retained by `remove_effects`.
        group_level_names: the names of the variables that those features encode.
        between_sample_sizes: by variable, the effective sample size of its comparison between groups.
        covariates: further regressors to project out, such as a trend; one row for each.
        efficiency: the fraction of the effective sample size that remains after any Nickell bias correction.
        means: by variable, the mean that was removed from each group of the first grouping, standardised.
    """

    codes: tuple[Ints, ...]
    group_level_features: Floats | None = None
    group_level_names: frozenset[str] = frozenset()
    between_sample_sizes: Mapping[str, float] = field(default_factory=dict)
    covariates: Floats | None = None
    efficiency: float = 1.0
    means: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def from_labels(cls, *groupings: Ints) -> Self:
        """Return the effects of `groupings`, each an array of arbitrary group labels."""
        return cls(tuple(map(_encode_labels, groupings)))

    @classmethod
    def from_single_group(cls, row_count: int) -> Self:
        """Return an intercept alone, to which covariates can be added."""
        return cls((np.zeros(row_count, np.intp),))

    def add_grouping(self, labels: Ints) -> Self:
        return replace(self, codes=(*self.codes, _encode_labels(labels)))

    def add_covariates(self, covariates: Floats) -> Self:
        return replace(
            self, covariates=covariates if self.covariates is None else np.vstack([self.covariates, covariates])
        )

    def take_rows(self, rows: Ints) -> Self:
        return replace(
            self,
            codes=tuple(_encode_labels(codes[rows]) for codes in self.codes),
            group_level_features=None if self.group_level_features is None else self.group_level_features[:, rows],
            between_sample_sizes={
                name: size * len(rows) / self.row_count for name, size in self.between_sample_sizes.items()
            },
            covariates=None if self.covariates is None else self.covariates[:, rows],
        )

    @property
    def row_count(self) -> int:
        return len(self.codes[0])

    @property
    def cluster_codes(self) -> Ints:
        """Each row's group in the first grouping, which is the cluster for resampling and for standard errors."""
        return self.codes[0]

    @property
    def is_one_way(self) -> bool:
        """Whether the means of one grouping are all that is removed."""
        return len(self.codes) == 1 and self.group_level_features is None and self.covariates is None

    def get_means(self, names: Sequence[str]) -> Floats | None:
        """Return a row of `means` for each of `names`, or None if any has none."""
        return np.array([self.means[name] for name in names]) if self.means.keys() >= set(names) else None

    @cached_property
    def degrees_of_freedom(self) -> int:
        """The number of parameters besides the intercept. A grouping in which another is nested adds none."""
        finest_groupings: list[Ints] = []
        for codes in sorted(self.codes, key=lambda codes: -codes.max()):
            if not any(is_constant_within(codes, finer) for finer in finest_groupings):
                finest_groupings.append(codes)
        return sum(int(codes.max()) for codes in finest_groupings) + len(self._covariate_basis)

    def compute_effective_fractions(self, names: Sequence[str]) -> Floats:
        """Return each pair's effective sample size as a fraction of the rows; 1 by 1 if it is the same for all."""
        within_fraction = self.efficiency * (1 - self.degrees_of_freedom / self.row_count)
        is_group_level = np.array([name in self.group_level_names for name in names])
        if not is_group_level.any():
            return np.full((1, 1), within_fraction)
        between = np.array([self.between_sample_sizes.get(name, self.row_count) for name in names]) / self.row_count
        fractions = np.where(
            is_group_level[:, None], between, np.where(is_group_level, between[:, None], within_fraction)
        )
        return np.minimum(np.minimum(fractions, fractions.T), within_fraction)

    def compute_within_residuals(self, features: Floats) -> Floats:
        """Return the residuals of each row of `features` on the group effects and covariates. NaN stays NaN."""
        residuals, basis = self._subtract_means(features), self._covariate_basis
        if len(basis):
            coefficients = np.nan_to_num(residuals) @ basis.T
            # Over only the observed rows the basis is not orthonormal, so its Gram matrix must be inverted.
            for index in np.flatnonzero(np.isnan(residuals.sum(axis=1))):
                unobserved = basis[:, np.isnan(residuals[index])]
                gram = np.eye(len(basis)) * (1 + 1e-9) - unobserved @ unobserved.T
                coefficients[index] = np.linalg.solve(gram, coefficients[index])
            residuals -= coefficients @ basis
        return residuals

    def remove_effects(self, features: Floats) -> Floats:
        """Return `compute_within_residuals`, plus the part of the group effects that `group_level_features` explain.

        If there are such features, a row of `features` that is itself constant within groups is only centred.
        """
        residuals = self.compute_within_residuals(features)
        if self.group_level_features is None:
            return residuals
        design = np.vstack([np.ones(self.row_count), self.group_level_features])
        for feature, residual in zip(features, residuals, strict=True):
            is_missing = np.isnan(feature)
            if is_missing.all():
                continue
            rows = ~is_missing if is_missing.any() else slice(None)
            if np.abs(residual[rows]).max() < 1e-6:
                residual[:] = feature - feature[rows].mean()
            else:
                fitted = fit_normal_equations(feature[rows] - residual[rows], design[:, rows]) @ design[:, rows]
                residual[rows] += fitted - fitted.mean()
        return residuals

    @cached_property
    def _covariate_basis(self) -> Floats:
        """An orthonormal basis for the covariates, within groups."""
        if self.covariates is None:
            return np.empty((0, self.row_count))
        demeaned = self._subtract_means(self.covariates)
        eigenvalues, eigenvectors = np.linalg.eigh(demeaned @ demeaned.T)
        is_nonzero = eigenvalues > 1e-9 * self.row_count
        return (eigenvectors[:, is_nonzero] / np.sqrt(eigenvalues[is_nonzero])).T @ demeaned

    def _subtract_means(self, features: Floats) -> Floats:
        if not np.isnan(features.sum()):
            if not any(codes.any() for codes in self.codes):
                return features - features.mean(axis=1, keepdims=True, dtype=np.float64)
            return remove_group_means(np.asarray(features, np.float64), self.codes)
        demeaned = np.array(features, np.float64)
        for feature in demeaned:
            if (is_observed := ~np.isnan(feature)).any():
                feature[is_observed] = remove_group_means(feature[is_observed], [c[is_observed] for c in self.codes])
        return demeaned


def _encode_labels(labels: Ints) -> Ints:
    return np.unique(labels, return_inverse=True)[1]
