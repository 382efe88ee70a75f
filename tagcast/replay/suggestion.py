"""The few inputs that may do as well as all: chosen on the first half of a record, and tried on the second."""

from collections.abc import Sequence
from dataclasses import dataclass

from tagcast.config import SensorConfig
from tagcast.events import LabResult
from tagcast.reasons.insight import GainNote
from tagcast.replay.difference import Difference, errors_of, shared_results
from tagcast.streamer import GradeGains

_ENOUGH_INFLUENCE = 0.95  # the inputs after those that make up this share are left out
_TOLERATED = 0.1  # the most by which the few may be worse, at the top of the range, and still be "as good"


@dataclass(frozen=True)
class Suggestion:
    """A short list of inputs, and how it did on the results sampled after it was chosen."""

    inputs: tuple[str, ...]
    chosen_at: int
    samples: int
    difference: Difference  # of its error from that of all the inputs

    @property
    def as_good(self) -> bool:
        return self.difference.high <= _TOLERATED

    @property
    def sentence(self) -> str:
        few, change = "This input" if len(self.inputs) == 1 else f"These {len(self.inputs)} inputs", self.difference
        if self.as_good:
            found = f"{few} did {'better than' if change.kind == 'better' else 'as well as'} all"
        else:
            found = f"{few} {'did worse than' if change.kind == 'worse' else 'may do worse than'} all"
        return (
            f"{found}: {', '.join(self.inputs)}. The choice was made on the first half of the record. On the "
            f"{self.samples:,} later results, it changed the error by {change.share:+z.0%} ({change.range_text})."
        )


def few_inputs(config: SensorConfig, gains: Sequence[GradeGains]) -> list[str]:
    """The strongest inputs of each grade, and those that advice moves. Empty if that is none, or all."""
    chosen: dict[str, None] = {}
    for grade in gains:
        covered = 0.0
        for each in grade.inputs:
            if not each.influence or (each.rank and covered >= _ENOUGH_INFLUENCE):
                continue
            covered += each.influence
            twins = [note.tags[0] for note in each.notes if note.code is GainNote.MOVES_WITH and len(note.tags) == 1]
            if not chosen.keys() & twins:
                chosen[each.tag] = None
    few = list(chosen | dict.fromkeys(move.tag for move in config.moves))
    return few if chosen and len(few) < len(config.model_inputs) else []


def still_act(config: SensorConfig, inputs: Sequence[str], gains: Sequence[GradeGains]) -> bool:
    """Whether the whole record bears out a choice that was made on a part of it."""
    acting = {each.tag for grade in gains for each in grade.inputs if each.influence}
    return set(inputs) <= acting | {move.tag for move in config.moves}


def with_inputs(config: SensorConfig, inputs: Sequence[str]) -> SensorConfig:
    """The same sensor on fewer inputs, for horizon 0 alone."""
    known = {tag: stated for tag, stated in config.known.items() if tag in inputs}
    return config.model_copy(update={"inputs": tuple(inputs), "known": known, "horizons": ()})


def suggest(
    inputs: Sequence[str], chosen_at: int, with_all: Sequence[LabResult], with_few: Sequence[LabResult]
) -> Suggestion | None:
    """None if too few results came after the choice."""
    later = ([each for each in run if each.sampled > chosen_at] for run in (with_few, with_all))
    ours, theirs = (errors_of(results, 0) for results in shared_results(later, 0))
    difference = Difference.between(ours, theirs)
    return None if difference.kind == "too-few" else Suggestion(tuple(inputs), chosen_at, len(ours), difference)
