"""Checks of Enes's assumptions, and of whether a table resembles its training distribution."""

import numpy as np

from propter.core.arrays import Bools, Floats
from propter.core.diagnostics import Diagnostic
from propter.methods.enes.model import TrainedNetwork
from propter.methods.enes.network import Features
from propter.methods.enes.searches import SearchEnsemble
from propter.methods.lingam.feedback import find_loop_edges
from propter.methods.order.noise_models import has_gaussian_noise, mark_nonlinear_edges
from propter.preprocessing.view import SearchView
from propter.stats.residual_dependence import find_dependent_pairs

_MIN_TRAINING_ROWS = 12
_MAX_Z_SCORE = 6.0  # Of a table feature, relative to the training tables.
_MIN_LOADING = 0.3
_ALPHA = 1e-6
_MAX_NONLINEAR_GAIN, _MAX_HETEROSCEDASTIC_GAIN = 0.12, 0.2  # In deviance per row and column.


def check_distribution_shift(network: TrainedNetwork, features: Features, table: SearchView) -> list[Diagnostic]:
    """Return a diagnostic if `table` is outside the network's training distribution."""
    if table.median_effective_row_count < _MIN_TRAINING_ROWS:
        return [Diagnostic.create("enes_sample_below_training_range", min_row_count=_MIN_TRAINING_ROWS)]
    z_scores = np.abs(features.table[0] - network.weights["table.center"][0]) / network.weights["table.scale"][0]
    return [Diagnostic.create("enes_out_of_distribution")] if (z_scores > _MAX_Z_SCORE).sum() > 1 else []


def check_latent_factor(searches: SearchEnsemble, probability: float) -> list[Diagnostic]:
    """Return a diagnostic that names the columns that load on a latent factor, if one is probable."""
    indicators = np.flatnonzero((np.abs(searches.loadings) > _MIN_LOADING) & ~searches.constraints.fixed)
    if probability < 0.5 or len(indicators) < 3:
        return []
    columns = sorted(searches.table.names[j] for j in indicators)
    return [Diagnostic.create("enes_latent_factor", columns, probability=probability)]


def check_residual_independence(
    searches: SearchEnsemble, adjacency_probabilities: Floats
) -> tuple[list[Diagnostic], Bools]:
    """Return a diagnostic if adjacent variables have dependent residuals, and the edges of a loop behind that."""
    table, acyclic = searches.sample, searches.non_gaussian
    if searches.run.stopped:
        return [], np.zeros_like(acyclic.dag)
    is_continuous = np.array([not column.is_discrete for column in table.columns])
    is_tested = (adjacency_probabilities > 0.5) & is_continuous & is_continuous[:, None]
    residuals = searches.compute_residuals(acyclic)
    pairs = find_dependent_pairs(residuals, is_tested, table.median_effective_row_count, _ALPHA)
    suspects = sorted({j for pair in pairs for j in pair})
    is_loop_edge = find_loop_edges(table, acyclic.dag, residuals, suspects, searches.run)
    if is_loop_edge.any() and not (is_loop_edge & searches.constraints.forbidden).any():
        columns = sorted(table.names[j] for j in np.flatnonzero(is_loop_edge.any(axis=0)))
        edges = sorted(f"{table.names[a]} -> {table.names[b]}" for a, b in np.argwhere(is_loop_edge))
        return [Diagnostic.create("enes_feedback_loop", columns, edges=edges)], is_loop_edge
    if not pairs or _is_linear_model_misspecified(searches):
        return [], np.zeros_like(acyclic.dag)
    labels = sorted(" -- ".join(sorted(table.names[j] for j in pair)) for pair in pairs)
    columns = sorted(table.names[j] for j in suspects)
    return [Diagnostic.create("enes_dependent_residuals", columns, pairs=labels)], np.zeros_like(acyclic.dag)


def _is_linear_model_misspecified(searches: SearchEnsemble) -> bool:
    """Return whether nonlinear effects or heteroscedastic noise would suffice to make linear residuals dependent."""
    linear, additive, heteroscedastic = (
        result.state.scores.mean() / searches.sample.row_count
        for result in (searches.non_gaussian, searches.additive_non_gaussian, searches.heteroscedastic)
    )
    return bool(linear - additive > _MAX_NONLINEAR_GAIN or additive - heteroscedastic > _MAX_HETEROSCEDASTIC_GAIN)


def is_linear_gaussian(searches: SearchEnsemble) -> bool:
    """Return whether the searches detected neither non-Gaussian noise nor a nonlinear effect."""
    table = searches.sample
    if any(column.is_discrete for column in table.columns):
        return False
    if not has_gaussian_noise(table, searches.non_gaussian.dag).all():
        return False
    return (
        searches.is_wide_and_linear or not mark_nonlinear_edges(searches.additive_models, searches.additive.dag).any()
    )
