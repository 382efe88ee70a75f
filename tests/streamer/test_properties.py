"""What must hold for any record: no look-ahead, and no trace of how the stream was cut."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.events import Record, Sample, Series
from tagcast.streamer import Sensor
from tagcast.times import MINUTE
from tests.support.plant import at, changed, make_config, make_record, run

ROWS = 420


def rough_record(seed):
    """With bad samples, gaps, a spike, a sentinel, a step and a lab typo."""
    random, record = np.random.default_rng(seed), make_record(ROWS, 5, seed)
    first = random.integers(40, ROWS - 40, 4)
    record = changed(record, "a", random.integers(0, ROWS, 6), np.nan)
    record = changed(record, "b", [first[0], first[1]], [90.0, -9999.0])
    record = changed(record, "c", slice(first[2], None), record.series["c"].values[first[2] :] + 40)
    record = changed(record, "d", np.arange(first[3], first[3] + 30), None)
    return changed(record, "y", random.integers(25, 80), 500.0)


def same(one, other, rows=slice(None), tolerance=0.0):
    for name in ("value", "lower", "upper"):
        np.testing.assert_allclose(one[name][rows], other[name][rows], rtol=tolerance)
    assert list(one["reason"][rows]) == list(other["reason"][rows])


@settings(max_examples=8)
@given(
    st.integers(0, 99), st.integers(3, ROWS - 2), st.sampled_from(["1min", None]), st.sampled_from(["auto", "linear"])
)
def test_nothing_unknown_at_a_tick_changes_a_forecast_up_to_it(seed, cut, every, model):
    record, random = rough_record(seed), np.random.default_rng(seed)
    series = {}
    for tag, each in record.series.items():
        unknown = each.times + (5 * MINUTE if tag == "y" else 0) > at(cut)
        values = np.where(unknown, random.normal(0, 100, len(unknown)), each.values)
        kept = ~unknown | (random.random(len(unknown)) < 0.5)
        series[tag] = Series(each.times[kept], values[kept])
    other = Record(series, record.rows[(record.rows <= at(cut + 1)) | (random.random(ROWS) < 0.5)])
    runs = [run(each, every=every, model=model, horizons=["10min"]) for each in (record, other)]
    for horizon in (0, 10 * MINUTE):
        same(*(each.columns(horizon) for each in runs), slice(0, cut + 1), 1e-9)
    assert not np.array_equal(runs[0].columns()["value"], runs[1].columns()["value"], equal_nan=True)


def streamed(record, config, cuts, shuffle=None):
    """Sample by sample, as in a live run, advancing only at the cuts."""
    sensor, messages, done = Sensor("y", config), [], -1
    sensor.advance(at(0) - 1, issue_from=at(0))
    for cut in sorted({*cuts, ROWS - 1}):
        samples = []
        for tag, series in record.series.items():
            delay = config.lab_delay if tag == "y" else 0
            due = (series.times + delay > at(done)) & (series.times + delay <= at(cut))
            for time, value in zip(series.times[due].tolist(), series.values[due].tolist(), strict=True):
                if tag == "y":
                    sensor.add(Sample(tag, time, value), time + delay)
                else:
                    samples.append(Sample(tag, time, value))
        if shuffle:
            shuffle(samples)
        for sample in samples:
            sensor.add(sample, at(cut))
        messages += sensor.advance(at(cut)).messages()
        done = cut
    columns = {name: np.array([getattr(m, name) for m in messages], float) for name in ("value", "lower", "upper")}
    return columns | {"reason": [message.reason for message in messages]}


@settings(max_examples=8)
@given(st.integers(0, 99), st.sets(st.integers(0, ROWS - 1), max_size=60), st.sampled_from(["auto", "linear", "gm11"]))
def test_neither_the_cut_into_blocks_nor_the_order_within_one_matters(seed, cuts, model):
    record = rough_record(seed)
    live = streamed(record, make_config(model=model), cuts, np.random.default_rng(seed).shuffle)
    same(live, run(record, model=model).columns(), tolerance=1e-9)


def test_blocks_of_one_equal_a_replay():
    record = rough_record(1)
    same(streamed(record, make_config(model="auto"), range(ROWS)), run(record, model="auto").columns(), tolerance=1e-9)


@pytest.mark.parametrize("rows", [[1], [2, 3, 4], [300], list(range(200, 260))])
def test_a_bad_sample_and_an_absent_one_give_the_same_numbers(rows):
    record = make_record(ROWS)
    bad, absent = (run(changed(record, "a", rows, value)).columns() for value in (np.nan, None))
    np.testing.assert_array_equal(bad["value"], absent["value"])
    assert "bad quality: a" in bad["reason"][rows[0]]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcdy"), st.integers(0, 29), st.floats()), max_size=25))
def test_any_numbers_give_a_finite_value_or_a_bad_status(edits):
    record = make_record(300)
    for tag, place, value in edits:
        record = changed(record, tag, place * (1 if tag == "y" else 10), value)
    columns = run(record).columns()
    np.testing.assert_array_equal(np.isfinite(columns["value"]), columns["status"] != 2)
    assert not any("model failed" in reason for reason in columns["reason"])


def test_memory_is_flat_once_the_window_is_full():
    sensor, record, held = Sensor("y", make_config(model="last-lab")), make_record(9000), []
    for tag in "abcd":
        sensor.add_series(tag, record.series[tag])
    for row in (3000, 6000, 8999):
        sensor.advance(at(row))
        held.append((len(sensor._inputs.window), len(sensor._labs.issued._tables[0])))
    assert held[0] == held[1] == held[2]
