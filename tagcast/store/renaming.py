"""Files a sensor's facts under new names. Nothing is deleted that is not there twice."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from tagcast.snapshot import SensorSnapshot, SensorState
from tagcast.store import rows
from tagcast.store.backend import KEYS, Connection
from tagcast.store.queries import StoredLayouts

Renames = Mapping[str, str]  # the new names, by the old
T = TypeVar("T")

_BY_SENSOR = ("sensors", "inbox", "sessions", "results", "inputs", "issued", "forecasts", "advice", "audit")
_TAG_COLUMNS = (("results", "lab"), ("inbox", "lab"), ("advice", "tag"))
_LAYOUT_COLUMNS = (("results", "inputs"), ("results", "imported"), ("inputs", "layout"))


def rename_sensor(db: Connection, old: str, new: str) -> None:
    """Where both have a row for the same moment, that of `new` is kept."""
    for table in _BY_SENSOR:
        _substitute(db, None, table, "sensor", {old: new})
    for table in ("sensors", "identities"):
        db.execute(f"DELETE FROM {table} WHERE sensor = ?", [old])


def rename_tags(db: Connection, sensor: str, renames: Renames, layout_of: Callable[[tuple[str, ...]], int]) -> None:
    layouts = StoredLayouts(db)
    for table, column in _LAYOUT_COLUMNS:
        used = db.execute(f"SELECT DISTINCT {column} FROM {table} WHERE sensor = ? AND {column} IS NOT NULL", [sensor])
        _substitute(db, sensor, table, column, {key: layout_of(_names(layouts[key], renames)) for (key,) in [*used]})
    for table, column in _TAG_COLUMNS:
        _substitute(db, sensor, table, column, renames)
    for (text,) in db.execute("SELECT state FROM sensors WHERE sensor = ?", [sensor]).fetchall():
        state = _state(rows.state_from(text), renames)
        db.execute("UPDATE sensors SET state = ? WHERE sensor = ?", [rows.state_text(state), sensor])


def rename_labs(db: Connection, renames: Renames) -> None:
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


def _substitute(db: Connection, sensor: str | None, table: str, column: str, new: Mapping[T, T]) -> None:
    """In one statement, since two names may have changed places. Without a `sensor`, in all rows.

    A row stays as it is where its new key is taken.
    """
    pairs = [pair for pair in new.items() if pair[0] != pair[1]]
    if not pairs:
        return
    marks = {f"old{place}": old for place, (old, _) in enumerate(pairs)}
    marks |= {f"new{place}": name for place, (_, name) in enumerate(pairs)}
    cases = " ".join(f"WHEN :old{place} THEN :new{place}" for place in range(len(pairs)))
    olds = ", ".join(f":old{place}" for place in range(len(pairs)))
    renamed = f"CASE {table}.{column} {cases} END"
    conditions = [f"{column} IN ({olds})", *(["sensor = :sensor"] if sensor else [])]
    if column in KEYS[table]:
        same = " AND ".join(f"twin.{key} = {renamed if key == column else f'{table}.{key}'}" for key in KEYS[table])
        conditions.append(f"NOT EXISTS (SELECT 1 FROM {table} AS twin WHERE {same})")
    db.execute(f"UPDATE {table} SET {column} = {renamed} WHERE {' AND '.join(conditions)}", marks | {"sensor": sensor})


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
