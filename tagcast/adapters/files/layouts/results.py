"""A lab's column as a table of all that its rows say: results, cancellations and blanks."""

import numpy as np
import polars as pl

from tagcast.adapters.files.cells import words
from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.cells.numbers import NumberColumn
from tagcast.adapters.files.cells.quality import BAD
from tagcast.adapters.files.layouts.keys import SAMPLE_ID
from tagcast.adapters.files.tables.timing import TimedColumns
from tagcast.times import HOUR

_MIN_FILLED = 0.5  # of a wide table's rows, for it to have a row for each sample
_MAX_MOVED, _MAX_MOVED_SHARE = 2, 0.2  # of the ids, that may be corrected in both time and value
_NEXT_DAY = 12 * HOUR  # a short id that comes back after this has started again

NO_IDS = pl.lit(None, pl.String).alias("sample_id")


def lab_rows(
    cells: pl.Series, numbers: NumberColumn, flaws: pl.Series | None, block: TimedColumns, wide: bool
) -> pl.DataFrame:
    """The rows in the order of the file, turned round if the newest came first.

    | Column | Holds |
    |---|---|
    | time, local, reported | The sample time, the same as written if it names no zone, and the result time |
    | value, text | The number, and the cell where it is none |
    | flaw | As `find_flaws` gives it |
    | sample_id, label NAME | The LIMS's id, and each wanted label of the row, such as its heat |
    | in_lab_table | Whether the headings or the limits, such as <0.05, are those of a lab's table |
    | among_others | Whether it fills a wide table together with other columns |
    | is_opening | Whether it may only be the value from before, with which a historian opens its export |
    | is_gap | Whether the cell is empty only because the row is about something else |
    """
    times = block.times if block.sampled is None else block.sampled
    labels = block.ids.drop(SAMPLE_ID, strict=False)
    is_dense = cells.count() >= _MIN_FILLED * (block.times != NO_TIME).sum()
    value = pl.Series(numbers.values, nan_to_null=True)
    text = cells.set(value.is_not_null(), None)
    cancelling = [cell for cell in text.drop_nulls().unique().head(100) if words.CANCELLED.within(cell)]
    rows = pl.DataFrame({"time": times, "local": block.local, "value": value, "text": text}).with_columns(
        pl.col("local").replace(NO_TIME, None),
        reported=pl.lit(None, pl.Int64) if block.arrived is None else pl.Series(block.arrived).replace(NO_TIME, None),
        flaw=pl.when(pl.col("text").is_in(cancelling)).then(pl.lit(BAD)).otherwise(pl.lit(flaws, pl.String)),
        sample_id=block.ids.get_column(SAMPLE_ID, default=pl.lit(None, pl.String)),
        in_lab_table=pl.lit(block.names_samples or 2 * numbers.limits > cells.count()),
        is_opening=pl.col("time") == (NO_TIME if block.opening is None or block.names_samples else block.opening),
        among_others=pl.lit(bool(wide and is_dense and len(block.columns) > 1)),
        **{f"label {name}": labels[name] for name in labels.columns},
    )
    # Between a historian's samples the cell is empty too, as it is in the report of another test.
    shows_blanks = not wide or len(block.columns) == 1 or is_dense or (cells.count() and block.names_samples)
    rows = rows.with_columns(is_gap=cells.is_null() & (not shows_blanks)).filter(pl.col("time") != NO_TIME)
    order = rows["time"].to_numpy()
    newest_first = len(order) and order[0] > order[-1] and np.sign(np.diff(order)).sum() < 0
    return rows.reverse() if newest_first else rows


def ids_start_again(rows: pl.DataFrame) -> bool:
    """Whether the sample ids come back with other times and values, and so name no sample for good."""
    named = rows.select("sample_id", "time", "value").drop_nulls()
    by_id = named.group_by("sample_id").agg(
        again=pl.min_horizontal(pl.col("time").n_unique(), pl.col("value").n_unique()) - 1,
        span=pl.col("time").max() - pl.col("time").min(),
    )
    back = by_id.filter(pl.col("again") > 0)
    is_daily = back["sample_id"].filter(back["span"] > _NEXT_DAY).str.contains("^[^0-9]*[0-9]{1,2}$").any()
    return is_daily or back["again"].sum() > max(_MAX_MOVED, _MAX_MOVED_SHARE * len(by_id))


def with_stamps(rows: pl.DataFrame) -> pl.DataFrame:
    """With the column `stamp`: the local time, a millisecond later where it comes for the second time in autumn."""
    return rows.with_columns(stamp=pl.col("local") + (pl.col("time") > pl.col("time").min().over("local")))


def sample_key(rows: pl.DataFrame) -> pl.Expr:
    """What the source calls each row's sample. Whether different keys mean one sample is for the sensor to say."""
    parts = [pl.col(name).cast(pl.String) for name in ("heat", "time") if name in rows.columns]
    return pl.coalesce("sample_id", pl.concat_str(pl.lit("at"), *parts, separator=" ", ignore_nulls=True))


def apply_cancellations(rows: pl.DataFrame, in_order: bool = True) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The good rows that no later row takes back, and the last row of each sample that has none of those.

    A row that is not good takes back the same value, and any if it has none itself. So a retest that failed takes
    back nothing, nor does one that is awaited. Rows without result times are earlier or later only if `in_order`.
    """
    is_good = pl.col("value").is_not_null() & pl.col("flaw").is_null()
    if rows.select(is_good.all()).item():
        return rows, rows.clear()
    keyed = rows.with_row_index("row").with_columns(key=sample_key(rows))
    good, others = keyed.filter(is_good), keyed.filter(~is_good).sort("reported", "row")
    by_report = pl.col("reported_other") > pl.col("reported")
    by_order = pl.lit(in_order) & pl.col("flaw_other").is_not_null() & (pl.col("row_other") > pl.col("row"))
    taken_back = good.join(others.unique(["key", "value"], keep="last"), on="key", suffix="_other").filter(
        pl.when(pl.col("reported_other") != pl.col("reported")).then(by_report).otherwise(by_order),
        (pl.col("value_other") == pl.col("value")).fill_null(True),
    )
    good = good.join(taken_back, on="row", how="anti", maintain_order="left")
    others = others.join(good, on="key", how="anti", maintain_order="left")
    return good.select(rows.columns), others.unique("key", keep="last", maintain_order=True).select(rows.columns)
