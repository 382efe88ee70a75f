"""What a sensor says of itself: gains, the parts of its forecasts, why they moved, and what if."""

from dataclasses import replace

import numpy as np
import pytest

from tagcast.config import Tag
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tagcast.reasons import InputFault
from tagcast.reasons.insight import Disagreement, GainNote, WhatIfCause
from tagcast.replay import backtest
from tagcast.replay.backtest import feed
from tagcast.streamer import Sensor
from tagcast.times import HOUR
from tagcast.wording import describe
from tests.support.planted import STEP, config_for, later, record_of, wander, with_gains

RECORD, TRUTH = with_gains("drifting", seed=0, results=200)
A, B, C, D = wander(np.random.default_rng(1), (4, 900), 0.9)


def run(record, tags=None, explain=False, study=False, **settings):
    tags = {name: Tag.model_validate(tag) for name, tag in (tags or {}).items()}
    return backtest(
        "y", config_for(record, **{"model": "linear"} | settings), record, tags, explain=explain, study=study
    )


def by_tag(grade):
    return {each.tag: each for each in grade.inputs}


def codes(reasons):
    return [reason.code for reason in reasons]


@pytest.fixture(scope="module")
def auto():
    return run(RECORD, model="auto", explain=True)


def test_gains_and_dead_times_are_in_plant_units_and_noise_gets_no_rank(auto):
    (grade,) = auto.gains
    assert [(each.tag, each.rank) for each in grade.inputs] == [("a", 1), ("b", 2), ("c", 3), ("d", None)]
    for tag, (gain, steps) in TRUTH.items():
        found = by_tag(grade)[tag]
        assert found.gain_low < gain < found.gain_high
        assert found.dead_time == pytest.approx(steps * STEP, abs=STEP)
    noise = grade.inputs[-1]
    assert (noise.influence, noise.gain, codes(noise.notes)) == (0, None, [GainNote.NO_CLEAR_EFFECT])
    assert auto.summary.dead_times == tuple(by_tag(grade)[tag].dead_time for tag in "abcd")


def test_the_ensembles_own_curve_rises_with_the_measured_one(auto):
    found = by_tag(auto.sensor.gains(curves=True)[0])["a"]
    assert found.model_over_range.x == found.over_range.x
    assert 0.5 < np.ptp(found.model_over_range.y) / np.ptp(found.over_range.y) < 1.2
    assert (np.diff(found.model_over_range.y) > 0).all()


def test_the_parts_sum_to_each_forecast_and_follow_the_truth(auto):
    value, base, labs, inputs = (
        np.concatenate([getattr(block, name) for block in auto.parts]) for name in ("value", "base", "labs", "inputs")
    )
    np.testing.assert_array_equal(value, auto.columns()["value"])
    np.testing.assert_allclose(base + labs + inputs.sum(axis=1), value, rtol=1e-12)
    assert np.corrcoef(inputs[600:, 0], later(RECORD.series["a"].values, 6)[600:])[0, 1] > 0.85
    assert inputs[600:, 3].std() < 0.1 * inputs[600:, 0].std()


def test_the_labs_part_moves_only_when_a_result_arrives():
    blocks = run(RECORD, explain=True).parts[20:]
    assert max(np.ptp(block.labs) for block in blocks) < 1e-9 < np.ptp([block.labs[0] for block in blocks])


def test_asking_questions_changes_no_forecast():
    sensor, values = Sensor("y", config_for(RECORD, model="linear")), []
    feed(sensor, RECORD)
    for until in [*RECORD.rows[100::100].tolist(), int(RECORD.rows[-1])]:
        values += [block.value for block in sensor.advance(until, explain=True).forecasts]
        sensor.what_if({"a": 12}), sensor.why_moved(HOUR), sensor.gains(curves=True)
    np.testing.assert_allclose(np.concatenate(values), run(RECORD).columns()["value"], rtol=1e-9)


def test_why_it_moved_names_the_input_that_stepped_and_the_new_lab():
    steady = np.arange(900) >= 870
    a, b = np.where(steady, 0, A) + 2.0 * (np.arange(900) >= 897), np.where(steady, 0, B)
    result = run(record_of({"a": a, "b": b}, 50 + 2 * a - b + D / 20, lab_every=6))
    movement, value = result.sensor.why_moved(HOUR), result.columns()["value"]
    assert movement.change == pytest.approx(value[-1] - value[-7])
    assert movement.labs + sum(part for _, part in movement.inputs) == pytest.approx(movement.change)
    assert (movement.inputs[0], movement.new_results) == (("a", pytest.approx(4, rel=0.1)), 1)
    assert movement.sentence.startswith("Up 4.0 in the last hour: a +4.0")
    assert result.sensor.why_moved(10_000 * HOUR) is None


def test_a_what_if_gives_the_steady_state_and_widens_its_band_with_the_move(auto):
    now, low, high = (auto.sensor.what_if(given) for given in ({}, {"a": 9}, {"a": "11"}))
    assert now.value == now.current == high.current
    present = {tag: RECORD.series[tag].values[-1] - mean for tag, mean in {"a": 10, "b": 200, "c": 0.5}.items()}
    drift = (
        RECORD.series["y"].values[-1]
        - 50
        - sum(
            TRUTH[tag][0] * (RECORD.series[tag].values[-6 - TRUTH[tag][1]] - mean)
            for tag, mean in {"a": 10, "b": 200, "c": 0.5}.items()
        )
    )
    assert now.lower < 50 + drift + sum(TRUTH[tag][0] * gap for tag, gap in present.items()) < now.upper
    assert high.value - low.value == pytest.approx(2 * TRUTH["a"][0], rel=0.1)
    assert high.status == "good"
    far = auto.sensor.what_if({"a": 20})
    assert far.upper - far.lower > 1.1 * (now.upper - now.lower)


@pytest.mark.parametrize("tag", ["a", "d"])
def test_a_what_if_far_from_anything_seen_is_uncertain(auto, tag):
    forecast = auto.sensor.what_if({tag: 25}).forecast
    assert (forecast.status, codes(forecast.reasons)) == ("uncertain", [InputFault.OUTSIDE_WHAT_WAS_LEARNED])


def test_a_what_if_that_parts_twins_is_uncertain():
    result = run(record_of({"a": A, "twin": A + B / 200}, 50 + 2 * A + D / 5, lab_every=6))
    assert describe(by_tag(result.gains[0])["a"].notes).startswith("it moves with twin")
    assert codes(result.sensor.what_if({"a": A[-1] + 1}).forecast.reasons) == [InputFault.OUT_OF_LINE]
    assert result.sensor.what_if({"a": A[-1] + 1, "twin": A[-1] + 1}).status == "good"


def test_a_what_if_works_out_calculated_inputs():
    record = record_of({"a": A + 10, "b": B + 10, "c": C + 10}, 5 * (A + 10) / (B + 10) + D / 100, lab_every=6)
    tags = {"ratio": {"calc": "a / b"}, "c": {"limits": [0, 20]}}
    sensor = run(record, tags, inputs=["ratio", "c"]).sensor
    assert sensor.what_if({"a": 11, "b": 10}).value == pytest.approx(5.5, abs=0.05)
    for given, words in [
        ({"a": 11}, "ratio is calculated from b too"),
        ({"ration": 1}, "did you mean 'ratio'"),
        ({"c": "1,5"}, "expected a number"),
        ({"c": "nan"}, "expected a number"),
        ({"c": 21}, "outside its limits"),
    ]:
        with pytest.raises(UserError, match=words):
            sensor.what_if(given)


def test_each_grade_has_its_own_name_gains_and_what_if():
    hard = np.arange(900) // 150 % 2 == 1
    record = record_of({"a": A}, np.where(hard, 60 - A, 50 + 2 * A) + D / 10, lab_every=5)
    grade = Series(record.rows, np.full(900, np.nan), ["hard" if each else "soft" for each in hard])
    result = run(Record(record.series | {"product": grade}, record.rows), grade="product")
    found = [(each.grade, each.inputs[0].gain) for each in result.gains]
    assert found == [("hard", pytest.approx(-1, rel=0.1)), ("soft", pytest.approx(2, rel=0.1))]
    assert result.sensor.what_if({"product": "soft", "a": 1}).value == pytest.approx(52, abs=0.5)
    with pytest.raises(UserError, match="no results of the grade 'medium'"):
        result.sensor.what_if({"product": "medium"})


def test_partition_gives_its_rules_in_plant_units():
    random = np.random.default_rng(0)
    scrap, carbon = random.uniform([[20], [3]], [[60], [5]], (2, 200))
    record = record_of({"scrap": scrap, "carbon": carbon}, np.where(scrap < 40, 30 * carbon, 300 - 30 * carbon), 1)
    heats = Series(record.rows, np.arange(200.0))
    record = replace(record, series=record.series | {"heat": heats})
    result = run(record, model="partition", heat="heat", inputs=["scrap", "carbon"], lab_delay="1min")
    first, *_ = result.gains[0].rules
    assert first.startswith("if scrap <= ")
    assert float(first.split()[3].rstrip(":")) == pytest.approx(40, abs=1)


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        ({"sign": "+", "gain": [1.5, 3], "dead_time": "1h"}, []),
        ({"sign": "-"}, [Disagreement.SIGN]),
        ({"gain": [0.2, 1], "dead_time": "3h"}, [Disagreement.GAIN, Disagreement.DEAD_TIME]),
    ],
)
def test_the_data_may_disagree_with_what_is_known_but_a_what_if_obeys(known, expected):
    result = run(RECORD, known={"a": known})
    assert codes(by_tag(result.gains[0])["a"].disagreements) == expected
    slope = (result.sensor.what_if({"a": 11}).value - result.sensor.what_if({"a": 9}).value) / 2
    low, high = known.get("gain", (-np.inf, 0))
    assert low - 1e-9 <= slope <= high + 1e-9


def test_the_suggested_inputs_are_chosen_without_the_later_half():
    """`b` acts only in the second half, which a choice made halfway cannot know."""
    lab = 50 + 2 * A + 3 * B * (np.arange(900) > 460) + D / 5
    suggestion = run(record_of({"a": A, "b": B, "c": C}, lab, lab_every=6), study=True).suggestion
    assert (suggestion.inputs, suggestion.as_good) == (("a",), False)
    suggestion = run(
        record_of({"a": A, "b": B, "c": C}, 50 + 2 * A + D / 5, lab_every=6), study=True, model="process"
    ).suggestion
    assert (suggestion.inputs, suggestion.as_good) == (("a",), True)


def test_a_what_if_gives_the_chance_of_being_off_spec_at_its_own_value():
    sensor = run(RECORD, spec=[44, 55]).sensor
    inside = sensor.what_if({"a": 10, "b": 200, "c": 0.5})
    assert inside.forecast.off_spec < 0.01
    for a in (10 + (56 - inside.value) / 2, 100):
        beyond = sensor.what_if({"a": a, "b": 200, "c": 0.5})
        assert beyond.value > 55
        assert beyond.forecast.off_spec > 0.8
    assert beyond.status == "uncertain"


def test_a_move_on_its_way_gives_one_answer_whether_it_is_typed_or_left_blank():
    late = np.arange(900) >= 898
    a, b = A[np.arange(900) // 20 * 20] + 1.0 * late, B + C / 2
    sensor = run(record_of({"a": a, "b": b}, 50 + 2 * later(a, 6) - later(B, 6) + D / 20, lab_every=6)).sensor
    blank, typed = sensor.what_if({}), sensor.what_if({"a": a[-1], "b": b[-1]})
    assert blank.value == typed.value
    assert blank.value - sensor.what_if({"a": a[-1] - 1}).value == pytest.approx(2, rel=0.1)


def test_a_what_if_on_an_input_without_a_gain_is_uncertain(auto):
    forecast = auto.sensor.what_if({"d": RECORD.series["d"].values[-1] + 0.1}).forecast
    assert (forecast.status, codes(forecast.reasons)) == ("uncertain", [WhatIfCause.EFFECT_UNKNOWN])


def test_an_input_with_a_peak_has_a_curve_and_no_rank():
    centred = A - A.mean()
    (grade,) = run(record_of({"a": A, "b": B}, 50 - centred**2 + B + D / 5, lab_every=6)).gains
    peaked = by_tag(grade)["a"]
    assert [(each.tag, each.rank) for each in grade.inputs] == [("b", 1), ("a", None)]
    assert peaked.gain_low < 0 < peaked.gain_high
    assert (codes(peaked.notes), np.argmax(peaked.over_range.y) in range(5, 10)) == ([GainNote.NO_SLOPE], True)


def test_no_input_that_cannot_be_told_from_another_has_a_gain():
    inputs = {"a": A, "twin": A + D / 100, "b": B, "near": 0.7 * A + 0.7 * B + C / 3}
    found = by_tag(run(record_of(inputs, 50 + 2 * A - B + np.roll(D, 99) / 5, lab_every=6)).gains[0])
    named = {
        tag for each in found.values() for note in each.notes if note.code is GainNote.MOVES_WITH for tag in note.tags
    }
    assert named >= {"a", "twin"}
    assert all(found[tag].gain is None and codes(found[tag].notes) == [GainNote.MOVES_WITH] for tag in named)


def test_fewer_inputs_are_not_suggested_if_the_whole_record_gives_them_no_effect():
    lab = 50 + np.where(np.arange(900) < 450, A / 4 + D / 20, -A / 4 + 3 * np.roll(D, 99))
    result = run(record_of({"a": A, "b": B}, lab, lab_every=6), study=True)
    assert (by_tag(result.gains[0])["a"].rank, result.suggestion) == (None, None)


def test_a_new_grade_is_forecast_from_the_others_gains_and_is_the_same_after_a_restart():
    new = np.arange(900) >= 840
    truth = 50 + 2 * later(A, 3) - B + 8 * new
    record = record_of({"a": A, "b": B}, truth + D / 20, lab_every=6)
    record = Record(record.series | {"product": Series(record.rows, 1.0 + new)}, record.rows)
    feed(sensor := Sensor("y", config := config_for(record, grade="product")), record)
    values = np.concatenate([block.value for block in sensor.advance(int(record.rows[-1])).forecasts])
    assert np.sqrt(np.mean((values - truth)[846:] ** 2)) < 0.2
    restarted = Sensor("y", config)
    restarted.restore(sensor.snapshot())
    assert restarted.what_if({"a": 1}).value == pytest.approx(sensor.what_if({"a": 1}).value, rel=1e-9)
