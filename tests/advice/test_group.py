"""The solve, on outlooks that are written by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tagcast.arrays import reason_rows
from tagcast.config import SensorConfig, Tag
from tagcast.config.setpoints import advice_groups
from tagcast.control import AdviceGroup, Outlook, solver
from tagcast.control.outlook import Edge
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import AdviceCause, Objection, Remark
from tagcast.times import MINUTE

INF = np.inf


def sensor(*tags, every="1min", move=(), **keys):
    moves = [{"tag": tag, "limits": [0, 10], "max_step": 1, "gain": [1, 2], "dead_time": "1h"} for tag in tags]
    advice = moves[0] | {"also": moves[1:]} | dict(move) | keys
    return SensorConfig(
        lab="y", lab_stamp="sampled", lab_delay="1h", inputs=[], every=every, spec=[0, 1], advice=advice
    )


def outlook(name, current, slopes, aim, quality=0.0, time=0, **more):
    """`aim` is a target, or the lowest and the highest quality."""
    target = np.array([np.nan if np.ndim(aim) else aim], float)
    blank = Outlook.blank(name, np.array([time]), np.array([current], float), target, reason_rows(1))
    given = {"quality": quality, "slopes": slopes, "aim": np.broadcast_to(aim, 2)} | more
    arrays = {key: np.array([value], getattr(blank, key).dtype) for key, value in given.items()}
    return replace(blank, withheld=np.array([False]), **arrays)


def withheld(outlook, code):
    return replace(outlook, withheld=np.array([True]), reasons=reason_rows(1, (Reason(code),)))


def advise(sensors, *outlooks, **prices):
    group = AdviceGroup(sensors, {tag: Tag(price=price) for tag, price in prices.items()})
    return {(each.sensor, each.tag): each for block in group.advise(outlooks) for each in block}


def code(advice):
    return advice.reasons[0].code if advice.reasons else None


def test_sensors_are_grouped_through_their_setpoints():
    sensors = {"a": sensor("u"), "b": sensor("v"), "c": sensor("w"), "d": sensor("v", "u")}
    assert advice_groups(sensors) == [("a", "b", "d"), ("c",)]


def test_two_coupled_targets_are_both_met():
    sensors = {"a": sensor("u", "v", target=0.0), "b": sensor("v", "u", target=0.0)}
    advice = advise(sensors, outlook("a", [5, 5], [1, 0.5], 0.3), outlook("b", [5, 5], [1, 0.5], 0.0))
    assert {key: each.advised for key, each in advice.items()} == {
        ("a", "u"): 5.4,
        ("b", "u"): 5.4,
        ("a", "v"): 4.8,
        ("b", "v"): 4.8,
    }


def test_a_setpoint_is_not_credited_with_what_the_others_do():
    sensors = {"a": sensor("u", "v", target=0.0), "b": sensor("v", target=0.0)}
    advice = advise(sensors, outlook("a", [5, 5], [1, 1], 0.3, decimals=1), outlook("b", [5], [1], -0.2, decimals=1))
    assert advice["a", "v"].expects == "v from 5 to 4.8, with the other moves, should raise a from 0.0 to 0.3"
    assert advice["b", "v"].expects == "v from 5 to 4.8 should lower b from 0.0 to -0.2"


@pytest.mark.parametrize(
    ("priorities", "advised", "remark"),
    [((1, 1), 5.2, Remark.AIMS_CONFLICT), ((1, 2), 5.8, Remark.GIVES_WAY), ((3, 2), 4.6, Remark.GIVES_WAY)],
)
def test_opposite_aims_get_one_advice(priorities, advised, remark):
    sensors = {name: sensor("u", target=0.0, priority=each) for name, each in zip("ab", priorities, strict=True)}
    advice = advise(sensors, outlook("a", [5], [1], 0.8), outlook("b", [5], [100], -40.0))
    assert {(each.advised, code(each)) for each in advice.values()} == {(advised, remark)}


def test_a_quality_in_doubt_holds_its_setpoints_and_the_rest_go_on():
    sensors = {"a": sensor("u", target=0.0), "b": sensor("u", "v", target=0.0)}
    doubted = withheld(outlook("a", [5], [1], 1.0), Cause.LABS_OVERDUE)
    advice = advise(sensors, doubted, outlook("b", [5, 5], [1, 1], 0.6))
    assert [(each.advised, code(each)) for each in advice.values()] == [
        (None, Cause.LABS_OVERDUE),
        (None, AdviceCause.QUALITY_UNKNOWN),
        (5.6, None),
    ]


def test_an_objection_reaches_every_sensor_of_the_setpoint():
    sensors = {"a": sensor("u", target=0.0), "b": sensor("u", target=0.0)}
    refuted = withheld(outlook("a", [5], [1], 1.0), Objection.MOVES_BACKFIRE)
    assert Reason(Objection.MOVES_BACKFIRE) in advise(sensors, refuted, outlook("b", [5], [1], 1.0))["b", "u"].reasons


def test_a_slower_sensor_counts_until_its_outlook_expires():
    group = AdviceGroup({"a": sensor("u", target=0.0, priority=2), "b": sensor("u", every="10min", target=0.0)}, {})

    def advised(*outlooks):
        (first,), (second,) = group.advise(outlooks)
        assert first.advised == second.advised
        return first.advised

    assert advised(outlook("a", [5], [1], 0.0)) is None
    assert advised(outlook("b", [5], [1], 0.5, time=MINUTE)) == 5.5
    assert advised(outlook("a", [5.5], [1], 0.0, time=5 * MINUTE)) == 5.5  # the move is not made twice
    assert advised(outlook("a", [5.5], [1], 0.0, time=25 * MINUTE)) is None


@pytest.mark.parametrize(
    ("quality", "current", "advised", "goal", "remark"),
    [
        (3.0, 5, 4, 2, Remark.LOWERS_COST),
        (0.0, 5, 5, 5, Remark.QUALITY_AT_LIMIT),
        (-0.5, 5, 5.5, 5.5, Remark.RESTORES_SPEC),
        (3.0, 0, 0, 0, Remark.CHEAPEST_AT_LIMIT),
        (-3.0, 10, 10, 10, Remark.SPEC_OUT_OF_REACH),
    ],
)
def test_the_cost_falls_until_something_binds(quality, current, advised, goal, remark):
    (advice,) = advise({"a": sensor("u")}, outlook("a", [current], [1], [0, INF], quality), u=100).values()
    assert (advice.advised, advice.goal, code(advice)) == (advised, goal, remark)
    assert (advice.saving, advice.aim_low, advice.aim_high) == (100 * (current - goal), 0, None)


def test_without_a_price_a_quality_in_spec_moves_nothing():
    (advice,) = advise({"a": sensor("u")}, outlook("a", [5], [1], [0, INF], 3.0)).values()
    assert (advice.advised, advice.saving) == (5, None)


def test_a_long_way_to_a_saving_neither_slows_nor_disturbs_a_target():
    sensors = {"a": sensor("u", "v", target=0.0)}
    advice = advise(sensors, outlook("a", [5, 9], [1, 0.1], 0.5), v=100)
    assert [each.advised for each in advice.values()] == [5.6, 8.0]


def test_priced_setpoints_with_diminishing_returns_come_to_rest_at_the_least_cost():
    """The quality is the sum of two square roots, so at prices of 1 and 2 the cheaper is used four times as much."""
    group, at = AdviceGroup({"a": sensor("u", "v")}, {"u": Tag(price=1), "v": Tag(price=2)}), np.array([2.0, 8.0])
    path = []
    for minute in range(25):
        curve = {"slopes": at**-0.5 / 2, "curvatures": -(at**-1.5) / 4, "quality": np.sqrt(at).sum()}
        blocks = group.advise([outlook("a", at, aim=[4.2, INF], time=minute * MINUTE, **curve)])
        at = np.array([block.advised[0] for block in blocks])
        path.append(at)
    assert np.array(path[-5:]) == pytest.approx(np.tile([7.84, 1.96], (5, 1)), abs=0.05)


@pytest.mark.parametrize(("edge", "remark"), [(Edge.PEAK, Remark.AT_OPTIMUM), (Edge.UNTESTED, Remark.AWAITING_RESULTS)])
def test_a_setpoint_stops_where_its_model_does(edge, remark):
    near = outlook("a", [5], [1], 9.0, reach=[[1, 5.3]], edges=[[edge, edge]])
    (advice,) = advise({"a": sensor("u", target=0.0)}, near).values()
    assert (advice.advised, code(advice)) == (5.3, remark)


def test_a_failed_solve_withholds_the_advice(monkeypatch):
    sensors = {"a": sensor("u", "v", target=0.0)}
    broken = advise(sensors, outlook("a", [5, 5], [1, np.nan], 0.5))
    monkeypatch.setattr(solver.daqp, "solve", lambda *_, **__: (np.ones(2), 0.0, -1, {}))
    failed = advise(sensors, outlook("a", [5, 5], [1, 1], 0.5))
    for each in (*broken.values(), *failed.values()):
        assert (each.advised, each.status, code(each)) == (None, "bad", AdviceCause.SOLVE_FAILED)


NUMBER = st.one_of(st.floats(-20, 20), st.floats(-1e12, 1e12), st.sampled_from([0.0, 1e-200, np.nan, INF]))


@settings(max_examples=200)
@given(st.data())
def test_no_aims_break_the_tightest_limits_step_or_rate(data):
    draw, sensors, outlooks, bounds = data.draw, {}, [], []
    current = {tag: draw(st.floats(-1, 11)) for tag in "uvw"}
    for name in "abc"[: draw(st.integers(1, 3))]:
        tags = draw(st.lists(st.sampled_from("uvw"), min_size=1, unique=True))
        limits, step, rate = [draw(st.floats(0, 4)), draw(st.floats(6, 10))], *(draw(st.floats(0.01, 5)) for _ in "sr")
        move = {"limits": limits, "max_step": step, "max_rate": f"{rate}/h"}
        sensors[name] = sensor(*tags, move=move, priority=draw(st.integers(1, 3)))
        bounds.append((tags[0], limits, min(step, rate)))
        slopes, curvatures = ([draw(NUMBER) for _ in tags] for _ in "sc")
        aim = sorted([draw(NUMBER), draw(NUMBER)])
        outlooks.append(outlook(name, [current[tag] for tag in tags], slopes, aim, draw(NUMBER), curvatures=curvatures))
    advice = advise(sensors, *outlooks, **{tag: draw(st.floats(-1e6, 1e6)) for tag in "uv"})
    by_tag = {tag: each.advised for (_, tag), each in advice.items()}
    for (_, tag), each in advice.items():
        assert each.advised == by_tag[tag]
        assert (each.advised is None) == (each.status == "bad")
        assert each.reason or each.status == "good"
    for tag, (low, high), step in bounds:
        if by_tag[tag] is not None:
            assert low <= by_tag[tag] <= high
            assert abs(by_tag[tag] - current[tag]) <= step
