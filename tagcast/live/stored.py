"""A sensor as the store has it, for commands that only look. A service may be running meanwhile."""

from tagcast.config import Plant
from tagcast.live.changes import find_changes
from tagcast.snapshot import SensorSnapshot
from tagcast.store import StoreReader, rename_in_snapshot
from tagcast.streamer import RESULTS_KEPT, Sensor


def load_sensor(plant: Plant, name: str, reader: StoreReader | None = None) -> Sensor:
    """As of its last tick. One that has never run comes empty, with `now` at `NEVER`.

    Share one `reader` among many sensors: it may have to copy a store of an older format.
    """
    sensor = Sensor(name, plant.sensors[name], plant.effective_tags(), other_labs=other_labs(plant, name))
    sensor.restore(load_snapshot(plant, name, reader or StoreReader(plant)))
    return sensor


def load_snapshot(plant: Plant, name: str, reader: StoreReader) -> SensorSnapshot:
    """Under the config's names, also where no service has run with those yet."""
    sources = find_changes(plant.only([name]), reader, whole=False)[name].stored_as
    if not sources:
        return SensorSnapshot()
    stored_as, lab = name if name in sources else next(iter(sources)), plant.sensors[name].lab
    renames = sources[stored_as]
    snapshot = reader.snapshot(stored_as, next((old for old in renames if renames[old] == lab), lab), RESULTS_KEPT)
    rename_in_snapshot(snapshot, renames)
    return snapshot


def other_labs(plant: Plant, name: str) -> set[str]:
    """The inputs of a sensor that are other sensors' lab results."""
    return {each.lab for each in plant.sensors.values()} & set(plant.process_tags(name))
