"""Files to a record."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from tagcast.adapters.files.reading import Reading
from tagcast.errors import UserError
from tagcast.events import Record, Series


def read_record(
    paths: Sequence[Path],
    labs: Sequence[str],
    *,
    inputs: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    labels: Sequence[str] = (),
    reading: Reading = Reading(),
) -> Record:
    """Read plain CSV files whose first column holds ISO times."""
    try:
        table = pl.concat([pl.read_csv(path, infer_schema=False) for path in paths], how="diagonal")
        clock = table.columns[0]
        table = table.with_columns(pl.col(clock).str.to_datetime(time_zone="UTC").dt.epoch("ms")).sort(clock)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise UserError(f"cannot read {paths[0]}: {error}") from error
    times = table[clock].to_numpy()
    series = {}
    for name in dict.fromkeys([*(table.columns[1:] if inputs is None else inputs), *labs, *labels]):
        if name not in table.columns:
            raise UserError(f"no column {name!r} in {paths[0]}")
        values = table[name].cast(pl.Float64, strict=False).to_numpy()
        keep = np.isfinite(values) if name in labs else table[name].is_not_null().to_numpy()
        if name not in exclude:
            text = table[name].filter(keep).to_list() if name in labels else None
            series[name] = Series(times[keep], values[keep], text)
    return Record(series, np.unique(times))
