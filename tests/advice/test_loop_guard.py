import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tagcast.events import Advice
from tagcast.live.loop.guard import LoopGuard
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import LoopCause, LoopMode, Objection
from tagcast.times import HOUR, MINUTE
from tests.support.dosing import config

LOOP = {"max_rate": "2/h", "closed_loop": {"enable": "auto", "status_node": "i=1", "heartbeat_node": "i=2"}}


def guard_after(*switch):
    guard = LoopGuard({"y": config(LOOP)})
    guard.see("dose", 10.0, 0)
    for value in switch:
        guard.see("auto", value, 0)
    return guard


def advise(guard, time, current=10.0, advised=11.0):
    """What the guard would write at once."""
    guard.hear(Advice(time, "y", "dose", current, advised, "good", (), "", time + MINUTE))
    return guard.next_write("dose", time)


def withhold(guard, time, code):
    guard.hear(Advice(time, "y", "dose", 10.0, None, "bad", (Reason(code),), "", time + MINUTE))


def state_of(guard, time=HOUR):
    state = guard.state(time)
    return state.mode, *(reason.code for reason in state.reasons)


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        ((), (LoopMode.ADVISORY, LoopCause.ENABLE_UNREAD)),
        ((1,), (LoopMode.DROPPED, LoopCause.JUST_STARTED)),
        ((1, 1), (LoopMode.DROPPED, LoopCause.JUST_STARTED)),
        ((0,), (LoopMode.ADVISORY, LoopCause.ENABLE_OFF)),
        ((0, 1), (LoopMode.CLOSED,)),
        ((0, 1, 1), (LoopMode.CLOSED,)),
        ((0, 1, 0), (LoopMode.ADVISORY, LoopCause.ENABLE_OFF)),
        ((0, 2), (LoopMode.DROPPED, LoopCause.ENABLE_NOT_A_SWITCH)),
        ((math.nan,), (LoopMode.ADVISORY, LoopCause.ENABLE_UNREAD)),
        ((math.nan, 1), (LoopMode.DROPPED, LoopCause.JUST_STARTED)),
        ((0, math.nan), (LoopMode.ADVISORY, LoopCause.ENABLE_BAD)),
        ((0, math.nan, 1), (LoopMode.DROPPED, LoopCause.ENABLE_BAD)),
        ((0, 1, math.nan, 1), (LoopMode.DROPPED, LoopCause.ENABLE_BAD)),
        ((0, 1, math.nan, 1, 0, 1), (LoopMode.CLOSED,)),
    ],
)
def test_only_a_seen_change_from_off_to_on_closes_the_loop(switch, expected):
    guard = guard_after(*switch)
    assert advise(guard, HOUR) == (11.0 if expected == (LoopMode.CLOSED,) else None)
    assert state_of(guard) == expected


def test_it_holds_while_advice_is_withheld_or_expired_and_then_goes_on():
    guard = guard_after(0, 1)
    withhold(guard, HOUR, Cause.LABS_OVERDUE)
    assert (guard.next_write("dose", HOUR), state_of(guard)) == (None, (LoopMode.HOLDING, Cause.LABS_OVERDUE))
    assert (advise(guard, HOUR), state_of(guard)) == (11.0, (LoopMode.CLOSED,))
    assert guard.next_write("dose", 2 * HOUR) is None
    assert state_of(guard, 2 * HOUR) == (LoopMode.HOLDING, LoopCause.NO_CURRENT_ADVICE)


def test_an_objection_drops_the_loop_which_cannot_be_closed_until_it_has_gone():
    guard = guard_after(0, 1)
    withhold(guard, HOUR, Objection.MOVES_DO_LITTLE)
    assert state_of(guard) == (LoopMode.DROPPED, Objection.MOVES_DO_LITTLE)
    guard.see("auto", 0, HOUR)
    guard.see("auto", 1, HOUR)
    assert state_of(guard) == (LoopMode.DROPPED, Objection.MOVES_DO_LITTLE)
    assert advise(guard, 2 * HOUR) is None
    guard.see("auto", 0, 2 * HOUR)
    guard.see("auto", 1, 2 * HOUR)
    assert advise(guard, 3 * HOUR) == 11.0


def test_advice_about_another_value_of_the_setpoint_is_not_written():
    guard = guard_after(0, 1)
    assert advise(guard, HOUR, current=10.5) is None
    guard.see("dose", math.nan, HOUR)
    assert (advise(guard, HOUR), guard.closed) == (None, True)
    guard.see("dose", 12.0, HOUR)
    assert state_of(guard) == (LoopMode.DROPPED, LoopCause.MOVED_BY_OTHERS)


@pytest.mark.parametrize(
    ("auto", "dose", "allowed", "closed"),
    [(1, 10, True, True), (0, 10, False, True), (0, 8, False, True), (1, 8, False, False), (1, math.nan, False, True)],
)
def test_the_server_has_the_last_word_before_a_write(auto, dose, allowed, closed):
    guard = guard_after(0, 1)
    assert advise(guard, HOUR) == 11.0
    assert (guard.still_allows("dose", {"auto": auto, "dose": dose}, HOUR), guard.closed) == (allowed, closed)


def test_a_write_must_show_before_the_next_and_must_stay():
    guard = guard_after(0, 1)
    guard.wrote("dose", 11.0, 11.0, HOUR)
    guard.see("dose", 10.0, HOUR)  # was on its way already
    assert advise(guard, 3 * HOUR) is None
    guard.expect_confirmed(HOUR)
    assert guard.closed
    guard.expect_confirmed(HOUR + 1)
    assert state_of(guard) == (LoopMode.DROPPED, LoopCause.WRITE_UNDONE)


@given(st.lists(st.tuples(st.integers(1, 90), st.floats(-1, 1)), max_size=60))
def test_no_advice_gets_past_the_rate(steps):
    guard, now, dose, writes = guard_after(0, 1), 0, 10.0, [(0, 0.0)]
    for minutes, change in steps:
        now += minutes * MINUTE
        if (value := advise(guard, now, dose, dose + change)) is not None:
            assert 0 <= value <= 20
            assert abs(value - dose) <= min(1, 2 * (now - writes[-1][0]) / HOUR)
            writes.append((now, abs(value - dose)))
            assert sum(distance for time, distance in writes if time > now - HOUR) <= 2 + 1e-9
            guard.wrote("dose", value, value, now)
            guard.see("dose", dose := value, now)
    assert guard.closed


def shared_guard():
    """Two sensors write dose, each with its own switch and rate. The second writes feed too."""
    feed = {"tag": "feed", "limits": [-5, 5], "max_step": 1, "gain": [1, 2], "dead_time": "1h", "max_rate": "9/h"}
    other = {"max_rate": "0.2/10min", "closed_loop": LOOP["closed_loop"] | {"enable": "auto2"}, "also": [feed]}
    guard = LoopGuard({"y": config(LOOP), "z": config(other)})
    for tag, value in (("dose", 10.0), ("feed", 0.0), ("auto", 0), ("auto2", 0), ("auto", 1)):
        guard.see(tag, value, 0)
    guard.hear(Advice(HOUR, "z", "feed", 0.0, 1.0, "good", (), "", 2 * HOUR))
    return guard


def test_loops_that_share_a_setpoint_close_hold_and_drop_as_one():
    guard = shared_guard()
    assert (advise(guard, HOUR), state_of(guard)) == (None, (LoopMode.ADVISORY, LoopCause.ENABLE_OFF))
    guard.see("auto2", 1, 0)
    assert (advise(guard, HOUR), guard.next_write("feed", HOUR)) == (10.2, 1.0)
    assert not guard.still_allows("feed", {"auto": 0, "auto2": 1, "feed": 0.0}, HOUR)
    withhold(guard, HOUR, Cause.LABS_OVERDUE)
    assert (guard.next_write("feed", HOUR), state_of(guard)) == (None, (LoopMode.HOLDING, Cause.LABS_OVERDUE))
    guard.see("feed", 3.0, HOUR)
    assert (advise(guard, HOUR), state_of(guard)) == (None, (LoopMode.DROPPED, LoopCause.MOVED_BY_OTHERS))


@given(st.lists(st.tuples(st.integers(1, 12), st.floats(-1, 1)), max_size=60))
def test_every_rate_of_a_shared_setpoint_holds(steps):
    guard, now, dose, writes = shared_guard(), 0, 10.0, []
    guard.see("auto2", 1, 0)
    for minutes, change in steps:
        now += minutes * MINUTE
        guard.hear(Advice(now, "z", "feed", 0.0, 0.0, "good", (), "", now + MINUTE))
        value = advise(guard, now, dose, dose + change)
        if value is not None:
            writes.append((now, abs(value - dose)))
            for amount, span in ((2, HOUR), (0.2, 10 * MINUTE)):
                assert sum(distance for time, distance in writes if time > now - span) <= amount + 1e-9
            guard.wrote("dose", value, value, now)
            guard.see("dose", value, now)
            dose = value
