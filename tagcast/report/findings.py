"""What the report says in words and tables."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from tagcast.events import STATUSES, Record
from tagcast.replay import Backtest
from tagcast.report.verdict import FEWEST, Verdict, scored

_STATES = {
    "held": "held as implausible",
    "stopped": "sampled while the line was down",
    "rejected": "rejected",
    "excluded": "in an excluded period",
    "paused": "received while learning was paused",
}


@dataclass
class Cause:
    """One reason for forecasts that were not good."""

    words: str
    first: int
    ticks: int = 0


def caveats(backtest: Backtest, horizon: int, verdict: Verdict) -> list[str]:
    """What a reader should know before trusting the verdict."""
    found, score = [], verdict.score
    if aside := sum(each.state != "learned" for each in backtest.results):
        found.append(f"{aside:,} of {len(backtest.results):,} lab results were set aside, and count in neither error.")
    if verdict.kind == "unknown":
        return found
    if score.samples < 4 * FEWEST:
        found.append("This is a short record, and the figures include the time spent learning. Try a longer one too.")
    spread = float(np.std([each.value for each in scored(backtest.results, horizon)]))
    if verdict.kind == "better" and score.error > 0.95 * spread:
        found.append(
            "The average of all these results would have done about as well: the sensor smooths the lab's scatter, "
            "and explains little of it."
        )
    if score.coverage < 0.87 - 2 * math.sqrt(0.09 / score.samples):
        found.append(f"The band is too narrow: it held {score.coverage:.0%} of the results, and should hold 90%.")
    return found


def members(backtest: Backtest) -> list[dict[str, Any]]:
    """Each model's errors for now, beside the last lab's on the samples that it forecast."""
    results, rows = scored(backtest.results, 0), []
    for member in sorted(backtest.summary.members, key=lambda each: -each.weight):
        misses = [
            (each.value - said, each.value - each.issued[0].last_lab)
            for each in results
            if (said := each.issued[0].members.get(member.name)) is not None
        ]
        error, last_lab = np.sqrt(np.mean(np.square(misses), axis=0)) if misses else (math.nan, math.nan)
        ratio = error / last_lab if last_lab else math.nan
        rows.append({"summary": member, "samples": len(misses), "error": error, "ratio": ratio})
    return rows


def inputs(backtest: Backtest, record: Record) -> list[dict[str, Any]]:
    """Strongest first."""
    names, summary = backtest.config.model_inputs, backtest.summary
    return [
        {
            "name": names[each.index],
            "description": series.description if (series := record.series.get(names[each.index])) else "",
            "summary": each,
            "dead_time": summary.dead_times[each.index],
        }
        for each in summary.ranking
    ]


def problems(backtest: Backtest) -> dict[str, Any]:
    columns = backtest.columns()
    times, reasons = columns["time"], columns["reason"]
    causes: dict[str, Cause] = {}
    changes = np.flatnonzero(reasons[1:] != reasons[:-1]) + 1
    for start, end in pairwise([0, *changes.tolist(), len(times)] if len(times) else []):
        for words in filter(None, reasons[start].split("; ")):
            words = "warming up" if words.startswith("warming up") else words  # without its running count
            causes.setdefault(words, Cause(words, int(times[start]))).ticks += end - start
    aside = Counter(f"lab results {_STATES[each.state]}" for each in backtest.results if each.state in _STATES)
    return {
        "ticks": len(times),
        "statuses": dict(zip(STATUSES, np.bincount(columns["status"], minlength=len(STATUSES)).tolist(), strict=True)),
        "causes": sorted(causes.values(), key=lambda cause: -cause.ticks),
        "set_aside": aside + Counter(backtest.counts),
        "held": [each for each in backtest.results if each.state == "held"],
    }
