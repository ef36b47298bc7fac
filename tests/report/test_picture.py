import re

import numpy as np
import pandas as pd

import propter
from propter.report.picture import NEGATIVE_COLOUR, POSITIVE_COLOUR, UNSIGNED_COLOUR


def test_nonmonotonic_edge_is_drawn_unsigned():
    dose, noise = np.random.default_rng(0).uniform(0, 3, (2, 500))
    data = pd.DataFrame({"dose": dose, "growth": noise - 3 * (dose - 1.9) ** 2})
    picture = propter.fit(data, propter.Graph([("dose", "growth")]))._repr_svg_()
    assert [colour in picture for colour in (UNSIGNED_COLOUR, POSITIVE_COLOUR, NEGATIVE_COLOUR)] == [True, False, False]


def test_series_is_drawn_as_summary_graph():
    x, noise = np.random.default_rng(0).normal(size=(2, 500))
    result = propter.discover(pd.DataFrame({"x": x, "y": np.roll(x, 2) + noise}), "boss", lags=2)
    assert sorted(re.findall(r"(lag 2|[xy]\S*)</text>", result._repr_svg_())) == ["lag 2", "x", "y"]


def test_saving_large_graph_prints_nothing(tmp_path, capfd):
    result = propter.discover(propter.simulate(500, 200).data, "pc", progress=False)
    assert (result.save(tmp_path) / "graph.svg").read_text("utf-8").count('class="node"') == 500
    assert capfd.readouterr() == ("", "")
