import copy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.config import Tag
from tagcast.config.setpoints import Setpoint
from tagcast.control import place
from tagcast.events import Action, Sample
from tagcast.streamer import Sensor
from tagcast.times import HOUR, MINUTE, format_duration
from tests.support.dosing import Dosing, config, trained


def gain_of(sensor):
    return sensor.view().moves[0].gain


@pytest.fixture(scope="module")
def learned():
    plant = Dosing()
    return plant, trained(plant, 600, tags={"feed": Tag(frozen_after=False)})  # it is brought to rest below


@pytest.fixture
def steered(learned):
    """Makes a plant that has come to rest on target, and its sensor."""
    plant, sensor = copy.deepcopy(learned)
    plant.feed[600:], plant.feed_noise, plant.lab_noise, plant.drift = 0, 0.01, 0.01, 0
    plant.advised(60, sensor)
    return plant, sensor


def tick(plant, sensor, **values):
    """One row, with some of its values replaced."""
    for sample in plant.advance():
        sensor.add(sample._replace(value=values.get(sample.tag, sample.value)), plant.now)
    return [advice for block in sensor.advance(plant.now).advice for advice in block]


@pytest.mark.parametrize(
    ("plant", "advice"),
    [
        ({}, {}),
        ({"gain": -2.0}, {"gain": [-4.0, -1.0]}),
        ({"dead": 9, "lag": 2}, {}),
        ({"dead": 4, "gain": 3.8}, {}),
        ({"feed_noise": 0.4}, {"gain": [0.1, 30.0]}),
        ({"feed_dead": 11}, {}),
        ({"step": 10_000}, {"dead_time": "1min"}),
    ],
    ids=str,
)
def test_advice_beats_the_best_operator_on_plants_it_was_not_told_about(plant, advice):
    by_hand = []
    for share in (0, 0.1, 0.2, 0.35, 0.5):
        other = Dosing(**plant)
        other.by_hand(800, share=share)
        by_hand.append(other.spread(280))
    ours = Dosing(**plant)
    timing = {"every": f"{ours.step}ms", "lab_delay": f"{3 * ours.step}ms"}
    ours.advised(300, trained(ours, 500, advice, **timing))
    assert ours.spread(280) < 0.6 * min(by_hand)


def test_the_gain_is_found_in_a_history_whose_plain_regression_has_the_wrong_sign():
    plant = Dosing(drift=6, feed_lasts=400, lab_noise=0.1)
    plant.feed *= 0.05
    sensor = Sensor("y", config())
    plant.by_hand(3000, sensor, share=0.05)
    dose, _, _, quality = np.array(plant.rows).T
    assert np.polyfit(dose[:-6], quality[6:], 1)[0] < 0.5
    assert 1 <= gain_of(sensor) <= 4


@pytest.mark.parametrize(("true", "tolerated"), [(0.3, False), (9.0, False), (2.0, True), (3.2, True), (5.0, True)])
def test_the_gain_is_that_of_the_gains_table_and_must_be_near_its_stated_range(true, tolerated):
    sensor = trained(Dosing(gain=true))
    (finding,) = sensor.view().moves
    assert finding.gain == pytest.approx(true, rel=0.1)
    assert finding.gain == next(each.gain for each in sensor.gains()[0].inputs if each.tag == "dose")
    assert (finding.objection is None) == tolerated


@pytest.mark.parametrize("plant", [{}, {"feed_dead": 11, "feed_noise": 0.3}], ids=str)
def test_what_if_gives_the_quality_that_advice_expects(plant):
    plant = Dosing(**plant)
    sensor = trained(plant, 500)
    (advice,) = tick(plant, sensor, dose=plant.dose + 3)
    assert advice.advised != advice.current
    assert sensor.what_if({}).forecast.value == pytest.approx(advice.quality_before, abs=0.051)
    assert sensor.what_if({"dose": advice.advised}).forecast.value == pytest.approx(advice.quality_after, abs=0.051)


def test_it_acts_on_a_disturbance_before_the_lab_sees_it_and_does_not_repeat_the_move(steered):
    plant, sensor = steered
    plant.feed[660:] = 1.0  # needs 1.5 more
    start = plant.dose
    doses = np.array([advice.advised for advice in plant.advised(40, sensor)]) - start
    assert doses[4] == pytest.approx(1.5, abs=0.25)  # the product shows it after 6 rows, and the lab after 9
    assert doses.max() < 1.75
    assert doses[-1] == pytest.approx(1.5, abs=0.25)


def test_an_unmeasured_shift_leaves_no_offset(steered):
    plant, sensor = steered
    plant.shift = 3.0
    plant.advised(240, sensor)
    assert plant.spread(30) < 0.4


def test_it_does_not_fidget_on_a_quiet_plant_with_noisy_readings():
    plant = Dosing(feed_noise=0.1, drift=0.1)
    sensor = trained(plant)
    plant.feed[900:] = 0
    pieces = plant.advised(400, sensor)[100:]
    assert np.mean([each.advised != each.current for each in pieces]) < 0.15
    assert plant.spread(300) < 0.3


def test_a_stated_deadband_holds_the_setpoint():
    plant = Dosing()
    pieces = plant.advised(20, trained(plant, 300, {"deadband": 100.0}))
    assert all(each.advised == each.current and "stays at" in each.expects for each in pieces)


def test_it_says_what_it_expects(steered):
    plant, sensor = steered
    (advice,) = tick(plant, sensor, dose=8.0)
    assert (advice.current, advice.advised, advice.status) == (8.0, 9.0, "good")
    assert (advice.quality_before, advice.quality_after) == pytest.approx((46, 48), abs=0.5)
    assert advice.due == pytest.approx(plant.now + HOUR, abs=HOUR / 6)
    assert advice.expects == (
        f"dose from 8 to 9 should raise y from {advice.quality_before} to {advice.quality_after} "
        f"in about {format_duration(round((advice.due - plant.now) / MINUTE) * MINUTE)}"
    )
    assert advice.valid_until == plant.now + sensor.config.valid_for


def test_it_is_withheld_while_warming_up():
    plant = Dosing()
    pieces = plant.advised(130, Sensor("y", config()))
    assert {(each.advised, each.status, each.expects) for each in pieces[:117]} == {(None, "bad", "")}
    assert "no lab result" in pieces[0].reason
    assert "warming up" in pieces[100].reason
    assert pieces[-1].advised is not None


def test_it_is_withheld_in_a_stop():
    plant = Dosing()
    (advice,) = tick(plant, trained(plant, 300, running="idle > -50"), idle=-60.0)
    assert (advice.advised, advice.status) == (None, "bad")
    assert "stopped" in advice.reason


def test_it_is_withheld_while_its_own_tag_is_bad(steered):
    (advice,) = tick(*steered, dose=np.nan)
    assert (advice.current, advice.advised, advice.status) == (None, None, "bad")
    assert "dose cannot be read; bad quality: dose" in advice.reason


@pytest.mark.parametrize("dose", [0.0, 20.0])
def test_a_leap_or_a_long_rest_inside_the_limits_casts_no_doubt(steered, dose):
    plant, sensor = steered
    plant.lab_every = 10**9
    assert {tick(plant, sensor, dose=dose)[0].status for _ in range(20)} == {"good"}


def test_it_is_withheld_while_the_forecast_is_uncertain(steered):
    plant, sensor = steered
    (advice,) = tick(plant, sensor, dose=8.0, feed=np.nan)
    assert (advice.advised, advice.status) == (None, "bad")
    assert "feed" in advice.reasons[0].tags


def test_a_setpoint_outside_its_limits_is_brought_back_or_left_alone():
    plant = Dosing()
    sensor = trained(plant, 300, {"limits": [9.0, 11.0], "deadband": 100.0})
    assert tick(plant, sensor, dose=11.5)[0].advised == 11.0
    (advice,) = tick(plant, sensor, dose=12.5)
    assert (advice.current, advice.advised) == (12.5, None)
    assert "outside its limits" in advice.reason


def test_it_says_when_the_target_is_out_of_reach():
    plant = Dosing()
    advice = plant.advised(30, trained(plant, 300, {"target": 100.0}))[-1]
    assert (advice.advised, advice.status) == (20.0, "good")
    assert "out of reach" in advice.reason


def test_one_wild_lab_result_moves_the_advice_little(steered):
    plant, sensor = steered
    (wild,) = sensor.add(Sample("y", plant.now - plant.step, 56.0), plant.now)
    sensor.advance(plant.now + 1)
    sensor.act(Action("accept", wild.key), plant.now + 1)
    assert abs(plant.advised(5, sensor)[-1].advised - 10) < 1.5


def test_after_a_bias_reset_the_next_result_counts_in_full(steered):
    plant, sensor = steered
    plant.shift = 2.0
    plant.by_hand(7, sensor, share=0)
    sensor.act(Action("reset-bias"), plant.now)
    start = plant.dose
    plant.advised(10, sensor)
    assert plant.dose - start == pytest.approx(-1.0, abs=0.15)


def test_several_tags_share_the_work_by_cost_and_hand_over_at_a_limit():
    feed = {"tag": "feed", "limits": [-5.0, 5.0], "max_step": 1.0, "gain": [-4.0, -2.0], "dead_time": "1h", "cost": 6.0}
    plant = Dosing()
    sensor = trained(plant, 600, {"also": [feed], "target": 51.5, "limits": [0.0, 12.0]})
    dose, feed = tick(plant, sensor, dose=10.0, feed=0.0)
    assert (dose.advised - 10) / -feed.advised == pytest.approx(2 / 3 * 6, rel=0.2)
    dose, feed = tick(plant, sensor, dose=12.0, feed=2.0)
    assert dose.advised == 12.0
    assert feed.advised < 1.5


def test_blocks_and_a_rebuild_change_nothing():
    def advice(block, rebuild):
        plant, sensor, pieces = Dosing(), Sensor("y", config()), []
        for _ in range(0, 600, block):
            pieces += [each for part in plant.by_hand(block, sensor).advice for each in part]
            if rebuild:
                sensor._labs.set_cadence(sensor._labs.cadence)
        return pieces

    whole = advice(600, False)
    assert sum(each.advised not in (None, each.current) for each in whole) > 300
    assert advice(1, False) == whole
    assert advice(50, True) == whole


WILD = st.one_of(st.floats(-30, 60), st.floats(), st.sampled_from([0.0, 20.0, 20.5, 21.0, -9999.0]))


@settings(max_examples=40)
@given(st.lists(st.tuples(WILD, WILD, st.none() | WILD), min_size=1, max_size=25))
def test_no_input_sequence_breaks_the_limits_or_the_step(learned, rows):
    plant, sensor = copy.deepcopy(learned)
    now = plant.now
    for dose, feed, lab in rows:
        now += plant.step
        for tag, value in (("dose", dose), ("feed", feed), ("idle", 0.1), ("y", lab)):
            if value is not None:
                sensor.add(Sample(tag, now, value), now)
        (advice,) = sensor.advance(now).advice[0]
        assert (advice.advised is None) == (advice.status == "bad")
        if advice.advised is None:
            assert advice.reason
        else:
            assert advice.current == dose
            assert 0 <= advice.advised <= 20
            assert abs(advice.advised - dose) <= 1


@settings(max_examples=300)
@given(
    st.floats(-1e6, 1e6),
    st.floats(1e-3, 1e4),
    st.floats(1e-4, 2),
    st.floats(-0.5, 1.5),
    st.floats(-3, 3),
    st.booleans(),
)
def test_rounding_never_breaks_the_limits_or_the_step(low, span, share, where, wish, coarse):
    step, current = share * span, low + where * span
    move = Setpoint("x", (low, low + span), step, resolution=step / 2 if coarse else None)
    (value,) = place([move], np.array([current]), np.array([wish * step]), step)
    if np.isnan(value):
        assert abs(np.clip(current, *move.limits) - current) > step
    else:
        assert low <= value <= low + span
        assert abs(value - current) <= step
        assert abs(value - np.clip(current + np.clip(wish, -1, 1) * step, *move.limits)) <= 1.51 * move.quantum
