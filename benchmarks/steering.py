"""What the benchmarks of joint advice share: sensors that are solved together, and the command line."""

import argparse
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from tagcast.config import SensorConfig, Tag
from tagcast.control import AdviceGroup
from tagcast.events import Advice, Sample
from tagcast.streamer import Sensor


class Advisers:
    """Sensors and their group, driven as the live service drives them."""

    def __init__(self, tables: Mapping[str, Mapping[str, Any]], tags: Mapping[str, Tag] | None = None) -> None:
        configs = {name: SensorConfig(**{**table, "lab_repeats": "new"}) for name, table in tables.items()}
        self.sensors = [Sensor(name, config, tags, shares_setpoints=True) for name, config in configs.items()]
        self._group = AdviceGroup(configs, tags or {})
        self.codes: Counter[str] = Counter()  # of the advice that was asked for: each first reason

    def add(self, samples: Iterable[Sample], now: int) -> None:
        for sample in samples:
            for sensor in self.sensors:
                sensor.add(sample, now)

    def learn(self, now: int) -> None:
        for sensor in self.sensors:
            sensor.advance(now)

    def advice(self, now: int) -> dict[str, Advice]:
        """The newest for each setpoint."""
        outlooks = [each for sensor in self.sensors for each in sensor.advance(now).outlooks]
        newest = {block.tag: list(block)[-1] for block in self._group.advise(outlooks)}
        for each in newest.values():
            self.codes[f"{each.tag} {each.status} {each.reasons[0].code if each.reasons else ''}".strip()] += 1
        return newest


def arguments(description: str | None, history: int, days: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=101, help="advice was developed on seeds below 100")
    parser.add_argument("--history", type=int, default=history, help="days that the sensors learn from first")
    parser.add_argument("--days", type=int, default=days, help="days that are scored")
    given = parser.parse_args()
    given.seeds = range(given.first_seed, given.first_seed + given.seeds)
    return given


def shares(codes: Counter[str], setpoints: int) -> str:
    """How often each setpoint had each status and reason."""
    total = codes.total() / setpoints
    return "; ".join(f"{key} {count / total:.0%}" for key, count in sorted(codes.items()) if count > total / 100)
