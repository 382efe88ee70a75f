"""The statements that a sensor has received, and will take up when its time reaches their arrival."""

import bisect
import math
from collections import deque
from collections.abc import Iterable, Iterator

from tagcast.events import LabResult
from tagcast.statements import Statement


class Inbox:
    """In order of arrival, so that nothing is used before it was known."""

    def __init__(self) -> None:
        self._waiting: deque[Statement] = deque()

    def __iter__(self) -> Iterator[Statement]:
        return iter(self._waiting)

    @property
    def next_arrival(self) -> float:
        return self._waiting[0].arrived if self._waiting else math.inf

    def put(self, statements: Iterable[Statement]) -> list[LabResult]:
        """Gives the results that they announce, as `received`."""
        received = []
        for statement in statements:
            if self._waiting and statement.arrived < self._waiting[-1].arrived:
                bisect.insort(self._waiting, statement, key=lambda each: each.arrived)
            else:
                self._waiting.append(statement)
            if statement.value is not None and statement.kind != "cancel":
                received.append(statement.as_result())
        return received

    def take(self, until: float) -> Iterator[Statement]:
        while self._waiting and self._waiting[0].arrived <= until:
            yield self._waiting.popleft()

    def received(self) -> Iterator[LabResult]:
        """The results that are announced, the last to arrive first."""
        with_values = (each for each in reversed(self._waiting) if each.value is not None and each.kind != "cancel")
        return (each.as_result() for each in with_values)
