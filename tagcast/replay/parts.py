"""The table of `--explain`: each forecast of horizon 0 as a base, the labs' part, and a part for each input."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from tagcast.adapters.files import write_table
from tagcast.replay.backtest import Backtest

_NUMBERS = ("value", "base", "labs")


def parts_table(backtests: Sequence[Backtest]) -> pl.DataFrame:
    """Times are in milliseconds. An input that a sensor does not use has the part 0."""
    tags = list(dict.fromkeys(tag for each in backtests for tag in each.config.model_inputs))
    frames = []
    for each in backtests:
        times = np.concatenate([np.empty(0, np.int64), *(block.times for block in each.parts)])
        numbers = {name: np.concatenate([[], *(getattr(block, name) for block in each.parts)]) for name in _NUMBERS}
        parts = np.where(np.isnan(numbers["value"]), np.nan, 0.0)[:, None].repeat(len(tags), axis=1)
        if each.parts:
            parts[:, [tags.index(tag) for tag in each.config.model_inputs]] = np.vstack([b.inputs for b in each.parts])
        columns = {"time": times, "sensor": pl.repeat(each.name, len(times), eager=True), **numbers}
        inputs = {f"{tag} (input)" if tag in columns else tag: part for tag, part in zip(tags, parts.T, strict=True)}
        frames.append(pl.DataFrame(columns | inputs))
    return pl.concat(frames).sort("time", maintain_order=True)


def write_parts(backtests: Sequence[Backtest], path: Path) -> None:
    write_table(parts_table(backtests).to_dict(), path)
