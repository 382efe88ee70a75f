"""Keeps the bulk of older lab results on disk, and reads it back when it is asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from tagcast.events import LabResult

_DETAILS = ("profiles", "issued")  # the fields that make up nine tenths of a result
_AHEAD = 32  # results read at a time
_WHOLE = 112  # results; a few more than the page lists


class ResultDetails:
    """Of one sensor. Its results read the same whether their details are in memory or not."""

    def __init__(self, read: Callable[[LabResult, int], list[LabResult]]) -> None:
        """`read` gives up to a number of stored results, from a given one on."""
        self._read = read
        self._ahead: dict[tuple[int, str | None], LabResult] = {}  # a rebuild asks for one after the other
        self._whole: dict[LabResult, None] = {}  # a set that keeps its order

    def hold(self, results: Iterable[LabResult]) -> None:
        """Takes note of results that have been loaded, or are being saved."""
        self._whole.update(dict.fromkeys(results))

    def release(self) -> None:
        """Lets go of the details of all but the newest. Call it only when what was saved is on disk."""
        self._ahead = {}
        if len(self._whole) > _WHOLE:
            results = sorted(self._whole, key=lambda each: each.arrived)
            self._whole = dict.fromkeys(results[-_WHOLE:])
            for result in results[:-_WHOLE]:
                for name in _DETAILS:
                    if isinstance(details := getattr(result, name), dict) and details:
                        setattr(result, name, _OnDisk(self, result, name))

    def fetch(self, result: LabResult) -> None:
        if (stored := self._ahead.get(key := (result.sampled, result.heat))) is None:
            self._ahead = ahead = {(each.sampled, each.heat): each for each in self._read(result, _AHEAD)}
            stored = ahead[key]
        if isinstance(result.profiles, _OnDisk):
            result.inputs, result.lags, result.profiles = stored.inputs, stored.lags, stored.profiles
        if isinstance(result.issued, _OnDisk):
            result.issued = stored.issued
        self._whole[result] = None


class _OnDisk(Mapping[int, Any]):
    """Stands in for one field of a result, until its first use."""

    __slots__ = ("_name", "_owner", "_result")

    def __init__(self, owner: ResultDetails, result: LabResult, name: str) -> None:
        self._owner, self._result, self._name = owner, result, name

    def __getitem__(self, horizon: int) -> Any:
        return self._fetched()[horizon]

    def __iter__(self) -> Iterator[int]:
        return iter(self._fetched())

    def __len__(self) -> int:
        return len(self._fetched())

    def _fetched(self) -> Mapping[int, Any]:
        if isinstance(getattr(self._result, self._name), _OnDisk):
            self._owner.fetch(self._result)
        details: Mapping[int, Any] = getattr(self._result, self._name)
        return details
