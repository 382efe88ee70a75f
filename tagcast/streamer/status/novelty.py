"""Notices input values that no lab result has met: outside their range, or out of line with the others."""

import numpy as np

from tagcast.arrays import Floats, Mask
from tagcast.streamer.status.track_record import AGREES

LEAST_RESULTS = 20
_RECENT = 800  # results
_TRIMMED = 2  # at each end, so that a result or two on a failed reading do not make it usual
_RANGE_MARGIN = 0.5  # of an input's range, beyond it
_FEW_RESULTS = 10  # over their number, adds to the margin: a few results show only the middle of the range
_RESIDUAL_FACTOR = 2.0  # times the largest residuals among the results
_RESULTS_PER_INPUT = 5  # with fewer, what the inputs say of each other is mostly chance
_RIDGE = 0.002  # keeps twins apart by no less than about 5% of their spread
_ROUNDING, _TINY = 1e-9, 1e-150
_UNTESTED = 0.8  # half-widths of the band in the standard error of an effect, with a third to spare
_UNTESTED_AT_REST = 1.0  # more for an input that rests, since the models mistake its rare moves for drift
_RESTING = 12  # the power of its share of results without a move, so that only a rare mover counts as resting
_TELLING = 0.5  # an input whose residuals are no smaller than this share of its spread has no line to be out of


class Novelty:
    """Learned from the inputs' values at the results, which of them were lost, and how far the forecasts missed.

    All have a row per result.
    """

    def __init__(self, seen: Floats, lost: Mask, misses: Floats) -> None:
        seen, lost, borne_out = seen[-_RECENT:], lost[-_RECENT:], _borne_out(misses)[-_RECENT:]
        self._learn_usual(seen[borne_out] if 2 * borne_out.sum() >= LEAST_RESULTS else seen)
        # What a move does is shown by a result that missed, too.
        self._caution = _UNTESTED + _UNTESTED_AT_REST * (np.diff(seen, axis=0) == 0).mean(axis=0) ** _RESTING
        self._tested = _moved(seen, lost) / self._caution + _ROUNDING * abs(seen[-1]) + _TINY
        self._met = (~lost).sum(axis=0)
        self._familiar_low = np.maximum(self._low, self.usual - self._tested / 2)
        self._familiar_high = np.minimum(self._high, self.usual + self._tested / 2)

    def _learn_usual(self, seen: Floats) -> None:
        ordered = np.sort(seen, axis=0)
        low, high = ordered[[_TRIMMED, -1 - _TRIMMED]]
        margin = (_RANGE_MARGIN + _FEW_RESULTS / len(seen)) * (high - low)
        self._low, self._high = low - margin, high + margin
        self._range = low, high
        self.usual = ordered[len(ordered) // 2]
        count, inputs = seen.shape
        self._mean = seen.mean(axis=0)
        centred = seen - self._mean
        spread = seen.std(axis=0)
        self._spread = np.where(spread > 0, spread, 1.0)
        self._weights: Floats | None = None  # from standardised values to each one's residual, if any has a line
        self._limits = np.full(inputs, np.inf)
        if inputs > 1 and count >= _RESULTS_PER_INPUT * inputs:
            scaled = centred / self._spread
            precision = np.linalg.inv(scaled.T @ scaled / count + _RIDGE * np.eye(inputs))
            floor = precision.diagonal() ** -0.5
            if (floor < _TELLING).any():
                self._weights = precision / precision.diagonal()
                largest = np.partition(abs(self._weights.T @ scaled.T), -1 - _TRIMMED)[:, -1 - _TRIMMED]
                self._limits = np.where(floor < _TELLING, _RESIDUAL_FACTOR * np.maximum(largest, 2 * floor), np.inf)

    def is_familiar(self, values: Floats) -> bool:
        """Whether none of these rows is outside or out of line, and no move between them is untested."""
        inside = (values >= self._familiar_low) & (values <= self._familiar_high)
        return bool(inside.all() and (self._weights is None or (abs(self._residuals(values)) <= self._limits).all()))

    def outside(self, values: Floats) -> Floats:
        """For each value that is well outside its input's range, by how much. Otherwise 0."""
        beyond = (values < self._low) | (values > self._high)
        return np.where(beyond, values - values.clip(*self._range), 0.0)

    def out_of_line(self, values: Floats) -> Floats:
        """For each value that is far from what the other inputs say of it, by how much. Otherwise 0."""
        residuals = self._residuals(values)
        return np.where(abs(residuals) > self._limits, residuals * self._spread, 0.0)

    def tested_moves(self, seen: Floats, lost: Mask) -> Floats:
        """For each input, the move whose effect the results leave open by a half-width of the band.

        That is far beyond the range of an input that varies, and next to nothing for one that never moved. `seen` and
        `lost` are of the last result that this has learned from, and of those since.
        """
        tested = np.hypot(self._tested, _moved(seen, lost) / self._caution)
        # The moves of an input that the results have hardly met are part of the band already.
        return np.where(self._met + (~lost[1:]).sum(axis=0) >= LEAST_RESULTS, tested, np.inf)

    def _residuals(self, values: Floats) -> Floats:
        if self._weights is None:
            return np.zeros_like(values)
        return np.asarray((values - self._mean) / self._spread @ self._weights)


def _borne_out(misses: Floats) -> Mask:
    """The results that agreed with their forecasts, two or more in a row. The inputs of the others are in doubt."""
    agrees = ~(misses > AGREES)
    pairs = agrees[1:] & agrees[:-1]
    return np.asarray(np.append(pairs, False) | np.append(False, pairs))


def _moved(seen: Floats, lost: Mask) -> Floats:
    """How far each input has moved in all. Only moves from one result to the next count, since the bias drifts."""
    moves = np.where(lost[1:] | lost[:-1], 0, np.diff(seen, axis=0))
    return np.asarray(np.sqrt((moves**2).sum(axis=0) / 2))
