"""Users' own tables, such as those of pandas and polars, to polars and back."""

from dataclasses import dataclass
from typing import Any

import narwhals as nw
import polars as pl

from tagcast.errors import UserError


@dataclass(frozen=True)
class TableKind:
    """What a user's table was like, so that results come back the same way."""

    library: nw.Implementation
    zone: str | None  # of its times; None if they name none

    def table(self, frame: pl.DataFrame, times: tuple[str, ...] = ()) -> Any:
        """`times` are the columns that hold milliseconds since 1970."""
        times = tuple(name for name in times if name in frame.columns)
        frame = frame.fill_nan(None).with_columns(
            pl.col(times).cast(pl.Int64).cast(pl.Datetime("ms")).dt.cast_time_unit("us")
        )
        if self.library is nw.Implementation.POLARS:
            table: Any = nw.from_native(frame)
        else:
            table = nw.from_dict({column.name: column.to_numpy() for column in frame}, backend=self.library)  # type: ignore[arg-type]
        if self.zone and times:
            table = table.with_columns(nw.col(*times).dt.replace_time_zone("UTC").dt.convert_time_zone(self.zone))
        return table.to_native()


def to_polars(table: Any, zone_given: bool) -> tuple[pl.DataFrame, TableKind]:
    """An index of times, or one with a name, becomes a column. NaN is an empty cell."""
    if not nw.dependencies.is_into_dataframe(table := table.collect() if isinstance(table, pl.LazyFrame) else table):
        raise UserError(f"expected a pandas or polars table, got a {type(table).__name__}")
    try:
        index = nw.maybe_get_index(nw.from_native(table))
        if index is not None and (any(index.names) or index.dtype.kind == "M"):
            table = table.reset_index(drop=set(index.names) <= set(table.columns))  # type: ignore[attr-defined]
        frame = nw.from_native(table, eager_only=True)
    except (nw.exceptions.DuplicateError, ValueError) as error:
        raise UserError(f"the table: {error}") from None
    zones = [kind.time_zone for kind in frame.schema.values() if isinstance(kind, nw.Datetime)]
    # Times without a zone come back without one, unless they were shifted.
    zone = (zones[0] or ("UTC" if zone_given else None)) if zones else "UTC"
    if isinstance(table, pl.DataFrame):
        columns = table
    else:
        columns = pl.DataFrame({str(column.name): _column(column) for column in frame.iter_columns()})
    return columns.fill_nan(None), TableKind(frame.implementation, zone)


def _column(column: nw.Series[Any]) -> pl.Series:
    """Goes through numpy and lists, since the libraries' own conversion needs pyarrow."""
    kind = column.dtype
    if isinstance(kind, nw.Datetime):
        plain = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None) if kind.time_zone else column
        times = pl.Series(plain.to_numpy().astype("datetime64[ms]"))
        return times.dt.replace_time_zone("UTC") if kind.time_zone else times
    if kind.is_float():
        return pl.Series(column.to_numpy(), dtype=pl.Float64)
    cells = zip(column.to_list(), column.is_null().to_list(), strict=True)
    return pl.Series([None if empty else str(cell) for cell, empty in cells], dtype=pl.String)
