"""What a learner can say about itself."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.gm11 import GM11
from tagcast.models.online.features import FeatureScaler
from tagcast.models.online.grey import GREY_LABS, latest_labs
from tagcast.models.online.history import TrainingSet
from tagcast.models.online.member import FIRST_FIT, Member
from tagcast.models.online.selection import choose_inputs, regress_level, relational_degrees

_RECENT = 100
_ROWS = 800
_SIGNIFICANT = 4.0  # deviations


@dataclass(frozen=True, slots=True)
class MemberSummary:
    name: str
    weight: float
    rmse: float  # of its recent issued forecasts; NaN if it has issued none
    failed: bool  # dropped after a numerical failure, until its next fit succeeds
    failure: str | None = None  # what went wrong


@dataclass(frozen=True, slots=True)
class InputSummary:
    index: int
    influence: float  # its share; the shares add up to 1, or are all 0 when no input is used
    degree: float  # grey relational degree with the lab


@dataclass(frozen=True, slots=True)
class Summary:
    members: tuple[MemberSummary, ...]
    ranking: tuple[InputSummary, ...]  # strongest first
    dead_times: tuple[int | None, ...]  # per input, before the sample; None where no effect stands out
    grade: str | None  # posterior test of GM(1,1) on the last labs; None with too few
    drifts: int  # among the results still held
    bias: float  # of the lab against what the inputs explain: the filtered part, and any from recalibrations


def summarise(
    window: TrainingSet,
    members: Mapping[str, Member],
    weights: Floats,
    influence: Floats,
    ages: NDArray[np.int64],
    keep: int | None,
    offset: float,
) -> Summary:
    """`ages` are the profile's edges, counted back from the sample."""
    scores = tuple(
        MemberSummary(name, float(weight), _rmse(errors), member.failure is not None, member.failure)
        for (name, member), weight, errors in zip(members.items(), weights, window.errors[-_RECENT:].T, strict=True)
    )
    degrees = np.zeros(len(influence))
    dead_times: dict[int, int] = {}
    grade = None
    if len(window) >= FIRST_FIT:
        recent = window[-_ROWS:]
        scaler = FeatureScaler.of(recent)
        degrees[scaler.inputs] = relational_degrees(scaler, recent)
        dead_times = _dead_times(recent, ages, keep)
        grade = GM11().fit(*latest_labs(window, GREY_LABS)).grade
    order = np.lexsort((-degrees, -influence)).tolist()
    ranking = tuple(InputSummary(index, float(influence[index]), float(degrees[index])) for index in order)
    delays = tuple(dead_times.get(index) for index in range(len(influence)))
    biases = np.array([getattr(member.model, "bias", math.nan) for member in members.values()])
    filters = np.isfinite(biases)
    bias = offset + (float(np.average(biases[filters], weights=weights[filters] + 1e-9)) if filters.any() else 0.0)
    return Summary(scores, ranking, delays, grade, int(window.drift.sum()), bias)


def _rmse(errors: Floats) -> float:
    errors = errors[np.isfinite(errors)]
    return float(np.sqrt(np.mean(errors**2))) if errors.size else math.nan


def _dead_times(window: TrainingSet, ages: NDArray[np.int64], keep: int | None) -> dict[int, int]:
    """The age at which an input's effect on the lab peaks, for those inputs whose effect stands out from the noise."""
    scaler = choose_inputs(window, keep)
    scaled = scaler.scaled(window.profiles)
    _, inputs, lags = scaled.shape
    if lags == 1:
        return {}
    fit = regress_level(scaler, window, scaled)
    centres = np.append(ages[0], (ages[1:-1] + ages[2:]) / 2 - (ages[1] - ages[0]) / 2)
    found = {}
    for place in range(inputs):
        columns = slice(place * lags, (place + 1) * lags)
        slopes, covariance = fit.slopes[columns], fit.covariance[columns, columns]
        peak = int(np.abs(slopes).argmax())
        near = slice(max(peak - 1, 0), peak + 2)  # neighbouring lags move together, and share an effect
        if abs(slopes[near].sum()) > _SIGNIFICANT * math.sqrt(covariance[near, near].sum()):
            shares = np.maximum(slopes[near] / slopes[peak], 0)
            found[int(scaler.inputs[place])] = round(float(shares @ centres[near] / shares.sum()))
    return found
