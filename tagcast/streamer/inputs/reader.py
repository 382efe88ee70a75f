"""A sensor's process tags, from raw samples to checked rows in its window."""

import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from tagcast.arrays import Flags, Floats, Mask, Times
from tagcast.config import SensorConfig, Tag
from tagcast.events import Sample, Series
from tagcast.snapshot import InputsState
from tagcast.streamer.inputs.buffer import SampleBuffer
from tagcast.streamer.inputs.checks import CheckedRows, Flag, SignalChecks
from tagcast.streamer.inputs.modes import ModeTags
from tagcast.streamer.inputs.readings import Readings
from tagcast.streamer.inputs.source_clock import SourceClock
from tagcast.streamer.inputs.window import InputWindow
from tagcast.streamer.labels import labels_of
from tagcast.times import NEVER

_Columns = tuple[Floats, Times, Mask]  # what `SampleBuffer.read` gives


class InputReader:
    """Buffers the samples of a sensor's process tags, and reads them into checked rows at set times.

    `other_labs` carry the results of other sensors. As an input, such a tag counts from its arrival.
    """

    def __init__(self, config: SensorConfig, tags: Mapping[str, Tag], other_labs: Collection[str]) -> None:
        self.names, self._grade = config.model_inputs, config.grade
        known = {name: tags.get(name) or Tag() for name in self.names}
        self._calcs = {name: tag.calc for name, tag in known.items() if tag.calc}
        sources = [tag for calc in self._calcs.values() for tag in calc.tags]
        self._measured = list(dict.fromkeys([*(name for name in self.names if name not in self._calcs), *sources]))
        self._modes = ModeTags(config, tags)
        self.grade_names = self._modes.grade_names
        # Every tag that can be named in a reason, the inputs first; and for each, the inputs that depend on it.
        self.watched = list(dict.fromkeys([*self.names, *self._measured, *self._modes.names]))
        made_of = [{name, *(self._calcs[name].tags if name in self._calcs else ())} for name in self.names]
        self.feeds: Mask = np.array([[tag in parts for parts in made_of] for tag in self.watched], bool)
        self.feeds = self.feeds.reshape(len(self.watched), len(self.names))
        self.tags = {name: SampleBuffer() for name in self.watched if name not in self._calcs}
        self.window = InputWindow(self.names)
        self._flags, self._decisive = np.zeros(len(self.watched), np.uint8), np.zeros(len(self.watched), bool)
        self._clocks = {name: SourceClock() for name in self.tags}
        self._on_change = {name for name in self.tags if name in tags and tags[name].on_change}
        self._newest_labs = dict.fromkeys(other_labs, NEVER)  # the stamp of each one's newest sample
        steered = {move.tag: move.limits for move in config.moves}
        measured = {name: tags.get(name) or Tag() for name in self._measured}
        self._checks = SignalChecks(measured, steered, config.lab_delay)
        # The sources' own checks see to silence and freezing.
        derived = {"on_change": True, "frozen_after": False}
        calculated = {name: known[name].model_copy(update=derived) for name in self._calcs}
        self._calc_checks = SignalChecks(calculated, {}, config.lab_delay)
        checked = [*self._measured, *self._calcs]
        self._order = np.array([checked.index(name) for name in self.names], int) if self._calcs else slice(None)
        self._places, self._mode_places = (self._places_of(names) for names in (checked, self._modes.names))

    @property
    def grade(self) -> float:
        """The code of the present grade."""
        return float(self.window["grade"][-1]) if len(self.window) else 0.0

    def add(self, sample: Sample, now: int) -> tuple[int, float] | None:
        """Gives the time and the number that it is filed under. None if it is dropped, because too many wait."""
        tag, buffer = sample.tag, self.tags[sample.tag]
        time = now if sample.time is None else sample.time
        value = self._modes.code_of(sample.value) if tag == self._grade else float(sample.value)
        if tag in self._newest_labs:
            if sample.time is not None and sample.time < self._newest_labs[tag] + (sample.kind == "historical"):
                return now, buffer.value  # a late or corrected result is not the present quality
            self._newest_labs[tag], time = sample.time or self._newest_labs[tag], now
        elif sample.kind == "live" and sample.time is not None and not math.isnan(value):
            time = self._clocks[tag].time_of(time, now)
        if sample.kind == "initial" and not math.isnan(value):
            buffer.recover()
            time = max(time, buffer.newest) if tag in self._on_change else time
            self._clocks[tag].start_from(time)
        return (time, value) if buffer.add(time, value) else None

    def add_series(self, tag: str, series: Series) -> tuple[Times, Floats]:
        """Gives the times and numbers that it is filed under. A lab's series counts from its arrivals."""
        times, values = series.times, series.values
        if tag == self._grade:
            codes = {name: self._modes.code_of(name) for name in dict.fromkeys(labels_of(series))}
            values = np.array([codes[name] for name in labels_of(series)])
        if series.arrived is not None:
            order = series.arrived.argsort(kind="stable")
            order = order[times[order] >= np.maximum.accumulate(times[order])]
            times, values = series.arrived[order], values[order]
        self.tags[tag].add_many(times, values)
        return times, values

    def first_stamp(self) -> int | None:
        """That of the oldest sample that waits to be read."""
        waiting = [buffer.waiting() for buffer in self.tags.values()]
        return min((int(times[0]) for times in waiting if len(times)), default=None)

    def file_late(self) -> None:
        """Files the samples whose rows have been read already, so that they still serve for pairing."""
        for column, name in enumerate(self._measured):
            times, values = self.tags[name].late(self.window.end)
            if not len(times) or name not in self.names:
                continue
            sound = self._checks.believable(column, values)
            if sound.any():
                silence = self._checks.longest_silence(column)
                self.window.revise(self.names.index(name), times[sound], values[sound], silence)

    def read(self, times: Times) -> Readings:
        """Adds a row to the window at each time."""
        read = {name: buffer.read(times) for name, buffer in self.tags.items()}
        flags: Flags = np.zeros((len(times), len(self.watched)), np.uint8, order="F")
        decisive = np.zeros(flags.shape, bool)
        modes = self._modes.checks.run(times, *_stack(read, self._modes.names, times), np.ones(len(times), bool))
        running, grade, target = self._modes.read(modes)
        checked = self._checks.run(times, *_stack(read, self._measured, times), running)
        cadence = np.fmin.reduce(checked.cadence, axis=1, initial=np.nan)
        if self._calcs:
            checked = self._with_calcs(times, checked, running)
        flags[:, self._places] = checked.flags
        for column, name in enumerate(self.watched):
            since = self._clocks[name].doubted_from if name in self._clocks else None
            if since is not None:
                flags[times >= since, column] = Flag.CLOCK_SET_BACK
        if self._modes.names:
            mode_flags = np.where(modes.flags != Flag.OK, modes.flags, flags[:, self._mode_places])
            untrusted = (modes.flags != Flag.OK) | (mode_flags == Flag.CLOCK_SET_BACK)
            flags[:, self._mode_places], decisive[:, self._mode_places] = mode_flags, untrusted & self._modes.decisive
        inputs = CheckedRows._make(column[:, self._order] for column in checked)
        row = {"time": times, "running": running, "grade": grade, "cadence": cadence}
        self.window.extend(row | {"value": inputs.values, "stamp": inputs.stamps, "lost": inputs.lost})
        self._flags, self._decisive = flags[-1].copy(), decisive[-1].copy()
        return Readings(
            times=times,
            running=running,
            target=target,
            flags=flags,
            decisive=decisive,
            current=inputs.values,
            lost=inputs.lost,
            sizes=inputs.sizes,
            steps=inputs.steps,
            rarities=inputs.rarities,
            shows_at=np.full(inputs.values.shape, NEVER),
            returns=inputs.returns,
        )

    def newest(self) -> Readings:
        """The window's last row again, without the steps that led to it."""
        times, running, values, lost = (self.window[name][-1:] for name in ("time", "running", "value", "lost"))
        flags, decisive, none = self._flags[None], self._decisive[None], np.zeros_like(values)
        target, long_ago = np.full(1, np.nan), np.full(values.shape, NEVER)
        return Readings(times, running, target, flags, decisive, values, lost, none, none, none, long_ago, none)

    def snapshot(self) -> InputsState:
        return InputsState(
            rows=self._checks.rows,
            statistics=self._checks.snapshot() | self._calc_checks.snapshot(),
            mode_statistics=self._modes.checks.snapshot(),
            flags={tag: flag for tag, flag in zip(self.watched, self._flags.tolist(), strict=True) if flag},
            buffers={name: buffer.snapshot() for name, buffer in self.tags.items()},
            grades=list(self.grade_names.values()),
        )

    def restore(self, state: InputsState, now: float) -> None:
        """A tag that is sent on change may have changed unseen, so it is bad until its present value comes."""
        for checks in (self._checks, self._calc_checks):
            checks.restore(state.statistics, state.rows)
        self._modes.checks.restore(state.mode_statistics, state.rows)
        if len(self.window):
            self._checks.recall(self.names, np.where(self.window["running"][:, None], self.window["value"], np.nan))
        self._flags = np.array([state.flags.get(tag, Flag.OK) for tag in self.watched], np.uint8)
        self._decisive[self._mode_places] = self._modes.decisive & (self._flags[self._mode_places] != Flag.OK)
        for name in state.grades:
            self._modes.code_of(name)
        for name, buffer in self.tags.items():
            if name in state.buffers:
                buffer.restore(state.buffers[name], now)
                self._clocks[name].start_from(buffer.newest)
                if name in self._on_change and buffer.newest > NEVER:
                    buffer.add(max(buffer.newest, self.window.end) + 1, np.nan)

    def _places_of(self, names: Sequence[str]) -> Times:
        return np.array([self.watched.index(name) for name in names], np.int64)

    def _with_calcs(self, times: Times, measured: CheckedRows, running: Mask) -> CheckedRows:
        named = dict(zip(self._measured, measured.values.T, strict=True))
        sources = [[self._measured.index(tag) for tag in calc.tags] for calc in self._calcs.values()]
        values = np.column_stack([calc(named) for calc in self._calcs.values()])
        stamps = np.column_stack([measured.stamps[:, columns].max(axis=1) for columns in sources])
        lost = np.column_stack([measured.lost[:, columns].any(axis=1) for columns in sources])
        derived = self._calc_checks.run(times, values, stamps, np.zeros_like(lost), running)
        derived = derived._replace(lost=derived.lost | lost)
        return CheckedRows._make(
            np.hstack([getattr(measured, name), getattr(derived, name)]) for name in derived._fields
        )


def _stack(read: Mapping[str, _Columns], names: Sequence[str], times: Times) -> _Columns:
    """These tags' values, stamps and bad marks, a column per tag. Each lies together, which is quicker to check."""
    values, stamps, bad = (
        np.array([read[name][part] for name in names], kind).reshape(-1, len(times)).T
        for part, kind in enumerate((float, np.int64, bool))
    )
    return values, stamps, bad
