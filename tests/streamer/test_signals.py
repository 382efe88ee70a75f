"""Bad signals are caught with no settings, and honest ones are left alone."""

import numpy as np
import pytest

from tagcast.events import Record, Series
from tests.support.plant import at, changed, make_record, run, verdict

RECORD = make_record()
CLEAN = run(RECORD).columns()


def with_tag(record, tag, values, labels=None):
    return Record(record.series | {tag: Series(record.rows, np.asarray(values, float), labels)}, record.rows)


def fault(result, tag, row):
    """What is wrong with an input at a row, whether or not that lowers the status."""
    return next((each.fault for each in result.faults if each.tag == tag and each.start <= at(row) < each.end), None)


def test_sound_inputs_are_never_called_frozen_though_they_are_read_more_often_than_they_are_sent():
    assert {each.fault for each in run(RECORD).faults} <= {"outside-what-was-learned"}


def test_status_goes_from_bad_through_warming_up_to_good():
    result = run(RECORD)
    assert verdict(result, 4) == ("bad", "no lab result yet")
    assert verdict(result, 5) == ("uncertain", "warming up: 1 of 20 lab results")
    assert CLEAN["value"][5] == RECORD.series["y"].values[0]
    assert verdict(result, 194)[0] == "uncertain"
    assert (CLEAN["status"][195:] == 0).mean() > 0.97
    assert result.score().ratio < 0.5


@pytest.mark.parametrize(
    ("value", "words"), [(-9999, "sentinel"), (32767, "sentinel"), (2e30, "sentinel"), (100, "spike"), (0, "spike")]
)
def test_a_wild_sample_is_named_and_never_reaches_the_model(value, words):
    wild, absent = run(changed(RECORD, "a", 600, value)), run(changed(RECORD, "a", [600], None))
    assert verdict(wild, 600) == ("uncertain", f"{words}: a")
    np.testing.assert_array_equal(wild.columns()["value"], absent.columns()["value"])
    assert verdict(wild, 601)[0] == "good"


def test_a_sentinel_never_becomes_a_level_even_as_the_first_value():
    assert fault(run(changed(RECORD, "a", slice(600, None), -9999)), "a", 898) == "sentinel"
    assert "sentinel: a" in verdict(run(changed(RECORD, "a", 0, 32767)), 0)[1]


@pytest.mark.parametrize(("lab_delay", "rows"), [("10min", 5), ("2h", 15)])
def test_a_lasting_step_is_confirmed_by_elapsed_time(lab_delay, rows):
    stepped = changed(RECORD, "c", slice(600, None), RECORD.series["c"].values[600:] + 50)
    reasons = run(stepped, lab_delay=lab_delay).columns()["reason"]
    assert np.flatnonzero(["spike: c" in reason for reason in reasons]).tolist() == list(range(600, 600 + rows))


def test_counters_and_moves_after_a_flat_spell_raise_no_alarm():
    resting = np.r_[np.repeat(RECORD.series["d"].values[:40], 10), np.full(300, 10.0), np.full(200, 25.0)]
    record = with_tag(with_tag(RECORD, "c", 9500 + np.arange(900)), "d", resting)
    reasons = run(record).columns()["reason"]
    assert not any("spike" in reason or "frozen" in reason for reason in reasons)
    assert sum("sentinel" in reason for reason in reasons) <= 1  # the counter passes 9999


def test_frozen_is_judged_against_the_tags_own_past():
    result = run(with_tag(changed(RECORD, "b", slice(600, 700), 10.0), "d", np.full(900, 3.0)))
    assert verdict(result, 630) == ("uncertain", "frozen: b")
    assert verdict(result, 705)[0] == "good"


def test_a_few_lost_inputs_are_named_and_too_many_are_bad():
    record = changed(RECORD, "b", np.arange(600, 900), None)
    assert verdict(run(record), 602)[0] == "good"
    assert verdict(run(record), 620)[0] == "uncertain"
    assert "stale: b" in verdict(run(record), 620)[1]
    assert fault(run(record, {"b": {"on_change": True, "frozen_after": False}}), "b", 898) is None
    for tag in "ac":
        record = changed(record, tag, slice(600, None), np.nan)
    missed = "recent lab results lie outside the band"  # the sample of row 600 was forecast without two inputs
    assert verdict(run(record), 610) == ("bad", f"too many inputs lost; {missed}; bad quality: a, c; stale: b")
    assert np.isnan(run(record).columns()["value"][620])


def test_each_check_can_be_set_per_tag():
    def found(record, row, **tag):
        return fault(run(record, {"c": tag}), "c", row)

    value = RECORD.series["c"].values[599]
    assert found(changed(RECORD, "c", 600, 14.5), 600, limits=[5, 14]) == "out-of-range"
    assert found(changed(RECORD, "c", 600, value + 1.6), 600, spike=1.5) == "spike"
    assert found(changed(RECORD, "c", 600, 100), 600, spike=False) != "spike"
    assert found(changed(RECORD, "c", slice(600, 610), value), 604, frozen_after="3min") == "frozen"
    assert found(changed(RECORD, "c", [600, 601], None), 601, max_age="90s") == "stale"
    assert found(changed(RECORD, "c", slice(600, 700), 100), 604, step_after="1h", max_age="2h") == "spike"


def test_operation_outside_what_was_learned_names_the_tag():
    ramp = RECORD.series["a"].values[600:] + np.arange(300) / 4
    record = changed(changed(RECORD, "a", slice(600, None), ramp), "y", np.arange(60, 65), None)
    assert verdict(run(record), 645) == ("uncertain", "outside what was learned: a")


def test_overdue_labs_lower_the_status():
    result = run(changed(RECORD, "y", np.arange(60, 90), None))
    assert verdict(result, 630)[0] == "good"
    assert verdict(result, 700) == ("uncertain", "lab results are overdue")


def test_a_calculated_input_is_used_and_a_fault_in_its_source_is_named():
    ratio = RECORD.series["a"].values / RECORD.series["b"].values
    record = changed(RECORD, "y", slice(None), 20 * ratio[::10])
    how = {"tags": {"ratio": {"calc": "a / b"}}, "inputs": ["ratio"]}
    clean = run(record, **how)
    np.testing.assert_allclose(clean.columns()["value"][600:], 20 * ratio[600:], atol=0.3)
    assert verdict(run(changed(record, "b", 700, -9999), **how), 700) == ("uncertain", "sentinel: b")
    how["tags"]["b"] = {"spike": False}
    assert verdict(run(changed(record, "b", 700, 0), **how), 700) == ("uncertain", "bad quality: ratio")


def test_a_stop_pauses_learning_and_leaves_no_mark():
    record = with_tag(RECORD, "speed", np.where((np.arange(900) >= 600) & (np.arange(900) < 700), 0, 2))
    record = changed(changed(record, "a", slice(600, 700), 0), "y", slice(60, 70), 7)
    result = run(record, running="speed > 0.5")
    assert verdict(result, 650)[0] == "bad"
    assert verdict(result, 650)[1].startswith("the line is stopped")
    assert [each.state for each in result.results[59:71]] == ["learned", *["stopped"] * 10, "learned"]
    assert verdict(result, 720)[0] == "good"
    assert abs(result.columns()["value"][720] - CLEAN["value"][720]) < 0.5


def test_a_product_change_reads_as_neither_a_bad_lab_nor_a_drift():
    record = make_record(1500)
    second = np.arange(1500) // 300 % 2
    record = with_tag(record, "product", np.full(1500, np.nan), [("low", "high")[each] for each in second])
    record = changed(record, "y", slice(None), record.series["y"].values + 40 * second[::10])
    result = run(record, grade="product")
    assert {each.state for each in result.results} == {"learned"}
    assert verdict(result, 310)[1].startswith("warming up")
    assert (verdict(result, 900), verdict(result, 915)[0]) == (("uncertain", "the grade has just changed"), "good")
    assert abs(result.columns()["value"][900] - record.series["y"].values[90]) < 1


def test_a_young_tag_is_judged_by_the_range_it_has_had_lately():
    values = RECORD.series["c"].values
    wider = changed(changed(RECORD, "c", slice(140, 200), values[140:200] + np.linspace(0, 4, 60)), "c", 237, 17.5)
    assert fault(run(wider, every=None), "c", 237) != "spike"
    assert fault(run(changed(RECORD, "c", 237, 17.5), every=None), "c", 237) == "spike"


def test_a_sentinel_just_beyond_a_tags_range_is_refused_though_it_is_no_spike():
    level = RECORD.series["c"].values
    record = with_tag(RECORD, "c", 9000 + 700 * (level - level.min()) / np.ptp(level))
    assert fault(run(changed(record, "c", 800, 9999)), "c", 800) == "sentinel"
    assert fault(run(changed(record, "c", 800, 9990)), "c", 800) not in ("sentinel", "spike")
