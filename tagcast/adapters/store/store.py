"""Writes a sensor's facts, and reads them back after a restart."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from tagcast.adapters.store import rows
from tagcast.adapters.store.database import FILE_NAME, connect, damaged, explained, lock
from tagcast.events import Action, Advice, Forecast, LabResult
from tagcast.snapshot import SensorSnapshot


class Store:
    """Keeps the sensors' facts, and holds the claim on them until closed. Write inside `transaction`."""

    def __init__(self, folder: Path, sensors: Collection[str] | None = None) -> None:
        self.path = folder / FILE_NAME
        self._layouts: dict[tuple[str, ...], int] = {}
        with explained(self.path), lock(folder, sensors) as held:
            self._db = connect(self.path)
            self._db.row_factory = sqlite3.Row
            held.callback(self._db.close)
            self._held = held.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """On disk once the block ends."""
        with explained(self.path):
            try:
                with self._db:
                    self._db.execute("BEGIN IMMEDIATE")
                    yield
            except BaseException:
                self._layouts.clear()
                raise

    def save_snapshot(self, sensor: str, snapshot: SensorSnapshot) -> None:
        assert snapshot.state
        lab = snapshot.state.lab
        self.save_results(sensor, lab, snapshot.results)
        self._db.execute("DELETE FROM inbox WHERE sensor = ? AND lab = ?", [sensor, lab])
        for result in snapshot.waiting:
            self._insert("inbox", {"sensor": sensor, "lab": lab} | rows.waiting_row(result))
        self._insert("sensors", {"sensor": sensor, "state": rows.state_text(snapshot.state)})
        if inputs := snapshot.inputs:
            self._save_blobs("inputs", {"sensor": sensor}, inputs.time, inputs.names, rows.input_numbers(inputs))
        for horizon, issued in snapshot.issued.items():
            key = {"sensor": sensor, "horizon": horizon}
            self._save_blobs("issued", key, issued.time, issued.names, issued.numbers)

    def save_results(self, sensor: str, lab: str, results: Iterable[LabResult]) -> None:
        """One that is stored already keeps its place in the order of arrival."""
        for result in results:
            row = {"sensor": sensor, "lab": lab, "inputs": self._layout(result.inputs)} | rows.result_row(result)
            updates = ", ".join(f"{name} = excluded.{name}" for name in row)
            self._insert("results", row, f"ON CONFLICT (sensor, lab, sampled, key) DO UPDATE SET {updates}")

    def save_messages(self, messages: Iterable[Forecast | Advice]) -> None:
        for message in messages:
            row = rows.message_row(message)
            if isinstance(message, Forecast):
                del row["valid_until"]  # follows from the config
                self._insert("forecasts", row)
                continue
            self._db.execute(
                "UPDATE advice SET followed = (:current - current) / (advised - current) >= 0.5 "
                "WHERE sensor = :sensor AND tag = :tag AND valid_until >= :time AND time = "
                "(SELECT max(time) FROM advice WHERE sensor = :sensor AND tag = :tag AND time < :time)",
                row,
            )
            self._insert("advice", row)

    def save_action(self, sensor: str, time: int, action: Action) -> None:
        self._insert("audit", {"sensor": sensor, "time": time} | asdict(action))

    def prune(self, sensor: str, inputs_before: int, forecasts_before: int, at_most: int) -> None:
        """Takes at most `at_most` of time off the old end, so that a clock set far ahead cannot wipe the history."""
        for table in ("inputs", "issued", "forecasts", "advice"):
            self._db.execute(
                f"DELETE FROM {table} WHERE sensor = :sensor "
                f"AND time < min(:before, (SELECT min(time) FROM {table} WHERE sensor = :sensor) + :most)",
                {"sensor": sensor, "most": at_most,
                 "before": inputs_before if table in ("inputs", "issued") else forecasts_before},
            )  # fmt: skip

    def has_results(self, sensor: str, lab: str) -> bool:
        with explained(self.path):
            return bool(
                self._db.execute("SELECT 1 FROM results WHERE sensor = ? AND lab = ?", [sensor, lab]).fetchone()
            )

    def load(self, sensor: str, lab: str, results: int) -> SensorSnapshot:
        """With the newest `results` results of each grade. What is stored for another lab is kept, and not used."""
        try:
            with explained(self.path):
                return read_snapshot(self._db, sensor, lab, results)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(self.path, f"the record of {sensor!r} cannot be read") from error

    def _insert(self, table: str, row: Mapping[str, Any], on_conflict: str = "") -> None:
        self._db.execute(f"{_insertion(table, row)} {on_conflict}", tuple(row.values()))

    def _save_blobs(
        self, table: str, key: Mapping[str, Any], times: NDArray[Any], names: tuple[str, ...], numbers: NDArray[Any]
    ) -> None:
        shared = (*key.values(), self._layout(names))
        self._db.executemany(
            _insertion(table, [*key, "layout", "time", "numbers"]),
            [(*shared, t, row.tobytes()) for t, row in zip(times.tolist(), numbers.astype(rows.FLOAT), strict=True)],
        )

    def _layout(self, names: tuple[str, ...]) -> int:
        if names not in self._layouts:
            text = json.dumps(names)
            self._db.execute("INSERT OR IGNORE INTO layouts (names) VALUES (?)", [text])
            self._layouts[names] = self._db.execute("SELECT id FROM layouts WHERE names = ?", [text]).fetchone()[0]
        return self._layouts[names]


def _insertion(table: str, columns: Collection[str]) -> str:
    """The names come from tagcast's own fields, never from a user."""
    names = ", ".join(f'"{name}"' for name in columns)
    return f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"


def read_snapshot(db: sqlite3.Connection, sensor: str, lab: str, count: int) -> SensorSnapshot:
    snapshot, named = SensorSnapshot(), {"sensor": sensor, "lab": lab, "count": count}

    def select(what: str, rest: str = "", **more: object) -> list[sqlite3.Row]:
        return db.execute(f"SELECT {what} WHERE sensor = :sensor {rest}", named | more).fetchall()

    layouts = {key: tuple(json.loads(text)) for key, text in db.execute("SELECT id, names FROM layouts")}
    results, of_grade = [], "AND lab = :lab AND grade = :grade"
    for (grade,) in select("DISTINCT grade FROM results", "AND lab = :lab"):
        results += select("* FROM results", f"{of_grade} ORDER BY id DESC LIMIT :count", grade=grade)
        before = f"{of_grade} AND id < :first AND state = 'learned'"
        snapshot.older[grade] = select("count(*) FROM results", before, grade=grade, first=results[-1]["id"])[0][0]
    snapshot.results = [rows.result_from(row, layouts) for row in sorted(results, key=lambda row: row["id"])]
    snapshot.waiting = [rows.waiting_from(row) for row in select("* FROM inbox", "AND lab = :lab ORDER BY rowid")]
    for (text,) in select("state FROM sensors"):
        snapshot.state = rows.state_from(text)
    if found := select("* FROM inputs", "ORDER BY time"):
        snapshot.inputs = rows.inputs_from(found, layouts)
    for horizon, part in groupby(select("* FROM issued", "ORDER BY horizon, time"), lambda row: row["horizon"]):
        snapshot.issued[horizon] = rows.issued_from(list(part), layouts)
    return snapshot
