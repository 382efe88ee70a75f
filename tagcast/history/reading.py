"""Replays a record through a sensor that knows what the store does, and keeps what that adds."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import LabResult, Record, Series
from tagcast.history.completion import begun_lately, completed
from tagcast.history.history import ALL_RESULTS, History, has_inputs
from tagcast.history.rezoning import read_again, zone_of
from tagcast.replay import Backtest, backtest
from tagcast.replay.backtest import feed
from tagcast.replay.messages import arrivals
from tagcast.snapshot import SensorSnapshot
from tagcast.statements import Statement
from tagcast.store import StoreReader
from tagcast.streamer import Sensor, labels_of
from tagcast.times import NEVER

_NO_SAMPLES = Series(np.empty(0, np.int64), np.empty(0))
_SAME_VALUE = 1e-4  # relative; exports round


class HistoryReplay:
    """One sensor's share of a record, which may hold any of its inputs, its results, or both.

    The sensor runs under its own config. A tag that the record lacks is to it a tag that sends nothing.
    """

    def __init__(self, plant: Plant, name: str, record: Record) -> None:
        self._name, self._config, self._tags = name, plant.sensors[name], plant.effective_tags()
        self._rows, config = record.rows, self._config
        self._zone = zone_of(plant, config.lab)
        owners = {sensor.lab: sensor for sensor in plant.sensors.values()}
        present = {tag: series for tag, series in record.series.items() if len(series.times) or series.cancelled}
        process = {
            tag: replace(present[tag], arrived=arrivals(owners[tag], record)) if tag in owners else present[tag]
            for tag in plant.process_tags(name)
            if tag in present
        }
        self._absent = [tag for tag in plant.process_tags(name) if tag not in process]
        labs = {tag: present[tag] for tag in config.lab_tags if tag in present}
        self._series = dict.fromkeys([*self._absent, config.lab], _NO_SAMPLES) | process | labs
        self._given = [tag for tag in config.model_inputs if self._sources_of(tag) <= process.keys()]
        self.is_empty = not self._given and config.lab not in present
        self.backtest: Backtest | None = None  # if the record has any inputs

    def run(self, reader: StoreReader, origin: str, progress: Callable[[float], None] | None = None) -> History:
        stored = reader.snapshot(self._name, self._config.lab, ALL_RESULTS)
        said, read_up_to = reader.statements(self._config.lab)
        known = {result.sample: result for result in stored.results}
        prior = SensorSnapshot(statements=said + read_again(said, self._zone), waiting=self._to_pair_again(said, known))
        sensor, snapshot = self._replay(prior, stored, progress)
        assert snapshot.state
        replayed = [self._within_record(result) for result in snapshot.results]
        self._check_grades(replayed, known)
        snapshot.results = [self._marked(result) for result in replayed if result.sample not in known]
        again = [(known[result.sample], result) for result in replayed if result.sample in known]
        snapshot.results += self._complete(sensor, again, stored, snapshot.results)
        changed = {old.sample for old, new in again if _substance(old) != _substance(new)}
        snapshot.waiting += [each for each in snapshot.statements if each.sample in changed]
        return History(
            sensor=self._name,
            lab=self._config.lab,
            origin=origin,
            given=self._given,
            whole=bool(self._given) and not self._absent,
            start=int(self._rows[0]),
            retention=sensor.input_retention_ms,
            cadence=snapshot.state.cadence,
            differing=_count_differing(snapshot.statements, (new for _, new in again)),
            read_up_to=read_up_to,
            snapshot=snapshot,
        )

    def _sources_of(self, tag: str) -> set[str]:
        formula = self._tags[tag].calc
        return set(formula.tags) if formula else {tag}

    def _to_pair_again(self, said: list[Statement], known: dict[str, LabResult]) -> list[Statement]:
        """One statement for each stored sample that the record has inputs for."""
        firsts = {each.sample: each for each in reversed(said) if each.value is not None and each.sampled != NEVER}
        again = []
        for sample, statement in firsts.items() if self._given else ():
            result = known.get(sample) or statement.as_result()
            if self._rows[0] <= result.sampled <= self._rows[-1]:
                # One that came too late to find its inputs counts as known after the usual delay, as in a replay.
                on_time = min(result.arrived, result.sampled + self._config.lab_delay)
                again.append(statement._replace(arrived=result.arrived if has_inputs(result) else on_time))
        return sorted(again, key=lambda each: each.arrived)

    def _replay(
        self, prior: SensorSnapshot, stored: SensorSnapshot, progress: Callable[[float], None] | None
    ) -> tuple[Sensor, SensorSnapshot]:
        """Gives the sensor as the record left it, and all its facts."""
        sensor = Sensor(self._name, self._config, self._tags)
        series = dict(self._series)
        for tag in sensor.schedule.tags:
            lab, heats = series[self._config.lab], series[tag]
            if not self._given and len(lab.times) and np.isin(lab.times, heats.times).all():
                # In a table of results alone, that column names each row's heat, and does not say when it began.
                names = dict(zip(heats.times.tolist(), labels_of(heats), strict=True))
                own = lab.heats or [names[time] for time in lab.times.tolist()]
                cancelled = tuple(each._replace(heat=each.heat or names.get(each.time or 0)) for each in lab.cancelled)
                series[self._config.lab], heats = replace(lab, heats=own, cancelled=cancelled), _NO_SAMPLES
            series[tag] = _with_stored_heats(heats, stored)
        record = Record(series, self._rows)
        if self._given:
            self.backtest = backtest(
                self._name, self._config, record, self._tags, prior=prior, advise=False, progress=progress
            )
            assert self.backtest.sensor
            sensor = self.backtest.sensor
        else:
            sensor.restore(prior)
            feed(sensor, record)
        # What arrives after the record's end is left to the stored sensor, if that goes on from there.
        goes_on = self._given and not self._absent and (stored.state is None or stored.state.now <= sensor.now)
        sensor.take_waiting(sensor.now if goes_on else math.inf)
        snapshot = sensor.snapshot()
        known = {result.sample for result in stored.results}
        snapshot.waiting = [each for each in snapshot.waiting if each.sample not in known]
        return sensor, snapshot

    def _within_record(self, result: LabResult) -> LabResult:
        """The last row says nothing of the inputs of a later sample."""
        if result.sampled <= self._rows[-1] or not result.is_paired:
            return result
        state = "without-inputs" if result.state in ("learned", "stopped") else result.state
        return replace(result, state=state, set_aside=None, issued={}, inputs=(), checksum=None, pairing=None)

    def _check_grades(self, replayed: list[LabResult], known: dict[str, LabResult]) -> None:
        grade = self._config.grade
        lacking = (each for each in replayed if each.sample not in known or not has_inputs(known[each.sample]))
        if grade in self._absent and any(map(has_inputs, lacking)):
            raise UserError(f"{self._name} learns each grade on its own, so the history needs the tag {grade}")

    def _marked(self, result: LabResult) -> LabResult:
        """Notes which inputs came from an import, and so may be replaced by another."""
        if result.pairing:
            result.pair(replace(result.pairing, imported=tuple(self._given)))
        return result

    def _complete(
        self, sensor: Sensor, again: list[tuple[LabResult, LabResult]], stored: SensorSnapshot, added: list[LabResult]
    ) -> list[LabResult]:
        """The stored results that the record has more inputs for. `again` has each with its twin from the replay."""
        changed, is_filled = {}, False
        for old, new in again:
            if new.pairing is None or not has_inputs(new):
                continue
            if old.pairing is None or not has_inputs(old):
                changed[old.sample] = self._marked(new)
                continue
            # Close to the record's start, the lags reach back to before it, so its profiles are only better than none.
            is_sound = new.sampled - new.pairing.lags[-1] - max(new.pairing.profiles) >= self._rows[0]
            weak = {*old.pairing.imported, *begun_lately(stored.inputs, old.sampled, old.pairing.lags[-1])}
            pairing = completed(old.pairing, new.pairing, self._given, weak if is_sound else ())
            if pairing:
                old.pair(pairing)
                changed[old.sample], is_filled = old, True
        if not is_filled:
            return list(changed.values())
        # The forecasts that these results met were made without those inputs, and would misjudge the models.
        results = {each.sample: each for each in (*stored.results, *added)} | changed
        new_samples = {each.sample for each in added}
        assert stored.state
        changed |= {each.sample: each for each in sensor.hindcast(list(results.values()), stored.state.cadence)}
        return [each for each in changed.values() if each.sample not in new_samples]


def _with_stored_heats(own: Series, stored: SensorSnapshot) -> Series:
    """The heat tag's values in the record, and around them those that the stored sensor has seen."""
    heats = list(zip(own.times.tolist(), labels_of(own), strict=True))
    seen = {(each.sampled, each.heat) for each in stored.results if each.heat and each.is_paired}
    seen.update(stored.state.heats if stored.state else ())
    first, last = (heats[0][0], heats[-1][0]) if heats else (0, -1)
    heats = sorted([*heats, *(heat for heat in seen if not first <= heat[0] <= last)], key=lambda heat: heat[0])
    times = np.array([time for time, _ in heats], np.int64)
    return Series(times, np.full(len(times), np.nan), [heat for _, heat in heats])


def _substance(result: LabResult) -> tuple[object, ...]:
    return result.value, result.verdict, result.moves


def _count_differing(new: list[Statement], stored: Iterable[LabResult]) -> int:
    """Of the new statements, those that give a stored result a value that it has never had."""
    values = {result.sample: (result.value, *result.earlier) for result in stored}
    return sum(
        not any(math.isclose(each.value, value, rel_tol=_SAME_VALUE) for value in values[each.sample])
        for each in new
        if each.kind == "value" and each.value is not None and each.sample in values
    )
