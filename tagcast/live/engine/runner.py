"""One live sensor, with its link to the store. A failure here stays here."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from functools import partial

from tagcast.config import Plant, Tag
from tagcast.events import Advice, Forecast, LabResult, Sample
from tagcast.live.engine.input_log import InputLog
from tagcast.live.stored import other_labs
from tagcast.models.base import Fitter
from tagcast.reasons import Cause, Reason, Reasons
from tagcast.store import Store, StoreError
from tagcast.streamer import RESULTS_KEPT, Sensor
from tagcast.times import HOUR, MINUTE, NEVER, format_time
from tagcast.wording import describe

log = logging.getLogger("tagcast")

RETRY_AFTER = MINUTE
_CACHE_EVERY = 8  # results
_PRUNE_EVERY = HOUR
_PRUNE_AT_MOST = 24 * HOUR


class SensorRunner:
    """Loads a sensor, has it tick, saves what it brought, and starts it again if it fails."""

    def __init__(
        self, name: str, plant: Plant, tags: Mapping[str, Tag], store: Store, fitter: Fitter, input_log: InputLog
    ) -> None:
        self.name, self.config = name, plant.sensors[name]
        self.sources = sorted({source for tag in plant.process_tags(name) if (source := tags[tag].source)})
        self._lab_tags = self.config.lab_tags
        self.retention, self._store, self._input_log = plant.retention, store, input_log
        self._new_sensor = partial(
            Sensor,
            name,
            self.config,
            tags,
            fitter,
            other_labs=other_labs(plant, name),
            is_stored=partial(store.has_result, name, self.config.lab),
            stored_rows=partial(store.load_rows, name),
        )
        self.sensor = self._new_sensor()
        self._details = store.details(name, self.config.lab)
        self.ready = False  # its models have been rebuilt
        self.busy = False  # another thread is at work on it, so it may only be given samples
        self.withdrawn = False  # its outputs have been told that it has nothing current
        self.restarted = False  # it has been loaded, and has yet to get its tags' standing values
        self.unsaved = False
        self.failure: Reason | None = None
        self.forecasts: dict[int, Forecast] = {}  # the newest, by horizon
        self.advice: dict[str, Advice] = {}  # the newest, by tag
        self.issue_from = NEVER
        self.received: list[LabResult] = []  # and not yet on disk
        self._counts: Counter[str] = Counter()  # of the sensors before this one
        self._uncached = 0  # results since the fitted numbers were saved
        self._messages: list[Forecast | Advice] = []
        self._retry_at = self._pruned_at = self._failed_until = NEVER

    @property
    def counts(self) -> dict[str, int]:
        """Of what was set aside, and of failures, since the service started."""
        return dict(self._counts + Counter(self.sensor.view(0).counts))

    def load(self, now: int | None) -> None:
        """Goes back to what the store holds, leaving out what is stamped after `now`."""
        self._counts, self.sensor = Counter(self.counts), self._new_sensor()
        self._details = self._store.details(self.name, self.config.lab)
        self.sensor.restore(self._store.load(self.name, self.config.lab, RESULTS_KEPT, self._details), now)
        self._details.release()
        self.ready, self.restarted = False, True

    def recall(self, now: int, advice: bool = True) -> list[Forecast | Advice]:
        """Takes up the stored messages of the last tick again, if they are still valid, and gives them."""
        config, stored = self.config, self._store.last_messages(self.name)
        kept = [each for each in stored if each.time <= now <= each.valid_until]
        messages: list[Forecast | Advice] = [
            each for each in kept if isinstance(each, Forecast) and each.horizon in config.all_horizons
        ]
        for blank in self.nothing(kept[0].time, Reason(Cause.NO_FORECAST_YET)) if kept else ():
            if isinstance(blank, Advice):
                found = (each for each in kept if advice and isinstance(each, Advice) and each.tag == blank.tag)
                messages.append(next(found, blank))
        self.withdrawn = False
        return self._show(messages)

    def withdraw(self, now: int, reason: Reason) -> list[Forecast | Advice]:
        """Gives the messages that say that nothing is current. They belong to no tick, and are not stored."""
        self.withdrawn = True
        return self._show(self.nothing(max([now, *(each.time + 1 for each in self.forecasts.values())]), reason))

    def nothing(self, time: int, reason: Reason) -> list[Forecast | Advice]:
        """A message with no value for each output."""
        why, valid = (reason,), time + self.config.valid_for
        return [
            *(Forecast(time, self.name, h, None, None, None, "bad", why, valid) for h in self.config.all_horizons),
            *(Advice(time, self.name, move.tag, None, None, "bad", why, "", valid) for move in self.config.moves),
        ]

    def warm(self) -> None:
        """Rebuilds the models now. If that fails, it fails again at the next tick, where it is dealt with."""
        try:
            self.sensor.prepare(self._store.cache.read(self.name, self.config.all_horizons))
        except Exception:
            log.debug("%s: rebuilding failed", self.name, exc_info=True)
        self._details.release()
        self.ready, self._uncached = True, _CACHE_EVERY - 1

    def add(self, sample: Sample, now: int) -> None:
        self.received += self.sensor.add(sample, now)
        self.unsaved |= sample.tag in self._lab_tags

    def due(self) -> float:
        if not self.failure:
            return self.sensor.due() if self.sensor.now > NEVER else -math.inf
        every = self.config.every or RETRY_AFTER
        return (self._failed_until // every + 1) * every

    def advance(self, until: int, issue_from: int, doubts: Reasons) -> list[Forecast | Advice]:
        """Gives what is to be published."""
        messages: list[Forecast | Advice] = []
        if until >= self._retry_at:
            try:
                outcome = self.sensor.advance(until, max(issue_from, self.issue_from), doubts)
                messages, self.failure = outcome.messages(), None
                self.received += outcome.assembled
                self._uncached += len(outcome.results)
                self._input_log.note(outcome.health)
            except StoreError:
                raise
            except Exception as error:
                self._fail(error, until)
        if self.failure:
            messages = self.nothing(until - until % (self.config.every or 1), self.failure)
            self._failed_until, self.issue_from = until, until + 1
        self._messages += messages
        self.unsaved, self.withdrawn = True, self.withdrawn and not messages
        return self._show(messages)

    def save(self) -> None:
        """Saves new results, inputs and forecasts. Call it inside a transaction."""
        store, sensor, now = self._store, self.sensor, self.sensor.now
        snapshot = sensor.snapshot()
        store.save_snapshot(self.name, snapshot)
        self._details.hold(snapshot.results)
        store.save_messages(self._messages)
        if now > NEVER and abs(now - self._pruned_at) >= _PRUNE_EVERY:
            store.prune(self.name, now - sensor.input_retention_ms, now - self.retention, _PRUNE_AT_MOST)
            self._pruned_at = now
        for result in snapshot.results:
            if result.note and (result.state == "held" or result.is_cancelled):
                what = f"{result.state}: {describe(result.note)}"
                log.warning("%s: lab result %g of %s is %s", self.name, result.value, result.key, what)
        self._messages, self.unsaved = [], False

    def cache(self, at_once: bool = False) -> None:
        """Saves the fitted numbers every few results, so that a restart has little to work out."""
        if self._uncached >= (1 if at_once else _CACHE_EVERY) and not self.busy:
            self._store.cache.write(self.name, fitted := self.sensor.fitted())
            self._uncached = 0 if fitted else _CACHE_EVERY - 1

    def saved(self) -> None:
        """Call it once the transaction has ended: a result is logged as received only when it is on disk."""
        self._details.release()
        for result in (each for each in self.received if not each.is_cancelled):
            log.info("%s: lab result %g received, sampled %s", self.name, result.value, format_time(result.sampled))
        self.received = []

    def _show(self, messages: list[Forecast | Advice]) -> list[Forecast | Advice]:
        for message in messages:
            if isinstance(message, Forecast):
                self._note(message)
            else:
                self.advice[message.tag] = message
        return messages

    def _note(self, forecast: Forecast) -> None:
        before, self.forecasts[forecast.horizon] = self.forecasts.get(forecast.horizon), forecast
        if forecast.horizon == 0 and (before is None or before.status != forecast.status):
            why = f": {forecast.reason}" if forecast.reasons else ""
            log.info("%s: %s from %s%s", self.name, forecast.status, format_time(forecast.time), why)

    def _fail(self, error: Exception, now: int) -> None:
        self.failure = Reason(Cause.SENSOR_FAILED, detail=f"{type(error).__name__}: {error}")
        log.error("%s: %s; starting it again from the store in a minute", self.name, describe(self.failure))
        log.debug("%s: details", self.name, exc_info=error)
        self._counts["failures"] += 1
        self.load(None)
        self.ready, self._retry_at = True, now + RETRY_AFTER
