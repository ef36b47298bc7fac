"""Chart axes with round ticks, whose labels keep every digit needed to distinguish them."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

type Tick = tuple[float, str]  # A position from 0 to 100, and its label.


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    logarithmic: bool = False

    @classmethod
    def from_values(cls, *values: Any, margin: float = 0.04) -> Self:
        """Return the axis that spans the finite `values`, padded by the fraction `margin` of their range."""
        finite = np.array(values, float).ravel()
        finite = finite[np.isfinite(finite)]
        low, high = float(finite.min()), float(finite.max())
        padding = margin * (high - low) or abs(high) / 2 or 1.0
        return cls(low - padding, high + padding)

    def to_position(self, value: Any) -> Any:
        """Map a value or an array to positions from 0 at `low` to 100 at `high`."""
        transform = np.log if self.logarithmic else np.asarray
        fraction = (transform(value) - transform(self.low)) / (transform(self.high) - transform(self.low))
        return np.round(100 * np.clip(fraction, 0, 1), 1)

    def build_ticks(self, max_intervals: int = 5) -> list[Tick]:
        if self.logarithmic:
            exponents = range(math.ceil(math.log10(self.low)), math.floor(math.log10(self.high)) + 1)
            stride = math.ceil(len(exponents) / max_intervals) or 1
            return [self._build_tick(10.0**exponent, -exponent) for exponent in exponents[::stride]]
        step = self.choose_step(max_intervals)
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [self._build_tick(multiple * step, -math.floor(math.log10(step) + 1e-9)) for multiple in multiples]

    def choose_step(self, max_intervals: int) -> float:
        """Return the smallest step, 1, 2 or 5 times a power of ten, that spans the axis in `max_intervals`."""
        span = self.high - self.low
        magnitude = 10.0 ** math.floor(math.log10(span / max_intervals))
        return next(factor * magnitude for factor in (1, 2, 5, 10) if span / (factor * magnitude) <= max_intervals)

    def _build_tick(self, value: float, decimals: int) -> Tick:
        separator = "" if max(abs(self.low), abs(self.high)) < 10_000 else ","  # A year takes none.
        label = f"{value + 0.0:{separator}.{max(decimals, 0)}f}" if -9 < decimals < 7 else f"{value:.12g}"
        return float(self.to_position(value)), label.replace("-", "−", 1) if value < 0 else label


def format_line_points(x_positions: Any, y_positions: Any) -> list[str]:
    """Return SVG points in the 300 by 150 plot area of the `line_chart` macro."""
    return [f"{3 * x:.0f},{150 - 1.5 * y:.0f}" for x, y in zip(x_positions, y_positions, strict=True)]
