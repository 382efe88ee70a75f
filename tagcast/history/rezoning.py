"""Lets an import find stored samples whose stamps were read before their connection's `timezone` was changed."""

import numpy as np

from tagcast.adapters.files.cells.instants import NO_TIME, possible_instants
from tagcast.config import Plant
from tagcast.statements import Statement
from tagcast.times import SECOND


def zone_of(plant: Plant, tag: str) -> str | None:
    """The zone in which its connection reads stamps that name none."""
    zone = getattr(plant.connections.get(plant.tags[tag].source or ""), "timezone", None)
    return str(zone) if zone else None


def read_again(said: list[Statement], zone: str | None) -> list[Statement]:
    """What the connection would add if it gave all its rows again today: the same words, at the times of this zone."""
    stamped = {(each.sample, each.local): each for each in said if each.origin == "source" and each.local is not None}
    if zone is None or not stamped:
        return []
    earliest, latest = possible_instants(np.array([each.stamp for each in stamped.values()], np.int64), zone)
    return [
        each._replace(sampled=first - each.delay, is_echo=True)
        for each, first, last in zip(stamped.values(), earliest.tolist(), latest.tolist(), strict=True)
        if first != NO_TIME and not each.doubt and not first - SECOND < each.instant < last + SECOND
    ]
