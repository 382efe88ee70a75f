"""Reads the store for people, from any thread and without holding up the service."""

from contextlib import closing
from pathlib import Path
from typing import Any, cast

from tagcast.adapters.store.database import FILE_NAME, explained, read_only

Table = dict[str, list[Any]]  # columns by name


class StoreReader:
    """Answers questions about the past. Periods include both ends, and rows come oldest first."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME

    def forecasts(self, sensor: str, start: int, end: int) -> Table:
        return self.query("SELECT * FROM forecasts WHERE sensor = ? AND time BETWEEN ? AND ?", sensor, start, end)

    def trend(self, sensor: str, horizon: int, start: int, end: int) -> Table:
        return self.query(
            "SELECT time, value, lower, upper, status, reason FROM forecasts "
            "WHERE sensor = ? AND time BETWEEN ? AND ? AND horizon = ? ORDER BY time",
            *(sensor, start, end, horizon),
        )

    def advice(self, sensor: str, start: int, end: int) -> Table:
        # The index goes by tag before time. Hopping from tag to tag spares reading all of the sensor's advice.
        return self.query(
            "WITH RECURSIVE tags (name) AS (SELECT min(tag) FROM advice WHERE sensor = ? UNION ALL "
            "SELECT (SELECT min(tag) FROM advice WHERE sensor = ? AND tag > name) FROM tags WHERE name IS NOT NULL) "
            "SELECT * FROM advice WHERE sensor = ? AND tag IN tags AND time BETWEEN ? AND ? ORDER BY time",
            *(sensor, sensor, sensor, start, end),
        )

    def next_tick(self, sensor: str, start: int) -> int | None:
        """The time of the first forecast from `start` on."""
        found = self.query("SELECT min(time) AS time FROM forecasts WHERE sensor = ? AND time >= ?", sensor, start)
        return cast(int | None, found["time"][0])

    def results(self, sensor: str, lab: str, start: int, end: int) -> Table:
        return self.query(
            "SELECT key, sampled, arrived, value, heat, state, note, forecast FROM results "
            "WHERE sensor = ? AND lab = ? AND sampled BETWEEN ? AND ? ORDER BY sampled",
            *(sensor, lab, start, end),
        )

    def audit(self, sensor: str, newest: int) -> Table:
        return self.query(
            "SELECT * FROM (SELECT * FROM audit WHERE sensor = ? ORDER BY id DESC LIMIT ?) ORDER BY id", sensor, newest
        )

    def actions(self, sensor: str, start: int, end: int) -> Table:
        return self.query(
            "SELECT * FROM audit WHERE sensor = ? AND time BETWEEN ? AND ? ORDER BY id", sensor, start, end
        )

    def query(self, sql: str, *values: object) -> Table:
        with explained(self._path), closing(read_only(self._path)) as db:
            cursor = db.execute(sql, values)
            rows = cursor.fetchall()
            return {column[0]: [row[place] for row in rows] for place, column in enumerate(cursor.description)}
