"""The codes of advice and of closed loops."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from tagcast.reasons.reason import Reasons


class AdviceCause(StrEnum):
    """Why advice is withheld, beyond the reasons of the forecast."""

    TOO_FEW_PAIRED = "too-few-paired"
    SETPOINT_UNREADABLE = "setpoint-unreadable"  # tags: the setpoint. Its fault follows as a reason of its own
    ADVICE_MODEL_FAILED = "advice-model-failed"
    SETPOINT_OUTSIDE_LIMITS = "setpoint-outside-limits"  # tags: the setpoint; numbers: its limits
    INPUT_IN_DOUBT = "input-in-doubt"  # tags: inputs that the advice rests on
    TARGET_UNREADABLE = "target-unreadable"  # tags: the target
    TARGET_OUTSIDE_LIMITS = "target-outside-limits"  # tags: the target; numbers: its limits
    QUALITY_UNKNOWN = "quality-unknown"  # tags: another sensor, on whose quality the setpoint acts
    GAIN_UNKNOWN = "gain-unknown"  # tags: the setpoints
    SOLVE_FAILED = "solve-failed"


class Remark(StrEnum):
    """Why good advice puts a setpoint where it does. A quality goes by the name of its sensor."""

    TARGET_OUT_OF_REACH = "target-out-of-reach"  # tags: the quality, as for the next
    SPEC_OUT_OF_REACH = "spec-out-of-reach"
    AWAITING_RESULTS = "awaiting-results"  # tags: the setpoint, as for the next two
    LOWERS_COST = "lowers-cost"
    CHEAPEST_AT_LIMIT = "cheapest-at-limit"  # numbers: its advised value, as for the next three
    QUALITY_AT_LIMIT = "quality-at-limit"  # tags: the setpoint and the quality, as for the next two
    RESTORES_SPEC = "restores-spec"
    AT_OPTIMUM = "at-optimum"
    GIVES_WAY = "gives-way"  # tags: the setpoint, the quality that falls short, and the other, as for the next
    AIMS_CONFLICT = "aims-conflict"


class Objection(StrEnum):
    """How lab results contradict the advice. Each withholds it and drops a closed loop. The tag is the setpoint."""

    # Of the whole history. numbers: the learned gain's 95% range, then the stated range
    GAIN_WRONG_SIGN = "gain-wrong-sign"
    GAIN_WEAKER = "gain-weaker"
    GAIN_STRONGER = "gain-stronger"
    DEAD_TIME_DIFFERS = "dead-time-differs"  # numbers: the learned and the stated one, in ms
    INTEGRATES = "quality-integrates"
    # Of the latest moves
    MOVES_BACKFIRE = "moves-backfire"
    MOVES_DO_LITTLE = "moves-do-little"
    MOVES_OVERSHOOT = "moves-overshoot"
    INPUTS_MISLEAD = "inputs-mislead"


class LoopCause(StrEnum):
    """Why a loop is not writing, apart from the reasons of the advice."""

    ENABLE_UNREAD = "enable-unread"  # tags: the enable tag, as for the next three
    ENABLE_OFF = "enable-off"
    ENABLE_BAD = "enable-bad"
    ENABLE_NOT_A_SWITCH = "enable-not-a-switch"  # numbers: its value
    JUST_STARTED = "loop-just-started"
    LOOP_STOPPED = "loop-stopped"
    NO_CURRENT_ADVICE = "no-current-advice"
    MOVED_BY_OTHERS = "moved-by-others"  # tags: the setpoint, as for the next three; numbers: its value
    READS_BACK_OTHERWISE = "reads-back-otherwise"  # numbers: what it reads, and what was written
    WRITE_UNDONE = "write-undone"  # numbers: what was written
    SETPOINT_TAKEN = "setpoint-taken"
    SERVER_FAILED = "loop-server-failed"  # detail: the connection's error
    CANNOT_SHOW = "loop-cannot-show"  # The output's problem follows as a reason of its own


class LoopMode(StrEnum):
    """Whether a loop writes its setpoints."""

    ADVISORY = "advisory"
    CLOSED = "closed"
    DROPPED = "dropped"  # advisory until the operator enables it again
    HOLDING = "holding"  # closed, but the advice is withheld, so the setpoints stay


@dataclass(frozen=True, slots=True)
class LoopState:
    """The mode of a closed loop, and why."""

    mode: LoopMode
    reasons: Reasons
    enables: tuple[str, ...]  # the operator's switches
    setpoints: tuple[str, ...]

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        return {"mode": self.mode.value, "codes": [reason.message() for reason in self.reasons]}
