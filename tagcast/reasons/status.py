"""The codes of forecasts, inputs and lab results."""

from enum import StrEnum


class Cause(StrEnum):
    """Why a forecast is not good, apart from a fault of an input."""

    LINE_STOPPED = "line-stopped"
    NO_LAB_YET = "no-lab-yet"
    INPUTS_LOST = "inputs-lost"
    MODEL_FAILED = "model-failed"
    SENSOR_FAILED = "sensor-failed"  # detail: the exception
    SERVICE_STOPPED = "service-stopped"
    STARTING = "starting"
    NO_FORECAST_YET = "no-forecast-yet"
    NO_HEAT_YET = "no-heat-yet"
    EXPIRED = "expired"
    CONNECTION_LOST = "connection-lost"  # detail: the connection
    CONNECTION_SILENT = "connection-silent"  # detail: the connection, which is up
    WARMING_UP = "warming-up"  # numbers: the results so far, and those needed
    LABS_OVERDUE = "labs-overdue"
    LAB_HELD = "lab-held"
    LAB_REPEATS = "lab-repeats"
    LAB_DISAGREES = "lab-disagrees"
    LAB_SHIFTED = "lab-shifted"
    WORSE_THAN_LAST_LAB = "worse-than-last-lab"
    GRADE_CHANGING = "grade-changing"
    BEHIND = "behind"  # detail: the connection
    CLOCK_SKEW = "clock-skew"  # detail: the connection; numbers: by how many ms its clock is ahead


class InputFault(StrEnum):
    """What is wrong with an input. As a reason, it comes with the tags that have it."""

    BAD_QUALITY = "bad-quality"
    OUT_OF_RANGE = "out-of-range"
    SENTINEL = "sentinel"
    SPIKE = "spike"
    FROZEN = "frozen"
    STALE = "stale"
    NO_DATA = "no-data"
    OUTSIDE_WHAT_WAS_LEARNED = "outside-what-was-learned"
    OUT_OF_LINE = "out-of-line"
    STEP = "step"
    JUST_BACK = "just-back"
    CLOCK_SET_BACK = "clock-set-back"


class LabNote(StrEnum):
    """Why a lab result is held, or what else there is to say of it."""

    OUTSIDE_LIMITS = "outside-limits"
    NOT_MEASURED = "not-measured"
    FAR_FROM_FORECAST = "far-from-forecast"
    REPEATS = "repeats"  # the value of the results before it, more often than chance allows
    SAMPLED_IN_FUTURE = "sampled-in-future"  # numbers: how many ms after its arrival
    NO_SAMPLE_TIME = "no-sample-time"
    NEAR_SAMPLE = "typed-already"  # numbers: the value of another result for the same minute
    UNKNOWN_QUALITY = "unknown-quality"  # detail: the word that the source gives for its quality
    SHIFT = "shift"  # learned, as the first of the results that confirmed a shift
    MOVED = "moved"  # the old entry of a sample that version 0.2 moved; numbers: its new sample time
    CANCELLED = "cancelled"  # rejected, since the lab took it back


class Refusal(StrEnum):
    """Why an operator's action was not done."""

    SAMPLE_IN_FUTURE = "sample-in-future"  # numbers: the sample time, and the time now
    SAMPLE_TOO_OLD = "sample-too-old"  # numbers: the sample time
    NEAR_SAMPLE = "near-sample"  # numbers: the other result's sample time and value; detail: its key
    SAMPLE_TAKEN = "sample-taken"  # the same
    CHANGED_MEANWHILE = "changed-meanwhile"  # numbers: the result's sample time, value and revision; detail: its sample
