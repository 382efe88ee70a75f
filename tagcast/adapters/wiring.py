"""Splits a plant among its connections."""

from collections.abc import Callable

from tagcast.adapters.base import Companion, Connection, Outlet, Tenancy, Wiring, at_once
from tagcast.adapters.registry import driver_for
from tagcast.config import Plant, Tag
from tagcast.errors import UserError
from tagcast.events import Sample
from tagcast.times import SECOND

_DATA_CLOCK_INTERVAL = 100  # ms; a sped-up record makes many ticks in a second
_SHORTEST_INTERVAL = 10  # ms; servers deliver no faster


def wire(
    plant: Plant,
    deliver: Callable[[Sample], None],
    instance: str = "",
    stopped_at: int | None = None,
    when_stored: Callable[[Callable[[], None]], None] = at_once,
    tenancy: Tenancy | None = None,
) -> list[Wiring]:
    """Only what the plant's sensors use is wired."""
    used: dict[str, Tag] = {}
    for name, sensor in plant.sensors.items():
        for tag in (*plant.process_tags(name), *sensor.lab_tags, *plant.watched_tags(name)):
            used[tag] = plant.tags[tag]
            if not used[tag].source and tag != sensor.lab:
                raise UserError(f"tags.{tag}.from: missing; a live sensor needs the connection that delivers it")
    outlets = [
        Outlet(output, name, sensor.all_horizons, advised)
        for name, sensor in plant.sensors.items()
        for output, advised in plant.outputs(name)
    ]
    sensors = plant.sensors.values()
    lateness = {tag: each.lab_delay * (each.lab_stamp == "sampled") for each in sensors for tag in each.lab_tags}
    companions = {
        each.lab: Companion(other, bool(each.lab_heat)) for each in sensors if (other := each.lab_heat or each.lab_time)
    }
    interval = (
        _DATA_CLOCK_INTERVAL
        if plant.clock == "data"
        else max(_SHORTEST_INTERVAL, min(SECOND, *(sensor.wait // 2 for sensor in sensors)))
    )
    wirings = []
    for name, config in plant.connections.items():
        tags = {key: tag for key, tag in used.items() if tag.source == name}
        own = [outlet for outlet in outlets if outlet.output.to == name]
        if tags or own or config.own_outputs:
            wiring = Wiring(
                name,
                tags,
                own,
                deliver,
                plant.state_dir,
                stamped=frozenset(lateness),
                interval=interval,
                data_clock=plant.clock == "data",
                instance=instance,
                lateness=lateness,
                stopped_at=stopped_at,
                when_stored=when_stored,
                companions=companions,
                labels=frozenset(tag for each in sensors for tag in each.label_tags),
                tenancy=tenancy or Tenancy(),
                lab_owners=_lab_owners(plant),
            )
            wirings.append(wiring)
    return wirings


def _lab_owners(plant: Plant) -> dict[str, str]:
    """Labs that share a companion tag get one owner, since their messages must stay in order."""
    owners: dict[str, str] = {}
    for name, sensor in sorted(plant.sensors.items()):
        joined = {owners[tag] for tag in sensor.lab_tags if tag in owners}
        theirs = [tag for tag, owner in owners.items() if owner in joined] if joined else []
        owners |= dict.fromkeys([*sensor.lab_tags, *theirs], min(joined, default=name))
    return owners


def open_connection(plant: Plant, wiring: Wiring) -> Connection:
    """Connects nothing yet. Each protocol's library is loaded only if it is used."""
    config = plant.connections[wiring.name]
    return driver_for(config).open(config, wiring)
