"""What each input does to the lab, by its tag, and where that contradicts what the engineer has stated."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from tagcast.config import SensorConfig
from tagcast.models.insight.probes import response_over_range
from tagcast.models.online import Learner
from tagcast.models.process import Curve, Effect, EffectFinding
from tagcast.reasons import Reason, Reasons
from tagcast.reasons.insight import Disagreement, GainNote
from tagcast.times import HOUR

_PROBED_RESULTS = 40  # the states of the plant over which the ensemble's response is averaged
_DEAD_TIME_SLACK = 0.25  # of a stated dead time. Engineers count to the start of a response, or to its middle


@dataclass(frozen=True, slots=True)
class InputGain:
    """One input's effect, in plant units and milliseconds. What is not known is None, and `notes` says why."""

    tag: str
    rank: int | None  # from 1; None where the effect could be chance, or the gain's range includes zero
    influence: float  # its share in the movement of the forecast
    usual: float | None = None  # the operating point of the gain
    gain: float | None = None  # the lasting change in the lab per unit of the input
    gain_low: float | None = None  # its 95% range
    gain_high: float | None = None
    dead_time: int | None = None  # by when half of that change has come through
    notes: Reasons = ()
    disagreements: Reasons = ()  # with the config's `known`
    over_time: Curve | None = None  # the lab's change after a step of one unit
    over_range: Curve | None = None  # the lab's lasting change, from the usual point to each value
    model_over_range: Curve | None = None  # the same for the running ensemble's forecast, before any new result


@dataclass(frozen=True, slots=True)
class GradeGains:
    """The inputs' effects on one grade, strongest first."""

    grade: str | None
    results: int  # that they were estimated from
    inputs: tuple[InputGain, ...]
    rules: tuple[str, ...]  # the regimes of the model `partition`


def grade_gains(config: SensorConfig, grade: str | None, learner: Learner, curves: bool) -> GradeGains:
    """`curves` also asks the ensemble for its response over each input's range."""
    summary, names, inputs = learner.summary(), config.model_inputs, []
    ranks = count(1)
    for ranked in summary.ranking:
        effect, tag = summary.effects[ranked.index], names[ranked.index]
        cadence = int(learner.ages[1] - learner.ages[0])
        gain = InputGain(
            tag=tag,
            rank=next(ranks) if effect.is_real and not _is_level(effect) else None,
            influence=ranked.influence,
            usual=effect.usual,
            dead_time=round(effect.dead_time.value / cadence) * cadence if effect.dead_time else None,
            notes=_notes(effect, names, int(learner.ages[-1])),
            disagreements=_disagreements(config, tag, effect),
            over_time=effect.over_time,
            over_range=effect.over_range,
            model_over_range=_model_over_range(learner, ranked.index, effect) if curves else None,
        )
        if effect.gain:
            gain = replace(gain, gain=effect.gain.value, gain_low=effect.gain.low, gain_high=effect.gain.high)
        inputs.append(gain)
    rules = [rule for model in learner.models.values() for rule in model.rules(names, learner.to_lab)]
    inputs.sort(key=lambda each: each.rank is None)
    return GradeGains(grade, len(learner.training_set), tuple(inputs), tuple(rules))


def _is_level(effect: Effect) -> bool:
    """Whether it bends the lab, and has no clear slope at the usual point."""
    return effect.gain is not None and effect.gain.low <= 0 <= effect.gain.high


def _notes(effect: Effect, names: tuple[str, ...], reach: int) -> Reasons:
    if _is_level(effect):
        return (Reason(GainNote.NO_SLOPE),)
    if effect.finding is EffectFinding.MEASURED:
        return (Reason(GainNote.DEAD_TIME_UNCLEAR),) if effect.over_time and not effect.dead_time else ()
    if effect.rate:
        return (Reason(GainNote.INTEGRATED, numbers=(effect.rate.value * HOUR,)),)
    if effect.depends_on is not None:
        code = GainNote.PASSES_ON if effect.finding is EffectFinding.MEDIATES else GainNote.DEPENDS_ON
        return (Reason(code, (names[effect.depends_on],)),)
    notes = {
        EffectFinding.TANGLED: Reason(GainNote.MOVES_WITH, tuple(names[index] for index in effect.moves_with)),
        EffectFinding.BEYOND_SEARCH: Reason(GainNote.BEYOND_SEARCH, numbers=(reach,)),
        EffectFinding.NO_EFFECT: Reason(GainNote.NO_CLEAR_EFFECT),
        EffectFinding.NEVER_MOVED: Reason(GainNote.NEVER_MOVED),
        EffectFinding.TOO_FEW: Reason(GainNote.TOO_FEW_RESULTS),
    }
    return (notes[effect.finding],)


def _disagreements(config: SensorConfig, tag: str, effect: Effect) -> Reasons:
    """Only a range that lies wholly apart from what was stated counts."""
    known = config.known.get(tag)
    if known is None:
        return ()
    found = []
    gain, late, stated = effect.free_gain, effect.free_dead_time, known.dead_time
    if gain:
        if (known.sign == "+" and gain.high < 0) or (known.sign == "-" and gain.low > 0):
            found.append(Reason(Disagreement.SIGN, (tag,), (gain.low, gain.high)))
        elif known.gain and (gain.high < known.gain[0] or gain.low > known.gain[1]):
            found.append(Reason(Disagreement.GAIN, (tag,), (gain.low, gain.high, *known.gain)))
    if late and stated is not None and effect.is_real:
        slack = _DEAD_TIME_SLACK * stated
        if not late.low - slack <= stated <= late.high + slack:
            found.append(Reason(Disagreement.DEAD_TIME, (tag,), (late.low, late.high, stated)))
    return tuple(found)


def _model_over_range(learner: Learner, index: int, effect: Effect) -> Curve | None:
    if effect.over_range is None or effect.usual is None:
        return None
    results, points = learner.training_set, effect.over_range.x
    states = results.profiles(np.linspace(0, len(results) - 1, _PROBED_RESULTS).astype(int))
    times = np.full(len(states) * (len(points) + 1), results.times.max())
    changes = response_over_range(
        lambda held: learner.values(times, held), states, index, effect.usual, np.array(points)
    )
    return Curve(points, tuple(changes.tolist()))
