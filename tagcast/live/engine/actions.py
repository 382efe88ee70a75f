"""Carries an operator's action to every sensor of the lab, and to the audit trail."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from tagcast.errors import UserError
from tagcast.events import Action
from tagcast.live.engine.runner import SensorRunner
from tagcast.live.engine.state import State
from tagcast.store import Store

log = logging.getLogger("tagcast")


def carry_out(
    action: Action, sensor: str, runners: Mapping[str, SensorRunner], store: Store, now: int, retention: int
) -> str | None:
    """It is on disk when this returns. Gives the sample that it concerns, if that is one."""
    runner = runners[sensor]
    if runner.state is State.LENT:
        raise UserError(f"{sensor} is taking a change just now; try again in a moment")
    named = runner.result(action.key) if action.key else None
    key = named.key if named else action.key
    is_own_affair = action.kind in ("pause", "resume")
    others = set() if is_own_affair else _sensors_of(runner.config.lab, runners, store) - {sensor}
    changed = runner.sensor.act(action, now)
    action = replace(action, key=key)  # the audit trail has what people call the result
    with store.transaction():
        store.save_action(sensor, now, action)
        runner.save(retention)
        for name in others:
            store.save_action(name, now, action)
            other = runners.get(name)
            if other and other.state is not State.LENT:  # any other catches up at its next tick
                other.sensor.catch_up()
                other.save(retention)
    log.info("%s: %s by %r", sensor, action.kind, action.who)
    if named:
        return named.sample
    return next((each.sample for each in changed if each.value == action.value), None)


def _sensors_of(lab: str, runners: Mapping[str, SensorRunner], store: Store) -> set[str]:
    """Also those that another process runs."""
    names = {name for name, runner in runners.items() if runner.config.lab == lab}
    stored = {} if store.holds_all else store.reader.identities()
    return names | {name for name, identity in stored.items() if identity["active"] and identity["lab"] == lab}
