"""Wide, long and paired tables, each turned into the same thing: one column of timed values for each tag."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.cells.numbers import read_numbers
from tagcast.adapters.files.cells.quality import bad_cells, is_quality
from tagcast.adapters.files.layouts.columns import TagColumn, build_column
from tagcast.adapters.files.layouts.keys import KeyColumns, constant_place, find_keys
from tagcast.adapters.files.tables.finder import side_by_side
from tagcast.adapters.files.tables.header import Heading, tidy
from tagcast.adapters.files.tables.table import ExportTable
from tagcast.adapters.files.tables.timing import TimedColumns, blocks, pairs
from tagcast.adapters.files.wanted import WantedNames
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

MAX_TAGS = 5_000

_SUFFIX = re.compile(r"(.+?)[ ._:/-]+\(?(value ?y?|quality|status|validity|wert|qualität)\)?", re.IGNORECASE)


@dataclass(frozen=True)
class _TagCells:
    """One tag's cells, still as text, in the order of the file."""

    heading: Heading
    cells: pl.Series
    block: TimedColumns
    bad: NDArray[np.bool_] | None
    wide: bool
    place: str = ""  # tells it from its namesake in the next table


def read_columns(table: ExportTable, order: str, asked: WantedNames, reading: ReadOptions) -> list[TagColumn]:
    parts = side_by_side(table, reading.time_column)
    tags = [
        replace(tag, place=constant_place(part) or tag.heading.description if len(parts) > 1 else "")
        for part in parts
        for tag in _tags(part, order, asked, reading, alone=len(parts) == 1)
    ]
    tags = _named_apart(tags, table)
    numbers = read_numbers(
        [(tag.heading.name, tag.cells) for tag in tags], table.where, table.separator, reading.decimal, asked.may_need
    )
    table.notes += [each.note for each in numbers if each.note]
    return [
        build_column(table.where, tag.heading, tag.cells, values, tag.bad, tag.block, tag.wide, asked)
        for tag, values in zip(tags, numbers, strict=True)
    ]


def _tags(table: ExportTable, order: str, asked: WantedNames, reading: ReadOptions, alone: bool) -> Iterator[_TagCells]:
    keys = KeyColumns() if pairs(table) else find_keys(table, asked, reading)
    names = keys.names(table)
    groups = None if names is None else names.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    found = blocks(table, order, reading, groups)
    for block in found:
        if names is None:
            yield from _wide(table, block, asked, wide=len(found) == 1 and (alone or len(block.columns) > 2))
        elif keys.tag is not None:
            yield from _long(table, block, keys, names, asked)
        else:
            columns = [i for i in block.columns if i not in keys.places]
            whole = list(_wide(table, replace(block, columns=columns), asked, wide=True))
            for place, rows in _groups(table, block, names, len(whole)):
                part = _rows(block, rows)
                for tag in whole:
                    heading = replace(tag.heading, name=f"{place}/{tag.heading.name}")
                    yield _TagCells(
                        heading, tag.cells.gather(rows), part, None if tag.bad is None else tag.bad[rows], True
                    )


def _wide(table: ExportTable, block: TimedColumns, asked: WantedNames, wide: bool) -> Iterator[_TagCells]:
    judged = _quality_columns(table, block, asked)
    bad: dict[int, NDArray[np.bool_]] = {}
    for i, columns in judged.items():
        if table.name(i) not in asked.exclude:
            marks = bad_cells(table.name(i), table.cells[i], table.where, table.notes)
            bad |= {column: bad.get(column, False) | marks for column in columns}
            if len(columns) > 1 and marks.any():
                table.notes.append(f"Took {table.name(i)} as the quality of the whole row (--exclude ignores it).")
    for i in block.columns:
        if i not in judged:
            name = table.name(i)
            if (i in bad or not wide) and not asked.wants(name):
                name = _stem(name)
            name = name if wide else _pair_name(table, i, name, block)
            yield _TagCells(replace(table.headings[i], name=name), table.cells[i], block, bad.get(i), wide)


def _stem(name: str) -> str:
    """The tag in a heading such as `TI101.Value`."""
    found = _SUFFIX.fullmatch(name)
    return found[1] if found and found[2] not in words.QUALITY else name


def _quality_columns(table: ExportTable, block: TimedColumns, asked: WantedNames) -> dict[int, list[int]]:
    """Each quality column, with the columns that it speaks of. `Status` may also be a machine's state."""
    owners = {_stem(table.name(i)): i for i in block.columns}
    free = [i for i in block.columns if not asked.wants(table.name(i))]
    bare = [i for i in free if table.name(i) in words.QUALITY]
    others = [i for i in block.columns if i not in bare]
    judged = {}
    for i in free:
        cells, found = table.cells[i], _SUFFIX.fullmatch(table.name(i))
        if found and found[2] in words.QUALITY and found[1] in owners:
            if found[2].lower() != "status" or is_quality(cells):
                judged[i] = [owners[found[1]]]
        elif i in bare and others and others[0] < i:
            expected = len(others) == 1 or len(bare) > 1 or block.arrived is not None
            if is_quality(cells) or (expected and cells.n_unique() <= min(8, len(cells) / 2 + 1)):
                judged[i] = [max(other for other in others if other < i)] if len(bare) > 1 else others
    return judged


def _pair_name(table: ExportTable, column: int, name: str, block: TimedColumns) -> str:
    """PI DataLink heads a pair with the tag over the times, and nothing or a count over the values."""
    over = table.name(column - 1) if column == block.columns[0] else ""
    nameless = not name or name in words.VALUE or name.isdigit()
    return over if nameless and over and over not in words.TIME else name


def _long(
    table: ExportTable, block: TimedColumns, keys: KeyColumns, names: pl.Series, asked: WantedNames
) -> Iterator[_TagCells]:
    cells = pl.select(pl.coalesce(table.cells[i] for i in keys.values)).to_series()
    side = [i for i in block.columns if i not in (keys.tag, *keys.places, *keys.values)]
    free = [i for i in side if table.cells[i].count() and table.name(i) not in (*asked.exclude, *asked.names)]
    marks = [i for i in free if table.name(i) in words.QUALITY or words.QUALITYLIKE.within(table.name(i))]
    marks = marks or [i for i in free if is_quality(table.cells[i]) and 2 * table.cells[i].count() > len(cells)]
    marks = [i for i in marks if "detail" not in table.name(i).lower()] or marks
    if any("opc" in table.name(i).lower() for i in marks):
        marks = [i for i in marks if "opc" in table.name(i).lower()]
    real = ~names.str.starts_with("$RT_").fill_null(True) & pl.Series(block.times != NO_TIME)  # WinCC's own markers
    bad = np.zeros(len(cells), bool)
    for i in marks:
        bad |= bad_cells(table.name(i), table.cells[i].set(~real, None), table.where, table.notes)
    about = [next((i for i in side if table.name(i) in kind), None) for kind in (words.UNIT, words.DESCRIPTION)]
    for name, rows in _groups(table, block, names, 1):
        if not name.startswith("$RT_"):
            units, descriptions = (
                [] if i is None else table.cells[i].gather(rows).drop_nulls().unique(maintain_order=True).to_list()
                for i in about
            )
            if len({words.folded(unit) for unit in units}) > 1 and asked.wants(name):
                raise UserError(
                    f"{table.where}: {name} is given in several units ({', '.join(units[:4])}); export it in one"
                )
            heading = Heading(name, next(iter(units), ""), next(iter(descriptions), ""))
            yield _TagCells(heading, cells.gather(rows), _rows(block, rows), bad[rows], False)
    for i in side:
        if asked.wants(table.name(i)):
            yield _TagCells(table.headings[i], table.cells[i], block, None, False)
    unused = [
        table.name(i) for i in side if i not in (*marks, *about) and table.name(i) and not asked.wants(table.name(i))
    ]
    table.notes.append(
        f"Read as a list with the tag in {table.name(keys.tag or 0)} and the value in {table.name(keys.values[0])}"
        + (f"; left out {', '.join(unused)}." if unused else ".")
    )


def _groups(
    table: ExportTable, block: TimedColumns, names: pl.Series, each: int
) -> list[tuple[str, NDArray[np.int64]]]:
    rows = pl.DataFrame({"name": names}).with_row_index("row").filter(block.times != NO_TIME)
    unnamed = rows["name"].null_count()
    if unnamed:
        table.notes.append(f"Left out rows that name no tag: {unnamed:,}.")
    groups = rows.drop_nulls().group_by("name", maintain_order=True).agg("row")
    if len(groups) * each > MAX_TAGS:
        raise UserError(f"{table.where} holds over {MAX_TAGS:,} tags; export only those that the sensor needs")
    return [
        (tidy(name), rows.to_numpy().astype(np.int64)) for name, rows in zip(groups["name"], groups["row"], strict=True)
    ]


def _rows(block: TimedColumns, rows: NDArray[np.int64]) -> TimedColumns:
    sampled, arrived = (None if times is None else times[rows] for times in (block.sampled, block.arrived))
    return TimedColumns(block.columns, block.times[rows], sampled, arrived)


def _named_apart(tags: list[_TagCells], table: ExportTable) -> list[_TagCells]:
    """A column exported twice counts once. Different columns under one name are numbered, so none passes for it."""
    alike: dict[str, list[_TagCells]] = {}
    kept = []
    for tag in tags:
        earlier = alike.setdefault(tag.heading.name, [])
        if not tag.heading.name:
            table.notes.append("Left out columns that have no name.")
        elif earlier and (not tag.cells.count() or any(_same(tag, other) for other in earlier[:3])):
            table.notes.append(f"Left out a copy of column {tag.heading.name}.")
        else:
            earlier.append(tag)
            kept.append(tag)
    seen: Counter[str] = Counter()
    for i, tag in enumerate(kept):
        name = tag.heading.name
        places = {other.place for other in alike[name]} - {""}
        if len(places) == len(alike[name]) > 1:
            kept[i] = replace(tag, heading=replace(tag.heading, name=f"{tag.place}/{name}"))
        elif len(alike[name]) > 1:
            seen[name] += 1
            kept[i] = replace(tag, heading=replace(tag.heading, name=f"{name} #{seen[name]}"))
    table.notes += [
        f"{count} different columns are named {name}: they are {name} #1 and so on." for name, count in seen.items()
    ]
    return kept


def _same(one: _TagCells, other: _TagCells) -> bool:
    return (
        one.place == other.place
        and one.cells.equals(other.cells)
        and np.array_equal(one.block.times, other.block.times)
    )
