"""How accurate tagcast is on a folder of records, beside the models that an engineer could have built.

Run `python benchmarks/accuracy.py FOLDER [CASE...] [--model NAME]`. FOLDER has a cases.toml with a line
`NAME = { target = "basicity", lab_delay = "50min" }` for each cases/NAME.csv. The first quarter of each record's
samples is learned from but not scored, and a missing forecast counts as the last lab.
"""

import argparse
import tomllib
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from peers import forecasts_of_peers, samples
from threadpoolctl import threadpool_limits

from tagcast.adapters.files import read_record
from tagcast.config import SensorConfig
from tagcast.errors import UserError
from tagcast.events import Record
from tagcast.replay import backtest

HEADINGS = ("Record", "Results", "RMSE", "Over the best peer", "Over the last lab", "Coverage", "Width", "Best peer")


def read_cases(folder: Path, names: Sequence[str] = ()) -> Iterator[tuple[str, SensorConfig, Record]]:
    listed = tomllib.loads((folder / "cases.toml").read_text())
    for name in names or listed:
        if name not in listed:
            raise UserError(f"cases.toml has no {name!r}; it has {', '.join(listed)}")
        lab, delay = listed[name]["target"], listed[name]["lab_delay"]
        record = read_record([folder / "cases" / f"{name}.csv"], [lab])
        inputs = [tag for tag in record.series if tag != lab]
        yield name, SensorConfig(lab=lab, lab_stamp="sampled", lab_delay=delay, inputs=inputs), record


def score(name: str, config: SensorConfig, record: Record, model: str) -> tuple[float, float]:
    """Prints the record's line of the table. Gives the error over the best peer's, and over the last lab's."""
    times, labs = samples(record, config.lab)
    first = len(labs) // 4
    peers = forecasts_of_peers(record, config.lab, config.lab_delay, first)
    issued = backtest(name, config, record, model=model).columns()
    ticks = np.maximum(issued["time"].searchsorted(times[first:], "right") - 1, 0)
    value, lower, upper = (issued[column][ticks] for column in ("value", "lower", "upper"))
    scored = labs[first:]

    def rmse(forecasts: np.ndarray) -> float:
        return float(np.sqrt(np.mean((forecasts - scored) ** 2)))

    error = rmse(np.where(np.isnan(value), peers["last lab"], value))
    best = min(peers, key=lambda peer: np.nan_to_num(rmse(peers[peer]), nan=np.inf))
    ratios = error / rmse(peers[best]), error / rmse(peers["last lab"])
    coverage, width = np.mean((lower <= scored) & (scored <= upper)), np.nanmean(upper - lower) / error
    print_row(name, len(labs), f"{error:.4g}", *map("{:.3f}".format, ratios), f"{coverage:.0%}", f"{width:.1f}", best)
    return ratios


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(folder: Path, names: list[str], model: str) -> None:
    print_row(*HEADINGS)
    print("|---" * len(HEADINGS) + "|")
    ratios = [score(*case, model) for case in read_cases(folder, names)]
    print_row("Geometric mean", "", "", *map("{:.3f}".format, np.exp(np.log(ratios).mean(axis=0))), "", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--model", default="auto")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")  # PLS warns of each input that never moves
    try:
        with threadpool_limits(1):
            main(options.folder, options.cases, options.model)
    except (UserError, OSError) as error:
        parser.error(str(error))
