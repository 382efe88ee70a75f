"""Judges each tag by what a visit to the plant showed."""

import math
from collections.abc import Sequence

import numpy as np

from tagcast.adapters.offers import shown
from tagcast.commissioning.findings import IF_SIMULATED, Finding, Level, Verdict, rough_duration
from tagcast.commissioning.visit import Visit, may_be_silent
from tagcast.config import Plant
from tagcast.events import Sample
from tagcast.live.engine.clock import AHEAD
from tagcast.reasons.connections import AWAITED
from tagcast.times import HOUR, MINUTE, SECOND, format_duration, format_time
from tagcast.wording import describe

_LATEST_TIME = 10**13  # ms; a sample-time tag that holds more is shown as the number that it is
_LONGER_WAIT = 5  # times the present one, as a suggestion


class TagCheckup:
    """`used` are the tags that the sensors read. `now` is the plant's time, and `newest` the latest input's stamp."""

    def __init__(self, plant: Plant, visits: Sequence[Visit], wall: int, wait: int) -> None:
        self._plant, self._visits, self._wait = plant, {visit.wiring.name: visit for visit in visits}, wait
        sensors = plant.sensors.values()
        self._labs = {tag for sensor in sensors for tag in sensor.lab_tags}
        self._texts = {tag for sensor in sensors for tag in (*sensor.label_tags, sensor.lab_time)}
        self._times = {sensor.lab_time for sensor in sensors}
        self._silent, self._tags = may_be_silent(plant), plant.effective_tags()
        process = {tag for name in plant.sensors for tag in plant.process_tags(name)} - self._labs
        self.used = self._labs | process | {tag for name in plant.sensors for tag in plant.watched_tags(name)}
        self.used |= {tag for sensor in sensors for tag in sensor.inputs}
        self._samples = {tag: sample for visit in visits for tag, sample in visit.samples.items()}
        inputs = [each for each in self._samples.values() if each.tag in process and _has_value(each)]
        self.newest = max((wall if each.time is None else each.time for each in inputs), default=wall)
        self.now = wall if plant.clock == "wall" else self.newest

    def finding(self, name: str) -> Finding:
        tag, sample = self._plant.tags[name], self._samples.get(name)
        if tag.calc:
            values = {part: np.array([self._number(part)]) for part in tag.calc.tags}
            sample = Sample(name, None, float(tag.calc(values)[0]))
        value = age = ""
        if sample and _has_value(sample):
            is_time = name in self._times and isinstance(sample.value, float) and 0 <= sample.value < _LATEST_TIME
            value = format_time(int(sample.value)) if is_time else f"{shown(sample.value)} {tag.unit}".rstrip()
            if sample.time is not None:
                age = rough_duration(abs(self.now - sample.time)) + " ahead" * (sample.time > self.now + SECOND)
            elif not tag.calc:
                age = "just in" if sample.kind == "live" else "unknown"
        return Finding("tag", name, *self._judge(name, sample), (value, age))

    def _judge(self, name: str, sample: Sample | None) -> Verdict:
        tag = self._plant.tags[name]
        has_value = sample is not None and _has_value(sample)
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
            wait, longer = format_duration(self._wait), format_duration(max(2 * MINUTE, _LONGER_WAIT * self._wait))
            advice = f"check its address and the user's right to read it, or listen longer, as with --wait {longer}"
            if tag.on_change or name in self._silent:
                return "note", "silent", f"nothing came, as may be for a tag sent only when it changes; else {advice}"
            return "fault", "silent", f"nothing came in {wait}; {advice}"
        if not has_value:
            level: Level = "note" if name in self._labs else "fault"
            return level, "bad", "its source gives no value or marks it as bad; check the instrument and its gateway"
        return self._judge_value(name, sample)

    def _judge_value(self, name: str, sample: Sample) -> Verdict:
        tag, number, is_lab = self._tags[name], self._number(name), name in self._labs
        if math.isnan(number) and name not in self._texts:
            return "fault", "not a number", "it holds text; point it at a number, or leave it out of the sensor"
        if tag.limits and not math.isnan(number) and not tag.limits[0] <= number <= tag.limits[1]:
            advice = f"it is outside limits = {list(tag.limits)}; check the instrument, its unit and the limits"
            return "note" if is_lab else "fault", "out of limits", advice
        age = 0 if sample.time is None else self.now - sample.time
        if age < -AHEAD and self._plant.clock == "wall":
            return "fault", "in the future", f"check its source's clock and time zone, or, {IF_SIMULATED}"
        if not (tag.on_change or name in self._silent):
            if tag.max_age and age > tag.max_age:
                return "fault", "stale", "it is older than its max_age; check that its source still sends"
            if sample.kind == "initial" and (sample.time is None or age > (tag.max_age or HOUR)):
                return (
                    "note",
                    "retained",
                    "this value is from before tagcast connected; check that its source still sends",
                )
        return "ok", "good", ""

    def _number(self, name: str) -> float:
        try:
            number = float(self._samples[name].value)
        except (KeyError, ValueError):
            return math.nan
        return number if math.isfinite(number) else math.nan


def _has_value(sample: Sample) -> bool:
    return isinstance(sample.value, str) or not math.isnan(sample.value)
