"""What a replay costs beside a bare river loop, and what corrections add. Simulated data.

Run `python benchmarks/speed.py [year] [corrections]`. Times are CPU time.
"""

import csv
import subprocess
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

DAYS, LAB_DELAY_ROWS = 365, 60
RESULTS, CORRECTED_AFTER = 480, 3  # a correction comes this many results after its own


def river_loop(source: str, out: str) -> None:
    """The least that an engineer could write: no checks, no lags, no band."""
    from river.linear_model import BayesianLinearRegression

    model, due = BayesianLinearRegression(), deque()
    with Path(source).open(encoding="utf-8-sig") as rows, Path(out).open("w") as forecasts:
        for number, cells in enumerate(csv.DictReader(rows)):
            stamp, result = cells.pop("time"), cells.pop("lab")
            inputs = {tag: float(cell) for tag, cell in cells.items()}
            if result:
                due.append((number + LAB_DELAY_ROWS, inputs, float(result)))
            while due and due[0][0] <= number:
                _, then, lab = due.popleft()
                model.learn_one(then, lab)
            forecasts.write(f"{stamp},{model.predict_one(inputs)}\n")


def year() -> None:
    from core import TAGCAST, cost

    with tempfile.TemporaryDirectory() as folder:
        plant, out, core = f"{folder}/plant.csv", f"{folder}/out.csv", Path(__file__).with_name("core.py")
        subprocess.run([sys.executable, core, "--write", plant, str(DAYS), "10"], check=True)
        river, _ = cost([sys.executable, __file__, "--river", plant, out])
        print(f"river's linear regression: {river:.1f} s")
        for model in ("auto", "linear", "last-lab"):
            how = ["--target", "lab", "--lab-delay", "1h", "--model", model, "--out", out]
            seconds, megabytes = cost([*TAGCAST, "replay", plant, *how])
            print(f"{model}: {seconds:.1f} s, {seconds / river:.2f} times river's; {megabytes:.0f} MB")


def seconds_for(results: int, corrected: bool = False) -> float:
    """A result every two hours. Every second one may be corrected later."""
    from core import simulated
    from threadpoolctl import threadpool_limits

    from tagcast.config import SensorConfig
    from tagcast.events import Sample
    from tagcast.replay.backtest import feed
    from tagcast.streamer import Sensor
    from tagcast.times import HOUR

    record = simulated(results * 120, 10)
    inputs, labs = [tag for tag in record.series if tag != "lab"], record.series["lab"]
    config = SensorConfig(lab="lab", lab_stamp="sampled", lab_delay="1h", inputs=inputs, every="1min")
    feed(sensor := Sensor("lab", config), record)
    for sampled, value in zip(labs.times[::2].tolist(), labs.values[::2].tolist(), strict=True) if corrected else ():
        sensor.add(Sample("lab", sampled, value + 0.05), sampled + (2 * CORRECTED_AFTER + 1) * HOUR)
    with threadpool_limits(1):
        started = time.process_time()
        sensor.advance(int(record.rows[-1]))
        return time.process_time() - started


def corrections() -> None:
    for results in (RESULTS, 2 * RESULTS):
        plain, corrected = (min(seconds_for(results, each) for _ in range(3)) for each in (False, True))
        print(f"{results} results, half of them corrected: {corrected:.1f} s, {corrected / plain:.2f} times with none")


if __name__ == "__main__":
    parts = {"year": year, "corrections": corrections}
    if sys.argv[1:2] == ["--river"]:
        river_loop(*sys.argv[2:])
    else:
        for name in sys.argv[1:] or parts:
            parts[name]()
