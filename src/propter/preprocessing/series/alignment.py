"""Alignment of metrics that are sampled at different times, as by a scraper or a historian, on one time grid."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from propter.core.arrays import Floats, Ints
from propter.data.time_index import round_duration
from propter.io.columns import LOW_CARDINALITY

_MAX_JITTER = 0.3  # As a fraction of a metric's median interval.
_MIN_FILLED_FRACTION = 0.9


@dataclass(frozen=True, eq=False)
class TimeGrid:
    """The rows of a wide table, sorted by group and then by time. A sample is a row of the long table.

    Attributes:
        source_samples: for each row, a sample of the same group; unless `is_resampled`, also of the same time.
        samples_by_metric: each metric's samples, in the order of the rows.
        max_ages: for each metric, how long a sample is carried forward into rows that have none.
        is_resampled: whether `times` are multiples of `step_size`, and not the samples' own.
    """

    times: Floats
    groups: Ints
    row_by_sample: Ints
    source_samples: Ints
    metric_by_sample: Ints
    samples_by_metric: list[Ints]
    max_ages: Floats
    step_size: float
    is_resampled: bool

    @classmethod
    def from_samples(cls, times: Floats, metrics: Ints, groups: Ints, is_datetime: bool) -> Self:
        """Choose the median period of the periodic metrics as the step. The other metrics are recorded on change."""
        samples_by_metric = np.split(np.lexsort((times, groups, metrics)), np.cumsum(np.bincount(metrics))[:-1])
        intervals = [compute_intervals(times[samples], groups[samples]) for samples in samples_by_metric]
        intervals = [each[each > 0] for each in intervals]
        periods = np.array([*map(_estimate_period, intervals)])
        if is_periodic := bool(np.isfinite(periods).any()):
            step_size = float(np.quantile(periods[np.isfinite(periods)], 0.5, method="higher"))
        else:
            step_size = max(
                np.median(np.concatenate(intervals)) if any(map(len, intervals)) else 1, np.ptp(times) / len(times)
            )
        step_size = round_duration(step_size, is_datetime)

        gaps = compute_intervals(times, groups)
        gaps = gaps[gaps > 0]
        is_synchronous = len(times) >= _MIN_FILLED_FRACTION * (len(gaps) + groups.max() + 1) * len(periods)
        max_ages = np.where((periods > 1.5 * step_size) & ~is_synchronous, periods - step_size / 2, 0)
        is_on_grid = is_periodic and np.sum(gaps < (1 - _MAX_JITTER) * step_size) <= 0.01 * len(gaps)
        if is_resampled := not (is_synchronous or is_on_grid):
            grid_times, steps = None, _assign_steps(times / step_size, metrics)
        else:
            grid_times, steps = np.unique(times, return_inverse=True)
        first_step, step_count = steps.min(), np.ptp(steps) + 1
        keys = groups * step_count + steps - first_step
        sample_keys, first_samples = np.unique(keys, return_index=True)
        row_keys = sample_keys
        if is_resampled and not is_periodic:  # A step in which nothing changes is a row too.
            runs = np.split(sample_keys, np.flatnonzero(np.diff(sample_keys // step_count)) + 1)
            row_keys = np.concatenate([np.arange(run[0], run[-1] + 1) for run in runs])
        row_groups, row_steps = np.divmod(row_keys, step_count)
        return cls(
            (row_steps + first_step) * step_size if grid_times is None else grid_times[row_steps],
            row_groups,
            np.searchsorted(row_keys, keys),
            first_samples[np.searchsorted(sample_keys, row_keys, "right") - 1],
            metrics,
            samples_by_metric,
            max_ages,
            step_size,
            is_resampled,
        )

    def resample_values(self, values: pd.Series, samples: Ints) -> pd.Series:
        """Return one metric's mean in each row; for a state, or a metric that is carried forward, its last value."""
        max_age, by_row = self.max_ages[self.metric_by_sample[samples[0]]], values.groupby(self.row_by_sample[samples])
        is_state = values.dtype.kind != "f" or values.nunique() <= LOW_CARDINALITY
        aggregated = by_row.last() if is_state or max_age else by_row.mean()
        rows = aggregated.index.to_numpy()
        latest = np.searchsorted(rows, np.arange(len(self.times)), "right") - 1
        is_valid = (latest >= 0) & (self.groups == self.groups[rows[latest]])
        is_valid &= self.times - self.times[rows[latest]] <= max_age
        return aggregated.iloc[latest].reset_index(drop=True).where(is_valid)


def compute_intervals(times: Floats, series: Ints) -> Floats:
    """Return the time differences between consecutive samples of each series."""
    order = np.lexsort((times, series))
    return np.diff(times[order])[np.diff(series[order]) == 0]


def _estimate_period(intervals: Floats) -> float:
    """Return the mean of the intervals near their median, or infinity if fewer than half are."""
    if len(intervals) < 3:
        return np.inf
    is_typical = np.abs(intervals / np.median(intervals) - 1) < _MAX_JITTER
    return float(intervals[is_typical].mean()) if is_typical.mean() > 0.5 else np.inf


def _assign_steps(offsets: Floats, metrics: Ints) -> Ints:
    """Round `offsets`, in steps, after removing each metric's phase, so that jitter moves no sample to another step."""
    phasors = np.exp(2j * np.pi * (offsets % 1))
    by_metric = (np.bincount(metrics, phasors.real) + 1j * np.bincount(metrics, phasors.imag)) / np.bincount(metrics)
    center = np.angle(by_metric.sum())
    phases = (center + np.angle(by_metric * np.exp(-1j * center)) * (np.abs(by_metric) > 0.5)) / (2 * np.pi)
    return np.round(offsets - phases[metrics]).astype(np.int64)
