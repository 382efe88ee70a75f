"""Actions on results, in a browser: whole or nothing, never over a colleague's head, and told as they turned out."""

import threading

import pytest
from playwright.sync_api import expect

from tagcast.events import Sample
from tagcast.times import format_time
from tests.page.site import SENSOR, make_plant, running
from tests.page.test_browser import BERLIN, submit
from tests.page.test_night_shift import press, stored
from tests.support.plant import at


def iso(row):
    return format_time(at(row))


def open_row(tab, time, verb):
    tab.locator("#results tr", has_text=time).get_by_role("button", name=verb).click()


def test_a_correction_of_time_and_value_is_whole_or_nothing(site, open_tab):
    site.act("enter", value=49, start=iso(485))
    site.feed()
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    open_row(tab, "09:05", "Correct")
    for value, time, words in (("49,100", "09:07", "could mean"), ("49.1", "09:10", "already")):
        submit(tab, "Save", value=value, start_time=time)
        expect(tab.locator("dialog .error")).to_contain_text(words)
        assert (stored(site, 485), len(site.sensor()["audit"])) == ([(49, "learned")], 1)
    submit(tab, "Save", start_time="09:07")
    expect(tab.locator("#audit")).to_contain_text("Corrected the sample of 09:05 to 49.1, 09:07")
    assert (stored(site, 485), stored(site, 487)) == ([], [(49.1, "learned")])
    expect(tab.locator("#results tr", has_text="09:05")).to_have_count(0)


@pytest.mark.parametrize("judged", [False, True])
def test_a_result_that_a_colleague_saves_meanwhile_is_not_replaced_unasked(site, open_tab, judged):
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    press(tab, "Enter a result")
    site.act("enter", value=48.9, start=iso(497), who="colleague")
    if judged:
        site.feed()
    submit(tab, "Save", value="49.1", start_time="09:17")
    expect(tab.locator("dialog .error")).to_contain_text("It is now 48.9 % for the sample of")
    assert [each["who"] for each in site.sensor()["audit"]] == ["colleague"]
    press(tab, "Replace it")
    expect(tab.locator("#done")).to_contain_text("Recorded 49.1")
    site.feed()
    assert stored(site, 497) == [(49.1, "learned")]


def test_a_result_that_the_lab_corrects_meanwhile_is_not_rejected_unasked(site, open_tab):
    deliver = site.service.engine.router.deliver
    deliver(Sample("y", at(497), 500.0))
    site.feed()
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    open_row(tab, "09:17", "Reject")
    deliver(Sample("y", at(497), 49.0))
    site.feed()
    submit(tab, "Reject")
    expect(tab.locator("dialog .error")).to_contain_text("It is now 49 %")
    assert stored(site, 497) == [(49, "learned")]


def test_the_answer_to_an_entered_result_says_that_it_is_held(site, open_tab, monkeypatch):
    for wait in ("_PULSE", "_JUDGED_WITHIN"):  # a busy machine feeds the next rows later than a plant would
        monkeypatch.setattr(f"tagcast.page.client.{wait}", 30.0)
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    press(tab, "Enter a result")
    stop = threading.Event()

    def keep_the_clock_going():
        while not stop.wait(0.2):
            site.feed(1)

    site.feed(1)  # the answer does not wait for a clock that stands still
    feeder = threading.Thread(target=keep_the_clock_going)
    feeder.start()
    try:
        submit(tab, "Save", value="505.5", start_time="09:17")
        expect(tab.locator("#done")).to_contain_text(
            "Recorded 505.5 % for y, but it is held, and not learned: far from"
        )
    finally:
        stop.set()
        feeder.join()
    assert site.act("correct", key=iso(497), value=49).json["result"]["state"] == "learned"


def test_a_held_or_rejected_result_of_a_heat_is_marked_and_can_be_entered_again(tmp_path, open_tab):
    sensor = {key: value for key, value in SENSOR.items() if key not in ("every", "horizons")} | {"heat": "heat"}
    with running(make_plant(tmp_path, sensors={"y": sensor}, tags={"y": {"limits": [0, 100]}})) as site:
        for heat, value in (("H1", 50), ("H2", 500), ("H3", 51)):
            site.feed()
            site.service.engine.router.deliver(Sample("heat", at(site.row), heat))
            site.feed()
            site.act("enter", value=value, key=heat)
        site.feed()
        site.act("reject", key="H3")
        tab = open_tab(f"{site.url}#sensor=y")
        expect(tab.locator("#heats tr", has_text="H1").get_by_role("button")).to_have_count(0)
        for heat, state in (("H2", "Held"), ("H3", "Rejected")):
            row = tab.locator("#heats tr", has_text=heat)
            expect(row).to_contain_text(state)
            row.get_by_role("button", name="Enter again").click()
            submit(tab, "Save", value="52")
            expect(row.locator("td").last).to_have_text("52")
        assert [(each["value"], each["state"]) for each in site.sensor()["results"][:2]] == [(52, "learned")] * 2


def test_mistakes_in_a_correction_are_named(site):
    assert "value or start" in site.act("correct", key=iso(490)).json["error"]
    assert "no based_on" in site.act("pause", based_on=0).json["error"]
    assert site.act("reject", key=iso(490), based_on=0).json["reason"]["code"] == "changed-meanwhile"
