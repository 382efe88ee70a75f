"""A sensor's facts, out for keeping and back in after a restart. A changed config keeps what still applies."""

import math
from collections import Counter

import numpy as np

from tagcast.events import Memory, by_name
from tagcast.streamer.feed import NEVER
from tagcast.streamer.sensor import Sensor


def remember(sensor: Sensor, since: int) -> Memory:
    """The window's new and revised rows, the forecasts issued from `since` on, and the small state."""
    window, labs, ledger = sensor.inputs.window, sensor.labs, sensor.labs.ledger
    rows = {} if window.unsaved_from is None else window.since(window.unsaved_from)
    window.unsaved_from = None
    state = {
        "now": sensor.now,
        "lab": sensor.config.lab,
        "cadence": labs.cadence,
        "inputs": sensor.inputs.state(),
        "previous_lab": sensor.intake.previous,
        "paused": ledger.paused,
        "shifted": ledger.shifted,
        "exclusions": ledger.exclusions,
        "resets": ledger.resets,
        "suspects": [result.key for result in ledger.suspects],
        "heats": sensor.schedule.heats,
    }
    issued = {horizon: table.since(since) for horizon, table in labs.issued.items() if len(table)}
    return Memory(state, inputs=sensor.inputs.names, rows=rows, members=labs.members, issued=issued)


def recall(sensor: Sensor, memory: Memory, now: int | None = None) -> None:
    """Fills a new sensor. Under a wall clock that has been set back to `now`, later inputs are left out."""
    state, labs, ledger = memory.state, sensor.labs, sensor.labs.ledger
    latest = math.inf if now is None else now
    if state:
        sensor.now = int(min(state["now"], latest))
        heats = {heat: time for heat, time in state["heats"].items() if time <= latest}
        sensor.schedule.start_heats(list(heats.values()), list(heats), NEVER)
        sensor.intake.previous = tuple(state["previous_lab"] or ()) or None
        ledger.paused, ledger.shifted, ledger.resets = state["paused"], state["shifted"], state["resets"]
        ledger.exclusions = [(start, end) for start, end in state["exclusions"]]
    ledger.older = Counter(memory.older)
    for result in memory.results:
        if now is not None and result.arrived > now:
            result.arrived = max(now, result.sampled)
        if not sensor.config.grade:
            result.grade = 0.0
        if result.state == "received":
            sensor.expect(result)
        elif result.sampled <= latest:
            ledger.add(result)
    ledger.suspects = [ledger.results[key] for key in state.get("suspects", ()) if key in ledger.results]
    labs.set_cadence(state.get("cadence", labs.cadence))
    if memory.rows and (count := int(memory.rows["time"].searchsorted(sensor.now, "right"))):
        rows = {name: column[:count] for name, column in memory.rows.items()}
        for name, absent in (("value", np.nan), ("stamp", NEVER), ("lost", True)):
            rows[name] = by_name(rows[name], memory.inputs, sensor.inputs.names, absent)
        rows["grade"] = rows["grade"] * bool(sensor.config.grade)
        sensor.inputs.window.extend(rows)
        sensor.inputs.window.unsaved_from = None
    if state:
        on_change = [name for name in sensor.inputs.feeds if name in sensor.tags and sensor.tags[name].on_change]
        sensor.inputs.restore(state["inputs"], latest, on_change)
    for horizon, table in memory.issued.items():
        if horizon in labs.issued and (count := int(table["time"].searchsorted(sensor.now, "right"))):
            numbers = table["numbers"][:count]
            members = by_name(numbers[:, 3:], memory.members, labs.members, np.nan)
            labs.issued[horizon].append(
                {"time": table["time"][:count], "numbers": np.hstack([numbers[:, :3], members])}
            )
