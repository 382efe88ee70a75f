"""A batch whose inputs move while it runs is learned, banded and scored by stage."""

import json

import numpy as np
import pytest

from tagcast.events import Action, Record, Series
from tagcast.replay import backtest
from tagcast.replay.backtest import feed
from tagcast.report.summary import sensor_summary
from tagcast.store import Store
from tagcast.streamer import Sensor
from tagcast.times import MINUTE
from tests.support.plant import START, make_config

BATCHES, ROWS = 110, 20
CONFIG = make_config(every=None, heat="heat", inputs=["temperature", "charge"], lab_delay="30min")
TIMES = START + np.arange(BATCHES * ROWS) * 10 * MINUTE
RANDOM = np.random.default_rng(5)
HEATING = 80 + RANDOM.normal(0, 1, (BATCHES, ROWS)).cumsum(axis=1) + RANDOM.normal(0, 1, (BATCHES, 1))
CHARGE = RANDOM.normal(100, 3, BATCHES)
NOISE = RANDOM.normal(0, 0.1, BATCHES)
QUALITIES = {"mean": HEATING.mean(axis=1), "change": HEATING[:, -1] - HEATING[:, 0], "charge": CHARGE}


def record_of(quality, heating=HEATING):
    starts = TIMES[::ROWS]
    series = {
        "heat": Series(starts, np.arange(float(BATCHES))),
        "charge": Series(starts, CHARGE),
        "temperature": Series(TIMES, heating.ravel()),
        "y": Series(TIMES[ROWS - 1 :: ROWS], quality + NOISE),
    }
    return Record(series, TIMES)


def in_force(result):
    """The value and its bounds at each row of the later batches."""
    columns = result.columns()
    rows = columns["time"].searchsorted(TIMES, "right") - 1
    return [columns[name][rows].reshape(BATCHES, ROWS)[50:] for name in ("value", "lower", "upper")]


@pytest.mark.parametrize("kind", ["mean", "change"])
def test_the_band_holds_from_the_start_and_narrows(kind):
    result = backtest("y", CONFIG, record_of(QUALITIES[kind]))
    (value, lower, upper), labs = in_force(result), (QUALITIES[kind] + NOISE)[50:, None]
    inside, widths = (lower <= labs) & (labs <= upper), (upper - lower).mean(axis=0)
    assert min(inside[:, :5].mean(), inside[:, 5:].mean()) >= 0.8
    assert widths[0] > widths[10] > widths[-1]
    assert np.std(value[:, -1] - labs[:, 0]) < 0.2 * labs.std()
    stages = json.loads(json.dumps(sensor_summary(result)))["stages"]
    assert (len(stages), stages[0]["start"], stages[-1]["end"]) == (6, 0, None)
    assert stages[0]["error"] > 2 * stages[-1]["error"]


def test_a_charge_that_is_known_at_the_start_is_forecast_as_well_while_another_input_moves():
    moving, still = (backtest("y", CONFIG, record_of(CHARGE, each)) for each in (HEATING, HEATING[:, :1].repeat(ROWS)))
    errors = [np.std(in_force(each)[0] - (CHARGE + NOISE)[50:, None]) for each in (moving, still)]
    assert (len(moving.stages), still.stages) == (6, ())
    assert errors[0] < 1.15 * errors[1]


def test_no_forecast_expires_while_its_batch_runs():
    times = backtest("y", CONFIG, record_of(CHARGE)).columns()["time"]
    assert np.diff(times[times > TIMES[5 * ROWS]]).max() <= CONFIG.valid_for


def test_a_restart_in_the_middle_of_a_batch_changes_no_forecast(tmp_path):
    record, cut = record_of(QUALITIES["mean"]), int(TIMES[40 * ROWS + 8])

    def part(wanted):
        series = {
            tag: Series(each.times[wanted(each.times)], each.values[wanted(each.times)])
            for tag, each in record.series.items()
        }
        return Record(series, TIMES[wanted(TIMES)])

    whole, before, after = (Sensor("y", CONFIG) for _ in range(3))
    feed(whole, record)
    feed(before, part(lambda times: times <= cut))
    whole.advance(cut), before.advance(cut)
    with Store(tmp_path) as store:
        with store.transaction():
            store.save_snapshot("y", before.snapshot())
        after.restore(store.load("y", "y", 1000))
    feed(after, part(lambda times: times > cut))
    expected, found = (
        {each.time: each.value for each in sensor.advance(int(TIMES[42 * ROWS])).messages()}
        for sensor in (whole, after)
    )
    shared = sorted(expected.keys() & found.keys())
    assert len(shared) > 10
    assert [found[time] for time in shared] == pytest.approx([expected[time] for time in shared])


def test_a_result_that_is_entered_by_its_batch_alone_is_learned_with_the_whole_course():
    record, sensor = record_of(QUALITIES["mean"]), Sensor("y", CONFIG)
    labs = record.series["y"]
    feed(sensor, Record(record.series | {"y": Series(labs.times[:10], labs.values[:10])}, TIMES))
    now = int(TIMES[11 * ROWS + 2])
    sensor.advance(now)
    sensor.act(Action("enter", key="10", value=labs.values[10]), now)
    (result,) = sensor.advance(now + MINUTE).results
    assert (result.state, len(result.ages)) == ("learned", 6)
