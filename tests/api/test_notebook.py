"""Display in a notebook, `plot()`, and the example notebook."""

import ast
import json
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import propter
from propter.core import notebook
from tests.helpers import EXAMPLES

CAUSE, OUTCOME = '"><script>alert(1)</script>', r"cost $\frac$ <b>"


@pytest.fixture(autouse=True)
def close_figures():
    plt.close("all")
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data():
    cause, noise = np.random.default_rng(0).normal(size=(2, 200))
    return pd.DataFrame({CAUSE: cause, OUTCOME: 2 * cause + noise + 20 * (np.arange(200) >= 190)})


@pytest.fixture(scope="module")
def result(data):
    return propter.fit(data[:190], propter.Graph([(CAUSE, OUTCOME)]))


def test_html_has_picture_and_escapes_names(data, result):
    causes = propter.find_root_causes(data.reset_index(), time="index", start=190, graph=result.graph, lags=0)
    for displayed in (result, result.effect(CAUSE, OUTCOME), result.drivers(OUTCOME), causes):
        html = displayed._repr_html_()
        assert html.count('<img src="data:image/svg+xml;base64,') == 1
        assert "&lt;script&gt;" in html
        assert not re.search("<(script|b>)", html)
    assert not plt.get_fignums()


def test_html_has_only_text_without_estimate_or_matplotlib(result, monkeypatch):
    assert "No column was found" in result.drivers(CAUSE)._repr_html_()
    assert "<img" not in result.effect(OUTCOME, CAUSE)._repr_html_()
    monkeypatch.setattr(notebook, "find_spec", lambda name: None)
    html = result.effect(CAUSE, OUTCOME)._repr_html_()
    assert "95%" in html
    assert "<img" not in html


def test_plot_returns_axes(result):
    assert len(result.plot().images) == 1
    drivers, given_axes = result.drivers(OUTCOME), plt.subplots()[1]
    assert drivers.plot(given_axes) is given_axes
    intervals, points = given_axes.collections
    assert intervals.get_segments()[0][:, 0].tolist() == [drivers.low[0], drivers.high[0]]
    assert points.get_offsets()[0, 0] == drivers.effect[0]
    assert type(drivers[["cause", "effect"]]) is pd.DataFrame


def test_example_notebook_runs_and_displays_pictures():
    scope, picture_count = {}, 0
    for cell in json.loads((EXAMPLES / "walkthrough.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            *statements, last = ast.parse("".join(cell["source"])).body
            exec(ast.unparse(statements), scope)
            displayed = eval(ast.unparse(last), scope)
            picture_count += "<img" in getattr(displayed, "_repr_html_", str)()
    assert picture_count == 4
    assert scope["effect"].low < 5.7 < scope["effect"].high
    assert displayed.tolist() == ["spend"]
