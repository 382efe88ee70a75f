"""What operators can do to a sensor's lab results. An action either takes effect or is refused with its cause."""

import math

from tagcast.errors import UserError
from tagcast.events import Action, LabResult
from tagcast.reasons import LabNote, Reason, Refusal
from tagcast.streamer.labs.processor import LabProcessor
from tagcast.streamer.schedule import Schedule
from tagcast.wording.refusals import ActionRefused


class OperatorActions:
    """Each method gives the results that it changed, and any new one, which is still `received`."""

    def __init__(self, labs: LabProcessor, schedule: Schedule) -> None:
        self._labs, self._ledger, self._schedule = labs, labs.ledger, schedule

    def do(self, action: Action, now: int) -> list[LabResult]:
        match action.kind:
            case "enter" | "enter-another":
                return self._enter(action, now)
            case "move":
                return self._move(self._named(action), action, now)
            case "accept":
                return self._accept(self._named(action), now)
            case "reject":
                result = self._named(action)
                result.accepted = False
                return self._labs.reconsider([result], "rejected")
            case "exclude" | "include":
                return self._exclude(action)
            case "pause" | "resume":
                self._ledger.paused = action.kind == "pause"
            case "reset-bias":
                self._labs.reset_bias(now)
        return []

    def _named(self, action: Action) -> LabResult:
        if (result := self._ledger.find(action.key or "")) is None:
            raise UserError(f"there is no recent lab result {action.key!r}")
        return result

    def _enter(self, action: Action, now: int) -> list[LabResult]:
        sampled, heat = self._schedule.place_entry(action, now)
        result = self._new_result(sampled, action.value, now, heat)
        if known := self._ledger.same_sample(result, by_id_alone=False):
            return self._labs.correct(known, result.value)
        if action.kind == "enter" and not result.heat and (near := self._ledger.near_sample(result)):
            raise ActionRefused(Reason(Refusal.NEAR_SAMPLE, numbers=(near.sampled, near.value), detail=near.key))
        return [result]

    def _move(self, result: LabResult, action: Action, now: int) -> list[LabResult]:
        """The old entry stays on record, as rejected."""
        sampled, _ = self._schedule.place_entry(action, now)
        moved = self._new_result(sampled, result.value, now)
        if (known := self._ledger.same_sample(moved, by_id_alone=False)) and known.state != "rejected":
            raise ActionRefused(Reason(Refusal.SAMPLE_TAKEN, numbers=(known.sampled, known.value), detail=known.key))
        result.accepted, result.note = False, Reason(LabNote.MOVED, numbers=(moved.sampled,))
        changed = self._labs.reconsider([result], "rejected")
        return changed + (self._labs.correct(known, moved.value) if known else [moved])

    def _new_result(self, sampled: int | None, value: float | None, now: int, heat: str | None = None) -> LabResult:
        if value is None or not math.isfinite(value) or sampled is None:
            raise UserError("a lab result needs a number and its sample time")
        if sampled > now:
            raise ActionRefused(Reason(Refusal.SAMPLE_IN_FUTURE, numbers=(sampled, now)))
        result = LabResult(sampled, now, value, heat)
        if not self._ledger.same_sample(result, by_id_alone=False) and self._ledger.may_have_forgotten(result):
            raise ActionRefused(Reason(Refusal.SAMPLE_TOO_OLD, numbers=(sampled,)))
        return result

    def _accept(self, result: LabResult, now: int) -> list[LabResult]:
        if self._ledger.is_excluded(result):
            raise UserError(f"the result {result.key} lies in an excluded period; include that again first")
        if result.sampled > now:
            raise ActionRefused(Reason(Refusal.SAMPLE_IN_FUTURE, numbers=(result.sampled, now)))
        if result.state == "without-inputs":
            raise UserError(f"the result {result.key} cannot be learned without the inputs of its time; import those")
        return self._labs.accept(result)

    def _exclude(self, action: Action) -> list[LabResult]:
        ledger, start, end = self._ledger, action.start, action.end
        if start is None or end is None or start > end:
            raise UserError("a period needs a start and an end, in that order")
        others = [period for period in ledger.exclusions if period != (start, end)]
        if action.kind == "include" and others == ledger.exclusions:
            raise UserError("that period is not excluded")
        ledger.exclusions = [*others, (start, end)] if action.kind == "exclude" else others
        states = ("learned", "held", "paused", "without-inputs") if action.kind == "exclude" else ("excluded",)
        within = [each for each in ledger.results.values() if each.state in states and start <= each.sampled <= end]
        return self._labs.reconsider(within)
