"""The simulated plants that closed_loop.py steers, and what its operator knows of each."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from tagcast.events import Sample
from tagcast.simulator import SimulatedPlant, Sinter, TagInfo
from tagcast.simulator.chance import Disturbances, stream
from tagcast.simulator.plant import START, Row
from tagcast.simulator.sinter import LIME_GAIN, SENSORS
from tagcast.times import MINUTE


class Process(NamedTuple):
    """A plant, with the truth about its setpoint."""

    make: Callable[[int, Iterable[str]], SimulatedPlant]  # from a seed and the simulator's faults
    sensor: dict[str, Any]
    row: int  # ms from one row to the next
    followed_every: int  # rows: how often the advice is taken
    days: int  # of history, and again of scoring
    setpoint: float  # at the start
    gain: float
    shown: np.ndarray  # the share of a move that the product shows, by running rows since
    typo: float  # the operator ignores a result this far from target
    main: str  # the input that matters most
    second: str
    idle: str


class Bleaching(SimulatedPlant):
    """A bleaching tower, unlike the sinter strand in all that the advice has to find out.

    More chemical lowers the kappa number, by ever less. Mixing follows the dead time. The incoming kappa is measured
    an hour upstream, the chemical's flow follows its setpoint, and the lab is slow. A daily cycle and steps in the wood
    go unmeasured.
    """

    SETPOINT, GAIN, ROW = 20.0, -0.24, 10 * MINUTE
    DEAD_ROWS, UPSTREAM_ROWS, MIXING_ROWS, LAB_ROWS, LAB_DELAY = 9, 6, 4, 24, 120 * MINUTE
    NAMES = ("chemical", "chemical_flow", "kappa_in", "temperature", "level")

    def __init__(self, seed: int, faults: Iterable[str]) -> None:
        tags = [TagInfo("chemical", limits=(0, 50)), *map(TagInfo, self.NAMES[1:]), TagInfo("kappa", role="lab")]
        super().__init__("bleaching", tags, {}, START, seed, faults)
        measured, noise = [(1.5, 60), (2.0, 100), (5.0, 30), (0.3, 40)], [(0.2, 0), (0.2, 0), (0.1, 0)]
        self._disturbances = Disturbances(stream(seed, "bleaching"), [*measured, (0.12, 200), *noise])
        self._wood, self._lab = stream(seed, "wood"), stream(seed, "lab")
        self._incoming: deque[float] = deque(maxlen=self.UPSTREAM_ROWS + 1)
        self._tower: deque[float] = deque(maxlen=self.DEAD_ROWS + 1)
        self._kappa, self._wood_effect, self._rows, self.running = 6.0, 0.0, 0, True

    def truth(self) -> dict[str, float]:
        return {"kappa": self._kappa}

    def _row(self) -> Row:
        self.next_time, self._rows = self.now + self.ROW, self._rows + 1
        kappa_in, warmth, level, feeder, drift, *noise = next(self._disturbances)
        setpoint = self._written.get("chemical", self.SETPOINT)
        if self._wood.random() < 1 / 600:
            self._wood_effect = self._wood.normal(0, 0.25)
        self._incoming.append(16 + kappa_in)
        made = 0.375 * self._incoming[0] * math.exp(-0.04 * (setpoint + feeder - self.SETPOINT) - 0.015 * warmth)
        self._tower.append(made + drift + self._wood_effect + 0.08 * math.sin(2 * math.pi * self._rows / 144))
        self._kappa += (self._tower[0] - self._kappa) * (1 - math.exp(-1 / self.MIXING_ROWS))
        if self._rows % self.LAB_ROWS == 0:
            result = round(self._kappa + self._lab.normal(0, 0.1), 1)
            if reported := self.faults.spoil_lab("kappa", result, self.LAB_DELAY):
                self._report(Sample("kappa", self.now, reported[0]), self.now + reported[1])
        values = [setpoint, setpoint + feeder + noise[2], 16 + kappa_in + noise[0], 70 + warmth + noise[1], 60 + level]
        self.faults.spoil_readings(self.now, values, self._instruments)
        return values


class Tank(SimulatedPlant):
    """A tank whose content integrates the gap between a dose and a measured load, after a dead time."""

    SETPOINT, ROW, DEAD_ROWS, LAB_ROWS, LAB_DELAY = 10.0, 10 * MINUTE, 6, 12, 30 * MINUTE
    GAIN = 1.0  # over one lab interval
    NAMES = ("dose", "load", "temperature", "pressure")

    def __init__(self, seed: int, faults: Iterable[str]) -> None:
        tags = [TagInfo("dose", limits=(0, 20)), *map(TagInfo, self.NAMES[1:]), TagInfo("content", role="lab")]
        super().__init__("tank", tags, {}, START, seed, faults)
        self._disturbances = Disturbances(stream(seed, "tank"), [(0.4, 100), (2, 50), (1, 30), (0.15, 300), (0.05, 0)])
        self._lab, self._pipe = stream(seed, "lab"), deque[float](maxlen=self.DEAD_ROWS + 1)
        self._content, self._rows = 50.0, 0

    def truth(self) -> dict[str, float]:
        return {"content": self._content}

    def _row(self) -> Row:
        self.next_time, self._rows = self.now + self.ROW, self._rows + 1
        load, warmth, pressure, leak, noise = next(self._disturbances)
        dose = self._written.get("dose", self.SETPOINT)
        self._pipe.append(dose - self.SETPOINT - load - leak)
        self._content += self.GAIN * self._pipe[0] / self.LAB_ROWS
        if self._rows % self.LAB_ROWS == 0:
            result = round(self._content + self._lab.normal(0, 0.1), 2)
            self._report(Sample("content", self.now, result), self.now + self.LAB_DELAY)
        return [dose, 10 + load + noise, 40 + warmth, 5 + pressure]


_TANK_SENSOR = {
    "lab": "content",
    "lab_stamp": "sampled",
    "lab_delay": "30min",
    "inputs": list(Tank.NAMES),
    "every": "10min",
    "advice": {"tag": "dose", "target": 50.0, "limits": [5, 15], "max_step": 0.5, "gain": [0.5, 3], "dead_time": "1h"},
}
_BLEACHING_SENSOR = {
    "lab": "kappa",
    "lab_stamp": "sampled",
    "lab_delay": "2h",
    "inputs": list(Bleaching.NAMES),
    "every": "10min",
    "advice": {
        "tag": "chemical",
        "target": 6.0,
        "limits": [8.0, 34.0],
        "max_step": 1.0,
        "gain": [-0.4, -0.15],
        "dead_time": "2h",
    },
}
PROCESSES = {
    "sinter": Process(
        make=lambda seed, faults: Sinter(seed, faults, operator=False),
        sensor=SENSORS["basicity"] | {"horizons": []},
        row=MINUTE,
        followed_every=15,
        days=15,
        setpoint=9.5,
        gain=LIME_GAIN,
        shown=np.cumsum(np.maximum(0, 45 - abs(np.arange(181) - 135))) / 45**2,
        typo=0.5,
        main="ore_sio2",
        second="ore_cao",
        idle="mix_temp",
    ),
    "bleaching": Process(
        make=Bleaching,
        sensor=_BLEACHING_SENSOR,
        row=Bleaching.ROW,
        followed_every=3,
        days=20,
        setpoint=Bleaching.SETPOINT,
        gain=Bleaching.GAIN,
        shown=1 - np.exp(-(np.arange(60) + 1 - Bleaching.DEAD_ROWS).clip(0) / Bleaching.MIXING_ROWS),
        typo=4.0,
        main="kappa_in",
        second="temperature",
        idle="level",
    ),
    "tank": Process(
        make=Tank,
        sensor=_TANK_SENSOR,
        row=Tank.ROW,
        followed_every=3,
        days=15,
        setpoint=Tank.SETPOINT,
        gain=Tank.GAIN,
        shown=(np.arange(30 * 144) + 1 - Tank.DEAD_ROWS).clip(0) / Tank.LAB_ROWS,
        typo=math.inf,
        main="load",
        second="temperature",
        idle="pressure",
    ),
}
