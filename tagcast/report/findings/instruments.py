"""Each input's faults, summed up in one line, and the instruments that need mending."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from tagcast.reasons import InputFault
from tagcast.report.trends.episodes import Episode, merged
from tagcast.wording.status import FAULT_NAMES

Period = tuple[int, int]

# These say that the process has moved, which no mechanic can mend.
_OF_THE_PROCESS = {
    InputFault.OUTSIDE_WHAT_WAS_LEARNED,
    InputFault.OUT_OF_LINE,
    InputFault.STEP,
    InputFault.JUST_BACK,
}
# An instrument needs mending from this many episodes, or from this share and number of ticks. Less is a glitch.
_LEAST_EPISODES, _LEAST_SHARE, _LEAST_TICKS = 10, 0.002, 10


@dataclass(frozen=True)
class Instrument:
    """What went wrong with one input over the report's period."""

    tag: str
    episodes: list[Episode]  # of any fault
    broken: list[Episode]  # those that point to the instrument, and not to the process
    share: float  # of the period, that those took
    ticks_not_good: int  # forecasts whose status it lowered
    needs_mending: bool

    @property
    def longest(self) -> Episode:
        return max(self.broken or self.episodes, key=lambda each: each.end - each.start)


def instruments(
    faults: Iterable[Episode], causes: Sequence[Episode], outages: Sequence[Period], length: int, ticks: int
) -> list[Instrument]:
    """The worst first. `causes` are why forecasts were not good, and the period has this `length` and `ticks`.

    A fault that lies mostly within an outage is the outage's, and not the instrument's.
    """
    causes = [each for each in causes if is_about_an_input(each)]
    by_tag: dict[str, list[Episode]] = {}
    for episode in merged(_outside(faults, outages), _outside(causes, outages)):
        by_tag.setdefault(episode.reason.tags[0], []).append(episode)
    lowered: Counter[str] = Counter()
    for episode in _outside(causes, outages):
        lowered[episode.reason.tags[0]] += episode.ticks
    found = []
    for tag, episodes in by_tag.items():
        broken = [each for each in episodes if each.reason.code not in _OF_THE_PROCESS]
        share = sum(each.end - each.start for each in broken) / max(length, 1)
        needs_mending = len(broken) >= _LEAST_EPISODES or (share >= _LEAST_SHARE and share * ticks >= _LEAST_TICKS)
        found.append(Instrument(tag, episodes, broken, min(share, 1), lowered[tag], needs_mending))
    return sorted(found, key=lambda each: (not each.needs_mending, -each.share, -each.ticks_not_good))


def is_about_an_input(episode: Episode) -> bool:
    return isinstance(episode.reason.code, InputFault) and bool(episode.reason.tags)


def fault_counts(episodes: Iterable[Episode]) -> str:
    """Such as "frozen 3 times, spike once", the fault that lasted longest first."""
    counts: Counter[InputFault] = Counter()
    lengths: Counter[InputFault] = Counter()
    for each in episodes:
        fault = InputFault(each.reason.code)
        counts[fault] += 1
        lengths[fault] += each.end - each.start
    times = {fault: "once" if count == 1 else f"{count:,} times" for fault, count in counts.items()}
    return ", ".join(f"{FAULT_NAMES[fault]} {times[fault]}" for fault, _ in lengths.most_common())


def _outside(episodes: Iterable[Episode], outages: Sequence[Period]) -> list[Episode]:
    """Those that lie less than half within the outages."""
    if not outages:
        return list(episodes)
    edges = np.ravel(sorted(outages))
    lost_by_edge = np.cumsum(np.diff(edges, prepend=edges[0]) * (np.arange(len(edges)) % 2))

    def lost_within(episode: Episode) -> float:
        before, after = np.interp(episode.period, edges, lost_by_edge)
        return float(after - before)

    return [each for each in episodes if 2 * lost_within(each) <= each.end - each.start]
