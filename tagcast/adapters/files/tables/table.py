"""One table of an export, once its headings and its time columns are known."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells.stamps import DatePart, Stamps
from tagcast.adapters.files.tables.header import Heading


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """A time column, or a date column and a time column taken together."""

    names: tuple[str, ...]
    columns: tuple[int, ...]
    stamps: Stamps
    zone: str | None = None  # such as Europe/Berlin, where another column names it

    @property
    def name(self) -> str:
        return " ".join(self.names).strip()

    @property
    def is_local(self) -> bool:
        """Whether some of its stamps name no zone."""
        return self.zone is None and any(day and day.dates and day.offset is None for day in self.stamps.days)


@dataclass
class ExportTable:
    """Named columns of text. Tables that stand side by side share all but `columns` and `time_columns`."""

    where: str
    separator: str
    headings: list[Heading]
    cells: list[pl.Series]
    lines: NDArray[np.int64]  # each row's line in the file
    columns: list[int]
    time_columns: list[TimeColumn] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    zones_assumed: set[str] = field(default_factory=set)  # the time columns that were taken as UTC
    sheet: str | None = None

    def days(self) -> list[DatePart]:
        return [day for clock in self.time_columns for day in clock.stamps.days if day and day.dates]

    def name(self, column: int) -> str:
        return self.headings[column].name

    def value_columns(self) -> list[int]:
        timing = {column for clock in self.time_columns for column in clock.columns}
        return [i for i in self.columns if i not in timing and (self.name(i) or self.cells[i].count())]
