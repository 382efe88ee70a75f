"""The codes of advice and of closed loops."""

from enum import StrEnum


class AdviceCause(StrEnum):
    """Why advice is withheld or falls short, beyond the reasons of the forecast."""

    TOO_FEW_PAIRED = "too-few-paired"
    SETPOINT_UNREADABLE = "setpoint-unreadable"  # tags: the setpoint. Its fault follows as a reason of its own
    ADVICE_MODEL_FAILED = "advice-model-failed"
    SETPOINT_OUTSIDE_LIMITS = "setpoint-outside-limits"  # tags: the setpoint; numbers: its limits
    TARGET_OUT_OF_REACH = "target-out-of-reach"
