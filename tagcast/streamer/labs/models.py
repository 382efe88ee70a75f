"""What a sensor has learned about one grade. All of it can be rebuilt from the lab results."""

import copy
import math
import struct
import zlib
from array import array
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np

from tagcast.arrays import Floats, Times
from tagcast.config import SensorConfig
from tagcast.events import Issued, LabResult, Pairing
from tagcast.models.base import Example, Fitter, InlineFitter
from tagcast.models.online import HISTORY, KnownEffect, Learner
from tagcast.models.process import Process
from tagcast.snapshot import Fitted
from tagcast.streamer.inputs import InputWindow, refit
from tagcast.streamer.labs.plausibility import RANGE_OF
from tagcast.times import NEVER

WARM_UP = 20  # results
CLEARLY_WORSE = 1.5  # times the last lab's error, over the recent results
_RECENT = 40  # results
_ROUNDING = 1e-6  # of the lab's value: an error this small is none
_NOTHING = Issued()

WithPairings = Callable[[Sequence[LabResult]], list[LabResult]]


class GradeModels:
    """The learners of one grade, one for each horizon."""

    def __init__(
        self,
        grade: float | None,
        config: SensorConfig,
        limits: tuple[float, float] | None,
        model: Any,
        lags: Times,
        fitter: Fitter,
    ) -> None:
        self.grade = grade  # None for a grade without results
        self.paired = 0  # learned results that had their inputs; counted at least up to WARM_UP
        self.resumed_at = 0  # the count of results that came ready learned, from a cache
        self._names, self._lags, self._edges = config.model_inputs, lags, tuple(lags.tolist())
        self._new_learner = partial(
            Learner,
            model,
            len(self._names),
            lags,
            fitter=fitter,
            keep_inputs=config.keep_inputs,
            limits=limits,
            spec=config.spec,
            transform=config.transform,
            known=_statements(config),
        )
        self.learners = {horizon: self._new_learner(horizon) for horizon in config.all_horizons}
        self.last_lab, self.last_sampled = math.nan, NEVER
        self.values: deque[float] = deque(maxlen=RANGE_OF)
        self.stages: Sequence[GradeModels] = ()  # those that forecast in place of these, by a batch's stage
        self.input_rows = np.arange(len(self._names))[None]  # a column per input: the rows of a profile that it fills
        self._fingerprints = array("I")
        self._misses = array("f")
        self._excesses = {horizon: deque[float](maxlen=_RECENT) for horizon in self.learners}

    @property
    def count(self) -> int:
        return self.learners[0].count

    @property
    def process(self) -> Process | None:
        """The process model, once it has warmed up."""
        return self.learners[0].process if self.is_warm else None

    @property
    def is_warm(self) -> bool:
        return self.paired >= WARM_UP

    @property
    def misses(self) -> Floats:
        """For each row of the training set, that of the forecast which it met. NaN where it met none."""
        rows = len(self.learners[0].training_set)  # a cache may hold some whose results are no longer kept
        return np.concatenate([np.full(rows, np.nan), self._misses])[len(self._misses) :]

    def profiles(self, window: InputWindow, rows: Times, starts: Times) -> Floats:
        """What these models see at those rows. `starts` are those of the rows' batches."""
        return window.profiles(rows, self._lags)

    def present_values(self, result: LabResult) -> Floats:
        """The inputs at a result's sample time."""
        return self._profile(result.pairing, 0)[:, 0]

    def expected_from_inputs(self, result: LabResult) -> float:
        """What the process model makes of a result's inputs. NaN while there is no such model."""
        process = self.process
        if process is None:
            return math.nan
        return float(process.at(process.acting(self._example(result, 0).profile[None])).quality[0])

    def filled(self, values: Floats) -> Floats:
        """Rows of inputs, with the models' estimate for each that is NaN or given up."""
        return self.learners[0].filled(values[:, :, None])[:, :, 0]

    def learn(self, *results: LabResult) -> None:
        for horizon, learner in self.learners.items():
            learner.learn(*[self._example(result, horizon) for result in results])
            self._excesses[horizon].extend(filter(math.isfinite, [_excess(result, horizon) for result in results]))
        for result in results:
            self._fingerprints.append(_fingerprint(result, self._names))
            self._misses.append(self._issued(result).miss(result.value))
            self.paired += self._is_paired(result)
            self._note_value(result)
        del self._fingerprints[:-HISTORY], self._misses[:-HISTORY]

    def start_from(self, others: Sequence[LabResult]) -> None:
        """On blank models: has them begin with what these results of other grades teach."""
        grades = [[each for each in others if each.grade == grade] for grade in sorted({each.grade for each in others})]
        for horizon in self.learners if others else ():
            examples = [[self._example(result, horizon) for result in results] for results in grades]
            self.learners[horizon] = self._new_learner(horizon, other_grades=examples)

    def rebuild(
        self,
        results: Sequence[LabResult],
        count: int,
        resets: Sequence[int],
        fitted: Fitted,
        with_pairings: WithPairings,
    ) -> None:
        """`fitted` spares the fits and the reading of older pairings. It is ignored unless it is of these results."""
        self._fingerprints = array("I", [_fingerprint(result, self._names) for result in results])
        self._misses = array("f", [self._issued(result).miss(result.value) for result in results])
        for horizon, learner in self.learners.items():
            if horizon in fitted and learner.resume(fitted[horizon], self._fingerprints, count, resets):
                self.resumed_at = learner.count
                since = with_pairings(results[len(results) - (count - learner.count) :])
                learner.learn(*[self._example(result, horizon) for result in since])
            else:
                results = with_pairings(results)
                learner.rebuild([self._example(result, horizon) for result in results], count, resets)
        self.paired = len(list(islice(filter(self._is_paired, reversed(results)), WARM_UP)))
        for horizon, excesses in self._excesses.items():
            found = (_excess(result, horizon) for result in reversed(results))
            excesses.extendleft(islice(filter(math.isfinite, found), _RECENT))
        for result in results:
            self._note_value(result)

    def hindcast(self, results: Sequence[LabResult]) -> None:
        """Gives each result the forecast that it would have met, from those that arrived before. It learns nothing."""
        for horizon in self.learners:
            learner, unknown = self._new_learner(horizon, fitter=InlineFitter()), deque(results)
            for result in sorted(results, key=lambda each: each.sampled):
                tick = result.sampled - horizon
                while unknown and unknown[0].arrived <= tick and unknown[0].sampled < result.sampled:
                    learner.learn(self._example(unknown.popleft(), horizon))
                if result.pairing is None:
                    continue
                said = learner.predict(np.array([tick]), self._profile(result.pairing, horizon)[None])
                by_member = zip(learner.members, said.members[0].tolist(), strict=True)
                members = {name: value for name, value in by_member if math.isfinite(value)}
                forecast = Issued(said.value.item(), said.lower.item(), said.upper.item())
                key = result.pairing.places(self._names), horizon
                result.pair(replace(result.pairing, hindcasts={**result.pairing.hindcasts, key: (forecast, members)}))

    def fitted(self) -> Fitted:
        """Empty while a fit is under way, and for a user's own regressor."""
        learners = self.learners.items()
        packed = {horizon: each for horizon, learner in learners if (each := learner.fitted(self._fingerprints))}
        return packed if len(packed) == len(self.learners) else {}

    def copy(self) -> Self | None:
        """One that can learn on its own from here. None while a fit is under way, and for a user's own regressor."""
        twin = copy.copy(self)
        twin.learners = {horizon: each for horizon, learner in self.learners.items() if (each := learner.copy())}
        twin.values, twin._excesses = self.values.copy(), {h: each.copy() for h, each in self._excesses.items()}
        twin._fingerprints, twin._misses = self._fingerprints[:], self._misses[:]
        return twin if len(twin.learners) == len(self.learners) else None

    def reset_bias(self, time: int) -> None:
        for learner in self.learners.values():
            learner.reset_bias(time)

    def is_worse_than_last_lab(self, horizon: int) -> bool:
        excesses = self._excesses[horizon]
        return len(excesses) >= WARM_UP and sum(excesses) > (_ROUNDING * self.last_lab) ** 2

    def _is_paired(self, result: LabResult) -> bool:
        return result.is_paired or not self._names

    def _note_value(self, result: LabResult) -> None:
        self.values.append(result.value)
        if result.sampled >= self.last_sampled:
            self.last_lab, self.last_sampled = result.value, result.sampled

    def _issued(self, result: LabResult) -> Issued:
        return result.issued.get(0, _NOTHING)

    def _example(self, result: LabResult, horizon: int) -> Example:
        issued = result.issued.get(horizon, _NOTHING)
        members = result.pairing.members.get(horizon, {}) if result.pairing else {}
        if result.pairing and result.pairing.hindcasts:
            key = result.pairing.places(self._names), horizon
            issued, members = result.pairing.hindcasts.get(key, (issued, members))
        forecast = issued.value, members, issued.lower, issued.upper
        profile = self._profile(result.pairing, horizon)
        return Example(result.sampled, result.arrived, result.sampled - horizon, result.value, profile, *forecast)

    def _profile(self, pairing: Pairing | None, horizon: int) -> Floats:
        """For today's inputs, lags and horizon, whichever the result was paired under."""
        if pairing and horizon in pairing.profiles and (pairing.inputs, pairing.lags) == (self._names, self._edges):
            return pairing.profiles[horizon]
        profile = np.full((len(self._names), len(self._lags) - 1), np.nan)
        if pairing:
            stored = max(known for known in pairing.profiles if known <= horizon)
            fitted = refit(pairing.profiles[stored], np.array(pairing.lags), self._lags, horizon - stored)
            for row, name in enumerate(self._names):
                if name in pairing.inputs:
                    profile[row] = fitted[pairing.inputs.index(name)]
        return profile


def _statements(config: SensorConfig) -> dict[int, KnownEffect]:
    """By input. What advice states of a setpoint is where the model starts from, and what `known` states is obeyed."""
    stated = {move.tag: KnownEffect(gain=move.gain, dead_time=move.dead_time, firm=False) for move in config.moves}
    stated |= {tag: KnownEffect(**dict(each)) for tag, each in config.known.items()}
    return {config.model_inputs.index(tag): effect for tag, effect in stated.items()}


def _fingerprint(result: LabResult, inputs: tuple[str, ...]) -> int:
    """Changes with whatever a model of these `inputs` sees of the result, so it tells whether a cache is current."""
    checksum = result.checksum or 0
    if result.inputs != inputs:
        places = [result.inputs.index(name) if name in result.inputs else None for name in inputs]
        checksum = zlib.crc32(repr(places).encode(), checksum)
    return zlib.crc32(struct.pack("qqd", result.sampled, result.arrived, result.value), checksum)


def _excess(result: LabResult, horizon: int) -> float:
    """Of its squared error, over the last lab's with its allowance. NaN if it met no forecast."""
    issued = result.issued.get(horizon, _NOTHING)
    return (result.value - issued.value) ** 2 - (CLEARLY_WORSE * (result.value - issued.last_lab)) ** 2
