"""Numbers in, numbers out: one method per file.

The classes are imported on first use, because scikit-learn takes a second to load and most of them do without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tagcast.models.afsa import FishSwarm
    from tagcast.models.afsa_bp import AFSABPRegressor
    from tagcast.models.gm11 import GM11
    from tagcast.models.grey_lssvm import GreyLSSVM
    from tagcast.models.lssvm import LSSVMRegressor
    from tagcast.models.lssvm_rolling import RollingLSSVM
    from tagcast.models.partition import PartitionRegressor

__all__ = ["GM11", "AFSABPRegressor", "FishSwarm", "GreyLSSVM", "LSSVMRegressor", "PartitionRegressor", "RollingLSSVM"]

_MODULES = {
    "AFSABPRegressor": "afsa_bp",
    "FishSwarm": "afsa",
    "GM11": "gm11",
    "GreyLSSVM": "grey_lssvm",
    "LSSVMRegressor": "lssvm",
    "PartitionRegressor": "partition",
    "RollingLSSVM": "lssvm_rolling",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
