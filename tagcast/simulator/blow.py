"""The converter's blow: oxygen and ore are setpoints, and the end carbon and temperature follow from them.

docs/converter.md describes it; every constant is illustrative.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from tagcast.events import Sample
from tagcast.simulator import converter
from tagcast.simulator.chance import stream
from tagcast.simulator.converter import ORE_COOLING, Conditions, MeltShop, balances, slag_iron
from tagcast.simulator.plant import START, Row, SimulatedPlant, TagInfo
from tagcast.times import MINUTE

CARBON_WINDOW, TEMP_WINDOW = 0.02, 15.0  # a heat is on aim within so much, either way

_CHARGE = [replace(tag, limits=None) for tag in converter.TAGS if tag.role == "input" and tag.name != "ore"]
TAGS = (
    *_CHARGE,
    TagInfo("planned_oxygen", "Nm³", "Oxygen by the static balance"),
    TagInfo("planned_ore", "t", "Ore by the static balance"),
    TagInfo("oxygen", "Nm³", "Oxygen to blow", limits=(6000.0, 18000.0)),
    TagInfo("ore", "t", "Iron ore to charge as coolant", limits=(0.0, 20.0)),
    TagInfo("heat", "", "Id of the heat that has just been charged", "heat"),
    TagInfo("end_carbon", "%", "Carbon at the end of the blow", "lab"),
    TagInfo("end_temp", "°C", "Temperature at the end of the blow", "lab"),
)
_INPUTS = [tag.name for tag in TAGS if tag.role == "input"]

_SENSOR = {"lab_stamp": "sampled", "lab_delay": "30min", "inputs": _INPUTS, "heat": "heat"}
_OXYGEN = {"tag": "oxygen", "limits": [8000, 16000], "max_step": 800, "resolution": 10, "dead_time": "0s"}
_ORE = {"tag": "ore", "limits": [0, 18], "max_step": 3, "resolution": 0.05, "dead_time": "0s"}
SENSORS: dict[str, dict[str, Any]] = {
    "end_carbon": {
        "lab": "end_carbon",
        **_SENSOR,
        "transform": "log",
        "advice": {
            "target": "target_carbon",
            "target_limits": [0.02, 0.2],
            **_OXYGEN,
            "gain": [-2e-4, -3e-5],
            "also": [{**_ORE, "gain": [-0.04, -0.006]}],
        },
    },
    "end_temp": {
        "lab": "end_temp",
        **_SENSOR,
        "advice": {
            "target": "target_temp",
            "target_limits": [1580, 1720],
            **_OXYGEN,
            "gain": [0.03, 0.06],
            "also": [{**_ORE, "gain": [-16, -8]}],
        },
    },
}

# Each grade's share of the orders, target carbon and target temperature.
_GRADES = ((0.35, 0.045, 1670.0), (0.4, 0.06, 1655.0), (0.25, 0.08, 1640.0))
_SCRAP = 26.0  # t at the usual silicon, which leaves ore some heat to take up
_TRIMMED_EFFICIENCY = 0.94  # as a shop would trim it, so that the static balance is right on average
_BLOWN_AFTER, _SAMPLED_AFTER = 6 * MINUTE, 22 * MINUTE  # the charge
_HABIT = (80.0, 0.4)  # the standard deviations of the melter's own changes to the planned oxygen and ore
_CARBON_RANGE = (0.012, 3.0)


def static_charge(charge: Mapping[str, float]) -> tuple[float, float]:
    """The oxygen in Nm³ and the ore in t that the static balance gives for a heat's aims."""
    usual = Conditions(slag_iron=slag_iron(charge["target_carbon"]))
    _, surplus = balances({**charge, "ore": 0.0}, usual)
    ore = max(surplus / ORE_COOLING, 0.0)
    oxygen, _ = balances({**charge, "ore": ore}, usual)
    return oxygen / _TRIMMED_EFFICIENCY, ore


def end_point(charge: Mapping[str, float], conditions: Callable[[float], Conditions]) -> tuple[float, float]:
    """The carbon and the temperature at which both balances close. `conditions` depend on the carbon that is left."""
    from scipy.optimize import brentq  # slow to load, and no other plant needs it

    def balances_at(carbon: float, temp: float = 1600.0) -> tuple[float, float]:
        return balances({**charge, "target_carbon": carbon, "target_temp": temp}, conditions(carbon))

    def oxygen_lacking(carbon: float) -> float:
        return balances_at(carbon)[0] - charge["oxygen"] * conditions(carbon).efficiency

    least, most = _CARBON_RANGE
    if oxygen_lacking(least) <= 0:
        carbon = least
    elif oxygen_lacking(most) >= 0:
        carbon = most
    else:
        carbon = brentq(oxygen_lacking, least, most)
    cooler, hotter = balances_at(carbon, 1600.0)[1], balances_at(carbon, 1700.0)[1]
    return carbon, 1600.0 + 100.0 * cooler / (cooler - hotter)


class Blow(SimulatedPlant):
    """The vessel, with two rows for each heat: its charge with the planned amounts, and then the amounts as blown.

    A write between the two holds for that heat alone. With `melter`, the plan is changed a little by habit.

    >>> plant = Blow(seed=1)
    >>> plan = {sample.tag: sample.value for sample in plant.step()}
    >>> plant.write("oxygen", plan["oxygen"] - 1000)
    >>> _ = plant.step()
    >>> plant.truth()["end_carbon"] > 2 * plan["target_carbon"]
    True
    """

    def __init__(self, seed: int = 1, faults: Iterable[str] = (), start: int = START, melter: bool = True) -> None:
        super().__init__("blow", TAGS, SENSORS, start, seed, faults)
        self.melter = melter
        self._rng = stream(seed, "heats")
        self._shop = MeltShop(seed, self._rng, _GRADES, _SCRAP)
        self._charge: dict[str, float] = {}  # as it was read, until it is blown
        self._end_point = math.nan, math.nan

    def truth(self) -> dict[str, float]:
        """Of the latest heat that has been blown. NaN before the first."""
        return dict(zip(SENSORS, self._end_point, strict=True))

    def _row(self) -> Row:
        return self._blow() if self._charge else self._next_charge()

    def _next_charge(self) -> Row:
        self._written.clear()
        charge = self._shop.next_charge({})
        oxygen, ore = static_charge(charge)
        charge |= {"planned_oxygen": round(oxygen, -1), "planned_ore": round(ore, 2)}
        more_oxygen, more_ore = (self.melter * self._rng.normal(0, _HABIT)).tolist()
        charge |= {"oxygen": round(oxygen + more_oxygen, -1), "ore": round(max(ore + more_ore, 0.0), 2)}
        self._charge, self.next_time = charge, self.now + _BLOWN_AFTER
        values = [charge[name] for name in _INPUTS]
        self.faults.spoil_readings(self.now, values, self._instruments)
        return [*values, self._shop.heat]

    def _blow(self) -> Row:
        charge, self._charge = self._charge | self._written, {}
        actual = charge | self._shop.metal
        self._end_point = end_point(actual, lambda carbon: self._shop.conditions(actual["metal_si"], carbon))
        carbon, temp = self._end_point
        charged = self.now - _BLOWN_AFTER
        self._measure("end_carbon", round(carbon * (1 + self._rng.normal(0, 0.04)), 3), charged, 6 * MINUTE)
        self._measure("end_temp", round(temp + self._rng.normal(0, 3), 0), charged, MINUTE)
        self.next_time = charged + int(self._rng.integers(36, 49)) * MINUTE
        while self.faults.stopped(self.next_time):
            self.next_time += 10 * MINUTE
        return [*(charge[name] if self.tags[name].writable else None for name in _INPUTS), None]

    def _measure(self, lab: str, value: float, charged: int, takes: int) -> None:
        reported = self.faults.spoil_lab(lab, value, takes)
        if reported:
            sampled = charged + _SAMPLED_AFTER
            self._report(Sample(lab, sampled, reported[0]), sampled + reported[1])
