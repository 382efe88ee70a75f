"""A sensor's `advice` table."""

import math
import re
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tagcast.config.base import Duration, Range, Table, default, required
from tagcast.config.tags import Node, Output
from tagcast.times import parse_duration

MAX_MOVES = 8  # each setpoint adds its own checks to every lab result


def _no_decimal_comma(target: float | str) -> float | str:
    """Any other text is taken for the name of a tag."""
    if isinstance(target, str) and re.fullmatch(r"-?\d+,\d+", target):
        raise ValueError("expected a number, with a point for decimals")
    return target


def parse_rate(text: object) -> tuple[float, int]:
    """An amount, and the milliseconds that it may take.

    >>> parse_rate("0.6/h"), parse_rate("2 / 10min")
    ((0.6, 3600000), (2.0, 600000))
    """
    if isinstance(text, str):
        amount, _, per = (part.strip() for part in text.partition("/"))
        with suppress(ValueError):
            rate = float(amount), parse_duration(per if per[:1].isdigit() else f"1{per}")
            if 0 < rate[0] < math.inf and rate[1] > 0:
                return rate
    raise ValueError(f'expected an amount per time, such as "0.6/h" or "0.1/10min", got {text!r}')


Target = Annotated[float | str, Field(union_mode="left_to_right"), AfterValidator(_no_decimal_comma)]
Rate = Annotated[tuple[float, int], BeforeValidator(parse_rate)]


class Move(Table):
    """A setpoint that advice may move."""

    tag: str = required("The setpoint's tag.")
    limits: Range = required("Advice stays inside `[low, high]`.")
    max_step: PositiveFloat = required("The largest move per tick, from the tag's current value.")
    gain: Range = required(
        "The change in quality per unit of the tag. Include zero if the quality has an optimum, or the sign is unknown."
    )
    dead_time: Duration = required("The time from a move until the product shows it. A rough value will do.")
    cost: PositiveFloat = default(1.0, "With several tags: the cost of a move of `max_step`. Dearer tags move less.")
    resolution: PositiveFloat | None = default(
        None, "Moves go to whole multiples of this, such as 1 for an integer node. Default: from `max_step`."
    )
    max_rate: Rate | None = default(None, 'Closed loop: the most that the tag travels in a time, such as `"0.6/h"`.')
    publish: tuple[Output, ...] = default((), "Where the advice goes. Never the setpoint itself.")

    @model_validator(mode="after")
    def _room_to_move(self) -> Self:
        if self.limits[0] == self.limits[1]:
            raise ValueError("expected `limits` that leave room to move")
        if not any(self.gain):
            raise ValueError("expected a `gain` other than zero")
        if self.resolution and self.resolution > min(self.max_step, self.max_rate[0] if self.max_rate else math.inf):
            raise ValueError("expected a `resolution` no larger than `max_step` or the amount in `max_rate`")
        return self

    @property
    def sign(self) -> int:
        """Of the stated gain. 0 if its range lies on both sides of zero."""
        return (self.gain[0] >= 0) - (self.gain[1] <= 0)


class ClosedLoop(Table):
    """The `[sensors.NAME.advice.closed_loop]` table. Its nodes are on the OPC UA server of the advice's `tag`."""

    enable: str = required("The operator's switch, a tag. The loop closes when it goes from 0 (false) to 1 (true).")
    status_node: Node = required("Receives 0 for advisory, 1 for closed, 2 for dropped, 3 for closed but holding.")
    heartbeat_node: Node = required("Receives a new count each second, and 0 once tagcast stops.")

    def outputs(self, connection: str) -> tuple[Output, Output]:
        """The status, which falls to 0 when tagcast stops, and the heartbeat."""
        return (
            Output(to=connection, node=self.status_node, fail_value=0),
            Output(to=connection, node=self.heartbeat_node, fail_value=0),
        )


class AdviceConfig(Move):
    """The `[sensors.NAME.advice]` table."""

    target: Target | None = default(
        None, "The quality to aim at: a number, or a tag that the operator sets. Default: inside `spec`, at least cost."
    )
    risk: Annotated[float, Field(gt=0, le=0.5)] = default(
        0.05, "With no `target`: the share of product that may be off spec."
    )
    priority: PositiveInt = default(
        1, "Where the aims of sensors that share a setpoint conflict, the higher gives way."
    )
    target_limits: Range | None = default(None, "Needed with a tag: a target outside `[low, high]` withholds advice.")
    deadband: NonNegativeFloat | None = default(
        None, "No move while the expected quality is this near its aim. Default: from error and noise."
    )
    also: tuple[Move, ...] = default((), "Further setpoints that share the work, as `[[sensors.NAME.advice.also]]`.")
    closed_loop: ClosedLoop | None = default(None, "Write the advice to the setpoints. Off without this table.")

    @field_validator("closed_loop", mode="before")
    @classmethod
    def _spelled_out(cls, given: Any) -> Any:
        if given is True:
            raise ValueError("expected a table with enable, status_node and heartbeat_node")
        return None if given is False else given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        tags = [*(move.tag for move in self.moves), *self.watched, *filter(None, [self.target_tag])]
        if self.target_tag and not self.target_limits:
            raise ValueError(f"the target {self.target!r} is a tag, so it needs `target_limits`, such as [1.8, 2.2]")
        if self.target is None and self.target_limits:
            raise ValueError("expected a `target` beside `target_limits`")
        if self.target is not None and "risk" in self.model_fields_set:
            raise ValueError("expected `target` or `risk`, not both: `risk` is for staying inside `spec` at least cost")
        low, high = self.target_limits or (-math.inf, math.inf)
        if isinstance(self.target, float) and not low <= self.target <= high:
            raise ValueError(f"the target {self.target:g} lies outside `target_limits`")
        if len(self.moves) > MAX_MOVES:
            raise ValueError(f"expected at most {MAX_MOVES} setpoints")
        twice = [tag for tag in tags if tags.count(tag) > 1]
        if twice:
            raise ValueError(f"the tag {twice[0]!r} is named twice")
        free = [move.tag for move in self.moves if not move.max_rate]
        if self.closed_loop and free:
            raise ValueError(f'closed loop needs a `max_rate`, such as "0.6/h", for {free[0]!r}')
        return self

    @property
    def moves(self) -> tuple[Move, ...]:
        return (self, *self.also)

    @property
    def target_tag(self) -> str | None:
        return self.target if isinstance(self.target, str) else None

    @property
    def watched(self) -> tuple[str, ...]:
        """Tags that the live service reads for the advice. A replay does without them."""
        return (self.closed_loop.enable,) if self.closed_loop else ()
