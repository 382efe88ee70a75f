"""What a sensor is worth: how much nearer a spec limit the quality could run at the same risk, and what that saves.

Control by a forecast can at best leave the forecast's error as the quality's spread. The mean may then move towards a
limit until it is as many standard deviations from it as before. All of this is an estimate.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tagcast.config import SensorConfig
from tagcast.events import LabResult
from tagcast.report.findings.ranking import acting_inputs
from tagcast.report.findings.verdict import Verdict, scored
from tagcast.streamer import GradeGains

# A margin beyond this many standard deviations is a risk too small to show in a record. It could be given up today.
MOST_DEVIATIONS = 3.0
_PATH_POINTS = 1000  # at which an input's curve is read


@dataclass(frozen=True)
class Saving:
    """What the giveaway is worth, if it is taken up by one input."""

    tag: str
    start: float  # of the input's move
    end: float
    price: float

    @property
    def amount(self) -> float:
        """Per hour or per heat, as the price is."""
        return self.price * (self.start - self.end)


@dataclass(frozen=True)
class Worth:
    """A sensor against its spec, in the lab's unit."""

    mean: float
    spread: float  # the standard deviation of the results, within each grade
    error: float
    labs_only_error: float
    width: float  # of the spec; inf if it has one limit
    limit: float  # the one that the giveaway is towards
    margin: float  # from the mean to that limit; negative if the mean is beyond it
    inputs_help: bool
    saving: Saving | None = None

    @property
    def has_two_limits(self) -> bool:
        return math.isfinite(self.width)

    @property
    def error_share(self) -> float:
        """The error as a share of the spec's width, or with one limit of the margin. NaN if there is no margin."""
        room = self.width if self.has_two_limits else self.margin
        return self.error / room if room > 0 else math.nan

    @property
    def deviations(self) -> float:
        """The margin in standard deviations, which sets the risk."""
        return min(max(self.margin / self.spread, 0), MOST_DEVIATIONS) if self.spread else 0.0

    @property
    def by_labs_alone(self) -> float:
        """How much nearer the limit the best use of lab results would allow, with no sensor."""
        return self.deviations * max(self.spread - self.labs_only_error, 0)

    @property
    def giveaway(self) -> float:
        """How much nearer still the sensor would allow."""
        narrower = min(self.spread, self.labs_only_error) - self.error
        return self.deviations * max(narrower, 0) if self.inputs_help else 0.0


def estimate_worth(
    results: Sequence[LabResult],
    verdict: Verdict,
    spec: tuple[float, float],
    gains: Sequence[GradeGains] = (),
    prices: Mapping[str, float] | None = None,
) -> Worth | None:
    """Towards the limit that saves most, or else the nearer one. None with too few results for a verdict."""
    if verdict.kind == "too-few":
        return None
    counted = scored(results, 0)
    values, grades = np.array([(each.value, each.grade) for each in counted]).T
    within = np.concatenate([values[grades == each] - values[grades == each].mean() for each in np.unique(grades)])
    mean, (low, high) = float(values.mean()), spec
    candidates = []
    for limit, direction in ((low, -1), (high, 1)):
        if math.isfinite(limit):
            worth = Worth(
                mean=mean,
                spread=float(within.std()),
                error=verdict.score.error,
                labs_only_error=verdict.labs_only_error,
                width=high - low,
                limit=limit,
                margin=direction * (limit - mean),
                inputs_help=verdict.kind == "inputs-help",
            )
            savings = _savings(direction * worth.giveaway, gains, prices or {})
            candidates.append(replace(worth, saving=max(savings, key=lambda each: each.amount, default=None)))
    return max(candidates, key=lambda each: (each.saving.amount if each.saving else 0, -each.margin))


def _savings(shift: float, gains: Sequence[GradeGains], prices: Mapping[str, float]) -> Iterator[Saving]:
    """From each priced input with a clear effect, moved the cheaper way along its curve, within the range seen.

    A move that costs no quality, as from beyond an optimum, needs no sensor and does not count.
    """
    for each in acting_inputs(gains[0]) if gains and shift else ():
        if each.tag not in prices or each.over_range is None or each.usual is None:
            continue
        edge = each.over_range.x[0 if prices[each.tag] > 0 else -1]
        path = np.linspace(each.usual, edge, _PATH_POINTS)
        change = np.interp(path, each.over_range.x, each.over_range.y)
        used = np.maximum.accumulate((change - change[0]) / shift)  # the share of the giveaway, at each point
        start, end = (path[used.searchsorted(share, "right") - 1] for share in (0, 1))
        saving = Saving(each.tag, float(start), float(end), prices[each.tag])
        if saving.amount > 0:
            yield saving


def priced_per(config: SensorConfig) -> str:
    """What a tag's price is for."""
    return "heat" if config.heat else "hour"


def worth_sentence(worth: Worth, unit: str, per: str) -> str:
    """For the manager. `per` is from `priced_per`."""
    if worth.margin <= 0:
        return f"Its mean is not inside the limit of {worth.limit:g}, so there is no giveaway."
    if not worth.giveaway:
        return "The sensor would let it run no nearer its limit than the lab results alone do."
    amount = f"{_two_digits(worth.giveaway)} {unit}".strip()
    sentence = f"Estimate: at the same risk, it could run {amount} nearer its limit of {worth.limit:g}"
    if worth.saving:
        sentence += f", which saves {_two_digits(worth.saving.amount)} per {per} through {worth.saving.tag}"
    return sentence + "."


def _two_digits(number: float) -> str:
    """An estimate deserves no more.

    >>> _two_digits(12_345), _two_digits(0.01234)
    ('12,000', '0.012')
    """
    rounded = float(f"{number:.2g}")
    return f"{rounded:,.10g}"
