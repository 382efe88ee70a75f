"""A sensor's process tags, from raw samples to checked rows in its window."""

import math
import zlib
from collections.abc import Collection, Mapping

import numpy as np

from tagcast.config import SensorConfig, Tag
from tagcast.events import HealthChange, Sample, Series
from tagcast.snapshot import InputsState
from tagcast.streamer.arrays import Flags, Mask, Times
from tagcast.streamer.inputs.buffer import SampleBuffer
from tagcast.streamer.inputs.checks import CheckedRows, Flag, SignalChecks
from tagcast.streamer.inputs.window import InputWindow
from tagcast.streamer.labels import label, labels_of
from tagcast.times import NEVER

_MAX_GRADE_NAMES = 1000
_FEW_FROZEN = 1 / 3  # of the inputs


def grade_code(label: str) -> float:
    """A grade's name as a number, the same in every run. 0 is no grade."""
    return float(zlib.crc32(label.encode(errors="replace")) + 1)


class InputReader:
    """Buffers the samples of a sensor's process tags, and reads them into checked rows at set times.

    `other_labs` carry the results of other sensors. As an input, such a tag counts from its arrival.
    """

    def __init__(self, config: SensorConfig, tags: Mapping[str, Tag], other_labs: Collection[str]) -> None:
        self._other_labs = other_labs
        self._on_change = {name for name, tag in tags.items() if tag.on_change}
        self.grade_names: dict[float, str] = {}  # by code
        self.names = config.model_inputs
        self._running, self._grade = config.running, config.grade
        known = {name: tags.get(name) or Tag() for name in self.names}
        self._calcs = {name: tag.calc for name, tag in known.items() if tag.calc}
        sources = [tag for calc in self._calcs.values() for tag in calc.tags]
        self._measured = list(dict.fromkeys([*(name for name in self.names if name not in self._calcs), *sources]))
        self._modes = [*(config.running.tags if config.running else ()), *([config.grade] if config.grade else ())]
        # Every tag that can be named in a reason: the inputs first.
        self.watched = list(dict.fromkeys([*self.names, *self._measured, *self._modes]))
        self._buffers = {name: SampleBuffer() for name in self.watched if name not in self._calcs}
        self.tags = dict.fromkeys(self._buffers)
        self.window = InputWindow(self.names)
        self.flags = np.full(len(self.watched), Flag.NO_DATA, np.uint8)  # those of the newest row
        self._reported = np.zeros_like(self.flags)
        steered = {move.tag: move.limits for move in config.moves}
        self._checks = SignalChecks(
            {name: tags.get(name) or Tag() for name in self._measured}, steered, config.lab_delay
        )
        # The sources' own checks see to silence and freezing.
        derived = {
            name: known[name].model_copy(update={"on_change": True, "frozen_after": False}) for name in self._calcs
        }
        self._calc_checks = SignalChecks(derived, {}, config.lab_delay)
        checked = [*self._measured, *self._calcs]
        self._order = np.array([checked.index(name) for name in self.names], int)
        self._places = np.array([self.watched.index(name) for name in checked], int)

    def add(self, sample: Sample, now: int) -> bool:
        """False when the sample is dropped, because too many wait already."""
        tag, buffer = sample.tag, self._buffers[sample.tag]
        time = now if sample.time is None or tag in self._other_labs else sample.time
        value = self._code_of(label(sample.value)) if tag == self._grade else float(sample.value)
        if sample.kind == "initial" and not math.isnan(value):
            buffer.recover()
            time = max(time, buffer.newest) if tag in self._on_change else time
        return buffer.add(time, value)

    def add_series(self, tag: str, series: Series) -> None:
        values = np.array([self._code_of(name) for name in labels_of(series)]) if tag == self._grade else series.values
        self._buffers[tag].add_many(series.times if series.arrived is None else series.arrived, values)

    def first_stamp(self) -> int | None:
        """That of the oldest sample that waits to be read."""
        return min((int(times[0]) for each in self._buffers.values() if len(times := each.waiting())), default=None)

    @property
    def grade(self) -> float:
        """The code of the present grade."""
        return float(self.window["grade"][-1]) if len(self.window) else 0.0

    def file_late(self) -> None:
        """Files the samples whose rows have been read already, so that they still serve for pairing."""
        for column, name in enumerate(self._measured):
            times, values = self._buffers[name].late(self.window.end)
            if len(times) and name in self.names and (sound := self._checks.believable(column, values)).any():
                silence = self._checks.longest_silence(column)
                self.window.revise(self.names.index(name), times[sound], values[sound], silence)

    def read(self, times: Times) -> tuple[Flags, list[HealthChange]]:
        """Adds a row to the window at each time. Gives the flags of the watched tags, and where they changed."""
        read = {name: buffer.read(times) for name, buffer in self._buffers.items()}
        flags = np.zeros((len(times), len(self.watched)), np.uint8)
        for name in self._modes:
            values, _, bad = read[name]
            flags[:, self.watched.index(name)] = np.where(bad, Flag.BAD_QUALITY, np.isnan(values) * Flag.NO_DATA)
        running: Mask = np.ones(len(times), bool)
        if self._running:
            running = self._running({name: read[name][0] for name in self._running.tags}) != 0
        raw, stamps, bad = (
            np.array([read[name][part] for name in self._measured], kind).reshape(-1, len(times)).T.copy()
            for part, kind in enumerate((float, np.int64, bool))
        )
        checked = self._checks.run(times, raw, stamps, bad, running)
        cadence = np.fmin.reduce(checked.cadence, axis=1, initial=np.nan)
        if self._calcs:
            checked = self._with_calcs(times, checked, running)
        flags[:, self._places] = checked.flags
        # One frozen instrument is better estimated from the others. When many freeze, the plant may just be at rest.
        frozen = flags[:, : len(self.names)] == Flag.FROZEN
        frozen &= frozen.sum(axis=1, keepdims=True) <= _FEW_FROZEN * len(self.names)
        self.window.extend(
            {
                "time": times,
                "running": running,
                "grade": np.nan_to_num(read[self._grade][0]) if self._grade else np.zeros(len(times)),
                "cadence": cadence,
                "value": checked.values[:, self._order],
                "stamp": checked.stamps[:, self._order],
                "lost": checked.lost[:, self._order] | frozen,
            }
        )
        return flags, self._note_health(times, flags)

    def _with_calcs(self, times: Times, measured: CheckedRows, running: Mask) -> CheckedRows:
        named = dict(zip(self._measured, measured.values.T, strict=True))
        sources = [[self._measured.index(tag) for tag in calc.tags] for calc in self._calcs.values()]
        values = np.column_stack([calc(named) for calc in self._calcs.values()])
        stamps = np.column_stack([measured.stamps[:, columns].max(axis=1) for columns in sources])
        lost = np.column_stack([measured.lost[:, columns].any(axis=1) for columns in sources])
        derived = self._calc_checks.run(times, values, stamps, np.zeros_like(lost), running)
        return CheckedRows(
            np.hstack([measured.values, derived.values]),
            np.hstack([measured.stamps, derived.stamps]),
            np.hstack([measured.flags, derived.flags]),
            np.hstack([measured.lost, derived.lost | lost]),
            measured.cadence,
        )

    def snapshot(self) -> InputsState:
        statistics = self._checks.snapshot() | self._calc_checks.snapshot()
        buffers = {name: buffer.snapshot() for name, buffer in self._buffers.items()}
        return InputsState(self._checks.rows, statistics, buffers, list(self.grade_names.values()))

    def restore(self, state: InputsState, now: float) -> None:
        """A tag that is sent on change may have changed unseen, so it is bad until its standing value comes."""
        for checks in (self._checks, self._calc_checks):
            checks.restore(state.statistics, state.rows)
        for name in state.grades:
            self._code_of(name)
        for name, buffer in self._buffers.items():
            if name in state.buffers:
                buffer.restore(state.buffers[name], now)
                if name in self._on_change and buffer.newest > NEVER:
                    buffer.add(max(buffer.newest, self.window.end) + 1, np.nan)

    def _code_of(self, grade: str) -> float:
        if not grade:
            return math.nan
        code = grade_code(grade)
        if len(self.grade_names) < _MAX_GRADE_NAMES:
            self.grade_names[code] = grade
        return code

    def _note_health(self, times: Times, flags: Flags) -> list[HealthChange]:
        rows, columns = np.nonzero(flags != np.vstack([self._reported, flags[:-1]]))
        self.flags = self._reported = flags[-1].copy()
        return [
            HealthChange(int(times[row]), self.watched[column], Flag(flags[row, column]).fault)
            for row, column in zip(rows.tolist(), columns.tolist(), strict=True)
        ]
