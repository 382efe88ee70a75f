"""What the process model expects once some inputs have come through, in the units of the plant."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tagcast.models.base import Floats
from tagcast.models.process.integrating import IntegratingModel
from tagcast.models.process.model import ProcessModel
from tagcast.models.process.terms import CURVE, bend_curvatures


@dataclass
class SteadyState:
    """For rows of `values` that are taken to be held. Arrays have a row for each, and a column for each input.

    A plant that integrates has no steady state. Its `quality` is that of the newest sample, and its slopes are those
    of the rate at which the quality changes.
    """

    model: ProcessModel
    values: Floats
    drift_kept: float  # the share of the newest sample's drift that is left by then
    to_lab: Callable[[Floats], Floats]  # from the scale of the results that the model learned
    is_log: bool

    def __post_init__(self) -> None:
        model, scales = self.model, self.model.term_scales
        self._inputs, self._units, self._lab_unit = scales.inputs, scales.deviation, scales.lab_unit
        self._scaled = (self.values[:, self._inputs] - scales.centre) / self._units  # a column for each term
        self._per_time = 1 / model.gap if isinstance(model, IntegratingModel) else 1.0

    @cached_property
    def quality(self) -> Floats:
        """With the bias that is expected by then."""
        return self.to_lab(self.mean)

    @cached_property
    def mean(self) -> Floats:
        """The `quality` on the scale that the model learned."""
        model = self.model
        if isinstance(model, IntegratingModel):
            return np.full(len(self.values), model.newest_level)
        return np.asarray(model.fit.scales.lab_centre + self._lab_unit * (self._rows @ model.state))

    @property
    def variance(self) -> Floats:
        """Of `mean`, without the lab's scatter."""
        return np.asarray(np.vecdot(self._links, self._rows).clip(0) * self._variance_unit)

    @property
    def variance_slopes(self) -> Floats:
        """The change in `variance` for one unit of each input."""
        by_term = 2 * np.vecdot(self._slope_columns, self._links[:, self.model.slope_places])
        return self._by_input(by_term * (self._variance_unit / self._units))

    @cached_property
    def slopes(self) -> Floats:
        """The change in `quality` for one unit of each input."""
        return self._per_unit(np.vecdot(self._slope_columns, self.model.state[self.model.slope_places]))

    @property
    def added_slopes(self) -> Floats:
        """The part of `slopes` that comes from the other inputs' not being at their usual values."""
        couplings = self.model.couplings
        return self._per_unit(self._scaled @ couplings - self._scaled * couplings.diagonal())

    @property
    def slope_deviations(self) -> Floats:
        """The standard deviation of `slopes`. It is infinite for an input that the model does not use."""
        places, by_term = self.model.slope_places, self._slope_columns.transpose(1, 0, 2)
        variances = np.vecdot(by_term @ self.model.covariance[places[:, :, None], places[:, None]], by_term).T
        return self._per_unit(np.sqrt(np.maximum(variances, 0)), unused=np.inf)

    @property
    def curvatures(self) -> Floats:
        """The change in `slopes` for one unit of each input."""
        columns = bend_curvatures(self._scaled, self.model.fit.terms.curved)
        bends = np.vecdot(columns, self.model.coefficients[:, CURVE[1:]]) + self.model.couplings.diagonal()
        bent = self._per_unit(bends / self._units)
        return bent + self.slopes**2 / self.quality[:, None] if self.is_log else bent

    @property
    def steps(self) -> Floats:
        """What each input's change from one row to the next does to `mean`."""
        scaled, model = self._scaled, self.model
        own = model.fit.terms.steady_effects(scaled, model.coefficients)
        together = (scaled[1:] + scaled[:-1]) / 2 @ model.couplings * np.diff(scaled, axis=0)
        return self._by_input((np.diff(own, axis=0) + together) * self._lab_unit)

    @cached_property
    def _rows(self) -> Floats:
        """The weights of the model's state."""
        rows = self.model.steady_rows(self._scaled)
        rows[:, self.model.drifts] *= self.drift_kept
        return rows

    @cached_property
    def _links(self) -> Floats:
        """The covariance of `mean` with the state, and with the drift that is still to come."""
        model = self.model
        links = self._rows @ model.covariance
        links[:, model.drifts] += self._rows[:, model.drifts] * (model.drift_variances * (self.drift_kept**-2 - 1))
        return links

    @cached_property
    def _slope_columns(self) -> Floats:
        return self.model.slope_columns(self._scaled, self.drift_kept)

    @property
    def _variance_unit(self) -> float:
        """A few close results say little about the drift that is still to come, so they do not narrow it."""
        return max(self.model.size, 1.0) * self._lab_unit**2

    def _per_unit(self, by_term: Floats, unused: float = 0.0) -> Floats:
        """From slopes on the standardised scales to those in plant units."""
        slopes = self._by_input(by_term * (self._lab_unit * self._per_time / self._units), unused)
        return slopes * self.quality[:, None] if self.is_log else slopes

    def _by_input(self, by_term: Floats, unused: float = 0.0) -> Floats:
        every = np.full((len(by_term), self.values.shape[1]), unused)
        every[:, self._inputs] = by_term
        return every
