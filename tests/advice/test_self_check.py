"""Advice that rests on a wrong config, a plant that does not follow, or a bad target moves nothing for long."""

import math

import numpy as np
import pytest

from tagcast.adapters.files import write_record
from tagcast.commissioning.state_checkup import state_findings
from tagcast.config import load_config
from tagcast.config.write import toml_document
from tagcast.events import Record, Sample, Series
from tagcast.reasons.advice import AdviceCause, Objection
from tests.support.commands import tagcast
from tests.support.dosing import START, Dosing, trained

WRONG_GAINS = {
    Objection.GAIN_WRONG_SIGN: [-4.0, -1.0],
    Objection.GAIN_STRONGER: [0.1, 0.4],
    Objection.GAIN_WEAKER: [10.0, 40.0],
}


@pytest.mark.parametrize("objection", WRONG_GAINS)
def test_a_stated_gain_that_the_history_contradicts_withholds_the_advice(objection):
    plant = Dosing()
    pieces = plant.advised(20, trained(plant, 2200, {"gain": WRONG_GAINS[objection]}, model="linear"))
    assert {(each.advised, each.reasons[0].code) for each in pieces} == {(None, objection)}


def test_replay_and_check_object_to_a_wrong_sign(tmp_path):
    plant, samples = Dosing(), []
    advance = plant.advance
    plant.advance = lambda: samples.extend(new := advance()) or new
    plant.by_hand(2200)
    series = {
        tag: Series(*map(np.array, zip(*((s.time, s.value) for s in samples if s.tag == tag), strict=True)))
        for tag in ("dose", "feed", "y")
    }
    write_record(Record(series, START + np.arange(2200) * plant.step), export := tmp_path / "export.csv")
    advice = {"tag": "dose", "target": 50, "limits": [0, 20], "max_step": 1, "gain": [-4, -1], "dead_time": "1h"}
    sensor = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "30min", "inputs": ["feed"], "every": "10min"}
    tables = {"tags": {tag: {} for tag in series}, "sensors": {"y": sensor | {"model": "linear", "advice": advice}}}
    (config := tmp_path / "plant.toml").write_text(toml_document(tables))
    assert "Advice is withheld: dose acts the other way" in tagcast("replay", export, "--config", config, "--prime").out
    (finding,) = state_findings(load_config(config), whole=True)
    assert (finding.level, "dose acts the other way" in finding.advice) == ("fault", True)


@pytest.mark.parametrize(
    ("aim", "cause"),
    [(53.0, None), (70.0, AdviceCause.TARGET_OUTSIDE_LIMITS), (math.nan, AdviceCause.TARGET_UNREADABLE)],
)
def test_the_target_may_be_a_tag_that_must_be_sound(aim, cause):
    plant = Dosing()
    sensor = trained(plant, 600, {"target": "aim", "target_limits": [45.0, 55.0]}, model="linear")
    sensor.add(Sample("aim", plant.now + 1, aim), plant.now + 1)
    last = plant.advised(200, sensor)[-1]
    if cause:
        assert (last.advised, last.reasons[0].code) == (None, cause)
    else:
        assert (last.target, np.mean(np.array(plant.rows)[-100:, 3])) == (aim, pytest.approx(aim, abs=0.5))
