"""What a sensor shows when nothing comes: an outage under the data clock, the wait for a heat, and a restart."""

import logging
import math
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tagcast.adapters.base import Health
from tagcast.config import load_config
from tagcast.events import HealthChange, Sample
from tagcast.live.engine.input_log import QUIET_FOR, InputLog
from tagcast.page.views import LiveViews
from tagcast.reasons import Cause, InputFault, Reason
from tagcast.reasons.connections import LinkState
from tagcast.store import Store
from tagcast.times import HOUR, SECOND
from tests.support.engine import Rig
from tests.support.plant import at, plant_text

DATA = 'clock = "data"'
UP, DOWN = Reason(LinkState.CONNECTED), Reason(LinkState.DOWN)


@contextmanager
def running(folder, time, top, by_heat=False):
    text = plant_text(top=top, model="last-lab")
    if by_heat:
        text = text.replace('every = "1min"', 'heat = "heat"').replace(
            "[tags]", '[tags]\nheat = { from = "broker", topic = "h" }'
        )
    (folder / "plant.toml").write_text(text)
    plant = load_config(folder / "plant.toml")
    with Store(plant.state_dir) as store:
        yield Rig(plant, store, time)


def charge(row, heat):
    return [*(Sample(tag, at(row), 10.0 + row) for tag in "abcd"), Sample("heat", at(row), heat)]


def two_heats(rig):
    """The second has a value, as the first has its result by then."""
    rig.step(at(0), charge(0, "H1"))
    rig.step(at(1), [Sample("a", at(1), 10.0), Sample("y", at(0), 50.0, heat="H1")])
    rig.step(at(10), charge(10, "H2"))
    rig.step(at(10) + 5 * SECOND)


@pytest.mark.parametrize("behind_a_broker", [False, True])
def test_under_the_data_clock_an_outage_leaves_no_value_current(tmp_path, behind_a_broker):
    with running(tmp_path, at(0), DATA) as rig:
        health = rig.engine.health["broker"] = Health(UP)
        rig.play(range(12))
        before = rig.out[-1]
        assert before.value is not None
        health.state = UP if behind_a_broker else DOWN
        rig.step(at(12), [Sample(tag, None, math.nan) for tag in "abcd"])
        rig.step(at(13))
        why = Reason(Cause.INPUTS_LOST) if behind_a_broker else Reason(Cause.CONNECTION_LOST, detail="broker")
        assert rig.out[-2:] == [before, shown := rig.engine.runners["y"].forecasts[0]]
        assert (shown.status, shown.value, shown.reasons) == ("bad", None, (why,))
        health.state = UP
        rig.play(range(12, 15))
        assert (rig.out[-1].time, rig.out[-1].value) == (at(13), before.value)


def test_under_the_data_clock_a_heat_is_forecast_once_its_inputs_have_been_quiet(tmp_path):
    with running(tmp_path, at(0), DATA, by_heat=True) as rig:
        health = rig.engine.health["broker"] = Health(UP)
        two_heats(rig)
        forecast = rig.out[-1]
        assert (forecast.heat, forecast.time, forecast.value) == ("H2", at(10), 50)
        for health.state in (DOWN, UP):
            rig.step()
        assert [each.value for each in rig.out[-2:]] == [None, 50]


@pytest.mark.parametrize(
    ("samples", "heat", "expired"), [(charge(90, "H3"), "H3", False), ([Sample("a", at(90), 20.0)], "H2", True)]
)
def test_under_the_data_clock_a_forecast_runs_out_only_if_no_heat_follows(tmp_path, samples, heat, expired):
    with running(tmp_path, at(0), DATA, by_heat=True) as rig:
        views = LiveViews(SimpleNamespace(engine=rig.engine, loops={}))

        def shown():
            forecast = views.overview(clock_stopped=False)["sensors"][0]["forecasts"][0]
            return forecast["heat"], forecast["expired"]

        two_heats(rig)
        rig.step(at(11), samples)
        assert shown() == ("H2", False)
        rig.step(at(11) + SECOND)
        assert shown() == (heat, expired)


@pytest.mark.parametrize("top", ["", DATA])
def test_a_restart_keeps_a_heats_forecast(tmp_path, top):
    with running(tmp_path, at(0), top, by_heat=True) as rig:
        two_heats(rig)
        forecast = rig.out[-1]
    with running(tmp_path, at(12), top, by_heat=True) as rig:
        assert rig.engine.first_messages() == [forecast] == [rig.engine.runners["y"].forecasts[0]]


@pytest.mark.parametrize("by_heat", [False, True])
def test_after_a_restart_with_nothing_current_the_outputs_say_that_it_is_starting(tmp_path, by_heat):
    with running(tmp_path, at(0), "", by_heat) as rig:
        two_heats(rig)
    with running(tmp_path, at(10) + 9 * HOUR + 5 * SECOND, "", by_heat) as rig:
        (message,) = rig.engine.first_messages()
    assert (message.status, message.value, message.reasons) == ("bad", None, (Reason(Cause.STARTING),))


def test_a_flapping_input_is_logged_once_in_a_while_and_a_lasting_fault_is_never_left_out(caplog):
    caplog.set_level(logging.INFO)
    log = InputLog()
    for second in range(101):
        log.note(HealthChange(0, tag, None if second % 2 else InputFault.STALE) for tag in "ab")
        log.look(second * SECOND)
    assert caplog.messages == ["inputs: stale: a, b", "inputs: in order again: a, b"]
    log.look(QUIET_FOR)
    log.look(3 * QUIET_FOR)
    assert caplog.messages[2:] == ["inputs: stale: a, b"]
