"""The way of a lab result: its statements are filed, and it is paired with its inputs, judged and learned."""

import math
import statistics
from collections import Counter
from itertools import islice, pairwise, takewhile
from typing import Any

import numpy as np

from tagcast.arrays import Times
from tagcast.config import SensorConfig, Tag
from tagcast.events import LabResult, LabState
from tagcast.models.base import Fitter
from tagcast.models.online import member_names
from tagcast.reasons import LabNote, Reason
from tagcast.statements import Statement
from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.labs.account import Account, resolve
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.batch_models import BatchModels
from tagcast.streamer.labs.inbox import Inbox
from tagcast.streamer.labs.ledger import Ledger
from tagcast.streamer.labs.log import StatementLog
from tagcast.streamer.labs.model_cache import GradeModelCache
from tagcast.streamer.labs.models import WARM_UP, GradeModels
from tagcast.streamer.labs.pairing import IssuedForecasts, pair, pair_by_stage
from tagcast.streamer.labs.past import PastRows
from tagcast.streamer.labs.plausibility import confirmed_shift, inputs_explain, objection
from tagcast.streamer.schedule import Schedule
from tagcast.times import MINUTE, NEVER

_UNKNOWN_TIME = (LabNote.SAMPLED_IN_FUTURE, LabNote.NO_SAMPLE_TIME)
_FIRST_CADENCES_PER_DELAY = 8  # a guess, until the inputs have shown their own
_CADENCE_SLACK, _CADENCE_SLACK_WHEN_WARM = 1.2, 2.2  # factors; a change rebuilds the models
_INTERVALS = 50  # results that show the usual time between samples
_SELDOM = 10 * MINUTE  # a lab that samples no more often than this never takes two samples in one minute


class LabProcessor:
    """Keeps a sensor's results in step with its lab's statements, and its models in step with the results.

    Each method that changes results gives those that are new or changed.
    """

    def __init__(
        self,
        config: SensorConfig,
        lab: Tag,
        window: InputWindow,
        schedule: Schedule,
        model: Any,
        fitter: Fitter,
        counts: Counter[str],
        archive: Archive | None,
    ) -> None:
        self._config, self._limits, self._window, self._schedule = config, lab.limits, window, schedule
        self._model, self._fitter, self._counts, self._archive = model, fitter, counts, archive
        self.inbox = Inbox()
        self.log = StatementLog(schedule, config.lab_delay, archive)
        self.ledger = Ledger(archive)
        self.revision = 0  # rises whenever the ledger changes
        self.model_cache = GradeModelCache(self.ledger, config.model_inputs, self.blank_models)
        self.issued = IssuedForecasts(config, member_names(model))
        self.past = PastRows(config, schedule.step, window, self.issued, archive)
        self.set_cadence(max(schedule.step, config.lab_delay // _FIRST_CADENCES_PER_DELAY, 1))

    def set_cadence(self, cadence: int) -> None:
        self.cadence, config = cadence, self._config
        self.lags: Times = self._schedule.lag_edges(cadence)
        self.past.reach = int(self.lags[-1]) + config.all_horizons[-1] + config.sample_window
        self.model_cache.clear()

    def models(self, grade: float) -> GradeModels:
        return self.model_cache.get(grade)

    def blank_models(self, grade: float | None) -> GradeModels:
        starts = self._schedule.stages.starts
        if len(starts):
            return BatchModels(grade, self._config, self._limits, self._model, starts, self._fitter)
        return GradeModels(grade, self._config, self._limits, self._model, self.lags, self._fitter)

    def take_arrived(self, until: float) -> list[LabResult]:
        """Takes up the statements in the inbox that have arrived by then."""
        changed, arrived = [], list(self.inbox.take(until))
        with self.log.reading_ahead(arrived):
            for statement in arrived:
                filed = statement if statement.sample else self.log.hear(statement)
                results = self._update(filed) if filed else []
                self._counts["repeated labs"] += statement.kind == "value" and not results
                changed += results
                if filed and results:
                    changed += self._take_back_misreading(filed, results[0])
        return changed

    def decide(self, statement: Statement) -> list[LabResult]:
        """Takes an operator's statement that has been filed. A result that it enters waits for the inputs."""
        if not statement.sample:
            return self._decide_period(statement)
        if self.ledger.of_sample(statement.sample):
            return self._update(statement)
        is_entry = statement.sampled != NEVER and statement.value is not None
        # Any other is about a result that this sensor has yet to hear of, and counts from then on.
        return self.inbox.put([statement]) if is_entry and statement.sample not in self._awaited() else []

    def catch_up(self, after: int) -> list[LabResult]:
        """Takes what operators have said through the lab's other sensors. This one has run up to `after`."""
        changed = []
        for place, statement in self._archive.decisions_after(self.ledger.read_up_to) if self._archive else ():
            self.ledger.read_up_to = place
            changed += self.decide(statement._replace(arrived=max(statement.arrived, after + 1)))
        return [result for result in changed if result.state != "received"]

    def review_limits(self) -> None:
        """Judges afresh what was held for limits that have since been widened."""
        low, high = self._limits or (-math.inf, math.inf)
        held = (each for each in self.ledger.results.values() if each.state == "held")
        self._reconsider([each for each in held if _noted(each, LabNote.OUTSIDE_LIMITS) and low <= each.value <= high])

    def _awaited(self) -> set[str]:
        return {statement.sample for statement in self.inbox}

    def _take_back_misreading(self, statement: Statement, result: LabResult) -> list[LabResult]:
        """Cancels what a new result's row gave before `date_order` was corrected.

        If only that reading has inputs, it was the right one, and it is the exports' format that has changed.
        """
        old = self.log.misreading_of(statement)
        misread = self.ledger.of_sample(old.sample) if old else None
        if old is None or misread is None or (misread.is_paired and not result.is_paired):
            return []
        if old.kind != "cancel":  # or else another sensor of the lab has taken it back
            old = self.log.append(old._replace(kind="cancel", arrived=statement.arrived, is_echo=False))
        return self._update(old)

    def _update(self, statement: Statement) -> list[LabResult]:
        """Brings the result of a statement's sample in line with all that has been said about it."""
        said = self.log.about(statement.sample)
        account = resolve(said)
        if account is None:
            return []
        result = self.ledger.of_sample(statement.sample)
        if result is None:
            return self._add(statement, account, len(said))
        lifts_pause = statement.origin == "operator" and statement.number >= result.revision
        if result.revision != len(said):
            result.revision = len(said)
            self.ledger.mark_changed([result])
        return self._revise(result, account, lifts_pause and result.set_aside == "paused")

    def _add(self, statement: Statement, account: Account, revision: int) -> list[LabResult]:
        timing = account.timing
        if statement.origin == timing.origin and statement.stamp == timing.stamp and not account.doubt:
            timing = statement  # the same stamp, as this sensor's settings read it
        result = LabResult(timing.sampled, statement.arrived, account.value, sample=statement.sample, revision=revision)
        result.set_aside = "paused" if self.ledger.paused else None
        _take_account(result, account)
        self._locate(result, timing, account.doubt)
        is_suspected_double = not result.note and not timing.sample_id and self._note_near_sample(result)
        self.ledger.add(result)
        models = self.models(result.grade)
        result.state = self._judge(result, list(models.values), keep_note=is_suspected_double)
        if result.state == "learned":
            models.learn(result)
        return self._mark_changed([result]) + self._follow_shift(result)

    def _revise(self, result: LabResult, account: Account, lifts_pause: bool) -> list[LabResult]:
        is_moved = account.moves != result.moves or (_has_no_time(result) and not account.doubt)
        is_same = (result.value, result.verdict, result.quality) == (account.value, account.verdict, account.quality)
        if is_same and not is_moved and not lifts_pause:
            return []
        self._counts["corrected labs"] += result.value != account.value
        self._unlearn(result)
        _take_account(result, account)
        result.set_aside = None if lifts_pause else result.set_aside
        if is_moved:
            grade = result.grade
            self._locate(result, account.timing, account.doubt)
            self.ledger.refile(result, grade)
        return self._reconsider([result])

    def _decide_period(self, statement: Statement) -> list[LabResult]:
        """A sensor reads its own statements back from the archive, and then they change nothing."""
        ledger, period = self.ledger, (statement.sampled, statement.until)
        if statement.kind == "reset-bias":
            if statement.sampled not in ledger.resets:
                ledger.reset_bias(statement.sampled)
                self.model_cache.reset_bias(statement.sampled)
            return []
        excludes = statement.kind == "exclude"
        if excludes == (period in ledger.exclusions):
            return []
        ledger.exclusions = [each for each in ledger.exclusions if each != period] + [period] * excludes
        states = ("learned", "held", "paused", "without-inputs") if excludes else ("excluded",)
        within = [each for each in ledger.results.values() if period[0] <= each.sampled <= period[1]]
        affected = [each for each in within if each.state in states]
        for result in () if excludes else affected:
            result.set_aside = None
        return self._reconsider(affected)

    def _reconsider(self, results: list[LabResult]) -> list[LabResult]:
        """Judges results afresh by those before them, and has the models rebuilt."""
        for result in results:
            self._unlearn(result)
            result.state = self._judge(result, None)
            if result.state == "learned":
                self.ledger.count_older(result, 1)
                self.model_cache.unlearn(result)
        return self._mark_changed(results)

    def _unlearn(self, result: LabResult) -> None:
        if result.state == "learned":
            result.state = "received"
            self.ledger.count_older(result, -1)
            self.model_cache.unlearn(result)

    def _mark_changed(self, results: list[LabResult]) -> list[LabResult]:
        self.revision += 1
        return self.ledger.mark_changed(results)

    def _locate(self, result: LabResult, timing: Statement, doubt: Reason | None) -> None:
        """Gives a result its sample time and heat, and the inputs and forecasts of that time."""
        result.sampled, result.heat, result.note = timing.sampled, timing.heat, doubt
        result.arrived = result.arrived if doubt else max(result.arrived, timing.sampled)
        result.set_aside = None if result.set_aside == "stopped" else result.set_aside
        result.issued, result.inputs, result.checksum, result.pairing = {}, (), None, None
        placement = self._schedule.place(result, has_time=doubt is None)
        if placement is None:
            return
        result.sampled, result.heat = placement.sampled, placement.heat
        if placement.heat:  # a heat's id says all that its sample time would
            result.note = None
        if result.note is None:
            last_tick = self.issued.last_tick(placement.sampled, placement.latest)
            self._pair(result, placement.sampled if last_tick is None else last_tick)
        if result.heat and result.inputs:
            self._pair_by_stage(result, placement.latest)

    def _pair(self, result: LabResult, time: int) -> None:
        window = self._window
        if not len(window):
            return
        self.past.recall(time - self.past.reach)
        row = window.upto(time) - 1
        result.grade = float(window["grade"][max(row, 0)]) if window["time"][0] <= result.arrived else 0.0
        if row < 0 or not self._schedule.row_serves(int(window["time"][row]), float(window["cadence"][row]), time):
            return
        if not window["running"][row]:
            result.set_aside = "stopped"
        elif window.names and window["lost"][row].all():
            return
        self._follow_cadence(float(window["cadence"][row]))
        self.past.recall(time - self.past.reach)  # the lags may have grown
        pair(result, time, window, self.lags, self.issued, self._config)

    def _pair_by_stage(self, result: LabResult, time: int) -> None:
        """For a batch whose inputs moved from its start until `time`."""
        window, stages = self._window, self._schedule.stages
        self.past.recall(result.sampled)
        rows = np.arange(window.upto(result.sampled - 1), window.upto(time))
        ages = window["time"][rows] - result.sampled
        if stages.follow(ages):
            self.model_cache.clear()
        if len(stages.starts):
            pair_by_stage(result, rows[[*stages.moments(ages, result.sampled), -1]], window, self.issued)

    def _note_near_sample(self, result: LabResult) -> bool:
        """Notes it if a result with another value may be of the same sample, as one of the two lacks its seconds."""
        near = None if result.heat else self.ledger.near(result.sampled, among=_INTERVALS)
        if near is None or (near.sampled % MINUTE and result.sampled % MINUTE) or self._usual_interval() < _SELDOM:
            return False
        result.note = Reason(LabNote.NEAR_SAMPLE, numbers=(near.value,))
        return True

    def _judge(self, result: LabResult, recent: list[float] | None, keep_note: bool = False) -> LabState:
        """Gives its state, and sets its note. `recent` are the learned values of its grade, if they are at hand."""
        if _noted(result, LabNote.CANCELLED):
            result.note = None
        if result.verdict in ("rejected", "cancelled"):
            result.note = result.note if _has_no_time(result) or not result.is_cancelled else Reason(LabNote.CANCELLED)
            return "rejected"
        if result.set_aside == "stopped" and not result.accepted:
            return "stopped"
        if self.ledger.is_excluded(result):
            return "excluded"
        if result.accepted:
            result.note = result.note if _noted(result, LabNote.SHIFT) else None
        elif not keep_note and not _has_no_time(result):
            result.note = self._objection(result, self.ledger.values_before(result) if recent is None else recent)
        if result.note and not result.accepted:
            return "held"
        if self._window.names and not result.is_paired:
            return "without-inputs"
        return "paused" if result.set_aside == "paused" and not result.accepted else "learned"

    def _objection(self, result: LabResult, recent: list[float]) -> Reason | None:
        if result.quality is not None:
            return Reason(LabNote.UNKNOWN_QUALITY, detail=result.quality)
        code = objection(result, recent, self._limits)
        return Reason(code) if code else None

    def _follow_shift(self, result: LabResult) -> list[LabResult]:
        """Has the latest held results learned, once enough of them agree that the level has moved."""
        if not _is_suspect(result) or self.ledger.paused:
            return []
        since_learned = takewhile(lambda each: each.state != "learned", self.ledger.newest_first(result.grade))
        suspects = sorted(filter(_is_suspect, since_learned), key=lambda each: each.sampled)
        models = self.models(result.grade)
        shifted = confirmed_shift(suspects, models.last_lab, self._usual_interval())
        if not shifted:
            return []
        for each in shifted:
            each.accepted, each.note = True, None
        # The note resets the bias. That would hide, from every model, an effect that an input really had.
        if not inputs_explain(shifted[-1].value, models.expected_from_inputs(shifted[-1]), models.last_lab):
            shifted[0].note = Reason(LabNote.SHIFT)
        return self._reconsider(shifted)

    def _usual_interval(self) -> float:
        learned = (each.sampled for each in self.ledger.newest_first() if each.state == "learned")
        times = sorted(islice(learned, _INTERVALS))
        return statistics.median([later - earlier for earlier, later in pairwise(times)] or [0])

    def _follow_cadence(self, cadence: float) -> None:
        """Lags scale with the data's cadence. Once warm, only a clear change is worth a rebuild."""
        if not self._schedule.has_lags or math.isnan(cadence):
            return
        step = self._schedule.step or 1
        seen = max(round(cadence / step), 1) * step
        if seen == self.cadence:
            return
        learned = islice((each for each in self.ledger.newest_first() if each.is_paired), WARM_UP)
        slack = _CADENCE_SLACK if sum(1 for _ in learned) < WARM_UP else _CADENCE_SLACK_WHEN_WARM
        if not self.cadence / slack < seen < self.cadence * slack:
            self.set_cadence(seen)


def _take_account(result: LabResult, account: Account) -> None:
    """Later results that confirmed a shift vouch only for the value that it had."""
    still_confirmed = result.accepted and (result.value, result.verdict, account.verdict) == (account.value, None, None)
    result.accepted = still_confirmed or account.verdict == "accepted"
    result.value, result.earlier, result.quality = account.value, account.earlier, account.quality
    result.verdict, result.moves = account.verdict, account.moves


def _noted(result: LabResult, *codes: LabNote) -> bool:
    return result.note is not None and result.note.code in codes


def _has_no_time(result: LabResult) -> bool:
    return _noted(result, *_UNKNOWN_TIME)


def _is_suspect(result: LabResult) -> bool:
    return result.state == "held" and _noted(result, LabNote.FAR_FROM_FORECAST) and result.is_paired
