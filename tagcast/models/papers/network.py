"""A network with one hidden layer, and back-propagation with an adaptive rate.

Its weights are one flat vector, so that a fish can stand for them. Training runs in single precision, for speed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.models.arrays import rowwise
from tagcast.models.base import Floats

Array = NDArray[Any]  # single or double precision

# Each function, and its slope in terms of its output. The sigmoid has the paper's slope of 0.5, less its midpoint.
ACTIVATIONS: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "tanh": (np.tanh, lambda out: 1 - out * out),
    "sigmoid": (lambda net: 0.5 * np.tanh(0.25 * net), lambda out: 0.125 - 0.5 * out * out),
    "relu": (lambda net: np.maximum(net, 0), np.sign),
}
_MOMENTUM = 0.9  # the textbook's
_USUAL_RATE = 0.03  # below this the rate grows faster, so that a timid start costs few epochs
_GROW, _GROW_FAST, _SHRINK, _SHRINK_FAST = 1.05, 1.2, 0.9, 0.7  # the rate falls faster than it rises, for stability
_TOLERATED_RISE = 1.5  # of the loss in one step, since momentum overshoots a little on its way down
_POWER_GAIN = 0.02  # a gradient's size is averaged over about 50 steps
_FLAT = 1e-5  # a gradient that single precision can hardly follow


@dataclass(frozen=True, slots=True)
class Network:
    """The shape of a network, and the arithmetic on any weights of that shape."""

    inputs: int
    hidden: int
    activation: str

    @property
    def bounds(self) -> Floats:
        """How far from zero each starting weight may lie without saturating the units."""
        into, out = np.sqrt(6 / self.inputs), np.sqrt(3 / self.hidden)
        return np.repeat([into, 2.0, out, 0.5], [self.inputs * self.hidden, self.hidden, self.hidden, 1])

    def unpack(self, weights: Array) -> tuple[Array, Array, Array, Array]:
        """Views of the hidden weights and biases and the output's, for one vector or a row per fish."""
        end = self.inputs * self.hidden
        into = weights[..., :end].reshape(*weights.shape[:-1], self.inputs, self.hidden)
        return into, weights[..., end : end + self.hidden], weights[..., end + self.hidden : -1], weights[..., -1:]

    def predict(self, weights: Floats, inputs: Floats) -> Floats:
        into, biases, out, bias = self.unpack(weights)
        units = ACTIVATIONS[self.activation][0](rowwise(inputs, into) + biases)
        values: Floats = rowwise(units, out) + bias
        return values

    def errors(self, school: Floats, inputs: Floats, target: Floats) -> Floats:
        """The mean squared error under each row of weights."""
        into, biases, out, bias = self.unpack(school.astype(np.float32))
        units = ACTIVATIONS[self.activation][0](inputs.astype(np.float32) @ into + biases[:, None])
        errors: Floats = (((units @ out[..., None])[..., 0] + bias - target) ** 2).mean(axis=1)
        return errors

    def loss(self, weights: Array, inputs: Array, target: Array, decay: float) -> tuple[float, Array]:
        """Half the mean squared error plus the weight decay, and its gradient by back-propagation."""
        function, slope = ACTIVATIONS[self.activation]
        into, biases, out, bias = self.unpack(weights)
        units = function(inputs @ into + biases)
        error = units @ out + (bias - target)
        share = error / len(target)
        back = slope(units)
        back *= share[:, None]
        # An input's weights decay as a group, so an idle input fades out while a strong one is hardly held back.
        norms = np.sqrt(np.vecdot(into, into) + 0.01)
        into_gradient = (inputs.T @ back) * out + into * (decay / norms)[:, None]
        parts = into_gradient.ravel(), np.einsum("ij->j", back) * out, share @ units + decay * out, [share.sum()]
        return float(0.5 * (error @ share) + decay * (norms.sum() + 0.5 * (out @ out))), np.concatenate(parts)

    def train(self, start: Floats, inputs: Floats, target: Floats, decay: float, epochs: int, rate: float) -> Floats:
        """Gradient descent with momentum. The rate grows while the loss falls, and shrinks when it rises.

        Each weight's step is divided by its gradient's recent size, without which a thousand epochs are far too few.
        """
        weights, rows, wanted = start.astype(np.float32), inputs.astype(np.float32), target.astype(np.float32)
        loss, gradient = self.loss(weights, rows, wanted, decay)
        velocity, power = np.zeros_like(weights), gradient**2
        for _ in range(epochs):
            power += _POWER_GAIN * (gradient**2 - power)
            velocity = _MOMENTUM * velocity - rate * 0.01 * gradient / (np.sqrt(power) + 1e-4)
            trial = weights + velocity
            trial_loss, trial_gradient = self.loss(trial, rows, wanted, decay)
            if trial_loss <= loss * _TOLERATED_RISE:
                rate *= (_GROW if rate >= _USUAL_RATE else _GROW_FAST) if trial_loss <= loss else _SHRINK
                weights, loss, gradient = trial, trial_loss, trial_gradient
            else:  # a bad step is taken back
                rate *= _SHRINK_FAST
                velocity[:] = 0
            if np.abs(gradient).max() < _FLAT:
                break
        return weights.astype(np.float64)
