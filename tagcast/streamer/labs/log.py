"""A lab's statements, filed by sample."""

import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import count

from tagcast.statements import SampleNames, Statement, not_among
from tagcast.streamer.labs.account import is_news
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.same_sample import Basis, Match, is_misreading, same_sample
from tagcast.streamer.schedule import ALTERNATING, Placement, Schedule
from tagcast.times import DAY, MINUTE, NEVER

_NEIGHBOURS = 2 * (ALTERNATING + 1)  # statements on each side in time, which show the lab's pace and wrapped heats


class StatementLog:
    """Appends statements, and finds the sample that each is about.

    With an archive, it holds only those that have not been saved, and sees what the lab's other sensors have filed.
    """

    def __init__(self, schedule: Schedule, lab_delay: int, archive: Archive | None) -> None:
        self._schedule, self._lab_delay, self._archive = schedule, lab_delay, archive
        self._new: list[Statement] = []  # since the last snapshot
        self._by_sample: dict[str, list[Statement]] = {}
        self._by_name: defaultdict[str | int, set[str]] = defaultdict(set)  # samples by id, heat and stamp
        self._by_time: list[tuple[int, str]] = []

    def about(self, sample: str) -> list[Statement]:
        """In the order of their filing."""
        return self._read({sample}).get(sample, [])

    def reading_ahead(self, statements: Sequence[Statement]) -> AbstractContextManager[None]:
        """At a start a LIMS gives all its recent rows again, and each would cost several trips to the archive."""
        if not self._archive or len(statements) < 2:
            return nullcontext()
        return self._archive.reading_ahead({self._names_of(each) for each in statements if not each.sample})

    def find(self, statement: Statement) -> Match | None:
        """The sample that a statement is about, if anything has been said of it."""
        return self._find(statement)[0]

    def hear(self, statement: Statement) -> Statement | None:
        """Files what a source says, unless it has said that before. Gives it with its sample; None if it has none."""
        match, samples = self._find(statement)
        names = _possible_names(statement)
        while match is None:
            name = next(names)
            samples[name] = self.about(name)
            if not samples[name]:
                statement = statement._replace(sample=name)
                self._keep(statement)
                return statement
            # Another process may have filed this very sample since it was looked for.
            match = same_sample(statement, samples, self._place, self._lab_delay)
        if match.basis is Basis.HELD:
            return None
        said = samples[match.sample]
        statement = statement._replace(sample=match.sample, number=len(said))
        if is_news(statement, said):
            self._keep(statement)
        return statement

    def misreading_of(self, new: Statement) -> Statement | None:
        """The last word on a sample that the same row gave under another `date_order`."""
        stamp = new.swapped_stamp
        for said in self._namesakes(new._replace(local=stamp)).values() if stamp else ():
            own = [each for each in said if each.way == new.way]
            if own and is_misreading(own[-1], new):
                return own[-1]
        return None

    def free_name(self, first: Statement) -> str:
        """For the sample that a statement may start. Ask before `find`, which then sees what was filed meanwhile."""
        return next(name for name in _possible_names(first) if not self.about(name))

    def append(self, statement: Statement) -> Statement:
        """Files a statement under the sample that it names."""
        statement = statement._replace(number=len(self.about(statement.sample)))
        self._keep(statement)
        return statement

    def append_for_period(self, statement: Statement) -> None:
        """Files a statement that concerns no single sample."""
        self._new.append(statement)

    def take_new(self) -> list[Statement]:
        """Those that have been filed since the last call."""
        new, self._new = self._new, []
        if self._archive:
            self._by_sample.clear()
            self._by_name.clear()
            self._by_time.clear()
        return new

    def restore(self, statements: Iterable[Statement]) -> None:
        for statement in statements:
            if statement.sample:
                self._index(statement)

    def _find(self, new: Statement) -> tuple[Match | None, dict[str, list[Statement]]]:
        """Most statements repeat an id or a stamp, and then the samples around them need not be read."""
        samples = self._namesakes(new)
        match = same_sample(new, samples, self._place, self._lab_delay) if samples else None
        if match is None or match.basis < Basis.STAMP:
            samples |= self._neighbours(new.sampled)
            match = same_sample(new, samples, self._place, self._lab_delay)
        return match, samples

    def _names_of(self, new: Statement) -> SampleNames:
        """Its heat counts from a day before that began."""
        placement = self._place(new) or Placement(new.sampled, new.sampled)
        heat = new.heat or placement.heat
        return SampleNames(new.sample_id, new.stamp, heat, placement.sampled - DAY, new.sampled + DAY)

    def _namesakes(self, new: Statement) -> dict[str, list[Statement]]:
        """The samples that have its id, its stamp or its heat."""
        called = self._names_of(new)
        names = self._by_name.get(called.sample_id or "", set()) | self._by_name.get(called.stamp, set())
        for name in self._by_name.get(called.heat or "", ()):
            if called.start <= self._by_sample[name][0].sampled <= called.end:
                names.add(name)
        if self._archive:
            names |= self._archive.samples_called(called)
        return self._read(names)

    def _neighbours(self, time: int) -> dict[str, list[Statement]]:
        place = bisect.bisect(self._by_time, (time, ""))
        names = {name for _, name in self._by_time[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS]}
        if self._archive:
            names |= self._archive.samples_around(time, _NEIGHBOURS)
        return self._read(names)

    def _read(self, names: set[str]) -> dict[str, list[Statement]]:
        samples: dict[str, list[Statement]] = {}
        for statement in self._archive.statements_about(names) if self._archive and names else ():
            samples.setdefault(statement.sample, []).append(statement)
        for name in names & self._by_sample.keys():
            saved, unsaved = samples.get(name), self._by_sample[name]
            samples[name] = saved + not_among(unsaved, saved) if saved else list(unsaved)
        return samples

    def _place(self, statement: Statement) -> Placement | None:
        return self._schedule.place(statement.as_result(), has_time=statement.doubt is None)

    def _keep(self, statement: Statement) -> None:
        self._new.append(statement)
        self._index(statement)

    def _index(self, statement: Statement) -> None:
        sample = statement.sample
        self._by_sample.setdefault(sample, []).append(statement)
        if statement.sampled == NEVER:
            return
        for name in (statement.sample_id, statement.heat, statement.stamp):
            if name is not None:
                self._by_name[name].add(sample)
        entry = statement.sampled, sample
        place = bisect.bisect(self._by_time, entry)
        if self._by_time[place - 1 : place] != [entry]:
            self._by_time.insert(place, entry)


def _possible_names(first: Statement) -> Iterator[str]:
    """Of a new sample. They follow from its first statement alone, so two sensors that hear it at once choose alike."""
    when = f"{first.instant // MINUTE}min={first.value}" if first.heard_by else first.instant  # their clocks differ
    name = "/".join(filter(None, [f"{first.origin[0]}{when}", first.heat, first.sample_id]))
    return (name + "+" * taken for taken in count())
