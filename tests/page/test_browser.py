import csv
import math
import re
from pathlib import Path

from playwright.sync_api import expect

from tagcast.adapters.base import Health
from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.advice import LoopCause, LoopMode, LoopState
from tagcast.reasons.connections import LinkState, TagProblem
from tagcast.times import MINUTE, parse_time
from tests.page.site import MARKUP, PRIMED, RECORD, SENSOR, TOKEN, make_plant, running, warm_up
from tests.support.browser import drag_across, drawn
from tests.support.mqtt import until
from tests.support.plant import at, changed

BERLIN = {"timezone_id": "Europe/Berlin"}
LABS = -1  # the last trace


def submit(tab, verb, **fields):
    for name, text in ({"who": "night shift"} | fields).items():
        tab.fill(f"dialog [name={name.replace('_', '-')}]", text)
    tab.locator("dialog").get_by_role("button", name=verb).click()


def shown(tab, where):
    return float(tab.inner_text(f"{where} .reading .live"))


def test_the_overview_follows_the_plant_and_leads_to_the_sensor(site, open_tab):
    runner = site.service.engine.runners["y"]
    tab = open_tab(site.url, **BERLIN)
    expect(tab.locator("#clock")).to_have_text("Data time 2024-03-11 09:21:00 UTC+01:00")
    assert abs(shown(tab, "#sensors") - runner.forecasts[0].value) < 0.01
    tab.check("#abnormal")
    expect(tab.locator("#sensors")).to_have_text("No sensor matches.")
    site.feed(2, changed(RECORD, "b", slice(PRIMED, None), math.nan))
    expect(tab.locator("#sensors")).to_contain_text("Uncertainbad quality: b")
    tab.get_by_role("link", name="y", exact=True).click()
    expect(tab.locator("#inputs tbody tr").first).to_have_text(re.compile("^b.*Bad quality$"))
    site.feed(3)
    expect(tab.locator("#value")).to_contain_text("at 09:25")
    assert abs(shown(tab, "#value") - runner.forecasts[0].value) < 0.01
    expect(tab.locator("#advice")).to_contain_text(re.compile(r"by 09:\d\d(?! UTC)"))
    expect(tab.locator("#score")).to_contain_text(site.sensor()["scores"][0]["headline"])


def test_the_trend_shows_labs_at_their_local_sample_time_and_zooms(site, open_tab):
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    tab.wait_for_selector("#trend .scatterlayer .point")
    tab.get_by_role("button", name="8 h").click()
    times, values = until(lambda: len((labs := drawn(tab, "#trend", LABS))[0]) == 47 and labs, 60)
    assert (times[-1], values[-1]) == (at(490), RECORD.series["y"].values[49])
    drag_across(tab, tab.locator("#trend"), 0.5, 0.7)
    expect(tab.locator("#trend-title")).to_contain_text("zoomed in")
    first, *_, last = drawn(tab, "#trend", LABS)[0]
    assert at(265) < first < last < at(375)
    tab.locator("#trend .nsewdrag").first.dblclick(force=True)
    expect(tab.get_by_role("button", name="8 h")).to_have_attribute("aria-pressed", "true")
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Lab results").click()
    rows = list(csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))
    assert (len(rows), rows[-1]["sampled"]) == (47, "2024-03-11T09:10:00+01:00")
    with tab.expect_popup() as report:
        tab.get_by_role("link", name="Report on this period").click()
    expect(report.value.locator("header")).to_contain_text("2024-03-11 01:21 to 2024-03-11 09:21")
    expect(report.value.locator("#forecast-1-1 .pairs .point")).to_have_count(47)


def test_an_operator_enters_corrects_and_excludes(site, open_tab):
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    tab.get_by_role("button", name="Enter a result").click()
    submit(tab, "Save", value="50,550", start_time="09:17")
    expect(tab.locator("dialog .error")).to_contain_text("could mean 50.550 or 50550")
    submit(tab, "Save", value="505,5", start_time="09:10")
    expect(tab.locator("dialog .error")).to_contain_text("There is already")
    submit(tab, "Save", start_time="09:17")
    expect(tab.locator("#done")).to_have_text(
        "Recorded 505.5 % for y. It will be checked with the next inputs, and may then be held."
    )
    site.feed()
    expect(tab.locator("#notices")).to_contain_text("505.5 %, sampled 09:17, is held: far from the forecast")
    tab.locator("#notices").get_by_role("button", name="Correct").click()
    submit(tab, "Save", value="50,55")
    expect(tab.locator("#done")).to_have_text("Recorded 50.55 % for y.")
    site.feed()
    expect(tab.locator("#notices")).to_be_empty()
    stored = site.service.history.results("y", "y", at(497), at(497))
    assert (stored["value"], stored["state"]) == ([50.55], ["learned"])
    for opener, verb, fields in [
        ("Reject", "Reject", {}),
        ("Accept", "Accept", {}),
        ("Exclude a period", "Exclude", {"start_time": "05:00", "end_time": "06:00"}),
        ("Include again", "Include", {}),
        ("Pause learning", "Pause", {}),
        ("Resume learning", "Resume", {}),
        ("Reset the bias", "Reset", {}),
    ]:
        tab.get_by_role("button", name=opener).first.click()
        submit(tab, verb, **fields)
        expect(tab.locator("#audit tbody tr").first).to_contain_text(verb)
    audit = site.service.history.audit("y", 20)
    assert audit["kind"] == "enter correct reject accept exclude include pause resume reset-bias".split()  # noqa: SIM905
    assert (audit["start"][4], audit["end"][4]) == (at(240), at(300))


def test_a_sample_time_at_a_clock_change_is_never_guessed(tmp_path, open_tab):
    with running(make_plant(tmp_path)) as site:
        site.service.engine.router.deliver(Sample("a", now := parse_time("2024-10-27T03:00:00Z"), 10.0))
        site.settle(now)
        tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
        tab.get_by_role("button", name="Enter a result").click()
        submit(tab, "Save", value="50", start_date="2024-03-31", start_time="02:30")
        expect(tab.locator("dialog .error")).to_contain_text("does not exist")
        submit(tab, "Save", start_date="2024-10-27")
        tab.select_option("dialog select", label="After the clocks went back (UTC+01:00)")
        submit(tab, "Save")
        expect(tab.locator("#audit")).to_contain_text("Entered 50")
        assert site.service.history.audit("y", 9)["start"] == [now - 90 * MINUTE]


def test_lost_contact_is_unmistakable_and_ends_by_itself(site, open_tab):
    tab = open_tab(site.url)
    value = tab.locator("#sensors .reading .live")
    expect(value).to_have_css("text-decoration-line", "none")
    with site.stuck():  # the server takes the request, and says nothing
        expect(tab.locator("#lost")).to_contain_text("No contact")
        expect(value).to_have_css("text-decoration-line", "line-through")
    expect(tab.locator("#lost")).to_be_hidden()
    site.stop()
    expect(tab).to_have_title(re.compile("^NO CONTACT"))


def test_names_and_comments_stay_text_on_a_narrow_screen(tmp_path, open_tab):
    tags = {"y": {"unit": MARKUP, "description": MARKUP}, MARKUP: {"calc": "a", "limits": [0, 13]}}
    sensors = {MARKUP: SENSOR | {"inputs": [MARKUP, "b"]}}
    with running(warm_up(make_plant(tmp_path, sensors=sensors, tags=tags))) as site:
        site.service.engine.health["broker"] = Health(
            Reason(LinkState.CONNECTED), problems={MARKUP: Reason(TagProblem.UNREADABLE, detail=MARKUP)}
        )
        failure = Reason(LoopCause.SERVER_FAILED, detail=MARKUP)
        site.service.loops[MARKUP] = LoopState(LoopMode.DROPPED, (failure,), (MARKUP,), (MARKUP,))
        site.feed(record=changed(RECORD, "a", slice(PRIMED, None), 13.5))
        site.act("pause", sensor=MARKUP, who=MARKUP, comment=MARKUP)
        tab = open_tab(site.url, viewport={"width": 380, "height": 800})
        for view in ("#sensors", "#trend .main-svg"):
            tab.wait_for_selector(view)
            assert tab.locator("img").count() == 0
            assert tab.evaluate("document.documentElement.scrollWidth") <= 380
            if view == "#sensors":
                tab.get_by_role("link", name=MARKUP).click()
        tab.evaluate("Plotly.Fx.hover('trend', [{ curveNumber: 1, pointNumber: trend.data[1].x.length - 1 }])")
        expect(tab.locator("#trend .hovertext")).to_contain_text(f"out of range: {MARKUP}")
        for panel in ("#value", "#inputs", "#audit", "#connections", "#notices"):
            expect(tab.locator(panel)).to_contain_text(MARKUP)


def test_signing_in_and_out(tmp_path, token, open_tab):
    with running(make_plant(tmp_path, token)) as site:
        tab = open_tab(site.url)
        for typed, where, words in (("wrong €", "#sign-in", "not right"), (TOKEN, "#tally", "1 sensor")):
            tab.fill("[name=token]", typed)
            tab.keyboard.press("Enter")
            expect(tab.locator(where)).to_contain_text(words)
        tab.get_by_role("button", name="Sign out").click()
        expect(tab.locator("#sign-in")).to_be_visible()
        assert tab.evaluate("localStorage.getItem('token')") is None
