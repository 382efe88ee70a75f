"""Finds the methods behind a model's name, or behind a user's own regressor."""

import pickle
from functools import cache, partial
from pkgutil import resolve_name
from typing import Any

from tagcast.model_catalog import AUTO, CATALOG, FIT_ROWS, LAST_LAB, MODEL_NAMES
from tagcast.models.arrays import ModelError
from tagcast.models.online.member import Method
from tagcast.models.online.members.estimators import IncrementalRegressor, RefittedRegressor

# The most results between fits. A river regressor learns each result anyway, and a batch one only its bias.
_RIVER_PERIOD, _BATCH_PERIOD = 256, 32


def check_model(model: str) -> None:
    """Raises a `UserError` that names the cause, unless a config may ask for this model."""
    methods_of(model)


def member_names(model: Any) -> tuple[str, ...]:
    return tuple(methods_of(model))


def methods_of(model: Any) -> dict[str, Method]:
    """The members of a named model, a regressor or a factory of one, the last lab first."""
    if not isinstance(model, str):
        return _around(model)
    if ":" in model:
        return _from_factory(model)
    if model not in MODEL_NAMES:
        choices = ", ".join(MODEL_NAMES)
        raise ModelError(f"there is no model {model!r}; choose from {choices}, or give package.module:factory")
    names = [name for name, entry in CATALOG.items() if entry.in_auto] if model == AUTO else [LAST_LAB, model]
    return {name: from_catalog(name) for name in names}


@cache
def from_catalog(name: str) -> Method:
    entry = CATALOG[name]
    fit = partial(resolve_name(f"{__package__}.members.{entry.code}"), **entry.options)
    return Method(fit, entry.rows, entry.period, entry.forgets, entry.eager, entry.takes_setup, entry.reads_grey)


def _from_factory(path: str) -> dict[str, Method]:
    step = "it cannot be imported"
    try:
        factory = resolve_name(path)
        step = "calling it with no arguments failed"
        regressor = factory() if callable(factory) else factory
        step = "what it gives cannot be used"
        methods = _around(regressor)
        step = "its regressor cannot be sent to a worker process, as when it holds a lambda or a local class"
        pickle.dumps(methods)
    except (Exception, SystemExit) as error:  # a user's own code can raise anything
        cause = error if isinstance(error, ModelError) else f"{type(error).__name__}: {error}"
        raise ModelError(f"model {path!r}: {step} ({cause})") from error
    return methods


def _around(regressor: Any) -> dict[str, Method]:
    name = type(regressor).__name__
    if isinstance(regressor, type):
        raise ModelError(f"give the model as an instance, {regressor.__name__}(), and not as a class")
    if hasattr(regressor, "learn_one") and hasattr(regressor, "predict_one"):
        from river.base import Classifier, Clusterer

        is_other_kind = isinstance(regressor, Classifier | Clusterer)
        method = Method(partial(IncrementalRegressor, regressor=regressor.clone()), FIT_ROWS, _RIVER_PERIOD)
    elif hasattr(regressor, "fit") and hasattr(regressor, "predict") and hasattr(regressor, "get_params"):
        from sklearn.base import ClassifierMixin, ClusterMixin, clone

        is_other_kind = isinstance(regressor, ClassifierMixin | ClusterMixin)
        method = Method(partial(RefittedRegressor, regressor=clone(regressor)), FIT_ROWS, _BATCH_PERIOD)
    else:
        raise ModelError(f"a model must be a name, or a river or scikit-learn regressor, not {name}")
    if is_other_kind:
        raise ModelError(f"{name} gives classes, and a sensor needs a regressor")
    return {LAST_LAB: from_catalog(LAST_LAB), name: method}
