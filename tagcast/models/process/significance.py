"""Which of the model's terms stand out from chance, and how well the results alone fix each one's gain.

The model's own variances would flatter it. It has shrunk the inputs that it doubts, and one of those may move with an
input that it believes. So each term is tested with every prior made wide, beside the inputs that move with it.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from tagcast.models.base import Floats
from tagcast.models.process.breaks import allow_for_breaks
from tagcast.models.process.data import Results, Setup
from tagcast.models.process.model import ProcessModel
from tagcast.models.process.search import Posterior, regress
from tagcast.models.process.shapes import response_shapes
from tagcast.models.process.terms import CURVE, GAIN, SQUARE, WIDTH

FALSE_FIND = 0.01  # the chance that any of a sensor's useless inputs passes for a useful one
_SEARCHED = 3.0  # what the choice among shapes adds to a useless input's chi-squared
_LEAST_PROBABILITY = 0.1  # of an input that is tested at all
_LOOSER = 6.0  # times the model's variances of the shape's corrections and of the bends
_BOWL = 4.0  # the chi-squared from which a term's bowl is tested along with its gain
_WIDE, _NONE = 25.0, 1e-12  # prior variances
_ROWS_PER_LOOKALIKE, _MOST_LOOKALIKES = 10, 30
_CLEAR = 2.5  # standard errors, by which an effect must still stand out once its errors are taken as they come
_CLEAR_WHEN_BLURRED = 3.5  # the same, where other inputs have more than doubled the error
_NAMED_SHARE = 0.4  # of the largest share in an input's movement


@dataclass(frozen=True, slots=True)
class Trial:
    """One term's curve as the results alone give it, on the standardised scales."""

    coefficients: Floats  # of the columns `CURVE`
    covariance: Floats
    is_clear: bool
    has_bowl: bool
    moves_with: tuple[int, ...]  # places among the scales' inputs; empty unless those hide its effect


class Significance:
    """The tests of one model, on results that are in order."""

    def __init__(self, model: ProcessModel, results: Results, setup: Setup) -> None:
        fit, scales = model.fit, model.fit.scales
        self.scaled = scales.scaled(results.profiles)
        residuals = (results.values - model.parts(results.profiles).sum(axis=1)) / scales.lab_unit
        trust, levels = allow_for_breaks(results, residuals)
        self._whiten = results.whitener(fit.disturbance, scales.gap, trust)
        self._values = self._whiten((results.values - scales.lab_centre) / scales.lab_unit)

        places, filters = fit.terms.places, fit.terms.filters.copy()
        stated = [setup.known.get(index) for index in model.inputs.tolist()]
        firm = np.array([effect is not None and effect.firm for effect in stated], bool)
        filters[firm, GAIN] = fit.beliefs.free_shapes[places[firm]] @ response_shapes(setup.ages).weights
        self._terms = replace(fit.terms, filters=filters, means=np.zeros_like(fit.terms.means))
        columns = self._terms.columns(self.scaled)
        self._design = self._whiten(np.hstack([columns.reshape(len(levels), -1), levels]))
        squares = self._design[:, SQUARE : columns[0].size : WIDTH]
        self._bowls = fit.terms.variances[:, SQUARE] * np.vecdot(squares.T, squares.T) > _BOWL
        likely = np.flatnonzero(fit.beliefs.acts[places] > _LEAST_PROBABILITY).tolist()
        self.found = self._eliminate(
            likely, len(scales.inputs) + int(np.isfinite(scales.screened_out).sum())
        )  # the terms that pass

    def trial(self, term: int) -> Trial:
        """Tests a term beside those that passed, and beside the other inputs acting with its own delay."""
        others = [each for each in self.found if each != term]
        own = WIDTH * term + np.array(CURVE)
        alone = self._regress([*others, term], self._design)[0]
        signals = self.scaled @ self._terms.filters[term, GAIN]
        signals = self._whiten(signals - signals.mean(axis=0))
        signals /= np.linalg.norm(signals, axis=0) + 1e-12
        place, count = self._terms.places[term], min(len(signals) // _ROWS_PER_LOOKALIKE, _MOST_LOOKALIKES)
        nearest = np.argsort(-np.abs(signals.T @ signals[:, place]), kind="stable")
        lookalikes = nearest[nearest != place][:count]
        # Beforehand, the effect of each may be as large as the one that was found.
        size = float(np.linalg.norm(self._design[:, own] @ alone.mean[own]))
        design = np.hstack([self._design, signals[:, lookalikes] * size / 100])
        (mean, covariance), errors = self._regress([*others, term], design)
        scales = np.sqrt([_error_scale(design, covariance, errors, column) for column in own.tolist()])
        blurred = covariance[own[0], own[0]] > 4 * alone.covariance[own[0], own[0]]
        coefficients, covariance = mean[own], covariance[np.ix_(own, own)] * np.outer(scales, scales)

        tested = 1 + int(self._bowls[term])
        chi_squared = _chi_squared(coefficients[:tested], covariance[:tested, :tested]) - (tested - 1)
        moves_with: tuple[int, ...] = ()
        if blurred and len(lookalikes) and abs(coefficients[0]) < _CLEAR_WHEN_BLURRED * math.sqrt(covariance[0, 0]):
            alike = signals[:, lookalikes]
            shares = np.abs(
                np.linalg.solve(alike.T @ alike + 0.01 * np.eye(alike.shape[1]), alike.T @ signals[:, place])
            )
            order = np.argsort(-shares, kind="stable")
            moves_with = tuple(lookalikes[order[shares[order] >= _NAMED_SHARE * shares.max()]].tolist())
        return Trial(coefficients, covariance, term in self.found and chi_squared >= _CLEAR**2, tested > 1, moves_with)

    def partner(self, place: int) -> int | None:
        """The input whose product with this one explains what the terms leave, if that stands out from chance."""
        (_, covariance), errors = self._regress(self.found, self._design)
        signals = self.scaled.mean(axis=2)
        products = self._whiten(signals * signals[:, [place]])
        pulls = (products - self._design @ (covariance @ (self._design.T @ products))) * errors[:, None]
        # Products have long tails, so each is judged by its own scatter.
        statistics = pulls.sum(axis=0) ** 2 / ((pulls**2).sum(axis=0) + 1e-9)
        statistics[place] = 0
        best = int(statistics.argmax())
        return best if statistics[best] > chdtri(1, FALSE_FIND / len(statistics) ** 2) else None

    def _eliminate(self, terms: list[int], inputs: int) -> list[int]:
        """Drops the weakest term until all that are left stand out. Of inputs that move as one, one is left."""
        searched = _SEARCHED * (self.scaled.shape[2] > 1)
        while terms:
            (mean, covariance), errors = self._regress(terms, self._design)
            noise = float(errors @ errors) / max(len(errors) - 2 * len(terms) - 1, 1) + 1e-9
            margins = []
            for term in terms:
                own = WIDTH * term + np.array([GAIN, SQUARE][: 1 + int(self._bowls[term])])
                needed = chdtri(len(own), FALSE_FIND / inputs) + searched
                margins.append(_chi_squared(mean[own], covariance[np.ix_(own, own)]) / noise / needed)
            if min(margins) >= 1:
                break
            del terms[int(np.argmin(margins))]
        return terms

    def _regress(self, terms: list[int], design: Floats) -> tuple[Posterior, Floats]:
        """On these terms alone, with their gains free. Also gives the whitened errors."""
        variances = np.full(self._terms.variances.shape, _NONE)
        variances[terms] = self._terms.variances[terms] * _LOOSER
        variances[terms, GAIN] += _WIDE
        posterior = regress(design, self._values, replace(self._terms, variances=variances))
        return posterior, self._values - design @ posterior.mean


def _chi_squared(coefficients: Floats, covariance: Floats) -> float:
    return float(coefficients @ np.linalg.pinv(covariance, hermitian=True) @ coefficients)


def _error_scale(design: Floats, covariance: Floats, errors: Floats, column: int) -> float:
    """By which a slope's variance is to be multiplied: for the errors' size, or for how they come (Newey and West)."""
    rows = len(errors)
    freedom = max(rows - float(np.sum(covariance * (design.T @ design))), 1.0)
    span = round(rows ** (1 / 3))
    pulls = np.convolve(design @ covariance[column] * errors, np.ones(span))
    robust = float(pulls @ pulls) / span * rows / freedom / covariance[column, column]
    return max(float(errors @ errors) / freedom, robust, 1e-9)
