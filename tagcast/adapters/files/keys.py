"""Long tables: finding the columns that say which tag, and which sample point, a row belongs to."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tagcast.adapters.files import words
from tagcast.adapters.files.header import tidy
from tagcast.adapters.files.numbers import plain
from tagcast.adapters.files.tables import Table


@dataclass(frozen=True)
class Keys:
    tag: int | None = None
    values: list[int] = field(default_factory=list)  # of a long table; Ignition has one column for each type
    place: int | None = None

    def names(self, table: Table) -> pl.Series | None:
        """Each row's name, or the first part of it. A place is named only where a tag comes from several."""
        tag, place = (
            None if i is None else _respelled(_filled_down(table.cells[i]), table.notes) for i in (self.tag, self.place)
        )
        if tag is None or place is None:
            return place if tag is None else tag
        several = pl.col("place").drop_nulls().n_unique().over("tag") > 1
        named = pl.when(several).then(pl.col("place").fill_null("") + "/" + pl.col("tag")).otherwise("tag")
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


def find_keys(table: Table, labs: Collection[str], asked: Collection[str], ignored: Collection[str]) -> Keys:
    dated = table.clocks[0].stamps.dated
    columns = [i for i in table.value_columns() if table.cells[i].count() and table.name(i) not in ignored]
    numeric = [i for i in columns if _is_numeric(table.cells[i])]
    text = {i: table.cells[i].filter(dated) for i in columns if i not in numeric}
    free = [i for i in text if table.name(i) not in words.QUALITY and table.name(i) not in words.UNIT]
    values = [i for i in columns if table.name(i) in words.VALUE]
    headed = any(table.name(i) in labs for i in columns)

    wanted = [words.folded(name) for name in asked if all(name != table.name(i) for i in columns)]
    candidates = [
        *(i for i in free if wanted and text[i].unique().str.to_lowercase().is_in(wanted).any()),
        *sorted((i for i in columns if values and table.name(i) in words.TAG), key=lambda i: i in numeric),
        *(i for i in free if values and not headed and table.name(i) in words.MAYBE_TAG),
    ]
    places = [i for i in columns if table.name(i) in words.PLACE and table.name(i) not in asked]
    places = [i for i in places if i in text or candidates or words.SAMPLED.within(table.name(i))]
    if not candidates and not headed:
        candidates = [i for i in free if i not in places and table.name(i) not in asked and _splits(table, i)]
    tag = candidates[0] if candidates else None
    places = [i for i in places if i != tag and table.cells[i].filter(dated).drop_nulls().n_unique() > 1]
    if not places and _share_distinct(table, tag) <= 0.7:
        coded = [
            i for i in numeric if table.cells[i].n_unique() <= 20 and not np.nan_to_num(plain(table.cells[i]) % 1).any()
        ]
        others = [i for i in (*free, *coded) if i not in (tag, *values) and table.name(i) not in labs]
        places = [i for i in others if _splits(table, i, tag)]
    if tag is None:
        return Keys(place=next(iter(places), None))
    if not values:
        values = [i for i in numeric if i != tag and not _is_side(table.name(i))]
        if len(values) > 1:
            values = [i for i in values if table.cells[i].n_unique() > 5] or values
        if len(values) != 1:  # minimum, maximum and so on: each is a tag of its own
            return Keys(place=tag)
    values.sort(key=lambda i: (i not in numeric, "formatted" in table.name(i).lower()))
    return Keys(tag, values, next(iter(places), None))


def _share_distinct(table: Table, *columns: int | None) -> float:
    """The share of rows that their time and these columns tell apart. Some days of a large table will do."""
    stamps = table.clocks[0].stamps
    keys = [pl.Series(stamps.which), pl.Series(stamps.clock), *(table.cells[i] for i in columns if i is not None)]
    some_days = stamps.which % (len(stamps.which) // 50_000 + 1) == 0
    rows = pl.DataFrame({str(i): key for i, key in enumerate(keys)}).filter(stamps.dated & some_days)
    return rows.n_unique() / len(rows) if len(rows) else 1.0


def _splits(table: Table, column: int, tag: int | None = None) -> bool:
    """Whether rows share their time and tag, and this column, with few different entries, tells them apart."""
    few = 2 * table.cells[column].n_unique() <= len(table.lines)
    return few and _share_distinct(table, tag) <= 0.7 and _share_distinct(table, tag, column) >= 0.95


def _is_numeric(cells: pl.Series) -> bool:
    filled = cells.drop_nulls()
    sample = filled.gather_every(len(filled) // 200 + 1)
    return bool(2 * np.isfinite(plain(sample.str.strip_chars("<> "))).sum() >= len(sample))


def _is_side(name: str) -> bool:
    return name in words.QUALITY or any(kind.within(name) for kind in (words.ID, words.NUMBERING, words.TIMELIKE))
