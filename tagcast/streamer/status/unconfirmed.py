"""Remembers each input's steps until lab results sampled afterwards agree with their forecasts.

A transmitter with a new range looks just like a real step in the process, and only the lab can tell them apart.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tagcast.arrays import Floats, Mask, Times
from tagcast.snapshot import StepState
from tagcast.streamer.inputs import Flag, Readings
from tagcast.streamer.status.track_record import TrackRecord
from tagcast.times import DAY, NEVER

_SHARE, _SHARE_IF_MILD = 0.4, 0.3  # of a step's size counts, since most steps are real
_MILD = 1.5  # times its limit. Sound tags make such steps by chance, so one result that agrees confirms them
# Once results have confirmed a step of an input, such as at a new ore pile, steps of that kind are its habit.
_LIKE_A_REAL_STEP, _FAMILIAR_FOR = 2.0, 60 * DAY  # times its size and its rarity
# A step of up to so many times its limit may be noise. It speaks only for those about as slight, and not for long.
_BY_CHANCE, _FAMILIAR_IF_BY_CHANCE = 1.2, 5 * DAY
_SUSPECT_FOR = 30 * DAY  # after a step that results refuted, none of half its size or more is trusted


class UnconfirmedSteps:
    """The dictionaries are by the input's name."""

    def __init__(self, names: tuple[str, ...]) -> None:
        self._names = names
        self.open: dict[str, StepState] = {}
        self.real: dict[str, StepState] = {}  # the largest of late that results have confirmed
        self.refuted: dict[str, StepState] = {}  # the last after which results clearly missed their forecasts

    def restore(
        self, open_steps: Mapping[str, StepState], real: Mapping[str, StepState], refuted: Mapping[str, StepState]
    ) -> None:
        self.open = {name: step for name, step in open_steps.items() if name in self._names}
        self.real = {name: step for name, step in real.items() if name in self._names}
        self.refuted = {name: step for name, step in refuted.items() if name in self._names}

    def follow(
        self, readings: Readings, track_record: TrackRecord, response_times: Callable[[Mask], Times]
    ) -> Readings:
        """Takes all rows in order, and marks the steps that are open at each.

        `response_times` is asked once, about all the inputs that jump.
        """
        self._close(int(readings.times[0]), track_record)
        if not (readings.steps.any() or readings.returns.any()):
            return self.mark(readings)
        steps = self._unfamiliar(readings)
        jumps = (steps != 0) | (readings.returns != 0)
        jumping, marked = np.asarray(jumps.any(axis=0)), _to_mark(readings)
        delays = response_times(jumping).tolist()
        for column in sorted({*map(self._names.index, self.open), *np.flatnonzero(jumping).tolist()}):
            name, starts = self._names[column], np.flatnonzero(jumps[:, column]).tolist()
            for start, end in zip([0, *starts], [*starts, len(jumps)], strict=True):
                if start < end and jumps[start, column]:
                    time, at = int(readings.times[start]), (start, column)
                    self._add(name, time, delays[column], steps[at], readings.rarities[at], readings.returns[at])
                if name in self.open:
                    _mark(marked[start:end], [column], [self.open[name]])
        return marked

    def mark(self, readings: Readings) -> Readings:
        """Marks the steps that are open now, and changes nothing."""
        if not self.open:
            return readings
        marked = _to_mark(readings)
        _mark(marked, list(map(self._names.index, self.open)), list(self.open.values()))
        return marked

    def _close(self, now: int, track_record: TrackRecord) -> None:
        for name, step in list(self.open.items()):
            if step.rarity and track_record.refutes(step.since):
                self.refuted[name] = replace(step, earlier=None)
            if (not step.net and step.shows_at < now) or _is_confirmed(step, track_record):
                del self.open[name]
                self._note_real(name, step, track_record)
            elif step.earlier and _is_confirmed(step.earlier, track_record):
                # Otherwise an input that steps more often than the lab samples would never be trusted.
                self._note_real(name, step.earlier, track_record)
                self.open[name] = replace(step, net=step.net - step.earlier.net, earlier=None)

    def _note_real(self, name: str, step: StepState, track_record: TrackRecord) -> None:
        if not step.net or track_record.missed_at >= step.since:  # the models may just have learned the fault
            return
        if self._is_like_a_fault(name, np.array(step.net), np.array(step.since)):
            return  # the end of a fault is confirmed too, and is no habit
        step = replace(step, earlier=None)
        known = self.real.get(name)
        if not known or abs(step.net) > abs(known.net) or step.since > _familiar_until(known):
            self.real[name] = step
        elif _LIKE_A_REAL_STEP * abs(step.net) > abs(known.net):
            self.real[name] = replace(known, rarity=max(known.rarity, step.rarity))

    def _is_like_a_fault(self, name: str, sizes: Floats, times: Times) -> Mask:
        fault = self.refuted.get(name)
        if fault is None:
            return np.zeros_like(sizes, bool)
        return (_LIKE_A_REAL_STEP * abs(sizes) >= fault.passing) & (times <= fault.since + _SUSPECT_FOR)

    def _unfamiliar(self, readings: Readings) -> Floats:
        """The steps, without those that are like one that was real."""
        steps = readings.steps.copy()
        for column in np.flatnonzero(steps.any(axis=0)).tolist():
            name = self._names[column]
            real = self.real.get(name)
            if real is None:
                continue
            alike = abs(steps[:, column]) <= _LIKE_A_REAL_STEP * abs(real.net)
            base = 1 if real.rarity <= _BY_CHANCE else 0
            alike &= readings.rarities[:, column] - base <= _LIKE_A_REAL_STEP * (real.rarity - base)
            alike &= ~self._is_like_a_fault(name, steps[:, column], readings.times)
            steps[alike & (readings.times <= _familiar_until(real)), column] = 0
        return steps

    def _add(self, name: str, time: int, response_time: int, step: float, rarity: float, returned: float) -> None:
        """A step back undoes a step, once both have passed through the lags."""
        before = self.open.get(name, StepState(NEVER, 0.0, 0.0, time, 0.0))
        still_passing = before.passing if time <= before.shows_at else 0.0
        self.open[name] = StepState(
            shows_at=time + response_time,
            net=float(before.net + step),
            passing=float(max(abs(before.net + step), abs(returned), abs(before.net), still_passing)),
            since=before.since,
            rarity=float(max(before.rarity, rarity if step else 0)),
            earlier=before.earlier or self.open.get(name),
        )


def _familiar_until(real: StepState) -> int:
    return real.since + (_FAMILIAR_IF_BY_CHANCE if real.rarity <= _BY_CHANCE else _FAMILIAR_FOR)


def _is_confirmed(step: StepState, track_record: TrackRecord) -> bool:
    if step.rarity <= _MILD and track_record.all_agree_since(step.since, until=step.shows_at):
        return True
    return step.shows_at <= track_record.agreed_from


def _to_mark(readings: Readings) -> Readings:
    return replace(
        readings, flags=readings.flags.copy(), sizes=readings.sizes.copy(), shows_at=readings.shows_at.copy()
    )


def _mark(readings: Readings, columns: list[int], steps: list[StepState]) -> None:
    """Fills these inputs' columns in place. Any other fault that one has keeps its name."""
    shows_at = np.array([step.shows_at for step in steps])
    net, passing, share = np.array([(abs(step.net), step.passing, _share(step)) for step in steps]).T
    size = np.maximum(net, passing * (readings.times[:, None] <= shows_at))
    flags, named = readings.flags[:, columns], np.where(net > 0, Flag.STEP, Flag.JUST_BACK)
    readings.flags[:, columns] = np.where((size > 0) & (flags == Flag.OK), named, flags)
    readings.sizes[:, columns] = np.maximum(readings.sizes[:, columns], share * size)
    readings.shows_at[:, columns] = shows_at


def _share(step: StepState) -> float:
    return _SHARE_IF_MILD if 0 < step.rarity <= _MILD else _SHARE
