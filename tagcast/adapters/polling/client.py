"""A live connection that asks its source for rows at a steady pace."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from difflib import get_close_matches
from typing import TypeVar

from tagcast.adapters.base import Health, Outlet, Wiring, wall_time
from tagcast.adapters.polling.news import NewsFilter
from tagcast.adapters.polling.rows import Row, RowSource, name_in_source
from tagcast.errors import UserError
from tagcast.events import Advice, Forecast, Sample
from tagcast.reasons import Reason
from tagcast.reasons.connections import LinkState, TagProblem
from tagcast.times import DAY, SECOND, format_duration

log = logging.getLogger(__name__)
T = TypeVar("T")

SLOW_AFTER = 30.0  # seconds without an answer, and at least one poll, before the link counts as down
_RETRY_AFTER = 10.0  # seconds after a failure, if the next poll is later than that
_LONGEST_GAP = 90 * DAY  # an outage is made up for this far back; an older "last run" is a primed record
_BATCH, _BATCH_WAIT = 20_000, 30.0  # samples that are delivered before waiting, and the most seconds to wait
_MISSPELT = 0.85  # the likeness from which another name is taken for the one that was meant
_MIN_UNUSABLE = 3  # rows; fewer without a value are results that are still to come


def in_background(job: Callable[[], T]) -> "asyncio.Future[T]":
    """Runs a job that may hang, on a thread that does not keep the program from ending."""
    result: Future[T] = Future()

    def work() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(job())
            except BaseException as error:  # polars' panics are no Exception
                result.set_exception(error if isinstance(error, Exception) else RuntimeError(error))

    threading.Thread(target=work, name="tagcast-poll", daemon=True).start()
    return asyncio.wrap_future(result)


class PollingClient:
    """Polls a source off the event loop, and delivers what is new. It only reads."""

    def __init__(self, source: RowSource, wiring: Wiring, poll: int, look_back: int, knows_good: bool) -> None:
        """`knows_good` says that the config lists the good qualities, so that another is no news to the user."""
        timed = [each.tag for lab, each in wiring.companions.items() if lab in wiring.tags and not each.names_heat]
        if timed:
            raise UserError(
                f"{wiring.name}: each row has its own sample time, so {timed[0]} cannot give it; "
                'remove lab_time and set lab_stamp = "sampled"'
            )
        self.health = Health()
        self._source, self._wiring, self._poll, self._look_back = source, wiring, poll / SECOND, look_back
        self._knows_good = knows_good
        self._news = NewsFilter(wiring)
        self._rows_by_name: Counter[str] = Counter()
        # All that was known by this time has been fetched. Under the data clock it is the newest row's time.
        self._read_until = None if wiring.data_clock else wiring.stopped_at

    async def run(self) -> None:
        try:
            while True:
                began = time.monotonic()
                try:
                    await self._poll_once()
                except UserError as error:
                    self._go_down(str(error))
                except Exception as error:  # whatever a driver raises, the next poll may succeed
                    log.debug("%s: a poll failed", self._wiring.name, exc_info=True)
                    self._go_down(f"reading failed unexpectedly ({type(error).__name__})")
                pause = self._poll if self.health.up else min(self._poll, _RETRY_AFTER)
                # After a slow answer the source still gets a rest.
                await asyncio.sleep(max(pause - (time.monotonic() - began), pause / 2))
        finally:
            self.health.state = Reason(LinkState.STOPPED)

    def publish(self, outlet: Outlet, message: Forecast | Advice) -> None:
        """No config can name an output here."""
        self.health.counts["dropped"] += 1

    async def _poll_once(self) -> None:
        now = wall_time()
        since = self._since(now)
        rows = await self._fetch(since)
        samples = await in_background(lambda: self._take(rows, since, wall_time()))
        await self._deliver(samples)
        if not self._wiring.data_clock:
            self._read_until = now
        elif rows:
            self._read_until = max(self._read_until or 0, *(min(row.time, now) for row in rows))
        self.health.problems = self._problems()
        self.health.counts["reconnects"] += self.health.state.code == LinkState.DOWN
        self.health.state = Reason(LinkState.CONNECTED)

    def _since(self, now: int) -> int:
        """After an outage or a stop it reaches back from the last good poll, so that nothing is skipped."""
        if self._wiring.data_clock:
            return max((self._read_until or 0) - self._look_back, 0)
        recent = self._read_until is not None and now - _LONGEST_GAP < self._read_until < now
        return (self._read_until or now if recent else now) - self._look_back

    async def _fetch(self, since: int) -> list[Row]:
        answer, began = in_background(lambda: self._source.fetch(since)), time.monotonic()
        try:
            while not (await asyncio.wait([answer], timeout=max(SLOW_AFTER, self._poll)))[0]:
                waited = time.monotonic() - began
                cause = f"no answer in {format_duration(round(waited) * SECOND)}; check the source and the network"
                if waited > self._source.give_up_after:
                    raise UserError(cause)
                self._go_down(cause)
            return answer.result()
        finally:
            answer.cancel()

    def _take(self, rows: list[Row], since: int, now: int) -> list[Sample]:
        self._rows_by_name |= Counter(row.name for row in rows)
        return self._news.take(rows, since, now)

    async def _deliver(self, samples: Sequence[Sample]) -> None:
        for count, sample in enumerate(samples, 1):
            self._wiring.deliver(sample)
            if count % _BATCH == 0:  # a backlog must not overflow the service's queue
                stored: Future[None] = Future()
                stored.set_running_or_notify_cancel()
                self._wiring.when_stored(lambda stored=stored: stored.set_result(None))  # type: ignore[misc]
                with suppress(TimeoutError):
                    async with asyncio.timeout(_BATCH_WAIT):
                        await asyncio.wrap_future(stored)
        self.health.counts["received"] += len(samples)

    def _go_down(self, cause: str) -> None:
        self.health.state = Reason(LinkState.DOWN, detail=cause)
        for sample in self._news.lose_inputs():
            self._wiring.deliver(sample)

    def _problems(self) -> dict[str, Reason]:
        names = {tag: name_in_source(self._wiring, tag) for tag in self._wiring.tags}
        faults, problems = dict(self._source.faults), {}
        for tag, name in names.items():
            fault = faults.get(name) or self._news.refused.get(tag) or self._quality_fault(tag)
            if fault:
                problems[tag] = Reason(TagProblem.UNREADABLE, detail=fault)
            elif tag not in self._news.tags_with_values:
                problems[tag] = self._why_no_value(name, set(self._rows_by_name) - set(names.values()))
        others = {key: why for key, why in faults.items() if key not in (*names.values(), *self._rows_by_name)}
        return {key: Reason(TagProblem.UNREADABLE, detail=why) for key, why in others.items()} | problems

    def _quality_fault(self, tag: str) -> str | None:
        """A lab's held result names its quality itself, so a lab has this fault only while none has been good."""
        word = self._news.unknown_quality.get(tag)
        is_expected = tag in self._news.tags_with_values and (self._knows_good or tag in self._wiring.stamped)
        if not word or is_expected:
            return None
        return (
            f"its quality, {word[:40]!r}, is not known to mean good; if it does, list it under the connection's `good`"
        )

    def _why_no_value(self, name: str, unused: set[str]) -> Reason:
        count = self._rows_by_name[name]
        if count >= _MIN_UNUSABLE:
            return Reason(TagProblem.UNREADABLE, detail=f"none of the {count:,} rows of {name!r} has a good number")
        folded = {other.casefold(): other for other in unused}
        near = get_close_matches(name.casefold(), folded, 1, _MISSPELT)
        if near and not count:
            return Reason(TagProblem.UNREADABLE, detail=f"no row is named {name!r}; the nearest is {folded[near[0]]!r}")
        return Reason(TagProblem.NO_VALUE_YET, detail=name)
