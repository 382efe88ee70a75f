"""Reads the store for people, from any thread and without holding up the service."""

import json
from typing import Any, cast

from tagcast.events import Advice, Forecast, LabResult
from tagcast.snapshot import SensorSnapshot, SensorState
from tagcast.statements import Statement
from tagcast.store.location import Location, backend_at
from tagcast.store.queries import read_last_messages, read_results, read_snapshot
from tagcast.store.rows import MORE_FIELDS, state_from, statement_from

Table = dict[str, list[Any]]  # columns by name


class StoreReader:
    """Answers questions about the past. Periods include both ends, and rows come oldest first. It never writes."""

    def __init__(self, location: Location) -> None:
        self._backend = backend_at(location)

    def exists(self) -> bool:
        return self._backend.exists()

    def snapshot(self, sensor: str, lab: str, results: int) -> SensorSnapshot:
        """What a sensor would start from, with the newest `results` results of each grade."""
        with self._backend.reading(sensor), self._backend.reader() as db:
            return read_snapshot(db, sensor, lab, results)

    def lab_results(self, sensor: str, lab: str, start: int, end: int, profiles: bool = False) -> list[LabResult]:
        """By sample time. Their pairings have no profiles, unless those are asked for."""
        with self._backend.reading(sensor), self._backend.reader() as db:
            return read_results(db, sensor, lab, start, end, profiles)

    def last_messages(self, sensor: str) -> list[Forecast | Advice]:
        """The forecasts and the advice of the newest tick."""
        with self._backend.reading(sensor), self._backend.reader() as db:
            return read_last_messages(db, sensor)

    def identities(self) -> dict[str, dict[str, Any]]:
        """What each sensor was when it last ran."""
        table = self.query("SELECT sensor, identity FROM identities")
        return dict(zip(table["sensor"], map(json.loads, table["identity"]), strict=True))

    def states_without_identity(self) -> dict[str, SensorState]:
        """Of the sensors that last ran before identities were stored."""
        table = self.query("SELECT sensor, state FROM sensors WHERE sensor NOT IN (SELECT sensor FROM identities)")
        with self._backend.reading(", ".join(table["sensor"])):
            return dict(zip(table["sensor"], map(state_from, table["state"]), strict=True))

    def result_counts(self, sensor: str) -> dict[tuple[str, tuple[str, ...]], int]:
        """How many results there are for each lab and list of inputs."""
        table = self.query(
            "SELECT lab, names, count(*) FROM results JOIN layouts ON layouts.id = inputs "
            "WHERE sensor = ? GROUP BY lab, names",
            sensor,
        )
        return {(lab, tuple(json.loads(names))): count for lab, names, count in zip(*table.values(), strict=True)}

    def statements(self, lab: str, after: int = 0) -> tuple[list[Statement], int]:
        """A lab's statements after a place in the order of filing, and the place of the last one."""
        table = self.query("SELECT id, facts FROM statements WHERE lab = ? AND id > ? ORDER BY id", lab, after)
        with self._backend.reading(lab):
            return [statement_from(facts) for facts in table["facts"]], max(table["id"], default=after)

    def configs(self) -> Table:
        """Each config that has run: its number as `id`, the `time` at which it began, and its tables as JSON `text`."""
        return self.query("SELECT id, time, text FROM configs ORDER BY id")

    def forecasts(self, sensor: str, start: int, end: int) -> Table:
        """`codes` is the JSON of the typed reasons, and "[]" in a row of the first format."""
        table = self.query(
            "SELECT * FROM forecasts WHERE sensor = ? AND time BETWEEN ? AND ? ORDER BY time, horizon",
            sensor,
            start,
            end,
        )
        del table["valid_until"]
        return _unpacked(table, Forecast)

    def trend(self, sensor: str, horizon: int, start: int, end: int) -> Table:
        return self.query(
            "SELECT time, value, lower, upper, status, reason, codes, off_spec FROM forecasts "
            "WHERE sensor = ? AND time BETWEEN ? AND ? AND horizon = ? ORDER BY time",
            *(sensor, start, end, horizon),
        )

    def advice(self, sensor: str, start: int, end: int) -> Table:
        # The index goes by tag before time. Hopping from tag to tag spares reading all of the sensor's advice.
        table = self.query(
            "WITH RECURSIVE tags (name) AS (SELECT min(tag) FROM advice WHERE sensor = ? UNION ALL "
            "SELECT (SELECT min(tag) FROM advice WHERE sensor = ? AND tag > name) FROM tags WHERE name IS NOT NULL) "
            "SELECT * FROM advice WHERE sensor = ? AND tag IN (SELECT name FROM tags) AND time BETWEEN ? AND ? "
            "ORDER BY time, tag",
            *(sensor, sensor, sensor, start, end),
        )
        return _unpacked(table, Advice)

    def next_tick(self, sensor: str, start: int) -> int | None:
        """The time of the first forecast from `start` on."""
        found = self.query("SELECT min(time) AS time FROM forecasts WHERE sensor = ? AND time >= ?", sensor, start)
        return cast(int | None, found["time"][0])

    def results(self, sensor: str, lab: str, start: int, end: int) -> Table:
        return self.query(
            "SELECT key, sampled, arrived, value, heat, state, note, forecast, lower, upper, last_lab FROM results "
            "WHERE sensor = ? AND lab = ? AND sampled BETWEEN ? AND ? ORDER BY sampled, id",
            *(sensor, lab, start, end),
        )

    def audit(self, sensor: str, newest: int) -> Table:
        return self.query(
            "SELECT * FROM (SELECT * FROM audit WHERE sensor = ? ORDER BY id DESC LIMIT ?) AS newest ORDER BY id",
            sensor,
            newest,
        )

    def actions(self, sensor: str, start: int, end: int) -> Table:
        return self.query(
            "SELECT * FROM audit WHERE sensor = ? AND time BETWEEN ? AND ? ORDER BY id", sensor, start, end
        )

    def query(self, sql: str, *values: object) -> Table:
        with self._backend.reader() as db:
            cursor = db.execute(sql, values)
            rows = cursor.fetchall()
            return {column[0]: [row[place] for row in rows] for place, column in enumerate(cursor.description)}


def _unpacked(table: Table, kind: type[Forecast | Advice]) -> Table:
    """With a column for each field that is kept in `more`."""
    more: list[dict[str, Any]] = [json.loads(text) if text else {} for text in table.pop("more")]
    return table | {name: [each.get(name) for each in more] for name in MORE_FIELDS[kind]}
