"""Simulated plants and playback of a record. `tagcast.simulator.serving` puts them on OPC UA and MQTT."""

from tagcast.simulator.converter import Converter, static_balance
from tagcast.simulator.faults import FAULTS
from tagcast.simulator.plant import PlantSource, SimulatedPlant, TagInfo
from tagcast.simulator.playback import Playback
from tagcast.simulator.sinter import Sinter

PLANTS: dict[str, type[Sinter | Converter]] = {"sinter": Sinter, "converter": Converter}

__all__ = [
    "FAULTS",
    "PLANTS",
    "Converter",
    "PlantSource",
    "Playback",
    "SimulatedPlant",
    "Sinter",
    "TagInfo",
    "static_balance",
]
