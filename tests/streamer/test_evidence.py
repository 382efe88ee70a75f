"""Every lab result is evidence about the forecast, and none is learned that should not be."""

import numpy as np
import pytest

from tagcast.events import Action, Record, Sample, Series
from tagcast.reasons import Cause
from tagcast.replay import backtest
from tagcast.replay.backtest import feed
from tagcast.store import Store
from tagcast.streamer import RESULTS_KEPT, Sensor
from tagcast.times import MINUTE, SECOND, format_time
from tests.support.plant import at, changed, make_config, make_record, results_by_key, run, verdict

RECORD = make_record()
LABS = RECORD.series["y"].values


def running(record=RECORD, until=606, **settings):
    sensor = Sensor("y", make_config(**settings))
    feed(sensor, record)
    sensor.advance(at(until))
    return sensor


def forecasts(sensor, row):
    return sensor.advance(at(row)).messages()


def codes(forecast):
    return [reason.code for reason in forecast.reasons]


def with_tag(record, tag, values, labels=None):
    return Record(record.series | {tag: Series(record.rows, np.asarray(values, float), labels)}, record.rows)


def test_a_shift_during_a_pause_lowers_the_status():
    sensor = running(changed(RECORD, "y", slice(62, None), LABS[62:] + 2))
    sensor.act(Action("pause"), at(606))
    assert forecasts(sensor, 624)[-1].status == "good"
    assert {each.status for each in forecasts(sensor, 899)} == {"uncertain"}


def test_results_that_meet_no_forecast_do_not_end_overdue():
    sensor = running(changed(RECORD, "y", np.arange(60, 90), None), until=700)
    sensor.act(Action("enter", value=50.0, start=at(-500)), at(700))
    assert Cause.LABS_OVERDUE in codes(forecasts(sensor, 701)[-1])


@pytest.mark.parametrize("case", ["no forecast was issued", "after a bias reset"])
def test_a_typo_in_the_first_digit_is_held(case):
    sensor = running(changed(RECORD, "y", np.arange(60, 90), None), until=590)
    if case == "after a bias reset":
        sensor.act(Action("reset-bias"), at(590))
    sensor.advance(at(610), issue_from=at(605) if case == "no forecast was issued" else 0)
    (result,) = sensor.act(Action("enter", value=LABS[60] + 25, start=at(600)), at(610))
    assert forecasts(sensor, 611)[-1].value < 60
    assert results_by_key(sensor)[result.key].state == "held"


def test_one_typo_entered_three_times_is_no_shift_and_rejecting_it_ends_the_doubt():
    sensor, entered = running(), []
    for row in (601, 602, 603):
        entered += sensor.act(Action("enter", value=500.0, start=at(row)), at(606))
    assert forecasts(sensor, 607)[-1].status == "uncertain"
    assert [results_by_key(sensor)[each.key].state for each in entered] == ["held"] * 3
    for each in entered:
        sensor.act(Action("reject", key=each.key), at(607))
    assert forecasts(sensor, 608)[-1].status == "good"


def test_results_from_before_the_inputs_do_not_end_the_warm_up():
    sensor = running(until=30)
    for number in range(362):
        sensor.act(Action("enter", value=LABS[number % 90], start=at(-10 - 10 * number)), at(30))
    assert Cause.WARMING_UP in codes(forecasts(sensor, 31)[-1])
    assert {each.state for each in results_by_key(sensor).values() if each.sampled < at(0)} == {"without-inputs"}


def test_a_rare_grade_keeps_its_own_results_through_many_of_others_and_a_restart(tmp_path):
    rows = 40 + RESULTS_KEPT + 100
    rare = (np.arange(rows) < 40) | (np.arange(rows) >= rows - 10)
    record = with_tag(make_record(rows, lab_every=1), "product", rare * 1.0)
    record = changed(record, "y", slice(None), record.series["y"].values + 40 * rare)
    config = make_config(grade="product", lab_delay="30s", lab_repeats="new")
    before = Record({tag: Series(s.times[:-10], s.values[:-10]) for tag, s in record.series.items()}, record.rows[:-10])
    with Store(tmp_path) as store:
        with store.transaction():
            store.save_snapshot("y", backtest("y", config, before, keep=True).snapshot)
        sensor = Sensor("y", config)
        sensor.restore(store.load("y", "y", RESULTS_KEPT))
    for tag in (*"abcd", "product"):
        sensor.add(Sample(tag, at(rows - 10), record.series[tag].values[-10]), at(rows - 10))
    forecast = forecasts(sensor, rows - 10)[-1]
    assert forecast.value == pytest.approx(record.series["y"].values[-10], abs=1)


def test_results_in_an_outage_of_the_inputs_are_not_scored():
    record = RECORD
    for tag in "abcd":
        record = changed(record, tag, np.arange(400, 700), None)
    for every in (None, "1min"):
        result = run(Record(record.series, record.series["a"].times), every=every)
        within = [each for each in result.results if at(420) <= each.sampled < at(700)]
        assert {each.state for each in within} == {"without-inputs"}
        assert result.score().samples <= 90 - len(within)


def test_in_a_stop_nothing_is_said_but_that():
    record = with_tag(RECORD, "speed", np.where((np.arange(900) >= 600) & (np.arange(900) < 800), 0, 2))
    result = run(record, running="speed > 0.5")
    assert {verdict(result, row) for row in range(600, 800)} == {("bad", "the line is stopped")}


@pytest.mark.parametrize("setting", [{"running": "mode > 0.5"}, {"grade": "mode"}])
@pytest.mark.parametrize("fault", [np.nan, -9999])
def test_the_running_and_grade_tags_are_checked_like_any_other(setting, fault):
    result = run(with_tag(RECORD, "mode", np.where(np.arange(900) < 600, 1, fault)), **setting)
    assert verdict(result, 599)[0] == "good"
    assert all(status != "good" and "mode" in reason for status, reason in (verdict(result, row) for row in (600, 800)))


def test_a_result_that_was_typed_without_its_seconds_is_not_learned_twice():
    sensor = running(changed(RECORD, "y", np.arange(60, 90), None))
    sensor.act(Action("enter", value=LABS[60], start=at(600)), at(606))
    sensor.add(Sample("y", at(600) + 17 * SECOND, LABS[60]), at(606) + MINUTE)
    forecasts(sensor, 610)
    assert [key for key, each in results_by_key(sensor).items() if each.sampled >= at(600)] == [format_time(at(600))]
