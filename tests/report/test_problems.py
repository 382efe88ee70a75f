"""What the report says of outages, instruments and results that were set aside."""

import re

import numpy as np
import pytest

from tagcast.report import render_report, replay_report
from tagcast.report.document.sections import SensorSection
from tagcast.report.findings.verdict import baseline_errors, judge
from tagcast.report.trends.plant_time import PlantTime
from tests.support.plant import at, changed, make_record, run

RECORD = make_record()


def section(record, **settings):
    report = replay_report([run(record, **settings)], record)
    return SensorSection(report.sensors[0], report, PlantTime(None), 1, 2400)


@pytest.mark.parametrize("cell", [None, np.nan], ids=["empty", "bad"])
def test_rows_without_inputs_are_an_outage_for_which_no_instrument_is_blamed(cell):
    record = RECORD
    for tag in "abcd":
        record = changed(record, tag, slice(500, 700), cell)
    found = section(record)
    assert found.outages == [(at(499), at(700))]
    assert not [each.tag for each in found.instruments if each.needs_mending]


def test_each_result_that_was_set_aside_has_its_time_and_value():
    record = changed(RECORD, "d", slice(595, 625), 0.0)
    text = render_report(replay_report([run(record, running="d > 1")], record)).decode()
    for row in (600, 610, 620):
        value = f"{RECORD.series['y'].values[row // 10]:.7g}"
        assert re.search(rf"{PlantTime(None).text(at(row))}<td[^>]*>{value}\s.*the line was down", text)


def test_the_chart_of_errors_has_the_baseline_of_the_verdict():
    results = run(RECORD).results
    assert np.sqrt(np.mean(baseline_errors(results, 0) ** 2)) == pytest.approx(judge(results).labs_only_error)
