"""The last results, as arrays. Everything a learner knows is a function of these."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats

HISTORY = 1500


@dataclass(frozen=True, slots=True)
class Window:
    profiles: Floats
    values: Floats
    seen: NDArray[np.int64]
    fresh: NDArray[np.bool_]
