"""Simulated plants and playback of a record. `tagcast.simulator.serving` puts them on OPC UA and MQTT."""

from tagcast.simulator.blow import Blow
from tagcast.simulator.converter import Converter, static_balance
from tagcast.simulator.faults import FAULTS
from tagcast.simulator.plant import PlantSource, SimulatedPlant, TagInfo
from tagcast.simulator.playback import Playback
from tagcast.simulator.sinter import Sinter

PLANTS: dict[str, type[Sinter | Converter | Blow]] = {"sinter": Sinter, "converter": Converter, "blow": Blow}

__all__ = [
    "FAULTS",
    "PLANTS",
    "Blow",
    "Converter",
    "PlantSource",
    "Playback",
    "SimulatedPlant",
    "Sinter",
    "TagInfo",
    "static_balance",
]
