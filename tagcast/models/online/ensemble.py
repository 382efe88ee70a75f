"""The members of one model, run side by side and blended."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import FIT_ROWS, PROCESS
from tagcast.models.base import Fitter, Floats
from tagcast.models.online.combination import MemberWeights
from tagcast.models.online.member import Member, Method
from tagcast.models.online.members.constrained import ConstrainedModel
from tagcast.models.online.members.process import ProcessMember
from tagcast.models.online.registry import from_catalog
from tagcast.models.online.splitting import parts_after
from tagcast.models.online.training.features import Newest
from tagcast.models.online.training.history import LAST, TrainingSet
from tagcast.models.online.training.impute import is_whole
from tagcast.models.process import INHERITS_UNTIL, ProcessModel, Setup

_STANDBY_WEIGHT = 0.02  # the say of a member that has no weight now
_CONSTRAINED_PERIOD = 256  # results between fits, for a method that needs none by itself
_INHERITED_SPAN = 4.0  # deviations of the other grades' results: the range that a new grade's are taken to have
_TRACE = 1e-30  # of influence, for an input with a stated gain that has not moved yet


class Answers(NamedTuple):
    """A row per tick."""

    value: Floats
    members: Floats  # a column for each; NaN where it has nothing to say
    spread: Floats  # of those that use inputs, around the value. Where they disagree, the forecast is less sure


class Ensemble:
    """Runs the members, the last lab first. Unless `weighted`, the second one serves whenever it can."""

    def __init__(
        self,
        methods: Mapping[str, Method],
        inputs: int,
        fitter: Fitter,
        keep: int | None,
        *,
        weighted: bool,
        setup: Setup,
    ) -> None:
        self.members = {name: Member(_set_up(name, method, setup), fitter, keep) for name, method in methods.items()}
        # The process model answers questions whichever models forecast. If it is no member, it waits for the first.
        self._spare = (
            None if PROCESS in methods else Member(_set_up(PROCESS, from_catalog(PROCESS), setup), fitter, keep)
        )
        self._spare_runs = False
        self._constrained = bool(setup.firm_inputs)
        self._stated = [
            index for index, effect in setup.known.items() if effect.gain_size and (effect.firm or PROCESS in methods)
        ]
        self.weights = np.zeros(len(methods))
        fitted = np.array([method.period is not None for method in methods.values()])
        self._fitted = fitted.astype(float)
        self._influence: Floats | None = np.zeros(inputs)
        self._retired = np.zeros(inputs, bool)
        self._weigher = MemberWeights(fitted, np.array([name == PROCESS for name in methods])) if weighted else None
        self._least_span = _INHERITED_SPAN * setup.inherited.scales.lab_unit if setup.inherited else 0.0
        self._bounds = -math.inf, math.inf

    @property
    def influence(self) -> Floats:
        if self._influence is None:
            self._influence = self._weigh_inputs(self._retired)
        return self._influence

    def learn(self, window: TrainingSet, count: int) -> None:
        """Call `reweigh` before asking it anything."""
        newest = Newest(window)
        for member in self.members.values():
            member.learn(window, newest, count)
        if self._spare and self._spare_runs:
            self._spare.learn(window, newest, count)

    def process_model(self, window: TrainingSet, count: int) -> ProcessModel | None:
        """None if its fit has failed."""
        if self._spare and not self._spare_runs:
            self._spare.rebuild(window, count)
            self._spare_runs = True
        serving = (self._spare or self.members[PROCESS]).model
        return serving.model if isinstance(serving, ProcessMember) else None

    @property
    def methods(self) -> list[Method]:
        return [member.method for member in (*self.members.values(), self._spare) if member]

    def rebuild(self, window: TrainingSet, count: int) -> None:
        for member in self.members.values():
            member.rebuild(window, count)
        self.reweigh(window, count)

    def ask(self, times: NDArray[np.int64], profiles: Floats, possible: tuple[float, float]) -> Answers:
        """Where a member has no answer the others share its weight, with the last lab as the last resort."""
        answers = np.empty((len(self.members), len(times)))
        for place, member in enumerate(self.members.values()):
            try:
                answers[place] = np.nan if member.model is None else member.model.predict(times, profiles)
            except Exception:  # as in learning, a user's own regressor can raise anything
                answers[place] = np.nan
        all_spoke = is_whole(answers)
        if not all_spoke:
            answers[np.isinf(answers)] = np.nan
        answers = self._bounded(answers, possible)
        if all_spoke:
            value = self.weights @ answers
            gaps = answers - value
        else:
            silent = np.isnan(answers)
            weights = np.where(silent, 0.0, self.weights[:, None])
            weights[0] += ~weights.any(axis=0)
            value = (np.where(silent, 0.0, answers) * weights).sum(axis=0) / weights.sum(axis=0)
            gaps = np.where(silent, 0.0, answers - value)
        return Answers(value, answers.T, np.sqrt(self._fitted @ (gaps * gaps)))

    def split(
        self, times: NDArray[np.int64], before: Floats, after: Floats, possible: tuple[float, float]
    ) -> tuple[Floats, Floats]:
        """The values of `ask` for the profiles `after`, and each input's part in their change from the one `before`."""
        bounded = partial(self._bounded, possible=possible)
        values, parts, weights = np.zeros(len(times)), np.zeros(after.shape[:2]), np.zeros(len(times))
        for member, weight in zip(self.members.values(), self.weights, strict=True):
            if member.model is None or not weight:
                continue
            with suppress(Exception):  # it is then silent, as in `ask`
                answer, inputs = member.model.predict(times, after), member.model.inputs
                spoke = np.isfinite(answer)
                if len(inputs):
                    own = parts_after(bounded, answer, member.model.split(times, before, after))
                    parts[:, inputs] += weight * np.where(np.isfinite(own), own, 0.0)
                values += weight * np.where(spoke, bounded(answer), 0.0)
                weights += weight * spoke
        weights[weights == 0] = 1.0  # the last lab serves, in which no input has a part
        return values / weights, parts / weights[:, None]

    def reweigh(self, window: TrainingSet, count: int) -> None:
        """Works out what holds until the next result."""
        able = np.array([member.model is not None for member in self.members.values()])
        if self._weigher is not None:
            self.weights = self._weigher.weights(window, able, count)
        else:
            self.weights = np.array([1.0] if len(able) == 1 else [not able[1], able[1]], float)
        values = window.values[-FIT_ROWS:]
        last = float(window.levels[-1, LAST])
        low, high = min(float(values.min()), last), max(float(values.max()), last)
        if not self._constrained:  # constrained models bound themselves, in a way that leaves a stated gain whole
            span = max(high - low, self._least_span if count <= INHERITS_UNTIL else 0.0)
            self._bounds = low - span, high + span
        self._influence, self._retired = None, window.retired[-1].copy()

    def _bounded(self, answers: Floats, possible: tuple[float, float]) -> Floats:
        (low, high), (least, most) = self._bounds, possible
        return answers.clip(min(max(low, least), most), min(max(high, least), most))

    def _weigh_inputs(self, retired: NDArray[np.bool_]) -> Floats:
        """Every fitted member has a say, as the weights can turn to it at any time."""
        influence = np.zeros(len(retired))
        for member, weight in zip(self.members.values(), self.weights, strict=True):
            if member.influence is not None:
                influence += (weight + _STANDBY_WEIGHT) * member.influence
        influence[self._stated] += _TRACE
        influence[retired] = 0.0
        return influence / (influence.sum() or 1.0)


def _set_up(name: str, method: Method, setup: Setup) -> Method:
    """The method, told what is known of the inputs if it can use that, and made to obey it."""
    if method.takes_setup:
        method = replace(method, fit=partial(method.fit, setup=setup))
    ranges = [setup.known[index].gain_range for index in setup.firm_inputs]
    if not ranges or name == PROCESS or (method.period is None and all(low <= 0 <= high for low, high in ranges)):
        return method  # the process model obeys by itself, and one that uses no input does if a gain of zero is allowed
    fit = partial(ConstrainedModel, method=method, setup=setup)
    return replace(method, fit=fit) if method.period else Method(fit, FIT_ROWS, _CONSTRAINED_PERIOD, eager=True)
