"""Reads the store for people, from any thread and without holding up the service."""

from contextlib import closing
from pathlib import Path
from typing import Any

from tagcast.adapters.store.database import FILE_NAME, explained, read_only

Table = dict[str, list[Any]]  # columns by name


class History:
    """Periods include both ends, and rows come oldest first."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME

    def forecasts(self, sensor: str, start: int, end: int) -> Table:
        return self.query("SELECT * FROM forecasts WHERE sensor = ? AND time BETWEEN ? AND ?", sensor, start, end)

    def advice(self, sensor: str, start: int, end: int) -> Table:
        return self.query(
            "SELECT * FROM advice WHERE sensor = ? AND time BETWEEN ? AND ? ORDER BY time", sensor, start, end
        )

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

    def query(self, sql: str, *values: object) -> Table:
        with explained(self._path), closing(read_only(self._path)) as db:
            cursor = db.execute(sql, values)
            rows = cursor.fetchall()
            return {column[0]: [row[place] for row in rows] for place, column in enumerate(cursor.description)}
