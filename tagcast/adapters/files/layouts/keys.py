"""Long tables: finding the columns that say which tag, and which sample point, a row belongs to."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.numbers import plain_numbers, read_labels
from tagcast.adapters.files.tables.header import tidy
from tagcast.adapters.files.tables.table import ExportTable
from tagcast.adapters.files.wanted import WantedNames, plain_name
from tagcast.read_options import ReadOptions

# Rows that share their time belong to different series if at most this share are distinct,
# and some columns tell the series apart if with them at least that share are.
_SHARED, _APART = 0.7, 0.95
_MAX_CODES = 20  # a column of more different whole numbers names no lines or devices

SAMPLE_ID = "Sample ID"  # no plain name has capitals


@dataclass(frozen=True)
class KeyColumns:
    """The columns that name each row's series, and those that hold its value."""

    tag: int | None = None
    values: list[int] = field(default_factory=list)  # of a long table; Ignition has one column for each type
    places: list[int] = field(default_factory=list)  # the sample point, line or device

    def names(self, table: ExportTable, asked: WantedNames) -> pl.Series | None:
        """Each row's name, or the first part of it. Its place is named if the tag has several, or if that is asked."""

        def text(i: int) -> pl.Series:
            return _respelled(_filled_down(table.cells[i]), table.notes)

        tag, place = None if self.tag is None else text(self.tag), None
        if self.places:
            place = pl.select(pl.concat_str(map(text, self.places), separator="/", ignore_nulls=True)).to_series()
            place = place.replace("", None)
        if tag is None or place is None:
            return place if tag is None else tag
        several = pl.col("place").drop_nulls().n_unique().over("tag") > 1
        full = pl.col("place").fill_null("") + "/" + pl.col("tag")
        is_asked = full.str.to_lowercase().is_in([name.lower() for name in asked.names])
        named = pl.when(several | is_asked).then(full).otherwise("tag")
        return pl.DataFrame({"tag": tag, "place": place}).select(named).to_series()


def _filled_down(cells: pl.Series) -> pl.Series:
    """Reports give a name once, at the head of its rows."""
    return cells.forward_fill() if 2 * cells.count() < len(cells) else cells


def _respelled(cells: pl.Series, notes: list[str]) -> pl.Series:
    """A name typed by hand comes now and then as `Basicity.`. Short names stay apart: Co is not CO."""
    counts = cells.drop_nulls().alias("name").value_counts().sort("count", "name", descending=True)
    usual: dict[str, tuple[str, int]] = {}
    slips = {}
    for name, count in counts.head(10_000).rows():
        main, most = usual.setdefault(words.folded(name).rstrip("."), (name, count))
        if name != main and (tidy(name) == tidy(main) or (len(main) > 4 and 5 * count <= most)):
            slips[name] = main
            notes.append(f"Took {name!r} to mean {main}.")
    return cells.replace(slips) if slips else cells


def find_keys(table: ExportTable, asked: WantedNames, reading: ReadOptions) -> KeyColumns:
    """No tag and no places make a wide table; places alone, a wide table that holds several lines."""
    dated = table.time_columns[0].stamps.dated
    columns = [i for i in table.value_columns() if table.cells[i].count() and table.name(i) not in asked.exclude]
    numeric = [i for i in columns if _is_numeric(table.cells[i])]
    stated = [i for i in columns if table.name(i) == reading.value_column]
    values = stated or [i for i in columns if table.name(i) in words.VALUE and _has_digits(table.cells[i])]
    text = [i for i in columns if i not in (*numeric, *values)]
    text = [i for i in text if table.name(i) not in words.QUALITY and table.name(i) not in words.UNIT]
    headed = any(table.name(i) in asked.labs for i in columns)

    wanted = [words.folded(name) for name in asked.names if all(name != table.name(i) for i in columns)]
    entries = {i: table.cells[i].filter(dated).drop_nulls().unique().str.to_lowercase() for i in text}
    candidates = [
        *(i for i in columns if table.name(i) == reading.tag_column),
        *(i for i in text if wanted and entries[i].is_in(wanted).any()),
        *sorted((i for i in columns if values and table.name(i) in words.TAG), key=lambda i: i in numeric),
        *(i for i in text if values and not headed and table.name(i) in words.MAYBE_TAG),
    ]
    tag = candidates[0] if candidates else None
    free = [i for i in columns if i not in (tag, *values) and table.name(i) not in asked.names]
    places = _places(table, tag, [i for i in free if i in text], [i for i in free if i in numeric])
    unnamed = [i for i in places if i in text and table.name(i) not in words.PLACE]
    if tag is None and unnamed and not headed:
        last_parts = [name.rpartition("/")[2] for name in wanted]
        tag = next((i for i in unnamed if last_parts and entries[i].is_in(last_parts).any()), unnamed[-1])
    if tag is not None and not values:
        values = [i for i in numeric if i not in (tag, *places) and not _is_side(table.name(i))]
        if not values:  # an export in which every result is taken back
            values = [i for i in table.value_columns() if table.name(i) in words.VALUE][:1]
        if len(values) > 1:
            values = [i for i in values if table.cells[i].n_unique() > 5] or values
        if len(values) != 1:  # minimum, maximum and so on: each is a tag of its own
            return KeyColumns(places=places if tag in places else [*places, tag])
    values.sort(key=lambda i: (i not in numeric, "formatted" in table.name(i).lower()))
    return KeyColumns(tag, values, [i for i in places if i != tag])


def _places(table: ExportTable, tag: int | None, text: list[int], numeric: list[int]) -> list[int]:
    """The columns that split a tag into series: by their heading, and then as many as tell its rows apart."""
    dated = table.time_columns[0].stamps.dated
    kinds = {i: _count_distinct(table.cells[i].filter(dated).drop_nulls(), i in numeric) for i in (*text, *numeric)}
    text, numeric = ([i for i in columns if kinds[i] > 1] for columns in (text, numeric))
    if tag is not None and table.name(tag) == "_field":  # InfluxDB: its tag columns have any name
        return [i for i in sorted(text + numeric) if table.name(i) not in ("result", "table")]
    numbered = [i for i in numeric if tag is not None or words.SAMPLED.within(table.name(i))]
    named = [i for i in text + numbered if table.name(i) in words.PLACE][:1]
    places, share = list(named), _share_distinct(table, tag, *named)
    if share > _SHARED:
        return named
    codes = [
        i for i in numeric if kinds[i] <= _MAX_CODES and not np.nan_to_num(plain_numbers(table.cells[i]) % 1).any()
    ]
    few = [i for i in text + codes if 2 * kinds[i] <= len(table.lines)]
    for group in ([i for i in few if i in text], few):
        while group and share < _APART:
            gains = {i: _share_distinct(table, tag, *places, i) for i in group}
            best = max(gains, key=gains.__getitem__)
            if gains[best] * _SHARED < share or (gains[best] < _APART and best not in text):
                break
            places, share = [*places, best], gains[best]
    return sorted(places) if share >= _APART else named


def _count_distinct(cells: pl.Series, numeric: bool) -> int:
    """How many different cells there are. Of numbers it only matters whether they are few."""
    at_top = cells.head(1000).n_unique()
    return at_top if numeric and at_top > _MAX_CODES else cells.n_unique()


def constant_place(table: ExportTable) -> str:
    """The sample point, where a whole table is of one. A description is better than a code."""
    dated = table.time_columns[0].stamps.dated
    places = [table.cells[i].filter(dated).drop_nulls() for i in table.columns if table.name(i) in words.PLACE]
    return next((cells[0] for cells in sorted(places, key=_is_numeric) if cells.n_unique() == 1), "")


def row_ids(table: ExportTable, columns: list[int], asked: WantedNames) -> pl.DataFrame:
    """What names each row: the LIMS's id under SAMPLE_ID, and each wanted label under its plain name."""
    ids = {plain_name(table.name(i)): read_labels(table.cells[i]) for i in columns if asked.is_label(table.name(i))}
    for i in columns:
        # A short number may start again every day, and a text without digits is a sample point.
        if table.name(i) in words.SAMPLE_ID:
            form = "[0-9]"
        elif table.name(i) in words.SAMPLE_NUMBER:
            form = "(?:[0-9].*){5}"
        else:
            continue
        cells = read_labels(table.cells[i])
        ids.setdefault(SAMPLE_ID, cells.set(~cells.str.contains(form).fill_null(True), None))
    return pl.DataFrame(ids)


def _share_distinct(table: ExportTable, *columns: int | None) -> float:
    """The share of rows that their time and these columns tell apart. Some days of a large table will do."""
    # Of several time columns the finest counts, for the first may be the start of the query.
    stamps = max(
        (clock.stamps for clock in table.time_columns if not words.REPORTED.within(clock.name)),
        key=lambda stamps: len(stamps.days) * len(np.unique(stamps.time_of_day[:1000])),
        default=table.time_columns[0].stamps,
    )
    keys = [pl.Series(stamps.which), pl.Series(stamps.time_of_day), *(table.cells[i] for i in columns if i is not None)]
    some_days = stamps.which % (len(stamps.which) // 50_000 + 1) == 0
    rows = pl.DataFrame({str(i): key for i, key in enumerate(keys)}).filter(stamps.dated & some_days)
    return rows.n_unique() / len(rows) if len(rows) else 1.0


def _has_digits(cells: pl.Series) -> bool:
    return bool(cells.str.contains("[0-9]").any())


def _is_numeric(cells: pl.Series) -> bool:
    filled = cells.drop_nulls()
    sample = filled.gather_every(len(filled) // 200 + 1)
    return bool(2 * np.isfinite(plain_numbers(sample.str.strip_chars("<> "))).sum() >= len(sample))


def _is_side(name: str) -> bool:
    return name in words.QUALITY or any(kind.within(name) for kind in (words.ID, words.NUMBERING, words.TIMELIKE))
