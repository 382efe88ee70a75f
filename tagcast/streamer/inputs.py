"""A sensor's process tags, from raw samples to checked rows in its window."""

import zlib
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.config import SensorConfig, Tag
from tagcast.streamer.checks import Checked, Checks, Flag
from tagcast.streamer.feed import NEVER, Feed, Mask, Times
from tagcast.streamer.window import Window


def grade_code(label: str) -> float:
    """A grade's name as a number, the same in every run. 0 is no grade."""
    return float(zlib.crc32(label.encode(errors="replace")) + 1)


class Inputs:
    def __init__(self, config: SensorConfig, tags: Mapping[str, Tag]) -> None:
        self.names = config.model_inputs
        self._running, self._grade = config.running, config.grade
        known = {name: tags.get(name) or Tag() for name in self.names}
        self._calcs = {name: tag.calc for name, tag in known.items() if tag.calc}
        sources = [tag for calc in self._calcs.values() for tag in calc.tags]
        self._measured = list(dict.fromkeys([*(name for name in self.names if name not in self._calcs), *sources]))
        self._modes = [*(config.running.tags if config.running else ()), *([config.grade] if config.grade else ())]
        # Every tag that can be named in a reason: the inputs first.
        self.watched = list(dict.fromkeys([*self.names, *self._measured, *self._modes]))
        self.feeds = {name: Feed() for name in self.watched if name not in self._calcs}
        self.window = Window(len(self.names))
        self.flags = np.full(len(self.watched), Flag.NO_DATA, np.uint8)  # those of the newest row
        steered = {move.tag: move.limits for move in config.moves}
        self._checks = Checks({name: tags.get(name) or Tag() for name in self._measured}, steered, config.lab_delay)
        # The sources' own checks see to silence and freezing.
        derived = {
            name: known[name].model_copy(update={"on_change": True, "frozen_after": False}) for name in self._calcs
        }
        self._calc_checks = Checks(derived, {}, config.lab_delay)
        checked = [*self._measured, *self._calcs]
        self._order = np.array([checked.index(name) for name in self.names], int)
        self._places = np.array([self.watched.index(name) for name in checked], int)

    def file_late(self) -> None:
        for column, name in enumerate(self._measured):
            times, values = self.feeds[name].late(self.window.end)
            if len(times) and name in self.names and (sound := self._checks.believable(column, values)).any():
                silence = self._checks.longest_silence(column)
                self.window.revise(self.names.index(name), times[sound], values[sound], silence)

    def read(self, times: Times) -> NDArray[np.uint8]:
        """Adds a row to the window at each time, and gives the flags of the watched tags."""
        read = {name: feed.read(times) for name, feed in self.feeds.items()}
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
        frozen &= frozen.sum(axis=1, keepdims=True) * 3 <= len(self.names)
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
        self.flags = flags[-1].copy()
        return flags

    def _with_calcs(self, times: Times, measured: Checked, running: Mask) -> Checked:
        named = dict(zip(self._measured, measured.values.T, strict=True))
        sources = [[self._measured.index(tag) for tag in calc.tags] for calc in self._calcs.values()]
        values = np.column_stack([calc(named) for calc in self._calcs.values()])
        stamps = np.column_stack([measured.stamps[:, columns].max(axis=1) for columns in sources])
        lost = np.column_stack([measured.lost[:, columns].any(axis=1) for columns in sources])
        derived = self._calc_checks.run(times, values, stamps, np.zeros_like(lost), running)
        return Checked(
            np.hstack([measured.values, derived.values]),
            np.hstack([measured.stamps, derived.stamps]),
            np.hstack([measured.flags, derived.flags]),
            np.hstack([measured.lost, derived.lost | lost]),
            measured.cadence,
        )

    def state(self) -> dict[str, Any]:
        return {
            "rows": self._checks.rows,
            "habits": self._checks.state() | self._calc_checks.state(),
            "feeds": {name: feed.state() for name, feed in self.feeds.items()},
        }

    def restore(self, state: Mapping[str, Any], now: float, on_change: Collection[str]) -> None:
        """A tag that is sent `on_change` may have changed unseen, so it is bad until it is subscribed again."""
        for checks in (self._checks, self._calc_checks):
            checks.restore(state["habits"], state["rows"])
        for name, feed in self.feeds.items():
            if name in state["feeds"]:
                feed.restore(state["feeds"][name], now)
                if name in on_change and feed.newest > NEVER:
                    feed.add(max(feed.newest, self.window.end) + 1, np.nan)
