"""Each lab result counts once, at its own sample time, and only if it can be believed."""

import numpy as np
import pytest

from tagcast.config import Tag
from tagcast.errors import UserError
from tagcast.events import Action, Record, Sample, Series
from tagcast.reasons import LabNote
from tagcast.replay import backtest
from tagcast.streamer import Sensor
from tagcast.times import MINUTE, SECOND, format_time
from tests.support.plant import at, changed, make_config, make_record, results_by_key, run, verdict

RECORD = make_record()
LABS = RECORD.series["y"].values


def loaded(record=RECORD, **settings):
    sensor = Sensor("y", make_config(**settings))
    for tag in "abcd":
        sensor.add_series(tag, record.series[tag])
    for time, value in zip(record.series["y"].times.tolist(), record.series["y"].values.tolist(), strict=True):
        sensor.add(Sample("y", time, value), time + 5 * MINUTE)
    return sensor


def forecast(sensor, row):
    return sensor.advance(at(row)).messages()[-1]


def results_of(messages, held=False, **settings):
    """Sends (tag, stamp, value, kind) at given times. Gives the sample time and value of each result, held or not."""
    sensor = Sensor("y", make_config(**settings))
    for now, *sample in messages:
        sensor.add(Sample(*sample), now)
    sensor.advance(at(1000))
    results = results_by_key(sensor).values()
    return [(result.sampled, result.value) for result in results if (result.state == "held") == held]


def test_a_result_is_paired_with_the_inputs_of_its_sample_time_and_scores_what_was_issued_then():
    result = run(RECORD, horizons=["3min"])
    lab = result.results[50]
    assert (lab.sampled, lab.arrived) == (at(500), at(505))
    assert lab.issued[0].value == result.columns()["value"][500]
    assert lab.issued[3 * MINUTE].value == result.columns(3 * MINUTE)["value"][497]
    assert lab.issued[0].last_lab == LABS[49]
    errors = LABS[1:] - result.columns()["value"][10::10]
    assert result.score().error == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert result.score().last_lab_error == pytest.approx(np.sqrt(np.mean(np.diff(LABS) ** 2)))


def test_a_sample_between_ticks_finds_its_own_inputs():
    sensor = loaded(every="7min")
    sensor.advance(at(899))
    paired = [result.pairing.profiles[0][0, 0] for result in results_by_key(sensor).values()]
    assert paired == RECORD.series["a"].values[::10].tolist()


def test_a_composite_sample_is_paired_with_the_average():
    sensor = loaded(sample_window="10min", lab_delay="30min")
    sensor.advance(at(899))
    result = results_by_key(sensor)[format_time(at(500))]
    assert result.pairing.profiles[0][0, 0] == pytest.approx(RECORD.series["a"].values[491:501].mean())


def test_a_late_sample_serves_for_pairing():
    sensor = loaded(changed(RECORD, "a", np.arange(490, 503), None))
    assert "stale: a" in forecast(sensor, 502).reason
    for row in range(490, 503):
        sensor.add(Sample("a", at(row), RECORD.series["a"].values[row], "historical"), at(502))
    assert forecast(sensor, 505).status == "good"
    assert results_by_key(sensor)[format_time(at(500))].pairing.profiles[0][0, 0] == RECORD.series["a"].values[500]


def test_the_sample_time_comes_from_the_stamp_the_delay_or_a_companion():
    assert results_of([(at(9), "y", at(2), 1.0)]) == [(at(2), 1.0)]
    assert results_of([(at(9), "y", at(8), 1.0)], lab_stamp="reported") == [(at(3), 1.0)]
    assert results_of([(at(9), "y", None, 1.0)]) == [(at(4), 1.0)]
    assert results_of([(at(9), "y", at(900), 1.0)], held=True) == [(at(900), 1.0)]
    messages = [
        (at(9), "y", at(9), 1.0),
        (at(9) + 300, "when", at(9) + 300, float(at(1))),
        (at(19), "when", at(19), format_time(at(12))),
        (at(19) + 20 * SECOND, "y", at(19) + 20 * SECOND, 2.0),
        (at(29), "when", at(29), float(at(22))),  # the same value again, so it was not sent
        (at(39), "y", at(39), 2.5),  # a correction
        (at(49), "when", at(49), "not a time"),
    ]
    expected = [(at(1), 1.0), (at(12), 2.0), (at(22), 2.5)]
    assert results_of(messages, lab_stamp="companion", lab_time="when") == expected


def test_duplicates_count_once_and_an_equal_new_result_counts():
    messages = [
        (at(5), "y", at(0), 1.0),
        (at(6), "y", at(0), 1.0, "initial"),
        (at(7), "y", at(7), 1.0, "initial"),  # a restarted server stamps it anew
        (at(8), "y", None, 9.0, "initial"),  # retained, and of unknown age
        (at(15), "y", at(10), 1.0),
        *((at(15) + n * SECOND, "y", at(10) + n * SECOND, 1.0) for n in range(1, 200)),  # restamped at every poll
        (at(25), "y", at(20), float("nan")),
    ]
    assert results_of(messages) == [(at(0), 1.0), (at(10), 1.0)]
    assert [value for _, value in results_of(messages, held=True)] == [9.0]


def test_an_older_result_that_arrives_later_is_not_the_last_lab():
    sensor = Sensor("y", make_config(model="last-lab", inputs=[]))
    sensor.add(Sample("y", at(10), 2.0), at(15))
    sensor.add(Sample("y", at(0), 1.0), at(16))
    assert forecast(sensor, 17).value == 2.0


def test_a_correction_replaces_the_result_in_the_models_and_a_replayed_original_does_not_undo_it():
    clean, wrong = loaded(), loaded(changed(RECORD, "y", 58, LABS[58] + 0.9))
    assert abs(forecast(wrong, 590).value - forecast(clean, 590).value) > 0.01
    wrong.act(Action("enter", value=LABS[58], start=at(580)), at(590) + 1)
    wrong.add(Sample("y", at(580), LABS[58] + 0.9, "historical"), at(591))
    ours, theirs = forecast(wrong, 592), forecast(clean, 592)
    assert ours.value == pytest.approx(theirs.value, abs=(theirs.upper - theirs.lower) / 50)
    assert len(results_by_key(wrong)) == len(results_by_key(clean))


@pytest.mark.parametrize("factor", [10, 0.1, 100, -1])
@pytest.mark.parametrize("place", [8, 60])
def test_a_typo_is_held_and_not_learned(factor, place):
    typo, without = run(changed(RECORD, "y", place, LABS[place] * factor)), run(changed(RECORD, "y", [place], None))
    assert typo.results[place].state == "held"
    assert "held as implausible" in verdict(typo, place * 10 + 7)[1]
    np.testing.assert_array_equal(typo.columns()["value"], without.columns()["value"])


@pytest.mark.parametrize(("a", "lab", "state"), [(13.5, 64, "learned"), (10, 64, "held"), (13.5, 640, "held")])
def test_an_upset_that_the_inputs_foretold_in_part_is_learned(a, lab, state):
    result = run(changed(changed(RECORD, "a", 600, a), "y", 60, lab)).results[60]
    assert lab - result.issued[0].value > 12 * result.issued[0].margin
    assert result.state == state


def test_later_results_confirm_a_shift_but_never_one_outside_the_limits():
    shifted = changed(RECORD, "y", slice(60, None), LABS[60:] + 30)
    result = run(shifted)
    assert {each.state for each in result.results} == {"learned"}
    assert np.abs(result.columns()["value"][800::10] - LABS[80:] - 30).mean() < 3
    assert all(result.columns()["status"][605:626] != 0)
    limited = backtest("y", make_config(), shifted, {"y": Tag(limits=(40, 60))})
    assert {each.state for each in limited.results[60:]} == {"held"}


@pytest.mark.parametrize("by_input", [True, False])
def test_a_shift_is_put_down_to_the_lab_only_if_no_input_explains_it(by_input):
    record = changed(RECORD, "y", slice(60, None), LABS[60:] + 30)
    if by_input:
        record = changed(record, "a", slice(585, None), RECORD.series["a"].values[585:] + 15)
    result = backtest("y", make_config(model="last-lab"), record, {"a": Tag(spike=False)})
    assert {each.state for each in result.results} == {"learned"}
    assert [each.accepted for each in result.results[60:63]] == [True] * 3
    assert [each.note.code for each in result.results if each.note] == ([] if by_input else [LabNote.SHIFT])


def test_an_operator_accepts_or_rejects_a_held_result():
    outcomes = {"accept": ("learned", 500.0, "uncertain"), "reject": ("rejected", LABS[59], "good")}
    for kind, outcome in outcomes.items():
        sensor = loaded(changed(RECORD, "y", 60, 500.0), model="last-lab")
        sensor.advance(at(606))
        (result,) = sensor.act(Action(kind, key=format_time(at(600))), at(606))
        after = forecast(sensor, 607)
        assert (result.state, after.value, after.status) == outcome
    with pytest.raises(UserError, match="no recent lab result"):
        sensor.act(Action("accept", key="nonsense"), at(607))
    with pytest.raises(UserError, match="in the future"):
        sensor.act(Action("enter", value=1.0, start=at(700)), at(607))


def test_an_excluded_period_is_unlearned_and_can_be_included_again():
    sensor = loaded(model="last-lab")
    sensor.advance(at(606))
    assert len(sensor.act(Action("exclude", start=at(575), end=at(615)), at(606))) == 3
    assert forecast(sensor, 616).value == LABS[57]
    sensor.act(Action("include", start=at(575), end=at(615)), at(616))
    assert forecast(sensor, 617).value == LABS[61]


def test_nothing_is_learned_while_paused():
    sensor = loaded(model="last-lab")
    sensor.advance(at(606))
    sensor.act(Action("pause"), at(606))
    assert forecast(sensor, 630).value == LABS[60]
    sensor.act(Action("resume"), at(630))
    assert forecast(sensor, 635).value == LABS[63]


def test_resetting_the_bias_follows_a_recalibration_sooner():
    shifted, errors = changed(RECORD, "y", slice(60, None), LABS[60:] + 1), []
    for reset in (False, True):
        sensor = loaded(shifted)
        sensor.advance(at(599))
        if reset:
            sensor.act(Action("reset-bias"), at(599))
        errors.append(sum(abs(forecast(sensor, row * 10).value - LABS[row] - 1) for row in (61, 62, 63)))
    assert errors[1] < 0.7 * errors[0]


def test_heats_are_forecast_once_and_matched_by_id_out_of_order():
    sensor = Sensor("y", make_config(every=None, heat="heat", inputs=["a"], model="last-lab"))
    for row, heat in ((0, "H1"), (1, "H1"), (40, 102.0), (80, "H3")):
        sensor.add(Sample("a", at(row), float(row)), at(row))
        sensor.add(Sample("heat", at(row), heat), at(row))
    sensor.add(Sample("y", at(70), 7.0, heat="102"), at(70))
    sensor.add(Sample("y", at(75), 6.0, heat="H1"), at(75))
    forecasts = sensor.advance(at(100)).messages()
    assert [(each.heat, each.value) for each in forecasts] == [("H1", None), ("102", None), ("H3", 7.0)]
    paired = {key: (each.sampled, each.pairing.profiles[0][0, 0]) for key, each in results_by_key(sensor).items()}
    assert paired == {"102": (at(40), 40.0), "H1": (at(0), 0.0)}


def test_any_river_or_scikit_learn_regressor_plugs_in():
    from river.linear_model import BayesianLinearRegression
    from sklearn.linear_model import Ridge

    for model in (BayesianLinearRegression(), Ridge()):
        errors = backtest("y", make_config(), RECORD, model=model).columns()["value"][500::10] - LABS[50:]
        assert errors.std() < 0.6 * np.diff(LABS).std()


def test_a_sensor_without_inputs_follows_its_labs():
    record = Record({"y": Series(RECORD.series["y"].times, LABS)}, RECORD.rows)
    assert verdict(run(record, inputs=[], model="auto"), 800)[0] == "good"


@pytest.mark.parametrize("sentinel", [-999, 9999, 65535])
def test_a_sentinel_is_held_even_as_the_first_result(sentinel):
    result = run(changed(RECORD, "y", 0, sentinel))
    assert (result.results[0].state, result.results[0].note.code) == ("held", LabNote.NOT_MEASURED)
    assert verdict(result, 10)[0] == "bad"


def cancellation(row, value, kind="live"):
    return Sample("y", at(row), value, kind, reported=at(row + 5), cancelled=True)


def test_a_cancelled_result_counts_as_one_that_an_operator_rejected():
    cancelled, rejected, untouched = loaded(), loaded(), loaded()
    for sensor in (cancelled, rejected, untouched):
        sensor.advance(at(310))
    cancelled.add(cancellation(300, LABS[30]), at(310) + 1)
    rejected.act(Action("reject", format_time(at(300))), at(310) + 1)
    assert forecast(cancelled, 311) == forecast(rejected, 311) != forecast(untouched, 311)


def test_a_result_can_be_cancelled_while_it_still_waits_and_an_unknown_one_leaves_no_trace():
    sensor = loaded()
    sensor.add(cancellation(300, LABS[30]), at(305))
    sensor.add(cancellation(301, 50.0), at(305))
    sensor.advance(at(306))
    results = results_by_key(sensor)
    assert results[format_time(at(300))].state == "rejected"
    assert format_time(at(301)) not in results


@pytest.mark.parametrize(
    "action", [Action("accept", format_time(at(300))), Action("enter", value=LABS[30] + 0.01, start=at(300))]
)
def test_an_operators_word_outlasts_a_cancellation_that_is_read_again(action):
    sensor = loaded()
    sensor.add(cancellation(300, LABS[30]), at(307))
    sensor.advance(at(308))
    sensor.act(action, at(308))
    sensor.add(cancellation(300, LABS[30], "initial"), at(309))
    sensor.advance(at(310))
    assert results_by_key(sensor)[format_time(at(300))].state == "learned"


def test_a_cancellation_is_no_value_for_a_sensor_that_has_that_lab_as_an_input():
    sensor = Sensor("y", make_config(), other_labs=["a"])
    sensor.add(Sample("a", at(0), 10.0), at(1))
    sensor.add(Sample("a", at(1), 99.0, "initial", reported=at(1), cancelled=True), at(2))
    sensor.advance(at(3))
    assert sensor.view().inputs[0].used == 10.0
