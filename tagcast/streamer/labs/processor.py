"""The way of a lab result: it is paired with its inputs and forecast, judged, filed, and learned."""

import math
import statistics
from collections import Counter
from itertools import islice, pairwise, takewhile
from typing import Any

from tagcast.arrays import Times
from tagcast.config import SensorConfig, Tag
from tagcast.events import LabResult, LabState
from tagcast.models.base import Fitter
from tagcast.models.online import member_names
from tagcast.reasons import LabNote, Reason
from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.ledger import Ledger
from tagcast.streamer.labs.model_cache import GradeModelCache
from tagcast.streamer.labs.models import WARM_UP, GradeModels
from tagcast.streamer.labs.pairing import IssuedForecasts, pair
from tagcast.streamer.labs.past import PastRows
from tagcast.streamer.labs.plausibility import confirmed_shift, objection
from tagcast.streamer.schedule import Schedule
from tagcast.times import MINUTE

_UNKNOWN_TIME = (LabNote.SAMPLED_IN_FUTURE, LabNote.NO_SAMPLE_TIME)  # only an operator can lift these
_FIRST_CADENCES_PER_DELAY = 8  # a guess, until the inputs have shown their own
_CADENCE_SLACK, _CADENCE_SLACK_WHEN_WARM = 1.2, 2.2  # factors; a change rebuilds the models
_INTERVALS = 50  # results that show the usual time between samples
_SELDOM = 10 * MINUTE  # a lab that samples no more often than this never takes two samples in one minute


class LabProcessor:
    """Takes each result from its arrival to the models, and keeps those in step with the ledger."""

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
        self.ledger = Ledger(archive)
        self.revision = 0  # rises whenever the ledger changes
        self.model_cache = GradeModelCache(self.ledger, self.blank_models)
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

    def take(self, result: LabResult) -> list[LabResult]:
        """Gives the results that are new or changed."""
        cancels = result.is_cancelled
        paired_at = self._place(result)
        known = self.ledger.same_sample(result, by_id_alone=result.heat is not None and paired_at is None)
        if cancels:
            return self._cancel(known, result) if known else []
        if known and not (has_no_time(known) and not result.note and result.value != known.value):
            return self.correct(known, result.value) if self._corrects(known, result) else []
        if known:
            self.ledger.remove(known)  # its stamp was wrong, and this is the true sample of that time
        elif self._repeats_one_elsewhere(result):
            self._counts["repeated labs"] += 1
            return []
        running = has_no_time(result) or paired_at is None or self._pair(result, paired_at)
        self.ledger.add(result)
        models = self.models(result.grade)
        result.state = self._judge(result, list(models.values)) if running else "stopped"
        if result.state == "learned":
            models.learn(result)
        return self.changed([result]) + self._follow_shift(result)

    def correct(self, known: LabResult, value: float) -> list[LabResult]:
        """Gives a sample another value, or its old one again, to be judged afresh."""
        if value != known.value:
            self._counts["corrected labs"] += 1
            known.correct(value)
        return self.reconsider([known]) if known.state != "stopped" else self.changed([known])

    def reconsider(self, results: list[LabResult], state: LabState | None = None) -> list[LabResult]:
        """Judges results afresh by those before them, or gives them a state, and has the models rebuilt."""
        for result in results:
            was_learned = result.state == "learned"
            result.state = state or self._judge(result, None)
            if was_learned or result.state == "learned":
                self.model_cache.unlearn(result)
        return self.changed(results)

    def accept(self, result: LabResult) -> list[LabResult]:
        """Has a result learned on an operator's word, which also vouches for its sample time."""
        if has_no_time(result):
            self.ledger.remove(result)
            self._pair(result, result.sampled)
            self.ledger.add(result)
        result.accepted = True
        return self.reconsider([result])

    def reset_bias(self, time: int) -> None:
        self.ledger.reset_bias(time)
        self.model_cache.reset_bias(time)

    def changed(self, results: list[LabResult]) -> list[LabResult]:
        self.revision += 1
        return self.ledger.mark_changed(results)

    def was_taken_long_ago(self, result: LabResult) -> bool:
        return bool(self._archive and self.ledger.may_have_forgotten(result) and self._archive.has_result(result))

    def review_limits(self) -> None:
        """Judges afresh what was held for limits that have since been widened."""
        low, high = self._limits or (-math.inf, math.inf)
        held = (each for each in self.ledger.results.values() if each.state == "held" and each.note)
        outside = (each for each in held if each.note and each.note.code is LabNote.OUTSIDE_LIMITS)
        self.reconsider([each for each in outside if low <= each.value <= high])

    def blank_models(self, grade: float | None) -> GradeModels:
        return GradeModels(grade, self._config, self._limits, self._model, self.lags, self._fitter)

    def _place(self, result: LabResult) -> int | None:
        """Files a result under its heat, and gives the time whose inputs it belongs to. None for an unknown heat."""
        placement = self._schedule.place(result, has_time=not has_no_time(result))
        if placement is None:
            return None
        if placement.heat:  # a heat's id says all that its sample time would
            result.heat, result.sampled, result.note = placement.heat, placement.sampled, None
        last_tick = self.issued.last_tick(placement.sampled, placement.latest)
        return placement.sampled if last_tick is None else last_tick

    def _cancel(self, known: LabResult, word: LabResult) -> list[LabResult]:
        """What an operator has made of the result since stays as it is."""
        overruled = known.value != word.value or (word.replayed and known.accepted)
        if overruled or known.state in ("rejected", "stopped") or has_no_time(known):
            return []
        known.accepted, known.note = False, Reason(LabNote.CANCELLED)
        return self.reconsider([known], "rejected")

    def _corrects(self, known: LabResult, new: LabResult) -> bool:
        if known.is_cancelled:
            return True
        repeats = new.value == known.value or (new.replayed and new.value in known.earlier)
        self._counts["repeated labs"] += repeats
        return not repeats

    def _repeats_one_elsewhere(self, result: LabResult) -> bool:
        """In the store alone, or as typed in without its seconds. With another value, it is held for a decision."""
        if self.was_taken_long_ago(result):
            return True
        seconds = result.sampled % MINUTE
        typed = self.ledger.results.get((result.sampled - seconds, None))
        if not typed or not seconds or typed.state == "rejected" or self._usual_interval() < _SELDOM:
            return False
        result.note = Reason(LabNote.NEAR_SAMPLE, numbers=(typed.value,))
        return typed.value == result.value

    def _pair(self, result: LabResult, time: int) -> bool:
        """Fills in the inputs and forecasts of that time. False if the line was down then."""
        window = self._window
        if not len(window):
            return True
        self.past.recall(time - self.past.reach)
        row = window.upto(time) - 1
        result.grade = float(window["grade"][max(row, 0)]) if window["time"][0] <= result.arrived else 0.0
        if row < 0 or not self._schedule.row_serves(int(window["time"][row]), float(window["cadence"][row]), time):
            return True
        if window["running"][row] and window.names and all(window["lost"][row].tolist()):
            return True
        running = bool(window["running"][row])
        self._follow_cadence(float(window["cadence"][row]))
        self.past.recall(time - self.past.reach)  # the lags may have grown
        pair(result, time, window, self.lags, self.issued, self._config)
        return running

    def _judge(self, result: LabResult, recent: list[float] | None) -> LabState:
        """`recent` are the learned values of its grade, if they are at hand."""
        if self.ledger.is_excluded(result):
            return "excluded"
        if result.accepted:
            result.note = result.note if result.note and result.note.code is LabNote.SHIFT else None
        elif not has_no_time(result) and not (result.state == "received" and result.note):
            recent = self.ledger.values_before(result) if recent is None else recent
            note = objection(result, recent, self._limits)
            result.note = Reason(note) if note else None
        if result.note and not result.accepted:
            return "held"
        if self._window.names and not result.is_paired:
            return "without-inputs"
        return "paused" if self.ledger.paused and not result.accepted else "learned"

    def _follow_shift(self, result: LabResult) -> list[LabResult]:
        """Has the latest held results learned, once enough of them agree that the lab's level has moved."""
        if not _is_suspect(result) or self.ledger.paused:
            return []
        since_learned = takewhile(lambda each: each.state != "learned", self.ledger.newest_first(result.grade))
        suspects = sorted(filter(_is_suspect, since_learned), key=lambda each: each.sampled)
        shifted = confirmed_shift(suspects, self.models(result.grade).last_lab, self._usual_interval())
        for each in shifted:
            each.accepted, each.note = True, Reason(LabNote.SHIFT) if each is shifted[0] else None
        return self.reconsider(shifted)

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


def has_no_time(result: LabResult) -> bool:
    """Whether it was refused for its sample time."""
    return result.note is not None and result.note.code in _UNKNOWN_TIME


def _is_suspect(result: LabResult) -> bool:
    far = result.note is not None and result.note.code is LabNote.FAR_FROM_FORECAST
    return result.state == "held" and far and result.is_paired
