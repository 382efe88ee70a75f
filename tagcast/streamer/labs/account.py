"""The one function from a sample's statements to what is known of it. It depends on nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tagcast.events import Verdict
from tagcast.reasons import Reason
from tagcast.statements import Statement
from tagcast.times import MINUTE, NEVER

_EARLIER_KEPT = 10  # values
_STILL_ACCEPTED = 0.02  # an acceptance covers a later edit of the value by up to this share


@dataclass(frozen=True, slots=True)
class Account:
    """What follows from all that was said about one sample."""

    value: float
    verdict: Verdict | None
    quality: str | None  # a word for the value's quality that is not known to mean good
    doubt: Reason | None  # why its sample time cannot be used
    moves: int  # how often its sample time has changed
    is_withdrawn: bool  # by its source, whatever an operator says
    timing: Statement = field(compare=False)  # the statement that gives its sample time and heat
    earlier: tuple[float, ...] = field(compare=False)  # the values that it had before

    @property
    def shown(self) -> tuple[object, ...]:
        """What an operator sees of it."""
        return self.value, self.verdict, self.moves


def resolve(statements: Sequence[Statement]) -> Account | None:
    """Takes a sample's statements in the order of their filing. None as long as none gave a value.

    An operator outranks a source, and a source an import. Each word counts only for what it names: the value, the
    sample time, or whether the result is to be used.

    >>> said = [Statement("value", "source", 60, 0, 1.93), Statement("reject", "operator", 70, value=1.93)]
    >>> account = resolve([*said, Statement("value", "source", 80, 0, 1.931)])
    >>> account.value, account.verdict, account.earlier
    (1.931, 'rejected', (1.93,))
    """
    rows = _Rows()
    timing: Statement | None = None
    entered: float | None = None  # an operator's value
    decision: Statement | None = None  # an operator's acceptance or rejection
    values: list[float] = []
    moves = 0
    for statement in statements:
        before = timing
        if statement.origin != "operator":
            timing = _timing_after(timing, statement, rows.hear(statement))
        elif statement.kind == "correct":
            entered = entered if statement.value is None else statement.value
            timing = timing if statement.sampled == NEVER else statement
            decision = decision if decision and decision.kind == "accept" else None
        else:
            decision = statement
            timing = timing._replace(doubt=None) if timing and statement.kind == "accept" else timing
        if before and timing and (before.sampled, before.heat) != (timing.sampled, timing.heat):
            moves += 1
        value = rows.value if entered is None else entered
        if value is not None and value not in values[-1:]:
            values.append(value)
    if timing is None or not values:
        return None
    valid = rows.valid()
    is_withdrawn = valid is None and bool(rows)
    return Account(
        value=values[-1],
        verdict=_verdict(decision, values[-1], is_withdrawn and entered is None),
        quality=valid.quality if valid and entered is None else None,
        doubt=timing.doubt,
        moves=moves,
        is_withdrawn=is_withdrawn,
        timing=timing,
        earlier=tuple(values[:-1][-_EARLIER_KEPT:]),
    )


def is_news(statement: Statement, said: Sequence[Statement]) -> bool:
    """Whether a source's statement adds to what was `said` about its sample, so that it has to be kept."""
    alike = [each for each in said if _words(each) == _words(statement)]
    # A stamp that is read under another zone moves nothing, but the other ways in will now give that time.
    return not alike or alike[-1].instant != statement.instant or resolve([*said, statement]) != resolve(said)


class _Rows:
    """What sources and imports say of one sample now. It has one row, unless a heat was tested again."""

    def __init__(self) -> None:
        self._rows: list[Statement] = []
        self._heard: set[tuple[object, ...]] = set()
        self.value: float | None = None  # that of the valid row, or else the last one that was known

    def __len__(self) -> int:
        return len(self._rows)

    def valid(self) -> Statement | None:
        """The row that gives the result. None if all are cancelled."""
        with_values = (row for row in reversed(self._rows) if row.kind == "value")
        return max(with_values, key=_precedence, default=None)

    def hear(self, new: Statement) -> Statement | None:
        """Takes a statement in, unless it yields to what is there. Gives the row that it replaces."""
        old = self._row_of(new)
        may_be_stale = new.is_echo or (new.origin == "import" and old is not None and old.batch != new.batch)
        if (may_be_stale and _content(new) in self._heard) or (old and not _replaces(new, old)):
            if self.value is None and new.kind == "value":
                self.value = new.value
            return None
        self._heard.add(_content(new))
        if old:
            self._rows.remove(old)
        is_repeat = old is not None and _content(old) == _content(new)
        self._rows.append(new._replace(arrived=old.arrived) if old and is_repeat else new)
        valid = self.valid()
        self.value = valid.value if valid else self.value
        return old

    def _row_of(self, new: Statement) -> Statement | None:
        for row in self._rows:
            if row.stamp == new.stamp:
                return row
        for row in self._rows:
            has_one_row = new.sample_id or row.sample_id or row.origin == "migrated" or new.is_held
            if has_one_row or abs(row.sampled - new.sampled) < MINUTE or row.value == new.value:
                return row
        return None


def _replaces(new: Statement, old: Statement) -> bool:
    """Whether a statement takes the place of an earlier one about the same row."""
    if new.revised is not None and old.revised is not None and new.revised != old.revised:
        return new.revised > old.revised
    if new.origin != "import" or new.kind == "cancel":
        return True
    # An export may be old or rounded, so it changes only what it said itself, or what an export said under that id.
    return old.origin == "import" and (old.batch == new.batch or bool(old.sample_id and new.sample_id))


def _precedence(row: Statement) -> tuple[bool, int]:
    """Of a heat's tests the latest counts: in a table by its time, and among messages by its arrival."""
    return row.origin != "import", row.sampled if row.is_row or row.origin == "migrated" else row.arrived


def _timing_after(timing: Statement | None, new: Statement, replaced: Statement | None) -> Statement | None:
    """The statement that gives the sample time, once a source's `new` one has `replaced` a row."""
    if timing is None:
        return new if new.kind == "value" else None
    if timing.origin == "operator":
        return timing
    if new.is_held and timing.is_held and new.stamp < timing.stamp:
        return new  # the value has been there for longer than was known
    if replaced is None:
        return timing
    if (
        timing.doubt
        and not new.doubt
        and new.kind == "value"
        and (new.sampled, new.value) != (timing.sampled, replaced.value)
    ):
        return new  # the stamp was wrong
    least_move = 1 if new.origin == replaced.origin else MINUTE  # an export may drop the seconds
    is_restamped = new.stamp != replaced.stamp and abs(new.sampled - timing.sampled) >= least_move
    is_other_heat = new.heat is not None and replaced.heat is not None and new.heat != replaced.heat
    return new if new.sample_id and replaced.sample_id and (is_restamped or is_other_heat) else timing


def _verdict(decision: Statement | None, value: float, is_cancelled: bool) -> Verdict | None:
    if decision and decision.kind == "reject":
        return "rejected"
    if decision and math.isclose(decision.value or 0.0, value, rel_tol=_STILL_ACCEPTED):
        return "accepted"
    return "cancelled" if is_cancelled else None


def _content(statement: Statement) -> tuple[object, ...]:
    """What it says of its sample. Only under a sample id is the stamp part of that."""
    value = statement.value if statement.kind == "value" else None
    return value, statement.quality, statement.stamp if statement.sample_id else None


def _words(statement: Statement) -> tuple[object, ...]:
    """All that it says, whenever it arrived."""
    names = statement.sample_id, statement.heat, statement.stamp
    return statement.way, *names, *_content(statement), statement.revised
