"""Gives a running sensor the older facts that it has left in the store."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from tagcast.events import LabResult, Pairing
from tagcast.snapshot import StoredRows
from tagcast.store import rows
from tagcast.store.queries import StoredLayouts, read_results, read_rows, reading
from tagcast.times import DAY

SAME_HEAT_WITHIN = DAY  # heat counters wrap, so an id names the same heat only for so long


class StoredArchive:
    """The core's `Archive`, for one sensor and its lab."""

    def __init__(self, db: sqlite3.Connection, path: Path, sensor: str, lab: str) -> None:
        self._db, self._path, self._sensor, self._lab = db, path, sensor, lab

    def rows(self, start: int, end: int) -> StoredRows:
        with reading(self._path, self._sensor):
            return read_rows(self._db, self._sensor, start, end)

    def pairings(self, results: Sequence[LabResult]) -> list[Pairing | None]:
        times = [result.sampled for result in results]
        with reading(self._path, self._sensor):
            found = self._db.execute(
                "SELECT * FROM results WHERE sensor = ? AND lab = ? AND sampled BETWEEN ? AND ?",
                [self._sensor, self._lab, min(times), max(times)],
            )
            by_sample = {(row["sampled"], row["key"]): row for row in found}
            layouts = StoredLayouts(self._db)
            return [rows.result_from(by_sample[each.sampled, each.key], layouts).pairing for each in results]

    def has_result(self, result: LabResult) -> bool:
        slack = 0 if result.heat is None else SAME_HEAT_WITHIN
        with reading(self._path, self._sensor):
            near = read_results(self._db, self._sensor, self._lab, result.sampled - slack, result.sampled + slack)
        return any(each.key == result.key and result.value in (each.value, *each.earlier) for each in near)
