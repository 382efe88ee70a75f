"""Adds a record to the sensors' state: through the service that holds it, or directly when none runs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from tagcast.adapters.base import wall_time
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.history.history import History, inputs_of
from tagcast.history.merging import merge_now
from tagcast.history.priming import save_recent_forecasts
from tagcast.history.reading import HistoryReplay
from tagcast.live.changes import adopt, describe_changes
from tagcast.live.engine.clock import AHEAD
from tagcast.live.reload import fingerprint
from tagcast.live.service.finding import running_services
from tagcast.live.service.requests import IMPORT, RELOAD, RunningService, user_name
from tagcast.replay import Backtest, Workers
from tagcast.replay.backtest import Progress, part_of
from tagcast.store import Store, StoreReader
from tagcast.times import format_time


class _Replayed(NamedTuple):
    """What one sensor made of the record."""

    history: History
    backtest: Backtest | None  # if the record has every input


class Import:
    """One record, for the sensors of a config that it has anything for. `source` is the config's file."""

    def __init__(self, plant: Plant, source: Path, record: Record, origin: str, whole: bool = True) -> None:
        now = wall_time() if plant.clock == "wall" else None
        end = max((int(each.times[-1]) for each in record.series.values() if len(each.times)), default=0)
        if now and end > now + AHEAD:
            raise UserError(f"{origin}: it runs until {format_time(end)}, which is in the future. Is the zone right?")
        self._plant, self._source, self._origin, self._whole = plant, source, origin, whole
        self._record = record
        replays = {name: HistoryReplay(plant, name, record) for name in plant.sensors}
        self._replays = {name: each for name, each in replays.items() if not each.is_empty}
        if not self._replays:
            raise UserError(f"{origin}: it has no input and no lab result of {', '.join(plant.sensors)}")
        self._total = len(self._replays)
        self.backtests: dict[str, Backtest] = {}  # by sensor, for those of which the record has every input

    def run(self, progress: Progress, workers: Workers) -> Iterator[str]:
        """Gives what was done, in words, as it goes."""
        left, replay = list(self._replays), partial(self._replay, progress=progress, workers=workers)
        for service in running_services(self._plant):
            names = [name for name in left if service.sensors is None or name in service.sensors]
            if names:
                yield from self._through(service, names, replay)
                left = [name for name in left if name not in names]
        if left:
            yield from self._directly(left, replay(left))

    def _through(
        self, service: RunningService, names: list[str], replay: Callable[[list[str]], Iterator[_Replayed]]
    ) -> Iterator[str]:
        # The record is read by the file's names, so the service must go by them too.
        with service.request(RELOAD, fingerprint=fingerprint(self._source)) as request:
            yield from service.send(request)
        overtaken = []
        for history, _ in replay(names):
            yield from _send(service, history)
            if self._has_missed_a_result(history):
                overtaken.append(history.sensor)
        self._replays |= {name: HistoryReplay(self._plant, name, self._record) for name in overtaken}
        for history, _ in replay(overtaken):
            yield from _send(service, history)

    def _has_missed_a_result(self, history: History) -> bool:
        """Whether the sensor took up a result during the replay, and lacks an input for it that the record has."""
        reader, rows = StoreReader(self._plant), self._record.rows
        heard, _ = reader.statements(history.lab, history.read_up_to)
        times = [each.sampled for each in heard if each.origin != "import" and rows[0] <= each.sampled <= rows[-1]]
        if not times:
            return False
        results = reader.lab_results(history.sensor, history.lab, min(times), max(times), profiles=True)
        return any(not inputs_of(each) >= set(history.given) for each in results)

    def _directly(self, names: list[str], replayed: Iterator[_Replayed]) -> Iterator[str]:
        whole = self._whole and not running_services(self._plant)
        plant = self._plant if whole else self._plant.only(names)
        with Store(plant, None if whole else names) as store:
            yield from describe_changes(adopt(store, plant, who=user_name()))
            for history, backtest in replayed:
                is_new = store.time_of(history.sensor) is None
                yield merge_now(store, history, user_name(), by_data_clock=plant.clock == "data")
                if is_new and backtest:
                    save_recent_forecasts(store, backtest, plant.retention)

    def _replay(self, names: list[str], progress: Progress, workers: Workers) -> Iterator[_Replayed]:
        """Replays only as it is asked. The sensors of one lab take turns, as each must know what the last stored."""
        by_lab: dict[str, list[str]] = {}
        for name in names:
            by_lab.setdefault(self._plant.sensors[name].lab, []).append(name)
        for turn in zip_longest(*by_lab.values()):
            done = self._total - len(self._replays)
            replays = [self._replays.pop(name) for name in turn if name is not None]
            tasks = [partial(_replayed, each, self._plant, self._origin) for each in replays]
            for each in workers.run(tasks, part_of(progress, done / self._total, len(tasks) / self._total)):
                if each.backtest:
                    self.backtests[each.history.sensor] = each.backtest
                yield each


def _send(service: RunningService, history: History) -> list[str]:
    with service.request(IMPORT) as request:
        with Store(request.folder) as staged:
            request.details = history.to_store(staged)
        return service.send(request)


def _replayed(replay: HistoryReplay, plant: Plant, origin: str, progress: Progress | None) -> _Replayed:
    """It may run in a worker, which a backtest's sensor cannot leave."""
    history = replay.run(StoreReader(plant), origin, progress)
    backtest, replay.backtest = replay.backtest, None
    return _Replayed(history, replace(backtest, sensor=None) if backtest and history.whole else None)
