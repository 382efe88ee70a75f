import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagcast.events import Advice
from tagcast.live.loop_guard import LoopGuard, Mode
from tagcast.times import HOUR, MINUTE
from tests.support.dosing import config

LOOP = {"max_rate": "2/h", "closed_loop": {"enable": "auto", "status_node": "i=1", "heartbeat_node": "i=2"}}


def guard_after(*switch):
    guard = LoopGuard("y", config(LOOP).advice)
    guard.see("dose", 10.0, 0)
    for value in switch:
        guard.see("auto", value, 0)
    return guard


def advice(time, current=10.0, advised=11.0):
    return Advice(time, "y", "dose", current, advised, "good", (), "", time + MINUTE)


@pytest.mark.parametrize(
    ("switch", "mode"),
    [
        ((), Mode.DROPPED),
        ((1,), Mode.DROPPED),
        ((1, 1), Mode.DROPPED),
        ((0,), Mode.ADVISORY),
        ((0, 1), Mode.CLOSED),
        ((0, 1, 1), Mode.CLOSED),
        ((0, 1, 0), Mode.ADVISORY),
        ((0, 2), Mode.DROPPED),
        ((0, math.nan, 1), Mode.DROPPED),
        ((0, 1, math.nan, 1), Mode.DROPPED),
        ((0, 1, math.nan, 1, 0, 1), Mode.CLOSED),
    ],
)
def test_only_a_seen_change_from_off_to_on_closes_the_loop(switch, mode):
    guard = guard_after(*switch)
    assert guard.mode == mode
    assert guard.next_write(advice(HOUR), HOUR) == (11.0 if mode == Mode.CLOSED else None)


def test_withheld_expired_or_outdated_advice_is_not_written():
    guard = guard_after(0, 1)
    assert guard.next_write(advice(HOUR, advised=None), HOUR) is None
    assert guard.next_write(advice(HOUR), 2 * HOUR) is None
    assert guard.next_write(advice(HOUR, current=10.5), HOUR) is None
    guard.see("dose", math.nan, HOUR)
    assert guard.next_write(advice(HOUR), HOUR) is None
    assert guard.mode == Mode.CLOSED
    guard.see("dose", 12.0, HOUR)
    assert "someone else" in guard.words


def test_a_write_must_show_before_the_next_and_must_stay():
    guard = guard_after(0, 1)
    guard.wrote("dose", 11.0, 11.0, HOUR)
    guard.see("dose", 10.0, HOUR)  # was on its way already
    assert guard.next_write(advice(3 * HOUR), 3 * HOUR) is None
    guard.expect_confirmed(HOUR)
    assert guard.mode == Mode.CLOSED
    guard.expect_confirmed(HOUR + 1)
    assert "did not keep" in guard.words


@given(st.lists(st.tuples(st.integers(1, 90), st.floats(-1, 1)), max_size=60))
def test_no_advice_gets_past_the_rate(steps):
    guard, now, dose, writes = guard_after(0, 1), 0, 10.0, [(0, 0.0)]
    for minutes, change in steps:
        now += minutes * MINUTE
        if (value := guard.next_write(advice(now, dose, dose + change), now)) is not None:
            assert 0 <= value <= 20
            assert abs(value - dose) <= min(1, 2 * (now - writes[-1][0]) / HOUR)
            writes.append((now, abs(value - dose)))
            assert sum(distance for time, distance in writes if time > now - HOUR) <= 2 + 1e-9
            guard.wrote("dose", value, value, now)
            guard.see("dose", dose := value, now)
    assert guard.mode == Mode.CLOSED
