"""What the results of other grades teach a new one."""

import zlib
from collections.abc import Sequence

import numpy as np

from tagcast.models.base import Example
from tagcast.models.online.training.impute import Imputer
from tagcast.models.process import Inheritance, Results, Setup, inherit

FEWEST_TO_INHERIT = 12  # results of other grades


def inheritance_from(grades: Sequence[Sequence[Example]], setup: Setup) -> Inheritance | None:
    """From each other grade's examples. None if they are too few, or cannot be fitted."""
    numbered = [(number, each) for number, examples in enumerate(grades) for each in examples]
    numbered = [(number, each) for number, each in numbered if each.value > 0 or not setup.is_log]
    if len(numbered) < FEWEST_TO_INHERIT:
        return None
    numbers, examples = zip(*numbered, strict=True)
    profiles, values = np.array([each.profile for each in examples]), np.array([each.value for each in examples])
    present = np.isfinite(profiles[:, :, 0])
    usable = present.mean(axis=0) > 0.5
    means = np.where(present, profiles[:, :, 0], 0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    filled = Imputer(np.where(present, profiles[:, :, 0], means), setup.firm_inputs).fill(profiles)
    trust = np.maximum(present[:, usable].sum(axis=1) / max(usable.sum(), 1), 0.1) ** 2
    times = np.array([each.sampled for each in examples])
    results = Results(times, filled, np.log(values) if setup.is_log else values, trust, usable, np.array(numbers))
    try:
        with np.errstate(all="ignore"):
            return inherit(results, setup)
    except np.linalg.LinAlgError:  # the grade then starts from nothing
        return None


def checksum_of(grades: Sequence[Sequence[Example]]) -> int:
    return zlib.crc32(repr([[(each.sampled, each.value) for each in examples] for examples in grades]).encode())
