"""Which sensors share setpoints, and what holds for a setpoint that several of them name."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from tagcast.config.advice import Move
from tagcast.config.sensors import SensorConfig

_NOTCHES = 25  # at least this many of the finest moves make up a usual one


@dataclass(frozen=True, slots=True)
class Setpoint:
    """A tag that advice moves, under the tightest of what its sensors state."""

    tag: str
    limits: tuple[float, float]
    max_step: float
    max_rates: tuple[tuple[float, int], ...] = ()  # each an amount and its time, and all of them hold
    resolution: float | None = None
    cost: float = 1.0

    @classmethod
    def of(cls, *moves: Move) -> "Setpoint":
        """From each sensor's table for one tag."""
        rates = tuple(sorted({move.max_rate for move in moves if move.max_rate}))
        return cls(
            tag=moves[0].tag,
            limits=(max(move.limits[0] for move in moves), min(move.limits[1] for move in moves)),
            max_step=min([move.max_step for move in moves] + [amount for amount, _ in rates]),
            max_rates=rates,
            resolution=max(move.resolution or 0 for move in moves) or None,
            cost=max(move.cost for move in moves),
        )

    @property
    def quantum(self) -> float:
        """The finest move."""
        usual = min(self.max_step, (self.limits[1] - self.limits[0]) / 10)
        return self.resolution or 10.0 ** math.floor(math.log10(usual / _NOTCHES))


def setpoints_of(sensors: Mapping[str, SensorConfig]) -> dict[str, Setpoint]:
    """By tag, in order of first mention."""
    return {tag: Setpoint.of(*moves.values()) for tag, moves in _moves_by_tag(sensors).items()}


def advice_groups(sensors: Mapping[str, SensorConfig]) -> list[tuple[str, ...]]:
    """The sensors that give advice, grouped where setpoints link them, directly or through others."""
    groups = {name: {name} for name, config in sensors.items() if config.advice}
    for moves in _moves_by_tag(sensors).values():
        linked = set[str]().union(*(groups[name] for name in moves))
        groups |= dict.fromkeys(linked, linked)
    places = {name: place for place, name in enumerate(sensors)}
    return sorted({tuple(sorted(group, key=places.__getitem__)) for group in groups.values()})


def disagreements(sensors: Mapping[str, SensorConfig]) -> Iterator[str]:
    """Where the tables for one setpoint cannot all hold."""
    for tag, moves in _moves_by_tag(sensors).items():
        setpoint, names = Setpoint.of(*moves.values()), list(moves)
        where, who = f"sensors.{names[-1]}.advice", " and ".join(map(repr, names))
        if setpoint.limits[0] >= setpoint.limits[1]:
            yield f"{where}: the `limits` that {who} give {tag!r} leave it no room; expected them to overlap"
        if len({move.resolution for move in moves.values()} - {None}) > 1:
            yield f"{where}: {who} give {tag!r} different values of `resolution`; expected one"
        elif (setpoint.resolution or 0) > setpoint.max_step:
            yield f"{where}: the `resolution` of {tag!r} is above the least `max_step` or `max_rate` of {who}"


def _moves_by_tag(sensors: Mapping[str, SensorConfig]) -> dict[str, dict[str, Move]]:
    moves: dict[str, dict[str, Move]] = {}
    for name, config in sensors.items():
        for move in config.moves:
            moves.setdefault(move.tag, {})[name] = move
    return moves
