"""Notices that a sensor's source is gone, so that its outputs can say so at once and name the connection."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

from tagcast.adapters.base import Health
from tagcast.events import Advice, Forecast, Sample
from tagcast.reasons import Cause, Reason

Sources = Mapping[str, tuple[str, ...]]  # a sensor's process tags, by connection


class Outage(NamedTuple):
    """What a sensor has lost."""

    reason: Reason
    is_total: bool  # most of its tags, so that no number can be given

    def applied_to(self, message: Forecast | Advice) -> Forecast | Advice:
        """A tick's message during the outage. Where few tags are lost, the sensor has judged what that does."""
        if self.is_total:
            return voided(message, self.reason)
        return message if message.status == "good" else replace(message, reasons=(self.reason, *message.reasons))

    def announced_in(self, message: Forecast | Advice, time: int, valid_for: int) -> Forecast | Advice:
        """What takes the place of the last message until the next tick has shown what the loss does."""
        if self.is_total or isinstance(message, Advice) or message.status == "bad" or message.valid_until < time:
            return voided(replace(message, time=time, valid_until=time + valid_for), self.reason)
        return replace(message, time=time, status="uncertain", reasons=(self.reason, *message.reasons))


def voided(message: Forecast | Advice, reason: Reason) -> Forecast | Advice:
    """It is built afresh, so that no number can stay in it."""
    time, sensor, why, valid = message.time, message.sensor, (reason,), message.valid_until
    if isinstance(message, Advice):
        return Advice(time, sensor, message.tag, None, None, "bad", why, "", valid)
    return Forecast(time, sensor, message.horizon, None, None, None, "bad", why, valid, message.heat)


def find_outage(
    sources: Sources, health: Mapping[str, Health], latest: Mapping[str, tuple[Sample, int]]
) -> Outage | None:
    """`latest` has each tag's newest sample."""
    count = sum(map(len, sources.values()))
    down = [name for name in sources if name in health and health[name].has_tried and not health[name].up]
    if down:
        lost = sum(len(sources[name]) for name in down)
        return Outage(Reason(Cause.CONNECTION_LOST, detail=", ".join(down)), 2 * lost > count)
    # A source behind a broker can die while the broker lives.
    lost = sum(tag in latest and _is_loss(latest[tag][0]) for tags in sources.values() for tag in tags)
    return Outage(Reason(Cause.INPUTS_LOST), True) if 2 * lost > count else None


def find_silence(sources: Sources, stale: Collection[str]) -> Outage | None:
    """When all of a connection's tags are stale, the fault is their publisher's and not each tag's."""
    silent = [name for name, tags in sources.items() if len(tags) > 1 and all(tag in stale for tag in tags)]
    return Outage(Reason(Cause.CONNECTION_SILENT, detail=", ".join(silent)), False) if silent else None


def _is_loss(sample: Sample) -> bool:
    """Connections report a lost tag as NaN with no time."""
    return sample.time is None and isinstance(sample.value, float) and math.isnan(sample.value)
