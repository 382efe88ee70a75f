"""Times a report on five qualities, from a made-up export of 300 tags and a year of ten-minute rows.

    python -m benchmarks.targets [--targets 5] [--hours 4] [--keep export.csv] [--command tagcast]

Memory is the peak over the command and its workers together.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

from benchmarks.rig import measure
from tagcast.adapters.files import write_record
from tagcast.events import Record, Series
from tagcast.times import HOUR, MINUTE, parse_time

TAGS, QUALITIES, STEP, ROWS = 300, 5, 10 * MINUTE, 365 * 144
LABS = [f"quality_{number}" for number in range(QUALITIES)]


def make_export(path: Path, hours: int) -> None:
    """Each quality follows four tags of its own, each with a dead time, and drifts. It is sampled every `hours`."""
    random = np.random.default_rng(0)
    times = parse_time("2024-01-01T00:00:00Z") + STEP * np.arange(ROWS)
    tags = lfilter([0.2], [1, -0.98], random.normal(size=(TAGS, ROWS)))
    measured = (50 + tags + random.normal(0, 0.05, tags.shape)).round(3)
    series = {f"tag_{number:03}": Series(times, values) for number, values in enumerate(measured)}
    sampled = slice(None, None, hours * HOUR // STEP)
    for number, lab in enumerate(LABS):
        effects = sum(np.roll(tags[4 * number + each], 3 * each) / (each + 1) for each in range(4))
        drift = lfilter([0.02], [1, -0.999], random.normal(size=ROWS))
        values = 10 + effects + drift + random.normal(0, 0.2 * (number + 1), ROWS)
        series[lab] = Series(times[sampled], values[sampled].round(3))
    write_record(Record(series, times), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--targets", type=int, default=QUALITIES)
    parser.add_argument("--hours", type=int, default=4, help="between lab samples")
    parser.add_argument("--keep", type=Path, help="keep the export here, and use it again")
    parser.add_argument("--command", default="tagcast", help="such as that of another version")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        export = options.keep or Path(folder) / "export.csv"
        if not export.exists():
            make_export(export, options.hours)
        roles = ["--target"] * options.targets + ["--exclude"] * (QUALITIES - options.targets)
        labs = [word for pair in zip(roles, LABS, strict=True) for word in pair]
        report = str(Path(folder) / "report.html")
        cost = measure([options.command, "replay", str(export), *labs, "--lab-delay", "1h", "--report", report])
    print(f"{cost.wall:.0f} s, {cost.cpu:.0f} s of CPU, {cost.gigabytes:.2f} GB")


if __name__ == "__main__":
    main()
