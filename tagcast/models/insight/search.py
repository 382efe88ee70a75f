"""Finds the inputs whose effect on the lab stands out from chance, each with its response over time and its curve."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from tagcast.models.base import Floats
from tagcast.models.insight.disturbance import Disturbance, fit_disturbance
from tagcast.models.insight.shapes import Shapes

FALSE_FIND = 0.01  # the chance that any of a sensor's useless inputs passes for a useful one
_SQUARE_HANDICAP = 6.0  # of evidence; squares have long tails, and an effect with no slope at all is rare
_ROWS_PER_TERM, _MOST_TERMS = 10, 20
_ROUNDS = 3  # the most, of fitting the disturbance, then the terms
# The curves tried, by their columns of `_bends`, each with the evidence that it needs: a straight line, a parabola,
# three that level off, and a free one. A curve that is missed biases the gain, and a needless free one makes it noisy.
_LINE, _PARABOLA = (), (0,)
_CURVES = {_LINE: 0.0, _PARABOLA: 4.0, (1,): 6.0, (0, 1): 9.0, (0, 2): 12.0, (0, 1, 2, 3): 30.0}
_RUNNER_UP = 0.7  # the share of that evidence by which a curve counts towards the gain's range
_EXACT = 1e-9  # a share of a sum of squares that is only rounding


@dataclass(frozen=True, slots=True)
class Term:
    """One input in the regression."""

    input: int
    belief: Floats  # the probability of each of the `Shapes`
    weights: Floats  # their mean, which turns a profile into the signal that acts on the lab
    slope: float  # a first estimate of its strength
    shape_doubt: float  # the variance that not knowing the shape and the curve adds to the slope
    curve: tuple[int, ...]

    def basis(self, signal: Floats) -> Floats:
        """The signal, then the columns that bend its line."""
        return np.column_stack([signal, _bends(signal)[:, self.curve]]) if self.curve else signal[:, None]


def _bends(signal: Floats) -> Floats:
    """A bowl, a gentle and a sharp saturation, and a kink. None has a value or a slope at 0, the usual point."""
    gentle, sharp = 2 * np.tanh(signal / 2) - signal, np.tanh(signal) - signal
    return np.column_stack([signal**2, gentle, sharp, np.hypot(signal, 0.5) - 0.5])


class TermSearch:
    """A stepwise regression of `values` on standardised profiles, in time order. `run` fills `terms`."""

    def __init__(self, profiles: Floats, values: Floats, times: Floats, shapes: Shapes) -> None:
        self.profiles, self.values, self.shapes, self._times = profiles, values, shapes, times
        self.terms: dict[int, Term] = {}
        self._needed = float(chdtri(1, FALSE_FIND / profiles.shape[1]))
        rows, inputs, columns = profiles.shape
        # The candidates are each input's profile, then each one's squares.
        self._unfiltered = np.empty((rows, 2 * inputs * columns), order="F")
        plain, squares = np.hsplit(self._unfiltered, 2)
        np.square(np.positive(profiles.reshape(rows, -1), out=plain), out=squares)
        self._filter_by(fit_disturbance(times, self.design(), values))

    def run(self) -> None:
        for done in range(_ROUNDS):
            if done:
                self._filter_by(fit_disturbance(self._times, self.design(), self.values))
            before = set(self.terms)
            while len(self.terms) < min(len(self.values) // _ROWS_PER_TERM, _MOST_TERMS) and self._add_best():
                pass
            for term in list(self.terms.values()):
                self._reconsider(term)
            if set(self.terms) == before:
                return

    def columns(self, term: Term) -> Floats:
        return term.basis(self.profiles[:, term.input] @ term.weights)

    def design(self, without: int | None = None) -> Floats:
        """A constant, then the columns of the terms."""
        terms = (self.columns(term) for term in self.terms.values() if term.input != without)
        return np.column_stack([np.ones(len(self.values)), *terms])

    def partner(self, place: int) -> int | None:
        """The input whose product with this one explains what the terms leave, if that stands out from chance."""
        span = self._span(self.design())
        errors = self.white_values - span @ (span.T @ self.white_values)
        signals = self.profiles.mean(axis=2)
        products = self.disturbance.whiten(signals * signals[:, [place]])
        pulls = (products - span @ (span.T @ products)) * errors[:, None]
        # Products have long tails, so each is judged by its own scatter.
        evidence = pulls.sum(axis=0) ** 2 / ((pulls**2).sum(axis=0) + _EXACT)
        evidence[place] = 0
        best = int(evidence.argmax())
        return best if evidence[best] > chdtri(1, FALSE_FIND / len(evidence) ** 2) else None

    def _filter_by(self, disturbance: Disturbance) -> None:
        rows, inputs, columns = self.profiles.shape
        self.disturbance = disturbance
        self._candidates = disturbance.whiten(self._unfiltered).T.reshape(2 * inputs, columns, rows)
        self._grams = self._candidates @ self._candidates.mT
        self.white_values = self.disturbance.whiten(self.values[:, None])[:, 0]

    def _add_best(self) -> bool:
        inputs = self.profiles.shape[1]
        evidence, beliefs, slopes = self._scan(slice(None), self._span(self.design()))
        evidence[inputs:] -= _SQUARE_HANDICAP
        evidence[[place + shift for place in self.terms for shift in (0, inputs)]] = -math.inf
        if evidence[best := int(evidence.argmax())] < self._needed:
            return False
        self.terms[best % inputs] = self._term(best, beliefs[best], slopes[best])
        return True

    def _reconsider(self, term: Term) -> None:
        """Chooses a term's shape and curve afresh, given all the others. It goes if they now explain its effect."""
        inputs, others = self.profiles.shape[1], self.design(without=term.input)
        span = self._span(others)
        evidence, beliefs, slopes = self._scan(slice(term.input, None, inputs), span)
        evidence[1] -= _SQUARE_HANDICAP
        if evidence[best := int(evidence.argmax())] < self._needed:
            del self.terms[term.input]
            return
        if term.curve and not best:  # a bend that is left in the errors would blur the shape
            bent = self._span(np.hstack([others, self.columns(term)[:, 1:]]))
            _, beliefs, slopes = self._scan(slice(term.input, term.input + 1), bent)
        self.terms[term.input] = self._curved(self._term(term.input + best * inputs, beliefs[best], slopes[best]), span)

    def _term(self, candidate: int, belief: Floats, slopes: Floats) -> Term:
        squared, place = divmod(candidate, self.profiles.shape[1])
        slope = float(belief @ slopes)
        doubt = 0.0 if squared else float(belief @ (slopes - slope) ** 2)
        return Term(place, belief, belief @ self.shapes.weights, slope, doubt, _PARABOLA if squared else _LINE)

    def _curved(self, term: Term, span: Floats) -> Term:
        signal = self.profiles[:, term.input] @ term.weights
        errors = self.white_values - span @ (span.T @ self.white_values)
        columns = self.disturbance.whiten(np.column_stack([signal, _bends(signal)]))
        columns -= span @ (span.T @ columns)
        freedom = len(errors) - span.shape[1] - columns.shape[1]

        slopes, misfits, needed = np.empty(len(_CURVES)), np.empty(len(_CURVES)), np.array(list(_CURVES.values()))
        for place, curve in enumerate(_CURVES):
            used = columns[:, [0, *(bend + 1 for bend in curve)]]
            found = np.linalg.lstsq(used, errors, rcond=math.sqrt(_EXACT))[0]
            slopes[place], misfits[place] = found[0], freedom * math.log(np.sum((errors - used @ found) ** 2) + _EXACT)
        best = int((misfits + needed).argmin())
        # A curve that fell short of its evidence may still be the true one, so it has a say in the range.
        costs = misfits + needed * _RUNNER_UP
        odds = np.exp((costs.min() - costs) / 2)
        doubt = float(odds @ (slopes - slopes[best]) ** 2 / odds.sum())
        return replace(term, curve=list(_CURVES)[best], shape_doubt=term.shape_doubt + doubt)

    def _span(self, design: Floats) -> Floats:
        span: Floats = np.linalg.qr(self.disturbance.whiten(design))[0]
        return span

    def _scan(self, which: slice, span: Floats) -> tuple[Floats, Floats, Floats]:
        """Tries every shape of some candidates beside what `span` explains.

        Gives each candidate's evidence (twice the log of its likelihood ratio, averaged over the shapes, which is
        about chi-squared for a useless one), and each shape's probability and slope.
        """
        candidates, grams, weights = self._candidates[which], self._grams[which], self.shapes.weights
        errors = self.white_values - span @ (span.T @ self.white_values)
        shared = candidates @ span
        floor = _EXACT * (np.trace(grams, axis1=1, axis2=2)[:, None] + 1)
        sizes = np.vecdot(weights @ (grams - shared @ shared.mT), weights).clip(0) + floor
        slopes = (candidates @ errors) @ weights.T / sizes
        explained = slopes**2 * sizes / (errors @ errors + _EXACT * (self.white_values @ self.white_values))
        logs = -(len(errors) - span.shape[1] - 1) / 2 * np.log((1 - explained).clip(_EXACT)) + np.log(self.shapes.prior)
        best = logs.max(axis=1, keepdims=True)
        odds = np.exp(logs - best)
        total = odds.sum(axis=1, keepdims=True)
        return 2 * (best + np.log(total))[:, 0], odds / total, slopes
