"""Adds a record to the sensors' state: through the service that holds it, or directly when none runs."""

from collections.abc import Callable, Iterator
from pathlib import Path

from tagcast.adapters.base import wall_time
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.history.history import History
from tagcast.history.merging import merge_now
from tagcast.history.priming import save_recent_forecasts
from tagcast.history.reading import HistoryReplay
from tagcast.live.changes import adopt, describe_changes
from tagcast.live.engine.clock import AHEAD
from tagcast.live.reload import fingerprint
from tagcast.live.service.finding import running_services
from tagcast.live.service.requests import IMPORT, RELOAD, RunningService, user_name
from tagcast.replay import Backtest
from tagcast.store import Store, StoreReader
from tagcast.times import format_time


class Import:
    """One record, for the sensors of a config that it has anything for. `source` is the config's file."""

    def __init__(self, plant: Plant, source: Path, record: Record, origin: str, whole: bool = True) -> None:
        now = wall_time() if plant.clock == "wall" else None
        end = max((int(each.times[-1]) for each in record.series.values() if len(each.times)), default=0)
        if now and end > now + AHEAD:
            raise UserError(f"{origin}: it runs until {format_time(end)}, which is in the future. Is the zone right?")
        self._plant, self._source, self._origin, self._whole = plant, source, origin, whole
        replays = {name: HistoryReplay(plant, name, record) for name in plant.sensors}
        self._replays = {name: each for name, each in replays.items() if not each.is_empty}
        if not self._replays:
            raise UserError(f"{origin}: it has no input and no lab result of {', '.join(plant.sensors)}")
        self._done, self._total = 0, len(self._replays)
        self.backtests: list[Backtest] = []  # of the sensors for which the record has every input

    def run(self, progress: Callable[[float], None]) -> Iterator[str]:
        """Gives what was done, in words, as it goes."""
        left = list(self._replays)
        for service in running_services(self._plant):
            names = [name for name in left if service.sensors is None or name in service.sensors]
            if names:
                yield from self._through(service, names, progress)
                left = [name for name in left if name not in names]
        if left:
            yield from self._directly(left, progress)

    def _through(self, service: RunningService, names: list[str], progress: Callable[[float], None]) -> Iterator[str]:
        # The record is read by the file's names, so the service must go by them too.
        with service.request(RELOAD, fingerprint=fingerprint(self._source)) as request:
            yield from service.send(request)
        for name in names:
            history = self._replay(name, progress)
            with service.request(IMPORT) as request:
                with Store(request.folder) as staged:
                    request.details = history.to_store(staged)
                yield from service.send(request)

    def _directly(self, names: list[str], progress: Callable[[float], None]) -> Iterator[str]:
        whole = self._whole and not running_services(self._plant)
        plant = self._plant if whole else self._plant.only(names)
        with Store(plant, None if whole else names) as store:
            yield from describe_changes(adopt(store, plant, who=user_name()))
            for name in names:
                is_new, history = store.time_of(name) is None, self._replay(name, progress)
                yield merge_now(store, history, user_name(), by_data_clock=plant.clock == "data")
                backtest = self._replays[name].backtest
                if is_new and history.whole and backtest:
                    save_recent_forecasts(store, backtest, plant.retention)
                del self._replays[name]

    def _replay(self, name: str, progress: Callable[[float], None]) -> History:
        replay, done, total = self._replays[name], self._done, self._total
        history = replay.run(StoreReader(self._plant), self._origin, lambda share: progress((done + share) / total))
        self._done += 1
        progress(self._done / total)
        if history.whole and replay.backtest:
            self.backtests.append(replay.backtest)
        return history
