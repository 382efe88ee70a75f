"""The live state as JSON."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

from tagcast.config import SensorConfig
from tagcast.config.setpoints import setpoints_of
from tagcast.control import MoveFinding
from tagcast.events import Advice, Forecast, Issued, LabResult
from tagcast.live.engine.runner import SensorRunner
from tagcast.live.service.service import Service
from tagcast.reasons import Cause, Reason
from tagcast.reasons.advice import LoopMode
from tagcast.report.findings.verdict import judge
from tagcast.streamer import NUMBERS, InputView, SensorView
from tagcast.times import SECOND, format_time
from tagcast.wording import describe
from tagcast.wording.loop import describe_loop
from tagcast.wording.status import FAULT_NAMES

RECENT = 100  # results that are listed, and that make the running score
_HEATS = 30
_IN_SMALL_TREND = 20  # results
_PERISHABLE = {*NUMBERS, "current", "advised", "quality_before", "quality_after", "due", "target"}

View = dict[str, Any]


class LiveViews:
    """Describes the running sensors. It belongs to the engine's thread, so all that it does must be quick."""

    def __init__(self, service: Service) -> None:
        self._service, self._engine = service, service.engine
        self._scores: dict[str, tuple[object, list[View]]] = {}  # by sensor, with what they were worked out from

    def overview(self, clock_stopped: bool) -> View:
        runners = self._engine.runners.values()
        return {
            "now": _time(self._engine.now),
            "sensors": [self._brief(runner, runner.sensor.view(RECENT), clock_stopped) for runner in runners],
            "counts": dict(self._engine.counts),
        }

    def sensor(self, runner: SensorRunner, clock_stopped: bool) -> View:
        view, config = runner.sensor.view(RECENT), runner.config
        results = [*view.waiting, *view.results]
        return self._brief(runner, view, clock_stopped) | {
            "now": _time(self._engine.now),
            "model": config.model,
            "lab_delay": config.lab_delay / SECOND,
            "heats": list(view.heats[:_HEATS]) if config.heat else None,
            "results": [result_view(each) for each in sorted(results, key=lambda each: -each.sampled)],
            "exclusions": [{"start": _time(start), "end": _time(end)} for start, end in view.exclusions],
            "bias_reset": _time(view.bias_reset_at),
            "inputs": [self._input(each, config) for each in view.inputs],
        }

    def what_if(self, runner: SensorRunner, given: Mapping[str, float | str], clock_stopped: bool) -> View:
        answer, why = runner.sensor.what_if(given).message(), self._cut_off(runner, clock_stopped)
        return _voided(answer, why) if why else answer

    def _cut_off(self, runner: SensorRunner, clock_stopped: bool) -> Reason | None:
        """Why nothing that the sensor has issued is current, though the data clock does not show it as run out."""
        if self._engine.plant.clock != "data":
            return None
        if runner.sources and all(map(self._is_down, runner.sources)):
            return Reason(Cause.CONNECTION_LOST, detail=runner.sources[0])
        return Reason(Cause.EXPIRED) if clock_stopped else None

    def _brief(self, runner: SensorRunner, view: SensorView, clock_stopped: bool) -> View:
        config, tags, recent = runner.config, self._engine.plant.tags, list(view.results)
        # A heat's forecast stays current while the next charge is coming in.
        now = self._engine.now if runner.pace.repeats else self._engine.clock.complete_until
        current = partial(_current, now=now, cut_off=self._cut_off(runner, clock_stopped))
        learned = [each for each in recent if each.state == "learned"]
        advice = [each for move in config.moves if (each := runner.advice.get(move.tag))]
        loop = self._service.loops.get(runner.name)
        target = config.advice.target if config.advice else None
        findings = {each.tag: _finding(each) for each in view.moves}
        return {
            "name": runner.name,
            "unit": tags[config.lab].unit,
            "description": tags[config.lab].description,
            "has_advice": config.advice is not None,
            "spec": config.spec and [_number(end) for end in config.spec],
            "target": next((each.target for each in advice), None) if isinstance(target, str) else target,
            "target_tag": target if isinstance(target, str) else None,
            "forecasts": [
                current(runner.forecasts[horizon]) if horizon in runner.forecasts else _no_forecast(runner, horizon)
                for horizon in config.all_horizons
            ],
            "risk": config.advice.risk if config.advice and target is None else None,
            "solved_with": [name for name in self._engine.plant.advice_group(runner.name) if name != runner.name]
            if config.advice
            else [],
            "advice": [
                current(each)
                | {"unit": tags[each.tag].unit, "learned": findings.get(each.tag), "writing": self._writing(each.tag)}
                for each in advice
            ],
            "loop": loop and describe_loop(loop),
            "loop_state": loop and loop.message() | {"reason": describe(loop.reasons), "enables": loop.enables},
            "last_lab": result_view(max(learned, key=lambda each: each.sampled)) if learned else None,
            "recent": _recent(learned),
            "held": sum(each.state == "held" for each in recent),
            "paused": view.paused,
            "scores": self._score(runner, recent),
            "counts": runner.counts,
        }

    def _writing(self, tag: str) -> View | None:
        """How a closed loop moves a setpoint, if one has it. Each rate is an amount and its seconds."""
        for loop in list(self._service.loops.values()):
            if tag in loop.setpoints and loop.mode in (LoopMode.CLOSED, LoopMode.HOLDING):
                rates = setpoints_of(self._engine.plant.sensors)[tag].max_rates
                return {"mode": loop.mode, "rates": [(amount, span / SECOND) for amount, span in rates]}
        return None

    def _score(self, runner: SensorRunner, recent: list[LabResult]) -> list[View]:
        basis = [(each.sampled, each.value, each.state) for each in recent]
        if runner.name not in self._scores or self._scores[runner.name][0] != basis:
            self._scores[runner.name] = (basis, [_verdict(recent, each) for each in runner.config.all_horizons])
        return self._scores[runner.name][1]

    def _input(self, view: InputView, config: SensorConfig) -> View:
        tags, now = self._engine.plant.tags, self._engine.now
        tag, (sample, arrived) = tags[view.tag], self._engine.router.latest.get(view.tag, (None, 0))
        # The sensor hears of a loss only at its next tick, which under the data clock never comes.
        lost = any(self._is_down(tags[name].source) for name in (tag.calc.tags if tag.calc else [view.tag]))
        value = None if lost else view.used if tag.calc else sample and sample.value
        stamp = sample and (arrived if sample.time is None else sample.time)
        return {
            "tag": view.tag,
            "description": tag.description,
            "unit": tag.unit,
            "value": value if isinstance(value, str) else _number(value),
            "age": None if stamp is None or now is None else max(now - stamp, 0) / SECOND,
            "state": "lost" if lost else FAULT_NAMES[view.fault] if view.fault else "ok",
            "code": Cause.CONNECTION_LOST if lost else view.fault,
            "harmless": view.fault is not None and not view.lowers_status and not lost,
            "can_be_set": view.tag in (*config.model_inputs, config.grade),
        }

    def _is_down(self, connection: str | None) -> bool:
        return connection in self._engine.health and not self._engine.health[connection].up


def connections(service: Service) -> list[View]:
    """Addresses are left out. This needs no engine, and may be called from the loop."""
    views = []
    for name, health in list(service.engine.health.items()):
        problems = health.real_problems(service.engine.router.labs)
        views.append(
            {
                "name": name,
                "kind": service.plant.connections[name].kind,
                "up": health.up,
                "detail": health.detail,
                "code": health.state.code,
                "skew": None if health.skew is None else health.skew / SECOND,
                "counts": dict(health.counts),
                "problems": {where: describe(problem) for where, problem in problems.items()},
                "problem_codes": {where: problem.code for where, problem in problems.items()},
            }
        )
    return views


def _current(message: Forecast | Advice, now: int | None, cut_off: Reason | None) -> View:
    why = cut_off or (Reason(Cause.EXPIRED) if now is not None and now > message.valid_until else None)
    return _voided(message.message(), why) if why else message.message() | {"expired": False}


def _voided(view: View, why: Reason) -> View:
    """A message that is no longer current keeps none of its numbers, so that no reader can take them as such."""
    view = view | dict.fromkeys(view.keys() & _PERISHABLE) | dict.fromkeys(view.keys() & {"expects"}, "")
    view |= dict.fromkeys(view.keys() & {"sample_due"}, False)
    return view | {"expired": True, "status": "bad", "reason": describe(why), "codes": [why.message()]}


def _no_forecast(runner: SensorRunner, horizon: int) -> View:
    reasons = (Reason(runner.pace.awaited if runner.is_ready else Cause.STARTING),)
    nothing = Forecast(0, runner.name, horizon, None, None, None, "bad", reasons, 0)
    return nothing.message() | {"time": None, "valid_until": None, "expired": False}


def _verdict(results: list[LabResult], horizon: int) -> View:
    verdict = judge(results, horizon)
    numbers = {name: _number(getattr(verdict.score, name)) for name in ("error", "last_lab_error", "ratio", "coverage")}
    numbers["labs_only_error"] = _number(verdict.labs_only_error)
    words = {"verdict": verdict.kind, "headline": verdict.headline, "sentence": verdict.sentence}
    return {"horizon": horizon / SECOND, "samples": verdict.score.samples} | numbers | words


def _finding(finding: MoveFinding) -> View:
    dead_time = None if finding.dead_time is None else finding.dead_time / SECOND
    return {"gain": finding.gain, "gain_low": finding.gain_low, "gain_high": finding.gain_high, "dead_time": dead_time}


def _recent(learned: list[LabResult]) -> list[View]:
    """For the overview's small trend, oldest first."""
    latest = sorted(learned, key=lambda each: each.sampled)[-_IN_SMALL_TREND:]
    return [{"value": each.value, "forecast": _number(each.issued.get(0, Issued()).value)} for each in latest]


def result_view(result: LabResult) -> View:
    issued = result.issued.get(0, Issued())
    note = result.note if result.state in ("held", "rejected") else None
    return {
        "key": result.key,
        # One that has only been received may have no sample yet, and is the first that was said of it.
        "sample": result.sample or result.key,
        "revision": max(result.revision, 1),
        "sampled": _time(result.sampled),
        "arrived": _time(result.arrived),
        "heat": result.heat,
        "value": result.value,
        "forecast": _number(issued.value),
        "lower": _number(issued.lower),
        "upper": _number(issued.upper),
        "state": result.state,
        "note": describe(note) if note else "",
        "code": note and note.code,
        "without_inputs": result.state != "received" and not result.inputs,
        "earlier": list(result.earlier),
    }


def _number(number: float | None) -> float | None:
    return number if number is not None and math.isfinite(number) else None


def _time(time: int | None) -> str | None:
    return None if time is None else format_time(time)
