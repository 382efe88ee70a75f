"""One live sensor, with its link to the store. A failure here stays here."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial

from tagcast.config import Plant, Tag
from tagcast.control import AdviceBlock, Outlook
from tagcast.events import Advice, Forecast, LabResult, Sample
from tagcast.live.engine.input_log import InputLog
from tagcast.live.engine.outages import Outage, find_silence
from tagcast.live.engine.pace import pace_of
from tagcast.live.engine.router import Router
from tagcast.live.engine.state import NEXT_STATE, Event, State
from tagcast.live.stored import other_labs
from tagcast.models.base import Fitter
from tagcast.reasons import Cause, InputFault, Reason, Reasons
from tagcast.store import Store, StoreError
from tagcast.streamer import PAIRINGS_KEPT, RESULTS_KEPT, Sensor
from tagcast.times import HOUR, MINUTE, NEVER, format_time
from tagcast.wording import describe

log = logging.getLogger("tagcast")

Message = Forecast | Advice

RETRY_AFTER = MINUTE
_CACHE_EVERY = 8  # results
_PRUNE_EVERY = HOUR
_PRUNE_AT_MOST = 24 * HOUR


class SensorRunner:
    """Loads a sensor, has it tick, saves what it brought, and starts it again if it fails.

    Only its own methods change its `state`, by the table in `state.py`.
    """

    def __init__(
        self,
        name: str,
        plant: Plant,
        tags: Mapping[str, Tag],
        store: Store,
        fitter: Fitter,
        router: Router,
        input_log: InputLog,
        shares_setpoints: bool,
    ) -> None:
        self.name, self.config = name, plant.sensors[name]
        self.pace = pace_of(self.config)
        self.source_tags: dict[str, tuple[str, ...]] = {}  # its process tags, by connection
        for tag in plant.process_tags(name):
            source = tags[tag].source
            if source:
                self.source_tags[source] = (*self.source_tags.get(source, ()), tag)
        self.sources = sorted(self.source_tags)
        self.forecasts: dict[int, Forecast] = {}  # the newest, by horizon
        self.advice: dict[str, Advice] = {}  # the newest, by tag
        self._store, self._router, self._input_log = store, router, input_log
        self._names_outages = plant.clock == "wall"  # under the data clock, ticks equal those of a replay
        self._lab_tags = self.config.lab_tags
        self._new_sensor = partial(
            Sensor,
            name,
            self.config,
            tags,
            fitter,
            other_labs=other_labs(plant, name),
            shares_setpoints=shares_setpoints,
            archive=store.archive(name, self.config.lab),
        )
        self.sensor = self._new_sensor()
        self._state = State.LOADED
        self._issue_from = NEVER
        self._failure = Reason(Cause.SENSOR_FAILED)  # the latest
        self._retry_at = NEVER
        self._outage: Outage | None = None
        self._counts: Counter[str] = Counter()  # of the sensors before this one
        self._unsaved = False
        self._due: float | None = None  # as of the last save. Only a lab's message can bring a periodic one's forward
        self._received: list[LabResult] = []  # and not yet on disk
        self._messages: list[Message] = []  # issued and not yet on disk
        self._outlooks: list[Outlook] = []  # for its group to advise from
        self._uncached = 0  # results that have come or changed since the fitted numbers were saved
        self._pruned_at = NEVER

    @property
    def state(self) -> State:
        return self._state

    @property
    def outage(self) -> Outage | None:
        return self._outage

    @property
    def is_ready(self) -> bool:
        """Whether it can tick."""
        return Event.ISSUE in NEXT_STATE[self._state]

    @property
    def has_run(self) -> bool:
        """Whether it has ever ticked, in this process or an earlier one."""
        return self.sensor.now > NEVER

    @property
    def has_unsaved(self) -> bool:
        return self._unsaved

    @property
    def has_unsaved_results(self) -> bool:
        return bool(self._received)

    @property
    def counts(self) -> dict[str, int]:
        """Of what was set aside, and of failures, since the service started."""
        return dict(self._counts + Counter(self.sensor.view(0).counts))

    def result(self, sample: str) -> LabResult | None:
        """That of a recent sample, also one that has yet to be judged."""
        view = self.sensor.view(RESULTS_KEPT)
        return next((each for each in (*view.waiting, *view.results) if each.sample == sample), None)

    def load(self, now: int | None, cutoff: int | None) -> None:
        """Goes back to what the store holds, leaving out what is stamped after `cutoff`."""
        self._change(Event.LOAD)
        self._restore(now, cutoff)
        self._issue_from = NEVER

    def lend(self) -> None:
        """Lets another thread work on it. `rebuild` gives it back."""
        self._change(Event.LEND)

    def rebuild(self) -> None:
        """Rebuilds the models now. If that fails, it fails again at the next tick, where it is dealt with."""
        try:
            lacking = self.sensor.prepare(self._store.cache.read(self.name, self.config.all_horizons))
            self._uncached = min(lacking, _CACHE_EVERY - 1)
        except Exception:
            log.debug("%s: rebuilding failed", self.name, exc_info=True)
        self._change(Event.REBUILD)

    def skip_to(self, time: int) -> None:
        """Leaves out the ticks before `time`."""
        self._issue_from = max(self._issue_from, time)

    def add(self, sample: Sample, now: int) -> None:
        self._received += self.sensor.add(sample, now)
        self._unsaved |= sample.tag in self._lab_tags

    def due(self) -> float:
        """The next time at which `advance` has work."""
        if self._state is State.FAILED:
            return self.pace.next_notice(self._issue_from - 1)
        if self._due is not None and not self._unsaved:
            return self._due
        return self.sensor.due() if self.has_run else -math.inf

    def next_tick(self) -> int | None:
        """The first one that has yet to be issued, where that is known."""
        if self._state is State.FAILED or not self.has_run:
            return None
        return self.pace.next_tick(max(self.sensor.now, self._issue_from - 1))

    def advance(self, until: int, issue_from: int, doubts: Reasons) -> list[Message]:
        """Gives what is to be published."""
        messages: list[Message] = []
        if self._state is not State.FAILED or until >= self._retry_at:
            try:
                messages = self._issue(until, max(issue_from, self._issue_from), doubts)
            except StoreError:
                raise
            except Exception as error:
                self._fail(error, until)
        if self._state is State.FAILED:
            messages = self.bad_messages(self.pace.last_tick(until), self._failure)
            self._issue_from = until + 1
        messages = self._with_outage(messages)
        self._messages += messages
        self._unsaved = True
        return self._show(messages)

    def fail(self, error: Exception, until: int) -> list[Message]:
        """For a failure of work that was done on its behalf. Gives the messages that say so."""
        self._fail(error, until)
        return self.advance(until, self._issue_from, ())

    def take_outlooks(self) -> list[Outlook]:
        """Those of its last ticks, if it shares setpoints. Each is given once."""
        outlooks, self._outlooks = self._outlooks, []
        return outlooks

    def take_advice(self, blocks: Sequence[AdviceBlock]) -> list[Message]:
        """Takes its own part of its group's advice, and gives what is to be published."""
        messages: list[Message] = [advice for block in blocks if block.sensor == self.name for advice in block]
        messages = self._with_outage(messages)
        self._messages += messages
        self._unsaved |= bool(messages)
        return self._show(messages)

    def begin_outage(self, now: int, outage: Outage) -> list[Message]:
        """Gives the messages that tell the outputs of it. They belong to no tick, and are not stored."""
        self._outage = outage
        if Event.WITHDRAW not in NEXT_STATE[self._state]:
            return []
        self._change(Event.WITHDRAW)
        time = max([now, *(each.time + 1 for each in self.forecasts.values())])
        shown: list[Message] = [*self.forecasts.values(), *self.advice.values()]
        messages = [outage.announced_in(each, time, self.config.valid_for) for each in shown]
        return self._show(messages or self.bad_messages(time, outage.reason))

    def end_outage(self, now: int, reinstate: bool) -> list[Message]:
        """With `reinstate`, gives the last tick's messages again, if it came before the outage and is still valid."""
        self._outage = None
        if self._state is not State.WITHDRAWN:
            return []
        self._change(Event.ISSUE)
        return self.restore_last_messages(now) if reinstate else []

    def restore_last_messages(self, now: int, with_advice: bool = True) -> list[Message]:
        """Takes up the stored messages of the last tick again, if they are still valid, and gives them."""
        valid = [each for each in self._store.last_messages(self.name) if each.time <= now <= each.valid_until]
        if not valid:
            return []
        forecasts = [each for each in valid if isinstance(each, Forecast) and each.horizon in self.config.all_horizons]
        advice = {each.tag: each for each in valid if isinstance(each, Advice) and with_advice}
        blanks = self.bad_messages(valid[0].time, Reason(Cause.NO_FORECAST_YET))
        return self._show([*forecasts, *(advice.get(each.tag, each) for each in blanks if isinstance(each, Advice))])

    def bad_messages(self, time: int, reason: Reason) -> list[Message]:
        """A message with no value for each output."""
        why, valid = (reason,), time + self.config.valid_for
        return [
            *(Forecast(time, self.name, h, None, None, None, "bad", why, valid) for h in self.config.all_horizons),
            *(Advice(time, self.name, move.tag, None, None, "bad", why, "", valid) for move in self.config.moves),
        ]

    def save(self, retention: int) -> None:
        """Saves new results, inputs and forecasts, and prunes old ones. Call it inside a transaction."""
        store, sensor, now = self._store, self.sensor, self.sensor.now
        snapshot = sensor.snapshot()
        store.save_snapshot(self.name, snapshot)
        store.save_messages(self._messages)
        self._uncached += len(snapshot.results)
        if self.has_run and abs(now - self._pruned_at) >= _PRUNE_EVERY:
            store.prune(self.name, now - sensor.input_retention_ms, now - retention, _PRUNE_AT_MOST)
            self._pruned_at = now
        for result in snapshot.results:
            if result.note and (result.state == "held" or result.is_cancelled):
                what = f"{result.state}: {describe(result.note)}"
                log.warning("%s: lab result %g of %s is %s", self.name, result.value, result.key, what)
        self._messages, self._unsaved = [], False
        self._due = sensor.due() if self.pace.repeats and self.has_run else None

    def saved(self) -> None:
        """Call it once the transaction has ended: a result is logged as received only when it is on disk."""
        for result in self._received:
            sampled = format_time(result.sampled)
            log.info("%s: lab result %g received, sampled %s", self.name, result.value, sampled)
        self._received = []

    def cache(self, at_once: bool = False) -> None:
        """Saves the fitted numbers every few results, so that a restart has little to work out."""
        if self._uncached >= (1 if at_once else _CACHE_EVERY) and self._state is not State.LENT:
            fitted = self.sensor.fitted()
            self._store.cache.write(self.name, fitted)
            self._uncached = 0 if fitted else _CACHE_EVERY - 1

    def _change(self, event: Event) -> None:
        self._state = NEXT_STATE[self._state][event]

    def _restore(self, now: int | None, cutoff: int | None) -> None:
        self._counts = Counter(self.counts)
        self.sensor, self._due = self._new_sensor(), None
        self.sensor.restore(self._store.load_newest(self.name, self.config.lab, RESULTS_KEPT, PAIRINGS_KEPT), cutoff)
        if now is not None:
            # The subscriptions have gone on meanwhile, so they will not send a steady tag's value again.
            for sample in self._router.current_values(self.sensor.process_tags, now):
                self.add(sample, now)

    def _issue(self, until: int, issue_from: int, doubts: Reasons) -> list[Message]:
        outcome = self.sensor.advance(until, issue_from, doubts)
        messages, self._outlooks = outcome.messages(), outcome.outlooks
        self._received += outcome.assembled
        self._input_log.note(outcome.health)
        if messages or self._state is State.FAILED:
            self._change(Event.ISSUE)
        return messages

    def _with_outage(self, messages: list[Message]) -> list[Message]:
        if not self._names_outages or self._state is State.FAILED:
            return messages
        outage = self._outage
        if outage is None and any(isinstance(each, Forecast) and each.status != "good" for each in messages):
            inputs = self.sensor.view(0).inputs
            outage = find_silence(self.source_tags, {each.tag for each in inputs if each.fault is InputFault.STALE})
        return [outage.applied_to(each) for each in messages] if outage else messages

    def _fail(self, error: Exception, now: int) -> None:
        self._change(Event.FAIL)
        self._failure = Reason(Cause.SENSOR_FAILED, detail=f"{type(error).__name__}: {error}")
        self._retry_at = now + RETRY_AFTER
        self._counts["failures"] += 1
        log.error("%s: %s; starting it again from the store in a minute", self.name, describe(self._failure))
        log.debug("%s: details", self.name, exc_info=error)
        self._restore(now, cutoff=None)

    def _show(self, messages: list[Message]) -> list[Message]:
        """Keeps the newest of each for the page, and logs a change of status."""
        for message in messages:
            if isinstance(message, Advice):
                self.advice[message.tag] = message
                continue
            before = self.forecasts.get(message.horizon)
            self.forecasts[message.horizon] = message
            if message.horizon == 0 and (before is None or before.status != message.status):
                why = f": {message.reason}" if message.reasons else ""
                log.info("%s: %s from %s%s", self.name, message.status, format_time(message.time), why)
        return messages
