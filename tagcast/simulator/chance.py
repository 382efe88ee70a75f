"""Seeded randomness. Each cause draws from a stream of its own, so that none can shift another."""

from collections.abc import Iterator, Sequence

import numpy as np

_BATCH = 1440


def stream(seed: int, cause: str) -> np.random.Generator:
    return np.random.default_rng([seed, *cause.encode()])


def wander(rng: np.random.Generator, shapes: Sequence[tuple[float, float]]) -> Iterator[list[float]]:
    """Endless rows of disturbances about zero, each shaped by (standard deviation, time constant in rows).

    A time constant of 0 gives white noise.
    """
    sizes = np.array([size for size, _ in shapes])
    kept = np.array([np.exp(-1 / rows) if rows else 0.0 for _, rows in shapes])
    level = sizes * rng.standard_normal(len(shapes))
    while True:
        batch = sizes * np.sqrt(1 - kept**2) * rng.standard_normal((_BATCH, len(shapes)))
        for row in batch:
            row += kept * level
            level = row
        yield from batch.tolist()
