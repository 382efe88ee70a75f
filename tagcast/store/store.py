"""Writes a sensor's facts, and reads them back after a restart."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from typing import Any, Self

from numpy.typing import NDArray

from tagcast.events import Action, Advice, Forecast, LabResult
from tagcast.snapshot import SensorSnapshot
from tagcast.statements import Statement, not_among
from tagcast.store import rows
from tagcast.store.archive import AuditWatch, StoredArchive
from tagcast.store.backend import KEYS, Row, Values
from tagcast.store.location import Location, backend_at
from tagcast.store.queries import (
    read_last_messages,
    read_snapshot,
    read_statements_about,
    read_without_rows,
)
from tagcast.store.reader import StoreReader
from tagcast.store.renaming import Renames, rename_labs, rename_sensor, rename_tags
from tagcast.store.sessions import StoredSessions
from tagcast.times import NEVER

_AUDITED = ("kind", "key", "value", "start", "end", "who", "comment")  # of an action


class Store:
    """Keeps the sensors' facts, and holds the claim on them until closed. Write inside `transaction`."""

    def __init__(self, location: Location, sensors: Collection[str] | None = None) -> None:
        self._backend = backend_at(location)
        self.name, self.reader = self._backend.name, StoreReader(self._backend)
        self.holds_all = sensors is None
        self._layouts: dict[tuple[str, ...], int] = {}
        self._batch: dict[str, list[Values]] | None = None  # rows that wait, by their statement
        self._held = ExitStack()
        with self._backend.explained():
            self._writer = self._held.enter_context(self._backend.writer(sensors))
            self.sessions = StoredSessions(self._writer.db, self._backend.home(self._writer.db))
        self._db, self.cache = self._writer.db, self._writer.cache
        self.audit_watch = AuditWatch(self._db)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """On disk once the block ends."""
        with self._backend.explained():
            try:
                self._writer.begin()
                yield
                self._db.commit()
            except BaseException:
                self._db.rollback()
                self._layouts.clear()
                raise

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Within a transaction, saves many sensors in a few round trips. Each may be saved once, and not read back."""
        batch: dict[str, list[Values]] = {}
        self._batch = batch
        try:
            yield
        finally:
            self._batch = None
        for statement, values in batch.items():
            self._db.executemany(statement, values)

    def save_snapshot(self, sensor: str, snapshot: SensorSnapshot) -> None:
        assert snapshot.state
        lab = snapshot.state.lab
        self.save_statements(lab, snapshot.statements)
        self.save_results(sensor, lab, snapshot.results)
        self._write("DELETE FROM inbox WHERE sensor = ? AND lab = ?", [(sensor, lab)])
        waiting = [(sensor, lab, place, rows.statement_text(each)) for place, each in enumerate(snapshot.waiting)]
        self._write(_insertion("inbox", ("sensor", "lab", "place", "facts")), waiting)
        self._write(_insertion("sensors", ("sensor", "state")), [(sensor, rows.state_text(snapshot.state))])
        if inputs := snapshot.inputs:
            self._save_blobs("inputs", {"sensor": sensor}, inputs.time, inputs.names, rows.input_numbers(inputs))
        for horizon, issued in snapshot.issued.items():
            key = {"sensor": sensor, "horizon": horizon}
            self._save_blobs("issued", key, issued.time, issued.names, issued.numbers)

    def save_statements(self, lab: str, statements: Sequence[Statement]) -> None:
        """Appends them, but for one that another sensor of the lab has heard too, and has saved first."""
        saved = read_statements_about(self._db, lab, {each.sample for each in statements} - {""})
        new = [{"lab": lab} | rows.statement_row(each) for each in not_among(statements, saved)]
        if new:  # never left to a batch, since the lab's next sensor must find them
            self._db.executemany(*_insertions("statements", new))

    def save_results(self, sensor: str, lab: str, results: Iterable[LabResult]) -> None:
        """One that is stored already keeps its place in the order of arrival."""
        new = []
        for result in results:
            imported = result.pairing.imported if result.pairing else ()
            layouts = {"inputs": self._layout(result.inputs), "imported": self._layout(imported) if imported else None}
            new.append(rows.result_row(result) | {"sensor": sensor, "lab": lab} | layouts)
        if new:
            self._write(*_insertions("results", new))

    def save_messages(self, messages: Iterable[Forecast | Advice]) -> None:
        """Each output's come in order of time."""
        forecasts, advice = [], defaultdict(list)
        for message in messages:
            if isinstance(message, Forecast):
                forecasts.append(rows.message_row(message))
            else:
                advice[message.sensor, message.tag].append(rows.message_row(message))
        if forecasts:
            self._write(*_insertions("forecasts", forecasts))
        for new in advice.values():
            self._save_advice(new)

    def save_action(self, sensor: str, time: int, action: Action) -> None:
        self._insert("audit", {"sensor": sensor, "time": time} | {name: getattr(action, name) for name in _AUDITED})

    def save_event(self, sensor: str, time: int, kind: str, comment: str, who: str = "tagcast") -> None:
        """Adds to the audit trail what is no operator's action, such as a change of the config."""
        self._insert("audit", {"sensor": sensor, "time": time, "kind": kind, "who": who, "comment": comment})

    def save_config(self, time: int, text: str) -> int:
        """Gives its number. One that is the same as the last is not stored again."""
        last = self._db.execute("SELECT id, text FROM configs ORDER BY id DESC LIMIT 1").fetchone()
        if last and last["text"] == text:
            return int(last["id"])
        number = int(last["id"]) + 1 if last else 1
        self._insert("configs", {"id": number, "time": time, "text": text})
        return number

    def save_identity(self, sensor: str, identity: Mapping[str, Any]) -> None:
        self._insert("identities", {"sensor": sensor, "identity": json.dumps(identity)})

    def rename(self, sensor: str, new_name: str, tags: Renames) -> None:
        """Files a sensor's facts under its new name, and under its tags' new names."""
        with self._backend.reading(sensor):
            if tags:
                rename_tags(self._db, sensor, tags, self._layout)
            if new_name != sensor:
                self._writer.require_unclaimed(sensor)
                rename_sensor(self._db, sensor, new_name)
                self.cache.rename(sensor, new_name)

    def rename_labs(self, labs: Renames) -> None:
        """Files the statements under their labs' new names. They belong to no one sensor."""
        rename_labs(self._db, labs)

    def prune(self, sensor: str, inputs_before: int, forecasts_before: int, at_most: int) -> None:
        """Takes at most `at_most` of time off the old end, so that a clock set far ahead cannot wipe the history."""
        limits = {
            "inputs": inputs_before,
            "issued": inputs_before,
            "forecasts": forecasts_before,
            "advice": forecasts_before,
        }
        for table, before in limits.items():
            self._db.execute(
                f"DELETE FROM {table} WHERE sensor = :sensor AND time < :before "
                f"AND time < (SELECT min(time) FROM {table} WHERE sensor = :sensor) + :most",
                {"sensor": sensor, "before": before, "most": at_most},
            )

    def time_of(self, sensor: str) -> int | None:
        """How far a sensor has run."""
        with self._backend.reading(sensor):
            found = self._db.execute("SELECT state FROM sensors WHERE sensor = ?", [sensor]).fetchone()
            return now if found and (now := int(json.loads(found[0])["now"])) > NEVER else None

    def has_results(self, sensor: str, lab: str) -> bool:
        with self._backend.explained():
            return bool(
                self._db.execute("SELECT 1 FROM results WHERE sensor = ? AND lab = ? LIMIT 1", [sensor, lab]).fetchone()
            )

    def load(self, sensor: str, lab: str, results: int) -> SensorSnapshot:
        """With the newest `results` results of each grade. What is stored for another lab is kept, and not used."""
        with self._backend.reading(sensor):
            return read_snapshot(self._db, sensor, lab, results)

    def load_newest(self, sensor: str, lab: str, results: int, pairings: int) -> SensorSnapshot:
        """The same for a sensor that reads its rows, its statements and all but so many pairings from an `archive`."""
        with self._backend.reading(sensor):
            return read_without_rows(self._db, sensor, lab, results, pairings)

    def archive(self, sensor: str, lab: str) -> StoredArchive:
        return StoredArchive(self._db, self._backend, self.audit_watch, sensor, lab)

    def last_messages(self, sensor: str) -> list[Forecast | Advice]:
        """The forecasts and the advice of the newest tick."""
        with self._backend.reading(sensor):
            return read_last_messages(self._db, sensor)

    def _save_advice(self, new: list[dict[str, Any]]) -> None:
        """Of one setpoint. Each shows whether the one before it was followed."""
        first, of_setpoint = new[0], "WHERE sensor = :sensor AND tag = :tag"
        query = f"SELECT * FROM advice {of_setpoint} AND time < :time ORDER BY time DESC LIMIT 1"
        for last in self._db.execute(query, first).fetchall():
            marked = first | {"time": last["time"], "followed": _followed(last, first)}
            self._write(f"UPDATE advice SET followed = :followed {of_setpoint} AND time = :time", [marked])
        marked_rows = [row | {"followed": _followed(row, later)} for row, later in pairwise(new)]
        self._write(*_insertions("advice", [*marked_rows, new[-1] | {"followed": None}]))

    def _insert(self, table: str, row: Mapping[str, Any]) -> None:
        self._db.execute(_insertion(table, tuple(row)), tuple(row.values()))

    def _write(self, statement: str, values: Sequence[Values]) -> None:
        if values and self._batch is not None:
            self._batch.setdefault(statement, []).extend(values)
        elif values:
            self._db.executemany(statement, values)

    def _save_blobs(
        self, table: str, key: Mapping[str, Any], times: NDArray[Any], names: tuple[str, ...], numbers: NDArray[Any]
    ) -> None:
        shared = (*key.values(), self._layout(names))
        self._write(
            _insertion(table, (*key, "layout", "time", "numbers")),
            [(*shared, t, row.tobytes()) for t, row in zip(times.tolist(), numbers.astype(rows.FLOAT), strict=True)],
        )

    def _layout(self, names: tuple[str, ...]) -> int:
        if names not in self._layouts:
            text, query = json.dumps(names), "SELECT id FROM layouts WHERE names = ?"
            if not self._db.execute(query, [text]).fetchone():
                self._insert("layouts", {"names": text})
            self._layouts[names] = self._db.execute(query, [text]).fetchone()[0]
        return self._layouts[names]


def _followed(advice: Row, later: Row) -> int | None:
    """1 if the setpoint went at least half the way while the advice was valid. None if it asked for no move."""
    start, advised, reached = advice["current"], advice["advised"], later["current"]
    if None in (start, advised, reached) or advised == start or advice["valid_until"] < later["time"]:
        return None
    return int((reached - start) / (advised - start) >= 0.5)


def _insertions(table: str, new: Sequence[Mapping[str, Any]]) -> tuple[str, list[Values]]:
    """The statement and its values, for rows that all have the same columns."""
    return _insertion(table, tuple(new[0])), [tuple(row.values()) for row in new]


@cache
def _insertion(table: str, columns: tuple[str, ...]) -> str:
    """It replaces a row with the same key. The names come from tagcast's own fields, never from a user."""
    names = ", ".join(f'"{name}"' for name in columns)
    statement = f"INSERT INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"
    if not KEYS[table]:
        return statement
    updates = ", ".join(f'"{name}" = excluded."{name}"' for name in columns if name not in KEYS[table])
    return f"{statement} ON CONFLICT ({', '.join(KEYS[table])}) DO UPDATE SET {updates}"
