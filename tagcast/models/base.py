"""What the core and the models exchange. Times are plain numbers on one axis."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Example:
    """One lab result, with what was known when its forecast was issued.

    A profile has a row per input and a column per lag. Column 0 is the value at `issued`. Column k is the
    input's mean from `lags[k + 1]` to `lags[k]` before that. The row of a lost input is NaN.
    """

    sampled: int
    known: int  # when the result arrived; never before `sampled`
    issued: int  # the time of the profile: `sampled` less the horizon
    value: float
    profile: Floats
    forecast: float  # what was issued for this sample; NaN if nothing was
    members: Mapping[str, float]  # what each member said then; one that said nothing is absent
    lower: float = math.nan  # the bounds that were issued with the forecast
    upper: float = math.nan


@dataclass(frozen=True, slots=True)
class Prediction:
    """What a learner forecasts for a block of ticks, a row per tick."""

    value: Floats  # finite from the first result on
    members: Floats  # a column per member; NaN where it has nothing to say
    lower: Floats  # of the 90% prediction interval; NaN until errors exist
    upper: Floats
    off_spec: Floats  # the chance of a result outside the specification; NaN without one, or without a band


class Fitter(Protocol):
    """Runs a slow fit. `job` and its arguments can be pickled."""

    waits: bool  # True: wait for the fit when it falls due. False: the old model serves until it is ready.
    late: int  # results by which adoptions were delayed; the learner adds to it

    def submit(self, job: Callable[..., Any], /, *args: Any) -> Future[Any]: ...


class InlineFitter:
    """Fits on the spot, for replays and the data clock."""

    waits = True
    late = 0

    def submit(self, job: Callable[..., Any], /, *args: Any) -> Future[Any]:
        future: Future[Any] = Future()
        try:
            future.set_result(job(*args))
        except Exception as error:  # the learner drops a member whose fit fails
            future.set_exception(error)
        return future
