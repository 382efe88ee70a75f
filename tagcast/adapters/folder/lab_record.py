"""One lab's rows from all files of a folder, as one record."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells.quality import BAD
from tagcast.adapters.files.filling import FASTEST_LAB, Filling, find_samples
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.adapters.files.layouts.results import NO_IDS, apply_cancellations, ids_start_again, sample_key, with_stamps
from tagcast.adapters.files.wanted import plain_name
from tagcast.adapters.polling.rows import Row, rows_of, unreadable_result

_SAID = ["time", "value", "flaw", "heat", "reported", "sample_id", "held"]
_MAX_ROWS = 200_000  # that are kept to compare the next files with; a few months of a row each minute


class LabRecord:
    """Remembers the rows of files that were since replaced or moved away, so the cut into files does not matter."""

    def __init__(self, name: str, heat: str | None) -> None:
        """`heat` names the column with each result's heat, if there is one."""
        self._name, self._heat_column = name, f"label {plain_name(heat or '')}"
        self._rows = pl.DataFrame()
        self._added: list[pl.DataFrame] = []
        self._given: pl.DataFrame | None = None
        self._points: set[str] = set()
        self._ids_start_again = False
        self.fault: str | None = None

    def add(self, columns: list[TagColumn], file: str, revised: int) -> None:
        self._points |= {column.heading.point for column in columns} - {""}
        # An empty cell takes a result back for sure where the same file had one.
        earlier = self._rows.filter(file=file)["time"].to_list() if len(self._rows) else []
        for rows in (column.results for column in columns if column.results is not None):
            heats = rows.get_column(self._heat_column, default=pl.lit(None, pl.String))
            rows = rows.with_columns(heat=heats, file=pl.lit(file), revised=pl.lit(revised, pl.Int64))
            self._added.append(rows.filter(~pl.col("is_gap") | pl.col("time").is_in(earlier)))

    def take_changes(self, process: NDArray[np.int64] | None) -> list[Row]:
        """A row for each sample of which the record now says something else. `process` are the inputs' times."""
        if not self._added:
            return []
        if len(self._points) > 1 and "/" not in self._name:
            names = " or ".join(f'name = "{point}/{self._name}"' for point in sorted(self._points))
            self.fault, self._added = f"the files hold {self._name} of several sample points; give {names}", []
            return []
        rows = with_stamps(pl.concat([self._rows, *self._added], how="diagonal"))
        self._ids_start_again |= ids_start_again(rows)
        if self._ids_start_again:
            rows = rows.with_columns(NO_IDS)
        rows = rows.filter(pl.col("revised") == pl.col("revised").max().over(sample_key(rows)))  # the file saved last
        rows = rows.unique(maintain_order=True, keep="last")
        good, others = apply_cancellations(rows)
        good = good.sort("reported", maintain_order=True).filter(sample_key(good).is_last_distinct())
        self.fault = unreadable_result(self._name, others.drop_nulls("text").select("time", "text").rows())
        samples, filled_in = _find_samples(good.sort("time", maintain_order=True), others, process)
        changes = samples
        if self._given is not None:
            # What passed for a sample may since have turned out to be filled in. The sensor itself moves a held
            # result back to where its value first shows.
            mistaken = filled_in.join(self._given, on="key", how="semi")
            mistaken = mistaken.join(self._given.filter("held"), on=["key", "value", "held"], how="anti")
            changes = pl.concat([samples.join(self._given, on=_SAID, how="anti", nulls_equal=True), mistaken])
        self._added, self._given = [], samples
        self._rows = rows if len(rows) <= _MAX_ROWS else rows.sort("time", maintain_order=True).tail(_MAX_ROWS // 2)
        return rows_of(self._name, changes.sort("time"))


def _find_samples(
    good: pl.DataFrame, others: pl.DataFrame, process: NDArray[np.int64] | None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that are about a sample, and those that a historian has filled in, marked for the sensor."""
    good, others = (each.with_columns(held=False, key=sample_key(each)) for each in (good, others))
    # A folder may hold both the LIMS's exports and the historian's, whose copies of the results are stamped later.
    reported, rest = good.filter(pl.col("reported").is_not_null()), good.filter(pl.col("reported").is_null())
    keep, filling = find_samples(rest, process)
    is_copy = np.zeros(len(rest), bool)
    if len(reported) and filling is not Filling.NONE:
        is_copy = (rest["time"] >= reported["time"].min()).to_numpy()
    if filling is Filling.HELD and rest["heat"].count():  # its heat tells a new result from the same value again
        keep |= rest["heat"].ne_missing(rest["heat"].shift()).to_numpy()
    elif filling is Filling.HELD:
        rest = rest.with_columns(held=True)
    elif filling is Filling.LINE:
        keep[0] = False  # after a restart, the record begins anywhere on a line
    else:
        rest = rest.with_columns(held=pl.col("is_opening") & pl.col("sample_id").is_null())
    if filling is not Filling.NONE and len(rest) > 1 and np.median(np.diff(rest["time"])) < FASTEST_LAB:
        others = others.filter(pl.col("in_lab_table") | pl.col("reported").is_not_null())  # the rest are lost links
    filled_in = rest.with_columns(flaw=pl.lit(BAD), held=pl.col("held") & ~pl.Series(is_copy))
    return pl.concat([reported, rest.filter(keep & ~is_copy), others]), filled_in.filter(~keep | is_copy)
