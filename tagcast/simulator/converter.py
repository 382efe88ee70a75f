"""An oxygen converter, heat by heat. docs/converter.md describes it; every constant is illustrative."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tagcast.events import Sample
from tagcast.simulator.chance import Disturbances, stream
from tagcast.simulator.plant import START, Row, SimulatedPlant, TagInfo
from tagcast.times import MINUTE

TAGS = (
    TagInfo("metal_weight", "t", "Weight of the hot metal"),
    TagInfo("metal_temp", "°C", "Temperature of the hot metal"),
    TagInfo("metal_c", "%", "Carbon in the hot metal"),
    TagInfo("metal_si", "%", "Silicon in the hot metal"),
    TagInfo("metal_mn", "%", "Manganese in the hot metal"),
    TagInfo("metal_p", "%", "Phosphorus in the hot metal"),
    TagInfo("scrap", "t", "Scrap charged", limits=(0.0, 70.0)),
    TagInfo("lime", "t", "Lime charged", limits=(2.0, 25.0)),
    TagInfo("dolomite", "t", "Dolomite charged", limits=(0.0, 10.0)),
    TagInfo("ore", "t", "Iron ore charged as coolant", limits=(0.0, 15.0)),
    TagInfo("target_carbon", "%", "Carbon wanted at the end of the blow", limits=(0.02, 0.8)),
    TagInfo("target_temp", "°C", "Temperature wanted at the end of the blow", limits=(1580.0, 1720.0)),
    TagInfo("heat", "", "Id of the heat that has just been charged", "heat"),
    TagInfo("oxygen_heat", "", "Id of the heat that the oxygen result belongs to", "lab_heat"),
    TagInfo("oxygen", "Nm³", "Oxygen that the heat took to reach its targets", "lab"),
)
_INPUTS = [tag.name for tag in TAGS if tag.role == "input"]
_LIMITS = {tag.name: tag.limits for tag in TAGS if tag.limits}
SENSORS: dict[str, dict[str, Any]] = {
    "oxygen": {
        "lab": "oxygen",
        "lab_stamp": "sampled",
        "lab_delay": "30min",
        "inputs": _INPUTS,
        "heat": "heat",
        "lab_heat": "oxygen_heat",
    }
}

# For each kg oxidised: Nm³ of oxygen taken, and MJ given (slag forming included).
OXYGEN = {"CO": 0.933, "CO2": 1.866, "Si": 0.798, "Mn": 0.204, "P": 0.904, "Fe": 0.201}
_HEAT = {"CO": 11.6, "CO2": 34.8, "Si": 30.0, "Mn": 6.6, "P": 35.0, "Fe": 4.25}
_ORE_OXYGEN, ORE_COOLING = 190.0, 4500.0  # Nm³ given and MJ taken by a tonne of ore
_REHEAT = 4.25  # MJ for each kg of iron burnt to warm a cold heat
_TRIMMED_EFFICIENCY = 0.936  # as a shop would trim it, so that the static balance is right on average

Grade = tuple[float, float, float]  # its share of the orders, target carbon and target temperature
_GRADES = ((0.35, 0.035, 1670.0), (0.4, 0.08, 1650.0), (0.25, 0.3, 1625.0))
# The mean temperature, C, Si, Mn and P of each blast furnace's metal.
_FURNACES = ((1345.0, 4.45, 0.38, 0.28, 0.10), (1375.0, 4.3, 0.75, 0.38, 0.13))
_LANCE_LIFE = 250  # heats
# Disturbances, as (standard deviation, time constant in heats).
_METAL = ((5.0, 0), (18.0, 3), (0.1, 6), (0.09, 6), (0.04, 20), (0.012, 20))
_READING_ERROR = ((0.7, 0), (5.0, 0), (0.04, 0), (0.015, 0), (0.008, 0), (0.003, 0))
_READING_DRIFT = ((0.5, 200), (3.0, 200), (0.02, 200), (0.01, 200), (0.004, 200), (0.002, 200))
_UNMEASURED = ((0.012, 10), (0.06, 30), (1.5, 0), (0.005, 15), (0.006, 60), (0.006, 0))


class Conditions(NamedTuple):
    """What nobody measures. The defaults are the usual values."""

    post_combustion: float = 0.12  # the share of the carbon that leaves as CO2
    scrap_carbon: float = 0.2  # %
    slag_iron: float = 17.0  # % of the slag
    heat_loss: float = 0.04  # the share of all heat
    efficiency: float = 0.94  # the share of the blown oxygen that reacts


def balances(charge: Mapping[str, float], conditions: Conditions) -> tuple[float, float]:
    """The oxygen that must react, in Nm³, and the heat left over at the target temperature, in MJ."""
    metal, scrap, temp = 1000 * charge["metal_weight"], 1000 * charge["scrap"], charge["target_temp"]
    carbon = (metal * charge["metal_c"] + scrap * conditions.scrap_carbon) / 100
    carbon -= 0.92 * (metal + scrap) * charge["target_carbon"] / 100
    burnt = {
        "CO": carbon * (1 - conditions.post_combustion),
        "CO2": carbon * conditions.post_combustion,
        "Si": (metal * charge["metal_si"] + scrap * 0.2) / 100,
        "Mn": 0.65 * (metal * charge["metal_mn"] + scrap * 0.5) / 100,
        "P": 0.88 * metal * charge["metal_p"] / 100,
    }
    slag = 1000 * (charge["lime"] + charge["dolomite"]) + 2.14 * burnt["Si"] + 1.29 * burnt["Mn"] + 2.29 * burnt["P"]
    slag /= 1 - 1.29 * conditions.slag_iron / 100
    burnt["Fe"] = slag * conditions.slag_iron / 100
    steel = metal + scrap - sum(burnt.values())
    gas = 2.33 * burnt["CO"] + 3.67 * burnt["CO2"]
    given = metal * (0.00084 * charge["metal_temp"] + 0.07) + sum(_HEAT[part] * kg for part, kg in burnt.items())
    taken = steel * (0.00084 * temp + 0.015) + slag * (0.00125 * temp + 0.21) + 1.65 * gas
    oxygen = sum(OXYGEN[part] * kg for part, kg in burnt.items()) - _ORE_OXYGEN * charge["ore"]
    return oxygen, given * (1 - conditions.heat_loss) - taken - ORE_COOLING * charge["ore"]


def slag_iron(carbon: float) -> float:
    """The less carbon is left in the steel, the more iron has burnt into the slag."""
    return 11.0 + 0.42 / carbon


def oxygen_needed(charge: Mapping[str, float], conditions: Conditions) -> float:
    """Nm³ to blow. A heat that would end cold is blown on, and burns iron until it is hot enough."""
    oxygen, surplus = balances(charge, conditions)
    return (oxygen + OXYGEN["Fe"] * max(-surplus, 0.0) / _REHEAT) / conditions.efficiency


def static_balance(charge: Mapping[str, float]) -> float:
    """The melt shop's classic estimate in Nm³: both balances on the input tags, under the grade's usual conditions.

    >>> plant = Converter(seed=1)
    >>> 9000 < static_balance({sample.tag: sample.value for sample in plant.step()}) < 14000
    True
    """
    usual = Conditions(slag_iron=slag_iron(charge["target_carbon"]), efficiency=_TRIMMED_EFFICIENCY)
    return oxygen_needed(charge, usual)


class MeltShop:
    """Supplies the vessel: each heat's order, hot metal and charge, and the conditions that it is blown in."""

    def __init__(
        self, seed: int, rng: np.random.Generator, grades: Sequence[Grade] = _GRADES, scrap: float = 36.0
    ) -> None:
        self._rng, self._grades, self._scrap = rng, grades, scrap
        self._disturbances = Disturbances(
            stream(seed, "converter"), _METAL + _READING_ERROR + _READING_DRIFT + _UNMEASURED
        )
        self._count = 0
        self._furnace = 0
        self._grade = grades[1]
        self._unmeasured: list[float] = []
        self.metal: dict[str, float] = {}  # of the latest heat, as it really is

    @property
    def heat(self) -> str:
        """The latest heat's id."""
        return f"H{self._count:06d}"

    def next_charge(self, written: Mapping[str, float]) -> dict[str, float]:
        """The next heat's input tags, as they are read. A `written` setpoint overrules the melter's choice."""
        self._count += 1
        self._follow_orders()
        chance = next(self._disturbances)
        usual = (210.0, *_FURNACES[self._furnace])
        metal = [max(level + change, 0.1 * level) for level, change in zip(usual, chance, strict=False)]
        readings = zip(metal, chance[6:12], chance[12:18], (1, 0, 2, 3, 3, 3), strict=True)
        read = [round(max(value + error + drift, 0.0), decimals) for value, error, drift, decimals in readings]
        self.metal, self._unmeasured = dict(zip(_INPUTS, metal, strict=False)), chance[18:]
        return self._plan_charge(dict(zip(_INPUTS, read, strict=False)), written)

    def conditions(self, silicon: float, carbon: float) -> Conditions:
        """Of the latest heat, if it is blown down to this carbon."""
        combustion, scrap_carbon, iron, loss, slow, quick = self._unmeasured
        usual = Conditions()
        wear = self._count % _LANCE_LIFE / _LANCE_LIFE
        foaming = 0.06 * max(silicon - 0.6, 0.0)
        starved = 0.025 * max(1 - carbon / 0.06, 0.0)  # little carbon is left to meet the jet
        return Conditions(
            usual.post_combustion + combustion,
            max(usual.scrap_carbon + scrap_carbon, 0.0),
            slag_iron(carbon) + iron,
            usual.heat_loss + loss,
            0.956 - 0.02 * wear - foaming - starved + slow + quick,
        )

    def _follow_orders(self) -> None:
        """Grades come in sequences of about eight heats; the metal comes mostly from the first furnace."""
        if self._rng.random() < 1 / 8:
            self._grade = self._grades[self._rng.choice(len(self._grades), p=[grade[0] for grade in self._grades])]
        if self._rng.random() < 1 / 4:
            self._furnace = int(self._rng.random() < 0.3)

    def _plan_charge(self, charge: dict[str, float], written: Mapping[str, float]) -> dict[str, float]:
        """The melter's choices for this metal, each within its limits."""

        def choose(tag: str, wish: float, decimals: int) -> None:
            low, high = _LIMITS[tag]
            charge[tag] = written.get(tag, round(min(max(wish, low), high), decimals))

        carbon, temp, scrap, lime, dolomite, ore = self._rng.standard_normal(6).tolist()
        choose("target_carbon", self._grade[1] * (1 + 0.1 * carbon), 3)
        choose("target_temp", self._grade[2] + 6 * temp, 0)
        choose("scrap", self._scrap + 25 * (charge["metal_si"] - 0.4) + 2.5 * scrap, 1)
        choose("lime", 2.0 + 0.075 * charge["metal_weight"] * charge["metal_si"] + 0.4 * lime, 2)
        choose("dolomite", 3.5 + 0.4 * dolomite, 2)
        _, surplus = balances(charge | {"ore": 0.0}, Conditions())
        choose("ore", 0.8 * surplus / ORE_COOLING * (1 + 0.15 * ore), 2)
        return charge


class Converter(SimulatedPlant):
    """The vessel. Each row is one heat, stamped when it has been charged and before it is blown."""

    def __init__(self, seed: int = 1, faults: Iterable[str] = (), start: int = START) -> None:
        super().__init__("converter", TAGS, SENSORS, start, seed, faults)
        self._rng = stream(seed, "heats")
        self._shop = MeltShop(seed, self._rng)
        self._oxygen = math.nan

    def truth(self) -> dict[str, float]:
        """What the latest heat takes. NaN before the first."""
        return {"oxygen": self._oxygen}

    def _row(self) -> Row:
        charge = self._shop.next_charge(self._written)
        actual = charge | self._shop.metal
        self._oxygen = oxygen_needed(actual, self._shop.conditions(actual["metal_si"], actual["target_carbon"]))
        self._report_result(self._shop.heat)
        values = [charge[name] for name in _INPUTS]
        self.faults.spoil_readings(self.now, values, self._instruments)
        self.next_time = self.now + int(self._rng.integers(36, 49)) * MINUTE
        while self.faults.stopped(self.next_time):
            self.next_time += 10 * MINUTE
        return [*values, self._shop.heat]

    def _report_result(self, heat: str) -> None:
        # One result in ten waits for a check analysis, and is overtaken by those of later heats.
        minutes = self._rng.integers(22, 36) + (self._rng.random() < 0.1) * self._rng.integers(50, 150)
        metered = float(round(self._oxygen + self._rng.normal(0, 30)))
        reported = self.faults.spoil_lab("oxygen", metered, int(minutes) * MINUTE)
        if reported:
            value, delay = reported
            self._report(Sample("oxygen_heat", self.now, heat), self.now + delay)
            self._report(Sample("oxygen", self.now, value, heat=heat), self.now + delay)
