"""Fills a report from a replay."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tagcast.events import Record
from tagcast.reasons import Reason
from tagcast.replay import Backtest
from tagcast.report.content import Report, SensorHistory, TagLabel
from tagcast.report.document import save_report
from tagcast.report.episodes import Episode, find_outages
from tagcast.report.thinning import Columns


def write_report(
    backtests: Sequence[Backtest], record: Record, path: Path, zone: str | None = None, files: Sequence[Path] = ()
) -> None:
    """Times are shown in `zone`. Raises `UserError` if the file cannot be written."""
    save_report(replay_report(backtests, record, zone, files), path)


def replay_report(
    backtests: Sequence[Backtest], record: Record, zone: str | None = None, files: Sequence[Path] = ()
) -> Report:
    sensors = [_history(each, record) for each in backtests]
    names = [each.name for each in files]  # the folders are nobody's business once the report is passed on
    return Report("replay", int(record.rows[0]), int(record.rows[-1]), sensors, zone, names, record.notes)


def _history(backtest: Backtest, record: Record) -> SensorHistory:
    config = backtest.config
    return SensorHistory(
        backtest.name,
        config,
        labels={tag: TagLabel(series.unit, series.description) for tag, series in record.series.items()},
        results=backtest.results,
        forecasts={horizon: backtest.columns(horizon) for horizon in config.all_horizons},
        advice={move.tag: _advice(backtest, move.tag) for move in config.moves},
        faults=[Episode(Reason(each.fault, (each.tag,)), each.start, each.end) for each in backtest.faults],
        outages=find_outages(record.rows),
        summary=backtest.summary,
        gains=backtest.gains,
        suggestion=backtest.suggestion.sentence if backtest.suggestion else "",
        counts=backtest.counts,
    )


def _advice(backtest: Backtest, tag: str) -> Columns:
    blocks = [block for block in backtest.advice if block.tag == tag]
    kinds = {
        "times": np.int64,
        "current": float,
        "advised": float,
        "target": float,
        "status": np.int8,
        "reasons": object,
    }
    columns = {
        name: np.concatenate([np.empty(0, kind), *(getattr(block, name) for block in blocks)])
        for name, kind in kinds.items()
    }
    return {"time": columns.pop("times")} | columns
