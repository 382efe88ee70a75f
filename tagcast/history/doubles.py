"""Finds the results that an older release may have stored twice. It only lists them: people decide."""

import bisect
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from tagcast.events import LabResult
from tagcast.store import StoreReader
from tagcast.times import DAY, MINUTE, NEVER, format_time

_LEAST_RUN = 3  # results in a row that repeat earlier ones, for that not to be chance
_COMPARED = 24  # equal results on each side in time, which bounds the work for a lab that hardly varies
_MOSTLY = 0.7  # of results that equal the one before, for a column to have been read as it held its value
_LEAST_CHANGES = 3  # a lab at its detection limit repeats itself too, but hardly changes


class Double(NamedTuple):
    """A result, and the one that it seems to repeat."""

    result: LabResult
    original: LabResult


def find_doubles(reader: StoreReader, sensor: str, lab: str) -> list[Double]:
    """Among the results that were migrated and are not rejected, by sample time."""
    # The migration filed them in the order in which they had been stored.
    migrated = dict.fromkeys(each.sample for each in reader.statements(lab)[0] if each.origin == "migrated")
    if not migrated:
        return []
    results = {each.sample: each for each in reader.lab_results(sensor, lab, NEVER, -NEVER)}
    stored = [results[sample] for sample in migrated if sample in results]
    actions = reader.actions(sensor, NEVER, -NEVER)
    done = zip(actions["kind"], actions["key"], actions["start"], strict=True)
    moves = [(key, start) for kind, key, start in done if kind == "move"]
    by_time = sorted(stored, key=lambda each: each.sampled)
    found = (*_read_again(stored), *_of_one_minute(by_time), *_held(by_time), *_moved(stored, moves))
    doubles = {each.result: each for each in found if "rejected" not in (each.result.state, each.original.state)}
    return sorted(doubles.values(), key=lambda each: each.result.sampled)


def _read_again(stored: Sequence[LabResult]) -> Iterator[Double]:
    """Results that came again under a changed zone or lab delay, or for a heat that was taken to start again.

    They repeat the values and heats of earlier ones in a row, and were stored after a later sample's.
    """
    places: defaultdict[object, list[tuple[int, int]]] = defaultdict(list)  # by value and heat: each time and place
    runs = defaultdict(list)  # by the distance in place and time: the places of the repeats
    newest = 0  # the place of the latest sample so far
    is_late = []
    for place, result in enumerate(stored):
        alike = places[result.value, result.heat]
        is_late.append(result.sampled < stored[newest].sampled)
        middle = bisect.bisect(alike, (result.sampled, place))
        for time, earlier in alike[max(middle - _COMPARED, 0) : middle + _COMPARED]:
            if abs(time - result.sampled) <= DAY and (earlier <= newest or not is_late[place]):
                runs[place - earlier, 0 if result.heat else result.sampled - time].append(place)
        alike.insert(middle, (result.sampled, place))
        newest = newest if is_late[place] else place
    for (distance, _), repeats in runs.items():
        for _, group in groupby(enumerate(repeats), lambda entry: entry[1] - entry[0]):
            run = [place for _, place in group]
            is_varied = len({stored[place].value for place in run}) > 1
            is_out_of_turn = stored[run[0]].heat is not None or is_late[run[0]]
            if len(run) >= _LEAST_RUN and is_varied and is_out_of_turn:
                yield from (Double(stored[place], stored[place - distance]) for place in run)


def _of_one_minute(by_time: Sequence[LabResult]) -> Iterator[Double]:
    """The same value with and without the seconds, from a lab that is slower than that."""
    gaps = sorted(later.sampled - earlier.sampled for earlier, later in pairwise(by_time))
    for earlier, later in pairwise(by_time):
        is_near = later.sampled - earlier.sampled < min(MINUTE, gaps[len(gaps) // 2] / 2)
        if is_near and later.heat == earlier.heat and math.isclose(later.value, earlier.value, rel_tol=1e-4):
            yield Double(later, earlier)


def _held(by_time: Sequence[LabResult]) -> Iterator[Double]:
    """The rows of a column that held its value between results."""
    runs = [list(run) for _, run in groupby(by_time, lambda each: each.value)]
    if len({run[0].value for run in runs}) > _LEAST_CHANGES and len(runs) <= (1 - _MOSTLY) * len(by_time):
        yield from (Double(result, run[0]) for run in runs for result in run[1:])


def _moved(stored: Sequence[LabResult], moves: Sequence[tuple[str, int]]) -> Iterator[Double]:
    """The old entry of a moved sample, which an edit or an acceptance brought back."""
    by_key = {each.key: each for each in stored} if moves else {}
    for key, time in moves:
        old, new = by_key.get(key), by_key.get(format_time(time))
        if old and new and old is not new:
            yield Double(old, new)
