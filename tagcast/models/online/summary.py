"""What a learner can say about itself."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from tagcast.model_catalog import FIT_ROWS
from tagcast.models.base import Floats
from tagcast.models.insight.error_ratio import rmse
from tagcast.models.online.member import FIRST_FIT, Member
from tagcast.models.online.members.grey import GREY_LABS, latest_labs
from tagcast.models.online.members.selection import relational_degrees
from tagcast.models.online.training.features import FeatureScaler
from tagcast.models.online.training.history import TrainingSet
from tagcast.models.papers.gm11 import GM11
from tagcast.models.process import Effect, EffectFinding, Process

_RECENT = 100  # results, over which a member's error is given


@dataclass(frozen=True, slots=True)
class MemberSummary:
    """How one model of the ensemble is doing."""

    name: str
    weight: float
    rmse: float  # of its recent issued forecasts; NaN if it has issued none
    failed: bool  # dropped after a numerical failure, until its next fit succeeds
    failure: str | None = None  # what went wrong


@dataclass(frozen=True, slots=True)
class InputSummary:
    """How much the forecast leans on one input."""

    index: int
    influence: float  # its share. The shares add up to 1, and an input whose effect could be chance has none
    degree: float  # grey relational degree with the lab


@dataclass(frozen=True, slots=True)
class Summary:
    """What a learner has learned. Inputs are given by their place."""

    members: tuple[MemberSummary, ...]
    ranking: tuple[InputSummary, ...]  # strongest first
    dead_times: tuple[int | None, ...]  # per input, before the sample; None where the results do not show it
    grade: str | None  # posterior test of GM(1,1) on the last labs; None with too few
    drifts: int  # among the results still held
    bias: float  # of the lab against what the inputs explain: the filtered part, and any from recalibrations
    effects: tuple[Effect, ...] = field(repr=False)  # per input


def summarise(
    window: TrainingSet,
    members: Mapping[str, Member],
    weights: Floats,
    influence: Floats,
    process: Process | None,
    offset: float,
    to_lab: Callable[[Floats], Floats],
) -> Summary:
    unit = _lab_unit(window.values, to_lab)
    scores = tuple(
        MemberSummary(
            name, float(weight), unit * rmse(errors[np.isfinite(errors)]), member.failure is not None, member.failure
        )
        for (name, member), weight, errors in zip(members.items(), weights, window.errors[-_RECENT:].T, strict=True)
    )
    degrees = np.zeros(len(influence))
    grade = None
    if len(window) >= FIRST_FIT:
        recent = window[-FIT_ROWS:]
        scaler = FeatureScaler.of(recent)
        degrees[scaler.inputs] = relational_degrees(scaler, recent)
        grade = GM11().fit(*latest_labs(window, GREY_LABS)).grade
    effects = process.effects() if process else (Effect(EffectFinding.TOO_FEW),) * len(influence)
    real = np.array([effect.is_real for effect in effects], bool)
    influence = influence * real / (influence @ real or 1.0)
    sizes = np.array([effect.size for effect in effects])
    order = np.lexsort((-degrees, -sizes, -influence, ~real)).tolist()
    ranking = tuple(InputSummary(index, float(influence[index]), float(degrees[index])) for index in order)
    delays = tuple(round(effect.dead_time.value) if effect.dead_time else None for effect in effects)
    biases = np.array([member.model.bias if member.model else math.nan for member in members.values()])
    filters = np.isfinite(biases)
    bias = offset + (float(np.average(biases[filters], weights=weights[filters] + 1e-9)) if filters.any() else 0.0)
    return Summary(scores, ranking, delays, grade, int(window.drift.sum()), unit * bias, effects)


def _lab_unit(values: Floats, to_lab: Callable[[Floats], Floats]) -> float:
    """The lab's units per unit of the training set, at the usual level. It is 1 without a transform."""
    step = 1e-3 * float(values.std()) if len(values) else 0.0
    if not step:
        return 1.0
    return float(np.ptp(to_lab(values.mean() + np.array([-step, step])))) / (2 * step) or 1.0
