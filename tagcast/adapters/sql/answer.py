"""A query's answer as rows. Numbers and qualities are read by the rules for exports."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from tagcast.adapters.files.cells.numbers import read_labels, read_numbers
from tagcast.adapters.files.cells.quality import count_cells, find_flaws, telling_codes
from tagcast.adapters.files.layouts.results import NO_IDS, apply_cancellations, ids_start_again
from tagcast.adapters.files.wanted import WantedNames
from tagcast.adapters.polling.rows import Row, in_config_words, rows_of, unreadable_result
from tagcast.adapters.sql.cells import Moment, as_number, as_text, comes_twice, read_time
from tagcast.config.kinds.sql import SqlConnection

_MAX_QUALITIES = 100  # that are remembered for each tag
_SCHEMA = {
    "name": pl.String,
    "time": pl.Int64,
    "stamp": pl.Int64,
    "reported": pl.Int64,
    "value": pl.Float64,
    "text": pl.String,
    "quality": pl.String,
    "heat": pl.String,
    "sample_id": pl.String,
}


class Record(NamedTuple):
    """One row of the answer, under the names of its columns."""

    tag: object
    time: object
    value: object
    sample: object
    heat: object
    quality: object
    reported: object


class AnswerReader:
    """Reads one answer after another. It remembers the qualities that it has met, which show what the others mean."""

    def __init__(self, config: SqlConnection, wanted: WantedNames) -> None:
        self._config, self._wanted = config, wanted
        self._qualities: dict[str, Counter[str]] = {}  # by tag
        self._all_qualities: Counter[str] = Counter()
        self._without_ids: set[str] = set()  # labs whose ids have turned out to start again
        self.faults: dict[str, str] = {}

    def read(self, records: Iterable[Record], start: int, has_quality: bool) -> list[Row]:
        """`start` is the time, as written, under which a historian gives the value from before `:since` once more.

        For a lab that is no sample. For an input it is the initial value, and news only in the first answer.
        """
        faults: dict[str, str] = {}
        table = pl.DataFrame(list(self._typed(records, faults)), _SCHEMA, orient="row")
        table = table.with_columns(read_labels(table["heat"]))
        tags = {name: own for (name,), own in table.partition_by("name", as_dict=True).items()}
        texts = [(name, own["text"]) for name, own in tags.items()]
        numbers = read_numbers(texts, ";" if self._config.decimal else "", self._config.decimal)
        is_new = tags.keys() - self._qualities.keys()
        self._all_qualities = _remembered(self._all_qualities + Counter(count_cells(table["quality"])))
        rows = []
        for (name, own), read in zip(tags.items(), numbers, strict=True):
            values = pl.coalesce(pl.col("value").fill_nan(None), pl.Series(read.values, nan_to_null=True))
            flaws = self._flaws(name, own["quality"]) if has_quality else own["quality"]
            self._qualities.setdefault(name, Counter())
            own = own.with_columns(value=values, flaw=flaws)
            if name in self._wanted.labs or name not in is_new:
                own = own.filter(pl.coalesce("stamp", "time") != start)
            if read.ambiguity and name not in self._wanted.labels:
                faults[name] = in_config_words(read.ambiguity)
            rows += self._rows(name, own, faults)
        self.faults = faults
        return rows

    def lab_stamps(self, records: Iterable[Record]) -> set[int]:
        """The times of the labs' rows, as written."""
        of_labs = (record for record in records if as_text(record.tag) in self._wanted.labs)
        return {stamp or time for _, time, stamp, *_ in self._typed(of_labs, {})}

    def _typed(self, records: Iterable[Record], faults: dict[str, str]) -> Iterator[tuple[Any, ...]]:
        moments: dict[object, Moment | None] = {}  # many tags share each time

        def moment(name: str, cell: object) -> Moment | None:
            try:
                if cell not in moments:
                    moments[cell] = read_time(cell, self._config.timezone)
                return moments[cell]
            except (ValueError, OverflowError, TypeError):
                faults[name] = f"a row of {name} has a time, {str(cell)[:40]!r}, that is not like 2024-03-11 06:30:00"
                return None

        for record in records:
            name, heat, number = as_text(record.tag) or "", as_text(record.heat), as_number(record.value)
            sampled, reported = moment(name, record.time), moment(name, record.reported)
            sampled = sampled or (reported if heat else None)  # a heat names its sample well enough
            text = as_text(record.value) if math.isnan(number) or name in self._wanted.labels else None
            if name and sampled:
                quality, sample = as_text(record.quality), as_text(record.sample)
                yield name, *sampled, reported and reported.time, number, text, quality, heat, sample
            elif name and record.value is not None:
                faults.setdefault(name, f"a row of {name} has a value and no time, and is left out")

    def _flaws(self, name: str, qualities: pl.Series) -> pl.Series:
        """Each tag's are judged apart, since a query may join several sources."""
        met = self._qualities.get(name, Counter()) + Counter(count_cells(qualities))
        self._qualities[name] = _remembered(met)
        return find_flaws("quality", qualities, self._config.good, Counter(telling_codes(self._all_qualities)) + met)

    def _rows(self, name: str, table: pl.DataFrame, faults: dict[str, str]) -> list[Row]:
        if name in self._wanted.labs:
            if name in self._without_ids or ids_start_again(table):
                self._without_ids.add(name)
                table = table.with_columns(NO_IDS)
                faults[name] = f"the query's `sample` is the same for different samples of {name}, so it is not used"
            good, others = apply_cancellations(table, in_order=False)
            texts = others.filter(pl.col("value").is_null()).drop_nulls("text").select("time", "text")
            fault = unreadable_result(name, texts.rows())
            if fault:
                faults.setdefault(name, fault)
            rows = rows_of(name, pl.concat([good, others]))
            return [row._replace(is_ambiguous=comes_twice(row.stamp, self._config.timezone)) for row in rows]
        values = table["value"].fill_null(np.nan).to_list()
        if name not in (self._wanted.inputs or ()):
            labels = read_labels(table["text"]).to_list()
            is_label = name in self._wanted.labels
            values = [
                text if text and (is_label or math.isnan(n)) else n for text, n in zip(labels, values, strict=True)
            ]
        cells = zip(table["time"].to_list(), values, table["flaw"].to_list(), table["reported"].to_list(), strict=True)
        return [Row(name, time, value, flaw, reported=reported) for time, value, flaw, reported in cells]


def _remembered(qualities: Counter[str]) -> Counter[str]:
    """A column of free text must not fill the memory."""
    return Counter(dict(qualities.most_common(_MAX_QUALITIES)))
