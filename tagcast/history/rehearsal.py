"""Runs a record through a sensor of its own, so that what it holds can be added to the stored one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tagcast.config import Plant, SensorConfig
from tagcast.errors import UserError
from tagcast.events import LabResult, Record, Sample, Series
from tagcast.history.merging import History, fill_input, has_inputs
from tagcast.replay import Backtest, backtest
from tagcast.replay.messages import arrivals, lab_messages
from tagcast.snapshot import SensorSnapshot
from tagcast.store import SAME_HEAT_WITHIN, StoreReader
from tagcast.streamer import Sensor
from tagcast.times import DAY, MINUTE

_SAME_SAMPLE_WITHIN = MINUTE  # exports often drop the seconds
_SAME_VALUE = 1e-4  # relative; exports round
_HEATS_OF_RESULTS = "\0heat"  # a tag that no file can have
_EVER = 2**62
_NO_SAMPLES = Series(np.empty(0, np.int64), np.empty(0))


class Rehearsal:
    """One sensor's share of a record, which may hold any of its inputs, its results, or both."""

    def __init__(self, plant: Plant, name: str, record: Record, now: int | None) -> None:
        """No result is taken to have arrived after `now`."""
        self._plant, self._name, self._record, self._now = plant, name, record, now or _EVER
        self._config = config = plant.sensors[name]
        self._tags = plant.effective_tags()
        owners = {sensor.lab: sensor for sensor in plant.sensors.values()}
        self._series = {
            tag: replace(series, arrived=arrivals(owners[tag], record)) if tag in owners else series
            for tag in plant.process_tags(name)
            if (series := record.series.get(tag)) and len(series.times)
        }
        sources = {tag: calc.tags if (calc := self._tags[tag].calc) else [tag] for tag in config.model_inputs}
        self._given = [tag for tag in sources if all(each in self._series for each in sources[tag])]
        self.backtest: Backtest | None = None  # of the part that has inputs

    @property
    def is_empty(self) -> bool:
        return not self._given and not len(self._record.series.get(self._config.lab, _NO_SAMPLES).times)

    def run(self, reader: StoreReader, origin: str, progress: Callable[[float], None] | None = None) -> History:
        config, rows = self._config, self._record.rows
        offered = self._offered()
        times = [*(each.sampled for each in offered), *(rows[[0, -1]].tolist() if self._given else ())]
        period = min(times, default=0) - SAME_HEAT_WITHIN, max(times, default=0) + SAME_HEAT_WITHIN
        stored = reader.lab_results(self._name, config.lab, *period, profiles=True)
        waiting = reader.snapshot(self._name, config.lab, 0).waiting
        new, differing = _without_stored(offered, [*stored, *waiting], config.lab_delay)
        covered = [each for each in new if self._covers(each)]
        again = [_as_if_on_time(each, config) for each in stored if each.state != "rejected" and self._covers(each)]
        if config.grade and config.grade not in self._series and (covered or not all(map(has_inputs, again))):
            raise UserError(f"{self._name} learns each grade on its own, so the history needs the tag {config.grade}")
        snapshot = self._with_inputs([*again, *covered], stored, progress) if self._given else SensorSnapshot()
        snapshot.results += self._without_inputs([each for each in new if not self._covers(each)])
        sensor = (self.backtest and self.backtest.sensor) or self._plain_sensor()
        whole = len(self._series) == len(self._plant.process_tags(self._name))
        if not whole:
            self._reissue(sensor, stored, snapshot.results)
        state = snapshot.state or sensor.snapshot().state
        assert state
        return History(
            sensor=self._name,
            lab=config.lab,
            origin=origin,
            given=self._given,
            whole=whole,
            start=int(rows[0]),
            retention=sensor.input_retention_ms,
            cadence=state.cadence,
            differing=differing,
            snapshot=snapshot,
        )

    def _reissue(self, sensor: Sensor, stored: list[LabResult], rehearsed: list[LabResult]) -> None:
        """A record with only some inputs says nothing of the members. That takes those with the stored ones."""
        paired = {(each.sampled, each.key): each for each in stored if has_inputs(each)}
        twins = [(old, new) for new in rehearsed if has_inputs(new) and (old := paired.get((new.sampled, new.key)))]
        for old, new in twins:
            for name in self._given:
                fill_input(old, new, name, replace_it=True)
        sensor.reissue([old for old, _ in twins])
        for old, new in twins:
            if old.pairing and new.pairing:
                new.pair(replace(new.pairing, members=old.pairing.members))

    def _offered(self) -> list[LabResult]:
        """The record's results, with the sample times that a live sensor would give them."""
        config, sensor = self._config, self._plain_sensor()
        messages = lab_messages(config, self._record) if config.lab in self._record.series else []
        if messages:  # a last one with no value ends the wait for a companion
            messages.append((Sample(config.lab, None, math.nan), messages[-1][1] + DAY))
        results = [result for message in messages for result in sensor.add(*message) if not result.note]
        return [replace(each, arrived=max(each.sampled, min(each.arrived, self._now))) for each in results]

    def _covers(self, result: LabResult) -> bool:
        """Whether the record has inputs for its sample."""
        rows, heats = self._record.rows, self._series.get(self._config.heat or "")
        if not self._given or result.sampled < rows[0]:
            return False
        if heats and result.heat:
            return result.sampled <= rows[-1] + SAME_HEAT_WITHIN and result.heat in self._heat_names
        # Without the heat tag, only a stored result says when its heat began.
        is_placed = not self._config.heat or heats is not None or result.state != "received"
        return is_placed and bool(result.sampled <= rows[-1])

    @cached_property
    def _heat_names(self) -> set[str]:
        heats = self._series[self._config.heat or ""]
        return set(heats.labels or (f"{value:.15g}" for value in heats.values.tolist()))

    def _with_inputs(
        self, results: list[LabResult], stored: Sequence[LabResult], progress: Callable[[float], None] | None
    ) -> SensorSnapshot:
        config, rows = self._config, self._record.rows
        series = dict.fromkeys(self._plant.process_tags(self._name), _NO_SAMPLES) | self._series
        if config.heat and config.heat not in self._series:
            series[config.heat] = _heats([each for each in stored if each.heat])
        # Each is a whole row of a table, and arrives by the record's end, so that it is paired.
        results = sorted(results, key=lambda each: each.sampled)
        sampled, arrived = (
            np.array([getattr(each, key) for each in results], np.int64) for key in ("sampled", "arrived")
        )
        values = np.array([each.value for each in results])
        series[config.lab] = Series(sampled.clip(max=rows[-1]), values, arrived=arrived.clip(max=rows[-1]))
        series[_HEATS_OF_RESULTS] = replace(_heats(results), times=series[config.lab].times)
        running = config.running if config.running and {*config.running.tags} <= self._series.keys() else None
        changes = {"lab_stamp": "sampled", "lab_time": None, "lab_repeats": "new", "running": running}
        grade = config.grade if config.grade in self._series else None
        config = config.model_copy(update=changes | {"lab_heat": config.heat and _HEATS_OF_RESULTS, "grade": grade})
        self.backtest = backtest(self._name, config, Record(series, rows), self._tags, keep=True, progress=progress)
        assert self.backtest.snapshot
        late = {each.key: each.arrived for each in results if each.arrived > rows[-1]}
        for result in self.backtest.results:
            if result.arrived == rows[-1]:
                result.arrived = late.get(result.key, result.arrived)
        return replace(self.backtest.snapshot, results=list(self.backtest.results), waiting=[])

    def _without_inputs(self, results: list[LabResult]) -> list[LabResult]:
        """As the core judges them, with nothing but each other to go by."""
        if not results:
            return []
        sensor, end = self._plain_sensor(), max(each.arrived for each in results)
        sensor.restore(SensorSnapshot(waiting=results))
        return list(dict.fromkeys(sensor.advance(end, issue_from=end + 1).results))

    def _plain_sensor(self) -> Sensor:
        config = self._config.model_copy(update={"model": "last-lab", "running": None})
        return Sensor(self._name, config, self._tags)


def _as_if_on_time(result: LabResult, config: SensorConfig) -> LabResult:
    """One that came too late to find its inputs counts as known after the usual delay, as in a replay."""
    on_time = min(result.arrived, result.sampled + config.lab_delay)
    return result if has_inputs(result) else replace(result, arrived=on_time)


def _heats(results: Sequence[LabResult]) -> Series:
    times = np.array([each.sampled for each in results], np.int64)
    return Series(times, np.full(len(times), np.nan), [each.heat or "" for each in results])


def _without_stored(offered: list[LabResult], stored: list[LabResult], lab_delay: int) -> tuple[list[LabResult], int]:
    """The results that are new, and how many of the others are stored with another value."""
    stored = sorted(stored, key=lambda each: each.sampled)
    times = np.array([each.sampled for each in stored], np.int64)
    half_way = min(_spacing(offered), _spacing(stored)) / 2
    close, far = min(_SAME_SAMPLE_WITHIN, half_way), min(max(lab_delay, _SAME_SAMPLE_WITHIN), half_way)
    exact, new, differing = {each.sampled for each in offered}, [], 0
    for result in offered:
        reach = SAME_HEAT_WITHIN if result.heat else far
        near = stored[times.searchsorted(result.sampled - reach) : times.searchsorted(result.sampled + reach, "right")]
        same = [
            each
            for each in near
            if (result.heat and each.heat == result.heat)
            or (not (result.heat and each.heat) and each.sampled == result.sampled)
            or (
                not (result.heat and each.heat)
                and each.sampled not in exact
                and (abs(each.sampled - result.sampled) < close or _has_value(each, result.value))
            )
        ]
        new += [] if same else [result]
        differing += bool(same) and not any(_has_value(each, result.value) for each in same)
    return new, differing


def _has_value(result: LabResult, value: float) -> bool:
    return any(math.isclose(value, each, rel_tol=_SAME_VALUE) for each in (result.value, *result.earlier))


def _spacing(results: Sequence[LabResult]) -> float:
    """The usual time between samples."""
    gaps = np.diff(np.unique([each.sampled for each in results]))
    return float(np.median(gaps)) if len(gaps) else math.inf
