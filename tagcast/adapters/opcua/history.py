"""Reads a server's history, to fill a gap or to train a sensor."""

import math
from collections.abc import AsyncIterator
from itertools import pairwise

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaStatusCodeError

from tagcast.adapters.base import Wiring
from tagcast.adapters.opcua.dialer import Dialer
from tagcast.adapters.opcua.explain import Fault, explain_status
from tagcast.adapters.opcua.repeats import Point, PollFilter, StoredResults
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import BAD, code_of, decode, millis, without_flags
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.errors import UserError
from tagcast.events import Series
from tagcast.times import HOUR, format_duration, to_datetime

WINDOW = 6 * HOUR  # asked for in one request, so that no server has to gather a month at once
MOST_PER_WINDOW = 1_000_000
_MOST_IDLE_PAGES = 100  # in a row that bring nothing new
_LEAD_IN = 10  # values before a period: enough to reach past a spell of Bad, and to see whether a node is polled
_NO_SAMPLE = (StatusCodes.BadBoundNotFound, StatusCodes.BadBoundNotSupported)


async def windows(session: Session, node: ua.NodeId, start: int, end: int) -> AsyncIterator[list[Point]]:
    """The values from `start` up to but not including `end`, oldest first. Raises Fault if the server refuses."""
    for first in range(start, end, WINDOW):
        yield await _window(session, node, first, min(first + WINDOW, end))


async def values_before(session: Session, node: ua.NodeId, time: int) -> list[Point]:
    """The last few values before `time`, oldest first. Servers differ in which way of asking they take."""
    backwards = _request(node, time - 1, 0, most=_LEAD_IN)
    bounded = _request(node, time - 1, time, most=1, bounds=True)
    for request in (backwards, bounded):
        try:
            points, more = await _page(session, request)
            if more:
                request.ReleaseContinuationPoints = True  # a server has few
                await session.client.uaclient.history_read(request)
        except (Fault, UaStatusCodeError):
            continue
        # A server that ignores the direction gives the oldest values that it has.
        from_the_newest = all(later.time >= earlier.time for later, earlier in pairwise(points))
        found = [point for point in points if point.time < time]
        if found and (from_the_newest or len(points) < _LEAD_IN):
            return sorted(found, key=lambda point: point.time)
    return []


async def read_results(
    session: Session, node: ua.NodeId, start: int, end: int, results: StoredResults, polls: PollFilter | None
) -> list[Point]:
    """A lab's results up to `end`. The first may lie before `start`: it is the one that stood then."""
    results.take(await values_before(session, node, start))
    async for points in windows(session, node, start, end):
        results.take(points)
    found = results.finish()
    # In a polled node's history, the first value that we see is a poll, and its stamp says nothing.
    return found[1:] if polls and polls.polled else found


def _request(node: ua.NodeId, start: int, end: int, most: int = 0, bounds: bool = False) -> ua.HistoryReadParameters:
    details = ua.ReadRawModifiedDetails(IsReadModified=False, NumValuesPerNode=ua.UInt32(most), ReturnBounds=bounds)
    details.StartTime, details.EndTime = to_datetime(start), to_datetime(end)
    wanted = [ua.HistoryReadValueId(NodeId=node)]
    return ua.HistoryReadParameters(details, ReleaseContinuationPoints=False, NodesToRead=wanted)


async def _page(session: Session, request: ua.HistoryReadParameters) -> tuple[list[Point], bool]:
    """The points in the server's order, and whether more follow. `request` is left asking for those."""
    try:
        (result,) = await session.client.uaclient.history_read(request)
    except UaStatusCodeError as error:
        raise Fault(explain_status(error.code)) from None
    code = code_of(result.StatusCode)
    if code & BAD and code != StatusCodes.BadNoData:
        raise Fault(explain_status(code))
    points = []
    for data in getattr(result.HistoryData, "DataValues", None) or []:
        time, value = millis(data.SourceTimestamp or data.ServerTimestamp), decode(data)
        if time is not None and without_flags(code_of(data.StatusCode)) not in _NO_SAMPLE:
            points.append(Point(time, math.nan if value is None else value))
    request.NodesToRead[0].ContinuationPoint = result.ContinuationPoint
    return points, bool(result.ContinuationPoint)


async def _window(session: Session, node: ua.NodeId, start: int, end: int) -> list[Point]:
    request = _request(node, start, end)
    by_time: dict[int, Point] = {}
    idle_pages = 0
    while True:
        known = len(by_time)
        points, more = await _page(session, request)
        by_time |= {point.time: point for point in points if start <= point.time < end}
        if not more:
            return [by_time[time] for time in sorted(by_time)]
        idle_pages = idle_pages + 1 if len(by_time) == known else 0
        if len(by_time) > MOST_PER_WINDOW or idle_pages > _MOST_IDLE_PAGES:
            raise Fault(f"the server's pages of history for {format_duration(end - start)} do not come to an end")


class _SeriesBuilder:
    """Keeps a long history as arrays."""

    def __init__(self) -> None:
        self._times, self._values = [np.empty(0, np.int64)], [np.empty(0)]
        self._texts: dict[int, str] = {}
        self.first: float = math.inf

    def add(self, points: list[Point]) -> None:
        self._times.append(np.array([time for time, _ in points], np.int64))
        self._values.append(np.array([math.nan if isinstance(value, str) else value for _, value in points], float))
        self._texts |= {time: value for time, value in points if isinstance(value, str)}
        self.first = min(self.first, points[0].time) if points else self.first

    def series(self, unit: str, description: str) -> Series:
        times = np.concatenate(self._times)
        order = np.argsort(times, kind="stable")
        labels = [self._texts.get(time, "") for time in times[order].tolist()] if self._texts else None
        return Series(times[order], np.concatenate(self._values)[order], labels, unit=unit, description=description)


async def _value_at(session: Session, node: ua.NodeId, time: int) -> Point | None:
    """The value that a node had at `time`: from its history, or its present one if that is older still."""
    before = await values_before(session, node, time)
    if before:
        return before[-1]
    (data,) = await session.read([node])
    stamp, value = millis(data.SourceTimestamp), decode(data)
    return Point(stamp, value) if stamp is not None and stamp < time and value is not None else None


async def read_history(config: OpcUaConnection, wiring: Wiring, start: int, end: int) -> dict[str, Series]:
    """Each tag's stored values from `start` to `end`, both included. Text comes as labels.

    A tag whose history the server lacks or refuses comes with no values. Raises UserError if all do.
    An input that last changed earlier, as a setpoint may have, begins with the value that it had then.
    """
    builders = {name: _SeriesBuilder() for name in wiring.tags}
    at_start: dict[str, Point] = {}
    refusals = []
    async with Dialer(config, wiring.state_dir).visit() as session:
        for name, tag in wiring.tags.items():
            try:
                node = session.resolve(tag.node or "")
                if name in wiring.stamped:
                    polls = None if wiring.data_clock else PollFilter()
                    found = await read_results(
                        session, node, start, end + 1, StoredResults(lambda _: False, polls), polls
                    )
                    builders[name].add([point for point in found if point.time >= start])
                    continue
                async for points in windows(session, node, start, end + 1):
                    builders[name].add(points)
                point = await _value_at(session, node, start)
                if point:
                    at_start[name] = point
            except Fault as fault:
                refusals.append(f"cannot read the history of {name} ({tag.node}): {fault}")
                builders[name] = _SeriesBuilder()
    first = min((builder.first for builder in builders.values()), default=math.inf)
    if builders and first == math.inf and not at_start:
        absent = f"{config.url} has no history of {', '.join(builders)} in that period; check that it records them"
        raise UserError(refusals[0] if refusals else absent)
    begins = start if first == math.inf else int(first)  # the server's history may be shorter than the period
    for name, point in at_start.items():
        if builders[name].first > begins:
            builders[name].add([Point(begins, point.value)])
    return {name: builders[name].series(tag.unit, tag.description) for name, tag in wiring.tags.items()}
