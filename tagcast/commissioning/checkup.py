"""Judges what a visit to the plant showed, and says what to do about each fault. No network."""

import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tagcast.adapters.offers import shown
from tagcast.commissioning.visit import Visit, loop_setpoints, may_be_silent
from tagcast.config import Output, Plant
from tagcast.events import Sample
from tagcast.live.clock import AHEAD, SKEW
from tagcast.reasons.connections import AWAITED, LinkState
from tagcast.times import DAY, HOUR, MINUTE, SECOND, format_duration, format_time
from tagcast.wording import describe

Level = Literal["ok", "note", "fault"]
_Verdict = tuple[Level, str, str]  # how bad, a word or two for the table, and what to do

_SIMULATED = 'for a simulator or a played record, set clock = "data"'


@dataclass(frozen=True)
class Finding:
    section: Literal["connection", "tag", "output", "plant"]
    name: str
    level: Level
    state: str
    advice: str = ""
    cells: tuple[str, ...] = ()  # a connection's address and skew; a tag's value and age; an output's sensor


class Checkup:
    def __init__(self, plant: Plant, visits: Sequence[Visit], wall: int, wait: int) -> None:
        self._plant, self._visits, self._wait = plant, {visit.wiring.name: visit for visit in visits}, wait
        sensors = plant.sensors.values()
        self._labs = {tag for sensor in sensors for tag in sensor.lab_tags}
        self._texts = {tag for sensor in sensors for tag in (*sensor.label_tags, sensor.lab_time)}
        self._times = {sensor.lab_time for sensor in sensors}
        self._silent, self._tags = may_be_silent(plant), plant.effective_tags()
        process = {tag for name in plant.sensors for tag in plant.process_tags(name)} - self._labs
        self._used = self._labs | process | {tag for name in plant.sensors for tag in plant.watched_tags(name)}
        self._used |= {tag for sensor in sensors for tag in sensor.inputs}
        self._samples = {tag: sample for visit in visits for tag, sample in visit.samples.items()}
        inputs = [each for each in self._samples.values() if each.tag in process and each.value == each.value]
        self._newest = max((wall if each.time is None else each.time for each in inputs), default=wall)
        self._now = wall if plant.clock == "wall" else self._newest

    def findings(self) -> Iterator[Finding]:
        yield from map(self._connection, self._visits.values())
        yield from (self._tag(name) for name in self._plant.tags if name in self._used)
        for visit in self._visits.values():
            yield from self._outputs(visit)
        for visit in self._visits.values():
            yield from self._other_problems(visit)
        yield from self._whole_plant()

    def _connection(self, visit: Visit) -> Finding:
        name, health = visit.wiring.name, visit.health
        skew = "not used" if visit.wiring.data_clock else "unknown"
        verdict: _Verdict = ("ok", "connected", "") if health.up else ("fault", "not connected", health.detail)
        if health.up and health.state.code != LinkState.CONNECTED:
            verdict = "note", "connected", health.detail
        if health.up and health.skew is not None:
            skew = f"{_span(abs(health.skew))} {'ahead' if health.skew > 0 else 'behind'}"
            readers = [
                sensor
                for key, sensor in self._plant.sensors.items()
                if visit.wiring.tags.keys() & {*self._plant.process_tags(key), *sensor.lab_tags}
            ]
            if any(abs(health.skew) > max(SKEW, sensor.every or 0) for sensor in readers):
                advice = f"its clock is {skew}, which makes forecasts uncertain; set both machines by one time server"
                verdict = "fault", "clock is off", f"{advice}, or, {_SIMULATED}"
        return Finding("connection", name, *verdict, (self._plant.connections[name].location, skew))

    def _tag(self, name: str) -> Finding:
        tag, sample = self._plant.tags[name], self._samples.get(name)
        if tag.calc:
            values = {part: np.array([self._number(part)]) for part in tag.calc.tags}
            sample = Sample(name, None, float(tag.calc(values)[0]))
        value = age = ""
        if sample and sample.value == sample.value:
            is_time = name in self._times and isinstance(sample.value, float) and 0 <= sample.value < 10**13
            value = format_time(int(sample.value)) if is_time else f"{shown(sample.value)} {tag.unit}".rstrip()
            if sample.time is not None:
                age = _span(abs(self._now - sample.time)) + " ahead" * (sample.time > self._now + SECOND)
            elif not tag.calc:
                age = "just in" if sample.kind == "live" else "unknown"
        return Finding("tag", name, *self._judge(name, sample), (value, age))

    def _judge(self, name: str, sample: Sample | None) -> _Verdict:
        tag = self._plant.tags[name]
        has_value = sample is not None and sample.value == sample.value
        if tag.calc:
            if has_value or any(math.isnan(self._number(part)) for part in tag.calc.tags):
                return "ok", "calculated" if has_value else "lacks a tag", ""
            return "fault", "no value", "its formula gives no number from the present values; check calc"
        if not tag.source:
            if name in {sensor.lab for sensor in self._plant.sensors.values()}:
                return "note", "by hand", "it has no `from`, so its results must be entered on the page"
            return "fault", "no address", "add `from` and its address under [tags]; `tagcast browse URL` lists them"
        visit = self._visits[tag.source]
        if not visit.health.up:
            return "ok", "not read", ""  # the connection's fault covers it
        problem = visit.health.problems.get(name)
        if name in self._labs and (problem.code in AWAITED if problem else not sample):
            return "ok", "no result yet, which is normal", ""
        if problem:
            return "fault", "bad", describe(problem)
        if sample is None:
            wait, longer = format_duration(self._wait), format_duration(max(2 * MINUTE, 5 * self._wait))
            advice = f"check its address and the user's right to read it, or listen longer, as with --wait {longer}"
            if tag.on_change or name in self._silent:
                return "note", "silent", f"nothing came, as may be for a tag sent only when it changes; else {advice}"
            return "fault", "silent", f"nothing came in {wait}; {advice}"
        if not has_value:
            level: Level = "note" if name in self._labs else "fault"
            return level, "bad", "its source gives no value or marks it as bad; check the instrument and its gateway"
        return self._judge_value(name, sample)

    def _judge_value(self, name: str, sample: Sample) -> _Verdict:
        tag, number, is_lab = self._tags[name], self._number(name), name in self._labs
        if math.isnan(number) and name not in self._texts:
            return "fault", "not a number", "it holds text; point it at a number, or leave it out of the sensor"
        if tag.limits and not math.isnan(number) and not tag.limits[0] <= number <= tag.limits[1]:
            advice = f"it is outside limits = {list(tag.limits)}; check the instrument, its unit and the limits"
            return "note" if is_lab else "fault", "out of limits", advice
        age = 0 if sample.time is None else self._now - sample.time
        if age < -AHEAD and self._plant.clock == "wall":
            return "fault", "in the future", f"check its source's clock and time zone, or, {_SIMULATED}"
        if not (tag.on_change or name in self._silent):
            if tag.max_age and age > tag.max_age:
                return "fault", "stale", "it is older than its max_age; check that its source still sends"
            if sample.kind == "initial" and (sample.time is None or age > (tag.max_age or HOUR)):
                return "note", "retained", "the broker had kept this value; check that its source still sends"
        return "ok", "good", ""

    def _number(self, name: str) -> float:
        try:
            number = float(self._samples[name].value)
        except (KeyError, ValueError):
            return math.nan
        return number if math.isfinite(number) else math.nan

    def _outputs(self, visit: Visit) -> Iterator[Finding]:
        def node(address: str, owner: str, doubt: str = "") -> Finding:
            verdict: _Verdict = ("note", "writable", doubt) if doubt else ("ok", "writable", "")
            if address not in visit.outputs:
                verdict = "ok", "not tested", ""
            elif problem := visit.outputs[address]:
                verdict = "fault", "not writable", describe(problem)
            return Finding("output", address, *verdict, (owner,))

        for outlet in visit.wiring.outlets:
            output, owner = outlet.output, outlet.sensor + " advice" * bool(outlet.advised_tag)
            if address := output.topic or output.metric:
                advice = (
                    "a broker does not tell whether a client may publish, so this cannot be tested without sending; "
                    "once tagcast runs, watch it with `tagcast browse`"
                )
                yield Finding("output", address, "note", "not tested", advice, (owner,))
            for address in output.number_nodes:
                yield node(address, owner, _unmarked(output))
            if output.status_node:
                yield node(output.status_node, owner)
        for address, sensor in loop_setpoints(self._plant, visit.wiring.name).items():
            yield node(address, f"{sensor} closed loop")
        for key, address in self._plant.connections[visit.wiring.name].own_outputs.items():
            yield node(address, key)

    def _other_problems(self, visit: Visit) -> Iterator[Finding]:
        """Those of no tag and no tested output, such as a file that cannot be read."""
        for where, problem in visit.health.problems.items():
            if visit.health.up and where not in visit.wiring.tags and where not in visit.outputs:
                yield Finding("plant", f"{visit.wiring.name}: {where}", "fault", "", describe(problem))

    def _whole_plant(self) -> Iterator[Finding]:
        plant = self._plant
        # One old stamp is an unchanged value. All of them old is a dead source, or another clock.
        if self._now - self._newest > max(DAY, *(3 * (sensor.every or 0) for sensor in plant.sensors.values())):
            advice = f"the newest input is from {format_time(self._newest)}; check that the source is alive, or, "
            yield Finding("plant", "clock", "fault", "", advice + _SIMULATED)
        folder = next(path for path in (plant.state_dir, *plant.state_dir.parents) if os.path.exists(path))  # noqa: PTH110
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            yield Finding("plant", "state_dir", "fault", "", f"cannot write in {folder}; choose another folder")
        unused = [name for name in plant.tags if name not in self._used]
        for name in unused + [name for name in plant.connections if name not in self._visits]:
            yield Finding("plant", name, "note", "", "not checked, as no sensor here uses it")


def _unmarked(output: Output) -> str:
    if output.status_node or output.fail_value is not None:
        return ""
    return (
        "only a Bad status code could mark this node as not current. Many servers drop such a code, which cannot be "
        "tested without writing, and an old number would then look good; add a status_node or a fail_value"
    )


def _span(millis: int) -> str:
    """
    >>> _span(1234), _span(61 * MINUTE + 5), _span(900 * DAY + 1)
    ('1.2s', '61min', '900d')
    """
    for unit, size in (("d", DAY), ("h", HOUR), ("min", MINUTE)):
        if millis >= 2 * size:
            return f"{millis / size:.0f}{unit}"
    return f"{millis / SECOND:.1f}s"
