"""Which of several configs or models forecasts a lab best."""

from collections.abc import Sequence
from dataclasses import dataclass

from tagcast.replay.backtest import Backtest
from tagcast.replay.difference import Difference, errors_of, shared_results
from tagcast.streamer import Score, score


@dataclass(frozen=True)
class Candidate:
    """One config or model in a comparison."""

    name: str
    score: Score  # on the shared results
    own_samples: int  # how many it could have been scored on by itself
    difference: Difference | None  # from the first candidate, which has none


@dataclass(frozen=True)
class Comparison:
    """Candidates for one lab and horizon, scored on the results that all of them forecast."""

    lab: str
    horizon: int
    candidates: tuple[Candidate, ...]

    @property
    def samples(self) -> int:
        return self.candidates[0].score.samples


def compare_backtests(backtests: Sequence[Backtest]) -> list[Comparison]:
    """One for each lab and horizon that two or more of the backtests forecast."""
    groups: dict[tuple[str, int], list[Backtest]] = {}
    for each in backtests:
        for horizon in each.config.all_horizons:
            groups.setdefault((each.config.lab, horizon), []).append(each)
    return [_compare(lab, horizon, group) for (lab, horizon), group in groups.items() if len(group) > 1]


def _compare(lab: str, horizon: int, backtests: Sequence[Backtest]) -> Comparison:
    shared = shared_results((each.results for each in backtests), horizon)
    first, candidates = errors_of(shared[0], horizon), list[Candidate]()
    for each, results in zip(backtests, shared, strict=True):
        difference = Difference.between(errors_of(results, horizon), first) if candidates else None
        candidates.append(Candidate(each.name, score(results, horizon), each.score(horizon).samples, difference))
    return Comparison(lab, horizon, tuple(candidates))
