"""The one function that decides which sample a statement is about, for every way in."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple

from tagcast.statements import Statement
from tagcast.streamer.labs.account import resolve
from tagcast.streamer.schedule import ALTERNATING, Placement
from tagcast.times import DAY, MINUTE

Samples = Mapping[str, Sequence[Statement]]  # each sample's statements, by its name

_SAME_VALUE = 1e-4  # relative; exports round
_ID_LASTS = 14 * DAY  # sample numbers may start again each month or year


class Basis(IntEnum):
    """On what two statements are taken to be about one sample. The higher counts for more."""

    HELD = 0  # a column still holds the value of the sample before
    TIME = 1
    HEAT = 2
    STAMP = 3
    ID = 4


class Match(NamedTuple):
    """A sample that a statement may be about. The greatest is the likeliest."""

    basis: Basis
    is_direct: bool  # it does not rest on an operator's time for a sample that the lab has a stamp for
    values_agree: bool
    nearness: int  # minus the time between the two
    sample: str


def same_sample(
    new: Statement, samples: Samples, place: Callable[[Statement], Placement | None], lab_delay: int
) -> Match | None:
    """The one of these samples that `new` is about, if any.

    A sample is known by its id, else by its stamp as written, else by its heat. Statements that came by different
    ways share no stamp, so they are compared by time. `place` finds a statement's heat; `samples` should include
    those next to `new` in time.
    """
    lab = _Lab(samples, place, lab_delay)
    placement = place(new)
    names = lab.within_reach(new) if placement is not None and placement.heat is None else samples
    return max(filter(None, [lab.match(new, name) for name in names]), default=None) or lab.held_match(new)


def is_misreading(old: Statement, new: Statement) -> bool:
    """Whether `old` is the same row as `new`, read with day and month swapped before `date_order` was changed."""
    if old.date_order in (None, new.date_order) or old.local != new.swapped_stamp:
        return False
    return old.value == new.value and (old.revised == new.revised or old.arrived >= new.sampled)


class _Lab:
    """Some samples of one lab, with what their statements can be compared by."""

    def __init__(self, samples: Samples, place: Callable[[Statement], Placement | None], lab_delay: int) -> None:
        self._samples, self._place, self._lab_delay = samples, place, lab_delay

    def within_reach(self, new: Statement) -> set[str]:
        """Where heats play no part, most samples are ruled out at a glance. That spares up to a tenth of a replay."""
        way, stamp, names = new.way, new.stamp, set()
        for name, said in self._samples.items():
            reach = MINUTE + self._lab_delay * (len(said) > 1 or said[0].way != way)
            for old in said:
                if _gap(new, old) < reach or old.stamp == stamp or (new.sample_id and old.sample_id == new.sample_id):
                    names.add(name)
        return names

    def match(self, new: Statement, name: str) -> Match | None:
        said = self._samples[name]
        ids, heats = {each.sample_id for each in said} - {None}, {each.heat for each in said} - {None}
        if new.sample_id and ids:
            is_recent = any(each.doubt or abs(each.sampled - new.sampled) < _ID_LASTS for each in said)
            return Match(Basis.ID, True, True, 0, name) if new.sample_id in ids and is_recent else None
        if new.heat and heats and new.heat not in heats:
            return None
        values = [each.value for each in said if each.value is not None]
        agree = new.value is None or not values or any(_is_close(new.value, value) for value in values)
        is_named = any(_is_same_way(new, each) for each in said)
        is_stamped = any(each.origin != "operator" for each in said)
        matches = []
        for old in _comparable(new, said, is_named):
            basis = self._basis(new, old, agree, is_named)
            if basis is not None:
                is_direct = old.origin != "operator" or new.origin == "operator" or not is_stamped
                matches.append(Match(basis, is_direct, agree, -_gap(new, old), name))
        return max(matches, default=None)

    def held_match(self, new: Statement) -> Match | None:
        """A held value is that of the sample before it, or shows that the sample after it was taken earlier."""
        if not new.is_held:
            return None
        values = {name: [each for each in said if each.kind == "value"] for name, said in self._samples.items()}
        times = sorted((min(each.sampled for each in said), name) for name, said in values.items() if said)
        before = [name for time, name in times if time <= new.sampled]
        after = [name for time, name in times if time > new.sampled]
        if before and values[before[-1]][-1].value == new.value:
            return Match(Basis.HELD, True, True, 0, before[-1])
        if after and values[after[0]][-1].value == new.value and values[after[0]][-1].is_held:
            return Match(Basis.TIME, True, True, 0, after[0])
        return None

    def _basis(self, new: Statement, old: Statement, agree: bool, is_named: bool) -> Basis | None:
        same_way, gap = _is_same_way(new, old), _gap(new, old)
        if same_way and gap == 0:
            return Basis.STAMP
        same_heat = self._is_same_heat(new, old)
        if same_heat is not None:
            return Basis.HEAT if same_heat else None
        if gap == 0 and (agree or not is_named):
            return Basis.TIME
        if agree and not same_way and new.local is not None and new.local == old.local:
            return Basis.TIME  # the zone has been changed between the two
        reach = self._reach(new, old, agree, is_named)
        return Basis.TIME if gap < reach and gap < self._spacing() / 2 else None

    def _reach(self, new: Statement, old: Statement, agree: bool, is_named: bool) -> int:
        """How far apart the times may be that two statements give for one sample."""
        same_way = (new.way, new.batch) == (old.way, old.batch)
        is_estimated = bool(new.delay or old.delay) or (old.origin, new.origin) == ("migrated", "import")
        if is_estimated and not is_named and _is_close(new.value, old.value):
            return max(self._lab_delay, MINUTE)
        if not same_way and "import" in (new.origin, old.origin) and "operator" not in (new.origin, old.origin):
            return MINUTE  # an export may have dropped the seconds, and rounded the value
        lacks_seconds = not new.heard_by and not (new.instant % MINUTE and old.instant % MINUTE)
        return MINUTE if agree and (lacks_seconds or not same_way) else 0

    def _is_same_heat(self, new: Statement, old: Statement) -> bool | None:
        """None where heats do not decide it."""
        ours, theirs = self._place(new), self._place(old)
        if ours and theirs:
            return ours.sampled == theirs.sampled if ours.heat else None
        if new.heat is None or old.heat is None:
            return None
        # The heats' starts are not known, so the lab's own samples have to show whether the ids have wrapped.
        first, last = sorted([new.sampled, old.sampled])
        between = {each.heat for said in self._samples.values() for each in said if first < each.sampled < last}
        is_soon = last - first < min(DAY, (ALTERNATING + 1.5) * self._spacing())
        return is_soon and len(between - {None, new.heat}) <= ALTERNATING

    def _spacing(self) -> float:
        """The usual time between samples. Until that shows, the lab delay is the best guess."""
        times = sorted({said[0].sampled for said in self._samples.values()})
        return statistics.median([later - earlier for earlier, later in pairwise(times)] or [self._lab_delay])


def _comparable(new: Statement, said: Sequence[Statement], is_named: bool) -> list[Statement]:
    """Those of a sample's statements whose times `new` could give again."""
    account = resolve(said) if len(said) > 1 or said[0].origin == "operator" else None
    timing = account.timing if account else said[-1]
    if new.origin == "operator":
        return [timing]  # an operator goes by the time that the page shows
    if new.is_held and timing.is_held:
        said = [each for each in said if not each.is_held or each.stamp == timing.stamp]
    readings = {(each.way, each.stamp): each for each in said}.values()  # the latest of each stamp
    stamped = [each for each in readings if each.origin != "operator" and (each.way == new.way or not is_named)]
    # A source that has its own stamp for the sample gives the operator's time only if it follows their correction.
    may_follow = not is_named or bool(account and account.moves)
    return [*stamped, timing] if timing.origin == "operator" and may_follow else stamped


def _is_same_way(new: Statement, old: Statement) -> bool:
    """Operators are many, and have no stamps in common."""
    return new.way == old.way and new.origin != "operator"


def _gap(new: Statement, old: Statement) -> int:
    """The time between two statements, measured so that a changed zone or lab delay does not alter it."""
    same_origin = new.origin == old.origin
    if same_origin and new.local is not None and old.local is not None:
        written = abs(new.local - old.local)
        return written and max(written, abs(new.instant - old.instant))  # in autumn, an hour is written twice
    if same_origin or (new.delay and old.delay):
        return abs(new.instant - old.instant)
    return abs(new.sampled - old.sampled)


def _is_close(one: float | None, other: float | None) -> bool:
    return one is not None and other is not None and math.isclose(one, other, rel_tol=_SAME_VALUE)
