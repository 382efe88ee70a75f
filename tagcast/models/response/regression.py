"""Bayesian ridge regression of lab results on delayed inputs, under a wandering bias."""

from typing import NamedTuple

import numpy as np

from tagcast.models.base import Floats
from tagcast.models.response.filters import WANDERS, surprises


class Prior(NamedTuple):
    """What is believed of each input's slope before the data. A width of zero fixes the slope at its middle."""

    middle: Floats
    widths: Floats


class RegressionSolution(NamedTuple):
    """One solved regression."""

    score: float  # -2 log evidence
    slopes: Floats
    errors: Floats  # the slopes' standard errors
    noise: float  # the size of the surprises that are left


class SurpriseRegression:
    """Fits the surprises in the lab results to those in the inputs."""

    def __init__(self, values: Floats, prior: Prior, noise: float, levers: list[int]) -> None:
        self.values, self.prior, self.noise, self._levers = values, prior, noise, levers
        self.wander = WANDERS[0]
        self._least_noise = noise / 100  # keeps a perfect fit finite

    def solve(self, inputs: Floats, prior: Prior | None = None, wander: float | None = None) -> RegressionSolution:
        middle, widths = prior or self.prior
        scales, count = widths / self.noise, len(inputs) - 1
        table = surprises(np.column_stack([inputs * scales, self.values - inputs @ middle]), wander or self.wander)
        gram = table.T @ table
        precision = gram[:-1, :-1] + np.eye(len(scales))
        covariance = np.linalg.inv(precision)
        weights = covariance @ gram[:-1, -1]
        squares = max(float(gram[-1, -1] - weights @ gram[:-1, -1]), count * self._least_noise**2)
        score = count * np.log(squares) + np.linalg.slogdet(precision)[1]
        errors = widths * np.sqrt(covariance.diagonal().clip(0))
        return RegressionSolution(float(score), middle + weights * scales, errors, (squares / count) ** 0.5)

    def choose_wander(self, inputs: Floats) -> None:
        self.wander = min(WANDERS, key=lambda wander: self.solve(inputs, wander=wander).score)

    def narrowed(self, inputs: Floats, rounds: int) -> Prior:
        """The prior once each round has narrowed it for the inputs that show no effect. A lever keeps its own."""
        middle, widths = self.prior
        for _ in range(rounds):
            _, slopes, errors, self.noise = self.solve(inputs, Prior(middle, widths))
            widths = np.sqrt(slopes**2 + errors**2 / 2)  # the mean of the slope's square, less a share for chance
            widths[self._levers] = self.prior.widths[self._levers]
        return Prior(middle, widths)

    def settle(self, inputs: Floats, rounds: int) -> RegressionSolution:
        return self.solve(inputs, self.narrowed(inputs, rounds))
