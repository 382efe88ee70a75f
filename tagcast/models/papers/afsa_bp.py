"""AFSA-BP: a fish swarm finds a network's starting weights, and back-propagation refines them."""

from functools import cache

import numpy as np

from tagcast.models.arrays import Indices, ModelError, check_counts, check_positive, hold_out, spread_rows
from tagcast.models.base import Floats
from tagcast.models.papers.afsa import FishSwarm
from tagcast.models.papers.network import ACTIVATIONS, Network
from tagcast.models.papers.regressor import ScaledRegressor

_DECAYS = (0.001, 0.015, 0.06, 0.2, 0.6, 2.0)  # each over the root of the number of rows, as noise in a gradient is
_SWARM_ROWS = 128  # the swarm finds only a start, for which few rows suffice
_SELECT_ROWS = 300  # each candidate is trained, so the search needs a small table
_LEAST_TO_HOLD_OUT = 10  # rows; with fewer, a quarter of them judges nothing
_CLEAR_RISE = 1.5  # times the best held-out error, from which a stronger decay will not recover
_TRIAL_DECAY, _TRIAL_EPOCHS = 0.003, 80  # brief training, enough to rank candidates
_INPUT_COST, _UNIT_COST = 0.05, 0.002  # shares of the error, so that ties go to the smaller network
_NEGLIGIBLE = 0.01  # of the target's variance; added so that those costs count for a perfect fit too


class AFSABPRegressor(ScaledRegressor):
    """A network with one hidden layer. A quarter of the rows judges its weight decay, then is learned too.

    hidden, activation: the layer's size, and `tanh`, `sigmoid` (the paper's, of slope 0.5) or `relu`.
    fish, iterations: the swarm's size and its work. One fish and no iterations is a plain random start.
    epochs, rate: the most back-propagation steps in all, and the rate they start from.
    decay: the weight decay. None chooses it.
    select: let a swarm choose the inputs, the layer's size (up to twice `hidden`) and the activation. Slow.
    blend: mix in the swarm's own network by minimum variance, as the paper does.
    max_rows: the most rows to learn from, drawn from the whole record.

    A fit sets `network_`, `inputs_` (the columns used), `decay_`, `swarm_share_` and `holdout_error_`.

    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> AFSABPRegressor().fit(x, 50 + np.sin(x[:, 0])).predict([[1.5708]]).round(1)
    array([51.])
    """

    def __init__(
        self,
        *,
        hidden: int = 17,
        activation: str = "tanh",
        fish: int = 50,
        iterations: int = 15,
        epochs: int = 1000,
        rate: float = 0.3,
        decay: float | None = None,
        select: bool = False,
        blend: bool = False,
        max_rows: int = 10_000,
        random_state: int | None = 0,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.fish = fish
        self.iterations = iterations
        self.epochs = epochs
        self.rate = rate
        self.decay = decay
        self.select = select
        self.blend = blend
        self.max_rows = max_rows
        self.random_state = random_state

    def _fit(self, inputs: Floats, target: Floats) -> None:
        check_counts(1, hidden=self.hidden, epochs=self.epochs, max_rows=self.max_rows)
        check_positive(rate=self.rate, decay=self.decay)
        if self.activation not in ACTIVATIONS:
            raise ModelError(f"activation must be one of {', '.join(ACTIVATIONS)}, not {self.activation!r}")
        rows = spread_rows(len(target), self.max_rows)
        inputs, target = inputs[rows], target[rows]
        self.inputs_, self.network_ = np.arange(inputs.shape[1]), Network(inputs.shape[1], self.hidden, self.activation)
        if self.select:
            self._select(inputs, target)
        inputs, network = inputs[:, self.inputs_], self.network_
        learned, held = _hold_out(len(target))
        self.swarm_weights_ = self._swarm(inputs[learned], target[learned])

        # From weak decay to strong, each stage going on from the last, until the held-out error clearly rises.
        # The other way round, the first stage would silence units that never wake again.
        decays = [decay / np.sqrt(len(target)) for decay in _DECAYS] if self.decay is None else [self.decay]
        stage = self.epochs * 3 // (4 * len(decays))
        weights, best, left = self.swarm_weights_, np.inf, self.epochs
        for decay in map(float, decays):
            weights = network.train(weights, inputs[learned], target[learned], decay, stage, self.rate)
            left -= stage
            misses = network.predict(weights, inputs[held]) - target[held]
            error = float(np.mean(misses**2))
            if error < best:
                best, self.decay_, self.weights_, best_misses = error, decay, weights, misses
            elif error > _CLEAR_RISE * best:
                break
        self.holdout_error_ = float(np.sqrt(best) * self.target_scale_.deviation)
        swarm_misses = network.predict(self.swarm_weights_, inputs[held]) - target[held]
        self.swarm_share_ = minimum_variance_share(swarm_misses, best_misses) if self.blend else 0.0
        self.weights_ = network.train(self.weights_, inputs, target, self.decay_, left, self.rate)

    def _predict(self, inputs: Floats) -> Floats:
        inputs = inputs[:, self.inputs_]
        values = self.network_.predict(self.weights_, inputs)
        if self.swarm_share_:
            values += self.swarm_share_ * (self.network_.predict(self.swarm_weights_, inputs) - values)
        return values

    def _swarm(self, inputs: Floats, target: Floats) -> Floats:
        rows = spread_rows(len(target), _SWARM_ROWS)
        inputs, target, network = inputs[rows], target[rows], self.network_
        swarm = FishSwarm(fish=self.fish, iterations=self.iterations, shrink=0.3, patience=5, seed=self.random_state)
        bounds = network.bounds
        return swarm.minimize(lambda school: network.errors(school, inputs, target), -bounds, bounds).position

    def _select(self, inputs: Floats, target: Floats) -> None:
        """A fish is a gate per input, a size and an activation. Its food is the held-out error after brief training."""
        rows = spread_rows(len(target), _SELECT_ROWS)
        inputs, target = inputs[rows], target[rows]
        learned, held = _hold_out(len(target))
        names = list(ACTIVATIONS)
        # Every candidate starts from a part of the same weights, so that luck does not decide between near equals.
        largest = Network(inputs.shape[1], 2 * self.hidden, self.activation)
        common = np.random.default_rng(self.random_state).uniform(-largest.bounds, largest.bounds)

        def decode(fish: Floats) -> tuple[tuple[int, ...], Network]:
            gates = fish[2:]
            columns = tuple(np.flatnonzero(gates >= min(0.5, gates.max())).tolist())
            return columns, Network(len(columns), max(1, round(2 * self.hidden * fish[0])), names[int(fish[1] * 2.999)])

        @cache
        def cost(columns: tuple[int, ...], network: Network) -> float:
            chosen = inputs[:, columns]
            into, biases, out, bias = largest.unpack(common)
            units = slice(network.hidden)
            start = np.concatenate([into[columns, units].ravel(), biases[units], out[units], bias])
            weights = network.train(start, chosen[learned], target[learned], _TRIAL_DECAY, _TRIAL_EPOCHS, self.rate)
            error = network.errors(weights[None], chosen[held], target[held])[0]
            return float((error + _NEGLIGIBLE) * (1 + _INPUT_COST * len(columns) + _UNIT_COST * network.hidden))

        swarm = FishSwarm(fish=16, tries=2, iterations=self.iterations, shrink=0.7, patience=2, seed=self.random_state)
        ones = np.ones(inputs.shape[1] + 2)
        best = swarm.minimize(lambda school: np.array([cost(*decode(fish)) for fish in school]), 0 * ones, ones)
        columns, self.network_ = decode(best.position)
        self.inputs_ = np.array(columns)


def minimum_variance_share(first: Floats, second: Floats) -> float:
    """The first model's weight in the blend of least squared error, from two models' errors. Held within 0 and 1.

    >>> minimum_variance_share(np.array([2.0, -2, 2, -2]), np.array([1.0, 1, -1, -1]))
    0.2
    """
    gap = second - first
    return float(np.clip(second @ gap / (gap @ gap), 0, 1)) if gap.any() else 0.5


def _hold_out(count: int) -> tuple[Indices, Indices]:
    """The rows to learn from and those to judge by. A handful must serve as both."""
    return hold_out(count, 2) if count >= _LEAST_TO_HOLD_OUT else (np.arange(count), np.arange(count))
