"""What the report estimates that a tumbler sensor would save on the simulated sinter strand, before any advice.

Run `python benchmarks/giveaway.py [--seeds N]`. `least_cost.py` measures what advice then really saves.
"""

import numpy as np
from scipy.stats import norm
from steering import arguments
from threadpoolctl import threadpool_limits

from tagcast.config import SensorConfig
from tagcast.replay import backtest
from tagcast.report.findings.off_spec import foresight
from tagcast.report.findings.verdict import judge
from tagcast.report.findings.worth import estimate_worth
from tagcast.simulator.sinter import PRICES, SENSORS, Sinter

RISK = 0.05  # at which `least_cost.py` runs the strand


def estimate(seed: int, days: int) -> tuple[float, ...]:
    """The share off spec, the giveaway, its saving at the record's own risk, and that saving at `RISK`."""
    config = SensorConfig.model_validate(SENSORS["tumbler"] | {"horizons": [], "advice": None})
    result = backtest("tumbler", config, Sinter(seed).record(days))
    worth = estimate_worth(result.results, judge(result.results), config.spec, result.gains, PRICES)
    found = foresight(result.results, 0, config.spec)
    saving = worth.saving.amount if worth.saving else 0.0
    at_risk = saving and saving * norm.isf(RISK) / worth.deviations
    return found.off_spec / found.samples, worth.giveaway, saving, at_risk


def main() -> None:
    given = arguments(__doc__, history=30, days=0)
    rows = {str(seed): estimate(seed, given.history) for seed in given.seeds}
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    print(f"Simulated  off spec  giveaway  saving per hour  at {RISK:.0%} risk")
    for name, (off_spec, giveaway, saving, at_risk) in rows.items():
        print(f"{name:9}{off_spec:10.0%}{giveaway:10.2f}{saving:17.0f}{at_risk:12.0f}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
