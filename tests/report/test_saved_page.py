"""The saved report in a browser."""

from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import propter
from tests.report.helpers import download_file, search_column, select_pair, simulate_clinic

ADVERSARIAL_NAMES = [
    "=cmd|' /C calc'!A0",
    '"><script>alert(1)</script>',
    "größe \\N &amp;",
    "温度",
    "{{ 7 * 7 }}</svg>",
]


@pytest.fixture(scope="module")
def saved_report(tmp_path_factory):
    result = propter.discover(simulate_clinic(), fixed=["age", "treatment"])
    return result, (result.save(tmp_path_factory.mktemp("clinic")) / "report.html").as_uri()


def read_explanation(page):
    return " ".join(f"{page.inner_text('#claim')} {page.inner_text('#why')}".split())


def to_page_text(explanation):
    return explanation.replace("'", "").replace("->", "→")


def test_page_explains_pairs_without_network_requests(saved_report, page):
    result, url = saved_report
    page.goto(url)
    page.locator("#canvas .edge", has_text="age → tumour size").dispatch_event("click")
    assert read_explanation(page) == to_page_text(result.explain("age", "tumour size"))
    assert page.locator(".pair-plot .mean-point").count() >= 5
    assert page.locator(".pair-plot .row-point").count() == 0
    search_column(page, "TREAT")
    assert page.locator("#canvas .node > text").all_text_contents() == ["treatment", "tumour size"]
    page.locator("#canvas .edge").dispatch_event("click")
    assert {"drug", "placebo"} <= set(page.locator(".pair-plot title").all_text_contents())
    select_pair(page, "age", "pain")
    assert read_explanation(page) == to_page_text(result.explain("age", "pain"))
    assert page.requested_urls == [url]


def test_include_rows_draws_scatter_plot(saved_report, page, tmp_path):
    page.goto((saved_report[0].save(tmp_path, include_rows=True) / "report.html").as_uri())
    page.locator("#canvas .edge", has_text="age → tumour size").dispatch_event("click")
    assert page.locator(".pair-plot .row-point").count() == 300


def test_keyboard_controls_viewport_selection_and_table(saved_report, page):
    page.goto(saved_report[1])

    def read_view_box():
        return [float(number) for number in page.get_attribute("#canvas", "viewBox").split()]

    x, _, width, _ = read_view_box()
    page.press("#canvas", "ArrowRight")
    assert read_view_box()[0] > x
    page.press("#canvas", "+")
    assert read_view_box()[2] < width
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    assert page.inner_text("#panel h2").startswith("age")
    page.keyboard.press("Escape")
    assert page.locator("#canvas .node").count() == 4

    page.press("#edge-table th button:text('Slope')", "Enter")
    slopes = [float(text) for text in page.locator("#edge-table td:last-child").all_inner_texts()]
    assert slopes == pytest.approx(sorted(saved_report[0].weights), rel=0.01)
    page.fill("#filter", "pain")
    assert page.locator("#edge-table tbody tr:visible").count() == 1
    page.emulate_media(media="print")
    assert page.locator("#edge-table tbody tr:visible").count() == len(slopes)


def test_same_search_works_twice(saved_report, page):
    page.goto(saved_report[1])
    for _ in range(2):
        page.focus("#search")
        page.keyboard.type("pain\n")
        assert page.inner_text("#panel h2").startswith("pain")
        page.click("#whole-graph")


def test_slider_and_trust_bar_match_picture_and_panel(saved_report, page, tmp_path):
    probabilities = saved_report[0].probabilities * 0
    for cause, effect, probability in [
        ("age", "tumour size", 0.9),
        ("treatment", "tumour size", 0.4),
        ("tumour size", "pain", 0.6),
        ("pain", "tumour size", 0.3),
    ]:
        probabilities.loc[cause, effect] = probability
    page.goto((replace(saved_report[0], probabilities=probabilities).save(tmp_path) / "report.html").as_uri())
    labels = page.locator("#verdict [data-grade]").all_inner_texts()
    assert labels == ["1 likely, with a direction", "1 no sure direction", "1 doubtful"]
    assert page.locator("#legend span").all_inner_texts()[-3:] == labels
    dashes = page.locator("#canvas .edge > path:nth-child(2)").evaluate_all(
        "all => all.map(path => path.getAttribute('stroke-dasharray'))"
    )
    assert len(set(dashes)) == 3
    page.click("[data-grade=doubtful]")
    assert page.locator("#canvas .edge:not(.faded) title").all_text_contents() == ["treatment → tumour size"]

    search_column(page, "tumour size")
    page.locator("#slider").fill("0.5")
    assert page.locator("#panel li button").all_inner_texts() == ["age", "pain"]
    assert page.locator("#canvas .node > text").all_text_contents() == ["tumour size", "age", "pain"]


def test_corrections_download_as_knowledge_file(saved_report, page):
    page.goto(saved_report[1])
    page.click("#edge-table tr:has-text('pain')")
    page.click("button:text('Confirm')")
    page.dblclick("button:text('Reverse')")
    page.click("#edge-table tr:has-text('treatment')")
    page.click("button:text('Remove')")
    search_column(page, "height")
    page.click("button:text('It causes nothing here')")
    page.click("button:text('It is the outcome')")
    page.click("#undo")
    assert "--knowledge knowledge.toml" in page.inner_text("#answers")
    knowledge = propter.Knowledge.read(download_file(page, "#download-knowledge"))
    assert knowledge == propter.Knowledge(
        required=[("pain", "tumour size")],
        non_adjacent=[("treatment", "tumour size")],
        fixed=["age", "treatment"],
        final=["height"],
    )


def test_column_names_are_escaped_in_page_and_downloads(page, tmp_path):
    data = propter.simulate(5, 120, degree=3, noise="uniform").data.set_axis(ADVERSARIAL_NAMES, axis=1)
    result = propter.discover(data, min_probability=0.05)
    page.goto((result.save(tmp_path) / "report.html").as_uri())
    for row in page.locator("#edge-table tbody tr").all():
        row.dispatch_event("click")
        assert set(page.locator("#claim b").all_inner_texts()) <= set(ADVERSARIAL_NAMES)
    files = {}
    for kind in ("svg", "png", "csv"):
        page.click("#downloads summary")
        files[kind] = download_file(page, f"[data-download={kind}]")
    texts = {element.text for element in ElementTree.parse(files["svg"]).iter("{http://www.w3.org/2000/svg}text")}
    assert texts > {*ADVERSARIAL_NAMES, "cause to effect"}
    assert files["png"].read_bytes().startswith(b"\x89PNG")
    assert propter.Graph.read(files["csv"]) == result.graph

    page.locator("#slider").fill("0.9")
    assert 0 < page.locator("#canvas .edge").count() == (result.edges.probability >= 0.895).sum()


def test_wide_table_renders_on_narrow_screen_and_in_print(page, tmp_path):
    data = propter.simulate(80, 300).data
    result = propter.discover(data, "boss")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto((result.save(tmp_path) / "report.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    # This pair's correlation is too weak for a precomputed explanation.
    correlations = data.corr().x1
    other = (correlations - 0.03).abs().idxmin()
    select_pair(page, "x1", other)
    assert f"Their correlation is {correlations[other]:.2f}." in read_explanation(page)
    page.emulate_media(media="print")
    assert page.locator("#edge-table tbody tr:visible").count() == len(result.edges)
    assert not page.is_visible("#panel")


def test_every_equivalent_cyclic_model_can_be_displayed(page, tmp_path):
    weights = np.zeros((5, 5))
    weights[[0, 1, 2, 2, 3, 4], [1, 2, 1, 3, 4, 3]] = 1.2, 0.8, -0.6, 1, 0.6, 0.5
    noise = np.random.default_rng(0).exponential(size=(4000, 5))
    result = propter.discover(pd.DataFrame(noise @ np.linalg.inv(np.eye(5) - weights), columns=[*"abcde"]), "ling-dg")
    page.goto((result.save(tmp_path) / "report.html").as_uri())
    assert len(result.models) == 4
    for number, model in enumerate(result.models[1:], 2):
        figure, differing_edges = (
            page.locator("#model-pair figure").last,
            set(model.graph.edges) - set(result.models[0].graph.edges),
        )
        assert f"Model {number}: {'stable' if model.stable else 'unstable'}" in figure.inner_text()
        assert f"Purple: {len(differing_edges)} edge" in figure.inner_text()
        edge_labels = sorted(map(float, figure.locator(".edge text").all_text_contents()))
        assert edge_labels == pytest.approx(sorted(model.weights.to_numpy()[model.weights != 0]), rel=0.05)
        page.locator("#next-model").dispatch_event("click")
