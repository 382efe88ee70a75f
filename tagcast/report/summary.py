"""A replay's findings for programs: the JSON of `--summary`."""

import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tagcast.errors import UserError
from tagcast.replay import Backtest
from tagcast.report.findings.off_spec import foresight
from tagcast.report.findings.ranking import main_drivers, ranked
from tagcast.report.findings.verdict import judge
from tagcast.report.findings.worth import estimate_worth
from tagcast.streamer import GradeGains, InputGain
from tagcast.times import SECOND
from tagcast.wording import describe


def write_summary(backtests: Sequence[Backtest], path: Path) -> None:
    sensors = {each.name: sensor_summary(each) for each in ranked(backtests)}
    text = json.dumps({"sensors": sensors}, indent=2, allow_nan=False)
    try:
        path.write_text(text + "\n", "utf-8")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from error


def sensor_summary(backtest: Backtest) -> dict[str, Any]:
    """Its top is about horizon 0 and the last grade. Durations are in seconds, and what is not known is None."""
    summary = _verdict(backtest, 0) | {"drivers": [each.tag for each in main_drivers(backtest.gains)]}
    summary |= _grade(backtest.gains[0])
    ahead = backtest.config.all_horizons[1:]
    if ahead:
        summary["horizons"] = {f"{_seconds(horizon)}": _verdict(backtest, horizon) for horizon in ahead}
    if backtest.config.grade:
        summary["grade"] = backtest.gains[0].grade
        summary["grades"] = {each.grade or "": {"results": each.results} | _grade(each) for each in backtest.gains}
    if backtest.config.spec:
        summary["worth"] = _worth(backtest, backtest.config.spec)
    if backtest.stages:
        summary["stages"] = [
            asdict(each) | {"start": _seconds(each.start), "end": each.end and _seconds(each.end)}
            for each in backtest.stages
        ]
    if backtest.sampling is not None:
        summary["sampling"] = [
            {"every": _seconds(each.every), "error": each.error, "coverage": each.coverage, "samples": each.samples}
            for each in backtest.sampling
        ]
    return summary


def _verdict(backtest: Backtest, horizon: int) -> dict[str, Any]:
    verdict = judge(backtest.results, horizon)
    numbers = {
        "error": verdict.score.error,
        "last_lab_error": verdict.score.last_lab_error,
        "labs_only_error": verdict.labs_only_error,
        "coverage": verdict.score.coverage,
    }
    known = {name: number if math.isfinite(number) else None for name, number in numbers.items()}
    return {"verdict": verdict.kind, "samples": verdict.score.samples, **known}


def _worth(backtest: Backtest, spec: tuple[float, float]) -> dict[str, Any] | None:
    worth = estimate_worth(backtest.results, judge(backtest.results), spec, backtest.gains, backtest.prices)
    if worth is None:
        return None
    found = foresight(backtest.results, 0, spec)
    return {
        "error_share": worth.error_share if math.isfinite(worth.error_share) else None,
        "off_spec": found.off_spec / found.samples,
        "foreseen": found.share_foreseen,
        "limit": worth.limit,
        "giveaway": worth.giveaway,
        "saving": worth.saving and worth.saving.amount,
    }


def _grade(gains: GradeGains) -> dict[str, Any]:
    rules = {"rules": list(gains.rules)} if gains.rules else {}
    return {"inputs": {each.tag: _input(each) for each in gains.inputs}, **rules}


def _input(gain: InputGain) -> dict[str, Any]:
    remarks = (*gain.notes, *gain.disagreements)
    return {
        "gain": gain.gain,
        "gain_low": gain.gain_low,
        "gain_high": gain.gain_high,
        "dead_time": None if gain.dead_time is None else _seconds(gain.dead_time),
        "influence": gain.influence,
        "rank": gain.rank,
        "usual": gain.usual,
        "note": describe(remarks),
        "codes": [each.message() for each in remarks],
    }


def _seconds(millis: int) -> float:
    return millis / SECOND if millis % SECOND else millis // SECOND
