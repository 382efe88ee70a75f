"""Several qualities in order of how much their inputs help, each with its main drivers."""

import math
from collections.abc import Iterable, Sequence

from tagcast.replay import Backtest
from tagcast.report.findings.verdict import Verdict, judge
from tagcast.streamer import GradeGains, InputGain

_MOST_DRIVERS = 3
_LEAST_INFLUENCE = 0.05  # of a driver
_KINDS = ("inputs-help", "labs-only", "worse", "too-few")  # the best first


def merit(verdict: Verdict) -> tuple[int, float]:
    """Sorts the sensor whose inputs help most first. A lower error that could be chance comes after a clear one."""
    return _KINDS.index(verdict.kind), verdict.ratio if math.isfinite(verdict.ratio) else math.inf


def ranked(backtests: Iterable[Backtest]) -> list[Backtest]:
    """By the merit of the forecast for now."""
    return sorted(backtests, key=lambda each: merit(judge(each.results)))


def acting_inputs(grade: GradeGains) -> list[InputGain]:
    """Those with a clear effect, the strongest first. One at its optimum has no rank, and is among them."""
    return sorted((each for each in grade.inputs if each.rank or each.influence), key=lambda each: -each.influence)


def main_drivers(gains: Sequence[GradeGains]) -> list[InputGain]:
    """The few inputs that move the present grade most."""
    inputs = acting_inputs(gains[0]) if gains else []
    return [each for each in inputs if each.influence >= _LEAST_INFLUENCE][:_MOST_DRIVERS]
