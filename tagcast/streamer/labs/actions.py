"""What operators can do to a lab's results. An action is checked, and then becomes one statement; or it is refused."""

import math
from dataclasses import replace

from tagcast.errors import UserError
from tagcast.events import Action, LabResult
from tagcast.reasons import LabNote, Reason, Refusal
from tagcast.statements import Statement
from tagcast.streamer.labs.account import resolve
from tagcast.streamer.labs.processor import LabProcessor
from tagcast.streamer.labs.same_sample import Basis
from tagcast.streamer.schedule import Schedule
from tagcast.times import NEVER
from tagcast.wording.refusals import ActionRefused


class OperatorActions:
    """Nothing changes before every check has passed, so an action is done whole or not at all."""

    def __init__(self, labs: LabProcessor, schedule: Schedule) -> None:
        self._labs, self._ledger, self._log, self._schedule = labs, labs.ledger, labs.log, schedule

    def do(self, action: Action, now: int) -> list[LabResult]:
        """Gives the results that changed, or a new one, which is still `received`."""
        match action.kind:
            case "pause" | "resume":  # this concerns one sensor's learning, not the lab
                self._ledger.paused = action.kind == "pause"
                return []
            case "exclude" | "include" | "reset-bias":
                statement = Statement(action.kind, "operator", now, now)
                statement = statement if action.kind == "reset-bias" else self._with_period(statement, action)
                self._log.append_for_period(statement)
                return self._labs.decide(statement)
            case "enter" | "enter-another":
                statement = self._entry(action, now)
            case "correct" | "move":
                statement = self._correction(self._named(action), action, now)
            case "accept" | "reject":
                result = self._named(action)
                if action.kind == "accept":
                    self._check_acceptable(result, now)
                statement = Statement(action.kind, "operator", now, value=result.value, sample=result.sample)
        self._check_unchanged(statement.sample, action.based_on)
        return self._labs.decide(self._log.append(statement))

    def _named(self, action: Action) -> LabResult:
        result = self._ledger.find(action.key or "")
        if result is None:
            raise UserError(f"there is no recent lab result {action.key!r}")
        return result

    def _entry(self, action: Action, now: int) -> Statement:
        """For a sample that has a result, it is a correction of the value."""
        sampled, heat = self._schedule.place_entry(action, now)
        if action.value is None or not math.isfinite(action.value) or sampled is None:
            raise UserError("a lab result needs a number and its sample time")
        entry = Statement("correct", "operator", now, sampled, action.value, heat=heat)
        known = self._ledger.at(sampled, heat)
        if known:
            return Statement("correct", "operator", now, value=action.value, sample=known.sample)
        self._check_time(sampled, now)
        name = self._log.free_name(entry)
        match = self._log.find(entry)
        similar = self._ledger.of_sample(match.sample) if match else None
        if match and (similar is None or match.basis is Basis.HEAT):
            return entry._replace(sample=match.sample)  # such as a row of the LIMS whose value is still awaited
        near = similar or (None if heat else self._ledger.near(sampled))
        if near and action.kind == "enter":
            raise ActionRefused(Reason(Refusal.NEAR_SAMPLE, numbers=(near.sampled, near.value), detail=near.key))
        return entry._replace(sample=name)

    def _correction(self, result: LabResult, action: Action, now: int) -> Statement:
        """It names only what the operator has changed, so that the lab can still mend the rest."""
        value, sampled = action.value, NEVER
        if value is None and action.start is None:
            raise UserError("a correction needs a value or a sample time")
        if value is not None and not math.isfinite(value):
            raise UserError("a lab result needs a number and its sample time")
        if action.start is not None and (action.start != result.sampled or value is None):
            self._schedule.place_entry(replace(action, kind="move"), now)
            sampled = action.start
            self._check_time(sampled, now)
            other = self._ledger.at(sampled, None)
            if other and other is not result and other.state != "rejected":
                raise ActionRefused(Reason(Refusal.SAMPLE_TAKEN, numbers=(sampled, other.value), detail=other.key))
            value = None if value == result.value else value
        return Statement("correct", "operator", now, sampled, value, sample=result.sample)

    def _with_period(self, statement: Statement, action: Action) -> Statement:
        start, end = action.start, action.end
        if start is None or end is None or start > end:
            raise UserError("a period needs a start and an end, in that order")
        if action.kind == "include" and (start, end) not in self._ledger.exclusions:
            raise UserError("that period is not excluded")
        return statement._replace(sampled=start, until=end)

    def _check_time(self, sampled: int, now: int) -> None:
        if sampled > now:
            raise ActionRefused(Reason(Refusal.SAMPLE_IN_FUTURE, numbers=(sampled, now)))
        if self._ledger.is_before_start(sampled):
            raise ActionRefused(Reason(Refusal.SAMPLE_TOO_OLD, numbers=(sampled,)))

    def _check_acceptable(self, result: LabResult, now: int) -> None:
        if self._ledger.is_excluded(result):
            raise UserError(f"the result {result.key} lies in an excluded period; include that again first")
        if result.sampled > now:
            raise ActionRefused(Reason(Refusal.SAMPLE_IN_FUTURE, numbers=(result.sampled, now)))
        if result.state == "without-inputs":
            raise UserError(f"the result {result.key} cannot be learned without the inputs of its time; import those")
        if result.note and result.note.code is LabNote.MOVED:
            raise UserError(f"the result {result.key} is the old entry of a sample that was moved")

    def _check_unchanged(self, sample: str, based_on: int | None) -> None:
        """Refuses to overwrite what the operator has not seen. `based_on` counts the statements that they saw."""
        if based_on is None:
            return
        said = self._log.about(sample)
        account, seen = resolve(said), resolve(said[:based_on])
        if account and (seen is None or account.shown != seen.shown):
            numbers = account.timing.sampled, account.value, len(said)
            raise ActionRefused(Reason(Refusal.CHANGED_MEANWHILE, numbers=numbers, detail=sample))
