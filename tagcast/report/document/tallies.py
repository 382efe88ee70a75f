"""What the report says in words and tables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from tagcast.events import STATUSES, LabResult
from tagcast.models.online import MemberSummary
from tagcast.reasons import Reason, Reasons
from tagcast.reasons.advice import AdviceCause, Objection, Remark
from tagcast.report.content import SensorHistory
from tagcast.report.findings.verdict import FEWEST, Verdict, scored
from tagcast.report.trends.episodes import Episode, Uncoded, find_episodes, group_episodes
from tagcast.report.trends.thinning import Columns
from tagcast.wording import describe

_SHORT_RECORD = 4 * FEWEST  # results: below it, the warm-up weighs on the figures
_LEAST_COVERAGE = 0.87  # of a 90% band, before chance is allowed for
_FORECAST_NOT_GOOD = (Reason(Uncoded.SENTENCE, detail="the forecast was not good: see Data problems"),)
_STATES = {
    "held": "held",
    "stopped": "sampled while the line was down",
    "rejected": "rejected",
    "excluded": "in an excluded period",
    "paused": "received while learning was paused",
    "without-inputs": "no inputs from its time",
}


@dataclass(frozen=True)
class MemberScore:
    """One model's error for now, beside the last lab's on the samples that it forecast."""

    name: str
    samples: int
    error: float
    ratio: float
    at_the_end: MemberSummary | None


@dataclass(frozen=True)
class StatusTally:
    """How many ticks had each status, and the episodes of each reason."""

    ticks: int
    statuses: dict[str, int]
    causes: list[list[Episode]]


def caveats(sensor: SensorHistory, verdict: Verdict, outages: tuple[str, int], from_scratch: bool) -> list[str]:
    """What a reader should know before trusting the verdict. `outages` are their length in words, and their count."""
    found, score = [], verdict.score
    aside = sum(each.state in _STATES for each in sensor.results)
    if aside:
        found.append(f"{aside:,} of {len(sensor.results):,} lab results were set aside, and count in no error.")
    total, count = outages
    if count:
        found.append(f"There was no data for {total}, in {count:,} outage{'s' * (count > 1)}: see Data problems.")
    if score.samples < FEWEST:
        return found
    if from_scratch and score.samples < _SHORT_RECORD:
        found.append("This is a short record, and the figures include the time spent learning. Try a longer one too.")
    if score.coverage < _LEAST_COVERAGE - 2 * math.sqrt(0.9 * 0.1 / score.samples):
        found.append(f"The band is too narrow: it held {score.coverage:.0%} of the results, and should hold 90%.")
    return found


def members(sensor: SensorHistory) -> list[MemberScore]:
    """The heaviest at the end first."""
    results, rows = scored(sensor.results, 0), []
    final = {each.name: each for each in sensor.summary.members} if sensor.summary else {}
    for name in final or dict.fromkeys(name for each in results for name in _forecasts_of_members(each)):
        misses = [
            (each.value - _forecasts_of_members(each)[name], each.value - each.issued[0].last_lab)
            for each in results
            if name in _forecasts_of_members(each)
        ]
        error, last_lab = np.sqrt(np.mean(np.square(misses), axis=0)) if misses else (math.nan, math.nan)
        rows.append(MemberScore(name, len(misses), error, error / last_lab if last_lab else math.nan, final.get(name)))
    return sorted(rows, key=lambda row: -row.at_the_end.weight if row.at_the_end else 0)


def tally(ticks: Columns, episodes: Sequence[Episode]) -> StatusTally:
    counts = np.bincount(ticks["status"], minlength=len(STATUSES)).tolist()
    return StatusTally(len(ticks["time"]), dict(zip(STATUSES, counts, strict=True)), group_episodes(episodes))


def advice_tally(ticks: Columns) -> StatusTally:
    """The reasons of the forecast count as one, since the report lists them elsewhere. Remarks lose their values."""

    @cache
    def own(reasons: Reasons) -> Reasons:
        remarks = tuple(Reason(each.code, each.tags) for each in reasons if isinstance(each.code, Remark))
        return remarks or (
            tuple(each for each in reasons if isinstance(each.code, AdviceCause | Objection)) or _FORECAST_NOT_GOOD
        )

    reasons = np.fromiter((each and own(each) for each in ticks["reasons"]), object, len(ticks["time"]))
    return tally(ticks, find_episodes(ticks | {"reasons": reasons}))


def set_aside(sensor: SensorHistory) -> list[tuple[LabResult, str]]:
    """Each result that was not learned, with why, by sample time."""
    results = sorted((each for each in sensor.results if each.state in _STATES), key=lambda each: each.sampled)
    return [(each, _STATES[each.state] + (f": {describe(each.note)}" if each.note else "")) for each in results]


def _forecasts_of_members(result: LabResult) -> Mapping[str, float]:
    return result.pairing.members.get(0, {}) if result.pairing else {}
