"""Adds a rehearsed history to what the store holds. It fills what is missing, and overrules nobody."""

from collections import Counter
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np

from tagcast.adapters.base import wall_time
from tagcast.events import LabResult
from tagcast.snapshot import InputRows, SensorSnapshot, SensorState
from tagcast.store import SAME_HEAT_WITHIN, Store, StoreReader
from tagcast.streamer import WARM_UP, refit
from tagcast.times import MINUTE, NEVER

_AT_A_TIME = 50  # results in one transaction, between which the other sensors tick
_ALL = 2**31
_DECIDED = ("rejected", "excluded", "paused", "stopped")  # states that no history can change
_FRESH_ROW = MINUTE  # the longest step between rows: an older row is another heat's
_SAME_PROFILE = 1e-9  # relative; means over other blocks of rows round differently


@dataclass
class History:
    """What a sensor made of a record, as if it had run through it."""

    sensor: str
    lab: str
    origin: str  # for the audit trail, such as the files' names
    given: list[str]  # the inputs that the record has
    whole: bool  # it has all of the sensor's process tags
    start: int  # of its inputs
    retention: int  # how far back the sensor keeps inputs
    cadence: int  # of its lags
    differing: int  # its results that are stored with another value
    snapshot: SensorSnapshot = field(default_factory=SensorSnapshot)

    def to_store(self, store: Store) -> dict[str, Any]:
        """Saves it in a store of its own, for a service to read. Gives the rest of what `from_store` needs."""
        with store.transaction():
            if self.snapshot.state:
                store.save_snapshot(self.sensor, self.snapshot)
            else:
                store.save_results(self.sensor, self.lab, self.snapshot.results)
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "snapshot"}

    @classmethod
    def from_store(cls, reader: StoreReader, particulars: dict[str, Any]) -> Self:
        return cls(**particulars, snapshot=reader.snapshot(particulars["sensor"], particulars["lab"], _ALL))


class Merge:
    """Call `step` until it gives False, then `finish`. The sensor must not tick meanwhile.

    `until` is the time that a running sensor has reached. Nothing later is taken as having happened.
    """

    def __init__(self, store: Store, history: History, until: int | None, who: str) -> None:
        self._store, self._reader, self._history, self._who = store, StoreReader(store.path.parent), history, who
        self._until = np.inf if until is None else until
        self._before = self._reader.snapshot(history.sensor, history.lab, 0)
        self._to_do = sorted(history.snapshot.results, key=lambda result: -result.sampled)
        self._for_the_sensor: list[LabResult] = []
        self._counts: Counter[str] = Counter()

    @property
    def changed(self) -> bool:
        return any(self._counts[what] for what in ("added", "completed", "recent inputs"))

    def step(self) -> bool:
        """Merges a few results. False once none is left."""
        results, self._to_do[-_AT_A_TIME:] = self._to_do[-_AT_A_TIME:][::-1], []
        if not results:
            return False
        history, slack = self._history, SAME_HEAT_WITHIN * any(result.heat for result in results)
        where = history.sensor, history.lab, results[0].sampled - slack, results[-1].sampled + slack
        stored, imported = self._reader.lab_results(*where, profiles=True), self._reader.imported_inputs(*where)
        with self._store.transaction():
            for result in results:
                if old := next((each for each in stored if _is_same(each, result)), None):
                    self._complete(old, result, imported.get((old.sampled, old.key), ()))
                else:
                    self._add(result)
        return True

    def finish(self, now: int | None = None) -> str:
        """Merges the recent inputs and what is known of the tags. Gives what was done, in words."""
        history, store = self._history, self._store
        stored, rehearsed = self._reader.snapshot(history.sensor, history.lab, 0), history.snapshot
        state = self._merged_state(stored.state, rehearsed.state)
        rows = self._merged_rows(stored.inputs, rehearsed.inputs, state.now)
        self._counts["recent inputs"] += rows is not None
        new = [each for each in self._for_the_sensor if not any(_is_same(each, other) for other in stored.waiting)]
        self._counts["added"] += len(new)
        said = self._summary()
        if self.changed:
            issued = rehearsed.issued if rehearsed.state and state.inputs is rehearsed.state.inputs else {}
            waiting = sorted([*stored.waiting, *new], key=lambda result: result.arrived)
            with store.transaction():
                store.save_snapshot(history.sensor, SensorSnapshot(state, waiting=waiting, inputs=rows, issued=issued))
                store.save_event(history.sensor, now or wall_time(), "import", f"{history.origin}: {said}", self._who)
        return f"{history.sensor}: {said}"

    def _add(self, result: LabResult) -> None:
        state, rows = self._before.state, self._before.inputs
        kept_from = int(rows.time[0]) if rows else self._history.start if self._history.given else np.inf
        complete = self._history.whole and has_inputs(result)
        if any(_is_same(result, each) for each in self._before.waiting):
            return
        if result.arrived > self._until or (not complete and result.sampled >= kept_from):
            # The sensor has inputs for it that the record lacks, or will have.
            self._for_the_sensor.append(LabResult(result.sampled, result.arrived, result.value, result.heat))
            return
        if state and any(start <= result.sampled <= end for start, end in state.ledger.exclusions):
            result.state, result.note = "excluded", None
        self._store.save_imported(self._history.sensor, self._history.lab, result, tuple(self._history.given))
        self._counts["added"] += 1
        self._counts["without inputs"] += not has_inputs(result)

    def _complete(self, old: LabResult, new: LabResult, imported: tuple[str, ...]) -> None:
        if new.pairing is None or not has_inputs(new):
            return
        if old.pairing and has_inputs(old):
            # Close to the record's start, the lags reach back to before it, so its profiles are only better than none.
            sound = new.sampled - new.pairing.lags[-1] - max(new.pairing.profiles) >= self._history.start
            weak = {*imported, *self._begun_lately(old.sampled, old.pairing.lags[-1])} if sound else set()
            filled = [name for name in self._history.given if fill_input(old, new, name, replace_it=name in weak)]
            if not filled:
                return
            # What was issued stays. The members' forecasts only set their weights, which go with the inputs.
            members = {h: new.pairing.members.get(h, before) for h, before in old.pairing.members.items()}
            old.pair(replace(old.pairing, members=members))
        else:
            filled, facts = self._history.given, {name: getattr(old, name) for name in _STANDING}
            if old.accepted or old.state in _DECIDED:
                facts |= {"state": old.state, "note": old.note}
            old = replace(new, **facts)
        self._store.save_imported(self._history.sensor, self._history.lab, old, tuple(sorted({*imported, *filled})))
        self._counts["completed"] += 1

    def _begun_lately(self, sampled: int, reach: int) -> list[str]:
        """The inputs that the sensor began to read so shortly before a sample that its lags found nothing."""
        if (rows := self._before.inputs) is None:
            return []
        first, last = rows.time.searchsorted([sampled - reach, sampled], "right")
        gaps = np.logical_or.reduce(np.isnan(rows.value[first:last]), axis=0)
        return [name for name, gap in zip(rows.names, gaps, strict=True) if gap]

    def _merged_state(self, stored: SensorState | None, new: SensorState | None) -> SensorState:
        lab = self._history.lab
        if new is None:
            return stored or SensorState(NEVER, lab, self._history.cadence)
        new.now = int(min(new.now, self._until))
        if stored is None or stored.now == NEVER or (self._history.whole and new.now > stored.now):
            kept = stored or SensorState(NEVER, lab, new.cadence)
            return replace(new, lab=kept.lab, ledger=kept.ledger, assembler=kept.assembler)
        for name in self._history.given:
            known, learned = stored.inputs.statistics.get(name, {}), new.inputs.statistics.get(name, {})
            if learned.get("samples", 0) > known.get("samples", 0):
                present = {key: known[key] for key in _PRESENT if known.get("samples")}
                stored.inputs.statistics[name] = learned | present
        before = sum(self._reader.result_counts(self._history.sensor).values()) - self._counts["added"]
        return replace(stored, cadence=new.cadence) if before < WARM_UP and self._history.whole else stored

    def _merged_rows(self, stored: InputRows | None, new: InputRows | None, now: int) -> InputRows | None:
        """None if the record adds nothing to the recent inputs."""
        if new is None or not len(new.time):
            return None
        extra = (new.time >= now - self._history.retention) & (new.time <= now)
        if stored is None:
            return _take(new, extra) if extra.any() else None
        names = tuple(dict.fromkeys([*stored.names, *new.names]))
        rows, new = stored.arranged(names), new.arranged(names)
        at = (new.time.searchsorted(rows.time, "right") - 1).clip(0)
        fresh = (rows.time >= new.time[at]) & (rows.time - new.time[at] < _FRESH_ROW) & (rows.time <= new.time[-1])
        fill = fresh[:, None] & rows.lost & ~new.lost[at]
        for column in ("value", "stamp", "lost"):
            np.copyto(getattr(rows, column), getattr(new, column)[at], where=fill)
        # From the record's end until the sensor began to read it, an input is lost, and holds its last value.
        np.copyto(rows.value, new.value[-1], where=(rows.time > new.time[-1])[:, None] & np.isnan(rows.value))
        extra &= ~np.isin(new.time, rows.time) & (self._history.whole | (new.time < rows.time[0]))
        if not fill.any() and not extra.any():
            return None
        added = _take(new, extra)
        return InputRows(names, *(np.concatenate([getattr(rows, name), getattr(added, name)]) for name in _COLUMNS))

    def _summary(self) -> str:
        counts, history = self._counts, self._history
        parts = [f"{counts['added']:,} results added"] if counts["added"] else []
        if counts["without inputs"]:
            parts.append(f"{counts['without inputs']:,} of them lack inputs, and teach little until those are imported")
        if counts["completed"]:
            parts.append(f"inputs filled in for {counts['completed']:,} stored results")
        if counts["recent inputs"]:
            parts.append("recent inputs filled in")
        parts = parts or ["nothing new"]
        if history.differing:
            parts.append(f"{history.differing:,} results are stored with another value, which stands")
        return "; ".join(parts)


_STANDING = ("sampled", "heat", "value", "earlier", "accepted")  # of a stored result, whatever a record says
_PRESENT = ("value", "stamp", "changed")  # of a tag's statistics: where it stands, not how it behaves
_COLUMNS = tuple(each.name for each in fields(InputRows) if each.name != "names")


def _take(rows: InputRows, chosen: Any) -> InputRows:
    return replace(rows, **{name: getattr(rows, name)[chosen] for name in _COLUMNS})


def _is_same(one: LabResult, other: LabResult) -> bool:
    if one.heat is None or other.heat is None:
        return one.sampled == other.sampled
    return one.heat == other.heat and abs(one.sampled - other.sampled) <= SAME_HEAT_WITHIN


def has_inputs(result: LabResult) -> bool:
    return result.pairing is not None and any(np.isfinite(each).any() for each in result.pairing.profiles.values())


def fill_input(result: LabResult, source: LabResult, name: str, replace_it: bool) -> bool:
    """Gives `result` the profiles that `source` has for one input, where it lacks them. True if that changed it."""
    old, new = result.pairing, source.pairing
    if old is None or new is None:
        return False
    inputs = old.inputs if name in old.inputs else (*old.inputs, name)
    place, profiles, changed = inputs.index(name), {}, False
    for horizon, grid in old.profiles.items():
        profiles[horizon] = np.vstack([grid, np.full((len(inputs) - len(grid), grid.shape[1]), np.nan)])
        nearest = max(each for each in new.profiles if each <= horizon)
        given = new.profiles[nearest][new.inputs.index(name)]
        row = refit(given, np.array(new.lags), np.array(old.lags), horizon - nearest)
        known = profiles[horizon][place]
        differs = replace_it and not np.allclose(known, row, rtol=_SAME_PROFILE, atol=0)
        if np.isfinite(row).all() and (np.isnan(known).any() or differs):
            profiles[horizon][place], changed = row, True
    if changed:
        result.pair(replace(old, inputs=inputs, profiles=profiles))
    return changed
