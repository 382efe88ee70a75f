"""Tells what is new in rows that are fetched again and again."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Sequence

from tagcast.adapters.base import Wiring
from tagcast.adapters.polling.rows import Row, name_in_source
from tagcast.events import Sample
from tagcast.times import MINUTE, NEVER, format_time

_MAX_BACKLOG = 50_000  # of an input's rows in one poll; a sensor's buffer holds a few times as many
_MAX_AHEAD = 5 * MINUTE  # of an input's row; clocks differ by less

_SampleName = tuple[str, str | tuple[str | None, int]]  # a lab, and the id or else the heat and time of its row


class NewsFilter:
    """Turns rows into samples. It leaves out repeats only to save work: the sensor decides what is the same sample."""

    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._results: dict[_SampleName, tuple[Row, Counter[float | str]]] = {}
        self._values: dict[str, dict[int, Row]] = {tag: {} for tag in wiring.tags if tag not in wiring.stamped}
        self._newest: dict[str, Row] = {}
        self._interrupted = set() if wiring.data_clock else set(self._values)  # their newest row is an initial value
        self.tags_with_values: set[str] = set()
        self.unknown_quality: dict[str, str] = {}  # by tag: the word of its newest row, where that is not known
        self.refused: dict[str, str] = {}  # by tag: why some of its newest rows were not used

    def take(self, rows: Sequence[Row], since: int, now: int) -> list[Sample]:
        """The samples that are new, corrected or cancelled, in the order in which they were known."""
        by_name: dict[str, list[Row]] = {}
        for row in rows:
            by_name.setdefault(row.name, []).append(row)
        wiring, samples = self._wiring, list[Sample]()
        companions = {companion.tag for companion in wiring.companions.values()}
        for tag in sorted(wiring.tags, key=lambda tag: tag in wiring.labels):  # a heat follows its charge
            own = by_name.get(name_in_source(wiring, tag), [])
            if own:
                self.unknown_quality[tag] = max(own, key=lambda row: row.time).flaw or ""
            if tag in self._values:
                samples += self._new_values(tag, self._until(now, tag, own), since)
            elif tag in companions:  # it travels with the result, so this only shows that it is there
                samples += [Sample(tag, row.time, row.good_value, "initial", reported=row.time) for row in own[-1:]]
            else:
                samples += self._new_results(tag, self._with_companion(tag, own, by_name), since)
        self.tags_with_values |= {sample.tag for sample in samples if not sample.cancelled and not sample.quality}
        return sorted(samples, key=self._known_at)

    def lose_inputs(self) -> list[Sample]:
        """Lab results stay true while the source is down. Inputs do not."""
        lost = [Sample(tag, None, math.nan) for tag in self._newest if tag not in self._interrupted]
        self._interrupted |= set(self._newest)
        return lost

    def _known_at(self, sample: Sample) -> int:
        time = sample.time or NEVER
        if sample.reported is None or sample.reported == time:
            return time + self._wiring.lateness.get(sample.tag, 0)
        return sample.reported

    def _until(self, now: int, tag: str, rows: list[Row]) -> list[Row]:
        """Without the rows that are dated ahead, since every true value would seem older than they."""
        if self._wiring.data_clock or not rows:
            return rows
        self.refused.pop(tag, None)
        ahead = max(row.time for row in rows)
        if ahead > now + _MAX_AHEAD:
            self.refused[tag] = (
                f"rows dated ahead, such as {format_time(ahead)}, are left out; mend them, or check the timezone"
            )
        return [row for row in rows if row.time <= now + _MAX_AHEAD]

    def _with_companion(self, tag: str, rows: list[Row], by_name: dict[str, list[Row]]) -> list[Row]:
        """A lab's rows, each with the heat that its `lab_heat` tag gives for the same time."""
        companion = self._wiring.companions.get(tag)
        if not (companion and companion.names_heat and companion.tag in self._wiring.tags):
            return rows
        labels = by_name.get(name_in_source(self._wiring, companion.tag), [])
        heats = {row.time: row.value for row in labels if isinstance(row.value, str)}
        return [row._replace(heat=row.heat or heats.get(row.time)) for row in rows]

    def _new_results(self, tag: str, rows: list[Row], since: int) -> Iterator[Sample]:
        by_sample: dict[_SampleName, list[Row]] = {}
        for row in rows:
            by_sample.setdefault((tag, row.sample_id or (row.heat, row.time)), []).append(row)
        before = self._results
        self._results = {key: seen for key, seen in before.items() if key[0] != tag or seen[0].time >= since}
        for key, versions in by_sample.items():
            known, values_before = before.get(key, (None, Counter()))
            values = Counter(row.value for row in versions)
            row = _latest(versions, known, values - values_before)
            self._results[key] = row, values
            if known is None or not _same(row, known):
                yield row.as_statement(tag)

    def _new_values(self, tag: str, rows: list[Row], since: int) -> list[Sample]:
        seen = self._values[tag] = {time: row for time, row in self._values[tag].items() if time >= since}
        before = self._newest.get(tag)
        floor = min(since, before.time + 1) if before else NEVER  # a setpoint's last change may be older than `since`
        latest = {row.time: row for row in sorted(rows, key=lambda row: (row.revised or 0, row.reported or 0))}
        news = []
        for time, row in sorted(latest.items()):
            known = seen.get(time)
            is_new = known is None or ((row.revised or 0) >= (known.revised or 0) and not _same(row, known))
            if time >= floor and is_new:
                seen[time] = row
                news.append(row)
        if news and (before is None or news[-1].time >= before.time):
            self._newest[tag] = news[-1]
        if not self._wiring.data_clock:
            news = news[-_MAX_BACKLOG:]
        is_resumed = tag in self._interrupted and tag in self._newest
        has_moved_on = bool(news) and news[-1] is self._newest[tag]
        if tag in self._wiring.labels and not self._wiring.data_clock:
            is_resumed |= has_moved_on  # a poll may bring heats that are already over
        if not is_resumed:
            late = before.time if before else NEVER
            return [Sample(tag, row.time, row.good_value, "historical" if row.time < late else "live") for row in news]
        self._interrupted.discard(tag)
        present = deque([news.pop() if has_moved_on else self._newest[tag]])
        while tag in self._wiring.labels and has_moved_on and news and news[-1].good_value == present[0].good_value:
            present.appendleft(news.pop())  # the present heat began at its first row
        earlier = [Sample(tag, row.time, row.good_value, "historical") for row in news]
        return earlier + [Sample(tag, row.time, row.good_value, "initial") for row in present]


def _latest(rows: list[Row], known: Row | None, added: Counter[float | str]) -> Row:
    """Of the rows for one sample, the one reported last.

    A query may return equals in any order. So among them it is one that has just been added, or else the one that
    was used before.
    """
    return max(
        reversed(rows),
        key=lambda row: (row.reported or 0, row.value in added, bool(known and row.value == known.value)),
    )


def _same(one: Row, other: Row) -> bool:
    """Whether two rows say the same, whenever they were saved."""
    values_agree = one.value == other.value or not (one.has_value or other.has_value)
    return values_agree and one._replace(value=0, revised=0) == other._replace(value=0, revised=0)
