"""Detection of a series' deterministic terms: polynomial trends, level shifts and seasonality.

An autocorrelated series drifts and oscillates without any such term. So each term must improve on an autoregression,
and a seasonal peak must also exceed the periodogram at the neighbouring frequencies.

A step or a calendar column is a cause. So no term is detected in it, or in what it explains, and none absorbs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from propter.core.arrays import Bools, Floats, Ints
from propter.preprocessing.series.schedules import find_changes, find_cycle, is_step
from propter.stats.autocorrelation import compute_lag_one_autocorrelation
from propter.stats.bases import build_fourier_basis, build_indicator_basis, build_legendre_basis
from propter.stats.change_points import locate_mean_shift
from propter.stats.least_squares import compute_residuals

MAX_DETRENDED_SERIES = 12  # Up to this many are detrended one by one. More share time fixed effects instead.

_MIN_STEPS = 40
_MAX_SPAN_PER_STEP = 20  # A series whose time span is more than this multiple of its length is too sparse.
_AUTOREGRESSION_ORDER = 3
_MAX_DEGREE, _MAX_SHIFTS, _MAX_SEASONS, _MAX_HARMONICS = 8, 4, 4, 30
# In units of deviance. About one random walk in a thousand exceeds the first.
_DRIFT_PENALTY, _DEGREE_PENALTY, _SHIFT_PENALTY = 22.0, 7.0, 24.0
_MIN_SHIFT_DISTANCE = 8  # From a change in a step column, whose delayed effect a nearer shift may be.
_MIN_CYCLES = 3
_BAND_WIDTH = 32  # The number of Fourier frequencies over which the background spectrum is estimated.
_PERIOD_TOLERANCE = 0.03  # Relative.
_ALPHA = 0.001
_RCOND = 1e-9


@dataclass
class DeterministicTerms:
    """The terms that any column of one series needs. All of them are removed from every column.

    Attributes:
        degree: the degree of the polynomial trend.
        trend_columns: the columns in which a trend was detected.
        shift_columns: by time index, the columns in which a level shift was detected there.
        season_columns: by period in steps, the columns in which that season was detected.
        harmonic_counts: by period, the number of harmonics that model the season.
        calendar_features: for each calendar column, its features at each step of its period.
    """

    degree: int = 0
    trend_columns: list[int] = field(default_factory=list)
    shift_columns: dict[int, list[int]] = field(default_factory=dict)
    season_columns: dict[float, list[int]] = field(default_factory=dict)
    harmonic_counts: dict[float, int] = field(default_factory=dict)
    calendar_features: list[Floats] = field(default_factory=list)

    def build_basis(self, times: Ints, lags: Sequence[int] = ()) -> Floats:
        """Return one row for each term. A level shift reaches a lagged node later, so it has a row for each lag."""
        shift_times = sorted({time + lag for time in self.shift_columns for lag in (0, *lags)})
        seasonal = [build_fourier_basis(times, period, count) for period, count in self.harmonic_counts.items()]
        if seasonal and self.calendar_features:
            seasonal = [compute_residuals(np.vstack(seasonal), self.build_calendar_basis(times), _RCOND)]
        return np.vstack(
            [build_legendre_basis(times, self.degree)[1:], times >= np.array(shift_times)[:, None], *seasonal]
        )

    def build_calendar_basis(self, times: Ints) -> Floats:
        return np.vstack(
            [np.empty((0, len(times))), *(each[:, times % each.shape[1]] for each in self.calendar_features)]
        )


def find_deterministic_terms(values: Floats, times: Ints, is_categorical: Sequence[bool] = ()) -> DeterministicTerms:
    """Return the terms of one series. `values` has a row for each of its columns, and `times` are time indices."""
    terms = DeterministicTerms()
    if len(times) < _MIN_STEPS or np.ptp(times) > _MAX_SPAN_PER_STEP * len(times):
        return terms
    step_columns = [column for column, row in enumerate(values) if is_step(row)]
    change_indices = np.unique([index for column in step_columns for index in find_changes(values[column])])
    cycles = {column: cycle for column, row in enumerate(values) if (cycle := find_cycle(row, times)) is not None}
    for column, cycle in cycles.items():
        has_levels = column < len(is_categorical) and is_categorical[column]
        terms.calendar_features.append(build_indicator_basis(cycle, np.unique(cycle)) if has_levels else cycle[None])
    values = np.array([_interpolate_missing(row, times) for row in values])
    causes = np.vstack([values[step_columns], terms.build_calendar_basis(times)])
    values[[*step_columns, *cycles]] = 0
    _add_seasons(terms, values, times, causes)
    values = compute_residuals(values, np.vstack([terms.build_basis(times), causes]), _RCOND)
    polynomials = np.linalg.qr(compute_residuals(build_legendre_basis(times, _MAX_DEGREE)[1:], causes, _RCOND).T)[0].T
    for column in np.flatnonzero(_screen_for_drift(values, polynomials)).tolist():
        degree, shift_indices = _select_trend_and_shifts(values[column], polynomials)
        if len(shift_indices) == _MAX_SHIFTS:  # So many shifts are bursts in the dynamics, not deterministic terms.
            continue
        if degree:
            terms.degree = max(terms.degree, degree)
            terms.trend_columns.append(column)
        for index in shift_indices:
            if not (np.abs(change_indices - index) <= _MIN_SHIFT_DISTANCE).any():
                terms.shift_columns.setdefault(int(times[index]), []).append(column)
    shifts = terms.shift_columns
    while len(shifts) > min(len(times) // _MIN_STEPS, 4 * _MAX_SHIFTS):
        del shifts[min(shifts, key=lambda time: len(shifts[time]))]
    return terms


def _interpolate_missing(values: Floats, times: Ints) -> Floats:
    is_observed = ~np.isnan(values)
    if is_observed.all():
        return values
    return np.interp(times, times[is_observed], values[is_observed]) if is_observed.any() else np.zeros(len(values))


def _screen_for_drift(values: Floats, polynomials: Floats) -> Bools:
    """Return whether the orthonormal `polynomials` explain more of each row than they would of an AR(1) series."""
    explained = np.square(values @ polynomials.T).sum(axis=1)
    unexplained = np.einsum("ij,ij->i", values, values) + 1e-9 - explained
    lagged_products = np.einsum("ij,ij->i", values[:, 1:], values[:, :-1])
    autocorrelation = np.clip((lagged_products - explained) / (unexplained + 1e-9), 0, 0.9)
    expected = len(polynomials) * unexplained / values.shape[1]
    return explained * (1 - autocorrelation) / (1 + autocorrelation) > 2.5 * expected


def _select_trend_and_shifts(values: Floats, polynomials: Floats) -> tuple[int, list[int]]:
    """Return the trend's degree and the shifts' indices that minimise the penalised deviance of an autoregression."""
    margin = max(len(values) // 50, 8)
    best_model, min_cost = (0, list[int]()), np.inf
    for degree in (0, 1, 3, _MAX_DEGREE):
        shift_indices, basis = list[int](), polynomials[:degree]
        for _ in range(_MAX_SHIFTS + 1):
            penalty = bool(len(basis)) * _DRIFT_PENALTY + degree * _DEGREE_PENALTY + len(shift_indices) * _SHIFT_PENALTY
            cost = penalty - _compute_gain_over_autoregression(values, basis, shift_indices)
            if cost < min_cost:
                best_model, min_cost = (degree, shift_indices), cost
            if cost > min_cost + 3 * _SHIFT_PENALTY:
                break
            shift_indices = [*shift_indices, locate_mean_shift(compute_residuals(values, basis, _RCOND), margin)]
            basis = np.vstack([basis, np.arange(len(values)) >= shift_indices[-1]])
    return best_model


def _compute_gain_over_autoregression(values: Floats, basis: Floats, shift_indices: Sequence[int] = ()) -> float:
    """Return the reduction in deviance from adding `basis` to an autoregression of `values`.

    The first steps after each shift are excluded, or every large increment of a random walk would count as a shift.
    """
    order = _AUTOREGRESSION_ORDER
    windows = np.lib.stride_tricks.sliding_window_view(values, order + 1).T
    design = np.vstack([np.ones(windows.shape[1]), windows[:-1], basis[:, order:], windows[-1]])
    for index in shift_indices:
        design[:, index - order : index] = 0
    gram = design @ design.T
    # The sequential sums of squares of the response, ending with the residual one.
    sums_of_squares = np.linalg.cholesky(gram + 1e-11 * len(values) * np.eye(len(gram)))[-1] ** 2
    return float(len(values) * np.log(sums_of_squares[order + 1 :].sum() / sums_of_squares[-1]))


def _add_seasons(terms: DeterministicTerms, values: Floats, times: Ints, causes: Floats) -> None:
    """Add to `terms` one season at a time, each from the highest significant peak in the residuals' periodograms."""
    span = int(np.ptp(times)) + 1
    exponential_threshold = np.log(len(values) * span / _ALPHA)
    # The background is a median of few frequencies, so null peaks have a heavier tail than the exponential.
    threshold = _BAND_WIDTH * np.expm1(exponential_threshold / _BAND_WIDTH)
    for _ in range(_MAX_SEASONS):
        basis = np.vstack([terms.build_basis(times), build_legendre_basis(times, 1)[1:], causes])
        residuals = compute_residuals(values, basis, _RCOND)
        power, fft_length = _compute_relative_periodogram(residuals, times, span)
        peaks = power.max(axis=1)
        for column in np.argsort(-peaks)[: np.count_nonzero(peaks > threshold)]:
            peak_frequency = int(np.argmax(power[column])) / fft_length
            frequency = _refine_frequency(residuals[column], times, peak_frequency, 1 / fft_length)
            sinusoid = build_fourier_basis(times, 1 / frequency, 1)
            if _compute_gain_over_autoregression(residuals[column], sinusoid) > 2 * exponential_threshold:
                break
        else:
            return
        # A strong peak leaks into its neighbours, which would pass for the harmonics of a longer period.
        remainder = compute_residuals(residuals[[column]], sinusoid, _RCOND)
        other_power = _compute_relative_periodogram(remainder, times, span)[0][0]
        period = _find_fundamental_period(other_power, frequency, fft_length, span)
        harmonic_power = _get_harmonic_power(power, period, fft_length, min(_MAX_HARMONICS, len(times) // 20))
        is_duplicate = any(abs(period / other - 1) < _PERIOD_TOLERANCE for other in terms.harmonic_counts)
        if is_duplicate or not harmonic_power.size:
            return
        terms.harmonic_counts[period] = 1 + int(np.argmax(np.cumsum(harmonic_power - 2, axis=1).max(axis=0)))
        is_seasonal = harmonic_power.max(axis=1) > threshold / 2
        terms.season_columns[period] = sorted({int(column), *np.flatnonzero(is_seasonal).tolist()})


def _compute_relative_periodogram(values: Floats, times: Ints, span: int) -> tuple[Floats, int]:
    """Return each row's periodogram divided by its local background, and the FFT's length.

    Without seasonality, each ratio has a standard exponential distribution.
    """
    fft_length = 1 << (2 * span - 1).bit_length()
    # Prewhitening flattens the spectrum, so that the median over a band estimates the background.
    autocorrelation = compute_lag_one_autocorrelation(values, 1e-9 / values.shape[1])
    whitened = np.zeros((len(values), span), np.float32)
    whitened[:, times[1:] - times[0]] = values[:, 1:] - autocorrelation[:, None] * values[:, :-1]
    power = np.abs(np.fft.rfft(whitened, fft_length)[:, :-1]) ** 2
    band_size = min(1 << int(np.ceil(np.log2(_BAND_WIDTH * fft_length / span))), power.shape[1])
    bands = power.reshape(len(values), -1, band_size)
    background = np.partition(bands[:, :, ::2], band_size // 4, axis=2)[:, :, band_size // 4] / np.log(2)
    # Flooring a band at its neighbours' mean reduces variance, and false peaks on the flanks of a broad one.
    padded = np.pad(background, ((0, 0), (1, 1)), mode="edge")
    background = np.maximum(background, (padded[:, :-2] + padded[:, 2:]) / 2) + 1e-9 * span
    power = (bands / background[:, :, None]).reshape(power.shape)
    power[:, : _MIN_CYCLES * fft_length // span] = 0
    return power, fft_length


def _get_harmonic_power(power: Floats, period: float, fft_length: int, max_harmonics: int) -> Floats:
    """Return `power`, along its last axis, at the first harmonics of `period` up to the Nyquist frequency."""
    harmonics = np.arange(1, min(int(period / 2), max_harmonics) + 1)
    return power[..., np.minimum((harmonics * fft_length / period).round().astype(int), power.shape[-1] - 1)]


def _refine_frequency(values: Floats, times: Ints, frequency: float, radius: float) -> float:
    """Return the frequency within `radius` of `frequency` that maximises the periodogram, by grid search."""
    grid = frequency + radius * np.linspace(-1, 1, 41)
    return float(grid[np.argmax(np.abs(np.exp(2j * np.pi * grid[:, None] * times) @ values))])


def _find_fundamental_period(power: Floats, frequency: float, fft_length: int, span: int) -> float:
    """Return the period of which `frequency` is a harmonic: a whole number of steps, if one fits as well.

    `power` is the relative periodogram without that frequency.
    """

    def compute_period(harmonic: int) -> float:
        period = harmonic / frequency
        return float(round(period)) if abs(harmonic / round(period) - frequency) < 0.2 / span else period

    def score_harmonic(harmonic: int) -> float:
        period = compute_period(harmonic)
        excess_power = np.cumsum(_get_harmonic_power(power, period, fft_length, _MAX_HARMONICS) - 4)
        return float(excess_power[harmonic - 1 :].max(initial=-4 * harmonic)) - 2 * np.log(period)

    harmonics = [k for k in range(1, _MAX_HARMONICS + 1) if k == 1 or k / frequency < span / _MIN_CYCLES]
    return compute_period(max(harmonics, key=score_harmonic))
