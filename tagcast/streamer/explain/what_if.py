"""A what-if: the values that a user gives, and the answer."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagcast.config import Tag
from tagcast.config.plant import nearest
from tagcast.errors import UserError
from tagcast.events import Forecast


@dataclass(frozen=True, slots=True, repr=False)
class WhatIf:
    """The quality once the given values have come through, with the other inputs as they are."""

    forecast: Forecast
    current: float | None  # the same without the change
    given: dict[str, float | str]  # with any calculated inputs that follow from them

    @property
    def value(self) -> float | None:
        return self.forecast.value

    @property
    def lower(self) -> float | None:
        return self.forecast.lower

    @property
    def upper(self) -> float | None:
        return self.forecast.upper

    @property
    def status(self) -> str:
        return self.forecast.status

    @property
    def reason(self) -> str:
        return self.forecast.reason

    def __repr__(self) -> str:
        fields = ("value", "lower", "upper", "status", "reason", "current")
        return f"WhatIf({', '.join(f'{name}={getattr(self, name)!r}' for name in fields)})"

    def message(self) -> dict[str, Any]:
        """The JSON form."""
        return self.forecast.message() | {"current": self.current, "given": self.given}


def input_values(
    given: Mapping[str, float | str], present: Mapping[str, float], tags: Mapping[str, Tag]
) -> dict[str, float]:
    """The given tags as checked numbers, and the calculated inputs that they change. `present` has every input."""
    calcs = {name: calc for name in present if name in tags and (calc := tags[name].calc)}
    allowed = list(dict.fromkeys([*present, *(source for calc in calcs.values() for source in calc.tags)]))
    values = {}
    for tag, value in given.items():
        if tag not in allowed:
            raise UserError(f"{tag!r} is not an input of the sensor; {nearest(tag, allowed)}")
        values[tag] = _number(tag, value, tags.get(tag))
    known = {**present, **values}
    for name, calc in calcs.items():
        if name not in given and given.keys() & calc.tags:
            lacking = [tag for tag in calc.tags if tag not in known]
            if lacking:
                raise UserError(f"{name} is calculated from {', '.join(lacking)} too; give those, or give {name}")
            values[name] = _number(name, calc({tag: np.array([known[tag]]) for tag in calc.tags})[0], tags[name])
    return values


def _number(name: str, value: float | str, tag: Tag | None) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number):
        raise UserError(f"{name}: expected a number such as 9.8, got {str(value)[:40]!r}")
    if tag and tag.limits and not tag.limits[0] <= number <= tag.limits[1]:
        raise UserError(f"{name}: {number:g} is outside its limits, {tag.limits[0]:g} to {tag.limits[1]:g}")
    return number
