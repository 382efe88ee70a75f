"""Tells what is new in rows that are fetched again and again."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from tagcast.adapters.base import Wiring
from tagcast.adapters.polling.rows import Row, as_label, name_in_source
from tagcast.events import Sample
from tagcast.times import NEVER

_MAX_BACKLOG = 50_000  # of an input's rows in one poll; a sensor's buffer holds a few times as many


class NewsFilter:
    """Turns rows into samples, each once. It stores nothing: after a restart the sensor knows its own results."""

    def __init__(self, wiring: Wiring, started: int) -> None:
        self._wiring, self._started = wiring, started
        self._results: dict[tuple[str, str | None, int], tuple[Row, Counter[float | str]]] = {}
        self._values: dict[str, dict[int, Row]] = {tag: {} for tag in wiring.tags if tag not in wiring.stamped}
        self._newest: dict[str, Row] = {}
        self._interrupted = set() if wiring.data_clock else set(self._values)  # their newest row is an initial value
        self.tags_with_values: set[str] = set()

    def take(self, rows: Sequence[Row], since: int) -> list[Sample]:
        """The samples that are new, corrected or cancelled, in the order in which they were known."""
        by_name: dict[str, list[Row]] = {}
        for row in rows:
            by_name.setdefault(row.name, []).append(row)
        wiring, samples = self._wiring, list[Sample]()
        companions = {companion.tag for companion in wiring.companions.values()}
        for tag in wiring.tags:
            own = by_name.get(name_in_source(wiring, tag), [])
            if tag in self._values:
                samples += self._new_values(tag, own, since)
            elif tag in companions:  # it travels with the result, so this only shows that it is there
                samples += [Sample(tag, row.time, row.value, "initial", reported=row.time) for row in own[-1:]]
            else:
                samples += self._new_results(tag, self._with_companion(tag, own, by_name))
        self.tags_with_values |= {sample.tag for sample in samples}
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

    def _with_companion(self, tag: str, rows: list[Row], by_name: dict[str, list[Row]]) -> list[Row]:
        """A lab's rows, each with the heat that its `lab_heat` tag gives for the same time."""
        companion = self._wiring.companions.get(tag)
        if not (companion and companion.names_heat and companion.tag in self._wiring.tags):
            return rows
        heats = {row.time: as_label(row.value) for row in by_name.get(name_in_source(self._wiring, companion.tag), [])}
        return [row._replace(heat=row.heat or heats.get(row.time) or None) for row in rows]

    def _new_results(self, tag: str, rows: list[Row]) -> Iterator[Sample]:
        by_sample: dict[tuple[str, str | None, int], list[Row]] = {}
        for row in rows:
            by_sample.setdefault((tag, row.heat, row.time), []).append(row)
        for key, versions in by_sample.items():
            known, values_before = self._results.get(key, (None, Counter()))
            usable = _usable(versions)
            values = Counter(row.value for row in usable)
            row = _latest(usable or versions, known, values - values_before)
            if known and row.written < known.written:
                continue
            self._results[key] = row, values
            # The sensor may have had it before a restart, and an operator may have corrected it since.
            again = known is None and row.time < self._started
            sample = Sample(
                tag, row.time, row.value, "initial" if again else "live", row.heat, row.reported or row.time
            )
            if usable:
                if known is None or row.value != known.value:
                    yield sample
            elif again:
                yield from (sample._replace(value=value, cancelled=True) for value in _numbers(versions))
            elif known and values_before:
                yield sample._replace(value=known.value, cancelled=True)

    def _new_values(self, tag: str, rows: list[Row], since: int) -> list[Sample]:
        seen = self._values[tag] = {time: row for time, row in self._values[tag].items() if time >= since}
        before = self._newest.get(tag)
        floor = min(since, before.time + 1) if before else NEVER  # a setpoint's last change may be older than `since`
        news = []
        for time, row in sorted({row.time: row for row in sorted(rows, key=lambda row: row.version)}.items()):
            known = seen.get(time)
            if time >= floor and (known is None or (row.written >= known.written and not _same(row, known))):
                seen[time] = row
                news.append(row)
        if news and (before is None or news[-1].time >= before.time):
            self._newest[tag] = news[-1]
        if not self._wiring.data_clock:
            news = news[-_MAX_BACKLOG:]
        if tag not in self._interrupted or tag not in self._newest:
            late = before.time if before else NEVER
            return [Sample(tag, row.time, row.value, "historical" if row.time < late else "live") for row in news]
        self._interrupted.remove(tag)
        newest = self._newest[tag]
        earlier = [Sample(tag, row.time, row.value, "historical") for row in news if row is not newest]
        return [*earlier, Sample(tag, newest.time, newest.value, "initial")]


def _usable(rows: list[Row]) -> list[Row]:
    """Of the rows for one sample, those with a good number that no later version takes back."""
    # The last version that refuses each value. One with no value to refuse takes back any.
    refusals = {row.refused: row.version for row in sorted(rows, key=lambda row: row.version) if not row.is_number}
    return [
        row
        for row in rows
        if row.is_number and all(refusals.get(value, row.version) <= row.version for value in (None, row.value))
    ]


def _numbers(rows: list[Row]) -> list[float | str]:
    """Those that these rows hold, whatever their quality."""
    held = (row.value if row.refused is None else row.refused for row in rows)
    return list(dict.fromkeys(each for each in held if isinstance(each, float) and not math.isnan(each)))


def _latest(rows: list[Row], known: Row | None, added: Counter[float | str]) -> Row:
    """Of the rows for one sample, the latest version. Among equals, as a query may return them in any order, it is
    one that has just been added, or else the one that was used before."""
    return max(
        reversed(rows), key=lambda row: (row.version, row.value in added, bool(known and row.value == known.value))
    )


def _same(one: Row, other: Row) -> bool:
    return as_label(one.value) == as_label(other.value)
