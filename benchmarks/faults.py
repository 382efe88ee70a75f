"""What three lab typos, three sentinel spikes and a week with one input dead cost in accuracy.

Run `python benchmarks/faults.py FILE TARGET LAB_DELAY`. Each input takes its turn as the dead one. The first quarter
of the samples is not scored, and errors are against the true results. A spike's forecast may be `good` only
if it lies inside the clean run's band. It exits with 1 if a target is missed.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from tagcast.adapters.files import read_record
from tagcast.config import SensorConfig
from tagcast.events import Record
from tagcast.replay import backtest
from tagcast.times import DAY

MOST = 1.05


def main(path: str, target: str, lab_delay: str) -> bool:
    record = read_record([Path(path)], [target])
    inputs, lab = [tag for tag in record.series if tag != target], record.series[target]
    config = SensorConfig(lab=target, lab_stamp="sampled", lab_delay=lab_delay, inputs=inputs)
    scored = slice(len(lab.times) // 4, None)

    def error(each: Record) -> tuple[float, dict]:
        columns = backtest(target, config, each).columns()
        errors = columns["value"][columns["time"].searchsorted(lab.times)] - lab.values
        return float(np.sqrt(np.mean(errors[scored] ** 2))), columns

    (clean, sound), met = error(record), True
    for seed, dead in enumerate(inputs):
        random = np.random.default_rng(seed)
        series = {tag: replace(each, values=each.values.copy()) for tag, each in record.series.items()}
        places = random.choice(np.arange(len(lab.times))[scored][:-30], 7, replace=False)
        series[target].values[places[:3]] *= (10, 0.1, 100)
        spikes, start = lab.times[places[3:6]], lab.times[places[6]]
        for time, value in zip(spikes, (-9999, 32767, 2e30), strict=True):
            spiked = series[random.choice(inputs)]
            spiked.values[spiked.times == time] = value
        series[dead].values[(series[dead].times >= start) & (series[dead].times < start + 7 * DAY)] = np.nan
        faulty, columns = error(Record(series, record.rows))
        good = np.isin(columns["time"], spikes) & (columns["status"] == 0)
        wrong = good & ((columns["value"] < sound["lower"]) | (columns["value"] > sound["upper"]))
        met &= faulty <= MOST * clean and not wrong.any()
        print(
            f"{dead} dead: {faulty / clean:.3f} times the clean error; "
            f"{good.sum()} of 3 spikes' forecasts good, {wrong.sum()} of them wrong"
        )
    return met


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
