"""`--sampling`: the forecast with fewer lab results."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tagcast.adapters.files import write_record
from tagcast.events import Record
from tagcast.replay import Job, backtest, run_jobs
from tagcast.replay.sampling import with_sampling
from tagcast.simulator import Converter
from tests.support.commands import tagcast
from tests.support.plant import make_config, make_record

RECORD = make_record(2400)


def sampled(record, config):
    jobs = [Job(config.lab, config, record, {})]
    return with_sampling(run_jobs(jobs), jobs, run_jobs)[0]


def later_error(result):
    learned = sorted((each for each in result.results if each.state == "learned"), key=lambda each: each.sampled)
    misses = [each.value - each.issued[0].value for each in learned[len(learned) // 4 :]]
    return np.sqrt(np.mean(np.square(misses)))


def test_the_error_on_a_random_walk_grows_with_the_mean_age_of_the_last_result():
    lab = RECORD.series["y"]
    walk = 50 + np.cumsum(np.random.default_rng(2).normal(0, 0.1, len(lab.times)))
    record = Record(RECORD.series | {"y": replace(lab, values=walk)}, RECORD.rows)
    scores = sampled(record, make_config(model="last-lab")).sampling
    assert [each.error for each in scores] == pytest.approx(0.1 * np.sqrt([1, 1.5, 2.5, 4.5]), rel=0.2)
    assert {each.samples for each in scores} == {180}


def test_a_plant_that_the_inputs_explain_loses_little():
    scores = sampled(RECORD, make_config()).sampling
    assert scores[1].error < 1.15 * scores[0].error


def test_each_row_is_what_a_replay_of_that_many_results_gives():
    lab = RECORD.series["y"]
    result = sampled(RECORD, make_config())
    assert result.sampling[0].error == pytest.approx(later_error(result))
    kept = [*range(60), *range(60, 240, 2)]
    half = Record(RECORD.series | {"y": replace(lab, times=lab.times[kept], values=lab.values[kept])}, RECORD.rows)
    forecasts = backtest("y", make_config(), half).columns()["value"][::10]
    assert result.sampling[1].error == pytest.approx(np.sqrt(np.mean((lab.values - forecasts)[60:] ** 2)))


def test_heats_are_scored_on_their_revised_forecasts():
    plant = Converter(seed=2)
    name, keys = next(iter(plant.sensors.items()))
    result = sampled(plant.record(days=3), make_config(**keys | {"every": None, "model": "linear"}))
    assert (result.name, len(result.sampling) > 1) == (name, True)
    assert result.sampling[0].error == pytest.approx(later_error(result))


@pytest.mark.parametrize(("rows", "every"), [(2400, [600, 1200, 2400, 4800]), (400, [600, 1200, 2400]), (100, [])])
def test_the_summary_has_a_row_for_each_interval_that_leaves_enough_results(tmp_path, rows, every):
    write_record(make_record(rows), tmp_path / "export.csv")
    options = ["--target", "y", "--lab-delay", "5min", "--model", "linear", "--summary", tmp_path / "s.json"]
    done = tagcast("replay", tmp_path / "export.csv", *options, "--sampling")
    found = json.loads((tmp_path / "s.json").read_text("utf-8"))["sensors"]["y"]["sampling"]
    assert [each["every"] for each in found] == every
    assert ("With fewer lab samples" if every else "too few lab results to try") in done.out
