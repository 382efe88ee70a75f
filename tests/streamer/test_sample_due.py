"""A sample is due while one taken now could end a doubt, and none is on its way."""

import math

import numpy as np
import pytest

from tagcast.events import Sample
from tagcast.streamer import Sensor
from tests.support.plant import at, changed, make_config, make_record, row_samples, run

RECORD = make_record(700)
STEPPED = changed(RECORD, "a", slice(601, None), RECORD.series["a"].values[601:] + 3)


def test_it_is_due_while_warming_up_and_after_a_step_but_never_while_good():
    columns = run(STEPPED).columns()
    due, good = columns["sample_due"], columns["status"] == 0
    assert (due[:190].all(), due[good].any(), due[605:615].all()) == (True, False, True)


def test_it_waits_until_the_step_has_reached_the_product():
    values = RECORD.series["a"].values
    late = changed(STEPPED, "y", slice(None), 2 * np.roll(values, 6)[::10] + np.sin(np.arange(70)) / 20)
    columns = run(late, lab_delay="10min").columns()
    assert (columns["status"][601], columns["sample_due"][601:604].any(), columns["sample_due"][615]) == (
        1,
        False,
        True,
    )


def test_it_is_not_due_while_the_line_is_down():
    assert not run(RECORD, running="a > 100").columns()["sample_due"].any()


@pytest.mark.parametrize(("sampled", "stays_due"), [(606, False), (599, True)])
def test_a_logged_sample_ends_it_only_if_it_was_taken_after_the_step(sampled, stays_due):
    sensor = Sensor("y", make_config())
    for row in range(608):
        for sample in row_samples(STEPPED, row):
            sensor.add(sample, at(row))
    assert sensor.advance(at(606)).messages()[-1].sample_due
    sensor.add(Sample("y", at(sampled), math.nan, reported=at(607), cancelled=True), at(607))
    assert sensor.advance(at(607)).messages()[-1].message()["sample_due"] is stays_due
