"""Numbers in, numbers out: one method per file.

The classes are imported on first use, because scikit-learn takes a second to load and most of them do without it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tagcast.models.papers.afsa import FishSwarm
    from tagcast.models.papers.afsa_bp import AFSABPRegressor
    from tagcast.models.papers.gm11 import GM11
    from tagcast.models.papers.grey_lssvm import GreyLSSVM
    from tagcast.models.papers.lssvm import LSSVMRegressor
    from tagcast.models.papers.lssvm_rolling import RollingLSSVM
    from tagcast.models.papers.partition.tree import PartitionRegressor

__all__ = ["GM11", "AFSABPRegressor", "FishSwarm", "GreyLSSVM", "LSSVMRegressor", "PartitionRegressor", "RollingLSSVM"]

_MODULES = {
    "AFSABPRegressor": "afsa_bp",
    "FishSwarm": "afsa",
    "GM11": "gm11",
    "GreyLSSVM": "grey_lssvm",
    "LSSVMRegressor": "lssvm",
    "PartitionRegressor": "partition.tree",
    "RollingLSSVM": "lssvm_rolling",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.papers.{_MODULES[name]}"), name)
