"""A heat is forecast when its charge is known, again when that changes, and told apart from others with its id."""

import numpy as np
import pytest

from tagcast.events import Sample
from tagcast.streamer import Sensor
from tagcast.times import HOUR, MINUTE
from tests.support.plant import START, make_config

CONFIG = make_config(every=None, heat="heat", inputs=["charge"], lab_delay="30min")


def blow(sensor, number, wraps_at=1000):
    """One heat an hour, whose oxygen is twice its charge."""
    start, charge, heat = START + number * HOUR, 100 + 10 * np.sin(number), str(number % wraps_at)
    sensor.add(Sample("charge", start, charge), start)
    sensor.add(Sample("heat", start, heat), start)
    forecasts = sensor.advance(start + MINUTE).messages()
    sensor.add(Sample("y", start + 20 * MINUTE, 2 * charge + np.cos(7 * number) / 10, heat=heat), start + 30 * MINUTE)
    sensor.advance(start + 30 * MINUTE)
    return forecasts


def test_a_change_of_the_charge_before_the_blow_gives_a_new_forecast_and_is_what_is_learned():
    sensor, start = Sensor("y", CONFIG), START + 60 * HOUR
    for number in range(60):
        blow(sensor, number)
    sensor.add(Sample("heat", start, "60"), start)
    for minutes, charge in ((0, 105.0), (3, 95.0)):
        sensor.add(Sample("charge", start + minutes * MINUTE, charge), start + minutes * MINUTE)
    issued = sensor.advance(start + 5 * MINUTE).messages()
    assert [(each.heat, each.status) for each in issued] == [("60", "good")] * 2
    assert [each.value for each in issued] == pytest.approx([210, 190], abs=1)
    sensor.add(Sample("y", start + 20 * MINUTE, 190.0, heat="60"), start + 30 * MINUTE)
    (result,) = sensor.advance(start + 30 * MINUTE).results
    assert (result.state, result.pairing.profiles[0][0, 0]) == ("learned", 95.0)


def test_an_id_that_returns_after_a_long_time_is_a_new_heat():
    sensor = Sensor("y", CONFIG)
    assert all(len(blow(sensor, number, wraps_at=30)) == 1 for number in range(100))
    results = sensor.view(1000).results
    assert (len(results), {each.state for each in results}, any(each.earlier for each in results)) == (
        100,
        {"learned"},
        False,
    )


def test_results_that_are_read_back_after_several_quick_cycles_each_find_their_own_heat():
    sensor, count = Sensor("y", CONFIG), 36
    sensor.add(Sample("charge", START, 100.0), START)
    now = START + count * 2 * MINUTE  # the ids wrap sooner than a forecast runs out
    sensor.advance(now - MINUTE)
    for number in range(count):
        start, heat = START + number * 2 * MINUTE, str(number % 12)
        sensor.add(Sample("heat", start, heat, "historical"), now)
        sensor.add(Sample("y", start + 1000, 200.0 + number, heat=heat, reported=start + 1000), now)
    sensor.advance(now)
    found = {each.value - 200: each.sampled for each in sensor.view().results}
    assert found == {number: START + number * 2 * MINUTE for number in range(count)}
