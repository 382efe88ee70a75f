"""The live state as JSON. `Views` belongs to the engine's thread, so all that it does must be quick."""

import math
from typing import Any

from tagcast.events import Advice, Forecast, LabResult
from tagcast.live.journal import problems
from tagcast.live.runner import SensorRunner
from tagcast.live.service import Service
from tagcast.reasons import Cause, Reason
from tagcast.report.verdict import judge
from tagcast.streamer import SensorView
from tagcast.times import SECOND, format_time
from tagcast.wording import describe
from tagcast.wording.status import FAULT_NAMES

RECENT = 100  # results that are listed, and that make the running score
_HEATS = 30

View = dict[str, Any]


class Views:
    def __init__(self, service: Service) -> None:
        self._service, self._engine = service, service.engine
        self._scores: dict[str, tuple[object, list[View]]] = {}  # by sensor, with what they were worked out from

    def overview(self) -> View:
        now = self._engine.now
        return {
            "now": _time(now),
            "sensors": [self._brief(runner, now) for runner in self._engine.runners.values()],
            "counts": dict(self._engine.counts),
        }

    def sensor(self, name: str) -> View:
        runner, now = self._engine.runners[name], self._engine.now
        view, config = runner.sensor.view(RECENT), runner.config
        results = [*view.waiting, *view.results]
        return self._brief(runner, now) | {
            "now": _time(now),
            "model": config.model,
            "lab_delay": config.lab_delay / SECOND,
            "heats": list(view.heats[:_HEATS]) if config.heat else None,
            "results": [_result(each) for each in sorted(results, key=lambda each: -each.sampled)],
            "exclusions": [{"start": _time(start), "end": _time(end)} for start, end in view.exclusions],
            "inputs": self._inputs(view, now),
        }

    def _brief(self, runner: SensorRunner, now: int | None) -> View:
        config, view = runner.config, runner.sensor.view(RECENT)
        recent = list(view.results)
        tags = self._engine.plant.tags
        learned = [each for each in recent if each.state == "learned"]
        return {
            "name": runner.name,
            "unit": tags[config.lab].unit,
            "description": tags[config.lab].description,
            "target": config.advice.target if config.advice else None,
            "forecasts": [
                _current(runner.forecasts.get(horizon) or _no_forecast(runner, horizon), now)
                for horizon in config.all_horizons
            ],
            "advice": [
                _current(advice, now) | {"unit": tags[move.tag].unit}
                for move in config.moves
                if (advice := runner.advice.get(move.tag))
            ],
            "loop": self._service.loops.get(runner.name),
            "last_lab": _result(max(learned, key=lambda each: each.sampled)) if learned else None,
            "held": sum(each.state == "held" for each in recent),
            "paused": view.paused,
            "scores": self._score(runner, recent),
            "counts": runner.counts,
        }

    def _score(self, runner: SensorRunner, recent: list[LabResult]) -> list[View]:
        basis = [(each.sampled, each.value, each.state) for each in recent]
        if runner.name not in self._scores or self._scores[runner.name][0] != basis:
            self._scores[runner.name] = (basis, [_verdict(recent, each) for each in runner.config.all_horizons])
        return self._scores[runner.name][1]

    def _inputs(self, view: SensorView, now: int | None) -> list[View]:
        rows = []
        for each in view.inputs:
            name = each.tag
            tag, (sample, arrived) = self._engine.plant.tags[name], self._engine.router.latest.get(name, (None, 0))
            value = each.used if tag.calc else sample and sample.value
            stamp = sample and (arrived if sample.time is None else sample.time)
            rows.append(
                {
                    "tag": name,
                    "description": tag.description,
                    "unit": tag.unit,
                    "value": value if isinstance(value, str) else _number(value),
                    "age": None if stamp is None or now is None else max(now - stamp, 0) / SECOND,
                    "state": FAULT_NAMES[each.fault] if each.fault else "ok",
                }
            )
        return rows


def connections(service: Service) -> list[View]:
    """Addresses are left out. This needs no engine, and may be called from the loop."""
    return [
        {
            "name": name,
            "kind": service.plant.connections[name].kind,
            "up": health.up,
            "detail": health.detail,
            "skew": None if health.skew is None else health.skew / SECOND,
            "counts": dict(health.counts),
            "problems": problems(health, service.engine.router.labs),
        }
        for name, health in service.engine.health.items()
    ]


def _current(message: Forecast | Advice | View, now: int | None) -> View:
    """A message that has run out keeps none of its numbers, so that no reader can take them as current."""
    if isinstance(message, dict):
        return message
    view = message.message() | {"expired": now is not None and now > message.valid_until}
    if view["expired"]:
        numbers = ("value", "lower", "upper") if isinstance(message, Forecast) else ("current", "advised")
        why = Reason(Cause.EXPIRED)
        view |= dict.fromkeys(numbers) | {"status": "bad", "reason": describe(why), "codes": [why.message()]}
        view |= {"expects": ""} if isinstance(message, Advice) else {}
    return view


def _no_forecast(runner: SensorRunner, horizon: int) -> View:
    awaited = Cause.NO_HEAT_YET if runner.config.heat else Cause.NO_FORECAST_YET
    reasons = (Reason(awaited if runner.ready else Cause.STARTING),)
    nothing = Forecast(0, runner.name, horizon, None, None, None, "bad", reasons, 0)
    return nothing.message() | {"time": None, "valid_until": None, "expired": False}


def _verdict(results: list[LabResult], horizon: int) -> View:
    verdict = judge(results, horizon)
    numbers = {name: _number(getattr(verdict.score, name)) for name in ("error", "last_lab_error", "ratio", "coverage")}
    words = {"verdict": verdict.kind, "headline": verdict.headline, "sentence": verdict.sentence}
    return {"horizon": horizon / SECOND, "samples": verdict.score.samples} | numbers | words


def _result(result: LabResult) -> View:
    return {
        "key": result.key,
        "sampled": _time(result.sampled),
        "arrived": _time(result.arrived),
        "heat": result.heat,
        "value": result.value,
        "forecast": _number(result.issued[0].value) if 0 in result.issued else None,
        "state": result.state,
        "note": describe(result.note) if result.note and result.state == "held" else "",
        "earlier": list(result.earlier),
    }


def _number(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _time(time: int | None) -> str | None:
    return None if time is None else format_time(time)
