"""Reads a server's history, to fill a gap or to train a new sensor."""

import math
from collections.abc import AsyncIterator

import numpy as np
from asyncua import ua
from asyncua.ua.status_codes import StatusCodes
from asyncua.ua.uaerrors import UaStatusCodeError

from tagcast.adapters.base import Wiring
from tagcast.adapters.opcua.dialer import Dialer
from tagcast.adapters.opcua.explain import Fault, explain_status
from tagcast.adapters.opcua.session import Session
from tagcast.adapters.opcua.values import BAD, code_of, decode, millis
from tagcast.config.kinds.opcua import OpcUaConnection
from tagcast.errors import UserError
from tagcast.events import Series
from tagcast.times import HOUR, format_duration, to_datetime

WINDOW = 6 * HOUR
MOST_PER_WINDOW = 1_000_000
_NO_SAMPLE = (StatusCodes.BadBoundNotFound, StatusCodes.BadBoundNotSupported)

Points = list[tuple[int, float | str]]


async def windows(session: Session, node: ua.NodeId, start: int, end: int) -> AsyncIterator[Points]:
    """The values from `start` up to but not including `end`, oldest first. Raises Fault if the server refuses."""
    for first in range(start, end, WINDOW):
        try:
            yield await _window(session, node, first, min(first + WINDOW, end))
        except UaStatusCodeError as error:
            raise Fault(explain_status(error.code)) from None


async def _window(session: Session, node: ua.NodeId, start: int, end: int) -> Points:
    details = ua.ReadRawModifiedDetails(IsReadModified=False, ReturnBounds=False)
    details.StartTime, details.EndTime = to_datetime(start), to_datetime(end)
    wanted = ua.HistoryReadValueId(NodeId=node)
    request = ua.HistoryReadParameters(details, ReleaseContinuationPoints=False, NodesToRead=[wanted])
    points: dict[int, float | str] = {}
    idle_pages = 0
    while True:
        (result,) = await session.client.uaclient.history_read(request)
        code = code_of(result.StatusCode)
        if code & BAD and code != StatusCodes.BadNoData:
            raise Fault(explain_status(code))
        known = len(points)
        for data in getattr(result.HistoryData, "DataValues", None) or []:
            time, value = millis(data.SourceTimestamp or data.ServerTimestamp), decode(data)
            if time is not None and start <= time < end and code_of(data.StatusCode) not in _NO_SAMPLE:
                points[time] = math.nan if value is None else value
        if not result.ContinuationPoint:
            return sorted(points.items())
        idle_pages = idle_pages + 1 if len(points) == known else 0
        if len(points) > MOST_PER_WINDOW or idle_pages > 100:
            raise Fault(f"the server's pages of history for {format_duration(end - start)} do not come to an end")
        wanted.ContinuationPoint = result.ContinuationPoint


async def _series(session: Session, node: ua.NodeId, start: int, end: int) -> Series:
    times, values = [np.empty(0, np.int64)], [np.empty(0)]
    texts: dict[int, str] = {}
    async for points in windows(session, node, start, end):
        times.append(np.array([time for time, _ in points], np.int64))
        values.append(np.array([math.nan if isinstance(value, str) else value for _, value in points], np.float64))
        texts |= {time: value for time, value in points if isinstance(value, str)}
    all_times = np.concatenate(times)
    labels = [texts.get(time, "") for time in all_times.tolist()] if texts else None
    return Series(all_times, np.concatenate(values), labels)


async def read_history(config: OpcUaConnection, wiring: Wiring, start: int, end: int) -> dict[str, Series]:
    """Each tag's stored values from `start` to `end`, both included. Text comes as labels."""
    series: dict[str, Series] = {}
    async with Dialer(config, wiring.state_dir).visit() as session:
        for name, tag in wiring.tags.items():
            try:
                found = await _series(session, session.resolve(tag.node or ""), start, end + 1)
            except Fault as fault:
                raise UserError(f"cannot read the history of {name} ({tag.node}): {fault}") from None
            series[name] = Series(found.times, found.values, found.labels, unit=tag.unit, description=tag.description)
    if series and not any(len(one.times) for one in series.values()):
        raise UserError(
            f"{config.url} has no history of {', '.join(series)} in that period; check that it records them"
        )
    return series
