"""A sensor's answers on why it moved, what its inputs do, and what if, as JSON. For the engine's thread."""

from collections.abc import Mapping

from tagcast.config import Tag
from tagcast.page.views import View
from tagcast.report.curves import response_curves
from tagcast.streamer import InputGain, Sensor
from tagcast.times import SECOND, format_time
from tagcast.wording import describe


def movement(sensor: Sensor, span: int) -> View | None:
    if (moved := sensor.why_moved(span)) is None:
        return None
    return {
        "since": format_time(moved.since),
        "until": format_time(moved.until),
        "change": moved.change,
        "labs": moved.labs,
        "inputs": [{"tag": tag, "part": part} for tag, part in moved.inputs],
        "new_results": int(moved.new_results),
        "grade_changed": moved.grade_changed,
        "sentence": moved.sentence,
    }


def gains(sensor: Sensor, tags: Mapping[str, Tag]) -> list[View]:
    """By grade, the present one first."""
    return [
        {
            "grade": grade.grade,
            "results": grade.results,
            "inputs": [_gain(each, tags[each.tag].unit) for each in grade.inputs],
            "rules": list(grade.rules),
        }
        for grade in sensor.gains(curves=True)
    ]


def _gain(gain: InputGain, unit: str) -> View:
    return {name: getattr(gain, name) for name in ("tag", "rank", "influence", "gain", "gain_low", "gain_high")} | {
        "unit": unit,
        "dead_time": None if gain.dead_time is None else gain.dead_time / SECOND,
        "note": describe(gain.notes),
        "disagreement": describe(gain.disagreements),
        "codes": [reason.message() for reason in (*gain.notes, *gain.disagreements)],
        "curves": response_curves(gain, unit),
    }
