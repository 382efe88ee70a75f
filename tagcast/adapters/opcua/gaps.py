"""Reads from the server's history what an outage or a restart hid."""

import math
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress

from tagcast.adapters.base import Companion, Health, Wiring
from tagcast.adapters.opcua.explain import Fault
from tagcast.adapters.opcua.history import read_results, values_before, windows
from tagcast.adapters.opcua.monitored import Gap, MonitoredNode
from tagcast.adapters.opcua.repeats import Point, PollFilter, StoredResults, join
from tagcast.adapters.opcua.session import Session
from tagcast.events import Sample
from tagcast.times import parse_time

_MOST_TIMEOUTS = 3  # until then the link may be down, and the gap waits for the next session
_MOST_REPLAYED = 1_000_000  # samples; about 150 MB while they are put in order


class GapReader:
    """Reads the gaps of one session's nodes: the inputs first, so that the lab results find theirs in place."""

    def __init__(self, session: Session, wiring: Wiring, nodes: Iterable[MonitoredNode], health: Health) -> None:
        self._session, self._wiring, self._health = session, wiring, health
        self._nodes = sorted((node for node in nodes if node.tags), key=lambda node: node.stamped)
        self._by_tag = {tag: node for node in self._nodes for tag in node.tags}
        self._timeouts = 0

    async def fill(self, deliver: Callable[[list[Sample]], None]) -> None:
        """Delivers what is missing as history, beside the current values."""
        for node in self._nodes:
            gap = node.gap
            if gap is None:
                continue
            try:
                async for samples in self._read(node, gap):
                    self._health.counts["backfilled"] += len(samples)
                    deliver(samples)
            except (Fault, TimeoutError) as error:
                self._timeouts += isinstance(error, TimeoutError)
                if isinstance(error, TimeoutError) and self._timeouts < _MOST_TIMEOUTS:
                    continue
                self._health.counts["gaps_unfilled"] += 1
                deliver(node.release_initial())
            if node.gap is gap:
                node.gap = None

    async def replay(self) -> list[Sample]:
        """What is missing, as it would have come. That is for the data clock, which must pass through the gap.

        An input counts as lost for as long as the history does not tell its value.
        """
        samples: list[Sample] = []
        newest = max((node.gap.end for node in self._nodes if node.gap), default=0)
        for node in self._nodes:
            gap = node.gap
            if gap is None:
                continue
            found: list[Sample] = []
            try:
                if node.stamped:
                    gap = gap._replace(end=newest)
                else:
                    before = await values_before(self._session, self._session.resolve(node.address), gap.start)
                    found = node.samples(*before[-1], "initial") if before else []
                async for part in self._read(node, gap):
                    found += part if node.stamped else [sample._replace(kind="live") for sample in part]
                    if len(samples) + len(found) > _MOST_REPLAYED:
                        raise Fault("the gap holds too many values")
                self._health.counts["backfilled"] += len(found)
            except Fault:
                self._health.counts["gaps_unfilled"] += 1
                found = node.release_initial()
            if not node.stamped and not (found and found[0].kind == "initial"):
                samples += node.samples(None, math.nan, "live")
            samples += found
        for node in self._nodes:
            node.gap = None
        return samples

    async def _read(self, node: MonitoredNode, gap: Gap) -> AsyncIterator[list[Sample]]:
        if not node.stamped:
            async for points in windows(self._session, self._session.resolve(node.address), gap.start, gap.end):
                yield [sample for point in points for sample in node.samples(*point, "historical")]
            return
        companions = self._wiring.companions
        labs = [tag for tag in node.tags if all(tag != companion.tag for companion in companions.values())]
        results = await self._results(node, gap) if labs else []
        seen = set(node.results)
        news = [point for point in results if point.time >= gap.start and point.time not in seen]
        for lab in [tag for tag in labs if tag in node.tags]:  # the config may have changed meanwhile
            if lab not in companions:
                yield [Sample(lab, *point, "historical") for point in news]
            elif companions[lab].tag in self._by_tag:  # one on another connection cannot be matched to it
                yield await self._joined(lab, results, companions[lab], gap)
        yield node.release_initial(results[-1] if results else None)

    async def _results(self, node: MonitoredNode, gap: Gap) -> list[Point]:
        restamps = set(node.restamps)
        polls = PollFilter(node.polls.polled) if node.polls else None
        # An equal value that we saw and left out, such as a restarted server's, must not come back as a result.
        results = StoredResults(lambda time: time < gap.unwatched_from or time in restamps, polls)
        return await read_results(
            self._session, self._session.resolve(node.address), gap.start, gap.end, results, polls
        )

    async def _joined(self, lab: str, values: list[Point], companion: Companion, gap: Gap) -> list[Sample]:
        """Whole results, since halves from the past would be paired with the other's present value."""
        samples = []
        for point, other in join(values, await self._results(self._by_tag[companion.tag], gap)):
            if point.time < gap.start:
                continue
            if companion.names_heat:
                heat = other.strip() if isinstance(other, str) else f"{other:.15g}"
                samples += [Sample(lab, *point, "historical", heat)] if heat else []
                continue
            with suppress(ValueError, OverflowError):
                sampled = parse_time(other.strip()) if isinstance(other, str) else round(other)
                samples.append(Sample(lab, sampled, point.value, "historical", reported=point.time))
        return samples
