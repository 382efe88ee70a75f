"""A sinter strand, minute by minute. docs/sinter.md describes it; every constant is illustrative."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from tagcast.events import Sample
from tagcast.simulator.chance import Disturbances, stream
from tagcast.simulator.plant import START, Row, SimulatedPlant, TagInfo
from tagcast.times import DAY, HOUR, MINUTE

TARGET = 2.0
LIME_GAIN = 0.18  # basicity per point of lime, at the usual blend
LIME_LIMITS = (7.0, 12.0)
PRICES = {"coal_pct": 950.0}  # of one point, for an hour

TAGS = (
    TagInfo("lime_pct", "%", "Lime in the dry mix", limits=(5.0, 14.0)),
    TagInfo("coal_pct", "%", "Coal in the dry mix", limits=(2.5, 6.0), price=PRICES["coal_pct"]),
    TagInfo("second_water", "%", "Water added in the second mixer", limits=(0.0, 3.0)),
    TagInfo("bed_depth", "mm", "Depth of the bed", limits=(500.0, 900.0)),
    TagInfo("strand_speed", "m/min", "Speed of the strand; 0 in a stop", limits=(1.0, 3.5)),
    TagInfo("first_water", "%", "Moisture after the first mixer"),
    TagInfo("mix_temp", "°C", "Temperature of the mix"),
    TagInfo("ore_sio2", "%", "SiO2 in the ore, by the belt analyser"),
    TagInfo("ore_cao", "%", "CaO in the ore, by the belt analyser"),
    TagInfo("ore_feo", "%", "FeO in the ore, by the belt analyser"),
    TagInfo("basicity", "", "CaO/SiO2 of the sinter, by the lab", "lab"),
    TagInfo("tumbler", "%", "Tumbler strength of the sinter, by the lab", "lab"),
)

_SENSOR = {
    "lab_stamp": "sampled",
    "inputs": [tag.name for tag in TAGS if tag.role == "input"],
    "every": "1min",
    "running": "strand_speed > 0.5",
    "horizons": ["0s", "1h"],
}
_ADVICE = {
    "tag": "lime_pct",
    "target": TARGET,
    "limits": list(LIME_LIMITS),
    "max_step": 0.3,
    "gain": [0.1, 0.4],
    "dead_time": "135min",
}
_COAL = {"tag": "coal_pct", "limits": [3.0, 5.0], "max_step": 0.1, "gain": [2, 20], "dead_time": "135min"}
_WATER = {"tag": "second_water", "limits": [0.2, 2.2], "max_step": 0.1, "gain": [-3, 3], "dead_time": "135min"}
_LEAST_COAL = {"risk": 0.05, "priority": 2, **_COAL, "also": [_WATER]}
SENSORS: dict[str, dict[str, Any]] = {
    "basicity": {"lab": "basicity", "lab_delay": "50min", **_SENSOR, "spec": [1.9, 2.1], "advice": _ADVICE},
    "tumbler": {"lab": "tumbler", "lab_delay": "12h", **_SENSOR, "spec": [76, math.inf], "advice": _LEAST_COAL},
}

# What the crew sets anew about once a shift: (mean, standard deviation, decimals).
_CREW = {
    "coal_pct": (4.0, 0.18, 2),
    "second_water": (1.2, 0.2, 2),
    "bed_depth": (700.0, 20.0, 0),
    "strand_speed": (2.2, 0.1, 2),
}
# An ore pile's SiO2, CaO, FeO, and the moisture at which it granulates best: (mean, standard deviation).
_PILE = ((5.2, 0.25), (2.0, 0.25), (8.0, 1.0), (7.2, 0.25))
# Disturbances, as (standard deviation, time constant in minutes).
_MEASURED = ((0.2, 180), (4.0, 360), (0.12, 240), (0.12, 240), (0.4, 240))  # in the order of the instruments
_UNMEASURED = ((1.0, 720), (0.005, 120), (0.015, 1440), (0.3, 600))  # lime's CaO, lime feeder, coal's heat, cooling
_DRIFT = ((0.06, 4320), (0.5, 4320), (0.05, 4320), (0.05, 4320), (0.15, 4320))
_NOISE = ((0.05, 0), (0.4, 0), (0.04, 0), (0.04, 0), (0.12, 0))
# Minutes between samples, shortest and longest delay in minutes, the lab's own error, and its decimals.
_LABS = {"basicity": (120, 40, 60, 0.015, 3), "tumbler": (240, 720, 720, 0.25, 2)}

# The share of the product that was dosed 0, 1, ... 180 running minutes ago: a triangle from 90 to 180.
_AGES = np.maximum(0, 45 - np.abs(np.arange(181) - 135)) / 45**2
_SPAN = len(_AGES)
_WEIGHTS = np.tile(_AGES[::-1], 2)  # twice over, so that one slice fits the ring at any position


def oxides(lime: float, coal: float, ore_cao: float, ore_sio2: float, lime_cao: float = 85.0) -> tuple[float, float]:
    """CaO and SiO2, in kg per 100 kg of dry mix."""
    ore = 100 - lime - coal
    return (ore * ore_cao + lime * lime_cao + coal * 0.4) / 100, (ore * ore_sio2 + lime * 2.0 + coal * 6.0) / 100


def strength(
    coal: float, feo: float, water: float, best_water: float, temp: float, depth: float, speed: float, basicity: float
) -> float:
    """Tumbler strength, from the heat balance of the flame front and from how far down the bed it gets."""
    heat = 224.0 * coal + 8.4 * feo - 26.0 * water  # kJ per kg of mix
    regenerated = 0.38 * math.pow(depth / 700, 0.3)
    peak = temp + heat / (1 - regenerated)  # at 1 kJ/(kg K)
    bonding = math.exp(-(((peak - 1340) / 260) ** 2))
    front = 22.0 * math.exp(-(((water - best_water) / 2.5) ** 2)) * math.pow(700 / depth, 0.4)  # mm/min
    burn_through = front * 75.0 / speed / depth
    sintered = 1 / (1 + math.exp((0.75 - burn_through) / 0.09))
    return 62.0 + 17.0 * bonding * sintered * math.pow(2.2 / speed, 0.2) + 3.0 * (basicity - TARGET)


class Sinter(SimulatedPlant):
    """The strand. With `operator`, lime is corrected from each basicity result until something writes to it.

    >>> plant = Sinter(seed=1)
    >>> history = plant.record(days=1)
    >>> len(history.rows), len(history.series["basicity"].times)
    (1440, 11)
    >>> plant.write("lime_pct", 9.8)
    >>> plant.step()[0][:3]
    ('lime_pct', 1710201600000, 9.8)
    """

    def __init__(self, seed: int = 1, faults: Iterable[str] = (), start: int = START, operator: bool = True) -> None:
        super().__init__("sinter", TAGS, SENSORS, start, seed, faults)
        self.running = True
        self._operator = operator
        self._setpoints = {"lime_pct": 9.5}
        self._disturbances = Disturbances(stream(seed, "sinter"), _MEASURED + _UNMEASURED + _DRIFT + _NOISE)
        self._piles, self._crew = stream(seed, "piles"), stream(seed, "crew")
        self._labs = {lab: stream(seed, lab) for lab in _LABS}
        self._due = dict.fromkeys(["pile", "crew"], start) | dict.fromkeys(_LABS, start + 2 * HOUR)
        self._pile: list[float] = []
        self._ring = np.full((_SPAN, 3), math.nan)  # CaO, SiO2 and strength of each running minute's mix
        self._newest = -1

    def truth(self) -> dict[str, float]:
        """The sinter leaving the cooler now; in a stop, the last that left. NaN before the first step."""
        first = _SPAN - 1 - self._newest
        cao, sio2, tumbler = (_WEIGHTS[first : first + _SPAN] @ self._ring).tolist()
        return {"basicity": cao / sio2, "tumbler": tumbler}

    def _row(self) -> Row:
        self.next_time = self.now + MINUTE
        self._follow_timetable()
        self.running = not self.faults.stopped(self.now)
        chance = next(self._disturbances)
        setpoints = list((self._setpoints | self._written).values())
        usual = (6.0, 60.0, *self._pile[:3])
        actual = [level + change for level, change in zip(usual, chance, strict=False)]
        if self.running or self._newest < 0:
            self._dose(setpoints, actual, chance[5:9])
        if not self.running:
            setpoints[-1] = 0.0
        readings = zip(actual, chance[9:14], chance[14:], strict=True)
        values = setpoints + [round((value + drift + noise) * 1000) / 1000 for value, drift, noise in readings]
        self.faults.spoil_readings(self.now, values, self._instruments)
        for lab in _LABS:
            if self.now >= self._due[lab]:
                self._sample(lab)
        return values

    def _follow_timetable(self) -> None:
        if self.now >= self._due["pile"]:
            self._pile = [self._piles.normal(mean, spread) for mean, spread in _PILE]
            self._due["pile"] += round(self._piles.uniform(2, 5) * DAY)
        if self.now >= self._due["crew"]:
            for tag, (mean, spread, decimals) in _CREW.items():
                if self._crew.random() < 0.5 or tag not in self._setpoints:
                    self._setpoints[tag] = round(self._crew.normal(mean, spread), decimals)
            self._due["crew"] += round(self._crew.uniform(2, 6) * HOUR)

    def _dose(self, setpoints: list[float], actual: list[float], unmeasured: list[float]) -> None:
        lime, coal, second_water, depth, speed = setpoints
        first_water, temp, ore_sio2, ore_cao, ore_feo = actual
        purity, feeder, coal_heat, cooling = unmeasured
        cao, sio2 = oxides(lime * (1 + feeder), coal, ore_cao, ore_sio2, 85.0 + purity)
        water = first_water + second_water
        tumbler = strength(coal * (1 + coal_heat), ore_feo, water, self._pile[3], temp, depth, speed, cao / sio2)
        if self._newest < 0:
            self._ring[:] = cao, sio2, tumbler + cooling
        self._newest = (self._newest + 1) % _SPAN
        self._ring[self._newest] = cao, sio2, tumbler + cooling

    def _sample(self, lab: str) -> None:
        period, soonest, latest, error, decimals = _LABS[lab]
        rng = self._labs[lab]
        self._due[lab] += int(period + rng.integers(-10, 11)) * MINUTE
        value = round(self.truth()[lab] + rng.normal(0, error), decimals)
        reported = self.faults.spoil_lab(lab, value, int(rng.integers(soonest, latest + 1)) * MINUTE)
        if reported and self.running:
            self._report(Sample(lab, self.now, reported[0]), self.now + reported[1])

    def _advance(self, time: int) -> tuple[Row, list[tuple[int, Sample]]]:
        row, arrived = super()._advance(time)
        for _, result in arrived:
            if self._operator and result.tag == "basicity":
                self._correct_lime(TARGET - float(result.value))
        return row, arrived

    def _correct_lime(self, gap: float) -> None:
        if 0.02 < abs(gap) < 0.5:  # less is the lab's own error, and more is a typo
            lime = self._setpoints["lime_pct"] + min(max(0.3 * gap / LIME_GAIN, -0.3), 0.3)
            self._setpoints["lime_pct"] = round(min(max(lime, LIME_LIMITS[0]), LIME_LIMITS[1]), 2)
