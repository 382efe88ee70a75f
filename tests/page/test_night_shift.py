"""The page in a browser, as a shift uses it: what is reported as done is done, and what needs a look is on top."""

import re

from playwright.sync_api import expect

from tagcast.events import Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState
from tagcast.times import SECOND
from tests.page.site import PRIMED, RECORD, SENSOR, make_plant, running, warm_up
from tests.page.test_browser import BERLIN, submit
from tests.support.plant import at

JUST_AFTER_MIDNIGHT = {"timezone_id": "America/Anchorage"}  # the plant's data time is then 00:21


def press(tab, name):
    tab.get_by_role("button", name=name, exact=True).first.click()


def stored(site, row):
    return [(each.value, each.state) for each in site.service.history.lab_results("y", "y", at(row), at(row + 1) - 1)]


def test_a_time_means_today_an_old_date_asks_first_and_a_future_one_is_refused_in_local_time(site, open_tab):
    tab = open_tab(f"{site.url}#sensor=y", **JUST_AFTER_MIDNIGHT)
    press(tab, "Enter a result")
    submit(tab, "Save", value="49", start_time="00:05", start_date="2024-03-10")
    expect(tab.locator("dialog .error")).to_contain_text("Is that date right?")
    press(tab, "Cancel")
    press(tab, "Enter a result")
    submit(tab, "Save", value="49", start_time="03:05")
    expect(tab.locator("dialog .error")).to_have_text(re.compile(r"03:05 is in the future; it is now .*00:21\.?$"))
    submit(tab, "Save", start_time="00:05")
    expect(tab.locator("#done")).to_contain_text("Recorded 49")
    site.feed()
    assert stored(site, 485) == [(49, "learned")]
    tab.locator("#results tr", has_text="00:05").get_by_role("button", name="Correct").click()
    submit(tab, "Save", start_time="00:07")
    expect(tab.locator("#audit")).to_contain_text("Moved")
    site.feed()
    assert (stored(site, 485), stored(site, 487)) == ([], [(49, "learned")])


def test_a_result_from_a_pause_can_be_accepted_and_a_rejected_one_entered_again(site, open_tab):
    site.act("pause")
    site.act("enter", value=49, start="2024-03-11T08:17:00Z")
    site.feed()
    site.act("resume")
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    for verb, state in (("Accept", "learned"), ("Reject", "rejected")):
        tab.locator("#results tr", has_text="09:17").get_by_role("button", name=verb).click()
        submit(tab, verb)
        expect(tab.locator("#results tr", has_text="09:17")).to_contain_text(state.title())
    press(tab, "Enter a result")
    submit(tab, "Save", value="49", start_time="09:17")
    press(tab, "Replace it")
    expect(tab.locator("#results tr", has_text="09:17")).to_contain_text("Learned")
    period = {"start": "2024-03-11T08:16:00Z", "end": "2024-03-11T08:18:00Z"}
    for kind, state in (("exclude", "excluded"), ("exclude", "excluded"), ("include", "learned")):
        site.act(kind, **period)
        assert stored(site, 497) == [(49, state)]


def test_a_result_typed_for_the_minute_of_a_labs_own_asks_whether_it_is_the_same_sample(site, open_tab):
    site.service.engine.router.deliver(Sample("y", at(497) + 17 * SECOND, 49.0))
    site.feed()
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    for value, answer, values in (("49.1", "The same sample", [49.1]), ("49.2", "Another sample", [49.2, 49.1])):
        press(tab, "Enter a result")
        submit(tab, "Save", value=value, start_time="09:17")
        expect(tab.locator("dialog .error")).to_contain_text("Is this the same sample?")
        press(tab, answer)
        expect(tab.locator("#done")).to_contain_text(f"Recorded {value}")
        site.feed()
        assert [value for value, _ in stored(site, 497)] == values


def test_a_bias_reset_a_lost_connection_and_the_spec_show(site, open_tab):
    site.act("reset-bias")
    tab = open_tab(f"{site.url}#sensor=y", **BERLIN)
    expect(tab.locator("#notices")).to_contain_text("The next sample, taken after 09:21, sets the level.")
    expect(tab.locator("#value")).to_contain_text("Spec 40 to 60 %Off spec: under 1%")
    assert re.search(r'tagcast_off_spec_ratio{horizon="0",sensor="y"} \d', site.request("/metrics").text)
    expect(tab.locator("#advice")).to_contain_text(re.compile(r"Learned gain \+(1\.9|2\.0)"))
    site.service.engine.health["broker"].state = Reason(LinkState.DOWN)
    expect(tab.locator("#inputs")).to_contain_text("0 of 4 OK")


def test_the_overview_puts_first_what_is_off_spec_held_or_paused(tmp_path, open_tab):
    plain = SENSOR | {"horizons": [], "inputs": list("abc")}
    own_lab = {"lab": "z"}  # an entry reaches every sensor of its lab
    sensors = {"well": plain, "paused": plain, "holding": plain | own_lab, "off": plain | {"spec": [60, 70]}}
    plant = make_plant(tmp_path, sensors=sensors, tags={"z": {"limits": [0, 100]}})
    warm_up(plant.only(["well", "paused", "off"]))
    with running(plant) as site:
        site.feed()
        site.act("pause", sensor="paused")
        site.act("enter", sensor="holding", value=500, start="2024-03-11T08:17:00Z")
        site.feed()
        tab = open_tab(site.url)
        expect(tab.locator("#sensors tbody tr a")).to_have_text(["off", "holding", "paused", "well"])
        expect(tab.locator("#tally")).to_contain_text(re.compile("1 likely off spec.*1 with a held.*1 paused.*1 good"))


def test_one_click_says_why_it_moved_and_a_what_if_changes_nothing(site, open_tab):
    tab = open_tab(f"{site.url}#sensor=y")
    press(tab, "Why it moved")
    expect(tab.locator("#why")).to_contain_text(re.compile(r"(up|down) [\d.]+ .*in the last hour: .*a [+−-]", re.I))
    press(tab, "What if")
    tab.fill("dialog [name=input-1]", str(RECORD.series["b"].values[PRIMED] + 0.5))
    press(tab, "Work it out")
    a, b = (RECORD.series[tag].values[PRIMED] for tag in "ab")
    truth = 50 + 2 * (a - 10) - (b + 0.5 - 10)
    assert abs(float(tab.inner_text("dialog .reading .live")) - truth) < 0.1
    tab.locator("dialog").get_by_role("button", name="Close").click()
    press(tab, "Show gains and dead times")
    expect(tab.locator("#gains tbody tr").first).to_contain_text(re.compile(r"a\s+\d+%\s+\+(1\.9|2\.0)"))
    assert site.sensor()["audit"] == []
