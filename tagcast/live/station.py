"""One live sensor, with its link to the store. A failure here stays here."""

import logging
import math
from collections.abc import Mapping

from tagcast.adapters.store import Store, StoreError
from tagcast.config import Plant, Tag
from tagcast.events import Advice, Forecast, LabResult
from tagcast.models.base import Fitter
from tagcast.streamer import Sensor
from tagcast.streamer.feed import NEVER
from tagcast.streamer.ledger import KEPT
from tagcast.streamer.memory import recall, remember
from tagcast.times import HOUR, MINUTE, format_time

log = logging.getLogger("tagcast")

RETRY_AFTER = MINUTE
_PRUNE_EVERY = HOUR


class Station:
    def __init__(self, name: str, plant: Plant, tags: Mapping[str, Tag], store: Store, fitter: Fitter) -> None:
        self.name, self.config = name, plant.sensors[name]
        self._tags, self._store, self._fitter, self._retention = tags, store, fitter, plant.retention
        self.sensor = Sensor(name, self.config, tags, fitter)
        self.ready = False  # its models have been rebuilt
        self.failure = ""
        self.forecasts: dict[int, Forecast] = {}  # the newest, by horizon
        self.advice: dict[str, Advice] = {}  # the newest, by tag
        self.changed: list[LabResult] = []  # not yet stored
        self.issue_from = NEVER
        self._messages: list[Forecast | Advice] = []
        self._retry_at = self._pruned_at = self._unsaved_from = self._failed_until = NEVER

    def load(self, wall: int | None) -> None:
        """Goes back to what the store holds."""
        counts, self.sensor = self.sensor.counts, Sensor(self.name, self.config, self._tags, self._fitter)
        self.sensor.counts.update(counts)
        recall(self.sensor, self._store.load(self.name, self.config.lab, KEPT), wall)
        self.ready, self.changed, self._unsaved_from = False, [], self.sensor.now + 1

    def warm(self) -> None:
        """Rebuilds the models now. If that fails, it fails again at the next tick, where it is dealt with."""
        self.ready = True
        try:
            self.sensor.labs.knowledge(self.sensor.grade)
        except Exception:
            log.debug("%s: rebuilding failed", self.name, exc_info=True)

    def due(self) -> float:
        if not self.failure:
            return self.sensor.due() if self.sensor.now > NEVER else -math.inf
        every = self.config.every or RETRY_AFTER
        return (self._failed_until // every + 1) * every

    def advance(self, until: int, issue_from: int) -> list[Forecast | Advice]:
        """Gives what is to be published."""
        messages: list[Forecast | Advice] = []
        if until >= self._retry_at:
            try:
                outcome = self.sensor.advance(until, max(issue_from, self.issue_from))
                messages, self.failure = outcome.messages(), ""
                self.changed += outcome.results
            except StoreError:
                raise
            except Exception as error:
                self._fail(error, until)
        if self.failure:
            messages, self._failed_until, self.issue_from = self._nothing(until), until, until + 1
        for message in messages:
            if isinstance(message, Forecast):
                self._note(message)
            else:
                self.advice[message.tag] = message
        self._messages += messages
        return messages

    def save(self) -> None:
        """Inside a transaction of the store."""
        store, sensor, now = self._store, self.sensor, self.sensor.now
        store.save_results(self.name, self.config.lab, self.changed)
        store.save_waiting(self.name, self.config.lab, sensor.waiting)
        store.save_memory(self.name, remember(sensor, self._unsaved_from))
        store.save_messages(self._messages)
        if now > NEVER and abs(now - self._pruned_at) >= _PRUNE_EVERY:
            store.prune(self.name, now - sensor.memory, now - self._retention, 24 * _PRUNE_EVERY)
            self._pruned_at = now
        for result in self.changed:
            if result.state == "held":
                log.warning("%s: lab result %g of %s is held: %s", self.name, result.value, result.key, result.note)
        self.changed, self._messages, self._unsaved_from = [], [], now + 1

    def _note(self, forecast: Forecast) -> None:
        before, self.forecasts[forecast.horizon] = self.forecasts.get(forecast.horizon), forecast
        if forecast.horizon == 0 and (before is None or before.status != forecast.status):
            why = f": {forecast.reason}" if forecast.reason else ""
            log.info("%s: %s from %s%s", self.name, forecast.status, format_time(forecast.time), why)

    def _fail(self, error: Exception, now: int) -> None:
        self.failure = f"the sensor failed ({type(error).__name__}: {error})"
        log.error("%s: %s; starting it again from the store in a minute", self.name, self.failure)
        log.debug("%s: details", self.name, exc_info=error)
        self.sensor.counts["failures"] += 1
        self.load(None)
        self.ready, self._retry_at = True, now + RETRY_AFTER

    def _nothing(self, until: int) -> list[Forecast | Advice]:
        time = until - until % (self.config.every or 1)
        why, valid = self.failure, time + self.sensor.valid_for
        return [
            *(Forecast(time, self.name, h, None, None, None, "bad", why, valid) for h in self.config.all_horizons),
            *(Advice(time, self.name, move.tag, None, None, "bad", why, "", valid) for move in self.config.moves),
        ]
