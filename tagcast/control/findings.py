"""What the lab results say of each setpoint, beside what the config states."""

import math
from dataclasses import dataclass

from tagcast.config.advice import Move
from tagcast.models.response import GainEvidence, Mismatch, MoveCheck
from tagcast.reasons import Reason
from tagcast.reasons.advice import Objection

_OF_THE_GAIN = {
    Mismatch.WRONG_SIGN: Objection.GAIN_WRONG_SIGN,
    Mismatch.WEAKER: Objection.GAIN_WEAKER,
    Mismatch.STRONGER: Objection.GAIN_STRONGER,
}
_OF_THE_MOVES = {
    Mismatch.WRONG_SIGN: Objection.MOVES_BACKFIRE,
    Mismatch.WEAKER: Objection.MOVES_DO_LITTLE,
    Mismatch.STRONGER: Objection.MOVES_OVERSHOOT,
    Mismatch.INPUTS: Objection.INPUTS_MISLEAD,
}


@dataclass(frozen=True, slots=True)
class MoveFinding:
    """A setpoint's stated and learned response. What the results do not tell is None. Dead times are in ms."""

    tag: str
    stated_gain: tuple[float, float]
    stated_dead_time: int
    gain: float | None = None  # learned with no regard for the stated range
    gain_low: float | None = None  # its 95% range
    gain_high: float | None = None
    dead_time: int | None = None
    confirmed: bool = False  # the results bear out the advice's moves, so it may use all of `limits` at once
    objection: Reason | None = None  # while there is one, advice is withheld


def find(move: Move, evidence: GainEvidence, check: MoveCheck) -> MoveFinding:
    """The whole history speaks first, since it can name the right value."""
    objection, tag = None, (move.tag,)
    if evidence.mismatch == Mismatch.DEAD_TIME:
        objection = Reason(Objection.DEAD_TIME_DIFFERS, tag, (evidence.dead_time, move.dead_time))
    elif evidence.mismatch and math.isfinite(evidence.high - evidence.low):
        objection = Reason(_OF_THE_GAIN[evidence.mismatch], tag, (evidence.low, evidence.high, *move.gain))
    elif mismatch := check.mismatch or evidence.mismatch:
        objection = Reason(_OF_THE_MOVES[mismatch], tag)
    if not math.isfinite(evidence.high - evidence.low):
        return MoveFinding(move.tag, move.gain, move.dead_time, objection=objection)
    return MoveFinding(
        tag=move.tag,
        stated_gain=move.gain,
        stated_dead_time=move.dead_time,
        gain=evidence.gain,
        gain_low=evidence.low,
        gain_high=evidence.high,
        dead_time=round(evidence.dead_time) if evidence.low * evidence.high > 0 else None,
        confirmed=check.confirmed and objection is None,
        objection=objection,
    )
