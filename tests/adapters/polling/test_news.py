import math
import random

from tagcast.adapters.base import Companion
from tagcast.adapters.polling import Row
from tagcast.adapters.polling.news import NewsFilter
from tests.support.mqtt import wire

NOW = 10**7


def news(**more):
    wiring, _ = wire({"y": {"name": "Y"}, "a": {}, "id": {}}, stamped=frozenset({"y", "id"}), labels={"id"}, **more)
    return NewsFilter(wiring)


def brief(samples):
    return [(each.tag, each.time, each.value, each.kind) for each in samples]


def test_each_sample_once_though_the_values_are_equal():
    seen, rows = news(), [Row("Y", 900, 1.9), Row("Y", 901, 1.9)]
    assert [each.time for each in seen.take(rows, 0, NOW)] == [900, 901]
    assert seen.take(rows, 0, NOW) == []
    assert [each.time for each in seen.take([*rows, Row("Y", 1100, 1.9)], 0, NOW)] == [1100]


def test_a_correction_may_be_taken_back():
    seen = news()
    values = [each.value for value in (1.9, 1.9, 2.0, 2.0, 1.9) for each in seen.take([Row("Y", 900, value)], 0, NOW)]
    assert values == [1.9, 2.0, 1.9]


def test_the_latest_report_is_used_whatever_the_order():
    rows = [Row("Y", 900, 2.0, reported=950), Row("Y", 900, 1.9, reported=920)]
    assert [(each.value, each.reported) for each in news().take(rows, 0, NOW)] == [(2.0, 950)]


def test_rows_in_no_order_do_not_flap():
    seen, rows, shuffle, values = news(), [], random.Random(0).shuffle, []
    for value in (1.9, 2.0, 1.8, 1.9):
        rows.append(Row("Y", 900, value))
        for _ in range(10):
            shuffle(rows)
            values += [each.value for each in seen.take(rows, 0, NOW)]
    assert values == [1.9, 2.0, 1.8, 1.9]


def test_a_row_dated_ahead_is_refused_and_hides_no_other():
    seen, rows = news(), [Row("a", 10, 1.0), Row("a", 2 * NOW, 7.7)]
    assert brief(seen.take(rows, 0, NOW)) == [("a", 10, 1.0, "initial")]
    assert "dated ahead" in seen.refused["a"]
    assert brief(seen.take([*rows, Row("a", 20, 2.0)], 0, NOW)) == [("a", 20, 2.0, "live")]
    seen.take(rows[:1], 0, NOW)
    assert not seen.refused


def test_heats_come_from_the_row_or_from_the_companion():
    rows = [Row("Y", 900, 1.9, heat="7"), Row("Y", 900, 1.8, heat="8"), Row("Y", 910, 1.7), Row("id", 910, "9")]
    samples = news(companions={"y": Companion("id", True)}).take(rows, 0, NOW)
    assert [(each.heat, each.value) for each in samples if each.tag == "y"] == [("7", 1.9), ("8", 1.8), ("9", 1.7)]


def test_inputs_through_a_late_row_and_an_outage():
    seen, rows = news(), [Row("a", 10, 1.0), Row("a", 30, 3.0)]
    assert brief(seen.take(rows, 0, NOW)) == [("a", 10, 1.0, "historical"), ("a", 30, 3.0, "initial")]
    rows += [Row("a", 20, 2.0), Row("a", 40, 4.0)]
    assert brief(seen.take(rows, 0, NOW)) == [("a", 20, 2.0, "historical"), ("a", 40, 4.0, "live")]
    assert seen.take(rows, 35, NOW) == []
    (lost,) = seen.lose_inputs()
    assert (lost.tag, lost.time, math.isnan(lost.value), seen.lose_inputs()) == ("a", None, True, [])
    assert brief(seen.take(rows, 35, NOW)) == [("a", 40, 4.0, "initial")]


def test_under_the_data_clock_a_result_comes_among_the_inputs_of_when_it_was_known():
    rows = [Row("Y", 10, 1.9), Row("Y", 20, 1.8, reported=45), *(Row("a", time, 1.0) for time in range(10, 60, 10))]
    samples = news(data_clock=True, lateness={"y": 15}).take(rows, 0, NOW)
    assert "".join(each.tag for each in samples) == "aayaaya"
