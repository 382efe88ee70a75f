"""The models that can be asked for by name, and the methods behind each."""

from functools import partial
from typing import Any

from tagcast.models.arrays import ModelError
from tagcast.models.online.estimators import Incremental, Refitted, afsa_bp, partition
from tagcast.models.online.grey import LastLab, RollingGrey
from tagcast.models.online.linear import Linear
from tagcast.models.online.lssvm import LiteralGreyLSSVM, StreamingGreyLSSVM, StreamingLSSVM
from tagcast.models.online.member import Method

METHODS = {
    "last-lab": Method(LastLab, rows=1),
    "gm11": Method(RollingGrey, rows=1),
    "linear": Method(partial(Linear, past_drift=0.01), rows=800, period=128, forgets=True),
    "linear-change": Method(partial(Linear, gain=1.0), rows=800, period=128),
    "linear-bias": Method(partial(Linear, gain=0.25, bands=(1,), with_labs=False, half_life=400), rows=800, period=128),
    "lssvm": Method(StreamingLSSVM, rows=800, period=256),
    "grey-lssvm": Method(StreamingGreyLSSVM, rows=800, period=256),
    "grey-lssvm-literal": Method(LiteralGreyLSSVM, rows=200, period=32),
    "afsa-bp": Method(afsa_bp, rows=800, period=64),
    "partition": Method(partition, rows=800, period=64),
}
AUTO = ("last-lab", "linear", "linear-change", "linear-bias", "lssvm", "grey-lssvm")
MODEL_NAMES = (
    "auto",
    "last-lab",
    "gm11",
    "linear",
    "lssvm",
    "grey-lssvm",
    "grey-lssvm-literal",
    "afsa-bp",
    "partition",
)


def methods_of(model: Any) -> dict[str, Method]:
    """The members of a named model or of a regressor, the last lab first."""
    if isinstance(model, str):
        if model not in MODEL_NAMES:
            raise ModelError(f"there is no model {model!r}; choose from {', '.join(MODEL_NAMES)}")
        return {name: METHODS[name] for name in (AUTO if model == "auto" else ("last-lab", model))}
    if isinstance(model, type):
        raise ModelError(f"give the model as an instance, {model.__name__}(), and not as a class")
    if hasattr(model, "learn_one") and hasattr(model, "predict_one"):
        method = Method(partial(Incremental, regressor=model.clone()), rows=800, period=256)
    elif hasattr(model, "fit") and hasattr(model, "predict") and hasattr(model, "get_params"):
        from sklearn.base import clone

        method = Method(partial(Refitted, regressor=clone(model)), rows=800, period=32)
    else:
        raise ModelError(f"a model must be a name, or a river or scikit-learn regressor, not {type(model).__name__}")
    return {"last-lab": METHODS["last-lab"], type(model).__name__: method}
