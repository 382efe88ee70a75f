"""Writes a sensor's facts, and reads them back after a restart."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple
from itertools import groupby
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tagcast.adapters.store.database import FILE_NAME, connect, damaged, explained, lock
from tagcast.events import Action, Advice, Forecast, Issued, LabResult, Memory, by_name

_FLOAT = np.dtype("<f8")
_NEVER = -(2.0**60)


class Store:
    """Holds the claim on the state until closed. Write inside `transaction`."""

    def __init__(self, folder: Path, sensors: Collection[str] | None = None) -> None:
        self.path = folder / FILE_NAME
        self._layouts: dict[tuple[str, ...], int] = {}
        with explained(self.path), lock(folder, sensors) as held:
            self._db = connect(self.path)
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

    def save_waiting(self, sensor: str, lab: str, results: Iterable[LabResult]) -> None:
        self._db.execute("DELETE FROM inbox WHERE sensor = ? AND lab = ?", [sensor, lab])
        self._db.executemany(
            "INSERT INTO inbox VALUES (?, ?, ?, ?, ?, ?, ?)",
            [(sensor, lab, r.sampled, r.arrived, r.value, r.heat, r.replayed) for r in results],
        )

    def save_results(self, sensor: str, lab: str, results: Iterable[LabResult]) -> None:
        for r in results:
            facts = {"accepted": r.accepted, "earlier": r.earlier, "lags": r.lags, "horizons": list(r.profiles),
                     "issued": list(r.issued.items())}  # fmt: skip
            profiles = np.array(list(r.profiles.values()), _FLOAT).tobytes()
            forecast = r.issued[0].value if 0 in r.issued else None
            self._db.execute(
                "INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT (sensor, lab, key) DO UPDATE "
                "SET value = excluded.value, state = excluded.state, note = excluded.note, facts = excluded.facts, "
                "inputs = excluded.inputs, profiles = excluded.profiles",
                (sensor, lab, r.key, r.sampled, r.arrived, r.value, r.heat, r.state, r.note, r.grade, forecast,
                 self._layout(r.inputs), json.dumps(facts), profiles),
            )  # fmt: skip

    def save_memory(self, sensor: str, memory: Memory) -> None:
        self._db.execute("INSERT OR REPLACE INTO sensors VALUES (?, ?)", [sensor, json.dumps(memory.state)])
        if rows := memory.rows:
            table = np.column_stack([rows[name] for name in ("running", "grade", "cadence", "value", "stamp", "lost")])
            self._save_rows("inputs", (sensor,), rows["time"], memory.inputs, table)
        for horizon, issued in memory.issued.items():
            self._save_rows("issued", (sensor, horizon), issued["time"], memory.members, issued["numbers"])

    def save_messages(self, messages: Iterable[Forecast | Advice]) -> None:
        for m in messages:
            if isinstance(m, Forecast):
                self._db.execute(
                    "INSERT OR REPLACE INTO forecasts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    (m.sensor, m.time, m.horizon, m.value, m.lower, m.upper, m.status, m.reason, m.heat),
                )
                continue
            self._db.execute(
                "UPDATE advice SET followed = (:now - current) / (advised - current) >= 0.5 "
                "WHERE sensor = :sensor AND tag = :tag AND valid_until >= :time AND time = "
                "(SELECT max(time) FROM advice WHERE sensor = :sensor AND tag = :tag AND time < :time)",
                {"sensor": m.sensor, "tag": m.tag, "time": m.time, "now": m.current},
            )
            self._db.execute(
                "INSERT OR REPLACE INTO advice VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)",
                (m.sensor, m.tag, m.time, m.current, m.advised, m.status, m.reason, m.expects, m.valid_until),
            )

    def save_action(self, sensor: str, time: int, action: Action) -> None:
        self._db.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (sensor, time, *astuple(action)))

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

    def load(self, sensor: str, lab: str, results: int) -> Memory:
        """With the newest `results` results. What was stored for another lab stays stored, and is not used."""
        try:
            with explained(self.path):
                return self._load(sensor, lab, results)
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(self.path, f"the record of {sensor!r} cannot be read") from error

    def _load(self, sensor: str, lab: str, count: int) -> Memory:
        db, memory = self._db, Memory()
        names = {key: tuple(json.loads(text)) for key, text in db.execute("SELECT id, names FROM layouts")}
        rows = db.execute(
            "SELECT id, inputs, facts, profiles, sampled, arrived, value, heat, state, note, grade FROM results "
            "WHERE sensor = ? AND lab = ? ORDER BY id DESC LIMIT ?",
            [sensor, lab, count],
        ).fetchall()[::-1]
        memory.results = [_result(names[row[1]], *row[2:]) for row in rows]
        older = "SELECT grade, count(*) FROM results WHERE sensor = ? AND lab = ? AND id < ? AND state = ? GROUP BY 1"
        memory.older = dict(db.execute(older, [sensor, lab, rows[0][0] if rows else 0, "learned"]))
        inbox = "SELECT sampled, arrived, value, heat, replayed FROM inbox WHERE sensor = ? AND lab = ? ORDER BY rowid"
        memory.results += [
            LabResult(sampled, arrived, value, heat, replayed=bool(replayed))
            for sampled, arrived, value, heat, replayed in db.execute(inbox, [sensor, lab])
        ]
        for (text,) in db.execute("SELECT state FROM sensors WHERE sensor = ?", [sensor]):
            memory.state = json.loads(text)
        if rows := db.execute("SELECT time, layout, numbers FROM inputs WHERE sensor = ?", [sensor]).fetchall():
            memory.inputs = names[rows[-1][1]]
            times, table = _table(rows, names, memory.inputs, (np.nan, _NEVER, 1))
            value, stamp, lost = np.split(table[:, 3:], 3, axis=1)
            memory.rows = {"time": times, "running": table[:, 0] > 0, "grade": table[:, 1], "cadence": table[:, 2],
                           "value": value, "stamp": stamp.astype(np.int64), "lost": lost > 0}  # fmt: skip
        if memory.state.get("lab") == lab:
            rows = db.execute("SELECT time, layout, numbers, horizon FROM issued WHERE sensor = ?", [sensor]).fetchall()
            memory.members = names[max(rows)[1]] if rows else ()
            for horizon, part in groupby(rows, lambda row: row[3]):
                times, table = _table(list(part), names, memory.members, (np.nan,))
                memory.issued[horizon] = {"time": times, "numbers": table}
        return memory

    def _save_rows(
        self, table: str, key: tuple[Any, ...], times: NDArray[Any], names: tuple[str, ...], numbers: NDArray[Any]
    ) -> None:
        layout = self._layout(names)
        self._db.executemany(
            f"INSERT OR REPLACE INTO {table} VALUES ({'?, ' * len(key)}?, ?, ?)",
            [(*key, t, layout, row.tobytes()) for t, row in zip(times.tolist(), numbers.astype(_FLOAT), strict=True)],
        )

    def _layout(self, names: tuple[str, ...]) -> int:
        if names not in self._layouts:
            self._layouts[names] = self._db.execute(
                "INSERT INTO layouts (names) VALUES (?) ON CONFLICT (names) DO UPDATE SET names = names RETURNING id",
                [json.dumps(names)],
            ).fetchall()[0][0]
        return self._layouts[names]


def _result(inputs: tuple[str, ...], text: str, profiles: bytes, *columns: Any) -> LabResult:
    facts, result = json.loads(text), LabResult(*columns[:-1])
    result.grade, result.inputs, result.lags = columns[-1], inputs, tuple(facts["lags"])
    result.accepted, result.earlier = facts["accepted"], tuple(facts["earlier"])
    result.issued = {horizon: Issued(*issued) for horizon, issued in facts["issued"]}
    if horizons := facts["horizons"]:
        grids = np.frombuffer(profiles, _FLOAT).reshape(len(horizons), len(inputs), len(result.lags) - 1)
        result.profiles = dict(zip(horizons, grids, strict=True))
    return result


def _table(
    rows: Sequence[Any], layouts: dict[int, tuple[str, ...]], names: tuple[str, ...], absent: tuple[float, ...]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Blobs of three numbers and then one group per `absent` value, each put in the order of `names`."""
    parts = []
    for layout, group in groupby(rows, lambda row: row[1]):
        stored, blobs = layouts[layout], [row[2] for row in group]
        table = np.frombuffer(b"".join(blobs), _FLOAT).reshape(len(blobs), 3 + len(absent) * len(stored))
        columns = [table[:, :3]]
        for part, fill in zip(np.split(table[:, 3:], len(absent), axis=1), absent, strict=True):
            columns.append(by_name(part, stored, names, fill))
        parts.append(np.hstack(columns))
    return np.array([row[0] for row in rows], np.int64), np.vstack(parts)
