import shutil

import pytest
lazy from playwright.sync_api import sync_playwright

_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_UNUSED_FEATURES = (
    "MediaRouter,OptimizationHints,Translate,"  # These use the network, and the others a third of the CPU time.
    "BackForwardCache,RenderDocument,InitialWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup"
)
_VIEWPORT = {"width": 1366, "height": 768}


@pytest.fixture(scope="package")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        flags = [*_OFFLINE_FLAGS, "--disable-gpu", f"--disable-features={_UNUSED_FEATURES}"]
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture(scope="package")
def tabs(browser):
    """Return two tabs, which the tests share, since a new one costs more than most of them."""
    context = browser.new_context(viewport=_VIEWPORT, device_scale_factor=0.25)  # Fewer pixels to paint.
    context.set_default_timeout(120_000)  # The first search may have to compile.
    tabs = [context.new_page(), context.new_page()]
    for tab in tabs:
        tab.errors, tab.requested_urls = [], []
        tab.on("pageerror", lambda error, tab=tab: tab.errors.append(error))
        tab.on("dialog", lambda dialog, tab=tab: tab.errors.append(dialog.message) or dialog.accept())
        tab.on("console", lambda line, tab=tab: "status of 4" in line.text or tab.errors.append(line.text))
        tab.on("request", lambda request, tab=tab: tab.requested_urls.append(request.url))
    return tabs


def _lend_tab(tab):
    """Yield `tab`, which records its `requested_urls`, and fail the test on any script error, dialog or log line."""
    tab.errors, tab.requested_urls = [], []
    yield tab
    errors = tab.errors[:]
    tab.goto("about:blank")
    tab.set_viewport_size(_VIEWPORT)
    tab.emulate_media(media="screen")
    assert errors == []


@pytest.fixture
def page(tabs):
    yield from _lend_tab(tabs[0])


@pytest.fixture
def second_page(tabs):
    yield from _lend_tab(tabs[1])
