"""A sensor's answers on why it moved and what its inputs do, as JSON."""

from collections.abc import Mapping, Sequence

from tagcast.config import Tag
from tagcast.events import Forecast
from tagcast.page.views import View
from tagcast.report.content import TagLabel
from tagcast.report.document.curves import response_curves
from tagcast.report.document.gains_table import gains_table
from tagcast.streamer import GradeGains, InputGain, Sensor
from tagcast.times import SECOND, format_time
from tagcast.wording import describe
from tagcast.wording.insight import movement_sentence


def movement(sensor: Sensor, newest: Forecast | None, span: int) -> View | None:
    """Over `span`, or for a heat from the last forecast of the heat before. For the engine's thread."""
    heats = None
    if newest and newest.heat:
        latest = sensor.schedule.recent_heats(newest.time, 2)
        if len(latest) < 2:
            return None
        heats = {"since": latest[1].id, "until": latest[0].id}
        span = newest.time - latest[0].start + 1
    moved = sensor.why_moved(span)
    if moved is None:
        return None
    parts = moved.inputs, moved.labs, moved.new_results, moved.grade_changed
    return {
        "heats": heats,
        "since": format_time(moved.since),
        "until": format_time(moved.until),
        "change": moved.change,
        "labs": moved.labs,
        "inputs": [{"tag": tag, "part": part} for tag, part in moved.inputs],
        "new_results": int(moved.new_results),
        "grade_changed": moved.grade_changed,
        "sentence": movement_sentence(moved.change, span, *parts, heats["since"]) if heats else moved.sentence,
    }


def gains(grades: Sequence[GradeGains], lab: str, tags: Mapping[str, Tag]) -> View:
    """The numbers by grade, the present one first, and the report's table of them."""
    labels = {name: TagLabel(tag.unit, tag.description) for name, tag in tags.items()}
    return {"grades": [_grade(each, tags) for each in grades], "html": gains_table(grades, lab, labels)}


def _grade(grade: GradeGains, tags: Mapping[str, Tag]) -> View:
    return {
        "grade": grade.grade,
        "results": grade.results,
        "inputs": [_gain(each, tags[each.tag].unit) for each in grade.inputs],
        "rules": list(grade.rules),
    }


def _gain(gain: InputGain, unit: str) -> View:
    return {name: getattr(gain, name) for name in ("tag", "rank", "influence", "gain", "gain_low", "gain_high")} | {
        "unit": unit,
        "dead_time": None if gain.dead_time is None else gain.dead_time / SECOND,
        "note": describe(gain.notes),
        "disagreement": describe(gain.disagreements),
        "codes": [reason.message() for reason in (*gain.notes, *gain.disagreements)],
        "curves": response_curves(gain, unit),
    }
