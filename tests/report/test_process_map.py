"""The process map in a browser."""

from xml.etree import ElementTree

import propter
from tests.report.helpers import download_file

MEASURE_SMALLEST_TEXT = """Math.min(...[...document.querySelectorAll("#map-frame > :not([hidden]) text")].map(
    (text) => text.getScreenCTM().a * text.getAttribute("font-size")))"""


def test_map_is_legible_and_has_zoom_paths_and_download(page, tmp_path):
    result = propter.process(propter.simulate_process(200).log, method="boss")
    page.goto((result.save(tmp_path) / "report.html").as_uri())
    initial_size, arrows = page.evaluate(MEASURE_SMALLEST_TEXT), page.locator("#map-frame > :not([hidden]) .edge")
    assert initial_size >= 12
    page.click("[data-map=in]")
    assert page.evaluate(MEASURE_SMALLEST_TEXT) > initial_size
    default_count = arrows.count()
    page.fill("#map-paths", "0")
    assert page.inner_text("#map-path-count").startswith(f"{arrows.count()} of ")
    assert arrows.count() < default_count
    image = ElementTree.parse(download_file(page, "[data-map=svg]"))
    assert len(image.findall(".//*[@class='edge']")) == arrows.count()
