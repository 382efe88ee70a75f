"""A plain dosing plant, unlike the simulated sinter strand, that a sensor's advice can steer."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from tagcast.config import SensorConfig
from tagcast.events import Sample
from tagcast.streamer import Sensor
from tagcast.times import MINUTE

START = 1_700_000_400_000 // (60 * MINUTE) * (60 * MINUTE)
TICK = 400  # ms, of the quick plant


def config(advice=(), **settings):
    table = {"tag": "dose", "target": 50.0, "limits": [0.0, 20.0], "max_step": 1.0, "gain": [1.0, 4.0]}
    table |= {"dead_time": "60min"} | dict(advice)
    keys = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "30min", "inputs": ["feed", "idle"], "every": "10min"}
    return SensorConfig(**keys | {"model": "last-lab", "lab_repeats": "new", "advice": table} | settings)


@dataclass
class Dosing:
    """y = 50 + gain * (dose - 10) - 3 * feed + drift, one dead time later. Durations are in rows."""

    seed: int = 1
    step: int = 10 * MINUTE
    gain: float = 2.0
    bend: float = 0.0  # times (dose - 10) squared
    integrates: float = 0.0  # the share of what is made that adds up in each row, as in a tank
    dead: int = 6
    feed_dead: int | None = None
    lag: float = 0.0  # of a mixing tank after the dead time
    lab_every: int = 6
    lab_delay: int = 3
    lab_noise: float = 0.3
    feed_noise: float = 0.05
    feed_lasts: float = 30
    drift: float = 0.5
    shift: float = 0.0  # unmeasured, from the time it is set
    dose: float = 10.0
    rows: list = field(default_factory=list)  # dose, feed, drift, y

    def __post_init__(self):
        chance = np.random.default_rng(self.seed).normal(size=(20_000, 5))

        def wander(column, lasts):
            kept = np.exp(-1 / lasts)
            return lfilter([np.sqrt(1 - kept**2)], [1, -kept], chance[:, column])

        self.feed, self._drift, self._idle, self._chance = (
            wander(0, self.feed_lasts),
            wander(1, 300),
            wander(2, 20),
            chance,
        )

    @property
    def now(self):
        return START + (len(self.rows) - 1) * self.step

    def advance(self):
        """The samples of the next row."""
        row, rows = len(self.rows), self.rows
        rows.append([self.dose, self.feed[row], self.drift * self._drift[row] + self.shift, 0.0])
        dosed, fed = (rows[max(row - dead, 0)] for dead in (self.dead, self.feed_dead or self.dead))
        made = 50 + self.gain * (dosed[0] - 10) - 3 * fed[1] + dosed[2]
        made += self.bend * (dosed[0] - 10) ** 2
        if self.integrates:
            made = (rows[-2][3] if row else 50) + self.integrates * (made - 50)
        rows[-1][3] = made + (rows[-2][3] - made) * np.exp(-1 / self.lag) if self.lag and row else made
        read = self.feed[row] + self.feed_noise * self._chance[row, 3]
        samples = [Sample(*each) for each in (("dose", self.now, self.dose), ("feed", self.now, read))]
        samples.append(Sample("idle", self.now, self._idle[row]))
        if (sampled := row - self.lab_delay) >= 0 and sampled % self.lab_every == 0:
            value = rows[sampled][3] + self.lab_noise * self._chance[row, 4]
            samples.append(Sample("y", START + sampled * self.step, value))
        return samples

    def by_hand(self, rows, sensor=None, share=0.3):
        """An operator corrects from each result."""
        for _ in range(rows):
            for sample in self.advance():
                if sensor:
                    sensor.add(sample, self.now)
                if sample.tag == "y":
                    self.dose = float(np.clip(self.dose + share * (50 - sample.value) / self.gain, 0, 20))
        return sensor.advance(self.now) if sensor else None

    def advised(self, rows, sensor):
        """Every piece of advice is taken. Gives them all."""
        pieces = []
        for _ in range(rows):
            for sample in self.advance():
                sensor.add(sample, self.now)
            for advice in (each for block in sensor.advance(self.now).advice for each in block):
                pieces.append(advice)
                self.dose = self.dose if advice.advised is None else advice.advised
        return pieces

    def spread(self, last):
        return float(np.sqrt(np.mean((np.array(self.rows)[-last:, 3] - 50) ** 2)))


def trained(plant, rows=900, advice=(), tags=None, **settings):
    sensor = Sensor("y", config(advice, **settings), tags)
    plant.by_hand(rows, sensor)
    return sensor


def plant_tables(url):
    """plant.toml for a quick plant in closed loop, under the wall clock."""
    loop = {"enable": "auto", "status_node": "ns=2;s=status", "heartbeat_node": "ns=2;s=beat"}
    advice = {"tag": "dose", "target": 50.0, "limits": [0.0, 20.0], "max_step": 1.0, "gain": [1.5, 2.5]}
    advice |= {"dead_time": "0s", "max_rate": "1/s", "closed_loop": loop}
    sensor = {"lab": "y", "lab_stamp": "sampled", "lab_delay": "1s", "lab_repeats": "new", "inputs": ["dose"]}
    return {
        "connections": {"plc": {"kind": "opcua", "url": url, "security": "none", "timeout": "30s", "sampling": "0s"}},
        "tags": {name: {"from": "plc", "node": f"ns=2;s={name}"} for name in ("dose", "y", "auto")},
        "sensors": {"y": sensor | {"every": f"{TICK}ms", "model": "last-lab", "advice": advice}},
    }
