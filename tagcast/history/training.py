"""A plant's record, read from the history that its connections keep."""

import numpy as np

from tagcast.adapters.registry import driver_for
from tagcast.adapters.wiring import wire
from tagcast.config import Plant
from tagcast.config.connection import Capability
from tagcast.errors import UserError
from tagcast.events import Record, Series


async def read_plant_history(plant: Plant, start: int, end: int) -> Record:
    """The tags that have history. A note names the others."""
    series: dict[str, Series] = {}
    for wiring in wire(plant, lambda _: None):
        config = plant.connections[wiring.name]
        if wiring.tags and config.can(Capability.HISTORY):
            series |= await driver_for(config).read_history(config, wiring, start, end)
    inputs = {tag for sensor in plant.sensors for tag in plant.process_tags(sensor)}
    needed = inputs.union(*(sensor.lab_tags for sensor in plant.sensors.values()))
    series = {tag: each for tag, each in series.items() if len(each.times)}
    missing = f"no history in that period for {', '.join(sorted(needed - series.keys()))}"
    if not series:
        raise UserError(f"{missing}. Export their history to a file, and use: tagcast import plant.toml FILE")
    rows = np.unique(np.concatenate([series[tag].times for tag in inputs & series.keys() or series]))
    return Record(series, rows, notes=[missing] if needed - series.keys() else [])
