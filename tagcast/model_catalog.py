"""Every streaming method, by name. To add a model, write its class and give it a line here.

The classes are named as text and imported on first use, so the config and the command line can list the models
without loading any numerical library.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

FIT_ROWS = 800  # results; a fit's cost grows with it
PROCESS_ROWS = 640


@dataclass(frozen=True, slots=True)
class CatalogEntry:
    """Where a method's code is, and how often it is fitted."""

    code: str  # "module:callable" within tagcast.models.online.members
    options: Mapping[str, Any] = field(default_factory=dict)
    rows: int = FIT_ROWS  # the most results that a fit sees
    period: int | None = None  # the most results between fits. None: it needs one fit, which is instant
    forgets: bool = False  # it is fitted again after a drift
    eager: bool = False  # it serves from the first result, and is fitted twice as often while results are few
    takes_setup: bool = False  # it is told the profiles' ages and what is known of the inputs
    reads_grey: bool = False  # it needs GM(1,1)'s level of the lab, which is worked out only then
    in_auto: bool = False
    selectable: bool = True  # a config may ask for it alone


AUTO, LAST_LAB, PROCESS = "auto", "last-lab", "process"
_recursive = partial(CatalogEntry, period=512)
_regression = partial(_recursive, "linear:RecursiveRegression", forgets=True)
CATALOG = {
    LAST_LAB: CatalogEntry("grey:LastLab", rows=1, in_auto=True),
    "lab-average": CatalogEntry("grey:LabAverage", rows=1, in_auto=True, selectable=False),
    "gm11": CatalogEntry("grey:RollingGrey", rows=1),
    PROCESS: _recursive("process:ProcessMember", rows=PROCESS_ROWS, eager=True, takes_setup=True, in_auto=True),
    "linear": _regression(),
    "linear-sparse": _regression({"most_inputs": 2, "half_life": 600}, in_auto=True, selectable=False),
    "lssvm": _recursive("lssvm:StreamingLSSVM", {"outlier": 3.0}),
    "lssvm-present": _recursive("lssvm:PresentLSSVM", {"outlier": 2.0}, rows=1024, in_auto=True, selectable=False),
    "lssvm-process": _recursive(
        "lssvm:ResponseLSSVM", {"outlier": 3.0}, takes_setup=True, in_auto=True, selectable=False
    ),
    "grey-lssvm": _recursive("lssvm:StreamingGreyLSSVM", {"outlier": 4.0}, reads_grey=True),
    "grey-lssvm-literal": CatalogEntry("lssvm:LiteralGreyLSSVM", rows=200, period=32),
    "afsa-bp": CatalogEntry("estimators:afsa_bp", period=64),
    "partition": CatalogEntry("estimators:partition", period=64),
}
MODEL_NAMES = (AUTO, *(name for name, entry in CATALOG.items() if entry.selectable))
