"""Sentences about forecasts, inputs and lab results."""

from tagcast.reasons import Cause, InputFault, LabNote, Reason
from tagcast.times import format_duration, format_time
from tagcast.wording.template import Templates

FAULT_NAMES = {
    InputFault.BAD_QUALITY: "bad quality",
    InputFault.OUT_OF_RANGE: "out of range",
    InputFault.SENTINEL: "sentinel",
    InputFault.SPIKE: "spike",
    InputFault.FROZEN: "frozen",
    InputFault.STALE: "stale",
    InputFault.NO_DATA: "no data",
    InputFault.OUTSIDE_WHAT_WAS_LEARNED: "outside what was learned",
    InputFault.OUT_OF_LINE: "out of line with the other inputs",
    InputFault.STEP: "unconfirmed step",
    InputFault.JUST_BACK: "just back after a gap",
    InputFault.CLOCK_SET_BACK: "clock set back",
}


def _clock_skew(reason: Reason) -> str:
    (skew,) = reason.numbers
    return f"the clock of {reason.detail} is {format_duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}"


TEMPLATES: Templates = {
    Cause.LINE_STOPPED: "the line is stopped",
    Cause.NO_LAB_YET: "no lab result yet",
    Cause.INPUTS_LOST: "too many inputs lost",
    Cause.MODEL_FAILED: "the model failed",
    Cause.SENSOR_FAILED: "the sensor failed ({detail})",
    Cause.SERVICE_STOPPED: "tagcast has stopped",
    Cause.STARTING: "starting: rebuilding the models",
    Cause.NO_FORECAST_YET: "waiting for the first forecast",
    Cause.NO_HEAT_YET: "waiting for the first heat",
    Cause.EXPIRED: "out of date, and nothing newer has been issued",
    Cause.CONNECTION_LOST: "the connection {detail} is lost",
    Cause.CONNECTION_SILENT: "no values come from the connection {detail}",
    Cause.WARMING_UP: "warming up: {0:.0f} of {1:.0f} lab results",
    Cause.LABS_OVERDUE: "lab results are overdue",
    Cause.LAB_HELD: "the last lab result is held as implausible",
    Cause.LAB_REPEATS: "the lab keeps sending the same value",
    Cause.LAB_DISAGREES: "recent lab results lie outside the band",
    Cause.LAB_SHIFTED: "the lab's level has just shifted",
    Cause.WORSE_THAN_LAST_LAB: "recent error is worse than the last lab's",
    Cause.GRADE_CHANGING: "the grade has just changed",
    Cause.BEHIND: "tagcast is behind on {detail}, and values may be late or lost",
    Cause.CLOCK_SKEW: _clock_skew,
    **{fault: f"{name}: {{tags}}" for fault, name in FAULT_NAMES.items()},
    LabNote.OUTSIDE_LIMITS: "outside the lab's limits",
    LabNote.NOT_MEASURED: "not a measured value",
    LabNote.FAR_FROM_FORECAST: "far from the forecast",
    LabNote.REPEATS: "the same value again, which is rare for this lab; its interface may be stuck",
    LabNote.SAMPLED_IN_FUTURE: lambda note: (
        f"its sample time is {format_duration(note.numbers[0])} in the future; the lab system may be stamping "
        "local time as UTC, or its clock is wrong"
    ),
    LabNote.NO_SAMPLE_TIME: "it came with no usable sample time; give one, or accept the time shown",
    LabNote.NEAR_SAMPLE: "there is also {0:g} for the same minute; if that is the same sample, reject one of the two",
    LabNote.UNKNOWN_QUALITY: lambda note: (
        f"its quality is {note.detail!r}; if that means good, add it to the connection's `good`"
    ),
    LabNote.SHIFT: "the first result of a confirmed shift",
    LabNote.CANCELLED: "the lab has cancelled it",
    LabNote.MOVED: lambda note: f"its sample time was corrected to {format_time(int(note.numbers[0]))}",
}
