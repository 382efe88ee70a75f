"""Seeded randomness. Each cause draws from a stream of its own, so that none can shift another."""

from collections.abc import Sequence

import numpy as np

_BATCH = 1440  # rows that are drawn at once, for speed


def stream(seed: int, cause: str) -> np.random.Generator:
    """The random numbers of one cause."""
    return np.random.default_rng([seed, *cause.encode()])


class Disturbances:
    """Endless rows of disturbances about zero, each shaped by (standard deviation, time constant in rows).

    A time constant of 0 gives white noise. Unlike a generator, this can be copied to run one past into two futures.
    """

    def __init__(self, rng: np.random.Generator, shapes: Sequence[tuple[float, float]]) -> None:
        self._rng, self._sizes = rng, np.array([size for size, _ in shapes])
        self._kept = np.array([np.exp(-1 / rows) if rows else 0.0 for _, rows in shapes])
        self._level = self._sizes * rng.standard_normal(len(shapes))
        self._coming: list[list[float]] = []  # the next row last

    def __next__(self) -> list[float]:
        if not self._coming:
            batch = self._sizes * np.sqrt(1 - self._kept**2) * self._rng.standard_normal((_BATCH, len(self._kept)))
            for row in batch:
                row += self._kept * self._level
                self._level = row
            self._coming = batch[::-1].tolist()
        return self._coming.pop()
