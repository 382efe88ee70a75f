"""Plants with a spec and a price, a peak, a setpoint that never moved, or a tank."""

import numpy as np
import pytest

from tagcast.config import Tag
from tagcast.reasons.advice import Objection, Remark
from tagcast.streamer import Sensor
from tests.support.dosing import Dosing, config, trained


def wandered(plant, advice, usual=10.0, spread=1.0, tags=None, **settings):
    """A sensor that has learned from a crew which tries another dose every few hours."""
    sensor, crew = Sensor("y", config(advice, **settings), tags), np.random.default_rng(plant.seed)
    for _ in range(40):
        plant.dose = round(crew.normal(usual, spread), 2)
        plant.by_hand(18, sensor, share=0)
    return sensor


def doses(plant, last):
    return np.array(plant.rows)[-last:, 0]


def test_the_risk_sets_how_near_to_the_spec_the_cost_takes_the_quality():
    outcomes = []
    for risk in (0.02, 0.3):
        plant = Dosing()
        plant.feed *= 0.3  # so that it changes little from one tick to the next
        sensor = wandered(plant, {"target": None, "risk": risk}, tags={"dose": Tag(price=5)}, spec=[48, np.inf])
        pieces = plant.advised(700, sensor)
        outcomes.append((np.mean(np.array(plant.rows)[-600:, 3] < 48), doses(plant, 600).mean()))
        assert Remark.QUALITY_AT_LIMIT in {reason.code for each in pieces for reason in each.reasons}
    (rarely, dear), (often, cheap) = outcomes
    assert rarely < 0.05 < 0.15 < often < 0.4
    assert cheap < dear - 0.1


@pytest.mark.parametrize("gain", [[1, 4], [-4, 4]], ids=str)
@pytest.mark.parametrize("seed", [1, 2])
def test_a_target_out_of_reach_stops_the_setpoint_at_a_peak_that_the_history_never_saw(gain, seed):
    plant = Dosing(seed, bend=-0.25)  # the peak is at 14
    plant.feed *= 0.3
    pieces = plant.advised(500, wandered(plant, {"target": 70.0, "gain": gain}))
    assert doses(plant, 200) == pytest.approx(14, abs=1.2)
    assert doses(plant, 500).max() < 15.5
    assert Remark.AT_OPTIMUM in {reason.code for each in pieces[-100:] for reason in each.reasons}


def test_a_setpoint_that_never_moved_is_tried_and_then_used():
    plant, sensor = Dosing(), Sensor("y", config({"target": 58.0}))
    plant.by_hand(400, sensor, share=0)
    plant.advised(8, sensor)
    assert 10 < plant.dose < 10.6
    plant.advised(200, sensor)
    assert np.array(plant.rows)[-50:, 3].mean() == pytest.approx(58, abs=0.5)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_with_the_wrong_sign_stated_it_gets_a_small_trial_and_no_more(seed):
    plant, sensor = Dosing(seed, gain=-2.0), Sensor("y", config({"target": 58.0}))
    plant.by_hand(400, sensor, share=0)
    pieces = plant.advised(200, sensor)
    assert 10 < doses(plant, 200).max() < 11.5
    assert {each.advised for each in pieces[-100:]} == {None}


def test_advice_on_a_tank_is_withheld():
    plant = Dosing(integrates=0.05, feed_lasts=100)
    plant.feed *= 0.3
    pieces = plant.advised(30, trained(plant, 900))
    assert {(each.advised, each.reasons[0].code) for each in pieces} == {(None, Objection.INTEGRATES)}
