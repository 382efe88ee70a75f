"""`good` holds for faults that come back, creep in, or were never seen."""

import numpy as np
import pytest

from tagcast.events import Issued, LabResult, Record, Series
from tagcast.snapshot import StepState
from tagcast.streamer.inputs import Readings
from tagcast.streamer.labs import Ledger
from tagcast.streamer.status import TrackRecord, UnconfirmedSteps
from tagcast.times import DAY
from tests.support.plant import at, changed, make_record, run, verdict

ROWS = np.arange(2400)
RECORD = make_record(len(ROWS), seed=3)
A, Y = RECORD.series["a"].values, RECORD.series["y"].values


def with_tag(record, tag, values):
    return Record(record.series | {tag: Series(record.rows, np.asarray(values, float))}, record.rows)


def faults_at(result, tag, rows):
    own = [each for each in result.faults if each.tag == tag]
    return [next((each.fault for each in own if each.start <= at(row) < each.end), None) for row in rows]


@pytest.mark.parametrize(("noise", "name"), [(0, "frozen"), (0.005, "frozen"), (np.nan, "stale")])
def test_an_instrument_that_fails_again_is_named_each_time(noise, name):
    values, starts = A.copy(), np.arange(800, 2400, 200)
    for start in starts:
        values[start : start + 40] = A[start] + noise * np.random.default_rng(start).normal(size=40)
    record = changed(with_tag(RECORD, "a", values), "a", np.flatnonzero(np.isnan(values)), None)
    assert set(faults_at(run(record), "a", [*starts + 15, *starts + 39])) == {name}


def test_a_frozen_input_that_mattered_stays_named_for_a_while_after_the_models_have_given_it_up():
    result = run(changed(RECORD, "a", slice(1500, None), A[1500]), lab_delay="15min")
    assert all("frozen: a" in verdict(result, row)[1] for row in range(1515, 1690))
    assert (result.columns()["status"][1900:] == 0).mean() > 0.8


def test_a_flat_spell_too_short_to_be_named_does_not_excuse_a_long_one():
    record = changed(changed(RECORD, "a", slice(800, 811), A[800]), "a", slice(1500, 1540), A[1500])
    assert faults_at(run(record), "a", [1515]) == ["frozen"]


@pytest.mark.parametrize("is_sent", [True, False])
def test_a_tag_that_is_updated_less_often_from_some_day_on_is_trusted_again(is_sent):
    slow = ROWS[(ROWS > 600) & (ROWS % 20 > 0)]
    result = run(changed(RECORD, "c", slow, RECORD.series["c"].values[slow // 20 * 20] if is_sent else None))
    assert faults_at(result, "c", [618]) != [None]
    assert not {"frozen", "stale"} & set(faults_at(result, "c", range(2200, 2400)))


@pytest.mark.parametrize("rows", [1, 4, 10, 20])
def test_a_change_of_range_is_doubted_however_fast_it_sets_in_and_each_time(rows):
    offset = sum(4.5 * ((ROWS - start) / rows).clip(0, 1) * (start + 25 > ROWS) for start in (1500, 1900, 2300))
    result = run(with_tag(RECORD, "a", A + offset), lab_delay="40min")
    assert all(verdict(result, start + rows + 2)[0] == "uncertain" for start in (1500, 1900, 2300))
    assert faults_at(result, "a", [1502 + rows]) == ["step"]


@pytest.mark.parametrize("noise", [0, 0.001])
@pytest.mark.parametrize("effect", [0, 3])
def test_the_first_move_of_a_constant_input_is_doubted_until_results_show_its_effect(noise, effect):
    setpoint = 9 + ((ROWS - 1200) / 5).clip(0, 1)
    record = with_tag(RECORD, "d", setpoint + np.random.default_rng(0).normal(0, noise, len(ROWS)))
    result = run(changed(record, "y", slice(None), Y + effect * (setpoint[::10] - 9)))
    good = result.columns()["status"] == 0
    assert (good[1199], good[1202:1220].any(), good[2000:].mean() > 0.9) == (True, False, True)
    assert verdict(result, 1206)[1].endswith(": d")


@pytest.mark.parametrize(("step", "is_refuted"), [(8, False), (22, True), (26, False)])
def test_a_far_miss_refutes_an_earlier_step_unless_that_came_while_warming_up(step, is_refuted):
    ledger = Ledger()
    for row in range(30):
        value, issued = 5.0 * (row == 24), {0: Issued(0, -1, 1)}
        ledger.add(LabResult(at(row), at(row), value, state="learned", sample=str(row), issued=issued))
    assert TrackRecord(ledger, 0.0, lab_delay=0).refutes(at(step)) == is_refuted


def creeping(starts, length):
    """An offset that sets in too slowly for a step. No result is sampled before it is whole."""
    offset = sum(12 * np.minimum(ROWS - start, start + 200 + length - ROWS).clip(0, 100) / 100 for start in starts)
    unsampled = np.flatnonzero((offset[::10] > 0) & (offset[::10] < 12))
    return offset, unsampled


def test_an_offset_that_results_never_bore_out_does_not_become_usual_by_coming_back():
    starts = range(800, 2200, 260)
    offset, unsampled = creeping(starts, length=5)
    result = run(changed(with_tag(RECORD, "a", A + offset), "y", unsampled, None))
    assert None not in faults_at(result, "a", [start + 100 for start in starts])


def test_a_lasting_new_operating_point_becomes_usual_once_results_agree():
    offset, unsampled = creeping([800], length=2000)
    record = changed(with_tag(RECORD, "a", A + offset), "y", slice(None), Y + 2 * offset[::10])
    result = run(changed(record, "y", unsampled, None))
    assert faults_at(result, "a", [899]) != [None]
    assert set(faults_at(result, "a", range(1200, 2400))) == {None}


def graded(effect, dead_time):
    grade = ROWS // 203 % 2
    record = changed(with_tag(RECORD, "grade", grade), "y", slice(None), Y + effect * np.roll(grade, dead_time)[::10])
    return run(record, grade="grade", lab_delay="10min")


def test_a_change_of_grade_is_doubted_until_the_product_has_followed():
    result = graded(effect=5, dead_time=6)
    for start in (1624, 1827, 2030):
        assert all("the grade has just changed" in verdict(result, row)[1] for row in range(start, start + 6))
        assert verdict(result, start + 60)[0] == "good"


def test_a_change_between_grades_of_one_quality_is_no_reason_for_doubt():
    reasons = graded(effect=0, dead_time=0).columns()["reason"][1600:]
    assert sum("grade" in reason for reason in reasons) <= 12


def test_a_lab_that_repeats_its_last_value_is_doubted_and_not_learned_each_time():
    record = changed(changed(RECORD, "y", slice(120, 140), Y[119]), "y", slice(200, 220), Y[199])
    result = run(record)
    for first in (120, 200):
        assert {(each.state, each.note.code) for each in result.results[first : first + 20]} == {("held", "repeats")}
        assert "the lab keeps sending the same value" in verdict(result, 10 * (first + 10))[1]
        assert verdict(result, 10 * (first + 30))[0] == "good"


@pytest.mark.parametrize("values", [(Y / 3).round() * 3, np.maximum(Y, 49.5)], ids=["coarse", "detection limit"])
def test_a_lab_that_often_repeats_by_nature_is_believed(values):
    notes = [each.note.code for each in run(changed(RECORD, "y", slice(None), values)).results if each.note]
    assert "repeats" not in notes


def test_the_errors_while_an_input_is_lost_are_no_drift():
    lost = (ROWS >= 1500) & (ROWS < 1555)
    record = changed(changed(RECORD, "y", slice(None), Y + 3 * lost[::10]), "a", np.flatnonzero(lost), None)
    assert run(record, model="auto").summary.drifts == 0


@pytest.mark.parametrize(("rarity", "days", "is_doubted"), [(1.1, 2, False), (1.1, 20, True), (1.5, 20, False)])
def test_a_step_that_may_have_been_noise_soon_stops_speaking_for_others(rarity, days, is_doubted):
    steps, one, none = UnconfirmedSteps(("a",)), np.ones((1, 1)), np.zeros((1, 1))
    steps.real["a"] = StepState(shows_at=0, net=1.0, passing=1.0, since=0, rarity=rarity)
    marks = {"flags": none.astype(np.uint8), "decisive": none > 0, "lost": none > 0, "shows_at": none.astype(int)}
    numbers = {"current": one, "sizes": none, "steps": one, "rarities": rarity * one, "returns": none}
    readings = Readings(np.array([days * DAY]), one[0] > 0, none[0], **marks, **numbers)
    followed = steps.follow(
        readings, TrackRecord(Ledger(), None, lab_delay=0), lambda wanted: np.zeros(len(wanted), int)
    )
    assert followed.flags.any() == is_doubted
