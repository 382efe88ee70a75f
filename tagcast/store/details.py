"""Keeps the bulk of older lab results on disk, and reads it back when it is asked for."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from sqlite3 import Row
from typing import Any

from tagcast.events import LabResult
from tagcast.store.rows import Layouts, result_from

# The fields that make up nine tenths of a result, and how many of the newest results keep each.
_DETAILS = {"profiles": 32, "issued": 112}  # the status looks back 24 results, and the page lists 100
_AHEAD = 32  # results read at a time
_WHOLE = max(_DETAILS.values())


class ResultDetails:
    """Of one sensor. Its results read the same whether their details are in memory or not."""

    def __init__(self, read: Callable[[LabResult, int], list[LabResult]]) -> None:
        """`read` gives up to a number of stored results, from a given one on."""
        self._read, self._fetcher = read, self._fetch  # bound once for all results
        self._ahead: dict[tuple[int, str | None], LabResult] = {}  # a rebuild asks for one after the other
        self._whole: dict[LabResult, None] = {}  # a set that keeps its order

    def load(self, stored: Sequence[Row], layouts: Layouts) -> list[LabResult]:
        """The results in these rows, which come in order of arrival."""
        results = []
        for row in stored[:-_WHOLE]:
            results.append(result := result_from(row, layouts, details=False))
            result.profiles_checksum = zlib.crc32(row["profiles"])
            self._drop(result, *_DETAILS)
        self.hold(newest := [result_from(row, layouts) for row in stored[-_WHOLE:]])
        return results + newest

    def hold(self, results: Iterable[LabResult]) -> None:
        """Takes note of results that have their details in memory."""
        self._whole.update(dict.fromkeys(results))

    def release(self) -> None:
        """Lets go of the details of all but the newest. Call it only when what was saved is on disk."""
        self._ahead = {}
        if len(self._whole) > _WHOLE:
            results = sorted(self._whole, key=lambda each: each.arrived)
            self._whole = dict.fromkeys(results[-_WHOLE:])
            for name, newest in _DETAILS.items():
                for result in results[:-newest]:
                    if _held(result, name):
                        self._drop(result, name)

    def _drop(self, result: LabResult, *names: str) -> None:
        result.__class__, result.fetch = _OnDisk, self._fetcher
        for name in names:
            with suppress(AttributeError):  # the thread that rebuilds the models may have been quicker
                delattr(result, name)

    def _fetch(self, result: LabResult) -> None:
        if (stored := self._ahead.get(key := (result.sampled, result.heat))) is None:
            self._ahead = ahead = {(each.sampled, each.heat): each for each in self._read(result, _AHEAD)}
            stored = ahead[key]
        if _held(result, "profiles") is None:
            result.inputs, result.lags, result.profiles = stored.inputs, stored.lags, stored.profiles
            result.profiles_checksum = None
        if _held(result, "issued") is None:
            result.issued = stored.issued
        self._whole[result] = None


class _OnDisk(LabResult):
    """What a result turns into when it lacks a detail. A stand-in for each would take as much memory as the result."""

    __slots__ = ()

    def __getattr__(self, name: str) -> Any:
        if name not in _DETAILS or self.fetch is None:
            raise AttributeError(name)
        self.fetch(self)
        return getattr(self, name)


def _held(result: LabResult, name: str) -> Any:
    """None if it is on disk."""
    try:
        return object.__getattribute__(result, name)
    except AttributeError:
        return None
