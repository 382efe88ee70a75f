"""Gives a running sensor the facts that it has left in the store, and its lab's statements."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from tagcast.events import LabResult, Pairing
from tagcast.snapshot import StoredRows
from tagcast.statements import SampleNames, Statement
from tagcast.store import rows
from tagcast.store.backend import Backend, Connection, Row
from tagcast.store.queries import read_results_of, read_rows, read_statements_about, rows_among


class AuditWatch:
    """An operator's statement is stored along with a line of the audit trail. So one look there serves all sensors."""

    def __init__(self, db: Connection) -> None:
        self._db, self._is_on = db, False
        self._newest: int | None = None

    @contextmanager
    def looking_once(self) -> Iterator[None]:
        """What operators do during the block may go unseen until after it."""
        self._is_on = True
        try:
            yield
        finally:
            self._is_on, self._newest = False, None

    def newest(self) -> int | None:
        """The number of the last line. None outside `looking_once`."""
        if self._is_on and self._newest is None:
            self._newest = self._db.execute("SELECT coalesce(max(id), 0) FROM audit").fetchone()[0]
        return self._newest


class StoredArchive:
    """The core's `Archive`, for one sensor and its lab."""

    def __init__(self, db: Connection, backend: Backend, watch: AuditWatch, sensor: str, lab: str) -> None:
        self._db, self._backend, self._sensor, self._lab = db, backend, sensor, lab
        self._watch = watch
        self._nothing_new: tuple[int, int | None] | None = None  # after this place, as of this line of the audit trail
        self._called: dict[SampleNames, set[str]] = {}  # what has been read ahead
        self._said: dict[str, list[Statement]] = {}  # the same, by sample

    def rows(self, start: int, end: int) -> StoredRows:
        with self._backend.reading(self._sensor):
            return read_rows(self._db, self._sensor, start, end)

    def pairings(self, results: Sequence[LabResult]) -> list[Pairing | None]:
        with self._backend.reading(self._sensor):
            stored = read_results_of(self._db, self._sensor, self._lab, [each.sample for each in results])
            return [stored[each.sample].pairing for each in results]

    def result(self, sample: str) -> LabResult | None:
        with self._backend.reading(self._sensor):
            return read_results_of(self._db, self._sensor, self._lab, [sample]).get(sample)

    def statements_about(self, samples: Collection[str]) -> list[Statement]:
        if all(sample in self._said for sample in samples):
            return [statement for sample in samples for statement in self._said[sample]]
        with self._backend.reading(self._lab):
            return read_statements_about(self._db, self._lab, samples)

    def samples_called(self, names: SampleNames) -> set[str]:
        return self._called[names] if names in self._called else self._look_up([names])[names]

    @contextmanager
    def reading_ahead(self, wanted: Collection[SampleNames]) -> Iterator[None]:
        called, said = self._look_up(wanted), defaultdict(list)
        for statement in self.statements_about(set[str]().union(*called.values())):
            said[statement.sample].append(statement)
        self._called, self._said = called, said
        try:
            yield
        finally:
            self._called, self._said = {}, {}

    def samples_around(self, time: int, count: int) -> set[str]:
        before = self._samples("sampled < ? ORDER BY sampled DESC LIMIT ?", time, count)
        return before | self._samples("sampled >= ? ORDER BY sampled LIMIT ?", time, count)

    def decisions_after(self, place: int) -> list[tuple[int, Statement]]:
        query = "SELECT id, facts FROM statements WHERE lab = ? AND origin = 'operator' AND id > ? ORDER BY id"
        with self._backend.reading(self._lab):
            line = self._watch.newest()
            if line is not None and self._nothing_new == (place, line):
                return []
            found = [(key, rows.statement_from(facts)) for key, facts in self._db.execute(query, [self._lab, place])]
        self._nothing_new = None if found else (place, line)
        return found

    def _look_up(self, wanted: Collection[SampleNames]) -> dict[SampleNames, set[str]]:
        def rows_by(column: str, condition: str = "", *values: object) -> defaultdict[object, list[Row]]:
            query = f"SELECT sample, sampled, {column} FROM statements WHERE lab = ? {condition}"
            given, found = {getattr(names, column) for names in wanted} - {None}, defaultdict(list)
            for row in rows_among(self._db, query, [self._lab, *values], column, given):
                found[row[column]].append(row)
            return found

        start, end = min((each.start for each in wanted), default=0), max((each.end for each in wanted), default=0)
        with self._backend.reading(self._lab):
            by_id, by_stamp = rows_by("sample_id"), rows_by("stamp")
            by_heat = rows_by("heat", "AND sampled BETWEEN ? AND ?", start, end)
        return {
            names: {row["sample"] for row in by_id[names.sample_id] + by_stamp[names.stamp]}
            | {row["sample"] for row in by_heat[names.heat] if names.start <= row["sampled"] <= names.end}
            for names in wanted
        }

    def _samples(self, condition: str, *values: object) -> set[str]:
        with self._backend.reading(self._lab):
            found = self._db.execute(
                f"SELECT sample FROM statements WHERE lab = ? AND {condition}", [self._lab, *values]
            )
            return {sample for (sample,) in found}
