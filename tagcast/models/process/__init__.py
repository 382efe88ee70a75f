"""The one model of how the plant responds: for each input a gain, a dead time, a lag and a curve, and a drifting bias.

`ProcessModel` learns it. `Process` answers questions about it, in plant units. docs/models.md gives the method.
"""

from tagcast.models.process.choice import fit_model
from tagcast.models.process.data import INHERITS_UNTIL, Inheritance, Results, Setup
from tagcast.models.process.effects import Curve, Effect, EffectFinding, Estimate
from tagcast.models.process.fit import inherit
from tagcast.models.process.known import KnownEffect
from tagcast.models.process.model import ProcessModel
from tagcast.models.process.steady import SteadyState
from tagcast.models.process.view import Process

__all__ = [
    "INHERITS_UNTIL",
    "Curve",
    "Effect",
    "EffectFinding",
    "Estimate",
    "Inheritance",
    "KnownEffect",
    "Process",
    "ProcessModel",
    "Results",
    "Setup",
    "SteadyState",
    "fit_model",
    "inherit",
]
