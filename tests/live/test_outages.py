"""What a sensor publishes under the wall clock when its source dies."""

from contextlib import contextmanager

from tagcast.adapters.base import Health
from tagcast.config import load_config
from tagcast.events import Forecast
from tagcast.reasons import Cause, Reason
from tagcast.reasons.connections import LinkState
from tagcast.store import Store
from tagcast.times import SECOND
from tests.support.engine import Rig
from tests.support.plant import at, plant_text

UP, DOWN = Reason(LinkState.CONNECTED), Reason(LinkState.DOWN)
MORE = """
advice = { tag = "a", target = 50, limits = [5, 15], max_step = 0.5, gain = [1, 3], dead_time = "1min" }
[connections.side]
kind = "mqtt"
url = "mqtt://side.invalid"
"""
LAST = 259  # the row of the last tick before the outage


@contextmanager
def good_sensor(folder):
    """The input `d`, which has no effect, comes by a connection of its own."""
    (folder / "plant.toml").write_text(plant_text(sensor=MORE).replace('d = { from = "broker"', 'd = { from = "side"'))
    plant = load_config(folder / "plant.toml")
    with Store(plant.state_dir) as store:
        rig = Rig(plant, store, at(0))
        rig.engine.health |= {"broker": Health(UP), "side": Health(UP)}
        rig.play(range(LAST + 1))
        assert rig.out[-2].status == "good"
        yield rig


def after(rig, seconds, **states):
    """What is published in the next seconds, with the connections in these states."""
    for name, state in states.items():
        rig.engine.health[name].state = state
    seen = len(rig.out)
    for _ in range(seconds):
        rig.step(rig.time + SECOND)
    return rig.out[seen:]


def verdicts(messages):
    return [
        (each.status, each.value if isinstance(each, Forecast) else each.advised, each.reasons) for each in messages
    ]


def test_a_lost_connection_is_named_at_once_and_at_each_tick_and_a_short_loss_costs_no_forecast(tmp_path):
    lost = ("bad", None, (Reason(Cause.CONNECTION_LOST, detail="broker"),))
    with good_sensor(tmp_path) as rig:
        last = rig.out[-2:]
        assert after(rig, 1, broker=DOWN) + after(rig, 5, broker=UP) == []
        assert verdicts(after(rig, 2, broker=DOWN)) == [lost] * 2
        assert after(rig, 1, broker=UP) == last
        assert verdicts(after(rig, 120, broker=DOWN)) == [lost] * 6
        assert after(rig, 5, broker=UP) == []
        rig.play([LAST + 3])
        assert rig.out[-2].value is not None


def test_the_loss_of_a_few_inputs_is_uncertain_until_a_tick_has_judged_it(tmp_path):
    why = (Reason(Cause.CONNECTION_LOST, detail="side"),)
    with good_sensor(tmp_path) as rig:
        value = rig.out[-2].value
        assert verdicts(after(rig, 2, side=DOWN)) == [("uncertain", value, why), ("bad", None, why)]
        rig.play([LAST + 1])
        assert rig.out[-2].status == "good"


def test_a_publisher_that_dies_behind_a_live_broker_is_named_once_its_tags_are_stale(tmp_path):
    with good_sensor(tmp_path) as rig:
        rig.step(at(LAST + 7) + 2 * SECOND)
        assert rig.out[-2].status != "good"
        assert rig.out[-2].reasons[0] == Reason(Cause.CONNECTION_SILENT, detail="broker")
