"""Questions to the process model, in the units of the plant."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tagcast.models.base import Floats
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.effects import Effect, estimate_effects
from tagcast.models.process.integrating import IntegratingModel
from tagcast.models.process.model import DRIFT, LEVEL, ProcessModel
from tagcast.models.process.smoothing import noise_variances, present_weights, reading_noise
from tagcast.models.process.terms import CURVE, GAIN, bend_curvatures


class Process:
    """The process model as it is until the next result. Arrays have a column for each input.

    `values` are rows of inputs that are taken to be held. A NaN among them counts as it was at the newest sample.
    `results` gives those that the model has learned, and `to_lab` leads from their scale to the lab's.

    A plant that is `integrating` has no steady state. Ask it for `rate` and `ahead`. Its slopes are those of `rate`,
    and `steady` is only the quality at the newest sample.
    """

    def __init__(
        self,
        model: ProcessModel,
        setup: Setup,
        newest: Floats,
        results: Callable[[], Results],
        to_lab: Callable[[Floats], Floats] = np.asarray,
        lab_delay: float = 0.0,
    ) -> None:
        self._lab_delay = lab_delay
        self._model, self._setup, self._results, self._to_lab = model, setup, results, to_lab
        self._newest_profile, self._fit = newest, model.fit
        self._inputs, places = model.inputs, model.fit.terms.places
        self._centre, self._deviation = model.fit.scales.centre[places], model.fit.scales.deviation[places]
        self._effects: tuple[Effect, ...] | None = None
        self._present_weights: dict[int | None, Floats] = {}
        self.integrating = model.integrating
        self._per_time = 1 / model.gap if isinstance(model, IntegratingModel) else 1.0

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

    def steady(self, values: Floats) -> Floats:
        """The quality once these values have come through, with the bias that is expected by then."""
        return self._to_lab(self.distribution(values, with_deviation=False)[0])

    def deviation(self, values: Floats) -> Floats:
        """The standard deviation of `steady`, without the lab's scatter."""
        mean, deviation = self.distribution(values)
        return deviation * self._lab_units(mean)

    def distribution(self, values: Floats, with_deviation: bool = True) -> tuple[Floats, Floats]:
        """`steady` and `deviation` on the scale of the results that the model learned."""
        model, scales = self._model, self._fit.scales
        rows = self._rows(values)
        drifts = rows[:, model.drifts]
        rows[:, model.drifts] *= self._drift_kept
        mean = scales.lab_centre + scales.lab_unit * (rows @ model.state)
        if isinstance(model, IntegratingModel):
            mean[:] = model.newest_level
        if not with_deviation:
            return mean, np.zeros(len(mean))
        new_drift = drifts**2 @ model.drift_variances * (1 - self._drift_kept**2)
        variance = np.vecdot(rows @ model.covariance, rows).clip(0) + new_drift
        # A few close results say little about the drift that is still to come.
        return mean, scales.lab_unit * np.sqrt(variance * max(model.size, 1.0))

    def variance_slopes(self, values: Floats) -> Floats:
        """The change in the square of `distribution`'s deviation, for one unit of each input."""
        model, kept, scaled = self._model, self._drift_kept, self._scaled(values)
        rows = model.steady_rows(scaled)
        drifts = rows[:, model.drifts]
        rows[:, model.drifts] *= kept
        links = rows @ model.covariance
        links[:, model.drifts] += drifts * model.drift_variances * (1 - kept**2) / kept
        by_term = 2 * np.vecdot(model.slope_columns(scaled, kept), links[:, model.slope_places])
        slopes = np.zeros(values.shape)
        slopes[:, self._inputs] = by_term * (max(model.size, 1.0) * self._fit.scales.lab_unit**2 / self._deviation)
        return slopes

    def rate(self, values: Floats) -> Floats:
        """How fast the quality changes once these values have come through. It is 0 unless the plant integrates."""
        scales = self._fit.scales
        rates: Floats = scales.lab_centre + scales.lab_unit * (self._rows(values) @ self._model.state)
        return rates * self._per_time * self.integrating

    def ahead(self, times: NDArray[np.int64], profiles: Floats, span: float) -> Floats:
        """For a plant that integrates: the quality `span` after these ticks, with the inputs held."""
        assert isinstance(self._model, IntegratingModel)
        filled = np.where(np.isfinite(profiles), profiles, self._newest[:, None])
        return self._to_lab(self._model.predict(times, filled, span))

    def slopes(self, values: Floats) -> Floats:
        """The change in `steady` for one unit of each input, at these values."""
        columns = self._model.slope_columns(self._scaled(values), self._drift_kept)
        return self._per_unit(np.vecdot(columns, self._model.state[self._model.slope_places]), values)

    def added_slopes(self, values: Floats) -> Floats:
        """The part of `slopes` that comes from the other inputs' not being at their usual values."""
        couplings = self._model.couplings
        return self._per_unit(self._scaled(values) @ (couplings - np.diag(couplings.diagonal())), values)

    def steps(self, values: Floats) -> Floats:
        """What each input's change from one row to the next does to the quality, on the scale that was learned."""
        scaled, steps = self._scaled(values), np.zeros((len(values) - 1, values.shape[1]))
        own = self._fit.terms.steady_effects(scaled, self._model.coefficients)
        together = (scaled[1:] + scaled[:-1]) / 2 @ self._model.couplings * np.diff(scaled, axis=0)
        steps[:, self._inputs] = (np.diff(own, axis=0) + together) * self._fit.scales.lab_unit
        return steps

    def slope_deviations(self, values: Floats) -> Floats:
        """The standard deviation of `slopes`. It is infinite for an input that the model does not use."""
        by_term = self._model.slope_columns(self._scaled(values), self._drift_kept).transpose(1, 0, 2)
        variances = np.vecdot(by_term @ self._slope_covariances, by_term).T
        return self._per_unit(np.sqrt(np.maximum(variances, 0)), values, unused=np.inf)

    def curvatures(self, values: Floats) -> Floats:
        """The change in `slopes` for one unit of each input."""
        columns = bend_curvatures(self._scaled(values), self._fit.terms.curved)
        bends = np.vecdot(columns, self._model.coefficients[:, CURVE[1:]]) + self._model.couplings.diagonal()
        bent = self._per_unit(bends / self._deviation, values)
        return bent + self.slopes(values) ** 2 / self.steady(values)[:, None] if self._setup.is_log else bent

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
        weights = present_weights(ages, spans, np.zeros(len(spans))) * self.slopes(self.usual[None]).T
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
        """The results in order of sample time: their times, their values, and the `acting` inputs."""
        return self._past[:3]

    def effects(self) -> tuple[Effect, ...]:
        """What the results show of each input."""
        if self._effects is None:
            self._effects = estimate_effects(self._model, self._results(), self._setup, self._to_lab)
        return self._effects

    @cached_property
    def _drift_kept(self) -> float:
        """The share of the newest sample's drift that is left when the material dosed now has become product."""
        gap, sizes = self._fit.scales.gap, np.abs(self._model.coefficients[:, GAIN])
        dead_time = float(self.dead_times[self._inputs[sizes.argmax()]]) if len(sizes) else 0.0
        return max(math.exp(-(self._lab_delay + gap / 2 + dead_time) / gap / self._fit.disturbance.duration), 1e-9)

    @cached_property
    def _slope_covariances(self) -> Floats:
        places = self._model.slope_places
        return np.asarray(self._model.covariance[places[:, :, None], places[:, None]])

    @cached_property
    def _past(self) -> tuple[NDArray[np.int64], Floats, Floats, Floats]:
        """`history`, and the variance of each input's noise. The results' profiles are too large to keep."""
        results = self._results()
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
        return float(self._lab_units(np.array([self._fit.scales.lab_centre]))[0])

    def _rows(self, values: Floats) -> Floats:
        return self._model.steady_rows(self._scaled(values))

    def _scaled(self, values: Floats) -> Floats:
        """A column for each term."""
        known = np.where(np.isfinite(values), values, self._newest)
        scaled: Floats = (known[:, self._inputs] - self._centre) / self._deviation
        return scaled

    def _lab_units(self, levels: Floats) -> Floats:
        """The lab's units for one of the model's, at these levels."""
        return self._to_lab(levels) if self._setup.is_log else np.ones(len(levels))

    def _per_unit(self, by_term: Floats, values: Floats, unused: float = 0.0) -> Floats:
        """From slopes on the standardised scales to those in plant units, for every input."""
        slopes = np.full(values.shape, unused)
        slopes[:, self._inputs] = by_term * (self._fit.scales.lab_unit * self._per_time / self._deviation)
        return slopes * self.steady(values)[:, None] if self._setup.is_log else slopes

    def _by_input(self, numbers: Floats, others: Floats | float) -> Floats:
        """From an entry for each of the scales' inputs to one for every input."""
        every = np.full(len(self._newest_profile), others, float)
        every[self._fit.scales.inputs] = numbers
        return every
