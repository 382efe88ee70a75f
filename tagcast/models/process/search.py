"""Finds which inputs act, and each one's shape, gain and curve, by averaging over all candidates.

Choosing the best candidate would fit the noise while results are few. So each input keeps a probability for every
shape, and for having no effect at all. It is judged on what the other inputs leave, with their uncertainty allowed
for. Its prior variance in the regression then becomes the mean square of its gain, and the next sweep begins.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from tagcast.models.arrays import Indices, invert
from tagcast.models.base import Floats
from tagcast.models.process.disturbance import Whitener
from tagcast.models.process.priors import GAIN_VARIANCES, Priors
from tagcast.models.process.shapes import Shapes
from tagcast.models.process.terms import GAIN, LINEAR, SQUARE, WIDTH, Terms

_MOST_TERMS = 24  # the cost of a sweep grows with their square
_UNLIKELY = 0.05  # the probability of acting, below which an input has no term. It is still judged in each sweep
LEVEL_VARIANCE = 1e4  # of the lab's level, of which nothing is known beforehand
_ACTING, _AMONG = 2.0, 6.0  # as if two of six inputs had been seen to act
_BEND_SHARES = np.array([0.3, 0.1])  # of the inputs that act, those with a bowl, and with a saturation
_BEND_VARIANCES = np.array([[0.002, 0.025, 0.3], [0.02, 0.15, 1.0]])
_PEAK_VARIANCE = 0.03  # of a bowl, where it only helps to find the shape
_BORROWED = 0.5  # of a prior on shapes, the most that comes from the other inputs: those of one line share a delay
_CURVED_BEYOND = 0.2  # of the range that an input has been seen in: how far beyond it a curve goes on bending
_LEEWAY = 0.2  # the share of an effect that may well lie in the columns next to those of its shape
_LEAST_VARIANCE = 1e-9


class Prior(NamedTuple):
    """Of the coefficients, but for the levels'. `Terms` have one."""

    means: Floats
    variances: Floats


class Posterior(NamedTuple):
    """Of the coefficients: the terms', then the levels'."""

    mean: Floats
    covariance: Floats


@dataclass(frozen=True, slots=True)
class Beliefs:
    """What the results say of each input, a row each. All but `acts` take it for granted that it acts."""

    acts: Floats  # the probability that it does
    shapes: Floats  # the probability of each shape
    free_shapes: Floats  # the same, had nothing been stated
    gains: Floats
    variances: Floats


def regress(design: Floats, values: Floats, terms: Terms | Prior) -> Posterior:
    """Both are whitened. The columns after the terms' are levels."""
    levels = design.shape[1] - terms.means.size
    means = np.append(terms.means, np.zeros(levels))
    deviations = np.sqrt(np.append(terms.variances, np.full(levels, LEVEL_VARIANCE)))
    scaled = design * deviations
    gram = scaled.T @ scaled
    covariance = invert(gram + np.diag(1 + 1e-12 * gram.diagonal()))
    mean = means + deviations * (covariance @ (scaled.T @ (values - design @ means)))
    return Posterior(mean, covariance * np.outer(deviations, deviations))


class Search:
    """Holds the terms as they are so far. Give it a whitener, and then let it settle."""

    def __init__(self, scaled: Floats, values: Floats, seen: Floats, priors: Priors, shapes: Shapes) -> None:
        self._scaled, self._values = scaled, values
        self._curved = (seen + _CURVED_BEYOND * np.ptp(seen, axis=0) * [[-1], [1]]) * ~priors.straight
        self._priors, self._shapes = priors, shapes
        count = scaled.shape[1]
        acts = np.where(np.isnan(priors.acts), _ACTING / _AMONG, priors.acts)
        gains = np.vecdot(priors.shares, priors.means)
        variances = np.where(priors.shares[:, 3] > 0.5, priors.variances[:, 3], GAIN_VARIANCES[1])
        self.beliefs = Beliefs(acts, priors.shapes, priors.shapes, gains, variances)
        self._bend_shares, self._bend_squares = np.zeros((count, 2)), np.zeros((count, 2))
        self._means, self._squares, self._strengths = gains, variances, priors.shapes * variances[:, None]
        # With too many inputs to begin with all, the first sweep judges each one alone.
        self._places = np.flatnonzero(priors.named | (count <= _MOST_TERMS))
        self._metrics: Floats = np.broadcast_to(np.eye(scaled.shape[2]), (count, scaled.shape[2], scaled.shape[2]))
        self._filters = self._likely_filters()

    def whiten_by(self, whiten: Whitener, levels: Floats) -> None:
        self._whiten, self._levels = whiten, levels
        self._white_values = whiten(self._values)
        # Each input's profiles, then their squares, which show the shape of an input that has a peak and no slope.
        both = whiten(np.concatenate([self._scaled, self._scaled**2], axis=1))
        self._candidates = np.ascontiguousarray(both.transpose(1, 2, 0))
        self._grams = self._candidates @ self._candidates.mT
        linear = self._grams[: self._scaled.shape[1]]
        self._metrics = np.asarray(np.linalg.cholesky(linear + _ridge(linear)), float)

    def design(self, terms: Terms, levels: Floats) -> Floats:
        return np.hstack([terms.columns(self._scaled).reshape(len(levels), -1), levels])

    def terms(self, final: bool = False) -> Terms:
        """The `final` ones shrink a doubtful input by its probability, as an average over the candidates would."""
        at = self._places
        totals = self._strengths[at].sum(axis=1, keepdims=True)
        acts, power = self.beliefs.acts[at, None], 2 if final else 1
        means = np.zeros((len(at), WIDTH))
        means[:, GAIN] = self._means[at] * acts[:, 0]
        linear = np.column_stack([self._squares[at], totals, totals]) * acts**power
        bends = self._bend_squares[at] * self._bend_shares[at] ** power
        return Terms(at, self._filters, self._curved[:, at], means, np.hstack([linear, bends]) + _LEAST_VARIANCE)

    def settle(self, most: int, tolerance: float) -> bool:
        """Sweeps until no input's effect moves by `tolerance`, or `most` times. Says whether once was enough."""
        for done in range(most):
            before = self._effects()
            self._sweep()
            if np.abs(self._effects() - before).max() < tolerance:
                return done == 0
        return False

    def _effects(self) -> Floats:
        """By input: its expected response to a step, column by column, and then the sizes of its bends."""
        beliefs = self.beliefs
        responses = (beliefs.acts * beliefs.gains)[:, None] * (beliefs.shapes @ self._shapes.weights).cumsum(axis=1)
        return np.hstack([responses, self._bend_shares * np.sqrt(self._bend_squares)])

    def _sweep(self) -> None:
        terms = self.terms()
        design = self._whiten(self.design(terms, self._levels))
        posterior = regress(design, self._white_values, terms)
        precisions, moments = self._without_own_term(design, posterior)
        count, weights = len(self._priors.acts), self._shapes.weights
        by_shape = np.vecdot(weights @ precisions, weights).clip(0), moments @ weights.T
        peaks = _log_bayes_factor(by_shape[0][count:], by_shape[1][count:], 0.0, _PEAK_VARIANCE)[0]
        self._judge_inputs(by_shape[0][:count], by_shape[1][:count], peaks * ~self._priors.straight[:, None])
        self._judge_bends(terms, posterior)
        sizes = self.beliefs.acts * (self._strengths.sum(axis=1) + self._bend_squares[:, 0] * self._bend_shares[:, 0])
        strongest = np.argsort(-np.where(self._priors.named, np.inf, sizes), kind="stable")
        self._places = np.sort(strongest[: max(_MOST_TERMS, int(self._priors.named.sum()))])
        if not self._priors.named.any():  # or else an input that adds nothing may still interact with a setpoint
            acts = self.beliefs.acts[self._places]
            self._places = self._places[acts >= min(_UNLIKELY, acts.max())]
        self._filters = self._likely_filters()

    def _likely_filters(self) -> Floats:
        """Each term's mean shape, and the two corrections of it that would show most in the results."""
        at, priors, weights = self._places, self._priors, self._shapes.weights
        shares = self._strengths[at] / self._strengths[at].sum(axis=1, keepdims=True)
        shape = shares @ weights
        spread = (weights.T * shares[:, None]) @ weights - shape[:, :, None] * shape[:, None]
        changes = _LEEWAY * (shape @ _shift_and_sharpen(shape.shape[1])).swapaxes(0, 1)
        spread += changes.mT @ changes
        root = self._metrics[at]
        directions = np.linalg.eigh(root.mT @ spread @ root)
        sizes, vectors = directions[0][:, None, -2:], directions[1][:, :, -2:]
        corrections = (spread @ root @ vectors / np.sqrt(sizes.clip(1e-12))).mT * ~priors.firm[at, None, None]
        shape = shape * priors.columns[at]
        filters = np.zeros((len(at), LINEAR, shape.shape[1]))
        filters[:, GAIN] = shape / shape.sum(axis=1, keepdims=True)
        filters[:, 1 : 1 + corrections.shape[1]] = corrections
        return filters

    def _without_own_term(self, design: Floats, posterior: Posterior) -> tuple[Floats, Floats]:
        """The likelihood of each candidate's slopes, as precisions and moments, if its own term were not there."""
        count, (mean, covariance) = len(self._priors.acts), posterior
        flat = self._candidates.reshape(-1, len(design))
        shared = (flat @ design).reshape(*self._candidates.shape[:2], design.shape[1])
        through = shared @ covariance
        precisions = self._grams - through @ shared.mT
        moments = self._candidates @ (self._white_values - design @ mean)
        first = WIDTH * np.arange(len(self._places))[:, None]
        owners: list[tuple[Indices, Indices]] = [
            (self._places, first + np.arange(LINEAR)),
            (self._places + count, first + SQUARE),
        ]
        for candidates, own in owners:
            link = np.take_along_axis(through[candidates], own[:, None], axis=2)
            given_back = np.linalg.solve(covariance[own[:, :, None], own[:, None]], link.mT).mT
            precisions[candidates] += given_back @ link.mT
            moments[candidates] += np.matvec(given_back, mean[own])
        return precisions, moments

    def _judge_inputs(self, precisions: Floats, moments: Floats, peaks: Floats) -> None:
        """The arguments are by input and shape. The arrays below are by input, kind of gain, and shape."""
        priors, kinds = self._priors, slice(None) if self._priors.shares[:, 3].any() else slice(3)
        means, prior_variances = priors.means[:, kinds, None], priors.variances[:, kinds, None]
        logs, gains, variances = _log_bayes_factor(precisions[:, None], moments[:, None], means, prior_variances)
        curved = np.logaddexp(np.log(1 - _BEND_SHARES[0]), np.log(_BEND_SHARES[0]) + peaks)
        logs += curved[:, None]
        joint, log_factors = _normalised(logs, priors.shares[:, kinds, None] * self._shape_priors()[:, None])
        free = (_normalised(logs[:, :3], self._shapes.prior)[0] if priors.named.any() else joint).sum(axis=1)

        learned = np.isnan(priors.acts)
        usual = (self.beliefs.acts[learned].sum() + _ACTING) / (learned.sum() + _AMONG)
        acts = expit(log_factors + logit(np.where(learned, min(usual, 0.5), priors.acts)))
        gain = (joint * gains).sum(axis=(1, 2))
        self._strengths = (joint * (gains**2 + variances)).sum(axis=1) + 1e-30
        square, by_kind = self._strengths.sum(axis=1), joint.sum(axis=2)
        self.beliefs = Beliefs(acts, joint.sum(axis=1), free, gain, (square - gain**2).clip(0))
        # A stated gain stays the prior's centre, and keeps its width, for as far as the results bear it out.
        self._means = np.vecdot(by_kind, means[:, :, 0])
        stated_width = np.vecdot(by_kind[:, 3:], prior_variances[:, 3:, 0])
        self._squares = np.maximum(square - 2 * gain * self._means + self._means**2, stated_width)

    def _shape_priors(self) -> Floats:
        held = self.beliefs.shapes * self.beliefs.acts[:, None] ** 2
        others = (held.sum(axis=0) - held).clip(0)
        weight = others.sum(axis=1, keepdims=True)
        share = _BORROWED * np.minimum(weight, 1) * ~self._priors.own_shape[:, None]
        mixed: Floats = (1 - share) * self._priors.shapes + share * others / (weight + 1e-30)
        return mixed

    def _judge_bends(self, terms: Terms, posterior: Posterior) -> None:
        """The arrays are by term, bend, and size of bend."""
        size = terms.means.size
        mean = posterior.mean[:size].reshape(-1, WIDTH)[:, SQUARE:, None]
        variance = posterior.covariance.diagonal()[:size].reshape(-1, WIDTH)[:, SQUARE:, None]
        precision = (1 / variance - 1 / terms.variances[:, SQUARE:, None]).clip(0)
        logs, sizes, variances = _log_bayes_factor(precision, mean / variance, 0.0, _BEND_VARIANCES)
        odds = np.exp(logs - logs.max(axis=2, keepdims=True))
        log_factors = logs.max(axis=2) + np.log(odds.mean(axis=2))
        at = terms.places
        possible = self.beliefs.acts[at] * ~self._priors.straight[at]
        self._bend_shares[at] = expit(log_factors + logit(_BEND_SHARES)) * possible[:, None]
        self._bend_squares[at] = np.vecdot(odds, sizes**2 + variances) / odds.sum(axis=2)


def _log_bayes_factor(
    precision: Floats, moment: Floats, mean: Floats | float, variance: Floats | float
) -> tuple[Floats, Floats, Floats]:
    """Of a slope from this normal prior against no slope, then the slope's posterior mean and variance."""
    shrink = 1 / (1 + precision * variance)
    left = moment - precision * mean
    step = variance * shrink * left
    return (left * step + mean * (moment + left) + np.log(shrink)) / 2, mean + step, variance * shrink


def _normalised(logs: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """For each row, the posterior and the logarithm of the marginal likelihood."""
    logs = np.where(prior > 0, logs, -np.inf)
    best = logs.max(axis=(1, 2), keepdims=True)
    odds = np.exp((logs - best).clip(-100)) * prior
    total = odds.sum(axis=(1, 2), keepdims=True)
    return odds / total, (best + np.log(total))[:, 0, 0]


@cache
def _shift_and_sharpen(columns: int) -> Floats:
    """The matrices of two changes of a shape that keep its sum. No candidate is exact, as columns are coarse."""
    plain = np.eye(columns)
    flows = np.stack([(plain[:, :-1] + plain[:, 1:]) / 2, np.diff(plain)])
    return np.diff(flows, prepend=0, append=0)


def _ridge(grams: Floats) -> Floats:
    ridge: Floats = np.eye(grams.shape[1]) * (1e-3 + 1e-9 * np.trace(grams, axis1=1, axis2=2))[:, None, None]
    return ridge
