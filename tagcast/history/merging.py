"""Adds a history to what the store holds. Prime, import and train all end here."""

import math
from collections import Counter
from dataclasses import replace

from tagcast.adapters.base import wall_time
from tagcast.events import LabResult
from tagcast.history.history import History, has_inputs
from tagcast.history.rows import merged_rows
from tagcast.snapshot import SensorSnapshot, SensorState
from tagcast.statements import Statement
from tagcast.store import Store
from tagcast.streamer import WARM_UP
from tagcast.times import HOUR, NEVER

_AT_A_TIME = 50  # samples in one transaction, between which the other sensors tick
_PRESENT = ("value", "stamp", "changed")  # of a tag's statistics: its present state, not how it behaves
_UNDECIDED = ("learned", "held", "without-inputs")  # states that a result's inputs can change


class Merge:
    """Call `step` until it gives False, then `finish`. The sensor must not tick meanwhile.

    `until` is the time that a running sensor has reached. Nothing later is taken as having happened.
    `who` goes into the audit trail. Priming has none: the trail begins after it.
    """

    def __init__(self, store: Store, history: History, until: int | None, who: str | None) -> None:
        self._store, self._reader, self._history, self._who = store, store.reader, history, who
        self._archive = store.archive(history.sensor, history.lab)
        self._until = math.inf if until is None else until
        self._before = self._reader.snapshot(history.sensor, history.lab, 0)
        heard_since, last = self._reader.statements(history.lab, history.read_up_to)
        self._heard_since = [each.sampled for each in heard_since if each.origin != "import"]
        self._results = {result.sample: result for result in history.snapshot.results}
        self._statements: dict[str, list[Statement]] = {sample: [] for sample in self._results}
        for statement in history.snapshot.statements:
            self._statements.setdefault(statement.sample, []).append(statement._replace(batch=last + 1))
        self._to_do = list(reversed(self._statements))
        self._for_the_sensor = [statement._replace(batch=last + 1) for statement in history.snapshot.waiting]
        self._counts: Counter[str] = Counter()

    @property
    def changed(self) -> bool:
        return any(self._counts[what] for what in ("added", "revised", "completed", "recent inputs"))

    def step(self) -> bool:
        """Merges a few samples. False once none is left."""
        if not self._to_do:
            return False
        with self._store.transaction():
            for _ in range(min(len(self._to_do), _AT_A_TIME)):
                self._merge_sample(self._to_do.pop())
        return True

    def finish(self, now: int | None = None) -> str:
        """Merges the inbox, the recent inputs and what is known of the tags. Gives what was done, in words."""
        history, store = self._history, self._store
        stored, new = self._reader.snapshot(history.sensor, history.lab, 0), history.snapshot
        state = self._merged_state(stored.state, new.state)
        rows = merged_rows(stored.inputs, new.inputs, state.now - history.retention, state.now, history.whole)
        self._counts["recent inputs"] += rows is not None
        waiting = self._merged_inbox(stored.waiting)
        said = self._summary()
        if self.changed:
            issued = new.issued if new.state and state.inputs is new.state.inputs else {}
            with store.transaction():
                store.save_snapshot(history.sensor, SensorSnapshot(state, waiting=waiting, inputs=rows, issued=issued))
                if self._who is not None:
                    comment = f"{history.origin}: {said}"
                    store.save_event(history.sensor, now or wall_time(), "import", comment, self._who)
        return f"{history.sensor}: {said}"

    def _merge_sample(self, sample: str) -> None:
        history, statements, result = self._history, self._statements[sample], self._results.get(sample)
        stored = self._archive.result(sample)
        if statements and statements[0].number == 0 and self._may_have_been_heard(statements[0]):
            self._for_the_sensor += [each._replace(sample="", number=0) for each in statements]
            return
        self._store.save_statements(history.lab, statements)
        if result and stored:
            self._complete(stored, result)
        elif result and self._is_for_the_sensor(result):
            first = self._archive.statements_about([sample])[0]
            self._for_the_sensor.append(first._replace(arrived=result.arrived))
        elif result:
            self._add(result)

    def _may_have_been_heard(self, statement: Statement) -> bool:
        """Whether the lab said something of about that time while the record was read. The sensor can tell."""
        return any(abs(statement.sampled - sampled) < HOUR for sampled in self._heard_since)

    def _is_for_the_sensor(self, result: LabResult) -> bool:
        """Whether the sensor has inputs for it that the record lacks, or will have."""
        rows, is_complete = self._before.inputs, self._history.whole and has_inputs(result)
        return result.arrived > self._until or (not is_complete and rows is not None and result.sampled >= rows.time[0])

    def _add(self, result: LabResult) -> None:
        exclusions = self._before.state.ledger.exclusions if self._before.state else []
        if result.state in _UNDECIDED and any(start <= result.sampled <= end for start, end in exclusions):
            result = replace(result, state="excluded")
        self._store.save_results(self._history.sensor, self._history.lab, [result])
        self._counts["added"] += 1
        self._counts["without inputs"] += result.state == "without-inputs"

    def _complete(self, stored: LabResult, new: LabResult) -> None:
        """Gives a stored result the new pairing. Its value, and what was decided about it, stay."""
        assert new.pairing
        if has_inputs(stored):
            self._counts["completed"] += not _has_same_profiles(stored, new)
        else:
            self._counts["completed"] += 1
            placed = {name: getattr(new, name) for name in ("sampled", "arrived", "heat", "grade", "issued")}
            stored = replace(stored, **placed)
            if stored.state in _UNDECIDED and (stored.value, stored.verdict) == (new.value, new.verdict):
                is_paused = stored.set_aside == "paused" and new.state == "learned" and not new.accepted
                stored.state = "paused" if is_paused else new.state
                stored.note, stored.accepted, stored.set_aside = (
                    new.note,
                    new.accepted,
                    new.set_aside or stored.set_aside,
                )
        stored.pair(new.pairing)
        self._store.save_results(self._history.sensor, self._history.lab, [stored])

    def _merged_inbox(self, stored: list[Statement]) -> list[Statement]:
        def essence(each: Statement) -> tuple[object, ...]:
            return each.kind, each.sample_id, each.heat, each.stamp, each.value

        waiting = set(map(essence, stored))
        new = [each for each in self._for_the_sensor if essence(each) not in waiting]
        for statement in new:
            is_known = bool(statement.sample) and self._archive.result(statement.sample) is not None
            self._counts["revised" if is_known else "added"] += is_known or statement.kind != "cancel"
        return sorted([*stored, *new], key=lambda each: each.arrived)

    def _merged_state(self, stored: SensorState | None, new: SensorState | None) -> SensorState:
        history = self._history
        assert new
        if not history.given and not history.whole:
            return stored or SensorState(NEVER, history.lab, history.cadence)
        new = replace(new, now=int(min(new.now, self._until)))
        if stored is None:
            return new
        if stored.now == NEVER or (history.whole and new.now > stored.now):
            assembler = new.assembler if stored.lab == new.lab and new.assembler.previous else stored.assembler
            return replace(new, lab=stored.lab, ledger=stored.ledger, assembler=assembler)
        for name in history.given:
            known, learned = stored.inputs.statistics.get(name, {}), new.inputs.statistics.get(name, {})
            if learned.get("samples", 0) > known.get("samples", 0):
                present = {key: known[key] for key in _PRESENT if known.get("samples")}
                stored.inputs.statistics[name] = learned | present
        before = sum(self._reader.result_counts(history.sensor).values()) - self._counts["added"]
        return replace(stored, cadence=new.cadence) if before < WARM_UP and history.whole else stored

    def _summary(self) -> str:
        counts, history = self._counts, self._history
        parts = [f"{counts['added']:,} results added"] if counts["added"] else []
        if counts["without inputs"]:
            parts.append(f"{counts['without inputs']:,} of them lack inputs, and teach little until those are imported")
        if counts["revised"]:
            parts.append(f"{counts['revised']:,} stored results corrected, moved or cancelled")
        if counts["completed"]:
            parts.append(f"inputs filled in for {counts['completed']:,} stored results")
        if counts["recent inputs"]:
            parts.append("recent inputs filled in")
        parts = parts or ["nothing new"]
        if history.differing:
            parts.append(f"{history.differing:,} results are stored with another value, which stands")
        return "; ".join(parts)


def _has_same_profiles(one: LabResult, other: LabResult) -> bool:
    """If so, the two differ at most in their hindcasts."""
    ours, theirs = (each.pairing.profiles.values() if each.pairing else () for each in (one, other))
    return [each.tobytes() for each in ours] == [each.tobytes() for each in theirs]


def merge_now(store: Store, history: History, who: str | None, by_data_clock: bool = False) -> str:
    """Merges all of a history while no service runs its sensor. Gives what was done, in words."""
    merge = Merge(store, history, None, who)
    while merge.step():
        pass
    return merge.finish((store.time_of(history.sensor) or history.start) if by_data_clock else None)
