"""Static HTML for `_repr_html_`. Text is escaped, and a picture is an <img>, in which no script can run."""

import io
from base64 import b64encode
from collections.abc import Callable, Iterable
from html import escape
from importlib.util import find_spec
from typing import Any

lazy import matplotlib.pyplot as plt
lazy import numpy as np
lazy import pandas as pd
lazy from matplotlib.text import Text

from propter.core.formatting import format_count, format_number

_MAX_TABLE_ROWS = 50


def render_output(*blocks: str) -> str:
    """Join rendered blocks. The classes stop MathJax from typesetting the text between two dollar signs."""
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: 60rem">{"".join(blocks)}</div>'


def render_text(text: str) -> str:
    return f'<p style="white-space: pre-wrap">{escape(text)}</p>'


def render_table(frame: pd.DataFrame) -> str:
    """Render the first `_MAX_TABLE_ROWS` rows, without the columns that are empty."""
    if frame.empty:
        return ""
    shown = frame.head(_MAX_TABLE_ROWS).dropna(axis="columns", how="all")
    table = shown.to_html(index=False, border=0, na_rep="", formatters=dict.fromkeys(shown, _format_cell))
    omitted_count = len(frame) - len(shown)
    return table + render_text(f"... and {omitted_count:,} more") * bool(omitted_count)


def render_details(summary: str, block: str) -> str:
    """Return `block` collapsed under the text `summary`, or "" if it is empty."""
    return block and f"<details><summary>{escape(summary)}</summary>{block}</details>"


def render_notes(notes: Iterable[str]) -> str:
    items = [f"<li>{escape(note)}</li>" for note in notes]
    return render_details(format_count(len(items), "note"), f"<ul>{''.join(items)}</ul>" * bool(items))


def render_svg(svg: bytes, description: str) -> str:
    source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
    return f'<img src="{source}" alt="{escape(description)}" style="max-width: 100%">'


def render_plot(draw_plot: Callable[[], Any], description: str) -> str:
    """Render the figure of the axes that `draw_plot` returns, and close it. Without the extra `plot`, return ""."""
    if find_spec("matplotlib") is None:
        return ""
    figure = np.ravel(draw_plot())[0].figure
    plt.close(figure)  # Otherwise the inline backend would display it a second time.
    for text in figure.findobj(Text):
        text.set_parse_math(False)
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return render_svg(buffer.getvalue(), description)


def _format_cell(cell: object) -> str:
    return "" if pd.isna(cell) else format_number(cell) if isinstance(cell, float) else str(cell)
