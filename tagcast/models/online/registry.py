"""Finds the methods behind a model's name, or behind a user's own regressor."""

from functools import partial
from pkgutil import resolve_name
from typing import Any

from tagcast.model_catalog import AUTO, CATALOG, FIT_ROWS, LAST_LAB, MODEL_NAMES
from tagcast.models.arrays import ModelError
from tagcast.models.online.estimators import IncrementalRegressor, RefittedRegressor
from tagcast.models.online.member import Method


def methods_of(model: Any) -> dict[str, Method]:
    """The members of a named model or of a regressor, the last lab first."""
    if isinstance(model, str):
        if model not in MODEL_NAMES:
            raise ModelError(f"there is no model {model!r}; choose from {', '.join(MODEL_NAMES)}")
        names = [name for name, entry in CATALOG.items() if entry.in_auto] if model == AUTO else [LAST_LAB, model]
        return {name: _from_catalog(name) for name in names}
    if isinstance(model, type):
        raise ModelError(f"give the model as an instance, {model.__name__}(), and not as a class")
    if hasattr(model, "learn_one") and hasattr(model, "predict_one"):
        method = Method(partial(IncrementalRegressor, regressor=model.clone()), rows=FIT_ROWS, period=256)
    elif hasattr(model, "fit") and hasattr(model, "predict") and hasattr(model, "get_params"):
        from sklearn.base import clone

        method = Method(partial(RefittedRegressor, regressor=clone(model)), rows=FIT_ROWS, period=32)
    else:
        raise ModelError(f"a model must be a name, or a river or scikit-learn regressor, not {type(model).__name__}")
    return {LAST_LAB: _from_catalog(LAST_LAB), type(model).__name__: method}


def _from_catalog(name: str) -> Method:
    entry = CATALOG[name]
    fit = partial(resolve_name(f"{__package__}.{entry.code}"), **entry.options)
    return Method(fit, entry.rows, entry.period, entry.forgets)
