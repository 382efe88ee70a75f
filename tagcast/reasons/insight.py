"""The codes of what is said about an input's effect."""

from enum import StrEnum


class GainNote(StrEnum):
    """Why an input's gain or dead time is not known."""

    TOO_FEW_RESULTS = "too-few-results"
    NEVER_MOVED = "never-moved"
    NO_CLEAR_EFFECT = "no-clear-effect"
    NO_SLOPE = "no-slope"
    MOVES_WITH = "moves-with"  # tags: the other inputs
    DEPENDS_ON = "depends-on"  # tags: the other input
    PASSES_ON = "passes-on"  # tags: the setpoint
    INTEGRATED = "integrated"  # numbers: the change of the quality in an hour, for one unit
    BEYOND_SEARCH = "beyond-search"  # numbers: how far back the search reaches, in ms
    DEAD_TIME_UNCLEAR = "dead-time-unclear"


class Disagreement(StrEnum):
    """Where the results contradict `known`. The tag is the input; the numbers are the range found, then the stated."""

    SIGN = "disagrees-on-sign"
    GAIN = "disagrees-on-gain"
    DEAD_TIME = "disagrees-on-dead-time"


class WhatIfCause(StrEnum):
    """Why the answer to a what-if is not good, beyond the reasons of any forecast. The tags are the inputs."""

    EFFECT_UNKNOWN = "effect-unknown"
