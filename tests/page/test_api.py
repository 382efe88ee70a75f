import csv
import io
import math
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from tagcast.adapters.base import Health
from tagcast.events import Sample
from tagcast.page import client, history
from tagcast.page.queries import read_number
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState, TagProblem
from tagcast.streamer import score
from tagcast.times import MINUTE, format_time
from tagcast.wording import describe
from tests.page.site import PRIMED, RECORD, SENSOR, make_plant, running, warm_up
from tests.support.mqtt import until
from tests.support.plant import at, changed


def iso(row):
    return format_time(at(row))


def result(site, row):
    return next(each for each in site.sensor()["results"] if each["key"] == iso(row))


def metrics(site):
    families = text_string_to_metric_families(site.request("/metrics").text)
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def rows_of(site, what, **query):
    text = site.request(f"/api/history/{what}.csv", sensor="y", **query).text
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def test_the_overview_and_the_metrics_give_what_was_published(site):
    runner = site.service.engine.runners["y"]
    (sensor,) = site.request("/api/overview").json["sensors"]
    assert sensor["forecasts"] == [each.message() | {"expired": False} for each in runner.forecasts.values()]
    assert (sensor["forecasts"][0]["status"], sensor["unit"]) == ("good", "%")
    assert sensor["advice"][0]["advised"] == runner.advice["a"].advised
    expected = score(runner.sensor.view().results)
    assert sensor["scores"][0]["error"] == pytest.approx(expected.error)
    assert sensor["scores"][0]["samples"] == expected.samples
    assert sensor["scores"][0]["error"] < sensor["scores"][0]["labs_only_error"] < expected.last_lab_error
    found = metrics(site)
    assert found["tagcast_forecast", "600", "y"] == runner.forecasts[10 * MINUTE].value
    assert (found["tagcast_status", "0", "y"], found["tagcast_lab_age_seconds", "y"]) == (0, 11 * 60)


def test_a_forecast_past_its_validity_keeps_no_number(site, monkeypatch):
    engine = site.service.engine
    valid_until = engine.runners["y"].forecasts[0].valid_until
    monkeypatch.setattr(engine, "_tick", lambda *_: ([], math.inf))  # the clock goes on, and no tick comes
    for now, expired in ((valid_until, False), (valid_until + 1, True)):
        engine.router.deliver(Sample("a", now, 10.0))
        site.settle(now)
        forecast = site.sensor()["forecasts"][0]
        assert (forecast["expired"], forecast["value"] is None, forecast["status"] == "bad") == (expired,) * 3
    assert site.sensor()["advice"][0]["advised"] is None
    found = metrics(site)
    assert found["tagcast_status", "0", "y"] == 2
    assert not [key for key in found if key[0] in ("tagcast_forecast", "tagcast_advised")]


def is_void(view):
    shown = [(each["status"], each.get("value"), each.get("advised")) for each in view["forecasts"] + view["advice"]]
    return set(shown) == {("bad", None, None)}


def test_under_the_data_clock_nothing_is_current_once_the_connection_is_down(site):
    health = site.service.engine.health["broker"]
    health.state = Reason(LinkState.DOWN, detail="refused")
    view = site.sensor()
    assert is_void(view)
    assert view["forecasts"][0]["codes"] == [{"code": "connection-lost", "tags": [], "detail": "broker"}]
    assert {(each["state"], each["value"]) for each in view["inputs"]} == {("lost", None)}
    assert metrics(site)["tagcast_status", "0", "y"] == 2
    until(lambda: site.service.engine.runners["y"].outage, 60)  # the engine withdraws them a moment after the page
    health.state = Reason(LinkState.CONNECTED)
    assert is_void(site.sensor())
    site.feed()
    until(lambda: site.sensor()["forecasts"][0]["status"] == "good", 60)


def test_nor_once_the_data_has_ceased_on_a_connection_that_stays_up(site, monkeypatch):
    monkeypatch.setattr(client, "STOPPED_AFTER", 0.5)
    monkeypatch.setattr(client, "_PULSE", 0.05)
    until(lambda: is_void(site.sensor()), 60)
    monkeypatch.setattr(client, "STOPPED_AFTER", 30)
    assert not is_void(site.sensor())


def test_a_new_sensor_says_what_it_waits_for(tmp_path):
    with running(make_plant(tmp_path)) as site:
        view = site.sensor()
        assert (view["now"], view["forecasts"][0]["status"], view["scores"][0]["verdict"]) == (None, "bad", "too-few")
        assert {each["state"] for each in view["inputs"]} == {"no data"}
        assert site.request("/api/trend", sensor="y").json["forecasts"]["time"] == []
        assert site.request("/api/history/advice.csv", sensor="y").text.startswith("\ufeffsensor,tag,time,")
        assert "has not started" in site.act("pause").json["error"]


def test_a_bad_input_is_named(site):
    site.feed(2, changed(RECORD, "b", slice(PRIMED, None), math.nan))
    view = site.sensor()
    assert [(each["tag"], each["value"]) for each in view["inputs"] if each["state"] != "ok"] == [("b", None)]
    assert view["forecasts"][0]["reason"] == "bad quality: b"


def test_a_lab_that_has_sent_nothing_yet_is_no_problem(site):
    silent = Reason(TagProblem.NO_VALUE_YET)
    site.service.engine.health["broker"] = Health(problems={"y": silent, "a": silent})
    assert site.request("/api/overview").json["connections"][0]["problems"] == {"a": describe(silent)}


def test_a_typo_is_held_then_corrected_and_all_is_audited(site):
    assert site.act("enter", value="505,5", start=iso(497)).json == {"done": "enter", "value": 505.5}
    site.feed()
    assert (result(site, 497)["state"], site.sensor()["held"]) == ("held", 1)
    site.act("reject", key=iso(497))
    assert (result(site, 497)["state"], site.sensor()["held"]) == ("rejected", 0)
    site.act("enter", value=50.55, start="2024-03-11T09:17:00+01:00", comment="typo")
    site.feed()
    assert [result(site, 497)[name] for name in ("value", "earlier", "state")] == [50.55, [505.5], "learned"]
    audit = [(each["kind"], each["value"], each["who"], each["comment"]) for each in site.sensor()["audit"]]
    assert audit == [("enter", 50.55, "night shift", "typo"), ("reject", None, "night shift", ""),
                     ("enter", 505.5, "night shift", "")]  # fmt: skip


def test_an_entry_between_two_rows_of_a_played_plant_is_answered_with_its_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "_JUDGED_WITHIN", 60)
    plant = warm_up(make_plant(tmp_path, sensors={"y": SENSOR | {"grace": "30s"}}))
    with running(plant) as site, ThreadPoolExecutor() as operator:
        site.feed()
        until(site.service.engine.clock.stands_still, 60)
        answer = operator.submit(site.act, "enter", value=505.5, start=iso(497))
        until(lambda: site.sensor()["results"][0]["state"] == "received", 60)
        site.feed()
        assert answer.result().json["result"]["state"] == "held"


def test_the_score_follows_an_exclusion(site):
    before, period = site.sensor()["scores"][0]["samples"], {"start": iso(300), "end": iso(390)}
    site.act("exclude", **period)
    assert (site.sensor()["scores"][0]["samples"], site.sensor()["exclusions"]) == (before - 10, [period])
    site.act("include", **period)
    assert site.sensor()["scores"][0]["samples"] == before


def test_a_result_is_entered_for_a_heat(tmp_path):
    sensor = {key: value for key, value in SENSOR.items() if key not in ("every", "horizons")} | {"heat": "heat"}
    with running(make_plant(tmp_path, sensors={"y": sensor})) as site:
        site.feed()
        site.service.engine.router.deliver(Sample("heat", at(site.row), "H-17"))
        site.feed()
        (heat,) = site.sensor()["heats"]
        assert (heat["heat"], heat["forecast"]["reason"]) == ("H-17", "no lab result yet")
        assert "no recent heat" in site.act("enter", value=50, key="H-71").json["error"]
        site.act("enter", value=50, key="H-17")
        site.feed()
        assert [site.sensor()["results"][0][name] for name in ("heat", "value", "state")] == ["H-17", 50, "learned"]


def test_mistakes_are_named_and_leave_no_trace(site):
    for kind, fields, words in [
        ("enter", {"value": "1,950", "start": iso(497)}, "could mean 1.950 or 1950"),
        ("enter", {"value": True, "start": iso(497)}, "expected a number"),
        ("enter", {"value": 50, "start": "2024-03-11T08:00:00"}, "with its zone"),
        ("enter", {"value": 50, "start": "2024-13-11T08:00:00Z"}, "month"),
        ("enter", {"value": 50, "start": iso(900)}, "in the future"),
        ("enter", {"value": 50, "start": "0024-03-11T08:00:00Z"}, "date and time"),
        ("enter", {"value": 50}, "takes start and value"),
        ("pause", {"value": 50}, "takes no"),
        ("pause", {"who": " "}, "your name"),
        ("pause", {"comment": "x" * 501}, "at most 500"),
        ("pause", {"comment": "\ud800"}, "Invalid JSON"),
        ("pause", {"sensor": "yy"}, "did you mean 'y'"),
        ("accept", {"key": "nothing"}, "no recent lab result"),
        ("exclude", {"start": iso(2), "end": iso(1)}, "ends before it starts"),
        ("dance", {}, "kind"),
    ]:
        answer = site.act(kind, **fields)
        assert answer.status in (400, 404)
        assert words in answer.json["error"]
    assert site.sensor()["audit"] == []
    assert "expected one of 0, 600" in site.request("/api/trend", sensor="y", horizon=5).json["error"]


@pytest.mark.parametrize(
    "text", ["1.234,5", "1,234.5", "1 234", "1_000", "12,345", "<0.05", "nan", "1e999", "", "٣", "5 %"]
)
def test_a_doubtful_number_is_refused(text):
    with pytest.raises(ValueError, match=r"expected a number|could mean"):
        read_number(text)


@given(st.decimals(-9999, 9999, places=4), st.integers(0, 4))
def test_a_decimal_comma_is_read_rightly_or_refused(number, places):
    text = f"{number:.{places}f}"
    assert read_number(text) == float(text)
    if places != 3 or not 1 <= abs(float(text)) < 1000:
        assert read_number(text.replace(".", ",")) == float(text)


def test_a_thinned_trend_keeps_extremes_status_changes_and_outages(site, monkeypatch):
    monkeypatch.setattr(history, "STRETCHES", 10)
    monkeypatch.setattr("tagcast.report.stored.PIECE", 70)
    site.feed(20, changed(RECORD, "b", 510, math.nan))
    with site.service.engine._store.transaction():  # an outage that spans the end of a piece
        site.service.engine._store._db.execute("DELETE FROM forecasts WHERE time BETWEEN ? AND ?", [at(340), at(400)])
    stored = site.service.history.trend("y", 0, 0, at(600))
    answer = site.request("/api/trend", sensor="y", start=iso(0), end=iso(600)).json
    trend = answer["forecasts"]
    assert len(trend["time"]) < len(stored["time"]) / 5
    for extreme in (min, max):
        assert extreme(filter(None, trend["value"])) == extreme(filter(None, stored["value"]))
    said = dict(zip(trend["time"], zip(trend["status"], trend["reason"], strict=True), strict=True))
    assert said[at(510)] == ("uncertain", "bad quality: b")
    empty = [time for time, (status, _) in said.items() if status is None]
    assert at(340) == empty[0] <= empty[-1] <= at(400)
    assert max(answer["labs"]["value"]) == RECORD.series["y"].values[:52].max()


def test_history_downloads_whole_and_stays_text(site, monkeypatch):
    monkeypatch.setattr("tagcast.report.stored.PIECE", 70)
    site.feed(80)
    site.act("pause", who="=HYPERLINK(1)", comment='a "quoted", two-line\nüber comment')
    stored, rows = site.service.history.forecasts("y", 0, at(600)), rows_of(site, "forecasts")
    assert [row["time"] for row in rows] == [format_time(time) for time in stored["time"]]
    assert (float(rows[-1]["value"]), rows[-1]["horizon"]) == (stored["value"][-1], "600")
    assert [row["time"] for row in rows_of(site, "advice", start=iso(500))] == [iso(row) for row in range(500, 581)]
    assert [row["sampled"] for row in rows_of(site, "results", start=iso(10), end=iso(20))] == [iso(10), iso(20)]
    (local,) = rows_of(site, "results", start=iso(490), end=iso(490), timezone="America/New_York")
    assert local["sampled"] == "2024-03-11T04:10:00-04:00"
    assert float(local["lower"]) < float(local["forecast"]) < float(local["upper"])
    assert float(local["last_lab"]) == RECORD.series["y"].values[48]
    assert "no time zone" in site.request("/api/history/audit.csv", sensor="y", timezone="../x").json["error"]
    (audit,) = rows_of(site, "audit")
    assert (audit["who"], audit["comment"]) == ("'=HYPERLINK(1)", 'a "quoted", two-line\nüber comment')


def test_health_holds_while_the_engine_is_busy_and_fails_once_it_is_stuck(site, monkeypatch):
    with site.stuck():
        assert site.request("/healthz").json == {"status": "ok"}
        monkeypatch.setattr(client, "PATIENCE", 0.05)
        assert site.request("/api/sensor", sensor="y").status == 503
        assert site.act("pause").status == 503
        monkeypatch.setattr(client, "STUCK_AFTER", 1.5)
        until(lambda: site.request("/healthz").status == 503)
        assert metrics(site)["tagcast_engine_silence_seconds",] > 1.5
        monkeypatch.undo()
        monkeypatch.setattr(client, "STUCK_AFTER", 1.5)
    until(lambda: site.request("/healthz").status == 200)
    assert not site.sensor()["paused"]  # what was given up on is not done later


def test_any_name_reaches_its_sensor(tmp_path):
    name = '../烧结 "A"/#1?\\\n'
    with running(warm_up(make_plant(tmp_path, sensors={name: SENSOR}))) as site:
        site.feed()
        assert site.sensor(name)["name"] == name
        assert metrics(site)["tagcast_status", "0", name] == 0
