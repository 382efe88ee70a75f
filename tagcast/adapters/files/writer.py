"""Tables and records as CSV that any spreadsheet opens safely."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.times import SECOND

Cells = Sequence[Any] | NDArray[Any] | pl.Series

_FORMULA = r"^(?:[\t\r]|\s*[=+\-@＝＋－＠])"
_NUMBER = r"^[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?$"


def write_table(
    columns: Mapping[str, Cells], target: Path | BinaryIO, times: Collection[str] = ("time",), header: bool = True
) -> None:
    """Write columns as CSV in UTF-8. The columns named in `times` hold milliseconds since 1970.

    >>> import io
    >>> out = io.BytesIO()
    >>> write_table({"time": [0], "value": [float("nan")], "note": ["=1+1"]}, out)
    >>> print(out.getvalue().decode(), end="")
    time,value,note
    1970-01-01T00:00:00Z,,'=1+1
    """
    table = pl.DataFrame(
        [_column(cells, name in times).alias(str(i)) for i, (name, cells) in enumerate(columns.items())]
    )
    names = _as_text(pl.Series(list(columns), dtype=pl.String))
    try:
        with target.open("wb") if isinstance(target, Path) else nullcontext(target) as out:
            if header:
                names.to_frame().transpose().write_csv(out, include_header=False)
            table.write_csv(out, include_header=False)
    except OSError as error:
        where = target if isinstance(target, Path) else getattr(target, "name", "the table")
        raise UserError(f"cannot write {where}: {error.strerror or error}") from error


def write_record(record: Record, path: Path) -> None:
    """Write a record as one wide table, with lab results at their sample time."""
    times = np.unique(np.concatenate([record.rows, *(series.times for series in record.series.values())]))
    clock = "time"
    while clock in record.series:
        clock += "_"
    columns: dict[str, Cells] = {clock: times}
    for name, series in record.series.items():
        # Of two entries for one time, the later one is the correction.
        source = np.full(len(times), -1)
        np.maximum.at(source, np.searchsorted(times, series.times), np.arange(len(series.times)))
        cells = pl.Series(series.values) if series.labels is None else pl.Series(series.labels, dtype=pl.String)
        columns[name] = cells.gather(pl.Series(source).replace(-1, None))
    write_table(columns, path, times=(clock,))


def _column(cells: Cells, is_time: bool) -> pl.Series:
    column = cells if isinstance(cells, pl.Series) else pl.Series(cells, strict=False)
    if column.dtype == pl.Object:
        column = pl.Series(column.to_list(), strict=False)
    if column.dtype.is_float():
        column = column.fill_nan(None)
    if is_time:
        return _iso(column.cast(pl.Int64))
    if column.dtype in (pl.String, pl.Categorical, pl.Enum):
        return _as_text(column.cast(pl.String))
    return column


def _iso(millis: pl.Series) -> pl.Series:
    fraction = "%.3f" if (millis % SECOND != 0).any() else ""
    return millis.cast(pl.Datetime("ms")).dt.to_string(f"%Y-%m-%dT%H:%M:%S{fraction}Z")


def _as_text(cells: pl.Series) -> pl.Series:
    """An apostrophe in front keeps a spreadsheet from running a cell as a formula."""
    runs = cells.str.contains(_FORMULA)
    if runs.any():
        cells = ("'" + cells).zip_with(runs & ~cells.str.contains(_NUMBER), cells)
    return cells.replace("", None)
