"""Matplotlib plots of an incident's suspects."""

from collections.abc import Collection
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from propter.data.clock import Clock
from propter.effects.root_causes.incident import Incident
from propter.effects.root_causes.traces import compute_trace


def plot_traces(incident: Incident, names: Collection[str], clock: Clock) -> Any:
    """Draw each column over its usual range, in a new figure, and return the array of axes."""
    figure_size = 8, 0.6 + 1.6 * len(names)
    all_axes = plt.subplots(len(names), sharex=True, squeeze=False, figsize=figure_size, layout="constrained")[1][:, 0]
    for axes, name in zip(all_axes, names, strict=True):
        trace = compute_trace(incident, name)
        times = clock.convert_times(trace.time.to_numpy())
        axes.fill_between(times, trace.low, trace.high, color="grey", alpha=0.25, linewidth=0)
        axes.plot(times, trace.value)
        axes.axvline(clock.convert_times(np.array([incident.start]))[0], color="grey", linestyle="--")
        axes.set_title(trace.attrs["label"], loc="left", parse_math=False)
    return all_axes
