"""Chooses the kind of process model."""

from tagcast.models.process.data import Results, Setup
from tagcast.models.process.integrating import as_integrating
from tagcast.models.process.interaction_fit import as_interacting
from tagcast.models.process.model import ProcessModel


def fit_model(results: Results, setup: Setup) -> ProcessModel:
    """A sum of effects, unless the results clearly show that the plant integrates or that its inputs interact."""
    model = ProcessModel(results, setup)
    return as_integrating(model, results, setup) or as_interacting(model, results, setup) or model
