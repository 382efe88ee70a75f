"""Stretches of time for which one reason held, or in which no data came."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain, pairwise

import numpy as np

from tagcast.arrays import Mask
from tagcast.config import SensorConfig
from tagcast.events import Record
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import Remark
from tagcast.report.trends.thinning import Columns, Times, find_gaps, uneven_step
from tagcast.streamer import schedule_for
from tagcast.wording import describe

_LONG_OUTAGE = 10  # ticks without inputs, from which they count as an outage


class Uncoded(StrEnum):
    """A reason that has words and no code, such as one that was stored before there were codes."""

    SENTENCE = "sentence"  # detail: the words


@dataclass(slots=True)
class Episode:
    """An unbroken run of ticks with one reason, about one tag at most."""

    reason: Reason
    start: int
    end: int  # when it was gone, or the end of the record
    ticks: int = 0  # 0 where they were not counted

    @property
    def period(self) -> tuple[int, int]:
        return self.start, self.end

    @property
    def words(self) -> str:
        """Without the running count of a warm-up, which belongs to its first tick alone."""
        if self.reason.code is Uncoded.SENTENCE:
            return self.reason.detail
        return "warming up" if self.reason.code is Cause.WARMING_UP else describe(self.reason)


def find_episodes(columns: Columns) -> list[Episode]:
    """From the columns `time` and `reasons`, oldest first. A reason that names several tags is one for each."""
    times, reasons = columns["time"], columns["reasons"]
    changes = np.flatnonzero(reasons[1:] != reasons[:-1]) + 1
    episodes: list[Episode] = []
    running: dict[Reason, Episode] = {}
    for first, after in pairwise([0, *changes.tolist(), len(times)] if len(times) else []):
        before, running = running, {}
        for reason in _by_tag(reasons[first]):
            kind = _kind(reason)
            episode = before.get(kind)
            if episode is None:
                episode = Episode(reason, int(times[first]), 0)
                episodes.append(episode)
            episode.end = int(times[min(after, len(times) - 1)])
            episode.ticks += after - first
            running[kind] = episode
    return episodes


def group_episodes(episodes: Iterable[Episode]) -> list[list[Episode]]:
    """Those of one kind together, the kind that lasted longest first."""
    groups: dict[Reason, list[Episode]] = {}
    for episode in episodes:
        groups.setdefault(_kind(episode.reason), []).append(episode)
    return sorted(groups.values(), key=lambda group: -sum(each.ticks or each.end - each.start for each in group))


def merged(*lists: Iterable[Episode]) -> list[Episode]:
    """Overlapping episodes of one kind become one: a fault that lowers the status is in both lists."""
    episodes: list[Episode] = []
    newest: dict[Reason, Episode] = {}
    for episode in sorted(chain(*lists), key=lambda each: each.start):
        kind = _kind(episode.reason)
        earlier = newest.get(kind)
        if earlier and episode.start <= earlier.end:
            earlier.end = max(earlier.end, episode.end)
        else:
            newest[kind] = Episode(episode.reason, episode.start, episode.end)
            episodes.append(newest[kind])
    return episodes


def find_outages(times: Times) -> list[tuple[int, int]]:
    """The gaps in a run of rows or ticks, each from the last time before it to the first after it."""
    if len(times) < 2:
        return []
    return [(int(times[row]), int(times[row + 1])) for row in find_gaps(times, uneven_step(times))]


def input_outages(record: Record, sensors: Iterable[SensorConfig]) -> list[tuple[int, int]]:
    """The periods in which a record has no value for any of these sensors' inputs, whether or not it has rows."""
    if all(schedule_for(each).holds_forecast for each in sensors):
        return []  # the time between two heats is no outage
    has_value = np.zeros(len(record.rows), bool)
    for tag in {tag for each in sensors for tag in each.model_inputs} & record.series.keys():
        series = record.series[tag]
        has_value |= _are_among(record.rows, series.times[np.isfinite(series.values)])
        if has_value.all():
            break
    return find_outages(record.rows[has_value] if has_value.any() else record.rows)


def _are_among(times: Times, ordered: Times) -> Mask:
    """As `np.isin`, which would sort them again for each of hundreds of inputs."""
    return np.asarray(ordered.searchsorted(times, "left") < ordered.searchsorted(times, "right"))


def with_inputs_lost(outages: Sequence[tuple[int, int]], causes: Iterable[Episode]) -> list[tuple[int, int]]:
    """The outages and any other long stretch in which too many inputs were lost to forecast, oldest first."""
    lost = (each.period for each in causes if each.reason.code is Cause.INPUTS_LOST and each.ticks >= _LONG_OUTAGE)
    periods: list[tuple[int, int]] = []
    for start, end in sorted([*outages, *lost]):
        if periods and start < periods[-1][1]:
            periods[-1] = periods[-1][0], max(end, periods[-1][1])
        else:
            periods.append((start, end))
    return periods


def _by_tag(reasons: Iterable[Reason]) -> list[Reason]:
    """The tags of a remark on advice are no list: each has its own part in the sentence."""
    split = []
    for reason in reasons:
        is_list = reason.tags and not isinstance(reason.code, Remark)
        split += [replace(reason, tags=(tag,)) for tag in reason.tags] if is_list else [reason]
    return split


def _kind(reason: Reason) -> Reason:
    return replace(reason, numbers=())
