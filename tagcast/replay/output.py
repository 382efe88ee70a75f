"""What a replay leaves behind: its CSV files, and a primed store."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from tagcast.adapters.files import write_table
from tagcast.config import Plant
from tagcast.errors import UserError
from tagcast.events import STATUSES
from tagcast.replay.backtest import Backtest
from tagcast.times import SECOND

if TYPE_CHECKING:
    from tagcast.store import Store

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
                )
            )
    return _in_time_order(frames)


def advice_table(backtests: Sequence[Backtest]) -> pl.DataFrame:
    frames = [pl.DataFrame(block.columns()) for each in backtests for block in each.advice]
    return _in_time_order(frames or [pl.DataFrame(schema=["time", "sensor", "tag", "current", "advised", "status"])])


def _in_time_order(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal_relaxed").sort("time", maintain_order=True)


def refuse_to_overwrite(store: Store, plant: Plant) -> None:
    """Priming over a sensor's own results would mix two histories."""
    if used := [name for name, sensor in plant.sensors.items() if store.has_results(name, sensor.lab)]:
        raise UserError(
            f"{store.path} already holds lab results for {', '.join(used)}. `tagcast import` adds history to them; "
            "to prime the other sensors, name those with --sensors"
        )


def prime(store: Store, backtests: Sequence[Backtest], retention: int) -> None:
    with store.transaction():
        for each in backtests:
            assert each.snapshot and each.snapshot.state, "the backtest must be run with keep=True"
            store.save_snapshot(each.name, each.snapshot)
            save_recent_forecasts(store, each, retention)
            store.cache.write(each.name, each.fitted)


def save_recent_forecasts(store: Store, backtest: Backtest, retention: int) -> None:
    """So that a new sensor's trend is not empty. Call it inside a transaction."""
    since = max((int(block.times[-1]) for block in backtest.forecasts[-1:]), default=0) - retention
    store.save_messages(message for block in backtest.forecasts if block.times[-1] >= since for message in block)
