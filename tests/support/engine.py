"""The live engine with its store, on a clock that the test moves."""

import numpy as np

from tagcast.live.engine.engine import Engine
from tagcast.models.base import InlineFitter
from tagcast.times import SECOND
from tests.support.plant import at, make_record, row_samples

RECORD = make_record(700)


class Rig:
    def __init__(self, plant, store, time):
        self.time, self.out = time, []
        self.engine = Engine(plant, store, InlineFitter(), self.out.extend, lambda: self.time)
        self.engine.load()
        self.step()

    def step(self, time=None, samples=()):
        self.time = self.time if time is None else time
        for sample in samples:
            self.engine.router.deliver(sample)
        self.engine.step()  # which also has the sensors rebuild their models
        self.engine.step()

    def play(self, rows, record=RECORD):
        for row in rows:
            self.step(at(row), row_samples(record, row))
            self.step(at(row) + 2 * SECOND)

    @property
    def sensor(self):
        return self.engine.runners["y"].sensor

    def values(self):
        return np.array([forecast.value for forecast in self.out], float)
