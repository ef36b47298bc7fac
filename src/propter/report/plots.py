"""The graph's picture on Matplotlib axes."""

import io
from typing import Any

import matplotlib.pyplot as plt

from propter.discovery.record import Discovery
from propter.report.picture import PNG_DPI, draw_graph

_MAX_FIGURE_INCHES = 16


def plot_graph(result: Discovery, axes: Any = None) -> Any:
    """Draw on `axes`, or on those of a new figure of the picture's size, and return them."""
    image = plt.imread(io.BytesIO(draw_graph(result, "png")))
    height, width = image.shape[:2]
    if axes is None:
        dpi = max(PNG_DPI, max(height, width) / _MAX_FIGURE_INCHES)
        axes = plt.figure(figsize=(width / dpi, height / dpi), dpi=dpi).add_axes((0, 0, 1, 1))
    axes.imshow(image)
    axes.set_axis_off()
    return axes
