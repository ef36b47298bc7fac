"""Conditioning of autocorrelated rows for ICA, which reads a sensor's noise or varying gain as small feedback loops."""

from dataclasses import replace

import numpy as np

from propter.core.arrays import Floats
from propter.preprocessing.view import SearchView

_MIN_RECORDING_ROWS = 100  # With fewer, a group's standard deviations are too noisy to divide by.


def denoise_recordings(table: SearchView) -> SearchView:
    """Return an autocorrelated `table` with each long group standardised, and a low-pass filter applied to its rows.

    One linear filter on every variable preserves their equations, and attenuates white measurement noise. Its taps
    are (r, 1, r) for the median lag-1 autocorrelation r, so weakly dependent rows keep their noise's distribution.
    """
    if table.autocorrelation is None:
        return table
    values = table.centred_imputed_values
    if (
        table.groups is not None
        and (sizes := np.bincount(codes := table.groups.cluster_codes)).min() >= _MIN_RECORDING_ROWS
    ):
        variances = np.array([np.bincount(codes, row**2) for row in values]) / sizes
        values = values / np.sqrt(variances + 0.01 * variances.mean(axis=1, keepdims=True) + 1e-12)[:, codes]
    tap = max(float(np.median(table.autocorrelation[:, 0])), 0)
    filtered = values + tap * (np.roll(values, 1, axis=1) + np.roll(values, -1, axis=1))
    filtered *= np.sqrt(np.diag(table.covariance) / (filtered.var(axis=1) + 1e-12))[:, None]
    return replace(
        table, values=filtered, groups=None, autocorrelation=_filter_autocorrelation(table.autocorrelation, tap)
    )


def _filter_autocorrelation(autocorrelation: Floats, tap: float) -> Floats:
    """Return each variable's autocorrelation at lags 1, 2, ... after the filter (`tap`, 1, `tap`)."""
    response = np.convolve([tap, 1, tap], [tap, 1, tap])
    filtered = np.array([np.convolve([*row[::-1], 1, *row], response)[len(row) + 2 :] for row in autocorrelation])
    return filtered[:, 1:] / filtered[:, :1]
