"""Reads a sensor's facts, for the service that writes them and for those who only look."""

import json
from collections.abc import Collection
from dataclasses import replace

from tagcast.events import Advice, Forecast, LabResult
from tagcast.snapshot import SensorSnapshot, StoredRows
from tagcast.statements import Statement
from tagcast.store import rows
from tagcast.store.backend import Connection, Row
from tagcast.times import NEVER

_AT_ONCE = 500  # values in one query


class StoredLayouts(dict[int, tuple[str, ...]]):
    """The names of a blob's numbers, each read when first needed: a store has a few for every sensor."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def __missing__(self, key: int) -> tuple[str, ...]:
        (text,) = self._db.execute("SELECT names FROM layouts WHERE id = ?", [key]).fetchone()
        return self.setdefault(key, tuple(json.loads(text)))


def read_snapshot(db: Connection, sensor: str, lab: str, count: int) -> SensorSnapshot:
    """With the newest `count` results of each grade."""
    snapshot = read_without_rows(db, sensor, lab, count)
    snapshot.inputs, snapshot.issued = read_rows(db, sensor, NEVER, -NEVER)
    samples = {each.sample for each in snapshot.results} | {each.sample for each in snapshot.waiting}
    snapshot.statements = read_statements_about(db, lab, samples - {""})
    return snapshot


def read_without_rows(db: Connection, sensor: str, lab: str, count: int, pairings: int | None = None) -> SensorSnapshot:
    """The same without the rows of inputs and forecasts, and the statements. Only the newest `pairings` are read."""
    snapshot, named = SensorSnapshot(), {"sensor": sensor, "lab": lab, "count": count}

    def select(what: str, rest: str = "", **more: object) -> list[Row]:
        return list(db.execute(f"SELECT {what} WHERE sensor = :sensor {rest}", named | more))

    layouts, results, of_grade = StoredLayouts(db), [], "AND lab = :lab AND grade = :grade"
    for (grade,) in select("DISTINCT grade FROM results", "AND lab = :lab ORDER BY grade"):
        newest = select(
            f"{rows.RESULT_CELLS} FROM results", f"{of_grade} ORDER BY arrived DESC, id DESC LIMIT :count", grade=grade
        )
        (learned,) = select("count(*) FROM results", f"{of_grade} AND state = 'learned'", grade=grade)[0]
        snapshot.older[grade] = learned - sum(row["state"] == "learned" for row in newest)
        results += newest
    results.sort(key=lambda row: (row["arrived"], row["id"]))
    first_paired = 0 if pairings is None else len(results) - pairings
    snapshot.results = [rows.result_from(row, layouts, place >= first_paired) for place, row in enumerate(results)]
    snapshot.waiting = [
        rows.statement_from(text) for (text,) in select("facts FROM inbox", "AND lab = :lab ORDER BY place")
    ]
    for (text,) in select("state FROM sensors"):
        snapshot.state = rows.state_from(text)
    return snapshot


def read_rows(db: Connection, sensor: str, start: int, end: int) -> StoredRows:
    """From those in force at `start` up to `end`."""
    layouts = StoredLayouts(db)

    def select(source: str, **more: int) -> rows.BlobRows:
        first = f"coalesce((SELECT max(time) FROM {source} AND time <= :start), :start)"
        query = f"SELECT time, layout, numbers FROM {source} AND time BETWEEN {first} AND :end ORDER BY time"
        return list(db.execute(query, {"sensor": sensor, "start": start, "end": end} | more))

    inputs, issued = select("inputs WHERE sensor = :sensor"), {}
    for (horizon,) in db.execute(
        "SELECT DISTINCT horizon FROM issued WHERE sensor = ? ORDER BY 1", [sensor]
    ).fetchall():
        if found := select("issued WHERE sensor = :sensor AND horizon = :horizon", horizon=horizon):
            issued[horizon] = rows.issued_from(found, layouts)
    return rows.inputs_from(inputs, layouts) if inputs else None, issued


def read_results(db: Connection, sensor: str, lab: str, start: int, end: int, profiles: bool = True) -> list[LabResult]:
    """Those sampled from `start` to `end`, in that order."""
    layouts, results = StoredLayouts(db), []
    for row in db.execute(
        f"SELECT {rows.RESULT_CELLS} FROM results "
        "WHERE sensor = ? AND lab = ? AND sampled BETWEEN ? AND ? ORDER BY sampled, id",
        [sensor, lab, start, end],
    ):
        result = rows.result_from(row, layouts)
        results.append(result)
        if result.pairing and not profiles:
            result.pairing = replace(result.pairing, profiles={})
    return results


def read_results_of(db: Connection, sensor: str, lab: str, samples: Collection[str]) -> dict[str, LabResult]:
    """By sample. One for which the sensor has no result is absent."""
    layouts = StoredLayouts(db)
    query = f"SELECT {rows.RESULT_CELLS} FROM results WHERE sensor = ? AND lab = ?"
    found = rows_among(db, query, [sensor, lab], "sample", samples)
    return {row["sample"]: rows.result_from(row, layouts) for row in found}


def read_statements_about(db: Connection, lab: str, samples: Collection[str]) -> list[Statement]:
    """In the order of their filing."""
    found = rows_among(db, "SELECT id, facts FROM statements WHERE lab = ?", [lab], "sample", samples)
    return [rows.statement_from(row["facts"]) for row in sorted(found, key=lambda row: row["id"])]


def rows_among(db: Connection, query: str, values: list[object], column: str, among: Collection[object]) -> list[Row]:
    """Those rows of a query that have one of these in a column."""
    names, found = list(among), []
    for start in range(0, len(names), _AT_ONCE):
        some = names[start : start + _AT_ONCE]
        found += db.execute(f"{query} AND {column} IN ({', '.join('?' * len(some))})", values + some).fetchall()
    return found


def read_last_messages(db: Connection, sensor: str) -> list[Forecast | Advice]:
    """Those of the newest tick. The first format did not say how long a forecast is valid, so it gives none."""
    (time,) = db.execute("SELECT max(time) FROM forecasts WHERE sensor = ?", [sensor]).fetchone()
    forecasts, advice = (
        db.execute(f"SELECT * FROM {table} WHERE sensor = ? AND time = ? ORDER BY {order}", [sensor, time]).fetchall()
        for table, order in (("forecasts", "horizon"), ("advice", "tag"))
    )
    if any(row["valid_until"] is None for row in forecasts):
        return []
    return [
        *(rows.message_from(Forecast, row) for row in forecasts),
        *(rows.message_from(Advice, row) for row in advice),
    ]
