"""Wide, long and paired tables, each turned into the same thing: one column of timed values for each tag."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.cells.numbers import read_numbers
from tagcast.adapters.files.cells.quality import find_flaws, guess_good, is_quality
from tagcast.adapters.files.layouts.columns import TagCells, TagColumn, build_column
from tagcast.adapters.files.layouts.keys import SAMPLE_ID, KeyColumns, constant_place, find_keys, row_ids
from tagcast.adapters.files.tables.finder import side_by_side
from tagcast.adapters.files.tables.header import Heading, tidy
from tagcast.adapters.files.tables.table import ExportTable
from tagcast.adapters.files.tables.timing import TimedColumns, blocks, pairs
from tagcast.adapters.files.wanted import WantedNames
from tagcast.errors import UserError
from tagcast.read_options import ReadOptions

MAX_TAGS = 5_000
_MAX_QUALITIES = 8  # a column with more different cells holds measurements

_SUFFIX = re.compile(r"(.+?)[ ._:/-]+\(?(value ?y?|quality|status|validity|wert|qualität)\)?", re.IGNORECASE)


def read_columns(table: ExportTable, order: str, asked: WantedNames, reading: ReadOptions) -> list[TagColumn]:
    parts = side_by_side(table, reading.time_column)
    tags = []
    for part in parts:
        point = constant_place(part)
        for tag in _tags(part, order, asked, reading, alone=len(parts) == 1):
            title = tag.heading.description if len(parts) > 1 and not point else ""
            tags.append(replace(tag, heading=replace(tag.heading, group=tag.heading.group or title, point=point)))
    tags = _named_apart(tags, table, asked)
    numbers = read_numbers([(tag.heading.name, tag.cells) for tag in tags], table.separator, reading.decimal)
    for tag, values in zip(tags, numbers, strict=True):
        if values.ambiguity and asked.may_need(tag.heading.name):
            raise UserError(f"{table.where}: {values.ambiguity}")
    table.notes += [each.note for each in numbers if each.note]
    return [build_column(table.where, tag, values, asked) for tag, values in zip(tags, numbers, strict=True)]


def _tags(table: ExportTable, order: str, asked: WantedNames, reading: ReadOptions, alone: bool) -> Iterator[TagCells]:
    keys = KeyColumns() if pairs(table) else find_keys(table, asked, reading)
    names = keys.names(table, asked)
    groups = None if names is None else names.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    found = blocks(table, order, reading, groups)
    for timed in found:
        block = replace(timed, ids=row_ids(table, timed.columns, asked))
        if names is None:
            yield from _wide(table, block, asked, reading, wide=len(found) == 1 and (alone or len(block.columns) > 2))
        elif keys.tag is not None:
            block = replace(block, names_samples=block.names_samples or table.name(keys.tag) in words.COMPONENT)
            yield from _long(table, block, keys, names, asked, reading)
        else:
            columns = [i for i in block.columns if i not in keys.places]
            whole = list(_wide(table, replace(block, columns=columns), asked, reading, wide=True))
            for place, rows in _groups(table, block, names, len(whole)):
                part = block.rows(rows)
                for tag in whole:
                    heading = replace(tag.heading, name=f"{place}/{tag.heading.name}")
                    flaws = None if tag.flaws is None else tag.flaws.gather(rows)
                    yield TagCells(heading, tag.cells.gather(rows), part, flaws, True)


def _wide(
    table: ExportTable, block: TimedColumns, asked: WantedNames, reading: ReadOptions, wide: bool
) -> Iterator[TagCells]:
    judged = _quality_columns(table, block, asked, reading)
    flaws: dict[int, list[pl.Series]] = {}
    for i, columns in judged.items():
        if table.name(i) not in asked.exclude:
            found = _flaws(table, i, block.times != NO_TIME, asked, reading)
            for column in columns:
                flaws.setdefault(column, []).append(found)
            if len(columns) > 1 and found.count():
                table.notes.append(f"Took {table.name(i)} as the quality of the whole row (--exclude ignores it).")
    for i in block.columns:
        if i not in judged:
            name = table.name(i)
            if (i in flaws or not wide) and not asked.wants(name):
                name = _stem(name)
            name = name if wide else _pair_name(table, i, name, block)
            yield TagCells(replace(table.headings[i], name=name), table.cells[i], block, _worst(flaws.get(i, [])), wide)


def _flaws(
    table: ExportTable, column: int, real: NDArray[np.bool_], asked: WantedNames, reading: ReadOptions
) -> pl.Series:
    """What a quality column says of the `real` rows, which footers and markers are not."""
    name, cells = table.name(column), table.cells[column].set(pl.Series(~real), None)
    good = guess_good(name, cells.filter(real), reading.good, table.where, table.notes) if asked.whole else reading.good
    flaws = find_flaws(name, cells, good).set(pl.Series(~real), None)
    # A few codes beside the one that was taken for good need no word each.
    unknown = flaws.filter(flaws.str.contains(r"\pL")).unique().sort().head(5)
    if len(unknown):
        table.notes.append(f"Not known to mean good, in column {name}: {', '.join(unknown)} (--good says otherwise).")
    return flaws


def _worst(flaws: list[pl.Series]) -> pl.Series | None:
    """Of several quality columns. The flaw that is known to be bad sorts first."""
    return pl.select(pl.min_horizontal(*map(pl.lit, flaws))).to_series() if flaws else None


def _stem(name: str) -> str:
    """The tag in a heading such as `TI101.Value`."""
    found = _SUFFIX.fullmatch(name)
    return found[1] if found and found[2] not in words.QUALITY else name


def _quality_columns(
    table: ExportTable, block: TimedColumns, asked: WantedNames, reading: ReadOptions
) -> dict[int, list[int]]:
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
            of_lab = block.arrived is not None or block.names_samples or SAMPLE_ID in block.ids.columns
            expected = len(others) == 1 or len(bare) > 1 or of_lab or reading.good is not None
            said = cells.drop_nulls().unique()
            is_verdict = len(said) <= _MAX_QUALITIES and any(
                cell in words.APPROVED or words.CANCELLED.within(cell) for cell in said
            )
            few = len(said) <= min(_MAX_QUALITIES, len(cells) / 2 + 1) or not said.str.contains("[0-9]").any()
            if is_quality(cells) or is_verdict or (expected and few):
                judged[i] = [max(other for other in others if other < i)] if len(bare) > 1 else others
    return judged


def _pair_name(table: ExportTable, column: int, name: str, block: TimedColumns) -> str:
    """PI DataLink heads a pair with the tag over the times, and nothing or a count over the values."""
    over = table.name(column - 1) if column == block.columns[0] else ""
    nameless = not name or name in words.VALUE or name.isdigit()
    return over if nameless and over and over not in words.TIME else name


def _long(
    table: ExportTable,
    block: TimedColumns,
    keys: KeyColumns,
    names: pl.Series,
    asked: WantedNames,
    reading: ReadOptions,
) -> Iterator[TagCells]:
    cells = pl.select(pl.coalesce(table.cells[i] for i in keys.values)).to_series()
    side = [i for i in block.columns if i not in (keys.tag, *keys.places, *keys.values)]
    free = [i for i in side if table.cells[i].count() and table.name(i) not in (*asked.exclude, *asked.names)]
    marks = [i for i in free if table.name(i) in words.QUALITY or words.QUALITYLIKE.within(table.name(i))]
    marks = marks or [i for i in free if is_quality(table.cells[i]) and 2 * table.cells[i].count() > len(cells)]
    marks = [i for i in marks if "detail" not in table.name(i).lower()] or marks
    if any("opc" in table.name(i).lower() for i in marks):
        marks = [i for i in marks if "opc" in table.name(i).lower()]
    is_marker = names.str.starts_with("$RT_").fill_null(True).to_numpy()  # WinCC's own
    flaws = _worst([_flaws(table, i, ~is_marker & (block.times != NO_TIME), asked, reading) for i in marks])
    about = [next((i for i in side if table.name(i) in kind), None) for kind in (words.UNIT, words.DESCRIPTION)]
    groups = [(name, rows) for name, rows in _groups(table, block, names, 1) if not name.startswith("$RT_")]
    firsts = {int(block.times[rows].min()) for _, rows in groups}
    if len(firsts) == 1 < len(groups) and max(len(rows) for _, rows in groups) > 2:
        block = replace(block, opening=firsts.pop())
    for name, rows in groups:
        units, descriptions = (
            [] if i is None else table.cells[i].gather(rows).drop_nulls().unique(maintain_order=True).to_list()
            for i in about
        )
        if len({words.folded(unit) for unit in units}) > 1 and asked.wants(name):
            raise UserError(
                f"{table.where}: {name} is given in several units ({', '.join(units[:4])}); export it in one"
            )
        heading = Heading(name, next(iter(units), ""), next(iter(descriptions), ""))
        yield TagCells(heading, cells.gather(rows), block.rows(rows), None if flaws is None else flaws[rows], False)
    for i in side:
        if asked.wants(table.name(i)):
            yield TagCells(table.headings[i], table.cells[i], block, None, False)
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


def _named_apart(tags: list[TagCells], table: ExportTable, asked: WantedNames) -> list[TagCells]:
    """A column exported twice counts once. Different columns under one name get their place, or else a number."""
    alike: dict[str, list[TagCells]] = {}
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
        heading = tag.heading
        namesakes = alike[heading.name]
        places = [other.heading.place for other in namesakes]
        if len(set(places)) > 1 or asked.wants(heading.full_name):
            heading = replace(heading, name=heading.full_name)
        elif table.sheet and asked.wants(f"{table.sheet}/{heading.name}"):
            heading = replace(heading, name=f"{table.sheet}/{heading.name}", group=table.sheet)
        if places.count(tag.heading.place) > 1:
            seen[heading.name] += 1
            heading = replace(heading, name=f"{heading.name} #{seen[heading.name]}")
        kept[i] = replace(tag, heading=heading)
    table.notes += [
        f"{count} different columns are named {name}: they are {name} #1 and so on." for name, count in seen.items()
    ]
    return kept


def _same(one: TagCells, other: TagCells) -> bool:
    return (
        one.heading.place == other.heading.place
        and one.cells.equals(other.cells)
        and np.array_equal(one.block.times, other.block.times)
    )
