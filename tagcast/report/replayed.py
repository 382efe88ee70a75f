"""Fills a report from a replay."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tagcast.config import Tag
from tagcast.events import Record
from tagcast.reasons import Reason
from tagcast.replay import Backtest
from tagcast.report.content import Report, SensorHistory, TagLabel
from tagcast.report.document.assembly import save_report
from tagcast.report.trends.episodes import Episode, input_outages
from tagcast.report.trends.thinning import Columns


def write_report(
    backtests: Sequence[Backtest],
    record: Record,
    path: Path,
    zone: str | None = None,
    files: Sequence[Path] = (),
    tags: Mapping[str, Tag] | None = None,
) -> None:
    """Saves a `replay_report`. Raises `UserError` if the file cannot be written."""
    save_report(replay_report(backtests, record, zone, files, tags), path)


def replay_report(
    backtests: Sequence[Backtest],
    record: Record,
    zone: str | None = None,
    files: Sequence[Path] = (),
    tags: Mapping[str, Tag] | None = None,
) -> Report:
    """Times are shown in `zone`. The units and descriptions of a config's `tags` go before those of the files."""
    labels = {name: TagLabel(series.unit, series.description) for name, series in record.series.items()}
    for name, tag in (tags or {}).items():
        filed = labels.get(name, TagLabel())
        labels[name] = TagLabel(tag.unit or filed.unit, tag.description or filed.description)
    outages = input_outages(record, [each.config for each in backtests])
    sensors = [_history(each, labels, outages) for each in backtests]
    names = [each.name for each in files]  # the folders are nobody's business once the report is passed on
    start, end = int(record.rows[0]), int(record.rows[-1])
    return Report("replay", start, end, sensors, zone, names, record.notes, dated=record.time_source != "row-order")


def _history(backtest: Backtest, labels: Mapping[str, TagLabel], outages: Sequence[tuple[int, int]]) -> SensorHistory:
    config = backtest.config
    return SensorHistory(
        backtest.name,
        config,
        labels=labels,
        results=backtest.results,
        forecasts={horizon: backtest.columns(horizon) for horizon in config.all_horizons},
        advice={move.tag: _advice(backtest, move.tag) for move in config.moves},
        faults=[Episode(Reason(each.fault, (each.tag,)), each.start, each.end) for each in backtest.faults],
        outages=outages,
        summary=backtest.summary,
        gains=backtest.gains,
        moves=backtest.moves,
        suggestion=backtest.suggestion.sentence if backtest.suggestion else "",
        prices=backtest.prices,
        stages=backtest.stages,
        sampling=backtest.sampling,
        counts=backtest.counts,
    )


def _advice(backtest: Backtest, tag: str) -> Columns:
    blocks = [block for block in backtest.advice if block.tag == tag]
    kinds = {
        "times": np.int64,
        "current": float,
        "advised": float,
        "target": float,
        "saving": float,
        "status": np.int8,
        "reasons": object,
    }
    columns = {
        name: np.concatenate([np.empty(0, kind), *(getattr(block, name) for block in blocks)])
        for name, kind in kinds.items()
    }
    return {"time": columns.pop("times")} | columns
