"""Questions to the process model, in the units of the plant."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tagcast.model_catalog import FIT_ROWS
from tagcast.models.base import Floats
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.effects import Effect, estimate_effects
from tagcast.models.process.model import DRIFT, LEVEL, ProcessModel
from tagcast.models.process.smoothing import noise_variances, present_weights, reading_noise
from tagcast.models.process.steady import SteadyState
from tagcast.models.process.terms import GAIN

_HISTORY = 400  # results. Advice goes through them all at each new one


class Process:
    """The process model as it is until the next result. Arrays have a column for each input.

    `results` gives up to so many of the last that the model has learned. `to_lab` leads from their scale to the lab's.
    """

    def __init__(
        self,
        model: ProcessModel,
        setup: Setup,
        newest: Floats,
        results: Callable[[int], Results],
        to_lab: Callable[[Floats], Floats] = np.asarray,
        lab_delay: float = 0.0,
    ) -> None:
        self._lab_delay = lab_delay
        self._model, self._setup, self._results, self._to_lab = model, setup, results, to_lab
        self._newest_profile, self._fit = newest, model.fit
        self._effects: tuple[Effect, ...] | None = None
        self._present_weights: dict[int | None, Floats] = {}
        self.integrating = model.integrating

    def dosed(self, profiles: Floats, at: int | None = None) -> Floats:
        """Each input's present value, smoothed as far as its noise calls for.

        For material that passes the input `at` now, those with a longer dead time are read that much earlier.
        """
        if at not in self._present_weights:
            leads = np.zeros(profiles.shape[1]) if at is None else self.dead_times - self.dead_times[at]
            spans = self._by_input(self._fit.smoothing, 0.0)
            self._present_weights[at] = present_weights(self._setup.ages, spans, leads)
        dosed: Floats = np.vecdot(profiles, self._present_weights[at])
        return dosed

    def acting(self, profiles: Floats) -> Floats:
        """Each input after its dead time and lag: what a sample taken now was made from."""
        acting: Floats = np.vecdot(profiles, self._shapes)
        return acting

    def at(self, values: Floats) -> SteadyState:
        """What follows from these rows of inputs. A NaN among them counts as it was at the newest sample."""
        known = np.where(np.isfinite(values), values, self._newest)
        return SteadyState(self._model, known, self._drift_kept, self._to_lab, self._setup.is_log)

    @cached_property
    def scatter(self) -> float:
        """The standard deviation of the lab's own error."""
        return self.scatter_as_learned * self._usual_lab_unit

    @property
    def scatter_as_learned(self) -> float:
        """The same on the scale of the results that the model learned."""
        return math.sqrt(self._fit.disturbance.scatter * self._model.size) * self._fit.scales.lab_unit

    @cached_property
    def error(self) -> float:
        """The standard deviation of an innovation."""
        return self.scatter / math.sqrt(1 - self.bias_gain)

    @property
    def bias_gain(self) -> float:
        """The share of an innovation that stays in the bias."""
        disturbance, covariance, drifts = self._fit.disturbance, self._model.covariance, self._model.drifts
        given_rest = covariance[drifts, drifts].sum() + 2 * covariance[DRIFT, LEVEL] + covariance[LEVEL, LEVEL]
        ahead = min(max(float(given_rest), 0.0) / disturbance.scatter, 1.0) + disturbance.strength
        return ahead / (ahead + 1)

    @cached_property
    def jitter(self) -> float:
        """The standard deviation that noise in the readings alone gives the quality of what is `dosed`."""
        spans, ages = self._by_input(self._fit.smoothing, 0.0), self._setup.ages
        weights = present_weights(ages, spans, np.zeros(len(spans))) * self.at(self.usual[None]).slopes.T
        return reading_noise(self._past[3], ages, weights)

    @cached_property
    def usual(self) -> Floats:
        """The operating point."""
        return self._by_input(self._fit.scales.centre, self._newest_profile[:, 0])

    @property
    def low(self) -> Floats:
        """The lowest value that results have seen."""
        return np.asarray(self._seen[0])

    @property
    def high(self) -> Floats:
        return np.asarray(self._seen[1])

    @cached_property
    def dead_times(self) -> Floats:
        """The time until half of each response has come through."""
        return self._by_input(self._fit.dead_times, 0.0)

    @cached_property
    def gain_bounds(self) -> Floats:
        """The largest size of gain that the results leave open. Infinite if it never moved and nothing is stated."""
        beliefs, scales, terms = self._fit.beliefs, self._fit.scales, self._fit.terms
        bounds = np.abs(beliefs.gains) + 2 * np.sqrt(beliefs.variances)
        ends = np.array([[-1.0], [1.0]]).repeat(len(terms.places), axis=1)
        steepest = np.abs(np.vecdot(terms.slope_columns(ends), self._model.coefficients)).max(axis=0)
        bounds[terms.places] = np.maximum(bounds[terms.places], steepest)
        if self.integrating:  # by how much the quality moves until the next result is in
            bounds *= 2
        others = np.where(np.isnan(scales.screened_out), np.inf, scales.screened_out)
        return self._by_input(bounds * scales.lab_unit / scales.deviation, others) * self._usual_lab_unit

    def history(self) -> tuple[NDArray[np.int64], Floats, Floats]:
        """The recent results in order of sample time: their times, their values, and the `acting` inputs."""
        return self._past[:3]

    def effects(self) -> tuple[Effect, ...]:
        """What the results show of each input."""
        if self._effects is None:
            self._effects = estimate_effects(self._model, self._results(FIT_ROWS), self._setup, self._to_lab)
        return self._effects

    @cached_property
    def _drift_kept(self) -> float:
        """The share of the newest sample's drift that is left when the material dosed now has become product."""
        gap, sizes = self._fit.scales.gap, np.abs(self._model.coefficients[:, GAIN])
        dead_time = float(self.dead_times[self._model.inputs[sizes.argmax()]]) if len(sizes) else 0.0
        return max(math.exp(-(self._lab_delay + gap / 2 + dead_time) / gap / self._fit.disturbance.duration), 1e-9)

    @cached_property
    def _past(self) -> tuple[NDArray[np.int64], Floats, Floats, Floats]:
        """`history`, and the variance of each input's noise. The results' profiles are too large to keep."""
        results = self._results(_HISTORY)
        order, noise = np.argsort(results.times, kind="stable"), noise_variances(results.profiles)
        return results.times[order], self._to_lab(results.values[order]), self.acting(results.profiles)[order], noise

    @cached_property
    def _seen(self) -> Floats:
        scales = self._fit.scales
        ends = scales.centre + scales.seen * scales.deviation
        return np.array([self._by_input(end, self._newest_profile[:, 0]) for end in ends])

    @cached_property
    def _shapes(self) -> Floats:
        return self._model.shapes(len(self._newest_profile))

    @cached_property
    def _newest(self) -> Floats:
        return self.acting(self._newest_profile)

    @cached_property
    def _usual_lab_unit(self) -> float:
        """The lab's units for one of the model's, at the usual level."""
        return float(self._to_lab(np.array([self._fit.scales.lab_centre]))[0]) if self._setup.is_log else 1.0

    def _by_input(self, numbers: Floats, others: Floats | float) -> Floats:
        """From an entry for each of the scales' inputs to one for every input."""
        every = np.full(len(self._newest_profile), others, float)
        every[self._fit.scales.inputs] = numbers
        return every
