"""The page on the screens that a plant has, and the words that must not mislead."""

from playwright.sync_api import expect

from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.advice import LoopCause, LoopMode, LoopState
from tagcast.wording.loop import describe_loop
from tests.page.site import SENSOR, make_plant, running, warm_up
from tests.support.plant import at

CUT_OFF = """() => [...document.querySelectorAll('#value *')].filter((each) =>
    each.getBoundingClientRect().right > document.querySelector('#value').getBoundingClientRect().right).length"""


def test_thirty_sensors_take_a_line_each_on_a_tablet(tmp_path, open_tab):
    sensors = {f"quality-{number}": SENSOR | {"horizons": [], "model": "last-lab"} for number in range(30)}
    with running(warm_up(make_plant(tmp_path, sensors=sensors))) as site:
        site.feed()
        tab = open_tab(site.url, viewport={"width": 810, "height": 1080})
        expect(tab.locator("#sensors .sparkline")).to_have_count(30)
        box = tab.locator("#sensors").bounding_box()
        assert box["y"] + box["height"] <= 1080
        assert tab.evaluate("document.documentElement.scrollWidth") <= 810


def test_a_sound_forecast_of_a_bad_product_is_not_called_good_and_nothing_is_cut_off(tmp_path, open_tab):
    with running(warm_up(make_plant(tmp_path, sensors={"y": SENSOR | {"spec": [60, 70]}}))) as site:
        site.feed()
        assert site.sensor()["forecasts"][0]["status"] == "good"
        tab = open_tab(site.url)
        expect(tab.locator("#sensors tbody")).to_contain_text("Off spec: over 99%Reliable forecast")
        tab.get_by_role("link", name="y", exact=True).click()
        expect(tab.locator("#value")).to_contain_text("Reliable forecast")
        expect(tab.locator("#value")).not_to_contain_text("Good")
        for width in (1280, 360):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate(CUT_OFF) == 0
        why = (Reason(LoopCause.JUST_STARTED),)
        site.service.loops["y"] = LoopState(LoopMode.DROPPED, why, ("auto",), ("a",))
        expect(tab.locator("#notices")).to_contain_text(
            "Loop droppedWhy: tagcast has just started. Advice goes on. Turn auto"
        )


def test_the_audit_trail_says_each_thing_once(site, open_tab):
    dropped = LoopState(LoopMode.DROPPED, (Reason(LoopCause.JUST_STARTED),), ("auto",), ("a",))
    engine = site.service.engine
    engine.call(lambda: engine.audit("y", "config", "config 1: changed: spec")).result(60)
    engine.call(lambda: engine.audit("y", "loop-dropped", describe_loop(dropped))).result(60)
    tab = open_tab(f"{site.url}#sensor=y")
    expect(tab.locator("#audit tbody td:last-child")).to_have_text(
        [
            "Loop dropped to advisory: tagcast has just started. Turn auto off and on to close the loop",
            "Changed the settingsconfig 1: changed: spec",
        ]
    )


def test_why_it_moved_compares_a_heat_with_the_one_before(tmp_path, open_tab):
    sensor = {key: value for key, value in SENSOR.items() if key not in ("every", "horizons")} | {"heat": "heat"}
    with running(make_plant(tmp_path, sensors={"y": sensor})) as site:
        for number in range(4):
            site.service.engine.router.deliver(Sample("heat", at(site.row), f"H-{number}"))
            site.feed(3)
            site.act("enter", value=50 + number, key=f"H-{number}")
            site.feed(2)
        tab = open_tab(f"{site.url}#sensor=y")
        tab.get_by_role("button", name="Why it moved").click()
        expect(tab.locator("#why")).to_contain_text("from heat H-2: ")
        expect(tab.locator("#why")).to_contain_text("Heat H-3, against heat H-2.")
