"""Judges a config by what its sensors have stored: what a change keeps and loses, and what the results object to."""

from collections.abc import Iterator

from tagcast.commissioning.findings import Finding
from tagcast.config import Plant
from tagcast.history.doubles import find_doubles
from tagcast.live.changes import preview
from tagcast.live.stored import load_sensor
from tagcast.store import StoreReader
from tagcast.store.database import require_local
from tagcast.times import format_time
from tagcast.wording import describe

_DOUBLES_LISTED = 100


def state_findings(plant: Plant, whole: bool) -> Iterator[Finding]:
    """It writes nothing. `whole` is false when the config has other sensors besides those of `plant`."""
    if plant.store is None:
        require_local(plant.state_dir)
    reader = StoreReader(plant)
    if not reader.exists():
        return
    for name, changes in preview(plant, whole).items():
        yield from (Finding("plant", name, "note", "", describe(change)) for change in changes)
    for name, config in plant.sensors.items():
        yield from _doubles(name, config.lab, reader)
        if config.advice or config.known:
            yield from _objections(plant, name, reader)


def _doubles(name: str, lab: str, reader: StoreReader) -> Iterator[Finding]:
    doubles = find_doubles(reader, name, lab)
    if doubles:
        text = (
            f"{len(doubles):,} stored results seem to be doubles that an earlier version let in. None has been "
            "deleted: reject the wrong one of each pair on the page, or exclude their period"
        )
        listed = f". These are the last {_DOUBLES_LISTED}" if len(doubles) > _DOUBLES_LISTED else ""
        yield Finding("plant", name, "note", "", text + listed)
    for result, original in doubles[-_DOUBLES_LISTED:]:
        heat = f", of heat {result.heat}" if result.heat else ""
        text = f"{result.value:g} at {format_time(result.sampled)} repeats {format_time(original.sampled)}{heat}"
        yield Finding("plant", name, "note", "", text)


def _objections(plant: Plant, name: str, reader: StoreReader) -> Iterator[Finding]:
    sensor = load_sensor(plant, name, reader)
    sensor.prepare()
    for move in sensor.view(0).moves:
        if move.objection:
            yield Finding("plant", name, "fault", "", f"advice will be withheld: {describe(move.objection)}")
    for grade in sensor.gains() if sensor.config.known else ():
        for disagreements in filter(None, (each.disagreements for each in grade.inputs)):
            yield Finding("plant", name, "note", "", f"the stored results disagree: {describe(disagreements)}")
