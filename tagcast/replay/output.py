"""What a replay leaves behind: its CSV files."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from tagcast.adapters.files import write_table
from tagcast.control import AdviceBlock
from tagcast.events import STATUSES
from tagcast.replay.backtest import Backtest
from tagcast.times import SECOND

TIME_COLUMNS = ("time", "valid_until")  # in the tables, they hold milliseconds since 1970


def write_forecasts(backtests: Sequence[Backtest], path: Path) -> None:
    write_table(forecast_table(backtests).to_dict(), path, times=TIME_COLUMNS)


def write_advice(backtests: Sequence[Backtest], path: Path) -> None:
    write_table(advice_table(backtests).to_dict(), path, times=TIME_COLUMNS)


def forecast_table(backtests: Sequence[Backtest]) -> pl.DataFrame:
    whole = all(horizon % SECOND == 0 for each in backtests for horizon in each.config.all_horizons)
    frames = []
    for each in backtests:
        for horizon in each.config.all_horizons:
            columns = each.columns(horizon)
            del columns["reasons"]
            texts = {name: pl.Series(columns.pop(name).tolist(), dtype=pl.String) for name in ("reason", "heat")
                     if name in columns}  # fmt: skip
            frames.append(
                pl.DataFrame(columns | texts).select(
                    "time",
                    pl.lit(each.name).alias("sensor"),
                    pl.lit(horizon // SECOND if whole else horizon / SECOND).alias("horizon"),
                    *("value", "lower", "upper"),
                    pl.Series("status", STATUSES).gather(columns["status"]),
                    *texts,
                    *(["off_spec"] if each.config.spec else []),
                    "sample_due",
                )
            )
    return _in_time_order(frames)


def advice_table(backtests: Sequence[Backtest]) -> pl.DataFrame:
    by_setpoint: dict[tuple[str, str], list[AdviceBlock]] = {}
    for block in (block for each in backtests for block in each.advice):
        by_setpoint.setdefault((block.sensor, block.tag), []).append(block)
    frames = [pl.DataFrame(AdviceBlock.joined(blocks).columns()) for blocks in by_setpoint.values()]
    return _in_time_order(frames or [pl.DataFrame(schema=["time", "sensor", "tag", "current", "advised", "status"])])


def _in_time_order(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    table = pl.concat(frames, how="diagonal_relaxed")
    return table if table["time"].is_sorted() else table.sort("time", maintain_order=True)
