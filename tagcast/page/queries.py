"""What the API accepts, and how typed text becomes a number."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictFloat,
    StrictInt,
    StringConstraints,
    model_validator,
)

from tagcast.errors import UserError
from tagcast.events import Action, ActionKind
from tagcast.page.guard import LONGEST_NAME
from tagcast.times import parse_time

_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]{1,3})?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_ZONED = re.compile(r"[12][0-9]{3}-[0-9]{2}-[0-9]{2}[T ][0-9:.]{5,18}(Z|[+-][0-9]{2}:?[0-9]{2})")
_ON_A_RESULT = ("enter", "correct", "move", "accept", "reject")
_NEEDS = {"enter": ("value",), "move": ("key", "start"), "accept": ("key",), "reject": ("key",),
          "exclude": ("start", "end"), "include": ("start", "end")}  # fmt: skip


def read_number(given: object) -> float:
    """A lab result as it was typed. The decimal sign may be a comma, unless that could group thousands.

    >>> read_number("1,95"), read_number("0,125"), read_number("1.950")
    (1.95, 0.125, 1.95)
    """
    text = str(given).strip().replace("−", "-")
    if _THOUSANDS.fullmatch(text):
        raise ValueError(
            f"{text} could mean {text.replace(',', '.')} or {text.replace(',', '')}; type the one you mean"
        )
    is_number = len(text) <= 40 and _NUMBER.fullmatch(text)
    number = float(text.replace(",", ".")) if is_number else math.nan
    if not math.isfinite(number):
        raise ValueError("expected a number such as 1.95 or 1,95, with no unit and no sign between thousands")
    return number


def _read_time(given: object) -> int:
    if not isinstance(given, str) or not _ZONED.fullmatch(given):
        raise ValueError("expected a date and time with its zone, such as 2024-03-11T14:30:00Z")
    return parse_time(given)


Time = Annotated[int, BeforeValidator(_read_time)]


class SensorQuery(BaseModel):
    """A request about one sensor."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    sensor: Annotated[str, StringConstraints(max_length=1000)]


class PeriodQuery(SensorQuery):
    """A request about a period, whose ends may be left open."""

    start: Time | None = None
    end: Time | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.start is not None and self.end is not None and self.start > self.end:
            raise ValueError("the period ends before it starts")
        return self


class ExportQuery(PeriodQuery):
    """A request for a file, with its times in UTC or in the zone given."""

    timezone: Annotated[str, StringConstraints(max_length=100)] | None = None


class TrendQuery(PeriodQuery):
    """A request for the trend of one horizon, which is in seconds."""

    horizon: Annotated[float, Field(ge=0, le=1e9)] = 0


class WhyQuery(SensorQuery):
    """A request for why the forecast moved over the last `span` seconds."""

    span: Annotated[float, Field(gt=0, le=1e9)] = 3600


class WhatIfRequest(SensorQuery):
    """The body of a what-if: the inputs that are to differ from now, by tag."""

    inputs: dict[str, StrictFloat | str]

    def values(self, grade_tag: str | None) -> dict[str, float | str]:
        """Numbers are read as a lab result is. The grade stays as given."""
        values: dict[str, float | str] = {}
        for tag, given in self.inputs.items():
            try:
                values[tag] = given if tag == grade_tag else read_number(given)
            except ValueError as error:
                raise UserError(f"{tag}: {error}") from None
        return values


class ActionRequest(PeriodQuery):
    """The body of an operator's action."""

    kind: Literal["enter", "correct", "move", "accept", "reject", "pause", "resume", "exclude", "include", "reset-bias"]
    key: Annotated[str, StringConstraints(max_length=200, strip_whitespace=True)] | None = None
    value: Annotated[float, BeforeValidator(read_number)] | None = None
    based_on: Annotated[StrictInt, Field(ge=0)] | None = None  # the revision of the result that was seen; 0 for none
    separate: bool = False  # an entered result is another sample than one of almost the same time
    who: Annotated[str, StringConstraints(max_length=LONGEST_NAME, strip_whitespace=True)] = ""
    comment: Annotated[str, StringConstraints(max_length=500, strip_whitespace=True)] = ""

    def action(self, by_heat: bool, signed_on: str | None) -> Action:
        """A field that the action would ignore is refused, so that the audit trail says only what was done.

        A name from the plant's sign-on takes the place of the typed one.
        """
        who = signed_on or self.who
        if not who:
            raise UserError("who: expected your name, for the audit trail")
        needed = {*_NEEDS.get(self.kind, ()), *(["key" if by_heat else "start"] if self.kind == "enter" else [])}
        given = {name for name in ("key", "value", "start", "end") if getattr(self, name) is not None}
        if self.kind == "correct":
            if "key" not in given or "end" in given or len(given) < 2:
                raise UserError("correct takes key, and value or start or both")
        elif given != needed:
            raise UserError(f"{self.kind} takes {' and '.join(sorted(needed)) or 'no key, value, start or end'}")
        if self.based_on is not None and self.kind not in _ON_A_RESULT:
            raise UserError(f"{self.kind} concerns no one result, so it takes no based_on")
        kind: ActionKind = "enter-another" if self.kind == "enter" and self.separate else self.kind
        return Action(kind, self.key, self.value, self.start, self.end, who, self.comment, self.based_on)
