"""Files a sensor's facts under new names. Nothing is deleted that is not there twice."""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from tagcast.snapshot import SensorSnapshot, SensorState
from tagcast.store import rows
from tagcast.store.queries import StoredLayouts

Renames = Mapping[str, str]  # the new names, by the old
T = TypeVar("T")

_BY_SENSOR = ("sensors", "inbox", "results", "inputs", "issued", "forecasts", "advice", "audit")
_TAG_COLUMNS = (("results", "lab"), ("inbox", "lab"), ("advice", "tag"))
_LAYOUT_COLUMNS = (("results", "inputs"), ("results", "imported"), ("inputs", "layout"))


def rename_sensor(db: sqlite3.Connection, old: str, new: str) -> None:
    """Where both have a row for the same moment, that of `new` is kept."""
    for table in _BY_SENSOR:
        db.execute(f"UPDATE OR IGNORE {table} SET sensor = ? WHERE sensor = ?", [new, old])
    for table in ("sensors", "identities"):
        db.execute(f"DELETE FROM {table} WHERE sensor = ?", [old])


def rename_tags(
    db: sqlite3.Connection, sensor: str, renames: Renames, layout_of: Callable[[tuple[str, ...]], int]
) -> None:
    layouts = StoredLayouts(db)
    for table, column in _LAYOUT_COLUMNS:
        used = db.execute(f"SELECT DISTINCT {column} FROM {table} WHERE sensor = ? AND {column} NOT NULL", [sensor])
        _substitute(db, sensor, table, column, {key: layout_of(_names(layouts[key], renames)) for (key,) in [*used]})
    for table, column in _TAG_COLUMNS:
        _substitute(db, sensor, table, column, renames)
    for (text,) in db.execute("SELECT state FROM sensors WHERE sensor = ?", [sensor]).fetchall():
        state = _state(rows.state_from(text), renames)
        db.execute("UPDATE sensors SET state = ? WHERE sensor = ?", [rows.state_text(state), sensor])


def rename_labs(db: sqlite3.Connection, renames: Renames) -> None:
    _substitute(db, None, "statements", "lab", renames)


def rename_in_snapshot(snapshot: SensorSnapshot, renames: Renames) -> None:
    """What `rename_tags` would do to the store, for those who may only read it."""
    for result in snapshot.results:
        if result.pairing:
            result.pair(replace(result.pairing, inputs=_names(result.inputs, renames)))
    if snapshot.inputs:
        snapshot.inputs.names = _names(snapshot.inputs.names, renames)
    if snapshot.state:
        snapshot.state = _state(snapshot.state, renames)


def _substitute(db: sqlite3.Connection, sensor: str | None, table: str, column: str, new: Mapping[T, T]) -> None:
    """In one statement, since two names may have changed places. Without a `sensor`, in all rows."""
    pairs = [pair for pair in new.items() if pair[0] != pair[1]]
    if not pairs:
        return
    cases, places = "WHEN ? THEN ? " * len(pairs), ", ".join("?" * len(pairs))
    query = f"UPDATE OR IGNORE {table} SET {column} = CASE {column} {cases}END WHERE {column} IN ({places})"
    values = [*(name for pair in pairs for name in pair), *(old for old, _ in pairs)]
    if sensor is None:
        db.execute(query, values)
    else:
        db.execute(f"{query} AND sensor = ?", [*values, sensor])


def _names(names: tuple[str, ...], renames: Renames) -> tuple[str, ...]:
    """A name stays where its new one is in use already."""
    staying = set(names) - renames.keys()
    return tuple(name if (new := renames.get(name, name)) in staying else new for name in names)


def _keys(table: Mapping[str, T], renames: Renames) -> dict[str, T]:
    return dict(zip(_names(tuple(table), renames), table.values(), strict=True))


def _state(state: SensorState, renames: Renames) -> SensorState:
    inputs, assembler = state.inputs, state.assembler
    return replace(
        state,
        lab=renames.get(state.lab, state.lab),
        inputs=replace(
            inputs,
            statistics=_keys(inputs.statistics, renames),
            mode_statistics=_keys(inputs.mode_statistics, renames),
            flags=_keys(inputs.flags, renames),
            buffers=_keys(inputs.buffers, renames),
        ),
        surprises=_keys(state.surprises, renames),
        real_steps=_keys(state.real_steps, renames),
        assembler=replace(
            assembler,
            standing=[each._replace(tag=renames.get(each.tag, each.tag)) for each in assembler.standing],
            fresh=list(_names(tuple(assembler.fresh), renames)),
            message_ids=[(renames.get(tag, tag), number) for tag, number in assembler.message_ids],
        ),
    )
