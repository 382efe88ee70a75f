"""A small simulated plant, and a loop that plays it to a learner as the core would."""

from dataclasses import dataclass, field, replace

import numpy as np

from tagcast.models.base import Example
from tagcast.models.online import Learner

STEP = 1000  # between samples, and between a profile's columns
COLUMNS = 6
LAGS = np.arange(COLUMNS + 1) * STEP
NOISE = 0.1


@dataclass
class Plant:
    profiles: np.ndarray
    labs: np.ndarray
    delay: int = STEP // 2

    def changed(self, **changes):
        return replace(self, **{"profiles": self.profiles.copy(), "labs": self.labs.copy(), **changes})


def plant(count, inputs=4, seed=0):
    """The lab follows input 0 three steps later and input 1 at once. The other inputs do nothing."""
    random = np.random.default_rng(seed)
    signals = random.normal(size=(count + COLUMNS, inputs))
    for row in range(1, len(signals)):
        signals[row] = 0.6 * signals[row - 1] + 0.8 * signals[row]
    profiles = np.stack([signals[COLUMNS - lag : len(signals) - lag] for lag in range(COLUMNS)], axis=2)
    return Plant(profiles, 50 + profiles[:, 0, 3] - 0.5 * profiles[:, 1, 0] + random.normal(0, NOISE, count))


@dataclass
class Run:
    learner: Learner
    plant: Plant
    examples: list = field(default_factory=list)
    issued: list = field(default_factory=list)

    def play(self, until=None):
        """Forecasts each sample, after learning the results that have arrived by then."""
        plant = self.plant
        for row in range(len(self.issued), until or len(plant.labs)):
            while (late := len(self.examples)) < row and late * STEP + plant.delay <= row * STEP:
                said, time = self.issued[late], late * STEP
                members = {n: v for n, v in zip(self.learner.members, said.members[0], strict=True) if np.isfinite(v)}
                issued = said.value[0], members, said.lower[0], said.upper[0]
                example = Example(time, time + plant.delay, time, plant.labs[late], plant.profiles[late], *issued)
                self.examples.append(example)
                self.learner.learn(example)
            self.issued.append(self.learner.predict(np.array([row * STEP]), plant.profiles[row : row + 1]))
        return self

    def ask(self, profiles, learner=None):
        """What the learner, or another, says now."""
        return (learner or self.learner).predict(np.full(len(profiles), len(self.issued) * STEP), profiles)

    @property
    def values(self):
        return np.array([said.value[0] for said in self.issued])

    @property
    def bounds(self):
        return np.array([(said.lower[0], said.upper[0]) for said in self.issued]).T

    @property
    def widths(self):
        return np.diff(self.bounds, axis=0)[0]

    def coverage(self, start, end=None):
        (lower, upper), labs = self.bounds, self.plant.labs[: len(self.issued)]
        return np.mean(((lower <= labs) & (labs <= upper))[start:end])

    def rmse(self, start, end=None, truth=None):
        labs = self.plant.labs if truth is None else truth
        return np.sqrt(np.mean((self.values - labs[: len(self.issued)])[start:end] ** 2))


def learner_for(model, plant, **options):
    return Learner(model, plant.profiles.shape[1], LAGS[: plant.profiles.shape[2] + 1], **options)


def run(model, plant, until=None, **options):
    return Run(learner_for(model, plant, **options), plant).play(until)
