"""What each candidate is worth to `auto`: its error and CPU time with one member more, or one fewer.

Run `python benchmarks/members.py FOLDER [CANDIDATE...]`. FOLDER has a cases.toml, with `NAME = { target, lab_delay }`
for each cases/NAME.csv. The first quarter of each case's results is not scored. Figures are over those of `auto`
itself, as geometric means over the cases.
"""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from accuracy import read_cases
from river import forest, linear_model
from sklearn.ensemble import ExtraTreesRegressor

from tagcast.config import SensorConfig
from tagcast.events import Record
from tagcast.models.online.registry import methods_of
from tagcast.replay import backtest

OUTSIDERS = {
    "river-bayes": linear_model.BayesianLinearRegression(),
    "river-forest": forest.ARFRegressor(),
    "extra-trees": ExtraTreesRegressor(50, min_samples_leaf=3),
}


def measure(cases: list[tuple[SensorConfig, Record]]) -> np.ndarray:
    """A row per case: the error, and the CPU seconds."""
    rows = []
    for config, record in cases:
        started = time.process_time()
        results = backtest(config.lab, config, record).results
        scored = [each for each in results[len(results) // 4 :] if 0 in each.issued]
        errors = np.array([each.value - each.issued[0].value for each in scored])
        rows.append((np.sqrt(np.nanmean(errors**2)), time.process_time() - started))
    return np.array(rows)


def main(folder: Path, names: list[str]) -> None:
    cases = [(config, record) for _, config, record in read_cases(folder)]
    usual, base = methods_of("auto"), measure(cases)
    for name in names or [*list(usual)[1:], "gm11", *OUTSIDERS, "afsa-bp", "partition"]:
        methods = dict(usual)
        if methods.pop(name, None) is None:
            methods[name] = list(methods_of(OUTSIDERS.get(name, name)).values())[-1]
        with patch("tagcast.models.online.learner.methods_of", return_value=methods):
            ratios = measure(cases) / base
        error, seconds = np.exp(np.log(ratios).mean(axis=0))
        change, span = "without" if name in usual else "with", f"{ratios[:, 0].min():.3f} to {ratios[:, 0].max():.3f}"
        print(f"{change} {name}: error {error:.3f} (cases: {span}), CPU {seconds:.2f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
