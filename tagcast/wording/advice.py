"""Sentences about advice and closed loops."""

from collections.abc import Callable

from tagcast.reasons import Reason
from tagcast.reasons.advice import AdviceCause, LoopCause, LoopMode, Objection, Remark
from tagcast.times import MINUTE, SECOND, format_duration
from tagcast.wording.template import Templates

_GAINS = "lab results put its gain at {0:.2g} to {1:.2g}, but `gain` states {2:g} to {3:g}"


def rough_duration(millis: float) -> str:
    """A dead time, which is not known to the second.

    >>> rough_duration(8_093_000), rough_duration(134_000), rough_duration(12_340)
    ('135min', '2min', '12s')
    """
    unit = MINUTE if millis >= 2 * MINUTE else SECOND
    return format_duration(round(millis / unit) * unit)


def _dead_time_differs(reason: Reason) -> str:
    learned, stated = map(rough_duration, reason.numbers)
    return f"lab results show a move of {reason.tags[0]} after about {learned}, but `dead_time` states {stated}"


def _naming(sentence: str) -> Callable[[Reason], str]:
    """For a sentence in which each of the reason's tags has its own place. The setpoint's value is optional."""

    def words(reason: Reason) -> str:
        value = "".join(f"{number:.7g}" for number in reason.numbers)
        return sentence.format(*reason.tags, at=f"at {value}" if value else "where it is", to=value and f" to {value}")

    return words


def expectation(
    tag: str, move: tuple[float, float], sensor: str, quality: tuple[str, str], dead_time: int, joint: bool = False
) -> str:
    """What a move should do, and how soon. `move` and `quality` are each a before and an after.

    `joint` says that other setpoints move too, and have their part in the effect.

    >>> expectation("lime", (9.5, 9.38), "basicity", ("2.03", "2.00"), 135 * MINUTE)
    'lime from 9.5 to 9.38 should lower basicity from 2.03 to 2.00 in about 135min'
    >>> expectation("lime", (9.5, 9.5), "basicity", ("2.01", "2.01"), 0)
    'lime stays at 9.5, which should give basicity 2.01'
    >>> expectation("ore", (5, 5.5), "end_temp", ("1662", "1653"), 0, joint=True)
    'ore from 5 to 5.5, with the other moves, should lower end_temp from 1662 to 1653'
    """
    (current, advised), (before, after) = move, quality
    action = f"stays at {current:.7g}, which" if advised == current else f"from {current:.7g} to {advised:.7g}"
    if joint:
        action += ", with the other moves,"
    if before == after or advised == current:
        effect = f"give {sensor} {after}"
    else:
        effect = f"{'raise' if float(after) > float(before) else 'lower'} {sensor} from {before} to {after}"
    when = f" in about {rough_duration(dead_time)}" if dead_time >= SECOND else ""
    return f"{tag} {action} should {effect}{when}"


TEMPLATES: Templates = {
    AdviceCause.TOO_FEW_PAIRED: "too few lab results have their inputs",
    AdviceCause.SETPOINT_UNREADABLE: "the setpoint {tags} cannot be read",
    AdviceCause.ADVICE_MODEL_FAILED: "the advice's model failed",
    AdviceCause.SETPOINT_OUTSIDE_LIMITS: "{tags} is more than one step outside its limits, {0:g} to {1:g}",
    AdviceCause.INPUT_IN_DOUBT: "the advice would rest on an input in doubt: {tags}",
    AdviceCause.TARGET_UNREADABLE: "the target {tags} cannot be read",
    AdviceCause.TARGET_OUTSIDE_LIMITS: "the target {tags} is outside its limits, {0:g} to {1:g}",
    AdviceCause.QUALITY_UNKNOWN: "this setpoint also acts on {tags}, whose advice is withheld",
    AdviceCause.GAIN_UNKNOWN: "lab results do not show which way {tags} acts here",
    AdviceCause.SOLVE_FAILED: "the optimiser found no solution",
    Remark.TARGET_OUT_OF_REACH: "the target is out of reach within the limits",
    Remark.SPEC_OUT_OF_REACH: "{tags} cannot be kept in spec within the limits",
    Remark.AWAITING_RESULTS: "{tags} goes no further until a lab result shows what its moves have done",
    Remark.LOWERS_COST: "{tags} moves to lower the cost",
    Remark.CHEAPEST_AT_LIMIT: _naming("{0} is {at} because its limit stops the cost from falling further"),
    Remark.QUALITY_AT_LIMIT: _naming("{0} is {at} because {1} is at its limit"),
    Remark.RESTORES_SPEC: _naming("{0} moves{to} because {1} is too likely to be off spec"),
    Remark.AT_OPTIMUM: _naming("{0} is best {at} because no move from there is known to help {1}"),
    Remark.GIVES_WAY: _naming("{1} gives way on {0} to {2}, which has priority"),
    Remark.AIMS_CONFLICT: _naming("{0} is a compromise, because the aims of {1} and {2} conflict"),
    Objection.GAIN_WRONG_SIGN: "{tags} acts the other way: " + _GAINS,
    Objection.GAIN_WEAKER: "{tags} does far less than stated: " + _GAINS,
    Objection.GAIN_STRONGER: "{tags} does far more than stated: " + _GAINS,
    Objection.DEAD_TIME_DIFFERS: _dead_time_differs,
    Objection.INTEGRATES: "the quality adds up the effect of {tags}, as a tank does, so it has no steady state",
    Objection.MOVES_BACKFIRE: "recent moves of {tags} took the quality the wrong way",
    Objection.MOVES_DO_LITTLE: "recent moves of {tags} did little or nothing; check that the plant follows it",
    Objection.MOVES_OVERSHOOT: "recent moves of {tags} did far more than expected",
    Objection.INPUTS_MISLEAD: "the inputs no longer foretell the quality, so moving {tags} by them does not help",
    LoopMode.ADVISORY: "advisory: {detail}",
    LoopMode.CLOSED: "closed: tagcast writes {tags}",
    LoopMode.DROPPED: "dropped to advisory: {detail}. Turn {tags} off and on to close the loop",
    LoopMode.HOLDING: "closed, but holding {tags}: {detail}",
    LoopCause.ENABLE_UNREAD: "{tags} has not been read yet",
    LoopCause.ENABLE_OFF: "{tags} is off",
    LoopCause.ENABLE_BAD: "{tags} is bad",
    LoopCause.ENABLE_NOT_A_SWITCH: "{tags} is {0:g}, not 0 or 1",
    LoopCause.JUST_STARTED: "tagcast has just started",
    LoopCause.LOOP_STOPPED: "the loop has stopped",
    LoopCause.NO_CURRENT_ADVICE: "there is no current advice",
    LoopCause.MOVED_BY_OTHERS: "{tags} was moved to {0:.7g} by someone else",
    LoopCause.READS_BACK_OTHERWISE: "{tags} reads {0:.7g} after {1:.7g} was written",
    LoopCause.WRITE_UNDONE: "{tags} did not keep the value {0:.7g}",
    LoopCause.SETPOINT_TAKEN: "another closed loop is writing {tags}",
    LoopCause.SERVER_FAILED: "{detail}",
    LoopCause.CANNOT_SHOW: "its status or heartbeat cannot be written",
}
