"""How often the verdict and the gains are right, and what `known` is worth, on simulated records whose truth is known.

Run `python -m benchmarks.insight verdicts|gains|known [RECORDS]` from the repository's root. It exits with 1 if a
target is missed. `verdicts` replays the default model, and takes about a second for each record.
"""

import sys
from collections import Counter

import numpy as np

from tagcast.config import SensorConfig
from tagcast.replay import backtest
from tagcast.report.findings.verdict import judge
from tagcast.simulator.sinter import SENSORS, Sinter
from tagcast.times import SECOND
from tests.support.planted import NO_SIGNAL, PLANTED, STEP, config_for, with_gains, without_signal

MOST_FALSE_VERDICTS = 0.03
LEAST_NEAR, LEAST_COVERED = 0.95, 0.92


def verdicts(records: int = 100) -> bool:
    """The kinds of lab take turns, and so do short and long records."""
    found = {kind: Counter() for kind in NO_SIGNAL}
    for seed in range(records):
        kind = NO_SIGNAL[seed % len(NO_SIGNAL)]
        record = without_signal(kind, seed, results=(60, 200, 500)[seed % 3])
        result = backtest("y", config_for(record), record)
        found[kind][judge(result.results).kind] += 1
        found[kind]["with a ranked input"] += any(each.rank for each in result.gains[0].inputs)
    for kind, counts in found.items():
        print(f"{kind:10}", dict(counts))
    return sum(counts["inputs-help"] for counts in found.values()) <= MOST_FALSE_VERDICTS * records


def gains(records: int = 40) -> bool:
    """The gains come from the results alone, so the quickest model serves."""
    print("record      gains  given  within 20%  in range  dead time off by  noise ranked")
    everything = []
    for kind in PLANTED:
        rows, noise = [], 0
        for seed in range(1000, 1000 + records):
            record, truth = with_gains(kind, seed)
            found = {e.tag: e for e in backtest("y", config_for(record, model="last-lab"), record).gains[0].inputs}
            noise += found["d"].rank is not None
            for tag, (gain, steps) in truth.items():
                each = found[tag]
                given = each.gain is not None
                near, inside = (
                    given and abs(each.gain / gain - 1) <= 0.2,
                    given and each.gain_low <= gain <= each.gain_high,
                )
                rows.append((given, near, inside, np.nan if each.dead_time is None else each.dead_time - steps * STEP))
        given, near, inside, late = np.array(rows, float).T
        off = np.sqrt(np.nanmean(late**2)) / (60 * SECOND)
        print(
            f"{kind:11} {len(rows):5} {given.mean():6.0%} {near.mean():11.0%} {inside.mean():9.0%} {off:13.0f} min",
            f"{noise:7} of {records}",
        )
        everything += rows
    _, near, inside, _ = np.mean(everything, axis=0)
    print(f"all: {near:.1%} within 20%, {inside:.1%} in range")
    return near >= LEAST_NEAR and inside >= LEAST_COVERED


def known(records: int = 10) -> bool:
    """The error over the sinter strand's first 100 basicity results, without and with the true signs and dead time."""
    signs = {"lime_pct": "+", "ore_cao": "+", "ore_sio2": "-"}
    stated = {tag: {"sign": sign, "dead_time": "135min"} for tag, sign in signs.items()}
    sensor = {key: value for key, value in SENSORS["basicity"].items() if key not in ("advice", "horizons")}

    def error(seed: int, **settings: object) -> float:
        results = backtest("basicity", SensorConfig(**sensor, **settings), Sinter(seed).record(days=9)).results[:100]
        misses = [each.value - each.issued[0].value for each in results if 0 in each.issued]
        return float(np.sqrt(np.nanmean(np.square(misses))))

    plain, informed = np.array([(error(seed), error(seed, known=stated)) for seed in range(1, records + 1)]).T
    print(
        f"error: {plain.mean():.4f} without, {informed.mean():.4f} with; lower in {sum(informed < plain)} of {records}"
    )
    return informed.mean() < plain.mean()


if __name__ == "__main__":
    sys.exit(not {"verdicts": verdicts, "gains": gains, "known": known}[sys.argv[1]](*map(int, sys.argv[2:])))
