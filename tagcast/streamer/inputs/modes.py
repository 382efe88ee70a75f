"""The tags that steer a sensor and are no inputs of its models: the line's state, the grade and the advice's target."""

import math
import zlib
from collections.abc import Mapping

import numpy as np

from tagcast.arrays import Floats, Mask
from tagcast.config import SensorConfig, Tag
from tagcast.sentinels import is_sentinel
from tagcast.streamer.inputs.checks import CheckedRows, Flag, SignalChecks
from tagcast.streamer.labels import label

_MAX_GRADE_NAMES = 1000


def grade_code(name: str) -> float:
    """A grade's name as a number, the same in every run. 0 is no grade."""
    return float(zlib.crc32(name.encode(errors="replace")) + 1)


class ModeTags:
    """Checks them like any other tag, except that jumping is what they are for, and resting too for most."""

    def __init__(self, config: SensorConfig, tags: Mapping[str, Tag]) -> None:
        self._running, self._grade = config.running, config.grade
        self._target = config.advice.target_tag if config.advice else None
        self._grade_limits = (tags.get(self._grade or "") or Tag()).limits
        self.grade_names: dict[float, str] = {}  # by code
        resting = {"spike": False, "frozen_after": False}
        settings: dict[str, dict[str, object]] = {}
        if self._target:
            settings[self._target] = resting | {"on_change": True}
        settings |= {name: {"spike": False} for name in (self._running.tags if self._running else ())}
        if self._grade:
            settings[self._grade] = resting | {"limits": (0, math.inf)}  # any code is a sound one
        self.names = list(settings)
        self.decisive = np.array([name != self._target for name in self.names], bool)
        own = {name: (tags.get(name) or Tag()).model_copy(update=update) for name, update in settings.items()}
        self.checks = SignalChecks(own, {}, config.lab_delay)

    def code_of(self, grade: float | str) -> float:
        """NaN for what is no grade."""
        name = label(grade)
        try:
            number = float(name)
            low, high = self._grade_limits or (-math.inf, math.inf)
            if not low <= number <= high or (not self._grade_limits and is_sentinel(number)):
                return math.nan
        except ValueError:
            if not name:
                return math.nan
        code = grade_code(name)
        if len(self.grade_names) < _MAX_GRADE_NAMES:
            self.grade_names[code] = name
        return code

    def read(self, checked: CheckedRows) -> tuple[Mask, Floats, Floats]:
        """For each row: whether the line runs, the grade's code, and the target."""
        named, rows = dict(zip(self.names, checked.values.T, strict=True)), len(checked.values)
        running = self._running(named) != 0 if self._running else np.ones(rows, bool)
        grade = np.nan_to_num(named[self._grade]) if self._grade else np.zeros(rows)
        target = np.full(rows, np.nan)
        if self._target:
            target = np.where(checked.flags[:, self.names.index(self._target)] == Flag.OK, named[self._target], np.nan)
        return running, grade, target
