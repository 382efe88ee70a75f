"""A replay's findings, for the terminal."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from tagcast.cli.common import say
from tagcast.events import Record
from tagcast.replay import Backtest
from tagcast.times import format_duration, format_time

_LISTED = 12


def say_what_was_read(record: Record, labs: Collection[str]) -> None:
    if len(record.rows):
        say(f"Read {len(record.rows):,} rows, {format_time(record.rows[0])} to {format_time(record.rows[-1])}.")
    inputs = [name for name in record.series if name not in labs]
    say(f"Inputs ({len(inputs)}): {_listed(inputs, 40) or 'none'}")
    say("Labs: " + _listed([f"{lab} ({len(record.series[lab].times):,} results)" for lab in labs]))
    for note in record.notes:
        say(note)


def print_scores(backtests: Sequence[Backtest]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("sensor", overflow="fold")
    for title in ("horizon", "samples", "error", "last lab's error", "ratio", "coverage"):
        table.add_column(title, justify="right", no_wrap=True)
    for each in backtests:
        for horizon in each.config.all_horizons:
            score = each.score(horizon)
            numbers = zip((score.error, score.last_lab_error, score.ratio, score.coverage),
                          (".4g", ".4g", ".2f", ".0%"), strict=True)  # fmt: skip
            cells = (format(number, style) if math.isfinite(number) else "-" for number, style in numbers)
            table.add_row(each.name, format_duration(horizon), f"{score.samples:,}", *cells)
    console = Console(markup=False, highlight=False, emoji=False)
    console.print(table)
    for each in backtests[:_LISTED]:
        for line in _findings(each):
            console.print(f"{each.name}: {line}", soft_wrap=True)


def _findings(backtest: Backtest) -> list[str]:
    summary, names, lines = backtest.summary, backtest.config.model_inputs, []
    if members := sorted((each for each in summary.members if each.weight >= 0.005), key=lambda each: -each.weight):
        lines.append("weights: " + _listed([f"{each.name} {each.weight:.0%}" for each in members], 5))
    ranked = []
    for each in summary.ranking:
        dead_time = summary.dead_times[each.index]
        if each.influence >= 0.005:
            after = f" (after {format_duration(dead_time)})" if dead_time else ""
            ranked.append(f"{names[each.index]} {each.influence:.0%}{after}")
    if ranked:
        lines.append(f"influence: {_listed(ranked, 5)}")
    aside = Counter(f"labs {result.state}" for result in backtest.results if result.state != "learned")
    if aside := aside + Counter(backtest.counts):
        lines.append("set aside: " + ", ".join(f"{count:,} {what}" for what, count in aside.items()))
    return lines


def _listed(items: Sequence[str], most: int = _LISTED) -> str:
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
