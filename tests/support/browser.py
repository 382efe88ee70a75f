"""Headless Chromium, from PATH. Import the fixtures `browser` and `open_tab` where they are needed."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

WAIT = 60_000  # ms
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    """For a module only: while Playwright runs, its thread cannot start an event loop of its own."""
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=WAIT)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_QUIET) as chromium:
        yield chromium


@pytest.fixture
def open_tab(browser):
    """The test fails if a script fails, the content security policy is broken, or another site is asked for."""
    contexts, faults = [], []

    def opened(url, **settings):
        contexts.append(browser.new_context(**{"viewport": {"width": 1366, "height": 900}} | settings))
        tab = contexts[-1].new_page()
        tab.set_default_timeout(WAIT)
        own = (url.partition("#")[0], "data:", "blob:")
        tab.on("pageerror", lambda error: faults.append(error.stack))
        tab.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        tab.goto(url)
        return tab

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


def drawn(tab, chart, trace):
    """The times on the axis and the values of a trace's points, as Plotly has placed them."""
    points = tab.eval_on_selector(
        chart, f"(chart) => chart.calcdata.at({trace}).map(({{ x, y }}) => [x ?? NaN, y ?? NaN])"
    )
    return [time for time, _ in points], [value for _, value in points]


def drag_across(tab, chart, start, end):
    """Between two shares of the chart's width."""
    chart.scroll_into_view_if_needed()
    box = chart.locator(".nsewdrag").first.bounding_box()
    tab.mouse.move(box["x"] + start * box["width"], box["y"] + box["height"] / 2)
    tab.mouse.down()
    tab.mouse.move(box["x"] + end * box["width"], box["y"] + box["height"] / 2, steps=4)
    tab.mouse.up()
