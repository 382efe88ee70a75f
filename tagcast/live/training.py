"""A plant's record, read from the history that its connections keep."""

import numpy as np

from tagcast.adapters.registry import driver_for
from tagcast.config import Plant
from tagcast.config.connection import Capability
from tagcast.errors import UserError
from tagcast.events import Record, Series
from tagcast.live.wiring import wire


async def read_plant_history(plant: Plant, start: int, end: int) -> Record:
    series: dict[str, Series] = {}
    for wiring in wire(plant, lambda _: None):
        config = plant.connections[wiring.name]
        if wiring.tags and config.can(Capability.HISTORY):
            series |= await driver_for(config).read_history(config, wiring, start, end)
    inputs = {tag for sensor in plant.sensors for tag in plant.process_tags(sensor)}
    needed = inputs.union(*(sensor.lab_tags for sensor in plant.sensors.values()))
    if missing := sorted(tag for tag in needed if tag not in series or not len(series[tag].times)):
        raise UserError(
            f"no connection has history in that period for {', '.join(missing)}. "
            "Export their history to a file, and use: tagcast replay FILE --config plant.toml --prime"
        )
    return Record(series, np.unique(np.concatenate([series[tag].times for tag in inputs or needed])))
