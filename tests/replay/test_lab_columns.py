from dataclasses import replace

import numpy as np
import pytest

from tagcast.config import Tag
from tagcast.events import Series
from tagcast.replay.lab_columns import delay_lab_columns
from tagcast.simulator import Sinter
from tagcast.times import MINUTE
from tests.support.plant import make_config, make_record

RECORD = make_record()
ROWS, LAB = RECORD.rows, RECORD.series["y"]
TWIN = np.random.default_rng(3).normal(size=len(LAB.times))
DELAY = 25 * MINUTE


def delayed(column, lab=LAB, **settings):
    record = replace(RECORD, series=RECORD.series | {"x": column, "y": lab})
    after = delay_lab_columns(record, [make_config(**{"lab_delay": "25min"} | settings)])
    assert all(after.series[name] is record.series[name] for name in "abcdy")
    return after.series["x"], " ".join(after.notes)


def held(values, rows_late=0):
    return Series(ROWS[rows_late:], np.repeat(values, 10)[: len(ROWS) - rows_late])


LAB_VALUES = {
    "same samples": (Series(LAB.times, TWIN), "is filled only at the sample times of y"),
    "some samples": (Series(LAB.times[::3], TWIN[::3]), "is filled only"),
    "status text between": (Series(ROWS, np.where(np.arange(900) % 10, np.nan, np.repeat(TWIN, 10))), "is filled only"),
    "held": (held(TWIN), "changes only at the sample times of y"),
    "copy of the target": (held(LAB.values), "repeats earlier values of y"),
    "copy made too soon": (held(LAB.values, rows_late=13), "repeats earlier values of y"),
    "copy in single precision": (held(LAB.values.astype(np.float32).astype(float), 3), "repeats earlier"),
}


@pytest.mark.parametrize("kind", LAB_VALUES)
def test_a_lab_value_counts_from_one_lab_delay_later(kind):
    column, sign = LAB_VALUES[kind]
    after, note = delayed(column)
    assert after.times.tolist() == (column.times + DELAY).tolist()
    np.testing.assert_array_equal(after.values, column.values)
    assert note.startswith(f"Took x as a lab value, since it {sign}")
    assert note.endswith("it counts from 25min later.")


def test_a_few_samples_may_lack_the_target():
    some = np.arange(len(TWIN)) % 7 > 0
    after, _ = delayed(Series(LAB.times, TWIN), Series(LAB.times[some], LAB.values[some]))
    assert after.times.tolist() == (LAB.times + DELAY).tolist()


def test_the_previous_result_beside_a_target_on_every_row():
    lab = Series(ROWS, RECORD.series["a"].values * 2)
    after, _ = delayed(Series(ROWS[3:], lab.values[:-3]), lab)
    assert after.times.tolist() == (ROWS[3:] + DELAY).tolist()


PROCESS_DATA = {
    "slow analyser": Series(ROWS[::2], RECORD.series["a"].values[::2]),
    "setpoint moved on the hour": Series(ROWS, np.repeat(TWIN[:15], 60)),
    "online analyser of the target": Series(ROWS, np.interp(ROWS, LAB.times, LAB.values).round(2) + 0.001),
    "constant": Series(ROWS, np.ones(900)),
    "empty": Series(ROWS[:0], np.empty(0)),
}


@pytest.mark.parametrize("kind", PROCESS_DATA)
def test_process_data_stays(kind):
    after, note = delayed(PROCESS_DATA[kind])
    assert after is PROCESS_DATA[kind]
    assert not note


def test_where_the_target_is_on_most_rows_nothing_marks_a_column():
    most = np.arange(900) % 5 > 0
    column = Series(ROWS[most], RECORD.series["b"].values[most])
    assert delayed(column, Series(ROWS[most], RECORD.series["a"].values[most] * 2))[0] is column


@pytest.mark.parametrize("column", [Series(LAB.times + 3 * MINUTE, TWIN), held(TWIN, rows_late=3)])
def test_a_lab_value_with_sample_times_of_its_own_counts_from_one_lab_delay_later(column):
    after, note = delayed(column)
    assert after.times.tolist() == (column.times + DELAY).tolist()
    assert note.startswith("Took x as a lab value") and "as rarely" in note


@pytest.mark.parametrize("faults", [(), ("late-lab", "missing-lab")])
@pytest.mark.parametrize("only_changes", [False, True])
def test_a_setpoint_that_is_corrected_at_each_result_is_known_at_once(faults, only_changes):
    record = Sinter(faults=faults).record(days=6)
    series = {name: replace(each, arrived=None) for name, each in record.series.items()}  # as in an export
    lime = series["lime_pct"]
    kept = np.diff(lime.values, prepend=0) != 0 if only_changes else slice(None)
    series["lime_pct"] = Series(lime.times[kept], lime.values[kept])
    sensors = [make_config(lab="basicity", lab_delay="50min"), make_config(lab="tumbler", lab_delay="12h")]
    after = delay_lab_columns(replace(record, series=series), sensors)
    assert after.series["lime_pct"] is series["lime_pct"]


def test_a_rare_tag_that_is_sent_on_change_is_known_at_once():
    record = replace(RECORD, series=RECORD.series | {"x": Series(LAB.times + 3 * MINUTE, TWIN)})
    assert delay_lab_columns(record, [make_config()], {"x": Tag(on_change=True)}).series["x"] is record.series["x"]


def test_stated_arrivals_hold_and_an_overtaken_entry_is_dropped():
    arrived = LAB.times + 4 * MINUTE
    arrived[5] += 30 * MINUTE
    after, note = delayed(Series(LAB.times, TWIN), replace(LAB, arrived=arrived))
    assert after.times.tolist() == np.delete(arrived, 5).tolist()
    assert after.values.tolist() == np.delete(TWIN, 5).tolist()
    assert "from each result's arrival" in note


@pytest.mark.parametrize("settings", [{"lab_stamp": "reported"}, {"lab_delay": "0s"}, {"grade": "x"}])
def test_what_is_known_at_its_stamp_stays(settings):
    column = Series(LAB.times, TWIN)
    assert delayed(column, **settings)[0] is column


def test_another_sensors_lab_is_not_delayed_twice():
    record = replace(RECORD, series=RECORD.series | {"x": Series(LAB.times, TWIN)})
    after = delay_lab_columns(record, [make_config(inputs=["a", "x"]), make_config(lab="x")])
    assert after.series["x"] is record.series["x"]


def test_a_heats_charge_is_known_when_it_begins():
    heat = Series(LAB.times, np.arange(90.0), [str(i) for i in range(90)])
    record = replace(RECORD, series=RECORD.series | {"heat": heat, "scrap": Series(LAB.times, TWIN)})
    assert delay_lab_columns(record, [make_config(every=None, heat="heat")]).series["scrap"] is record.series["scrap"]
