"""Two strongly coupled qualities on two setpoints: advice against an adviser that knows the plant.

Run `python benchmarks/joint_advice.py [--seeds N]`. It exits with 1 if the target is missed. In the history, an
operator corrects each quality with its own setpoint from lab results, and does so again while advice is withheld. The
adviser that knows the plant reads the same instruments, and follows the drifts with the right Kalman filter.
"""

import copy
import sys
import time
from collections import Counter, deque

import numpy as np
from steering import Advisers, arguments, shares
from threadpoolctl import threadpool_limits

from tagcast.events import Sample
from tagcast.simulator.chance import Disturbances, stream
from tagcast.simulator.plant import START
from tagcast.times import DAY, MINUTE

MOST = 1.3  # the target for the spread, over that of the adviser that knows the plant
ROW, DEAD_ROWS, LAB_ROWS, DELAY_ROWS = 10 * MINUTE, 6, 12, 5
SETPOINTS, FEEDS, QUALITIES = ("first", "second"), ("feed_a", "feed_b"), ("a", "b")
GAINS, FEED_GAINS = np.array([[1.0, 0.7], [0.8, 1.0]]), np.array([[0.9, 0.3], [-0.2, 0.8]])
DRIFT, DRIFT_ROWS, LAB_ERROR, READING_ERROR, MAX_STEP = 0.4, 300, 0.15, 0.05, 0.5


def table(quality: int) -> dict[str, object]:
    """The gains are stated to within a factor of two."""
    moves = [
        {"tag": tag, "limits": [-12, 12], "max_step": MAX_STEP, "gain": [gain / 2, gain * 2], "dead_time": "1h"}
        for tag, gain in zip(SETPOINTS, GAINS[quality].tolist(), strict=True)
    ]
    sensor = {"lab": QUALITIES[quality], "lab_stamp": "sampled", "lab_delay": "50min", "every": "10min"}
    return sensor | {"inputs": [*FEEDS, "idle"], "advice": {"target": 0.0, **moves[0], "also": moves[1:]}}


class Coupled:
    """The plant, with all that its three kinds of operator need. A copy goes on from the same past."""

    def __init__(self, seed: int) -> None:
        shapes = [(0.7, 60)] * 2 + [(DRIFT, DRIFT_ROWS)] * 2 + [(READING_ERROR, 0)] * 2 + [(LAB_ERROR, 0)] * 2
        self._chance = Disturbances(stream(seed, "coupled"), [*shapes, (1.0, 40)])
        self._setpoints, self._row = np.zeros(2), 0
        # Each row's qualities, as they are and as the readings give them without the drifts, and the lab's errors.
        self._made: deque[np.ndarray] = deque(maxlen=DEAD_ROWS + DELAY_ROWS + 1)
        self._drift, self._variance = np.zeros(2), DRIFT**2

    def go(self, days: int, knowing: bool = False, advisers: Advisers | None = None, advised: bool = False) -> float:
        """Gives the root mean square gap to target, of both qualities."""
        gaps, following = [], False
        for row in range(self._row, self._row + days * DAY // ROW):
            now = START + row * ROW
            *pairs, idle = next(self._chance)
            feeds, drifts, noise, errors = np.reshape(pairs, (4, 2))
            read, dosed = feeds + noise, GAINS @ self._setpoints
            self._made.append(np.array([dosed + FEED_GAINS @ feeds + drifts, dosed + FEED_GAINS @ read, errors]))
            gaps.append(self._made[max(len(self._made) - 1 - DEAD_ROWS, 0)][0])
            values = [*self._setpoints.tolist(), *read.tolist(), idle]
            samples = [Sample(tag, now, value) for tag, value in zip((*SETPOINTS, *FEEDS, "idle"), values, strict=True)]
            if row % LAB_ROWS == 0 and row >= LAB_ROWS:
                results = self._made[0][0] + self._made[0][2]
                samples += map(Sample, QUALITIES, [now - DELAY_ROWS * ROW] * 2, results.tolist())
                self._filter(results - self._made[0][1])
                if not (knowing or following):
                    self._setpoints = (self._setpoints - 0.25 * results).clip(-12, 12)
            if knowing:
                change = -np.linalg.solve(GAINS, FEED_GAINS @ read + self._drift) - self._setpoints
                self._setpoints = self._setpoints + change / max(abs(change).max() / MAX_STEP, 1)
            if advisers:
                advisers.add(samples, now)
            if advisers and advised:
                advice = [each.advised for each in advisers.advice(now).values()]
                following = None not in advice
                self._setpoints = np.array(advice) if following else self._setpoints
        if advisers:
            advisers.learn(now)
        self._row = row + 1
        return float(np.sqrt(np.mean(np.square(gaps))))

    def _filter(self, residuals: np.ndarray) -> None:
        kept = np.exp(-LAB_ROWS / DRIFT_ROWS)
        variance = kept**2 * self._variance + (1 - kept**2) * DRIFT**2
        gain = variance / (variance + LAB_ERROR**2 + READING_ERROR**2)
        self._drift = kept * self._drift + gain * (residuals - kept * self._drift)
        self._variance = (1 - gain) * variance


def main() -> int:
    given = arguments(__doc__, history=15, days=15)
    spreads, codes = [], Counter[str]()
    for seed in given.seeds:
        plant, advisers = Coupled(seed), Advisers({name: table(at) for at, name in enumerate(QUALITIES)})
        plant.go(given.history, advisers=advisers)
        others = [copy.deepcopy(plant).go(given.days, knowing) for knowing in (True, False)]
        spreads.append([*others, plant.go(given.days, advisers=advisers, advised=True)])
        codes += advisers.codes
    knowing, correction, advice = np.array(spreads).T
    print(f"{'Simulated':18}spread  ratio  worst seed")
    for name, each in {"knows the plant": knowing, "correction": correction, "advice": advice}.items():
        print(f"{name:18}{each.mean():6.3f}{each.mean() / knowing.mean():7.2f}{(each / knowing).max():12.2f}")
    print(shares(codes, 2), f"\n{time.process_time():.0f} s of CPU")
    return int(advice.mean() > MOST * knowing.mean())


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
