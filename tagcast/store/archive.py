"""Gives a running sensor the facts that it has left in the store, and its lab's statements."""

from collections.abc import Collection, Sequence

from tagcast.events import LabResult, Pairing
from tagcast.snapshot import StoredRows
from tagcast.statements import Statement
from tagcast.store import rows
from tagcast.store.backend import Backend, Connection
from tagcast.store.queries import read_results_of, read_rows, read_statements_about


class StoredArchive:
    """The core's `Archive`, for one sensor and its lab."""

    def __init__(self, db: Connection, backend: Backend, sensor: str, lab: str) -> None:
        self._db, self._backend, self._sensor, self._lab = db, backend, sensor, lab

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
        with self._backend.reading(self._lab):
            return read_statements_about(self._db, self._lab, samples)

    def samples_called(self, sample_id: str | None, stamp: int, heat: str | None, start: int, end: int) -> set[str]:
        samples = self._samples("stamp = ?", stamp)
        if sample_id is not None:
            samples |= self._samples("sample_id = ?", sample_id)
        if heat is not None:
            samples |= self._samples("sampled BETWEEN ? AND ? AND heat = ?", start, end, heat)
        return samples

    def samples_around(self, time: int, count: int) -> set[str]:
        before = self._samples("sampled < ? ORDER BY sampled DESC LIMIT ?", time, count)
        return before | self._samples("sampled >= ? ORDER BY sampled LIMIT ?", time, count)

    def decisions_after(self, place: int) -> list[tuple[int, Statement]]:
        query = "SELECT id, facts FROM statements WHERE lab = ? AND origin = 'operator' AND id > ? ORDER BY id"
        with self._backend.reading(self._lab):
            return [(key, rows.statement_from(facts)) for key, facts in self._db.execute(query, [self._lab, place])]

    def _samples(self, condition: str, *values: object) -> set[str]:
        with self._backend.reading(self._lab):
            found = self._db.execute(
                f"SELECT sample FROM statements WHERE lab = ? AND {condition}", [self._lab, *values]
            )
            return {sample for (sample,) in found}
